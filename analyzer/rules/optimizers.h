/* The dtypes that PyTorch's optimizers and its gradient scaler take on CUDA. */
#ifndef ANALYZER_RULES_OPTIMIZERS_H
#define ANALYZER_RULES_OPTIMIZERS_H

#include <dtypec/training.h>

#include "graph/dtype.h"

enum { MAX_AVERAGES = 3 };

typedef struct {
    const char *name;
    const char *averages[MAX_AVERAGES]; /* the states that lerp_ moves towards the gradient */
    const char *denominator;            /* the state that eps is added to, or NULL */
    bool steps_by_lr;                   /* a step is about lr, or lr times the gradient */
    const char *fused_says;             /* of mixed dtypes; NULL if it has no fused kernel */
} Algorithm;

const Algorithm *algorithm_find(const char *name); /* or NULL */

/* One parameter's dtypes in a step. */
typedef struct {
    dt_rules rules;
    const Algorithm *algorithm;
    dtypec_optimizer_kernel kernel;
    DType parameter, gradient;
    int state_count;
    const char *const *keys;
    const DType *states;
} StepTypes;

enum { STEP_GRADIENT = -1 };

typedef struct {
    const char *framework_says; /* NULL if the step is accepted */
    int culprit;                /* the index of a state, or STEP_GRADIENT */
} StepVerdict;

StepVerdict rules_judge_step(const StepTypes *step);

/* What GradScaler says of such a gradient, or NULL if it can unscale it. */
const char *rules_judge_unscale(DType gradient, bool allow_f16);

#endif
