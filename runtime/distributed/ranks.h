/* The processes that run one model together, and how they stay in step.
 *
 * Ranks work in rounds, such as the start of a session or one run. Within a round they "meet": a
 * barrier that also checks that all have come for the same purpose. Every rank ends the round with
 * ranks_conclude, whether it succeeded or not. So no rank waits for one that has failed, all learn
 * of the failure, and the next round starts clean. No wait outlasts the timeout.
 *
 * A call that fails must be followed by ranks_conclude, and by nothing else in that round. */
#ifndef RUNTIME_DISTRIBUTED_RANKS_H
#define RUNTIME_DISTRIBUTED_RANKS_H

#include "base/file.h"

typedef struct {
    int rank, count;
    bool is_lost; /* a wait ran out, or MPI failed. Every later call fails: the job must end */
} Ranks;

/* Ranks in rising order, with this one among them. */
typedef struct {
    const int *ranks;
    int count;
} Members;

/* What a rank has come for, in words. Only `what` must agree. */
typedef struct {
    const char *what, *where; /* `where` may be NULL */
} Purpose;

enum { RANKS_DEFAULT_TIMEOUT = 300, RANKS_MAX_HANDED_OUT = 256 };

/* On a private copy of the MPI_Comm that `communicator` points to, until the arena is freed. Every
 * rank of it must call this. A timeout of 0 is the default. */
Status ranks_open(Arena *arena, const void *communicator, int timeout_seconds, Ranks **ranks,
                  Error *error);

Members ranks_everyone(const Ranks *ranks);

/* Once this succeeds on one member, all have come, and it succeeds on all. A blocking call among
 * them is then safe, if nothing that can fail stands before it. */
Status ranks_meet(Ranks *ranks, Members members, Purpose purpose, Error *error);

/* A meeting at which the first member broadcasts its `data` to the others. */
Status ranks_hand_out(Ranks *ranks, Members members, const char *what, void *data, size_t bytes,
                      Error *error);

/* An all-gather: `*all` gets each rank's bytes. If all have the same, only digests are sent, and
 * each entry is `own` itself. */
Status ranks_share(Ranks *ranks, Arena *arena, const char *what, Bytes own, const Bytes **all,
                   Error *error);

/* Ends the round, with this rank's `status` and `error`. All ranks return the same status and
 * message: those of the lowest rank that failed by itself. A lost rank is DTYPEC_BACKEND_ERROR. */
Status ranks_conclude(Ranks *ranks, Status status, Error *error);

/* Fails with DTYPEC_BAD_INPUT, in words that name both ranks and what each has. */
Status ranks_disagree(Ranks *ranks, const char *subject, int one, const char *one_has, int other,
                      const char *other_has, Error *error);

/* ---- The whole job, for a program that does not use MPI itself ---------------------------- */

/* Starts MPI, and gives a pointer to MPI_COMM_WORLD. */
Status ranks_start_job(Arena *arena, const void **communicator, Error *error);
void ranks_end_job(void);

/* Has the launcher end every rank. It returns only if MPI fails to. */
void ranks_abort_job(int exit_status);

#endif
