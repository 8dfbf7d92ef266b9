/* Sorting, medians, and counting into bins. */
#include <math.h>

#include "graph/composites/layout.h"
#include "graph/infer.h"

/* ---- Sorting ------------------------------------------------------------------------------ */

static const Node *reversed(Composer *c, const Node *x) {
    if (!x->shape.rank)
        return x;
    const Size *last = size_constant(c->sizes, -1);
    return COMPOSE_WITH(c, OP_SLICE, (.axis = c->attributes->axis, .start = last, .step = -1), x);
}

/* A top-k of the whole axis is a stable descending sort, with NaN as the largest. Reversing what
 * goes in and what comes out makes it a stable ascending one, for any dtype and with no keys. */
const Node *define_sort(Composer *c) {
    const Node *x = c->node->operands[0];
    int axis = c->attributes->axis;
    const Size *one = size_constant(c->sizes, 1);
    const Size *length = x->shape.rank ? x->shape.sizes[axis] : one;
    bool descending = c->attributes->descending;
    const Node *values =
        COMPOSE_WITH(c, OP_TOPK, (.axis = axis, .value = length), descending ? x : reversed(c, x));
    const Node *indices = COMPOSE(c, OP_TOPK_INDICES, values);
    if (!descending) {
        const Node *last = compose_size(c, size_subtract(c->sizes, length, one), DT_I64);
        indices = COMPOSE(c, OP_SUB, last, reversed(c, indices));
        values = reversed(c, values);
    }
    c->results[1] = indices;
    return values;
}

const Node *define_argsort(Composer *c) {
    define_sort(c);
    return c->results[1];
}

Status infer_median(Inference *in) {
    TRY(infer_along_axis(in));
    Shape *result = &in->node->shape;
    int axis = in->attributes->axis;
    if (!result->rank)
        return DTYPEC_OK;
    if (!require_at_least(in, result->sizes[axis], 1))
        return REFUSE(in, "has nothing to choose from: axis %d of %s is empty", axis,
                      shape_text(in, result));
    result->sizes[axis] = size_constant(in->sizes, 1);
    if (!in->attributes->keep) {
        result->rank--;
        for (int i = axis; i < result->rank; i++)
            result->sizes[i] = result->sizes[i + 1];
    }
    return DTYPEC_OK;
}

/* The element at (n - 1) / 2 in a stable sort, or else the first NaN. */
const Node *define_median(Composer *c) {
    const Node *x = c->node->operands[0];
    x = x->shape.rank ? x : compose_flatten(c, x);
    int axis = c->attributes->axis;
    const Size *one = size_constant(c->sizes, 1), *two = size_constant(c->sizes, 2);
    const Size *middle =
        size_divide(c->sizes, size_subtract(c->sizes, x->shape.sizes[axis], one), two);
    const Node *position = compose_reshape(c, compose_size(c, middle, DT_I64), &(Shape){1, {one}});
    const Node *index =
        compose_take(c, COMPOSE_WITH(c, OP_ARGSORT, (.axis = axis), x), axis, position);
    if (dtype_is_float(x->dtype)) {
        const Node *nans = COMPOSE(c, OP_ISNAN, x);
        const Node *has_nan =
            COMPOSE_WITH(c, OP_ANY, (.axes = {1, (int64_t[]){axis}}, .keep = true), nans);
        const Node *first_nan =
            COMPOSE_WITH(c, OP_ARGMAX, (.axis = axis, .keep = true), compose_cast(c, nans, DT_U8));
        index = COMPOSE(c, OP_WHERE, has_nan, first_nan, index);
    }
    c->results[1] = compose_reshape(c, index, &c->node->shape);
    const Node *operands[] = {x, index};
    return compose(c, (Node){OP_GATHER, .operand_count = 2, .operands = operands,
                             .attributes.axis = axis, .indices_in_range = true});
}

/* ---- Histograms --------------------------------------------------------------------------- */

static Status take_bins(Inference *in, int64_t least) {
    const Size *bins = in->attributes->value;
    if (!bins || !require_at_least(in, bins, least))
        return REFUSE(in, "cannot have %s bins", bins ? size_text(in, bins) : "no");
    in->node->shape = (Shape){1, {bins}};
    return DTYPEC_OK;
}

Status infer_histc(Inference *in) {
    double low = in->attributes->low, high = in->attributes->high;
    if (!isfinite(low) || !isfinite(high) || low > high)
        return REFUSE(in, "needs a finite range, not one from %g to %g", low, high);
    return take_bins(in, 1);
}

Status infer_bincount(Inference *in) {
    const Shape *x = operand_shape(in, 0), *weights = operand_shape(in, 1);
    TRY(check_rank(in, "input", x, 1, 1));
    if (weights && !require_shape(in, weights, x))
        return REFUSE(in, "needs weights of shape %s, not %s", shape_text(in, x),
                      shape_text(in, weights));
    return take_bins(in, 0);
}

static const Node *filled(Composer *c, double value, DType dtype, const Size *count) {
    return compose_expand(c, compose_number(c, value, dtype), &(Shape){1, {count}});
}

typedef struct {
    const Node *low, *high;
} Span;

/* An empty range stands for that of the data, which is widened if it is empty too. */
static Span histogram_span(Composer *c, const Node *x) {
    double low = c->attributes->low, high = c->attributes->high;
    if (!dtype_is_float(c->node->operands[0]->dtype)) {
        low = trunc(low);
        high = trunc(high);
    }
    if (low < high)
        return (Span){compose_number(c, low, x->dtype), compose_number(c, high, x->dtype)};
    /* With one more element, an empty input has extremes too. */
    const Node *ends[2];
    for (int i = 0; i < 2; i++) {
        const Node *neutral =
            filled(c, i ? -INFINITY : INFINITY, x->dtype, size_constant(c->sizes, 1));
        ends[i] = COMPOSE(c, i ? OP_MAX : OP_MIN, COMPOSE(c, OP_CONCAT, x, neutral));
    }
    const Node *margin = compose_cast(c, COMPOSE(c, OP_EQ, ends[0], ends[1]), x->dtype);
    return (Span){COMPOSE(c, OP_SUB, ends[0], margin), COMPOSE(c, OP_ADD, ends[1], margin)};
}

/* What is outside the range, or NaN, adds 0 to the first bin. Counts are integers until the end. */
const Node *define_histc(Composer *c) {
    DType real = dtype_is_float(c->wide) ? c->wide : DT_F64;
    const Node *x = compose_cast(c, compose_flatten(c, c->node->operands[0]), real);
    const Size *bins = c->attributes->value;
    Span span = histogram_span(c, x);
    const Node *inside =
        COMPOSE(c, OP_AND, COMPOSE(c, OP_GE, x, span.low), COMPOSE(c, OP_LE, x, span.high));
    const Node *place =
        COMPOSE(c, OP_MUL, COMPOSE(c, OP_SUB, x, span.low), compose_size(c, bins, real));
    place = COMPOSE(c, OP_DIV, place, COMPOSE(c, OP_SUB, span.high, span.low));
    const Size *last = size_add(c->sizes, bins, size_constant(c->sizes, -1));
    const Node *bin = COMPOSE(c, OP_CLAMP, compose_cast(c, place, DT_I64),
                              compose_number(c, 0, DT_I64), compose_size(c, last, DT_I64));
    const Node *operands[] = {filled(c, 0, DT_I64, bins), bin, compose_cast(c, inside, DT_I64)};
    return compose(c, (Node){OP_INDEX_ADD, .operand_count = 3, .operands = operands,
                             .indices_in_range = true});
}

const Node *define_bincount(Composer *c) {
    const Node *x = c->node->operands[0], *weights = node_operand(c->node, 1);
    const Size *bins = c->attributes->value;
    DType dtype = weights ? c->node->dtype : DT_I64;
    x = compose_cast(c, x, DT_I64);
    const Node *zero = compose_number(c, 0, DT_I64);
    const Node *fits = COMPOSE(c, OP_AND, COMPOSE(c, OP_GE, x, zero),
                               COMPOSE(c, OP_LT, x, compose_size(c, bins, DT_I64)));
    COMPOSE_WITH(c, OP_ASSERT, (.name = "each value must be the number of a bin"), fits);
    x = COMPOSE(c, OP_WHERE, fits, x, zero);
    const Node *terms =
        weights ? compose_cast(c, weights, dtype) : filled(c, 1, dtype, x->shape.sizes[0]);
    return COMPOSE(c, OP_INDEX_ADD, filled(c, 0, dtype, bins), x, terms);
}
