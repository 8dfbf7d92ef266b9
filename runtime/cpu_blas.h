/* Matrix products by OpenBLAS, shared out over our own threads. */
#ifndef RUNTIME_CPU_BLAS_H
#define RUNTIME_CPU_BLAS_H

#include "runtime/backend.h"
#include "runtime/pool.h"

typedef struct CpuBlas CpuBlas;

Status cpu_blas_open(Arena *arena, int threads, CpuBlas **blas, Error *error);
void cpu_blas_multiply(const CpuBlas *blas, Pool *pool, const Multiplication *product);

#endif
