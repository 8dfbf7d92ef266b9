/* Open MPI, opened when it is first needed. */
#ifndef RUNTIME_DISTRIBUTED_MPI_LIBRARY_H
#define RUNTIME_DISTRIBUTED_MPI_LIBRARY_H

#include <dlfcn.h>
#include <mpi.h>

#include "base/library.h"
#include "runtime/distributed/ranks.h"

/* Constants such as MPI_SUM are addresses in the library, which is not linked. A program that does
 * link it may hold copies that outrank them, so the whole process is searched. */
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)dlsym(RTLD_DEFAULT, #global))

// clang-format off
#define MPI_FUNCTIONS(X) \
    X(MPI_Init_thread) X(MPI_Initialized) X(MPI_Finalize) X(MPI_Finalized) X(MPI_Abort) \
    X(MPI_Error_string) X(MPI_Comm_set_errhandler) X(MPI_Comm_rank) X(MPI_Comm_size) \
    X(MPI_Comm_idup) X(MPI_Comm_create_group) X(MPI_Comm_free) \
    X(MPI_Comm_group) X(MPI_Group_incl) X(MPI_Group_free) \
    X(MPI_Isend) X(MPI_Irecv) X(MPI_Test) X(MPI_Allgatherv) \
    X(MPI_Allreduce) X(MPI_Allgather) X(MPI_Reduce_scatter_block) X(MPI_Alltoall) X(MPI_Bcast)
// clang-format on

typedef struct {
    MPI_FUNCTIONS(LIBRARY_MEMBER)
} Mpi;

Status mpi_load(Mpi *mpi, Error *error);
bool mpi_is_running(const Mpi *mpi); /* started, and not yet finalized */
Status mpi_check(const Mpi *mpi, const char *call, int result, Error *error);

/* Where `error` is in scope. */
#define CALL_MPI(mpi, function, ...) mpi_check(mpi, #function, (mpi)->function(__VA_ARGS__), error)

/* What ranks.c has opened. */
const Mpi *ranks_library(const Ranks *ranks);
MPI_Comm ranks_communicator(const Ranks *ranks);

#endif
