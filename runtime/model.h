/* What is behind dtypec_model. */
#ifndef RUNTIME_MODEL_H
#define RUNTIME_MODEL_H

#include "formats/dtg.h"
#include "formats/tensor_file.h"

/* The graph that a rank runs. */
typedef struct {
    /* Planning adds to a graph's sizes, so each executable decodes a graph of its own. */
    Bytes encoded;

    ARRAY(Tensor) tensors[DTYPEC_OUTPUTS + 1]; /* by role */
} RankGraph;

struct dtypec_model {
    Arena arena;
    ARRAY(RankGraph) ranks; /* one for all ranks, or one for each */
    int world_size;
    bool has_collectives;
};

const RankGraph *model_rank_graph(const dtypec_model *model, int rank);

typedef ARRAY(const Node *) Nodes;

/* The nodes with this op, such as OP_INPUT, in order. A name that is repeated is listed once. */
Nodes declared_nodes(Arena *arena, const Graph *graph, Op op);

/* The node's name, dtype and shape, with -1 for a size that is known only at run time. */
Tensor declared_type(Arena *arena, const Node *node);

#endif
