/* Shapes of norms, contractions, windows and losses. */
#include <inttypes.h>

#include "graph/infer.h"

enum { DEFAULT_IGNORED_CLASS = -100 };
enum { LOSS_REDUCTIONS = 1 << DT_SUM | 1 << DT_MEAN | 1 << DT_NO_REDUCTION };

/* ---- Norms -------------------------------------------------------------------------------- */

Status infer_norm(Inference *in) {
    static const char *const roles[] = {"mean", "variance", "weight", "bias"};
    Op op = in->node->op;
    const Shape *x = operand_shape(in, 0);
    bool by_channel = op != OP_LAYER_NORM && op != OP_RMS_NORM;
    TRY(check_rank(in, "input", x, by_channel ? 2 : 1, MAX_RANK));
    in->node->shape = *x;
    const Size **width = &in->node->shape.sizes[by_channel ? 1 : x->rank - 1];

    for (int role = op == OP_BATCH_NORM ? 0 : 2, i = 1; role < COUNT_OF(roles); role++, i++) {
        const Shape *vector = operand_shape(in, i);
        if (vector && (vector->rank != 1 || !merge_size(in, width, vector->sizes[0])))
            return REFUSE(in, "of %s needs a %s of shape [%s], not %s", shape_text(in, x),
                          roles[role], size_text(in, *width), shape_text(in, vector));
    }
    int groups = in->attributes->groups;
    const Size *group_width;
    if (op == OP_GROUP_NORM &&
        (groups < 1 ||
         !require_multiple(in, *width, size_constant(in->sizes, groups), &group_width)))
        return REFUSE(in, "cannot split %s channels into %d groups", size_text(in, *width), groups);
    return DTYPEC_OK;
}

/* ---- Matrix products ---------------------------------------------------------------------- */

Status infer_linear(Inference *in) {
    const Shape *x = operand_shape(in, 0);
    const Shape *weight = operand_shape(in, 1);
    const Shape *bias = operand_shape(in, 2);
    TRY(check_rank(in, "input", x, 1, MAX_RANK));
    TRY(check_rank(in, "weight", weight, 2, 2));
    if (!require_equal(in, x->sizes[x->rank - 1], weight->sizes[1]))
        return REFUSE(in, "has an input %s of width %s, but its weight %s, as [out, in], takes %s",
                      shape_text(in, x), size_text(in, x->sizes[x->rank - 1]),
                      shape_text(in, weight), size_text(in, weight->sizes[1]));
    Shape *result = &in->node->shape;
    *result = *x;
    result->sizes[x->rank - 1] = weight->sizes[0];
    if (bias && !require_broadcast_to(in, bias, result))
        return REFUSE(in, "needs a bias of shape [%s], not %s", size_text(in, weight->sizes[0]),
                      shape_text(in, bias));
    return DTYPEC_OK;
}

static Shape batch_axes(const Shape *matrices) {
    Shape batch = {0};
    for (; batch.rank < matrices->rank - 2; batch.rank++)
        batch.sizes[batch.rank] = matrices->sizes[batch.rank];
    return batch;
}

Status infer_matmul(Inference *in) {
    const Shape *a = operand_shape(in, 0);
    const Shape *b = operand_shape(in, 1);
    TRY(check_rank(in, "left side", a, 1, MAX_RANK));
    TRY(check_rank(in, "right side", b, 1, MAX_RANK));
    const Size *columns = a->sizes[a->rank - 1];
    const Size *rows = b->sizes[b->rank > 1 ? b->rank - 2 : 0];
    if (!require_equal(in, columns, rows))
        return REFUSE(in, "cannot multiply %s by %s: the inner sizes are %s and %s",
                      shape_text(in, a), shape_text(in, b), size_text(in, columns),
                      size_text(in, rows));
    Shape result = batch_axes(a);
    Shape other = batch_axes(b);
    if (!merge_broadcast(in, &result, &other))
        return REFUSE(in, "cannot broadcast the batch axes of %s and %s", shape_text(in, a),
                      shape_text(in, b));
    if (a->rank > 1)
        result.sizes[result.rank++] = a->sizes[a->rank - 2];
    if (b->rank > 1)
        result.sizes[result.rank++] = b->sizes[b->rank - 1];
    in->node->shape = result;
    return DTYPEC_OK;
}

Status infer_attention(Inference *in) {
    enum { BATCH, HEADS, LENGTH, DEPTH, AXES };
    const Shape *q = operand_shape(in, 0);
    const Shape *k = operand_shape(in, 1);
    const Shape *v = operand_shape(in, 2);
    const Shape *mask = operand_shape(in, 3);
    TRY(check_rank(in, "query", q, AXES, AXES));
    TRY(check_rank(in, "key", k, AXES, AXES));
    TRY(check_rank(in, "value", v, AXES, AXES));

    Shape result = *q;
    result.sizes[DEPTH] = v->sizes[DEPTH];
    if (!merge_size(in, &result.sizes[BATCH], k->sizes[BATCH]) ||
        !require_equal(in, q->sizes[DEPTH], k->sizes[DEPTH]))
        return REFUSE(in, "needs one batch size and depth in its query %s and key %s",
                      shape_text(in, q), shape_text(in, k));
    for (int axis = BATCH; axis <= LENGTH; axis++)
        if (!require_equal(in, k->sizes[axis], v->sizes[axis]))
            return REFUSE(in, "needs its key %s and value %s to differ in depth at most",
                          shape_text(in, k), shape_text(in, v));
    const Size *sharing;
    if (q->sizes[HEADS] != k->sizes[HEADS] &&
        !require_multiple(in, q->sizes[HEADS], k->sizes[HEADS], &sharing))
        return REFUSE(in, "cannot share %s key heads evenly among %s query heads",
                      size_text(in, k->sizes[HEADS]), size_text(in, q->sizes[HEADS]));
    Shape scores = result;
    scores.sizes[DEPTH] = k->sizes[LENGTH];
    if (mask && !require_broadcast_to(in, mask, &scores))
        return REFUSE(in, "cannot broadcast its mask %s to [batch, heads, queries, keys], here %s",
                      shape_text(in, mask), shape_text(in, &scores));
    in->node->shape = result;
    return DTYPEC_OK;
}

/* ---- Windows ------------------------------------------------------------------------------ */

Status spread_over_axes(Inference *in, const char *role, Ints *list, int axes, int64_t least) {
    if (list->count > 1 && list->count != axes)
        return REFUSE(in, "in %d-d needs 1 or %d values for its %s, not %d", axes, axes, role,
                      list->count);
    int64_t items[MAX_SPATIAL_AXES];
    for (int i = 0; i < axes; i++) {
        items[i] = list->count ? list->items[list->count > 1 ? i : 0] : least;
        if (items[i] < least)
            return REFUSE(in, "needs a %s of at least %" PRId64 ", not %" PRId64, role, least,
                          items[i]);
    }
    *list = keep_ints(in, items, axes);
    return DTYPEC_OK;
}

/* Sets the last `axes` sizes of the result to the number of places where the window fits. */
static Status slide(Inference *in, int axes, const Size *const *window) {
    Attributes *attributes = in->attributes;
    TRY(spread_over_axes(in, "stride", &attributes->stride, axes, 1));
    TRY(spread_over_axes(in, "padding", &attributes->padding, axes, 0));
    TRY(spread_over_axes(in, "dilation", &attributes->dilation, axes, 1));
    SizePool *sizes = in->sizes;
    const Shape *x = operand_shape(in, 0);
    const Size *one = size_constant(sizes, 1);
    for (int i = 0; i < axes; i++) {
        int axis = x->rank - axes + i;
        const Size *stride = size_constant(sizes, attributes->stride.items[i]);
        const Size *padding = size_constant(sizes, attributes->padding.items[i]);
        const Size *dilation = size_constant(sizes, attributes->dilation.items[i]);
        const Size *padded = size_add(sizes, x->sizes[axis], size_add(sizes, padding, padding));
        const Size *gaps = size_subtract(sizes, window[i], one);
        const Size *span = size_add(sizes, size_multiply(sizes, gaps, dilation), one);
        if (!require_at_least(in, x->sizes[axis], 1) || !require_at_least(in, window[i], 1) ||
            !require_at_most(in, span, padded))
            return REFUSE(in, "cannot fit a window of %s along axis %d of %s with padding %s",
                          size_text(in, span), axis, shape_text(in, x), size_text(in, padding));
        const Size *travel = size_subtract(sizes, padded, span);
        in->node->shape.sizes[axis] = size_divide(sizes, size_add(sizes, travel, stride), stride);
    }
    return DTYPEC_OK;
}

Status infer_conv(Inference *in) {
    const Shape *x = operand_shape(in, 0);
    const Shape *weight = operand_shape(in, 1);
    const Shape *bias = operand_shape(in, 2);
    TRY(check_rank(in, "weight", weight, 3, 2 + MAX_SPATIAL_AXES));
    int axes = weight->rank - 2;
    TRY(check_rank(in, "input", x, axes + 1, axes + 2));

    if (!in->attributes->groups)
        in->attributes->groups = 1;
    const Size *groups = size_constant(in->sizes, in->attributes->groups);
    const Size *filters = weight->sizes[0];
    const Size *filters_in_group;
    if (groups->constant < 0 || !require_multiple(in, filters, groups, &filters_in_group))
        return REFUSE(in, "cannot split %s output channels into %d groups", size_text(in, filters),
                      in->attributes->groups);
    int channel_axis = x->rank - axes - 1;
    const Size *channels = size_multiply(in->sizes, weight->sizes[1], groups);
    if (!require_equal(in, x->sizes[channel_axis], channels))
        return REFUSE(in, "has an input %s with %s channels, but its weight %s takes %s",
                      shape_text(in, x), size_text(in, x->sizes[channel_axis]),
                      shape_text(in, weight), size_text(in, channels));
    if (bias && !require_vector(in, bias, filters))
        return REFUSE(in, "needs a bias of shape [%s], not %s", size_text(in, filters),
                      shape_text(in, bias));
    in->node->shape = *x;
    in->node->shape.sizes[channel_axis] = filters;
    return slide(in, axes, &weight->sizes[2]);
}

Status infer_conv_weight_gradient(Inference *in) {
    const Shape *x = operand_shape(in, 0), *gradient = operand_shape(in, 1);
    const Shape *window = &in->attributes->size;
    TRY(check_rank(in, "input", x, 3, 2 + MAX_SPATIAL_AXES));
    TRY(check_rank(in, "gradient", gradient, x->rank, x->rank));
    TRY(check_rank(in, "window", window, x->rank - 2, x->rank - 2));
    if (!in->attributes->groups)
        in->attributes->groups = 1;
    const Size *groups = size_constant(in->sizes, in->attributes->groups), *channels, *filters;
    if (groups->constant < 0 || !require_multiple(in, x->sizes[1], groups, &channels) ||
        !require_multiple(in, gradient->sizes[1], groups, &filters))
        return REFUSE(in, "cannot split the channels of %s and %s into %d groups",
                      shape_text(in, x), shape_text(in, gradient), in->attributes->groups);

    Shape *shape = &in->node->shape;
    *shape = *x;
    shape->sizes[1] = gradient->sizes[1];
    TRY(slide(in, window->rank, window->sizes));
    for (int axis = 0; axis < shape->rank; axis++)
        if (!require_equal(in, gradient->sizes[axis], shape->sizes[axis]))
            return REFUSE(in, "needs a gradient of shape %s, not %s", shape_text(in, shape),
                          shape_text(in, gradient));
    *shape = (Shape){x->rank, {gradient->sizes[1], channels}};
    for (int i = 0; i < window->rank; i++)
        shape->sizes[2 + i] = window->sizes[i];
    return DTYPEC_OK;
}

Status infer_pool(Inference *in) {
    Attributes *attributes = in->attributes;
    const Shape *x = operand_shape(in, 0);
    TRY(resolve_reduction(in, DT_MAX, COMBINING_REDUCTIONS));
    int axes = attributes->window.count;
    if (axes < 1 || axes > MAX_SPATIAL_AXES)
        return REFUSE(in, "needs a window of 1 to %d sizes, not %d", MAX_SPATIAL_AXES, axes);
    if (axes == 1 && x->rank > 3)
        axes = x->rank - 2 < MAX_SPATIAL_AXES ? x->rank - 2 : MAX_SPATIAL_AXES;
    TRY(check_rank(in, "input", x, axes + 1, axes + 2));
    TRY(spread_over_axes(in, "window", &attributes->window, axes, 1));
    if (!attributes->stride.count)
        attributes->stride = attributes->window;
    attributes->dilation = (Ints){0};

    const Size *window[MAX_SPATIAL_AXES];
    for (int i = 0; i < axes; i++)
        window[i] = size_constant(in->sizes, attributes->window.items[i]);
    in->node->shape = *x;
    TRY(slide(in, axes, window));
    for (int i = 0; i < axes; i++)
        if (attributes->padding.items[i] > window[i]->constant / 2)
            return REFUSE(in, "can pad by half its window of %" PRId64 " at most, not by %" PRId64,
                          window[i]->constant, attributes->padding.items[i]);
    return DTYPEC_OK;
}

/* ---- Losses ------------------------------------------------------------------------------- */

static Status reduce_loss(Inference *in) {
    TRY(resolve_reduction(in, DT_MEAN, LOSS_REDUCTIONS));
    if (in->attributes->reduction != DT_NO_REDUCTION)
        in->node->shape = (Shape){0};
    return DTYPEC_OK;
}

Status infer_cross_entropy(Inference *in) {
    const Shape *x = operand_shape(in, 0);
    const Node *target = in->node->operands[1];
    TRY(check_rank(in, "input", x, 1, MAX_RANK));
    in->attributes->axis = x->rank > 1;
    if (!in->attributes->value)
        in->attributes->value = size_constant(in->sizes, DEFAULT_IGNORED_CLASS);

    Shape losses = {0};
    for (int i = 0; i < x->rank; i++)
        if (i != in->attributes->axis)
            losses.sizes[losses.rank++] = x->sizes[i];
    if (dtype_is_float(target->dtype) && !require_shape(in, x, &target->shape))
        return REFUSE(in, "takes a float target as probabilities, which need the shape %s, not %s",
                      shape_text(in, x), shape_text(in, &target->shape));
    if (!dtype_is_float(target->dtype) && !merge_shape(in, &losses, &target->shape))
        return REFUSE(in, "of %s, with classes on axis %d, needs a target of shape %s, not %s",
                      shape_text(in, x), in->attributes->axis, shape_text(in, &losses),
                      shape_text(in, &target->shape));
    in->node->shape = losses;
    return reduce_loss(in);
}

Status infer_pointwise_loss(Inference *in) {
    const Shape *x = operand_shape(in, 0);
    const Shape *target = operand_shape(in, 1);
    in->node->shape = *x;
    if (in->node->op == OP_MSE_LOSS)
        TRY(infer_broadcast(in));
    else if (!merge_shape(in, &in->node->shape, target))
        return REFUSE(in, "needs one shape, but its input is %s and its target is %s",
                      shape_text(in, x), shape_text(in, target));
    return reduce_loss(in);
}
