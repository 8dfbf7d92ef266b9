/* Tells a wide accumulator that is fed narrow values from a widening that nobody meant.
 *
 * `total + x` promotes a bf16 x just as `x + bias` does. But an accumulator is kept wide on
 * purpose, and the sum replaces it, so no tensor has become wider. A graph does not name its
 * accumulators. They are known by where they come from and by how they are used:
 *
 *     zeros + x     x + state        0.1 * x + 0.9 * average     total + x        quiet
 *     x * zeros     x + parameter    x + 0.1 * noise             row + matrix     widenings
 *
 * Here `average`, `total`, `noise` and `row` are inputs. `x + total` is quiet too if the sum is
 * output as "total". */
#include <math.h>
#include <string.h>

#include "analyzer/warnings/warnings.h"

/* A moving average keeps most of its old value. */
static const Interval decays = {0.5, 1};

static bool is_zero(const Edge *edge) {
    return range_is_constant(edge->range) && edge->range.bounds.low == 0;
}

static bool has_shape_of(const Edge *operand, const Edge *result) {
    return shape_identical(edge_shape(operand), edge_shape(result));
}

static Accumulator operand_as_accumulator(const Application *application, int index,
                                          const Edge *result) {
    const Edge *operand = application->operands[index];
    return operand->dtype == result->dtype ? operand->accumulator : ACCUMULATOR_NONE;
}

/* A running maximum starts from an infinity. */
static Accumulator classify_fill(const Application *application, const Edge *result) {
    if (is_zero(result))
        return ACCUMULATOR_DECLARED;
    return isinf(application->fill.real) ? ACCUMULATOR_POSSIBLE : ACCUMULATOR_NONE;
}

/* For `operand * factor` and `operand / factor`. */
static Accumulator classify_scaled(const Application *application, int index, const Edge *result) {
    Accumulator accumulator = operand_as_accumulator(application, index, result);
    const Edge *factor = application->operands[1 - index];
    if (!accumulator || !has_shape_of(application->operands[index], result))
        return ACCUMULATOR_NONE;
    if (edge_shape(factor)->rank)
        return accumulator == ACCUMULATOR_DECLARED ? accumulator : ACCUMULATOR_NONE;
    bool may_decay = application->draft.op == OP_MUL && factor->range.bounds.high >= decays.low &&
                     factor->range.bounds.low < decays.high;
    return accumulator == ACCUMULATOR_POSSIBLE && may_decay ? ACCUMULATOR_DECAYED : accumulator;
}

/* An update may be skipped, or the accumulator reset to zero. */
static Accumulator classify_choice(const Application *application, const Edge *result) {
    Accumulator a = operand_as_accumulator(application, 1, result);
    Accumulator b = operand_as_accumulator(application, 2, result);
    if (is_zero(application->operands[1]))
        return b;
    return is_zero(application->operands[2]) ? a : accumulator_join(a, b);
}

/* For an op that is no update. */
static Accumulator classify(const Application *application, const Edge *result) {
    Op op = application->draft.op;
    switch (op) {
    case OP_STATE: return ACCUMULATOR_DECLARED;
    case OP_INPUT:
    case OP_PARAM: return ACCUMULATOR_POSSIBLE;
    case OP_FULL: return classify_fill(application, result);
    case OP_MUL: {
        Accumulator first = classify_scaled(application, 0, result);
        return first ? first : classify_scaled(application, 1, result);
    }
    case OP_DIV: return classify_scaled(application, 0, result);
    case OP_WHERE:
    case OP_SELECT: return classify_choice(application, result);
    case OP_IN_PLACE: return operand_as_accumulator(application, 1, result);
    case OP_EXPAND:
        /* Unless it is a fill, what is broadcast is too small to be replaced by the sum. */
        return is_zero(result) ? operand_as_accumulator(application, 0, result) : ACCUMULATOR_NONE;
    default:
        return op_traits(op)->family == FAMILY_VIEW || op == OP_ALL_REDUCE
                   ? operand_as_accumulator(application, 0, result)
                   : ACCUMULATOR_NONE;
    }
}

/* f64 mostly comes in by accident, from NumPy, so it takes the strongest evidence. Where it is the
 * default dtype there is none. */
static bool is_meant_as_f64(const Builder *builder, Accumulator accumulator, int index) {
    return accumulator == ACCUMULATOR_DECLARED && index == 0 &&
           rules_literal_dtype(builder->rules, DT_F64) != DT_F64;
}

/* Whether the result is the next value of the accumulator that is this operand. */
static bool updates(const Builder *builder, const Application *application, int index,
                    const Edge *result) {
    Op op = application->draft.op;
    if (op != OP_ADD && op != OP_SUB && op != OP_MAXIMUM && op != OP_MINIMUM && op != OP_LERP)
        return false;
    Accumulator accumulator = operand_as_accumulator(application, index, result);
    if (result->dtype == DT_F64)
        return is_meant_as_f64(builder, accumulator, index);
    if (!has_shape_of(application->operands[index], result))
        return index == 0 && accumulator == ACCUMULATOR_DECLARED;
    return index == 0 ? accumulator != ACCUMULATOR_NONE
                      : op == OP_ADD && accumulator >= ACCUMULATOR_DECAYED;
}

Accumulator accumulator_join(Accumulator a, Accumulator b) {
    return a < b ? a : b;
}

void inspect_accumulators(const Builder *builder, const Application *application, Edge *result) {
    if (!dtype_is_float(result->dtype))
        return;
    for (int i = 0; i < 2; i++) {
        if (updates(builder, application, i, result)) {
            /* The result would be as wide without any promotion on the way, as in the running mean
             * `mean + (x - mean) / n`. */
            result->lineage.accumulated |= result->lineage.widening != NULL;
            result->lineage.widening = NULL;
            result->accumulator = application->operands[i]->accumulator;
            return;
        }
    }
    result->accumulator = classify(application, result);
}

static const char *last_step(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

bool returns_accumulator(const Sink *output) {
    const Promotion *widening = output->value->lineage.widening;
    const Edge *wide = widening ? widening->winner : NULL;
    if (!wide || !wide->accumulator || widening->op != OP_ADD || widening->to == DT_F64)
        return false;
    const char *name = wide->lineage.nearest->name;
    return name && has_shape_of(wide, output->value) &&
           strcmp(last_step(name), last_step(output->name)) == 0;
}
