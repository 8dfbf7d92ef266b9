/* The arithmetic of a matrix product in device memory: C = alpha op(A) op(B) + beta C. */
#ifndef GPUSIM_CUBLAS_PRODUCT_H
#define GPUSIM_CUBLAS_PRODUCT_H

#include "core/float_format.h"

#include <cublas_v2.h>

/* Column-major. Both strides count elements. */
struct matrix {
    const char *name;
    uint64_t address;
    cudaDataType type;
    int leading_dimension;
    long long batch_stride;
    cublasOperation_t operation;
};

struct product {
    int m, n, k, batch_count;
    struct matrix a, b, c;
    double alpha, beta;
};

/* 0 for a type other than f16, bf16, f32 and f64. */
size_t element_size(cudaDataType type);

/* Runs a product whose arguments are valid, within a call begun by gpusim_call_begin.
 * Sums are kept in double, rounded to the compute type, and then to the type of C. */
cublasStatus_t product_run(const struct product *product);

#endif
