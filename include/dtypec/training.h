/* What a tracer tells a builder about training: which tensors a model stores, and what PyTorch's
 * optimizers and gradient scalers do with them. These calls add findings, and no op to the graph.
 * They follow the conventions of builder.h, and ignore a value whose type an error left unknown. */
#ifndef DTYPEC_TRAINING_H
#define DTYPEC_TRAINING_H

#include <dtypec/builder.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    DTYPEC_STORED_UNKNOWN, /* as every input and parameter of the graph is at first */
    DTYPEC_STORED_PARAMETER,
    DTYPEC_STORED_BUFFER, /* not learned, but cast with the model */
} dtypec_stored_kind;

/* A tensor that outlives a step. Start the initializer with DTYPEC_STORED. */
typedef struct {
    size_t struct_size;
    dtypec_value value;
    const char *name;
    dtypec_stored_kind kind;
    const double *sample; /* some of its elements, if they are known */
    size_t sample_count;
} dtypec_stored;

#define DTYPEC_STORED .struct_size = sizeof(dtypec_stored)

/* Informs the warnings about later ops on the value. If a cast made the value, that is taken to be
 * a cast of the whole model, as Module.to is. */
DTYPEC_API dtypec_status dtypec_builder_hint_stored(dtypec_builder *builder,
                                                    const dtypec_stored *stored,
                                                    dtypec_error *error);

/* For a tracer that cuts a loop short: the value was made in the last iteration before `count` that
 * are skipped. If it is a running sum that the next iteration adds to, those count as its terms. */
DTYPEC_API dtypec_status dtypec_builder_hint_skipped(dtypec_builder *builder, dtypec_value value,
                                                     uint64_t count, dtypec_error *error);

typedef enum {
    DTYPEC_KERNEL_SINGLE_TENSOR,
    DTYPEC_KERNEL_FOREACH,
    DTYPEC_KERNEL_FUSED,
} dtypec_optimizer_kernel;

/* One step of torch.optim on one parameter. Start the initializer with DTYPEC_STEP. */
typedef struct {
    size_t struct_size;
    dtypec_site site;
    const char *algorithm; /* its module in torch.optim: "adam", which AdamW uses too, or "sgd" */
    dtypec_optimizer_kernel kernel;

    const char *name; /* of the parameter */
    dtypec_value parameter, gradient;
    const dtypec_argument *states; /* values, named by their keys: "exp_avg". No step counts */
    size_t state_count;

    double lr; /* the highest that its schedule is known to reach, or 0 if that is unknown */
    double eps, momentum;

    dtypec_site constructor; /* where the optimizer was made, or 0 */
    const char *optimizer;   /* how the user would write it at `site`, or NULL */
} dtypec_step;

#define DTYPEC_STEP .struct_size = sizeof(dtypec_step)

/* Checks the step as it would run on CUDA. If PyTorch would refuse it, the status is
 * DTYPEC_BAD_MODEL. An algorithm that dtypec does not know is DTYPEC_UNSUPPORTED. */
DTYPEC_API dtypec_status dtypec_builder_step(dtypec_builder *builder, const dtypec_step *step,
                                             dtypec_error *error);

/* Checks that a GradScaler can unscale the gradient of the parameter with this name, or else gives
 * DTYPEC_BAD_MODEL. It takes f16 only if `allow_f16` is not 0, as it is for a fused optimizer's
 * step and in a ShardedGradScaler. */
DTYPEC_API dtypec_status dtypec_builder_unscale(dtypec_builder *builder, dtypec_site site,
                                                const char *name, dtypec_value parameter,
                                                dtypec_value gradient, int allow_f16,
                                                dtypec_error *error);

#ifdef __cplusplus
}
#endif

#endif
