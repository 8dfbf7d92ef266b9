#include "runtime/distributed/mpi_library.h"

/* The name that Open MPI has had since version 3. */
#define LIBRARY_NAME "libmpi.so.40"

Status mpi_load(Mpi *mpi, Error *error) {
#define ROW(function) LIBRARY_ROW(Mpi, function)
    static const LibraryFunction functions[] = {MPI_FUNCTIONS(ROW)};
    static const char *const paths[] = {LIBRARY_NAME, MPI_LIBRARY_DIR "/" LIBRARY_NAME, NULL};
    /* Its plugins, and our constants, are looked up among the process's global symbols. */
    int found = 0;
    while (paths[found] && !dlopen(paths[found], RTLD_LAZY | RTLD_GLOBAL))
        found++;
    Status status = library_load(paths, functions, COUNT_OF(functions), mpi, error);
    if (status)
        error_prefix(error, "running on several ranks needs Open MPI: ");
    return status;
}

bool mpi_is_running(const Mpi *mpi) {
    int has_started = 0, has_ended = 0;
    return mpi->MPI_Initialized(&has_started) == MPI_SUCCESS &&
           mpi->MPI_Finalized(&has_ended) == MPI_SUCCESS && has_started && !has_ended;
}

Status mpi_check(const Mpi *mpi, const char *call, int result, Error *error) {
    if (result == MPI_SUCCESS)
        return DTYPEC_OK;
    char reason[MPI_MAX_ERROR_STRING] = "unknown error";
    int length;
    (void)mpi->MPI_Error_string(result, reason, &length);
    return FAIL(error, DTYPEC_BACKEND_ERROR, "%s failed: %s", call, reason);
}

/* ---- The whole job ------------------------------------------------------------------------ */

/* The threads that run kernels never call MPI. */
Status ranks_start_job(Arena *arena, const void **communicator, Error *error) {
    Mpi mpi;
    int threading;
    TRY(mpi_load(&mpi, error));
    TRY(CALL_MPI(&mpi, MPI_Init_thread, NULL, NULL, MPI_THREAD_FUNNELED, &threading));
    MPI_Comm world = MPI_COMM_WORLD;
    *communicator = arena_copy(arena, &world, sizeof world);
    return DTYPEC_OK;
}

void ranks_end_job(void) {
    Mpi mpi;
    if (mpi_load(&mpi, NULL) == DTYPEC_OK && mpi_is_running(&mpi))
        (void)mpi.MPI_Finalize();
}

void ranks_abort_job(int exit_status) {
    Mpi mpi;
    if (mpi_load(&mpi, NULL) == DTYPEC_OK && mpi_is_running(&mpi))
        (void)mpi.MPI_Abort(MPI_COMM_WORLD, exit_status);
}
