/* Stands in for MPI in a build that did not find its header. No Ranks can then be opened. */
#include "runtime/distributed/engine.h"

static Status refuse(Error *error) {
    return FAIL(error, DTYPEC_UNAVAILABLE,
                "this dtypec was built without Open MPI: ./dev build fetches what that needs");
}

Status ranks_open(Arena *arena, const void *communicator, int timeout_seconds, Ranks **ranks,
                  Error *error) {
    (void)arena, (void)communicator, (void)timeout_seconds, (void)ranks;
    return refuse(error);
}

Members ranks_everyone(const Ranks *ranks) {
    (void)ranks;
    return (Members){0};
}

Status ranks_meet(Ranks *ranks, Members members, Purpose purpose, Error *error) {
    (void)ranks, (void)members, (void)purpose;
    return refuse(error);
}

Status ranks_share(Ranks *ranks, Arena *arena, const char *what, Bytes own, const Bytes **all,
                   Error *error) {
    (void)ranks, (void)arena, (void)what, (void)own, (void)all;
    return refuse(error);
}

Status ranks_conclude(Ranks *ranks, Status status, Error *error) {
    (void)ranks, (void)status;
    return refuse(error);
}

Status ranks_disagree(Ranks *ranks, const char *subject, int one, const char *one_has, int other,
                      const char *other_has, Error *error) {
    (void)ranks, (void)subject, (void)one, (void)one_has, (void)other, (void)other_has;
    return refuse(error);
}

Status ranks_start_job(Arena *arena, const void **communicator, Error *error) {
    (void)arena, (void)communicator;
    return refuse(error);
}

void ranks_end_job(void) {
}

void ranks_abort_job(int exit_status) {
    (void)exit_status;
}

Status mpi_engine_open(Arena *arena, Ranks *ranks, Engine **engine, Error *error) {
    (void)arena, (void)ranks, (void)engine;
    return refuse(error);
}
