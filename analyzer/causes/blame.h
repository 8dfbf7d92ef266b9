/* Works out what is at fault for a finding: which operand, and where its dtype began.
 *
 * The prevailing dtype is the one that the model mostly works in. An operand or a weight in any
 * other is odd, and the first odd operand is blamed. */
#ifndef ANALYZER_CAUSES_BLAME_H
#define ANALYZER_CAUSES_BLAME_H

#include "analyzer/causes/hints.h"

/* The model in one configuration, on all its ranks. */
typedef struct {
    Arena *arena;
    DType prevailing;
    WeightTree weights; /* those that ops read */
} Model;

typedef struct {
    const Suspect *suspect; /* whose dtype is out of place, or NULL if none stands out */
    const Origin *root;     /* where that dtype began */
    const Weight *weight;   /* if it began at a weight that is not in the prevailing dtype */
    const char *submodule;  /* the largest with only weights of that dtype, or NULL */
} Blame;

Blame blame_of(const Model *model, const Hints *hints, const Finding *finding);

/* When an op is refused, its input is suspected before its weight, since the other weights are not
 * yet known. If the weight turns out to be the odd one, this makes its note the cause. It reorders
 * the notes in place, so they must not be shared with another finding. */
void blame_odd_weight_first(const Model *model, const Hints *hints, Finding *error);

#endif
