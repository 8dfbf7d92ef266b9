/* The functions of dtypec/training.h. A step's rules are in rules/optimizers.c. Its findings speak
 * of what the user set, which is the parameter, `eps` or `lr`, and not of the ops inside the step.
 */
#include <dtypec/training.h>
#include <math.h>
#include <string.h>

#include "analyzer/builder/state.h"
#include "analyzer/rules/optimizers.h"
#include "analyzer/typing/lineage.h"
#include "analyzer/warnings/updates.h"

enum { MAX_STATES = 16, MAX_SAMPLE = 1 << 16 };

static Status read_tensor(const dtypec_builder *builder, dtypec_value value, const Edge **edge,
                          Error *error) {
    ValueEntry entry;
    TRY(value_look_up(builder, value, &entry, error));
    if (edge_is_literal(entry.edge))
        return FAIL(error, DTYPEC_BAD_INPUT, "a tensor is needed, not a literal");
    *edge = entry.edge;
    return DTYPEC_OK;
}

/* ---- Stored tensors ----------------------------------------------------------------------- */

static Status hint_stored(dtypec_builder *builder, void *context, Error *error) {
    if (!context)
        return FAIL(error, DTYPEC_BAD_INPUT, "the stored tensor is NULL");
    dtypec_stored given = {0};
    TRY(read_sized_struct(context, &given, sizeof given, "DTYPEC_STORED", error));
    if (!given.name || (unsigned)given.kind > DTYPEC_STORED_BUFFER)
        return FAIL(error, DTYPEC_BAD_INPUT, "the tensor has no name, or is of no known kind");
    if ((given.sample_count && !given.sample) || given.sample_count > MAX_SAMPLE)
        return FAIL(error, DTYPEC_BAD_INPUT, "the sample is NULL, or has over %d elements",
                    MAX_SAMPLE);
    const Edge *edge;
    TRY(read_tensor(builder, given.value, &edge, error));
    if (!edge->poisoned) /* the builder owns every other edge */
        stored_declare(&builder->core, (Edge *)edge, (StoredKind)given.kind,
                       arena_format(&builder->arena, "%s", given.name), given.sample,
                       given.sample_count);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_hint_stored(dtypec_builder *builder, const dtypec_stored *stored,
                                         dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, hint_stored, (void *)stored, error);
}

typedef struct {
    dtypec_value value;
    uint64_t count;
} Gap;

static Status hint_skipped(dtypec_builder *builder, void *context, Error *error) {
    const Gap *gap = context;
    const Edge *edge;
    TRY(read_tensor(builder, gap->value, &edge, error));
    if (edge->update)
        edge->update->skipped += (double)gap->count;
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_hint_skipped(dtypec_builder *builder, dtypec_value value,
                                          uint64_t count, dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, hint_skipped, &(Gap){value, count}, error);
}

/* ---- Steps -------------------------------------------------------------------------------- */

typedef struct {
    Builder *core;
    dtypec_step given;
    const Algorithm *algorithm;
    const Site *site, *constructor;
    const Edge *parameter, *gradient, *states[MAX_STATES];
    const char *keys[MAX_STATES];
    DType dtypes[MAX_STATES];
    bool is_poisoned;
} Step;

static Status check_step(const dtypec_step *given, Error *error) {
    if (!given->algorithm || !given->name)
        return FAIL(error, DTYPEC_BAD_INPUT, "the algorithm or the parameter's name is NULL");
    if ((given->state_count && !given->states) || given->state_count > MAX_STATES)
        return FAIL(error, DTYPEC_BAD_INPUT, "the states are NULL, or over %d", MAX_STATES);
    for (size_t i = 0; i < given->state_count; i++)
        if (given->states[i].kind != DTYPEC_ARGUMENT_VALUE || !given->states[i].name)
            return FAIL(error, DTYPEC_BAD_INPUT, "state %zu is not a value with a name", i);
    const Algorithm *algorithm = algorithm_find(given->algorithm);
    if (!algorithm)
        return FAIL(error, DTYPEC_UNSUPPORTED, "there is no algorithm \"%s\"", given->algorithm);
    if ((unsigned)given->kernel >
        (algorithm->fused_says ? DTYPEC_KERNEL_FUSED : DTYPEC_KERNEL_FOREACH))
        return FAIL(error, DTYPEC_BAD_INPUT, "%s has no such kernel", given->algorithm);
    return DTYPEC_OK;
}

static Status read_step(dtypec_builder *builder, Step *step, Error *error) {
    const dtypec_step *given = &step->given;
    TRY(check_step(given, error));
    step->algorithm = algorithm_find(given->algorithm);
    TRY(read_tensor(builder, given->parameter, &step->parameter, error));
    TRY(read_tensor(builder, given->gradient, &step->gradient, error));
    step->is_poisoned = step->parameter->poisoned || step->gradient->poisoned;
    for (size_t i = 0; i < given->state_count; i++) {
        TRY(read_tensor(builder, given->states[i].value, &step->states[i], error));
        step->keys[i] = given->states[i].name;
        step->dtypes[i] = step->states[i]->dtype;
        step->is_poisoned |= step->states[i]->poisoned;
    }
    const SiteEntry *constructor;
    TRY(site_look_up(builder, given->constructor, &constructor, error));
    step->constructor = given->constructor ? &constructor->site : NULL;
    return site_for_op(builder, given->site, &step->site, error);
}

/* Of a parameter and its state, the one that was cast last is at fault. */
static bool was_cast_after(const Edge *edge, const Edge *other) {
    const Origin *own = edge->lineage.nearest, *others = other->lineage.nearest;
    return own->op == OP_CAST && (others->op != OP_CAST || own->site->order > others->site->order);
}

static const Finding *refuse_step(const Step *step, StepVerdict verdict) {
    static const char *const kernels[] = {"", "foreach ", "fused "};
    const dtypec_step *given = &step->given;
    Arena *arena = step->core->arena;
    bool is_state = verdict.culprit != STEP_GRADIENT;
    const Edge *odd = is_state ? step->states[verdict.culprit] : step->gradient;
    Finding *finding = report(
        step->core->findings, CODE_OPERAND_MISMATCH, step->site,
        "a %sstep of %s needs one dtype, but the parameter \"%s\" is %s and its %s is %s",
        kernels[given->kernel], step->site->op ? step->site->op : given->algorithm, given->name,
        dtype_name(step->parameter->dtype),
        is_state ? arena_format(arena, "state \"%s\"", step->keys[verdict.culprit]) : "gradient",
        dtype_name(odd->dtype));
    bool is_left_behind = was_cast_after(step->parameter, odd);
    const Edge *suspects[] = {is_left_behind ? step->parameter : odd,
                              is_left_behind ? odd : step->parameter};
    explain_dtypes(step->core, finding, suspects, COUNT_OF(suspects));
    /* Loading a state dict casts each state to the dtype of its parameter. */
    const char *name = given->optimizer;
    if (is_state)
        finding_fix(
            finding,
            "the optimizer's \"%s\" is %s, but its parameter is %s; reload the state after "
            "casting the model%s",
            step->keys[verdict.culprit], dtype_name(odd->dtype), dtype_name(step->parameter->dtype),
            name ? arena_format(arena, ": %s.load_state_dict(%s.state_dict())", name, name) : "");
    else
        finding_fix(finding, "cast the gradient to %s before the step",
                    dtype_name(step->parameter->dtype));
    finding_remark(finding, "PyTorch would stop with: %s", verdict.framework_says);
    return finding;
}

static const Edge *find_denominator(const Step *step) {
    for (size_t i = 0; step->algorithm->denominator && i < step->given.state_count; i++)
        if (strcmp(step->keys[i], step->algorithm->denominator) == 0)
            return step->states[i];
    return NULL;
}

static void check_eps(const Step *step) {
    const dtypec_step *given = &step->given;
    const Edge *denominator = find_denominator(step);
    if (given->kernel == DTYPEC_KERNEL_FUSED || !denominator ||
        !dtype_is_float(denominator->dtype) || !(given->eps > 0) ||
        dtype_round(denominator->dtype, given->eps) != 0)
        return;
    const DTypeTraits *traits = dtype_traits(denominator->dtype);
    Finding *finding = report(step->core->findings, CODE_CONSTANT_UNDERFLOW, step->site,
                              "eps=%g rounds to zero in %s, so the parameter \"%s\" becomes NaN or "
                              "infinite wherever its gradient is small",
                              given->eps, traits->name, given->name);
    finding->is_of_model_dtype = true;
    if (step->constructor)
        finding_note(finding, NOTE_CAUSE, step->constructor, "eps is set here");
    explain_origin(finding,
                   step->parameter->dtype == denominator->dtype ? step->parameter : denominator);
    finding_fix(finding, "keep the parameters in f32 and use autocast, or set eps=1e-4");
}

static void keep_update(const Step *step) {
    const dtypec_step *given = &step->given;
    Builder *core = step->core;
    DType dtype = step->parameter->dtype;
    if (!step->algorithm->steps_by_lr || !dtype_is_float(dtype) || dtype_bytes(dtype) > 2)
        return;
    Edge *old = builder_alias(core, step->parameter);
    if (!old->stored || old->stored->kind != STORED_PARAMETER ||
        old->stored->edge->dtype != dtype) {
        const double *sample =
            old->stored && old->stored->is_sampled ? &old->stored->magnitude : NULL;
        stored_declare(core, old, STORED_PARAMETER, arena_format(core->arena, "%s", given->name),
                       sample, sample != NULL);
    }
    /* Momentum adds up past gradients, where Adam's moments average them. */
    double gain = given->momentum > 0 && given->momentum < 1 ? 1 / (1 - given->momentum) : 1;
    Update update = {UPDATE_STEP,
                     step->site,
                     old,
                     dtype,
                     given->lr * gain,
                     .lr = given->lr,
                     .constructor = step->constructor};
    updates_keep(core, arena_copy(core->arena, &update, sizeof update));
}

static Status take_step(dtypec_builder *builder, void *context, Error *error) {
    if (!context)
        return FAIL(error, DTYPEC_BAD_INPUT, "the step is NULL");
    Step step = {&builder->core};
    TRY(read_sized_struct(context, &step.given, sizeof step.given, "DTYPEC_STEP", error));
    TRY(read_step(builder, &step, error));
    if (step.is_poisoned)
        return DTYPEC_OK;
    StepVerdict verdict = rules_judge_step(
        &(StepTypes){builder->core.rules, step.algorithm, step.given.kernel, step.parameter->dtype,
                     step.gradient->dtype, (int)step.given.state_count, step.keys, step.dtypes});
    if (verdict.framework_says)
        return fail_with_finding(builder, refuse_step(&step, verdict), error);
    check_eps(&step);
    keep_update(&step);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_step(dtypec_builder *builder, const dtypec_step *step,
                                  dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, take_step, (void *)step, error);
}

/* ---- Unscaling ---------------------------------------------------------------------------- */

typedef struct {
    dtypec_site site;
    const char *name;
    dtypec_value parameter, gradient;
    bool allow_f16;
} Unscaling;

static Status unscale(dtypec_builder *builder, void *context, Error *error) {
    const Unscaling *request = context;
    if (!request->name)
        return FAIL(error, DTYPEC_BAD_INPUT, "the parameter's name is NULL");
    const Edge *parameter, *gradient;
    const Site *site;
    TRY(read_tensor(builder, request->parameter, &parameter, error));
    TRY(read_tensor(builder, request->gradient, &gradient, error));
    TRY(site_for_op(builder, request->site, &site, error));
    const char *objection = rules_judge_unscale(gradient->dtype, request->allow_f16);
    if (!objection || parameter->poisoned || gradient->poisoned)
        return DTYPEC_OK;
    Finding *finding =
        report(&builder->findings, CODE_UNSUPPORTED_DTYPE, site,
               "GradScaler cannot unscale %s gradients, which the parameter \"%s\" has",
               dtype_name(gradient->dtype), request->name);
    const Edge *culprit = parameter->dtype == gradient->dtype ? parameter : gradient;
    explain_dtypes(&builder->core, finding, &culprit, 1);
    if (dtype_is_float(gradient->dtype))
        finding_fix(finding, "keep the trainable parameters in f32, and let autocast narrow them");
    if (gradient->dtype == DT_BF16)
        finding_fix(finding, "or train in bf16, which needs no scaler");
    finding_remark(finding, "PyTorch would stop with: %s", objection);
    return fail_with_finding(builder, finding, error);
}

dtypec_status dtypec_builder_unscale(dtypec_builder *builder, dtypec_site site, const char *name,
                                     dtypec_value parameter, dtypec_value gradient, int allow_f16,
                                     dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, unscale,
                         &(Unscaling){site, name, parameter, gradient, allow_f16 != 0}, error);
}
