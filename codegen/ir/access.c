#include "codegen/ir/access.h"

Access access_at(IndexPool *pool, const Value *value, const Index *position) {
    return (Access){index_unflatten(pool, position, &value->shape)};
}

const Index *access_position(IndexPool *pool, const Value *value, const Access *access) {
    return index_flatten(pool, &access->coordinates, &value->shape);
}

static Coordinates through_view(IndexPool *pool, const Value *value, const Coordinates *outer) {
    const View *view = value->view;
    Coordinates inner = {0};
    for (int axis = 0; axis < value->operands[0]->shape.rank; axis++)
        inner.at[axis] = view->offsets[axis] ? index_of_size(pool, view->offsets[axis])
                                             : index_of_constant(pool, 0);
    for (int axis = 0; axis < value->shape.rank; axis++) {
        const Index **target = &inner.at[view->axis[axis]];
        const Size *stride = size_constant(pool->sizes, view->stride[axis]);
        if (view->factors[axis])
            stride = size_multiply(pool->sizes, stride, view->factors[axis]);
        if (view->stride[axis])
            *target = index_add(pool, *target, outer->at[axis], stride);
    }
    return inner;
}

static Shape axes_of(const Shape *shape, int first, int end) {
    Shape part = {end - first};
    for (int axis = first; axis < end; axis++)
        part.sizes[axis - first] = shape->sizes[axis];
    return part;
}

/* The smallest number of leading axes, at least `fewest`, that have `count` elements together; or
 * 0. */
static int axes_with_count(SizePool *sizes, const Shape *shape, int fewest, const Size *count) {
    for (int rank = fewest; rank < shape->rank; rank++) {
        Shape leading = axes_of(shape, 0, rank);
        if (shape_count(sizes, &leading) == count)
            return rank;
    }
    return 0;
}

/* Each run of axes that holds the same elements in both shapes is mapped separately. From
 * [a * b, c] to [a, b, c], the last coordinate is unchanged. So a coordinate that may be out of
 * range, as a guarded one is, adds no divisions to the others. */
static Coordinates through_reshape(IndexPool *pool, const Shape *shape, const Shape *own,
                                   const Coordinates *outer) {
    Coordinates inner = {0};
    for (int from = 0, to = 0, end = 1; to < own->rank; end++) {
        Shape leading = axes_of(own, 0, end);
        int until = end == own->rank ? shape->rank
                                     : axes_with_count(pool->sizes, shape, from + 1,
                                                       shape_count(pool->sizes, &leading));
        if (!until && end < own->rank)
            continue;
        Shape before = axes_of(shape, from, until), after = axes_of(own, to, end);
        Coordinates run = {0};
        for (int axis = from; axis < until; axis++)
            run.at[axis - from] = outer->at[axis];
        run = index_unflatten(pool, index_flatten(pool, &run, &before), &after);
        for (int axis = to; axis < end; axis++)
            inner.at[axis] = run.at[axis - to];
        from = until;
        to = end;
    }
    return inner;
}

static Coordinates broadcast(IndexPool *pool, const Shape *shape, const Shape *own,
                             const Coordinates *outer) {
    Coordinates inner = {0};
    for (int axis = 0; axis < own->rank; axis++)
        inner.at[axis] = size_is(own->sizes[axis], 1) ? index_of_constant(pool, 0)
                                                      : outer->at[shape->rank - own->rank + axis];
    return inner;
}

static void enter_part(IndexPool *pool, const Value *concat, int part, Access *access) {
    int axis = concat->axis;
    const Size *start = size_constant(pool->sizes, 0);
    for (int i = 0; i < part; i++)
        start = size_add(pool->sizes, start, concat->operands[i]->shape.sizes[axis]);
    const Size *extent = concat->operands[part]->shape.sizes[axis];
    const Index **coordinate = &access->coordinates.at[axis];
    *coordinate =
        index_add(pool, *coordinate, index_of_size(pool, start), size_constant(pool->sizes, -1));
    access->condition = index_require_inside(pool, access->condition, *coordinate, extent);
}

Access access_operand(IndexPool *pool, const Value *value, const Access *access, int operand,
                      const Index *chosen) {
    const Shape *own = &value->operands[operand]->shape;
    Access inner = *access;
    switch (value->kind) {
    case VALUE_RESHAPE:
        inner.coordinates = through_reshape(pool, &value->shape, own, &access->coordinates);
        break;
    case VALUE_VIEW: inner.coordinates = through_view(pool, value, &access->coordinates); break;
    case VALUE_CONCAT: enter_part(pool, value, operand, &inner); break;
    case VALUE_REDUCE: inner.coordinates.at[own->rank - 1] = chosen; break;
    case VALUE_GATHER:
        if (operand == 0) {
            /* A faulty index reads element 0 instead, if there is one. */
            inner.coordinates.at[value->axis] = chosen;
            inner.condition = index_require_inside(
                pool, inner.condition, index_of_constant(pool, 0), own->sizes[value->axis]);
        }
        break;
    default: inner.coordinates = broadcast(pool, &value->shape, own, &access->coordinates);
    }
    return inner;
}
