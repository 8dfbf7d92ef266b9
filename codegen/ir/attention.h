/* CALL_ATTENTION: fused attention, which never stores its scores.
 *
 * It takes q[batch, heads, queries, depth], k[batch, key heads, keys, depth] and v[batch, key
 * heads, keys, value depth], each with stride 1 along its last axis. "Depth" is the head dimension.
 * They are f16, bf16 or f32. k and v have the same dtype, which is also q's unless q is f32. The
 * result is [batch, heads, queries, value depth], in any of the three dtypes, with stride 1 along
 * its last axis. A query whose keys are all masked gives zeros.
 *
 * The mask is generated code that returns the bias of one score, where -inf hides the key. The
 * tensors that it reads are the call's remaining operands, and the sizes that it reads are the
 * call's `sizes`. */
#ifndef CODEGEN_IR_ATTENTION_H
#define CODEGEN_IR_ATTENTION_H

#include "codegen/ir/call.h"

enum { AXIS_BATCH, AXIS_HEADS, AXIS_LENGTH, AXIS_DEPTH };
enum { ATTENTION_Q, ATTENTION_K, ATTENTION_V, ATTENTION_MASK_TENSORS };
enum {
    MAX_MASK_TENSORS = 5,
    MAX_MASK_SIZES = 16,
    MAX_CUDA_DEPTH = 256, /* of keys or values: a deeper result would not fit in registers */
};

/* The call's attributes. */
typedef struct {
    double scale; /* 0 for 1 / sqrt(depth) */
    bool causal;
    bool is_additive;      /* the mask may give other biases than 0 and -inf */
    bool loads_biases;     /* the mask loads from memory for each score */
    const char *cuda_mask; /* or NULL. On the CPU the mask is the call's `text` */
} Attention;

/* Gives the call the code, operands and sizes for `mask`, which has the shape of the scores.
 * kernels/mask.h says what the code defines, and lower/attention_mask.c generates it. */
void attention_set_mask(IrProgram *program, Value *mask, Call *call, Attention *attention);

#endif
