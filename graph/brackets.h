/* Where a node may stand among the brackets of control flow, and which values it sees there. */
#ifndef GRAPH_BRACKETS_H
#define GRAPH_BRACKETS_H

#include "graph/infer.h"

struct GraphScopes *brackets_new(Arena *arena);

/* Whether a node that is appended now may read the value. */
bool brackets_is_visible(const Graph *graph, const Node *value);

/* For a node that is about to be appended, and whose operands belong to the graph. */
Status brackets_check(Inference *in);

/* Each takes the graph's last node: one just appended, or one about to be removed. */
void brackets_record(Graph *graph);
void brackets_forget(Graph *graph);

Status brackets_check_closed(const Graph *graph, Error *error);

#endif
