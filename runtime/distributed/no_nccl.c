/* Stands in for NCCL in a build that did not find its header. */
#include "runtime/distributed/engine.h"

Status nccl_engine_open(Arena *arena, Ranks *ranks, void *stream, Engine **engine, Error *error) {
    (void)arena, (void)ranks, (void)stream, (void)engine;
    return FAIL(error, DTYPEC_UNAVAILABLE,
                "this dtypec was built without NCCL: ./dev build fetches what that needs");
}
