/* An optimizer has up to three kernels, each with its own rule for a state of another dtype:
 *
 *     single tensor    Ops in place, which cast their result. Only lerp_ needs one dtype.
 *     foreach          The same ops, after grouping the tensors by the parameter's dtype. A group
 *                      also admits f32 and f64, and from 2.16 bf16 (ATen/native/ForeachUtils.h).
 *                      This is the default on CUDA.
 *     fused            One dtype. From 2.16, Adam also takes bf16 states for f32 parameters
 *                      (ATen/native/cuda/fused_adam_utils.cuh). It computes in f32. */
#include "analyzer/rules/optimizers.h"

#include <string.h>

#include "analyzer/rules/dtypes.h"
#include "base/arena.h"

#define ALIKE " must have same dtype, device, and layout"

// clang-format off
static const Algorithm algorithms[] = {
    {"adadelta",  {0},                                 "square_avg", true},
    {"adafactor", {"row_var", "col_var", "variance"},  NULL,         false},
    {"adagrad",   {0},                                 "sum",        true, "params, grads, and state_sums" ALIKE},
    {"adam",      {"exp_avg"},                         "exp_avg_sq", true, "params, grads, exp_avgs, and exp_avg_sqs" ALIKE},
    {"adamax",    {"exp_avg"},                         "exp_inf",    true},
    {"asgd",      {0},                                 NULL,         true},
    {"muon",      {"momentum_buffer"},                 NULL,         true},
    {"nadam",     {"exp_avg"},                         "exp_avg_sq", true},
    {"radam",     {"exp_avg"},                         "exp_avg_sq", true},
    {"rmsprop",   {"grad_avg"},                        "square_avg", true},
    {"rprop",     {0},                                 NULL,         false},
    {"sgd",       {0},                                 NULL,         true, "params and grads" ALIKE},
};
// clang-format on

const Algorithm *algorithm_find(const char *name) {
    for (int i = 0; i < COUNT_OF(algorithms); i++)
        if (strcmp(algorithms[i].name, name) == 0)
            return &algorithms[i];
    return NULL;
}

static DType dtype_at(const StepTypes *step, int index) {
    return index == STEP_GRADIENT ? step->gradient : step->states[index];
}

static bool is_average(const Algorithm *algorithm, const char *key) {
    for (int i = 0; i < MAX_AVERAGES && algorithm->averages[i]; i++)
        if (strcmp(algorithm->averages[i], key) == 0)
            return true;
    return false;
}

static StepVerdict judge_grouping(const StepTypes *step) {
    DTypes admitted = F32 | F64 | (step->rules == DT_TORCH_2_16 ? BF16 : 0);
    for (int i = STEP_GRADIENT; i < step->state_count; i++)
        if (dtype_at(step, i) != step->parameter && !among(dtype_at(step, i), admitted))
            return (StepVerdict){
                "Tensors of the same index must be on the same device and the same dtype", i};
    return (StepVerdict){0};
}

static StepVerdict judge_averages(const StepTypes *step) {
    for (int i = 0; i < step->state_count; i++)
        if (is_average(step->algorithm, step->keys[i]) && step->states[i] != step->gradient)
            return (StepVerdict){"expected dtype ... for `end` but got dtype ...",
                                 step->states[i] == step->parameter ? STEP_GRADIENT : i};
    return (StepVerdict){0};
}

static StepVerdict judge_fused(const StepTypes *step) {
    bool is_mixed = step->rules == DT_TORCH_2_16 && strcmp(step->algorithm->name, "adam") == 0 &&
                    step->parameter == DT_F32 && step->state_count && step->states[0] == DT_BF16;
    for (int i = STEP_GRADIENT; i < step->state_count; i++)
        if (dtype_at(step, i) != (is_mixed && i != STEP_GRADIENT ? DT_BF16 : step->parameter))
            return (StepVerdict){step->algorithm->fused_says, i};
    return (StepVerdict){0};
}

StepVerdict rules_judge_step(const StepTypes *step) {
    StepVerdict verdict =
        step->kernel == DTYPEC_KERNEL_SINGLE_TENSOR ? (StepVerdict){0} : judge_grouping(step);
    if (verdict.framework_says)
        return verdict;
    return step->kernel == DTYPEC_KERNEL_FUSED ? judge_fused(step) : judge_averages(step);
}

/* The CUDA kernel is built for f16, f32 and f64 in both releases. The CPU's takes bf16 too. */
const char *rules_judge_unscale(DType gradient, bool allow_f16) {
    if (gradient == DT_F16 && !allow_f16)
        return "Attempting to unscale FP16 gradients.";
    if (among(gradient, F16 | F32 | F64))
        return NULL;
    return gradient == DT_BF16
               ? "\"_amp_foreach_non_finite_check_and_unscale_cuda\" not implemented for 'BFloat16'"
               : "\"_amp_foreach_non_finite_check_and_unscale_cuda\" not implemented for this "
                 "dtype";
}
