/* A call of CALL_GEMM, in the terms that BLAS uses. */
#ifndef RUNTIME_GEMM_H
#define RUNTIME_GEMM_H

#include "runtime/backend.h"

/* Strides count elements. */
typedef struct {
    DType dtype;
    const char *address;
    int64_t batch_stride, leading;
    bool transposed; /* rows lie 1 apart, and columns `leading` apart */
    bool is_constant;
} MatrixOperand;

/* result[batch, m, n] = a[batch, m, k] b[batch, k, n] + bias[n]. No size is 0, and each fits an
 * int. */
typedef struct {
    int64_t batch, m, n, k;
    MatrixOperand a, b;
    const char *bias; /* in the result's dtype, or NULL */
    DType result_dtype;
    char *result; /* dense, but for `result_batch_stride` */
    int64_t result_batch_stride;
} Gemm;

/* BLAS has one batch axis and the call has two. So the call is a Gemm for each index of its shorter
 * batch axis: batches of [2, 12] are two Gemms with a batch of 12. */
int64_t gemm_count(const BoundCall *bound);
Gemm gemm_at(const BoundCall *bound, int64_t index);

/* For the operand a or b, as MatrixOperand has it. */
bool gemm_is_transposed(const Array *x);

/* Refuses sizes that do not fit an int. */
Status gemm_check(const BoundCall *bound, Error *error);

#endif
