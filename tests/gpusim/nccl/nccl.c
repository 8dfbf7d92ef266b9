/* The entry points of the NCCL stand-in. Ranks tell each other what they were asked to do, and a
 * difference, on which NCCL would hang or mix up data, is a fault on all of them.
 *
 * The driver's lock is given up while a rank waits, since the others may be threads beside it. */
#include "driver/library.h"
#include "gpusim.h"
#include "nccl/link.h"
#include "nccl/reduction.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct ncclComm {
    int device;
    struct link link;
    struct ncclComm *next;
};

static struct ncclComm *live_communicators; /* under the driver's lock */

static ncclComm_t *link_to(ncclComm_t communicator) {
    ncclComm_t *link = &live_communicators;
    while (*link && *link != communicator)
        link = &(*link)->next;
    return link;
}

/* `leave` is due whatever this returns. */
static ncclResult_t enter(const char *call, ncclComm_t communicator) {
    int device = gpusim_call_begin(call);
    if (device < 0)
        return ncclUnhandledCudaError;
    if (!communicator || !*link_to(communicator) || communicator->device != device)
        return REFUSE(ncclInvalidArgument, "%p is not a live communicator of the current context",
                      (void *)communicator);
    return ncclSuccess;
}

static ncclResult_t leave(ncclResult_t status) {
    gpusim_call_end(false);
    return status;
}

/* For a problem that was found without the lock. */
static ncclResult_t complain(const char *call, ncclResult_t status, const char *problem) {
    (void)gpusim_call_begin(call);
    return leave(REFUSE(status, "%s", problem));
}

static ncclResult_t would_hang(const char *call, const struct link *link) {
    (void)gpusim_call_begin(call);
    return leave(REFUSE(ncclRemoteError, "NCCL would hang: %s", link->problem));
}

const char *ncclGetErrorString(ncclResult_t result) {
    static const char *const strings[ncclNumResults] = {
        "no error",         "unhandled cuda error", "unhandled system error", "internal error",
        "invalid argument", "invalid usage",        "remote error",           "in progress"};
    return (unsigned)result < ncclNumResults ? strings[result] : "unknown result code";
}

const char *ncclGetLastError(ncclComm_t comm) {
    (void)comm;
    return gpusim_last_fault();
}

/* ---- Communicators ------------------------------------------------------------------------ */

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    if (!uniqueId)
        return ncclInvalidArgument;
    link_make_id(uniqueId);
    return ncclSuccess;
}

enum { MAX_RANKS = 16 };

static ncclResult_t connect_ranks(const char *call, ncclComm_t communicator, const ncclUniqueId *id,
                                  int rank, int count) {
    int devices[MAX_RANKS] = {0};
    devices[rank] = communicator->device;
    if (!link_open(&communicator->link, id, rank, count) ||
        !link_share(&communicator->link, devices, sizeof *devices))
        return would_hang(call, &communicator->link);
    for (int i = 0; i < count; i++)
        for (int j = 0; j < i; j++)
            if (devices[i] == devices[j])
                return complain(call, ncclInvalidUsage, "two ranks are on one GPU");
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
    int device = gpusim_call_begin(__func__);
    if (device < 0)
        return leave(ncclUnhandledCudaError);
    if (!gpusim_call_check_host(comm))
        return leave(ncclInvalidArgument);
    if (rank < 0 || rank >= nranks || nranks > MAX_RANKS)
        return leave(REFUSE(ncclInvalidArgument, "there is no rank %d of %d", rank, nranks));
    ncclComm_t made = calloc(1, sizeof *made);
    (void)leave(ncclSuccess);
    if (!made)
        return ncclSystemError;
    made->device = device;
    ncclResult_t status = connect_ranks(__func__, made, &commId, rank, nranks);
    if (status) {
        link_close(&made->link);
        free(made);
        return status;
    }
    (void)gpusim_call_begin(__func__);
    made->next = live_communicators;
    *comm = live_communicators = made;
    return leave(ncclSuccess);
}

static ncclResult_t destroy(const char *call, ncclComm_t communicator) {
    ncclResult_t status = enter(call, communicator);
    if (status == ncclSuccess) {
        *link_to(communicator) = communicator->next;
        link_close(&communicator->link);
        free(communicator);
    }
    return leave(status);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    return destroy(__func__, comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    return destroy(__func__, comm);
}

/* ---- Collectives -------------------------------------------------------------------------- */

/* Every collective is a part of `count` elements from each rank that sends, to each rank. */
struct collective {
    const char *call;
    const void *from;
    void *to;
    size_t count;
    ncclDataType_t type;
    ncclComm_t communicator;
    cudaStream_t stream;

    bool scatters; /* each rank is sent a part of its own */
    bool gathers;  /* the parts are laid side by side */
    bool reduces;
    ncclRedOp_t op;
    bool has_root; /* which alone sends */
    int root;

    size_t part, sent, received; /* in bytes */
};

static ncclResult_t check_arguments(struct collective *work) {
    const struct link *link = &work->communicator->link;
    const struct element_type *type = find_type(work->type);
    if (!type || (work->reduces && !operator_name(work->op)))
        return REFUSE(ncclInvalidArgument, "type %d or operator %d is not simulated", work->type,
                      work->op);
    if (work->root < 0 || work->root >= link->count)
        return REFUSE(ncclInvalidArgument, "there is no root %d of %d", work->root, link->count);
    if (work->count > DEVICE_MEMORY_SIZE)
        return REFUSE(ncclInvalidArgument, "%zu elements are more than a GPU holds", work->count);
    if (!gpusim_call_check_stream(work->stream))
        return ncclInvalidArgument;
    if (gpusim_call_is_captured(work->stream))
        return REFUSE(ncclInvalidUsage, "a captured collective is not simulated");
    work->part = work->count * type->size;
    work->sent = work->part * (work->scatters ? (size_t)link->count : 1);
    work->received = work->part * (work->gathers ? (size_t)link->count : 1);

    uintptr_t from = (uintptr_t)work->from, to = (uintptr_t)work->to;
    if (from % type->size || to % type->size)
        return REFUSE(ncclInvalidArgument, "misaligned for %zu-byte elements", type->size);
    size_t own = work->part * (size_t)link->rank;
    bool is_in_place = !(work->scatters && work->gathers) &&
                       from + (work->scatters ? own : 0) == to + (work->gathers ? own : 0);
    if (from < to + work->received && to < from + work->sent && !is_in_place)
        return REFUSE(ncclInvalidUsage, "the buffers overlap, and not as they do in place");
    return ncclSuccess;
}

static ncclResult_t compare_calls(const struct collective *work) {
    struct link *link = &work->communicator->link;
    char calls[MAX_RANKS][96] = {0}, problem[FAULT_TEXT_SIZE];
    int length = snprintf(calls[link->rank], sizeof *calls, "%s of %zu %s", work->call, work->count,
                          find_type(work->type)->name);
    char *rest = calls[link->rank] + length;
    if (work->reduces)
        snprintf(rest, sizeof *calls - (size_t)length, " by %s", operator_name(work->op));
    if (work->has_root)
        snprintf(rest, sizeof *calls - (size_t)length, " from %d", work->root);
    if (!link_share(link, calls, sizeof *calls))
        return would_hang(work->call, link);
    for (int rank = 1; rank < link->count; rank++) {
        if (strcmp(calls[0], calls[rank]) == 0)
            continue;
        snprintf(problem, sizeof problem, "NCCL would hang: rank 0 calls %s, and rank %d %s",
                 calls[0], rank, calls[rank]);
        return complain(work->call, ncclInvalidUsage, problem);
    }
    return ncclSuccess;
}

static ncclResult_t read_own(const struct collective *work, char *all) {
    int rank = work->communicator->link.rank;
    if (!work->sent || (work->has_root && rank != work->root))
        return ncclSuccess;
    const void *bytes =
        gpusim_call_access("sendbuff", (uintptr_t)work->from, work->sent, ACCESS_READ);
    if (!bytes)
        return ncclUnhandledCudaError;
    memcpy(all + work->sent * (size_t)rank, bytes, work->sent);
    return ncclSuccess;
}

static ncclResult_t write_result(const struct collective *work, const char *all) {
    const struct link *link = &work->communicator->link;
    char *result =
        gpusim_call_access("recvbuff", (uintptr_t)work->to, work->received, ACCESS_WRITE);
    if (!result)
        return ncclUnhandledCudaError;
    const char *part = all + (work->scatters ? work->part * (size_t)link->rank : 0);
    for (int rank = 0; rank < link->count; rank++, part += work->sent) {
        if (work->gathers)
            memcpy(result + work->part * (size_t)rank, part, work->part);
        else if (rank == work->root)
            memcpy(result, part, work->part);
        else if (work->reduces)
            reduce_into(result, part, work->count, find_type(work->type), work->op);
    }
    return ncclSuccess;
}

static ncclResult_t exchange(const struct collective *work, char *all) {
    ncclResult_t status = compare_calls(work);
    if (status || !work->count)
        return status;
    if (!link_share(&work->communicator->link, all, work->sent))
        return would_hang(work->call, &work->communicator->link);
    status = enter(work->call, work->communicator);
    return leave(status ? status : write_result(work, all));
}

static ncclResult_t run(struct collective work) {
    ncclResult_t status;
    if ((status = enter(work.call, work.communicator)) || (status = check_arguments(&work)))
        return leave(status);
    char *all = calloc((size_t)work.communicator->link.count, work.sent + 1);
    status = leave(all ? read_own(&work, all) : REFUSE(ncclSystemError, "out of host memory"));
    if (all && status == ncclSuccess)
        status = exchange(&work, all);
    free(all);
    return status;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
    return run((struct collective){__func__, sendbuff, recvbuff, count, datatype, comm, stream,
                                   .reduces = true, .op = op});
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
    return run((struct collective){__func__, sendbuff, recvbuff, recvcount, datatype, comm, stream,
                                   .scatters = true, .reduces = true, .op = op});
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
    return run((struct collective){__func__, sendbuff, recvbuff, sendcount, datatype, comm, stream,
                                   .gathers = true});
}

ncclResult_t ncclAlltoAll(const void *sendbuff, void *recvbuff, size_t count,
                          ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
    return run((struct collective){__func__, sendbuff, recvbuff, count, datatype, comm, stream,
                                   .scatters = true, .gathers = true});
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
    return run((struct collective){__func__, sendbuff, recvbuff, count, datatype, comm, stream,
                                   .has_root = true, .root = root});
}
