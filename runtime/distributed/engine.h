/* What moves tensors between ranks: MPI on the CPU, and NCCL on CUDA. */
#ifndef RUNTIME_DISTRIBUTED_ENGINE_H
#define RUNTIME_DISTRIBUTED_ENGINE_H

#include "graph/graph.h"
#include "runtime/distributed/ranks.h"

typedef struct {
    Op op;
    DType dtype;            /* f32, f64, i32 or i64 for a reduction; on CUDA also f16 or bf16 */
    dt_reduction reduction; /* a sum, a maximum or a minimum */
    int root;               /* its place among the members */
    bool is_root;
    int64_t count; /* of the elements that one member gives to one member; not 0 */
    const char *from;
    char *to; /* which does not overlap `from` */
} Transfer;

typedef struct Engine Engine;

struct Engine {
    int64_t max_elements; /* in a Transfer's count */

    /* Every member calls this. Ranks that are in several groups join them in one order. */
    Status (*join)(Engine *engine, Members members, void **group, Error *error);

    /* Called right after ranks_meet. It is queued like the rest of the device's work. */
    Status (*transfer)(Engine *engine, void *group, const Transfer *transfer, Error *error);

    /* With `abandon`, it waits for no other rank, and ends the work that does. */
    void (*leave)(Engine *engine, void *group, bool abandon);
};

/* Each lasts until the arena is freed. NCCL's is used with the device entered. */
Status mpi_engine_open(Arena *arena, Ranks *ranks, Engine **engine, Error *error);
Status nccl_engine_open(Arena *arena, Ranks *ranks, void *stream, Engine **engine, Error *error);

#endif
