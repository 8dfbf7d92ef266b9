/* What is behind dtypec_model. */
#ifndef RUNTIME_MODEL_H
#define RUNTIME_MODEL_H

#include "graph/dtg.h"
#include "graph/tensor_file.h"

struct dtypec_model {
    Arena arena;

    /* Planning adds to a graph's sizes, so each session decodes a graph of its own. */
    Bytes encoded;

    ARRAY(Tensor) tensors[DTYPEC_OUTPUTS + 1]; /* by role */
};

typedef ARRAY(const Node *) Nodes;

/* The first node of each name among those with this op. */
Nodes declared_nodes(Arena *arena, const Graph *graph, Op op);

#endif
