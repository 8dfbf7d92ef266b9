/* Sessions for tests: on a graph in memory, and freed with an arena. */
#ifndef TESTS_BACKENDS_SESSIONS_H
#define TESTS_BACKENDS_SESSIONS_H

#include "graph/graph.h"
#include "tests/support/tensors.h"

/* By way of the graph's .dtg bytes. Aborts if they do not load. */
dtypec_model *model_of(Arena *arena, const Graph *graph);

/* Sets the `struct_size` of the options. */
Status session_open(Arena *arena, const Graph *graph, dtypec_options options,
                    dtypec_session **session, Error *error);

#endif
