#include "analyzer/typing/literals.h"

#include <math.h>

#include "analyzer/typing/lineage.h"
#include "analyzer/wording.h"

static bool is_half(DType dtype) {
    return dtype == DT_F16 || dtype == DT_BF16;
}

/* PyTorch checks a number that an op takes as a Scalar, but not one that becomes a tensor. */
static const char *torch_objection(const Application *application, double value, DType dtype) {
    Op op = application->draft.op;
    bool is_checked = op == OP_MASKED_FILL || op == OP_PAD || op == OP_SCATTER ||
                      (op == OP_FULL && (application->draft.shape.rank || !is_half(dtype))) ||
                      (op == OP_WHERE && !is_half(dtype)) ||
                      ((op == OP_CLAMP || op == OP_HARDTANH) && dtype_is_integer(dtype));
    const DTypeTraits *traits = dtype_traits(dtype);
    if (op == OP_HARDTANH && traits->kind == KIND_UNSIGNED && value < 0)
        return "cannot do hardtanh on an unsigned type with negative limits";
    bool wraps =
        traits->kind == KIND_UNSIGNED && op != OP_PAD && value >= -traits->highest && value < 0;
    return is_checked && !wraps && (traits->kind != KIND_FLOAT || traits->bytes > 1)
               ? "value cannot be converted to type without overflow"
               : NULL;
}

static const char *numpy_objection(const Application *application, double value, DType dtype) {
    Op op = application->draft.op;
    bool is_exempt = op == OP_CAST || op_traits(op)->signature == SIGNATURE_PREDICATE ||
                     (op == OP_CLAMP && value > 0);
    return dtype_is_integer(dtype) && !is_exempt ? "Python integer out of bounds" : NULL;
}

/* A Python integer must fit the default integer, whatever it meets. */
static const char *jax_objection(const Application *application, double value, DType dtype) {
    Op op = application->draft.op;
    bool is_operand = op != OP_FULL && op != OP_PAD && op != OP_CAST;
    return dtype == DT_I32 && is_operand && value != 0
               ? "An overflow was encountered while parsing an argument to a jitted computation"
               : NULL;
}

static bool report_if_unfit(Builder *builder, const Application *application, Number number,
                            DType dtype, const Spelling *text) {
    double value = number.is_real ? number.real : (double)number.integer;
    const DTypeTraits *traits = dtype_traits(dtype);
    if (number.size || number.scalar || !isfinite(value) || dtype == DT_BOOL ||
        (value >= traits->lowest && value <= traits->highest))
        return false;
    const char *objection =
        rules_are_torch(builder->rules) ? torch_objection(application, value, dtype)
        : builder->rules == DT_NUMPY    ? numpy_objection(application, value, dtype)
        : builder->rules == DT_JAX      ? jax_objection(application, value, dtype)
                                        : NULL;
    if (!objection)
        return false;
    Finding *finding = report(builder->findings, CODE_LITERAL_OUT_OF_RANGE, application->site,
                              "%s cannot convert %.10g to %s, which holds %.10g to %.10g",
                              op_name(application->draft.op), value, traits->name, traits->lowest,
                              traits->highest);
    finding_label(finding, text, arena_format(builder->arena, "%.10g", value));
    for (int i = 0; i < application->draft.operand_count; i++)
        if (is_value_operand(application, i) && application->operands[i]->dtype == dtype)
            explain_dtypes(builder, finding, &application->operands[i], 1);
    finding_fix(finding, "take the number from the dtype, with %s",
                word_limit(finding->arena, finding->site, dtype, value < 0));
    finding_remark(finding, "%s would stop with: %s", rules_framework(builder->rules), objection);
    return true;
}

/* PyTorch 2.16 ignores a bound that clamps nothing, whether or not the dtype holds it. */
static bool is_idle_bound(const Builder *builder, Number bound, bool is_upper, DType dtype) {
    double value = bound.is_real ? bound.real : (double)bound.integer;
    const DTypeTraits *traits = dtype_traits(dtype);
    return builder->rules == DT_TORCH_2_16 &&
           (is_upper ? value > traits->highest : value < traits->lowest);
}

/* For integers, PyTorch first drops a bound's fraction. */
static bool report_unfit_bounds(Builder *builder, const Application *application) {
    DType dtype = application->verdict.computed;
    Number low = {.is_real = true, .real = trunc(application->draft.attributes.low)};
    Number high = {.is_real = true, .real = trunc(application->draft.attributes.high)};
    return (!is_idle_bound(builder, low, false, dtype) &&
            report_if_unfit(builder, application, low, dtype, NULL)) ||
           (!is_idle_bound(builder, high, true, dtype) &&
            report_if_unfit(builder, application, high, dtype, NULL));
}

bool report_unfit_literal(Builder *builder, const Application *application) {
    Op op = application->draft.op;
    if (op == OP_HARDTANH && rules_are_torch(builder->rules))
        return report_unfit_bounds(builder, application);
    if (op == OP_FULL || op == OP_PAD)
        return report_if_unfit(builder, application, application->fill,
                               application->verdict.computed, NULL);
    for (int i = 0; i < application->draft.operand_count; i++) {
        const Edge *operand = application->operands[i];
        DType dtype = application->conversions[i].dtype;
        if (is_value_operand(application, i) && edge_is_literal(operand) &&
            !(op == OP_CLAMP && i && is_idle_bound(builder, operand->literal, i == 2, dtype)) &&
            report_if_unfit(builder, application, operand->literal, dtype, application->texts[i]))
            return true;
    }
    return false;
}
