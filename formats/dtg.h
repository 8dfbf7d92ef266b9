/* The .dtg file: one typed graph, without its weights. docs/formats.md has the layout. */
#ifndef FORMATS_DTG_H
#define FORMATS_DTG_H

#include "base/file.h"
#include "graph/graph.h"

/* The same graph always gives the same bytes. */
Bytes dtg_encode(Arena *arena, const Graph *graph);

/* Rebuilds the graph through graph_add, so whatever it returns is as sound as one from the
 * analyzer. It has a pool of sizes of its own, and keeps no pointer into `bytes`. Anything wrong
 * is DTYPEC_BAD_INPUT. */
Status dtg_decode(Arena *arena, Bytes bytes, Graph **graph, Error *error);

/* A whole model: one graph that every rank runs, or one for each rank, by rank. */
typedef ARRAY(const Graph *) Graphs;

Bytes dtg_encode_model(Arena *arena, Graphs graphs);
Status dtg_decode_model(Arena *arena, Bytes bytes, Graphs *graphs, Error *error);
Status dtg_read_model(Arena *arena, const char *path, Graphs *graphs, Error *error);

#endif
