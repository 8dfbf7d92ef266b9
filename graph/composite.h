/* Composite ops: ops that are defined once, from other ops.
 *
 * To the checker a composite is one node like any other. So diagnostics name it and its own
 * operands, and its inner casts raise no warnings. Just before lowering, graph_expand replaces the
 * node by the nodes that its definition adds. For `softsign(x)` on bf16, this definition
 *
 *     const Node *define_softsign(Composer *c) {
 *         const Node *x = wide_operand(c, 0);
 *         return COMPOSE(c, OP_DIV, x, COMPOSE(c, OP_ADD, COMPOSE(c, OP_ABS, x), number(c, 1)));
 *     }
 *
 * gives cast(x, f32), abs, full(1), add and div. graph_expand then casts the result to the node's
 * dtype, so the op rounds once, as a framework's kernel does.
 *
 * The op's shape function has already checked the arguments and filled in their defaults. The
 * helpers below therefore cannot fail, unless the definition has a bug: they then bail. */
#ifndef GRAPH_COMPOSITE_H
#define GRAPH_COMPOSITE_H

#include "graph/graph.h"

/* A graph with the same meaning and no composite to lower: `graph` itself if it has none. A
 * composite whose sizes must be checked at run time stays, unused, for the sake of that check. */
Status graph_expand(Arena *arena, const Graph *graph, const Graph **expanded, Error *error);

/* The same, but it leaves the composites that `keeps` is true of, for a lowering of their own. */
typedef bool KeepsComposite(const Node *node, const void *context);
Status graph_expand_except(Arena *arena, const Graph *graph, KeepsComposite *keeps,
                           const void *context, const Graph **expanded, Error *error);

/* ---- Writing a definition ----------------------------------------------------------------- */

typedef struct {
    Graph *graph; /* the expanded one */
    SizePool *sizes;
    const Node *node;             /* the composite, whose operands are in that graph */
    const Attributes *attributes; /* the node's */
    DType wide;                   /* to compute in: the values' dtype, or f32 for a smaller float */
    const Node *results[MAX_RESULTS]; /* a definition sets those after the first */
} Composer;

/* Returns the first result, in any dtype and in any shape with the right elements. */
typedef const Node *Definition(Composer *c);

// NOLINTBEGIN(readability-redundant-declaration): ops may share them
#define COMPOSITE(enumerator, name, family, shape, definition, ...) Definition definition;
#include "graph/ops.def"
// NOLINTEND(readability-redundant-declaration)

/* An operand in the dtype `wide`, or NULL if it is absent. node_operand gives it as it is. */
const Node *wide_operand(Composer *c, int index);

/* A 0-d constant in the dtype `wide`. */
const Node *number(Composer *c, double value);

/* Adds a node. If the draft has no dtype, it gets the one that follows from its operands, or i64
 * for indices. The op may itself be a composite, if it has one result.
 *
 *     COMPOSE(c, OP_ADD, a, b)
 *     COMPOSE_WITH(c, OP_SUM, (.axes = axes, .keep = true), x) */
const Node *compose(Composer *c, Node draft);

#define COMPOSE(c, op, ...) COMPOSE_WITH(c, op, (.name = NULL), __VA_ARGS__)
#define COMPOSE_WITH(c, op, settings, ...)                                                   \
    compose(c, (Node){op, .operands = (const Node *const[]){__VA_ARGS__},                    \
                      .operand_count = sizeof(const Node *[]){__VA_ARGS__} / sizeof(Node *), \
                      .attributes = {COMPOSE_UNWRAP settings}})
#define COMPOSE_UNWRAP(...) __VA_ARGS__

/* These add nothing if `x` already has that dtype or shape. */
const Node *compose_cast(Composer *c, const Node *x, DType dtype);
const Node *compose_reshape(Composer *c, const Node *x, const Shape *shape);

/* 0-d. */
const Node *compose_number(Composer *c, double value, DType dtype);
const Node *compose_size(Composer *c, const Size *size, DType dtype);

#endif
