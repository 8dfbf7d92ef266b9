/* Shapes of the ops that read or write through an index. */
#include "graph/infer.h"

/* Also makes the result as large as the input, which is right for every write. */
static Status resolve_indexed_axis(Inference *in) {
    const Shape *x = operand_shape(in, 0);
    TRY(check_rank(in, "input", x, 1, MAX_RANK));
    in->node->shape = *x;
    return resolve_axis(in, x, in->attributes->axis, &in->attributes->axis);
}

/* The input's shape with as many slices along the axis as the index names. */
static Status select_slices(Inference *in, Shape *slices) {
    const Shape *index = operand_shape(in, 1);
    TRY(resolve_indexed_axis(in));
    TRY(check_rank(in, "index", index, 0, 1));
    *slices = *operand_shape(in, 0);
    slices->sizes[in->attributes->axis] = shape_count(in->sizes, index);
    return DTYPEC_OK;
}

/* `except` is an axis, or -1. */
static bool require_within(Inference *in, const Shape *inner, const Shape *outer, int except) {
    if (inner->rank != outer->rank)
        return false;
    for (int i = 0; i < inner->rank; i++)
        if (i != except && !require_at_most(in, inner->sizes[i], outer->sizes[i]))
            return false;
    return true;
}

static Status check_elementwise_index(Inference *in) {
    const Shape *x = operand_shape(in, 0);
    const Shape *index = operand_shape(in, 1);
    TRY(resolve_indexed_axis(in));
    TRY(check_rank(in, "index", index, x->rank, x->rank));
    if (!require_within(in, index, x, in->attributes->axis))
        return REFUSE(in, "needs its index %s to be no larger than its input %s, except on axis %d",
                      shape_text(in, index), shape_text(in, x), in->attributes->axis);
    return DTYPEC_OK;
}

Status infer_embedding(Inference *in) {
    const Shape *table = operand_shape(in, 0);
    const Shape *ids = operand_shape(in, 1);
    TRY(check_rank(in, "table", table, 2, 2));
    TRY(check_rank(in, "ids", ids, 0, MAX_RANK - 1));
    in->attributes->axis = 0;
    in->node->shape = *ids;
    in->node->shape.sizes[in->node->shape.rank++] = table->sizes[1];
    return DTYPEC_OK;
}

Status infer_index_select(Inference *in) {
    return select_slices(in, &in->node->shape);
}

Status infer_gather(Inference *in) {
    TRY(check_elementwise_index(in));
    in->node->shape = *operand_shape(in, 1);
    return DTYPEC_OK;
}

/* A 0-d source is written at every index. */
Status infer_scatter(Inference *in) {
    const Shape *index = operand_shape(in, 1);
    const Shape *source = operand_shape(in, 2);
    TRY(check_elementwise_index(in));
    if (source->rank && !require_within(in, index, source, -1))
        return REFUSE(in, "needs its source %s to have the axes of its index %s, and no smaller",
                      shape_text(in, source), shape_text(in, index));
    return DTYPEC_OK;
}

Status infer_index_add(Inference *in) {
    const Shape *source = operand_shape(in, 2);
    Shape slices;
    TRY(select_slices(in, &slices));
    if (!require_shape(in, source, &slices))
        return REFUSE(in, "needs a source of shape %s, not %s", shape_text(in, &slices),
                      shape_text(in, source));
    return DTYPEC_OK;
}

/* A mask selects as many rows as it has true elements, which only the run can count. The values
 * either broadcast to every such row, or claim to have one row for each. */
static Status select_by_mask(Inference *in, Shape *rows) {
    const Shape *x = operand_shape(in, 0);
    const Shape *mask = operand_shape(in, 1);
    const Shape *values = operand_shape(in, 2);
    Shape leading = *x;
    leading.rank = mask->rank;
    if (mask->rank > x->rank || !require_shape(in, mask, &leading))
        return REFUSE(in, "needs its mask %s to match the first axes of %s", shape_text(in, mask),
                      shape_text(in, x));
    bool counted = values->rank > x->rank - mask->rank;
    *rows = counted ? (Shape){1, {values->sizes[0]}} : (Shape){0};
    return DTYPEC_OK;
}

Status infer_index_put(Inference *in) {
    const Shape *x = operand_shape(in, 0);
    const Node *index = in->node->operands[1];
    const Shape *values = operand_shape(in, 2);
    bool masked = index->dtype == DT_BOOL;
    Shape selection = index->shape;
    TRY(masked ? select_by_mask(in, &selection) : check_rank(in, "input", x, 1, MAX_RANK));
    for (int i = masked ? index->shape.rank : 1; i < x->rank; i++) {
        if (selection.rank == MAX_RANK)
            return REFUSE(in, "selects more than the limit of %d axes", MAX_RANK);
        selection.sizes[selection.rank++] = x->sizes[i];
    }
    if (!require_broadcast_to(in, values, &selection))
        return REFUSE(in, "cannot broadcast its values %s to the %s that it selects",
                      shape_text(in, values), shape_text(in, &selection));
    in->attributes->axis = 0;
    in->node->shape = *x;
    return DTYPEC_OK;
}

Status infer_update_slice(Inference *in) {
    const Shape *x = operand_shape(in, 0);
    const Shape *start = operand_shape(in, 1);
    const Shape *update = operand_shape(in, 2);
    TRY(resolve_indexed_axis(in));
    if (!require_equal(in, shape_count(in->sizes, start), size_constant(in->sizes, 1)))
        return REFUSE(in, "needs a start of one element, not %s", shape_text(in, start));
    int axis = in->attributes->axis;
    Shape across = *update;
    across.sizes[axis] = x->sizes[axis];
    if (!require_shape(in, &across, x) || !require_at_most(in, update->sizes[axis], x->sizes[axis]))
        return REFUSE(in, "cannot fit %s into %s along axis %d", shape_text(in, update),
                      shape_text(in, x), axis);
    return DTYPEC_OK;
}
