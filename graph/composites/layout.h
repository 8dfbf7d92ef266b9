/* Helpers for definitions that move elements about. Axes are never negative here. */
#ifndef GRAPH_COMPOSITES_LAYOUT_H
#define GRAPH_COMPOSITES_LAYOUT_H

#include "graph/composite.h"

/* `shape` with `axis` replaced by two, of these sizes. */
Shape shape_split(const Shape *shape, int axis, const Size *outer, const Size *inner);

/* 0, 1, 2, ... */
const Node *compose_arange(Composer *c, const Size *count, DType dtype);

const Node *compose_expand(Composer *c, const Node *x, const Shape *shape);
const Node *compose_flatten(Composer *c, const Node *x);
const Node *compose_move_axis(Composer *c, const Node *x, int from, int to);

/* Makes one axis of `axis` and the one after it. */
const Node *compose_merge_axes(Composer *c, const Node *x, int axis);

/* `x` with axes of size 1 after its own, so that its first meets `axis` of a tensor of `rank`. */
const Node *compose_along(Composer *c, const Node *x, int axis, int rank);

/* The slices of x along `axis` that the 1-d or 2-d `indices` names, whose axes replace that one.
 * The definition must have kept the indices in range, since no run checks them. */
const Node *compose_take(Composer *c, const Node *x, int axis, const Node *indices);

#endif
