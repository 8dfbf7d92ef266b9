/* What a graph compiles to, for people to read. It needs no GPU. */
#ifndef RUNTIME_EMIT_H
#define RUNTIME_EMIT_H

#include "base/file.h"
#include "graph/graph.h"

typedef enum { EMIT_CUDA, EMIT_PTX, EMIT_C, EMIT_PLAN } EmitTarget;

/* `arch` is 90 for sm_90, or 0 for the default, which is 80. The plan is that of CUDA. */
Status emit_graph(Arena *arena, const Graph *graph, EmitTarget target, int arch, Bytes *text,
                  Error *error);

#endif
