/* Shared by the lower_*.c files, each of which spells out a family of ops in primitives. */
#ifndef CODEGEN_LOWERING_H
#define CODEGEN_LOWERING_H

#include "base/map.h"
#include "codegen/lower.h"

typedef struct {
    const Graph *graph;
    Target target;
    Program *program;
    const Node *node; /* being lowered */
    Value **values;   /* by node id */
    Map sources;      /* by op and name */
    int draws;

    /* Control flow. */
    ARRAY(const Node *) open_branches; /* the END_IF of each */
    int depth;
    ARRAY(const Node *) sinks, nexts; /* waiting for the end of the stretch */
} Lowering;

/* The current node's operand, or NULL if it is absent. */
Value *operand(const Lowering *lowering, int index);

/* `x` in the dtype that composite ops work in. */
Value *widen(Program *program, Value *x);

static inline unsigned axis_bit(int axis) {
    return 1U << axis;
}

/* Each returns the node's elements in order. The caller rounds them to its dtype, and gives
 * them its shape. */
Value *lower_source(Lowering *lowering);
Value *lower_map(Lowering *lowering);
Value *lower_elementwise(Lowering *lowering);
Value *lower_view(Lowering *lowering);
Value *lower_assembly(Lowering *lowering);
Value *lower_reduction(Lowering *lowering);
Value *lower_along_axis(Lowering *lowering);
Value *lower_norm(Lowering *lowering);
Value *lower_loss(Lowering *lowering);
Value *lower_contraction(Lowering *lowering);
Value *lower_pool(Lowering *lowering);
Value *lower_gather(Lowering *lowering);
Value *lower_scatter(Lowering *lowering);

/* Sinks and control flow, which set `values` themselves. */
void lower_statement(Lowering *lowering);
void lower_waiting_sinks(Lowering *lowering);

/* As value_reduce, but split where the results are few. The second is for the last axis of a view
 * whose other axes lie side by side in memory. */
Value *reduce_in_stages(Program *program, Op op, Value *x, unsigned axes);
Value *reduce_down_columns(Program *program, Op op, Value *x);

Value *running_sum(Program *program, Value *x, int axis);

/* a[..., m, k] b[..., k, n], where the leading axes broadcast. The result has the dtype that the
 * sums were made in, which is wide enough for `result`. */
Value *matrix_product(Lowering *lowering, Value *a, Value *b, DType result);

/* The dtype in which matrix_product multiplies. Cast to it before transposing or repeating. */
DType product_dtype(const Lowering *lowering, DType operands, DType result);

#endif
