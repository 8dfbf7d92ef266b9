/* What lowering and scheduling both need to know about the operands of a CALL_GEMM. */
#ifndef CODEGEN_IR_GEMM_H
#define CODEGEN_IR_GEMM_H

#include "codegen/ir/call.h"

/* The last two axes of an operand, which is [outer batch, inner batch, rows, columns]. */
enum { ROWS = 2, COLUMNS = 3 };

/* A GEMM with at most this many rows may run in a decoding kernel: see schedule/cuda_decoding.h. */
enum { MAX_DECODED_ROWS = 8 };

/* Whether `x` is a single matrix that a GPU can read along `axis` in whole, aligned vectors. */
bool matrix_has_whole_vectors(const Strided *x, int axis);

/* Whether the target has decoding kernels, and they can read this right operand. */
bool weight_suits_decoding(Target target, const Strided *weight);

#endif
