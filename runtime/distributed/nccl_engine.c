#include <nccl.h>

#include "runtime/cuda/nvidia.h"
#include "runtime/distributed/engine.h"

// clang-format off
#define NCCL_FUNCTIONS(X) \
    X(ncclGetUniqueId) X(ncclCommInitRank) X(ncclCommDestroy) X(ncclCommAbort) \
    X(ncclGetErrorString) X(ncclGetLastError) \
    X(ncclAllReduce) X(ncclAllGather) X(ncclReduceScatter) X(ncclAlltoAll) X(ncclBroadcast)
// clang-format on

typedef struct {
    Engine engine;
    Ranks *ranks;
    cudaStream_t stream;
    NCCL_FUNCTIONS(LIBRARY_MEMBER)
} Nccl;

static const ncclDataType_t reduced_types[DTYPE_COUNT] = {
    [DT_I32] = ncclInt32,     [DT_I64] = ncclInt64,   [DT_F16] = ncclFloat16,
    [DT_BF16] = ncclBfloat16, [DT_F32] = ncclFloat32, [DT_F64] = ncclFloat64};

static const ncclRedOp_t reductions[] = {
    [DT_SUM] = ncclSum, [DT_MAX] = ncclMax, [DT_MIN] = ncclMin};

static Status check(const Nccl *nccl, const char *call, ncclResult_t result, Error *error) {
    if (result == ncclSuccess)
        return DTYPEC_OK;
    const char *detail = nccl->ncclGetLastError(NULL);
    return FAIL(error, DTYPEC_BACKEND_ERROR, "%s failed: %s%s%s", call,
                nccl->ncclGetErrorString(result), detail && *detail ? ": " : "",
                detail ? detail : "");
}

#define CALL(function, ...) check(nccl, #function, nccl->function(__VA_ARGS__), error)

static Status join(Engine *engine, Members members, void **group, Error *error) {
    const Nccl *nccl = (Nccl *)engine;
    int place = 0;
    while (members.ranks[place] != nccl->ranks->rank)
        place++;
    ncclUniqueId name = {0};
    _Static_assert(sizeof name <= RANKS_MAX_HANDED_OUT, "a meeting can carry it");
    if (!place)
        TRY(CALL(ncclGetUniqueId, &name));
    TRY(ranks_hand_out(nccl->ranks, members, "a group to form on NCCL", &name, sizeof name, error));
    ncclComm_t communicator;
    TRY(CALL(ncclCommInitRank, &communicator, members.count, name, place));
    *group = communicator;
    return DTYPEC_OK;
}

static void leave(Engine *engine, void *group, bool abandon) {
    const Nccl *nccl = (Nccl *)engine;
    (void)(abandon ? nccl->ncclCommAbort : nccl->ncclCommDestroy)(group);
}

/* What is only moved goes as bytes. */
static Status transfer(Engine *engine, void *group, const Transfer *work, Error *error) {
    const Nccl *nccl = (Nccl *)engine;
    size_t count = (size_t)work->count, bytes = count * (size_t)dtype_bytes(work->dtype);
    switch (work->op) {
    case OP_ALL_REDUCE:
        return CALL(ncclAllReduce, work->from, work->to, count, reduced_types[work->dtype],
                    reductions[work->reduction], group, nccl->stream);
    case OP_REDUCE_SCATTER:
        return CALL(ncclReduceScatter, work->from, work->to, count, reduced_types[work->dtype],
                    reductions[work->reduction], group, nccl->stream);
    case OP_ALL_GATHER:
        return CALL(ncclAllGather, work->from, work->to, bytes, ncclUint8, group, nccl->stream);
    case OP_ALL_TO_ALL:
        return CALL(ncclAlltoAll, work->from, work->to, bytes, ncclUint8, group, nccl->stream);
    default:
        return CALL(ncclBroadcast, work->from, work->to, bytes, ncclUint8, work->root, group,
                    nccl->stream);
    }
}

Status nccl_engine_open(Arena *arena, Ranks *ranks, void *stream, Engine **engine, Error *error) {
#define ROW(function) LIBRARY_ROW(Nccl, function)
    static const LibraryFunction functions[] = {NCCL_FUNCTIONS(ROW)};
    Nccl *nccl = NEW(arena, Nccl);
    *nccl = (Nccl){{INT64_MAX, join, transfer, leave}, ranks, stream};
    Status status = nvidia_load(arena, NVIDIA_NCCL, cuda_versions_for(0), functions,
                                COUNT_OF(functions), nccl, error);
    if (status)
        error_prefix(error, "collectives on CUDA need NCCL 2.28 or later: ");
    *engine = &nccl->engine;
    return status;
}
