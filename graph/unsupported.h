/* The ops of a graph that are checked but cannot run, on any device. They are found all at once,
 * so that whoever exports a model learns everything that it lacks from one attempt. */
#ifndef GRAPH_UNSUPPORTED_H
#define GRAPH_UNSUPPORTED_H

#include "graph/graph.h"

typedef struct {
    Location location;
    const char *reason; /* "\"fft\" has no definition" */
} Unsupported;

typedef ARRAY(Unsupported) UnsupportedList;

/* In the order in which they stand. A reason is listed once for each source line, however many
 * layers or ranks pass through that line. */
UnsupportedList unsupported_find(Arena *arena, const Graph *const *graphs, int count);

/* "model.c:12: \"fft\" has no definition" */
const char *unsupported_string(Arena *arena, Unsupported op);

/* DTYPEC_UNSUPPORTED if the graph has any. The message lists them, and counts those for which it
 * has no room. */
Status unsupported_refuse(Arena *arena, const Graph *graph, Error *error);

#endif
