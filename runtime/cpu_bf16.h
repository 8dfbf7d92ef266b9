/* Products of bf16 matrices on x86 processors with AVX512-BF16, which do them at twice the rate of
 * f32 ones. Distributions build OpenBLAS without its own. Sums are in f32, but the instruction
 * takes a subnormal for 0. */
#ifndef RUNTIME_CPU_BF16_H
#define RUNTIME_CPU_BF16_H

#include "runtime/backend.h"

enum { BF16_SCRATCH_BYTES = 1 << 18 };

bool cpu_has_bf16_products(void);

/* result[m, n] = a[m, k] b[k, n], in f32, with rows `result_stride` apart. The scratch is aligned
 * to 64 bytes. */
void cpu_bf16_multiply(int64_t m, int64_t n, int64_t k, const Factor *a, const Factor *b,
                       float *result, int64_t result_stride, void *scratch);

#endif
