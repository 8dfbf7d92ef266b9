/* Attention is one fused call, if the target has one for its dtypes and head dimensions.
 *
 * Otherwise it is two GEMMs and a softmax, in a loop over blocks of the batch and of the queries,
 * so that its memory grows with the sequence length and not with its square. A causal block skips
 * the keys that none of its queries sees. */
#include <math.h>

#include "codegen/ir/attention.h"
#include "codegen/lower/attention_patterns.h"

enum { BATCH = AXIS_BATCH, HEADS = AXIS_HEADS, LENGTH = AXIS_LENGTH, DEPTH = AXIS_DEPTH };

/* ---- GEMMs and a softmax ------------------------------------------------------------------ */

/* Limits for one block. On the CPU its scores should stay in cache, and a GPU needs large GEMMs. */
enum { CPU_QUERIES = 128, CPU_SCORES = 1 << 21, CUDA_QUERIES = 512, CUDA_SCORES = 1 << 26 };

typedef struct {
    Value *q, *k, *v, *mask;
    const Size *first; /* the index of the first query */
} Block;

static Value *scale_and_mask(Lowering *lowering, const Block *block, Value *scores) {
    IrProgram *program = lowering->program;
    const Attributes *attention = &lowering->node->attributes;
    const Size *depth = block->q->shape.sizes[DEPTH];
    Value *scale = value_real(program, DT_F64, attention->scale);
    if (attention->scale == 0 && size_is_constant(depth))
        scale = value_real(program, DT_F64, 1 / sqrt((double)depth->constant));
    else if (attention->scale == 0)
        scale =
            value_unary(program, OP_RSQRT, value_cast(program, value_size(program, depth), DT_F64));
    scores = value_binary(program, OP_MUL, scores, value_cast(program, scale, scores->dtype));

    Value *minus_infinity = value_real(program, scores->dtype, -INFINITY);
    if (block->mask && block->mask->dtype == DT_BOOL)
        scores = value_where(program, block->mask, scores, minus_infinity);
    else
        scores = add_bias(program, scores, block->mask);
    if (!attention->causal)
        return scores;
    Value *queries = value_iota(program, 2, 0, scores->shape.sizes[LENGTH]);
    queries = value_binary(program, OP_ADD, queries, value_size(program, block->first));
    Value *keys = value_iota(program, 2, 1, scores->shape.sizes[DEPTH]);
    return value_where(program, value_binary(program, OP_LE, keys, queries), scores,
                       minus_infinity);
}

/* A softmax in which a row that sees no key gives zeros, as PyTorch's attention has it. */
static Value *attention_weights(IrProgram *program, Value *scores) {
    Value *zero = value_real(program, scores->dtype, 0);
    Value *top = value_reduce(program, OP_MAXIMUM, scores, axis_bit(DEPTH));
    Value *is_all_masked =
        value_binary(program, OP_EQ, top, value_real(program, top->dtype, -INFINITY));
    Value *shifted =
        value_binary(program, OP_SUB, scores, value_where(program, is_all_masked, zero, top));
    Value *weights = value_unary(program, OP_EXP, shifted);
    Value *total = value_reduce(program, OP_ADD, weights, axis_bit(DEPTH));
    Value *share =
        value_where(program, is_all_masked, zero, value_unary(program, OP_RECIPROCAL, total));
    return value_binary(program, OP_MUL, weights, share);
}

/* The query heads that share a key head are treated as one head with more queries. */
static Value *attend(Lowering *lowering, const Block *block) {
    IrProgram *program = lowering->program;
    SizePool *sizes = program->sizes;
    DType result = lowering->node->dtype;
    Shape shared = block->q->shape, by_head = block->q->shape;
    const Size *key_heads = block->k->shape.sizes[HEADS];
    if (shared.sizes[HEADS] != key_heads) {
        const Size *sharing = size_divide(sizes, shared.sizes[HEADS], key_heads);
        shared.sizes[LENGTH] = size_multiply(sizes, shared.sizes[LENGTH], sharing);
        shared.sizes[HEADS] = key_heads;
    }
    Value *q = value_reshape(program, block->q, &shared);
    Value *scores = matmul_unrounded(lowering, q, transpose(program, block->k), result);

    shared.sizes[DEPTH] = by_head.sizes[DEPTH] = block->k->shape.sizes[LENGTH];
    scores = scale_and_mask(lowering, block, value_reshape(program, scores, &by_head));
    Value *weights = value_cast(program, attention_weights(program, scores), q->dtype);
    Value *mixed =
        matmul_unrounded(lowering, value_reshape(program, weights, &shared), block->v, result);
    by_head.sizes[DEPTH] = block->v->shape.sizes[DEPTH];
    return value_cast(program, value_reshape(program, mixed, &by_head), result);
}

static void slice_if_present(IrProgram *program, Value **x, int axis, const Size *first,
                             const Size *count) {
    if (*x)
        *x = value_slice(program, *x, axis, first, count, 1);
}

static const Size *loop_over_batch(IrProgram *program, Block *block, const Size *step) {
    const Size *count, *batch = block->q->shape.sizes[BATCH];
    const Size *first = open_loop(program, "batch", step, batch, &count);
    Value **parts[] = {&block->q, &block->k, &block->v, &block->mask};
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (*parts[i] && !size_is((*parts[i])->shape.sizes[BATCH], 1))
            slice_if_present(program, parts[i], BATCH, first, count);
    return first;
}

static void loop_over_queries(IrProgram *program, Block *block, const Size *step, bool causal) {
    SizePool *sizes = program->sizes;
    const Size *count, *zero = size_constant(sizes, 0), *keys = block->k->shape.sizes[LENGTH];
    block->first = open_loop(program, "queries", step, block->q->shape.sizes[LENGTH], &count);
    if (causal)
        keys = bind_loop_size(
            program, size_minimum(sizes, keys, size_add(sizes, block->first, count)), 0, keys);
    slice_if_present(program, &block->q, LENGTH, block->first, count);
    slice_if_present(program, &block->k, LENGTH, zero, keys);
    slice_if_present(program, &block->v, LENGTH, zero, keys);
    slice_if_present(program, &block->mask, LENGTH, block->first, count);
    slice_if_present(program, &block->mask, DEPTH, zero, keys);
}

/* How many batch entries fit in `most` scores, with blocks of `queries` queries. At least one. */
static const Size *batch_step(SizePool *sizes, const Shape *scores, const Size *queries,
                              int64_t most) {
    const Size *one = size_constant(sizes, 1);
    const Size *each = size_multiply(sizes, scores->sizes[HEADS], scores->sizes[DEPTH]);
    each = size_multiply(sizes, each, size_minimum(sizes, queries, scores->sizes[LENGTH]));
    return size_maximum(
        sizes, one, size_divide(sizes, size_constant(sizes, most), size_maximum(sizes, one, each)));
}

static Value *attend_in_blocks(Lowering *lowering) {
    IrProgram *program = lowering->program;
    SizePool *sizes = program->sizes;
    const Node *node = lowering->node;
    Block block = {.mask = operand_value(lowering, 3), .first = size_constant(sizes, 0)};
    block.q = as_gemm_operand(lowering, operand_value(lowering, 0), LEFT, node->dtype);
    block.k = as_gemm_operand(lowering, operand_value(lowering, 1), RIGHT, node->dtype);
    block.v = as_gemm_operand(lowering, operand_value(lowering, 2), RIGHT, node->dtype);
    Shape scores = block.q->shape;
    scores.sizes[DEPTH] = block.k->shape.sizes[LENGTH];

    bool cuda = lowering->target.cuda;
    const Size *queries = size_constant(sizes, cuda ? CUDA_QUERIES : CPU_QUERIES);
    const Size *step = batch_step(sizes, &scores, queries, cuda ? CUDA_SCORES : CPU_SCORES);
    bool by_batch = size_range(scores.sizes[BATCH]).high > size_range(step).low;
    bool by_queries = size_range(scores.sizes[LENGTH]).high > queries->constant;
    if (!by_batch && !by_queries)
        return attend(lowering, &block);

    block.k = store_gemm_operand(program, block.k);
    block.v = store_gemm_operand(program, block.v);
    block.mask = block.mask ? value_expand(program, block.mask, &scores) : NULL;
    Value *result =
        value_create(program, (Value){VALUE_VARIABLE, node->dtype, node->shape}, NULL, 0);
    const Size *offsets[MAX_RANK] = {by_batch ? loop_over_batch(program, &block, step) : NULL};
    if (by_queries)
        loop_over_queries(program, &block, queries, node->attributes.causal);
    offsets[LENGTH] = block.first;
    result = value_write_block(program, result, offsets, attend(lowering, &block));
    for (int loops = by_batch + by_queries; loops; loops--)
        close_loop(program);
    return result;
}

/* ---- The fused call ----------------------------------------------------------------------- */

static bool has_attention_call(const Lowering *lowering) {
    const Value *q = operand_value(lowering, 0), *v = operand_value(lowering, 2);
    bool is_shallow = size_range(q->shape.sizes[DEPTH]).high <= MAX_CUDA_DEPTH &&
                      size_range(v->shape.sizes[DEPTH]).high <= MAX_CUDA_DEPTH;
    return target_has(lowering->target, FEATURE_ATTENTION) && compute_dtype(q->dtype) == DT_F32 &&
           compute_dtype(lowering->node->dtype) == DT_F32 && (is_shallow || !lowering->target.cuda);
}

/* The 16-bit floats that `x` was widened from, as a cache's are; or else `x`. */
static Value *before_widening(Value *x) {
    bool is_widened = x->kind == VALUE_CAST && x->dtype == DT_F32 &&
                      (x->operands[0]->dtype == DT_F16 || x->operands[0]->dtype == DT_BF16);
    return is_widened ? x->operands[0] : x;
}

/* Every fp8 value is also an f16 one. */
static Strided fused_operand(IrProgram *program, Value *x) {
    x = dtype_bytes(x->dtype) == 1 ? value_cast(program, x, DT_F16) : x;
    return strided_operand(program, x, DEPTH);
}

/* Whether the result's first reader, casts aside, permutes it, usually to merge the heads. The call
 * then writes it in that layout. */
static bool is_transposed(const Graph *graph, const Node *result) {
    for (int id = result->id + 1; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        for (int i = 0; i < node->operand_count; i++) {
            if (node->operands[i] != result)
                continue;
            if (node->op != OP_CAST)
                return node->op == OP_TRANSPOSE || node->op == OP_PERMUTE;
            result = node;
        }
    }
    return false;
}

static Value *attend_fused(Lowering *lowering) {
    IrProgram *program = lowering->program;
    const Node *node = lowering->node;
    Value *q = operand_value(lowering, 0), *k = operand_value(lowering, 1),
          *v = operand_value(lowering, 2), *mask = operand_value(lowering, 3);
    share_repeated_heads(lowering, &k, &v);
    bool causal = take_causality(lowering, &mask) || node->attributes.causal;
    if (before_widening(k)->dtype == before_widening(v)->dtype) {
        k = before_widening(k);
        v = before_widening(v);
    }
    Attention *attention = NEW(program->arena, Attention);
    *attention = (Attention){node->attributes.scale, causal};
    Call call = {CALL_ATTENTION, .attributes = attention};
    call.operands[ATTENTION_Q] = fused_operand(program, q);
    call.operands[ATTENTION_K] = fused_operand(program, k);
    call.operands[ATTENTION_V] = fused_operand(program, v);
    if (mask) {
        Shape scores = node->shape;
        scores.sizes[DEPTH] = k->shape.sizes[LENGTH];
        attention_set_mask(program, value_expand(program, mask, &scores), &call, attention);
    }
    DType dtype = dtype_bytes(node->dtype) == 1 ? DT_F32 : node->dtype;
    static const int heads_inside[MAX_RANK] = {BATCH, LENGTH, HEADS, DEPTH};
    return value_call(program, &call, dtype, &node->shape,
                      is_transposed(lowering->graph, node) ? heads_inside : NULL);
}

Value *lower_attention(Lowering *lowering) {
    return has_attention_call(lowering) ? attend_fused(lowering) : attend_in_blocks(lowering);
}
