/* Shapes of sources and sinks, elementwise ops, reductions, collectives and control flow. */
#include <inttypes.h>

#include "base/map.h"
#include "graph/infer.h"

/* ---- Sources and sinks -------------------------------------------------------------------- */

static Status check_name(Inference *in) {
    return in->attributes->name ? DTYPEC_OK : REFUSE(in, "needs a name");
}

/* These exist before the run begins, when no loop has a count. */
static Status check_declared_tensor(Inference *in) {
    const Shape *shape = &in->node->shape;
    for (int i = 0; i < shape->rank; i++)
        if (size_find_kind(shape->sizes[i], SYMBOL_TRIP))
            return REFUSE(in, "cannot have a shape that changes as a loop goes round: %s",
                          shape_text(in, shape));
    return check_name(in);
}

static Status check_constant(Inference *in) {
    const Shape *shape = &in->node->shape;
    for (int i = 0; i < shape->rank; i++)
        if (!size_is_constant(shape->sizes[i]))
            return REFUSE(in, "needs a shape that is known before the run, not %s",
                          shape_text(in, shape));
    if (!in->attributes->data && !size_is(shape_count(in->sizes, shape), 0))
        return REFUSE(in, "needs values");
    return DTYPEC_OK;
}

Status infer_source(Inference *in) {
    TRY(check_given_shape(in, false));
    TRY(require_no_negative_size(in));
    switch (in->node->op) {
    case OP_INPUT:
    case OP_PARAM:
    case OP_STATE: return check_declared_tensor(in);
    case OP_OPAQUE: return check_name(in);
    case OP_CONSTANT: return check_constant(in);
    case OP_SIZE: return in->attributes->value ? DTYPEC_OK : REFUSE(in, "needs a value");
    case OP_ARANGE: return check_rank(in, "result", &in->node->shape, 1, 1);
    default: return DTYPEC_OK;
    }
}

Status infer_sink(Inference *in) {
    in->node->shape = *operand_shape(in, 0);
    return check_name(in);
}

/* ---- Elementwise -------------------------------------------------------------------------- */

Status infer_same_shape(Inference *in) {
    in->node->shape = *operand_shape(in, 0);
    return DTYPEC_OK;
}

Status infer_broadcast(Inference *in) {
    Shape *result = &in->node->shape;
    *result = *operand_shape(in, 0);
    for (int i = 1; i < in->node->operand_count; i++) {
        const Shape *other = operand_shape(in, i);
        if (other && !merge_broadcast(in, result, other))
            return REFUSE(in, "cannot broadcast %s with %s", shape_text(in, result),
                          shape_text(in, other));
    }
    return DTYPEC_OK;
}

Status infer_clamp(Inference *in) {
    if (!operand_shape(in, 1) && !operand_shape(in, 2))
        return REFUSE(in, "needs a low bound, a high bound or both");
    return infer_broadcast(in);
}

Status infer_in_place(Inference *in) {
    const Shape *target = operand_shape(in, 0);
    const Shape *value = operand_shape(in, 1);
    if (!require_broadcast_to(in, value, target))
        return REFUSE(in, "cannot write %s into %s", shape_text(in, value), shape_text(in, target));
    in->node->shape = *target;
    return DTYPEC_OK;
}

Status infer_bitcast(Inference *in) {
    const Node *x = in->node->operands[0];
    Shape *result = &in->node->shape;
    int from = dtype_bytes(x->dtype);
    int to = dtype_bytes(in->node->dtype);
    *result = x->shape;
    if (from == to)
        return DTYPEC_OK;
    if (!result->rank)
        return REFUSE(in, "cannot turn a 0-d %s into %s, which has another width",
                      dtype_name(x->dtype), dtype_name(in->node->dtype));
    const Size **last = &result->sizes[result->rank - 1];
    if (from > to)
        *last = size_multiply(in->sizes, *last, size_constant(in->sizes, from / to));
    else if (!require_multiple(in, *last, size_constant(in->sizes, to / from), last))
        return REFUSE(in, "from %s to %s needs the last size of %s to be a multiple of %d",
                      dtype_name(x->dtype), dtype_name(in->node->dtype), shape_text(in, &x->shape),
                      to / from);
    return DTYPEC_OK;
}

/* ---- Reductions and scans ----------------------------------------------------------------- */

static Status choose_reduced_axes(Inference *in, const Shape *x, bool *reduced) {
    Attributes *attributes = in->attributes;
    if (op_result(in->node->op).rule == RESULT_POSITIONS) {
        TRY(resolve_axis(in, x, attributes->axis, &attributes->axis));
        reduced[attributes->axis] = true;
        return DTYPEC_OK;
    }
    for (int i = 0; i < x->rank; i++)
        reduced[i] = !attributes->axes.count;
    for (int i = 0; i < attributes->axes.count; i++) {
        int axis;
        TRY(resolve_axis(in, x, attributes->axes.items[i], &axis));
        if (reduced[axis])
            return REFUSE(in, "was given axis %d twice", axis);
        reduced[axis] = true;
    }
    return DTYPEC_OK;
}

Status infer_reduction(Inference *in) {
    const Shape *x = operand_shape(in, 0);
    bool reduced[MAX_RANK] = {0};
    TRY(choose_reduced_axes(in, x, reduced));

    Op op = in->node->op;
    bool picks_an_element = op == OP_MAX || op == OP_MIN || op == OP_ARGMAX || op == OP_ARGMIN;
    Shape result = {0};
    int64_t axes[MAX_RANK];
    int count = 0;
    for (int i = 0; i < x->rank; i++) {
        if (!reduced[i]) {
            result.sizes[result.rank++] = x->sizes[i];
            continue;
        }
        if (picks_an_element && !require_at_least(in, x->sizes[i], 1))
            return REFUSE(in, "has nothing to choose from: axis %d of %s is empty", i,
                          shape_text(in, x));
        if (in->attributes->keep)
            result.sizes[result.rank++] = size_constant(in->sizes, 1);
        axes[count++] = i;
    }
    in->attributes->axes = count ? keep_ints(in, axes, count) : (Ints){0};
    in->node->shape = result;
    return DTYPEC_OK;
}

Status infer_along_axis(Inference *in) {
    in->node->shape = *operand_shape(in, 0);
    return resolve_axis(in, &in->node->shape, in->attributes->axis, &in->attributes->axis);
}

Status infer_topk(Inference *in) {
    TRY(infer_along_axis(in));
    Shape *result = &in->node->shape;
    const Size *k = in->attributes->value;
    int axis = in->attributes->axis;
    if (!k)
        return REFUSE(in, "needs a count");
    const Size *length = result->rank ? result->sizes[axis] : size_constant(in->sizes, 1);
    if (!require_at_least(in, k, 0) || !require_at_most(in, k, length))
        return REFUSE(in, "cannot take %s elements along axis %d of %s", size_text(in, k), axis,
                      shape_text(in, result));
    if (result->rank)
        result->sizes[axis] = k;
    return DTYPEC_OK;
}

/* ---- Collectives -------------------------------------------------------------------------- */

static Status check_group(Inference *in) {
    Ints group = in->attributes->group;
    int world_size = in->graph->world_size;
    int root = in->attributes->root;
    bool has_root = !group.count && root >= 0 && root < world_size;
    Map seen = {in->graph->arena};
    for (int i = 0; i < group.count; i++) {
        int64_t rank = group.items[i];
        if (rank < 0 || rank >= world_size)
            return REFUSE(in, "has rank %" PRId64 " in its group, but the world size is %d", rank,
                          world_size);
        if (map_get(&seen, &rank, sizeof rank))
            return REFUSE(in, "has rank %" PRId64 " in its group twice", rank);
        map_put(&seen, &rank, sizeof rank, in);
        has_root |= rank == root;
    }
    if (in->node->op == OP_BROADCAST && !has_root)
        return REFUSE(in, "has root %d, which is not one of its ranks", root);
    return DTYPEC_OK;
}

Status infer_collective(Inference *in) {
    Op op = in->node->op;
    Shape *result = &in->node->shape;
    *result = op == OP_BARRIER ? (Shape){0} : *operand_shape(in, 0);
    TRY(check_group(in));
    if (op == OP_ALL_REDUCE || op == OP_REDUCE_SCATTER)
        TRY(resolve_reduction(in, DT_SUM, COMBINING_REDUCTIONS));

    int count = in->attributes->group.count ? in->attributes->group.count : in->graph->world_size;
    const Size *members = size_constant(in->sizes, count);
    if (op == OP_ALL_GATHER && !result->rank) {
        *result = (Shape){1, {members}};
    } else if (op == OP_ALL_GATHER) {
        result->sizes[0] = size_multiply(in->sizes, result->sizes[0], members);
    } else if (op == OP_REDUCE_SCATTER || op == OP_ALL_TO_ALL) {
        const Size *share;
        if (!result->rank || !require_multiple(in, result->sizes[0], members, &share))
            return REFUSE(in, "cannot split %s evenly among %d ranks along axis 0",
                          shape_text(in, result), count);
        if (op == OP_REDUCE_SCATTER)
            result->sizes[0] = share;
    }
    return DTYPEC_OK;
}

/* ---- Control flow ------------------------------------------------------------------------- */

static Status check_condition(Inference *in) {
    const Shape *condition = operand_shape(in, 0);
    if (!require_equal(in, shape_count(in->sizes, condition), size_constant(in->sizes, 1)))
        return REFUSE(in, "needs a condition of one element, not %s", shape_text(in, condition));
    return DTYPEC_OK;
}

static Status check_trip_symbol(Inference *in) {
    const Size *value = in->attributes->value;
    const Symbol *symbol = value ? size_as_symbol(value) : NULL;
    if (value && (!symbol || symbol->kind != SYMBOL_TRIP || symbol->range.low > 0))
        return REFUSE(in, "cannot count its trips in %s", size_text(in, value));
    return DTYPEC_OK;
}

Status infer_control(Inference *in) {
    const Shape *first = operand_shape(in, 0);
    const Shape *second = operand_shape(in, 1);
    Shape *result = &in->node->shape;
    *result = in->node->dtype ? *first : (Shape){0};
    switch (in->node->op) {
    case OP_IF:
    case OP_WHILE: return check_condition(in);
    case OP_LOOP: return check_trip_symbol(in);
    case OP_MERGE:
        if (!merge_shape(in, result, second))
            return REFUSE(in, "needs one shape on both paths, but has %s and %s",
                          shape_text(in, first), shape_text(in, second));
        return DTYPEC_OK;
    case OP_NEXT:
        if (!require_shape(in, first, second))
            return REFUSE(in, "cannot change a loop's value from %s to %s", shape_text(in, first),
                          shape_text(in, second));
        return DTYPEC_OK;
    default: return DTYPEC_OK;
    }
}
