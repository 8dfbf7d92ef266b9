/* One rank of a program that embeds the library. A check that fails ends the job. */
#ifndef TESTS_RANKS_MEMBER_H
#define TESTS_RANKS_MEMBER_H

#include <mpi.h>

#include "tests/support/harness.h"
#include "tests/support/tensors.h"

#define FORMAT(...) arena_format(test_arena(), __VA_ARGS__)

typedef struct {
    MPI_Comm communicator;
    int rank, count;
} Team;

Team team_of(MPI_Comm communicator);

extern dtypec_device device_under_test;

void require(bool holds, const char *format, ...) PRINTF_LIKE(2, 3);

/* Of a graph in the notation of graph_text.h, which `text_for` gives for each rank. It lasts until
 * the scenario ends. `options` may hold parameters. */
typedef const char *GraphText(int rank);
dtypec_session *open_session(Team team, GraphText *text_for, dtypec_options options);

void require_run(dtypec_session *session, const Tensor *inputs, int count);
Tensor output_of(dtypec_session *session, const char *name);

/* The scenarios. */
void check_collectives(Team team);
void check_sessions(Team team);

#endif
