/* f16 and bf16 to f32, in bulk, on the host. */
#ifndef RUNTIME_CPU_GEMM_HALVES_H
#define RUNTIME_CPU_GEMM_HALVES_H

#include "graph/dtype.h"

void widen_halves(DType dtype, float *restrict to, const uint16_t *restrict from, int64_t count);

#endif
