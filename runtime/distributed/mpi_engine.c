#include <limits.h>
#include <string.h>

#include "runtime/distributed/engine.h"
#include "runtime/distributed/mpi_library.h"

typedef struct {
    Engine engine;
    Ranks *ranks;
    const Mpi *mpi;
    MPI_Datatype types[DTYPE_COUNT];
    MPI_Op reductions[DT_MIN + 1];
} MpiEngine;

static Status create_group(MpiEngine *self, Members members, MPI_Group world, MPI_Comm *group,
                           Error *error) {
    MPI_Group chosen;
    TRY(CALL_MPI(self->mpi, MPI_Group_incl, world, members.count, members.ranks, &chosen));
    Status status = ranks_meet(self->ranks, members, (Purpose){"a group to form on MPI"}, error);
    if (!status)
        status = CALL_MPI(self->mpi, MPI_Comm_create_group, ranks_communicator(self->ranks), chosen,
                          1, group);
    (void)self->mpi->MPI_Group_free(&chosen);
    return status;
}

static Status join(Engine *engine, Members members, void **group, Error *error) {
    MpiEngine *self = (MpiEngine *)engine;
    MPI_Comm communicator = ranks_communicator(self->ranks);
    if (members.count < self->ranks->count) {
        MPI_Group world;
        TRY(CALL_MPI(self->mpi, MPI_Comm_group, communicator, &world));
        Status status = create_group(self, members, world, &communicator, error);
        (void)self->mpi->MPI_Group_free(&world);
        TRY(status);
    }
    *group = communicator;
    return CALL_MPI(self->mpi, MPI_Comm_set_errhandler, communicator, MPI_ERRORS_RETURN);
}

static void leave(Engine *engine, void *group, bool abandon) {
    MpiEngine *self = (MpiEngine *)engine;
    MPI_Comm communicator = group;
    if (!abandon && communicator != ranks_communicator(self->ranks) && mpi_is_running(self->mpi))
        (void)self->mpi->MPI_Comm_free(&communicator);
}

static Status transfer(Engine *engine, void *group, const Transfer *work, Error *error) {
    const MpiEngine *self = (MpiEngine *)engine;
    const Mpi *mpi = self->mpi;
    MPI_Datatype type = self->types[work->dtype];
    MPI_Op reduction = self->reductions[work->reduction];
    int count = (int)work->count;
    switch (work->op) {
    case OP_ALL_REDUCE:
        return CALL_MPI(mpi, MPI_Allreduce, work->from, work->to, count, type, reduction, group);
    case OP_REDUCE_SCATTER:
        return CALL_MPI(mpi, MPI_Reduce_scatter_block, work->from, work->to, count, type, reduction,
                        group);
    case OP_ALL_GATHER:
        return CALL_MPI(mpi, MPI_Allgather, work->from, count, type, work->to, count, type, group);
    case OP_ALL_TO_ALL:
        return CALL_MPI(mpi, MPI_Alltoall, work->from, count, type, work->to, count, type, group);
    default:
        if (work->is_root)
            memcpy(work->to, work->from, (size_t)count * (size_t)dtype_bytes(work->dtype));
        return CALL_MPI(mpi, MPI_Bcast, work->to, count, type, work->root, group);
    }
}

/* What is only moved goes as integers of its width. */
static MPI_Datatype type_for(DType dtype) {
    switch (dtype_bytes(dtype)) {
    case 1: return MPI_INT8_T;
    case 2: return MPI_INT16_T;
    case 4: return dtype == DT_F32 ? MPI_FLOAT : MPI_INT32_T;
    default: return dtype == DT_F64 ? MPI_DOUBLE : MPI_INT64_T;
    }
}

Status mpi_engine_open(Arena *arena, Ranks *ranks, Engine **engine, Error *error) {
    (void)error;
    MpiEngine *self = NEW(arena, MpiEngine);
    *self = (MpiEngine){{INT_MAX, join, transfer, leave},
                        ranks,
                        ranks_library(ranks),
                        .reductions = {[DT_SUM] = MPI_SUM, [DT_MAX] = MPI_MAX, [DT_MIN] = MPI_MIN}};
    for (DType dtype = DT_BOOL; dtype <= DT_F64; dtype++)
        self->types[dtype] = type_for(dtype);
    *engine = &self->engine;
    return DTYPEC_OK;
}
