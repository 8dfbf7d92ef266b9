#include "graph/composites/layout.h"

Shape shape_split(const Shape *shape, int axis, const Size *outer, const Size *inner) {
    Shape split = {shape->rank + 1};
    for (int i = 0; i < shape->rank; i++)
        split.sizes[i + (i > axis)] = shape->sizes[i];
    split.sizes[axis] = outer;
    split.sizes[axis + 1] = inner;
    return split;
}

const Node *compose_arange(Composer *c, const Size *count, DType dtype) {
    return compose(c, (Node){OP_ARANGE, dtype, {1, {count}}});
}

const Node *compose_expand(Composer *c, const Node *x, const Shape *shape) {
    return compose(c, (Node){OP_EXPAND, .shape = *shape, .operand_count = 1, .operands = &x});
}

const Node *compose_flatten(Composer *c, const Node *x) {
    return compose_reshape(c, x, &(Shape){1, {shape_count(c->sizes, &x->shape)}});
}

const Node *compose_move_axis(Composer *c, const Node *x, int from, int to) {
    int64_t order[MAX_RANK];
    for (int axis = 0, next = 0; axis < x->shape.rank; axis++) {
        next += next == from;
        order[axis] = axis == to ? from : next++;
    }
    return COMPOSE_WITH(c, OP_PERMUTE, (.axes = {x->shape.rank, order}), x);
}

const Node *compose_merge_axes(Composer *c, const Node *x, int axis) {
    Shape merged = {x->shape.rank - 1};
    for (int i = 0; i < merged.rank; i++)
        merged.sizes[i] = x->shape.sizes[i + (i > axis)];
    merged.sizes[axis] = size_multiply(c->sizes, x->shape.sizes[axis], x->shape.sizes[axis + 1]);
    return compose_reshape(c, x, &merged);
}

const Node *compose_along(Composer *c, const Node *x, int axis, int rank) {
    Shape shape = x->shape;
    while (shape.rank < rank - axis)
        shape.sizes[shape.rank++] = size_constant(c->sizes, 1);
    return compose_reshape(c, x, &shape);
}

const Node *compose_take(Composer *c, const Node *x, int axis, const Node *indices) {
    const Node *operands[] = {x, compose_flatten(c, indices)};
    const Node *taken = compose(c, (Node){OP_INDEX_SELECT, .operand_count = 2, .operands = operands,
                                          .attributes.axis = axis, .indices_in_range = true});
    if (indices->shape.rank == 1)
        return taken;
    Shape shape = shape_split(&x->shape, axis, indices->shape.sizes[0], indices->shape.sizes[1]);
    return compose_reshape(c, taken, &shape);
}
