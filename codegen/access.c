#include "codegen/access.h"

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
        if (view->stride[axis])
            *target = index_add(pool, *target, outer->at[axis],
                                size_constant(pool->sizes, view->stride[axis]));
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
        inner.coordinates = index_unflatten(pool, access_position(pool, value, access), own);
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
