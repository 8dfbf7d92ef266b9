/* Values that their dtype cannot hold. They are looked at wherever they get a dtype: when an
 * operand is converted, and when a result is rounded. */
#include <math.h>

#include "analyzer/typing/lineage.h"
#include "analyzer/warnings/propagate.h"
#include "analyzer/warnings/warnings.h"
#include "analyzer/wording.h"

typedef struct {
    Builder *builder;
    const Application *application;
    DType dtype;
    DType from; /* of an operand that is converted; DT_NO_DTYPE for a result */
    bool is_literal;
    Range range;
} Fit;

/* Says where the values and the dtype came from. */
static void explain(const Fit *fit, Finding *finding) {
    const Application *application = fit->application;
    const Site *source = fit->range.source;
    const Span *here = application->site->span;
    bool is_elsewhere = source->span->path != here->path || source->span->begin < here->begin ||
                        source->span->begin > here->end;
    if (is_elsewhere)
        finding_note(finding, NOTE_CAUSE, source, "the values come from here");
    const Edge *with_dtype = NULL, *converted = NULL;
    for (int i = application->draft.operand_count - 1; i >= 0; i--) {
        const Edge *operand = is_value_operand(application, i) ? application->operands[i] : NULL;
        if (operand && operand->wire && operand->dtype == fit->dtype)
            with_dtype = operand;
        else if (operand && operand->wire && operand->dtype == fit->from)
            converted = operand;
    }
    explain_dtypes(fit->builder, finding, (const Edge *[]){with_dtype, converted}, 2);
}

static const char *describe_value(const Fit *fit, double value) {
    Arena *arena = fit->builder->arena;
    const char *number = arena_format(arena, fabs(value) < 1e10 ? "%.10g" : "%g", value);
    if (range_is_constant(fit->range))
        return arena_format(arena, "the constant %s", number);
    return arena_format(arena, "%s may reach %s, which",
                        fit->from ? "a value" : op_name(fit->application->draft.op), number);
}

#define WARN(fit, code, ...) \
    report((fit)->builder->findings, code, (fit)->application->site, __VA_ARGS__)

static bool overflows(DType dtype, double value) {
    return isfinite(value) && !isfinite(dtype_round(dtype, value));
}

static Finding *check_overflow(const Fit *fit) {
    Interval reach = fit->range.reach;
    double value = overflows(fit->dtype, reach.high) ? reach.high : reach.low;
    if (!overflows(fit->dtype, value))
        return NULL;
    Finding *finding =
        WARN(fit, CODE_FLOAT_OVERFLOW, "%s overflows %s, whose largest value is %g",
             describe_value(fit, value), dtype_name(fit->dtype), dtype_traits(fit->dtype)->highest);
    if (range_is_constant(fit->range) && (fit->from || !fit->application->draft.operand_count))
        finding_fix(finding, "take the constant from the dtype, with %s",
                    word_limit(finding->arena, finding->site, fit->dtype, value < 0));
    else
        finding_fix(finding, "work in a wider dtype, or scale the values down first");
    return finding;
}

static Finding *check_underflow(const Fit *fit) {
    double value = fit->range.smallest;
    if (value == 0 || dtype_round(fit->dtype, value) != 0)
        return NULL;
    const DTypeTraits *traits = dtype_traits(fit->dtype);
    Finding *finding =
        WARN(fit, CODE_CONSTANT_UNDERFLOW,
             "the constant %g rounds to zero in %s, whose smallest value is %.2g", value,
             traits->name, ldexp(1, traits->min_exponent - traits->precision + 1));
    finding_fix(finding, "use a larger constant in this dtype, or work in a wider one");
    return finding;
}

/* Whether each integer matters here, as positions and counts do. A product or a total is only a
 * magnitude, and so is a literal. */
static bool counts(const Fit *fit) {
    Op op = fit->application->draft.op;
    if (fit->is_literal || fit->range.step == 0)
        return false;
    return fit->from || op == OP_ARANGE || op == OP_CUMSUM || op == OP_ADD || op == OP_SUB;
}

static Finding *check_exactness(const Fit *fit) {
    Interval reach = fit->range.reach;
    double top = interval_magnitude(reach);
    int precision = dtype_traits(fit->dtype)->precision;
    double limit = ldexp(1, precision);
    if (!counts(fit) || isinf(top) || top <= limit)
        return NULL;
    double step = fit->range.step, spacing = ldexp(1, ilogb(top - 1) - precision + 1);
    bool is_inexact;
    if (reach.high - reach.low <= step)
        is_inexact = range_is_constant(fit->range) && dtype_is_integer(fit->from) &&
                     dtype_round(fit->dtype, top) != top;
    else /* A few values that lie far apart are levels, not counts. */
        is_inexact = fmod(step, spacing) != 0 && (step < spacing || step <= limit);
    if (!is_inexact)
        return NULL;
    Finding *finding =
        WARN(fit, CODE_INEXACT_INTEGER,
             "%s holds every integer only up to %.0f, but these reach %.0f and are rounded",
             dtype_name(fit->dtype), limit, top);
    finding_fix(finding,
                "keep them as integers or in %s, and narrow only what is computed from them",
                top <= ldexp(1, dtype_traits(DT_F32)->precision) ? "f32" : "f64");
    return finding;
}

/* Bit patterns are meant to wrap, and so is a negative literal that is added to an unsigned. */
static bool is_meant_to_wrap(const Fit *fit) {
    Op op = fit->application->draft.op;
    return op_traits(op)->signature == SIGNATURE_BITWISE ||
           (fit->is_literal && (op == OP_ADD || op == OP_SUB) && fit->range.reach.high < 0 &&
            fit->range.reach.low >= -dtype_traits(fit->dtype)->highest);
}

static Finding *check_wrapping(const Fit *fit) {
    const DTypeTraits *traits = dtype_traits(fit->dtype);
    Interval reach = fit->range.reach;
    bool too_high = isfinite(reach.high) && trunc(reach.high) > traits->highest;
    bool too_low = isfinite(reach.low) && trunc(reach.low) < traits->lowest;
    if ((!too_high && !too_low) || is_meant_to_wrap(fit))
        return NULL;
    Finding *finding =
        WARN(fit, CODE_INTEGER_OVERFLOW, "%s wraps around in %s, whose %s value is %.0f",
             describe_value(fit, too_high ? reach.high : reach.low), traits->name,
             too_high ? "largest" : "smallest", too_high ? traits->highest : traits->lowest);
    finding_fix(finding, fit->from ? "use a wider integer dtype, or clamp the values first"
                                   : "cast to a wider integer dtype first");
    return finding;
}

/* What is left of a range in its dtype, when no warning is due. */
static Range confine(const Fit *fit) {
    Range range = fit->range, whole = range_of_dtype(fit->dtype, fit->application->site);
    if (fit->dtype == DT_BOOL) {
        whole.by_position = range.by_position;
        return range_is_constant(range) && range.source
                   ? range_of_constant(range.bounds.low != 0, range.source)
                   : whole;
    }
    if (!dtype_is_integer(fit->dtype))
        return dtype_is_complex(fit->dtype) ? range_unknown() : range;
    range.bounds = (Interval){trunc(range.bounds.low), trunc(range.bounds.high)};
    range.reach = (Interval){trunc(range.reach.low), trunc(range.reach.high)};
    range.step = range.step != 0 ? range.step : dtype_is_float(fit->from);
    range.smallest = 0;
    bool fits = range.bounds.low >= whole.bounds.low && range.bounds.high <= whole.bounds.high;
    /* A cast to a small dtype says that the values fill it, or all of it that a clamp has left. */
    bool fills = fit->application->draft.op == OP_CAST && !range.source;
    if (fits && fills && whole.source && dtype_is_float(fit->from))
        return range_between(range.bounds.low, range.bounds.high, true, whole.source);
    if (fits)
        return range;
    if (fills)
        return whole;
    range.bounds = whole.bounds;
    return range;
}

static Range check(const Fit *fit) {
    Finding *finding = NULL;
    if (fit->range.source && dtype_is_integer(fit->dtype)) {
        finding = check_wrapping(fit);
    } else if (fit->range.source && dtype_is_float(fit->dtype)) {
        finding = check_overflow(fit);
        finding = finding ? finding : check_underflow(fit);
        finding = finding ? finding : check_exactness(fit);
    }
    if (!finding)
        return confine(fit);
    explain(fit, finding);
    /* Later overflows would have the same cause, so the reach is dropped. */
    return range_without_reach(range_of_dtype(fit->dtype, NULL));
}

static double find_threshold(const Application *application) {
    Op op = application->draft.op;
    if (op_traits(op)->family == FAMILY_VIEW)
        return application->operands[0]->threshold;
    if (op != OP_LT && op != OP_LE && op != OP_GT && op != OP_GE)
        return 0;
    for (int i = 1; i >= 0; i--) /* a counter starts as a constant too */
        if (range_is_constant(application->operands[i]->range))
            return application->operands[i]->range.bounds.low;
    return 0;
}

void inspect_values(Builder *builder, const Application *application, Edge *result) {
    result->threshold = find_threshold(application);
    int count = application->draft.operand_count;
    Range *ranges = NEW_ARRAY(builder->arena, Range, count);
    bool is_cast = application->draft.op == OP_CAST;
    for (int i = 0; i < count; i++) {
        const Edge *operand = application->operands[i];
        DType dtype = is_cast ? result->dtype : application->conversions[i].dtype;
        ranges[i] = operand ? operand->range : range_unknown();
        if (operand && is_value_operand(application, i) && operand->dtype != dtype)
            ranges[i] = check(
                &(Fit){builder, application, dtype, operand->dtype, !operand->wire, ranges[i]});
    }
    Range range = propagate_range(builder, application, ranges, result);
    result->range =
        is_cast ? range : check(&(Fit){builder, application, result->dtype, .range = range});
}
