/* GEMMs by OpenBLAS, divided among our own threads: those in f64, and all of them on a processor
 * that has no micro-kernels. There is no bias, and the result has the accumulator's dtype. */
#ifndef RUNTIME_CPU_GEMM_OPENBLAS_H
#define RUNTIME_CPU_GEMM_OPENBLAS_H

#include "runtime/cpu/isa.h"
#include "runtime/cpu/pool.h"
#include "runtime/cuda/nvidia.h"
#include "runtime/gemm.h"

typedef struct CpuBlas CpuBlas;

static inline bool needs_blas(Isa isa, DType left) {
    return isa == ISA_BASELINE || left == DT_F64;
}

Status cpu_blas_open(Arena *arena, int threads, CpuBlas **blas, Error *error);
Status cpu_blas_describe(Arena *arena, LibraryFacts *facts, Error *error);
void cpu_blas_multiply(const CpuBlas *blas, Pool *pool, const Gemm *gemm);

#endif
