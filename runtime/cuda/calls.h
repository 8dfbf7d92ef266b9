/* CUDA's side of codegen/ir/call.h. */
#ifndef RUNTIME_CUDA_CALLS_H
#define RUNTIME_CUDA_CALLS_H

#include "runtime/cuda/device.h"

/* Finds the libraries that the plan needs. */
Status cuda_calls_load(Cuda *cuda, const Plan *plan, Error *error);
Status cuda_call(Backend *backend, const BoundCall *bound, Error *error);
void cuda_calls_close(Cuda *cuda);

/* Fills so many dense rows with copies of `row`. */
Status cuda_spread_row(Cuda *cuda, char *rows, const char *row, int64_t row_bytes, int64_t count,
                       Error *error);

/* One for each kind of call. */
typedef Status CudaCall(Cuda *cuda, const BoundCall *bound, Error *error);
CudaCall cuda_convolution, cuda_attention, cuda_top_k, cuda_scan, cuda_scatter;

/* What cuda_attention would compile for the call. */
const char *cuda_attention_program(const Cuda *cuda, Arena *arena, const BoundCall *bound);

#endif
