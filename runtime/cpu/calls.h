/* The CPU's side of codegen/ir/call.h. */
#ifndef RUNTIME_CPU_CALLS_H
#define RUNTIME_CPU_CALLS_H

#include "runtime/cpu/device.h"

enum { WEIGHT_LISTS = 251 };

/* What calls keep for the whole session. */
struct CpuCalls {
    struct CpuBlas *blas; /* NULL unless the plan needs it */

    /* For weights.c: constants by their address, and the memory that serves every other weight. */
    struct PackedWeight *kept[WEIGHT_LISTS], *passing;
    int64_t replaced_bytes;

    bool has_states;     /* as a decoder has */
    int64_t cache_bytes; /* of a core's L2 cache */
};

Target cpu_target(Isa isa);
Status cpu_calls_load(Cpu *cpu, const Plan *plan, Error *error);
Status cpu_call(Backend *backend, const BoundCall *bound, Error *error);

/* One for each kind of call. */
typedef Status CpuCall(Cpu *cpu, const BoundCall *bound, Error *error);
CpuCall cpu_gemm, cpu_convolution, cpu_weight_gradient, cpu_attention, cpu_top_k, cpu_scan,
    cpu_scatter;

#endif
