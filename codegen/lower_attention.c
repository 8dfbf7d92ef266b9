/* Attention, a block of queries at a time, so that its memory grows with the length and not with
 * its square. A causal block leaves out the keys that none of its queries sees. */
#include <math.h>

#include "codegen/lowering.h"

enum { BATCH, HEADS, LENGTH, DEPTH };

/* Queries in a block: on the CPU its scores should stay in cache, and a GPU wants large products.
 */
enum { CPU_BLOCK = 128, CUDA_BLOCK = 512 };

typedef struct {
    Value *q, *k, *v, *mask;
    const Size *first; /* the place of the first query */
} Block;

static Value *scale_and_mask(Lowering *lowering, const Block *block, Value *scores) {
    Program *program = lowering->program;
    const Attributes *attention = &lowering->node->attributes;
    const Size *depth = block->q->shape.sizes[DEPTH];
    Value *scale = value_real(program, DT_F64, attention->scale);
    if (attention->scale == 0 && size_is_constant(depth))
        scale = value_real(program, DT_F64, 1 / sqrt((double)depth->constant));
    else if (attention->scale == 0)
        scale =
            value_unary(program, OP_RSQRT, value_cast(program, value_size(program, depth), DT_F64));
    scores = value_binary(program, OP_MUL, scores, value_cast(program, scale, scores->dtype));

    Value *never = value_real(program, scores->dtype, -INFINITY);
    if (block->mask && block->mask->dtype == DT_BOOL)
        scores = value_where(program, block->mask, scores, never);
    else
        scores = add_bias(program, scores, block->mask);
    if (!attention->causal)
        return scores;
    Value *queries = value_count_along(program, 2, 0, scores->shape.sizes[LENGTH]);
    queries = value_binary(program, OP_ADD, queries, value_size(program, block->first));
    Value *keys = value_count_along(program, 2, 1, scores->shape.sizes[DEPTH]);
    return value_where(program, value_binary(program, OP_LE, keys, queries), scores, never);
}

/* A softmax in which a row that sees no key gives zeros, as PyTorch's attention has it. */
static Value *attention_weights(Program *program, Value *scores) {
    Value *zero = value_real(program, scores->dtype, 0);
    Value *top = value_reduce(program, OP_MAXIMUM, scores, axis_bit(DEPTH));
    Value *blind = value_binary(program, OP_EQ, top, value_real(program, top->dtype, -INFINITY));
    Value *shifted = value_binary(program, OP_SUB, scores, value_where(program, blind, zero, top));
    Value *weights = value_unary(program, OP_EXP, shifted);
    Value *total = value_reduce(program, OP_ADD, weights, axis_bit(DEPTH));
    Value *share = value_where(program, blind, zero, value_unary(program, OP_RECIPROCAL, total));
    return value_binary(program, OP_MUL, weights, share);
}

/* The query heads that share a key head are treated as one head with more queries. */
static Value *attend(Lowering *lowering, const Block *block) {
    Program *program = lowering->program;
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
    Value *scores = matrix_product(lowering, q, transpose(program, block->k), result);

    shared.sizes[DEPTH] = by_head.sizes[DEPTH] = block->k->shape.sizes[LENGTH];
    scores = scale_and_mask(lowering, block, value_reshape(program, scores, &by_head));
    Value *weights = value_cast(program, attention_weights(program, scores), q->dtype);
    Value *mixed =
        matrix_product(lowering, value_reshape(program, weights, &shared), block->v, result);
    by_head.sizes[DEPTH] = block->v->shape.sizes[DEPTH];
    return value_cast(program, value_reshape(program, mixed, &by_head), result);
}

static Block cut_block(Lowering *lowering, Block whole, const Size *first, const Size *count) {
    Program *program = lowering->program;
    SizePool *sizes = program->sizes;
    const Size *zero = size_constant(sizes, 0), *keys = whole.k->shape.sizes[LENGTH];
    if (lowering->node->attributes.causal)
        keys = let(program, size_minimum(sizes, keys, size_add(sizes, first, count)), 0, keys);

    Block block = {.first = first};
    block.q = value_slice(program, whole.q, LENGTH, first, count, 1);
    block.k = value_slice(program, whole.k, LENGTH, zero, keys, 1);
    block.v = value_slice(program, whole.v, LENGTH, zero, keys, 1);
    if (whole.mask) {
        Shape scores = whole.q->shape;
        scores.sizes[DEPTH] = whole.k->shape.sizes[LENGTH];
        block.mask = value_expand(program, whole.mask, &scores);
        block.mask = value_slice(program, block.mask, LENGTH, first, count, 1);
        block.mask = value_slice(program, block.mask, DEPTH, zero, keys, 1);
    }
    return block;
}

Value *lower_attention(Lowering *lowering) {
    Program *program = lowering->program;
    const Node *node = lowering->node;
    Block whole = {.mask = operand_value(lowering, 3), .first = size_constant(program->sizes, 0)};
    whole.q = as_factor(lowering, operand_value(lowering, 0), LEFT, node->dtype);
    whole.k = as_factor(lowering, operand_value(lowering, 1), RIGHT, node->dtype);
    whole.v = as_factor(lowering, operand_value(lowering, 2), RIGHT, node->dtype);
    const Size *queries = whole.q->shape.sizes[LENGTH];
    int64_t most = lowering->target.cuda ? CUDA_BLOCK : CPU_BLOCK;
    if (size_range(queries).high <= most)
        return attend(lowering, &whole);

    whole.k = settle_factor(program, whole.k);
    whole.v = settle_factor(program, whole.v);
    Value *result = value_add(program, (Value){VALUE_VARIABLE, node->dtype, node->shape}, NULL, 0);
    const Size *count, *first = open_loop(program, most, queries, &count);
    Block block = cut_block(lowering, whole, first, count);
    Value *part = attend(lowering, &block);
    result = value_write(program, result, LENGTH, value_size(program, block.first), part);
    close_loop(program);
    return result;
}
