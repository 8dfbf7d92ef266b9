/* Shared by the files in this folder, each of which lowers a family of ops to primitives. */
#ifndef CODEGEN_LOWER_LOWERING_H
#define CODEGEN_LOWER_LOWERING_H

#include "base/map.h"
#include "codegen/ir/call.h"
#include "codegen/lower/lower.h"

typedef struct {
    const Graph *graph;
    Target target;
    IrProgram *program;
    const Layouts *layouts;
    const Node *node;           /* being lowered */
    Value **values;             /* by node id */
    Value ***extra_results;     /* by node id and index: see set_extra_result */
    Map sources;                /* by op and name */
    Map shared;                 /* work that several nodes need: see memo_slot */
    bool *in_place;             /* by node id: a write that may overwrite its operand, a state */
    bool *reads_old_state;      /* by node id: its update is made from what it overwrites */
    struct Siblings **siblings; /* by node id: see codegen/lower/weights.c */
    int draws;
    bool has_channels_last;  /* a convolution has given such a result, or the caller an image */
    bool *feeds_convolution; /* by node id, and NULL until it is needed */

    /* Control flow. */
    ARRAY(const Node *) open_branches; /* the END_IF of each */
    ARRAY(const Node *) sinks, nexts;  /* deferred to the end of the region */
} Lowering;

/* The current node's operand, or NULL if it is absent. */
Value *operand_value(const Lowering *lowering, int index);

/* Sets the elements of a result after the first, of a node that has several. */
void set_extra_result(Lowering *lowering, int index, Value *elements);

/* The value of a node that depends on parameters alone, and may come later in the graph. */
Value *lower_early(Lowering *lowering, const Node *node);

/* `x` in its compute dtype. */
Value *widen(IrProgram *program, Value *x);

/* A memo slot for a value that depends only on the four arguments. It holds NULL until the caller
 * fills it in. Slots are not shared across regions. */
Value **memo_slot(Lowering *lowering, Op op, const void *subject, const Size *size,
                  const void *detail);

static inline unsigned axis_bit(int axis) {
    return 1U << (axis & 31);
}

/* The lowerings that ops.def names. Each returns the node's elements in row-major order, in any
 * dtype and shape: lower_node casts and reshapes them. */
Value *lower_source(Lowering *lowering);
Value *lower_map(Lowering *lowering);
Value *lower_elementwise(Lowering *lowering);
Value *lower_view(Lowering *lowering);
Value *lower_assembly(Lowering *lowering);
Value *lower_reduction(Lowering *lowering);
Value *lower_cumsum(Lowering *lowering);
Value *lower_softmax(Lowering *lowering);
Value *lower_norm(Lowering *lowering);
Value *lower_batch_norm(Lowering *lowering);
Value *lower_cross_entropy(Lowering *lowering);
Value *lower_contraction(Lowering *lowering);
Value *lower_attention(Lowering *lowering);
Value *lower_convolution(Lowering *lowering);
Value *lower_conv_transpose(Lowering *lowering); /* if it has_own_lowering */
Value *lower_conv_weight_gradient(Lowering *lowering);
Value *lower_top_k(Lowering *lowering);
Value *lower_pool(Lowering *lowering);
Value *lower_gather(Lowering *lowering);
Value *lower_scatter(Lowering *lowering);
Value *lower_collective(Lowering *lowering);
void lower_barrier(Lowering *lowering);

/* Channels-last layouts: see channels_last.c. follow_layout gives the node's result the layout of
 * its operands. */
const int *channels_last_order(int rank);
Value *channels_to_end(IrProgram *program, Value *x);
Value *channels_from_end(IrProgram *program, Value *x);
bool is_channels_last(const Lowering *lowering, Value *x);
bool has_channels_last_layouts(const Lowering *lowering); /* among the inputs and outputs */
bool feeds_convolution(Lowering *lowering, const Node *node);
Value *lower_reduction_in_layout(Lowering *lowering);
Value *lower_in_layout(Lowering *lowering, Value *(*lower)(Lowering *));
Value *follow_layout(Lowering *lowering, Value *result);

/* If the slice `x` is a fixed part of a parameter, returns it as a source of its own. Otherwise
 * returns `x`. */
Value *take_shard(Lowering *lowering, Value *x);

/* See arguments.c. in_sink_layout permutes `x` into the order in which the output is stored. */
Value *lower_named_source(Lowering *lowering);
Value *in_sink_layout(const Lowering *lowering, const Node *sink, Value *x);

/* Sinks and control flow, which set `values` themselves. */
void lower_statement(Lowering *lowering);
void lower_deferred_sinks(Lowering *lowering);
void lower_assertion(Lowering *lowering);

/* Opens a loop that the graph does not have, from 0 to `end` in blocks of `step`. Returns the start
 * of a block, and its length in `*count`. Only what is written into a variable may be used after
 * the loop. See block_loop.c. */
const Size *open_loop(IrProgram *program, const char *name, const Size *step, const Size *end,
                      const Size **count);
void close_loop(IrProgram *program);

/* A symbol that each trip of such a loop sets to `size`, which is from `least` to `most`. */
const Size *bind_loop_size(IrProgram *program, const Size *size, int64_t least, const Size *most);

/* Fills in `siblings` before any node is lowered, and lowers a layer that has an entry there. */
void find_siblings(Lowering *lowering);
Value *lower_with_siblings(Lowering *lowering);

/* Fills in `in_place` and `reads_old_state`, before any node is lowered. */
void find_writes_in_place(Lowering *lowering);

/* Whether the current node, a write or a reshape, works in the memory of its state. */
bool is_in_place(const Lowering *lowering);

/* The current node's operand, stored now if it is made from what that node will write over. */
Value *operand_before_write(const Lowering *lowering, int index);

/* After the last node: sets each state's `overwritten_by` to its next value, as a candidate for
 * fusion to confirm. */
void find_next_states(IrProgram *program);

/* As value_reduce, but a split reduction if there are few results. split_reduce_columns reduces the
 * last axis of a view whose other axes are contiguous in memory. */
Value *split_reduce(IrProgram *program, Op op, Value *x, unsigned axes);
Value *split_reduce_columns(IrProgram *program, Op op, Value *x);

/* A mean whose sum is made by `reduce`, which is value_reduce or split_reduce. */
typedef Value *Reducer(IrProgram *program, Op op, Value *x, unsigned axes);
Value *mean_by(IrProgram *program, Reducer *reduce, Value *x, unsigned axes);

/* Inclusive prefix sums. */
Value *running_sum(IrProgram *program, Value *x, int axis);

/* a[..., m, k] times b[..., k, n], where the leading axes broadcast. The result has the
 * accumulator's dtype, which is wide enough for `result`. */
Value *matmul_unrounded(Lowering *lowering, Value *a, Value *b, DType result);

/* The same, plus `bias`, which is NULL or has n elements. The result is rounded to `result`. */
Value *matmul_rounded(Lowering *lowering, Value *a, Value *b, Value *bias, DType result);

typedef enum { LEFT, RIGHT } Side;

/* `x` in the dtype in which a GEMM takes it. Cast before transposing or broadcasting, so that the
 * cast goes along memory. */
Value *as_gemm_operand(const Lowering *lowering, Value *x, Side side, DType result);

/* `x`, stored so that GEMMs can take slices of its last two axes without a copy. */
Value *store_gemm_operand(IrProgram *program, Value *x);

Value *with_unit_axis(IrProgram *program, Value *x, int axis);
Value *transpose(IrProgram *program, Value *x);             /* the last two axes */
Value *add_bias(IrProgram *program, Value *x, Value *bias); /* which may be NULL */

#endif
