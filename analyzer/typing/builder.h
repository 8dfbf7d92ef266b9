/* The checker's state while it builds one graph, in one configuration, on one rank. These functions
 * add nodes as they are told: apply.h applies a framework's rules.
 *
 * Both front ends build through this: the C evaluator, and the public API in analyzer/builder/.
 * They hold Edges, which point to their nodes through Wires. So a node can be moved, and every edge
 * to it stays valid. Nodes move when dead ones are removed, and when the second arm of a branch
 * shows that the first needs a cast at its end. */
#ifndef ANALYZER_TYPING_BUILDER_H
#define ANALYZER_TYPING_BUILDER_H

#include "analyzer/ranks/trace.h"
#include "analyzer/typing/edge.h"
#include "base/map.h"
#include "formats/tensor_file.h"

/* An open dt_autocast_begin or dt_scope_begin. */
typedef struct Region {
    const Site *site;
    DType dtype;
    const char *path;
    const struct Region *outer;
} Region;

/* A dt_output or dt_set_state. */
typedef struct {
    Op op;
    const char *name;
    const Edge *value;
    const Site *site;
    const Spelling *text; /* of the value */
    bool conditional;
} Sink;

typedef struct {
    Arena *arena; /* freed after the run; the graph and the findings have their own */
    dt_rules rules;
    Graph *graph;
    SizePool *sizes;
    Findings *findings;
    Trace *trace; /* grows in the arena of the findings */
    Groups *groups;
    const TensorFile *weights;  /* that parameters are checked against, or NULL */
    const char *weights_prefix; /* see weights_stored_name */
    bool is_configurable; /* a choice or flag has been met, so a fix should not name a dtype */

    ARRAY(Wire *) wires; /* by Node.id */
    const Region *autocast, *scope;
    int open_brackets;  /* run-time branches and loops */
    int loop_count;     /* so far; it numbers their trip symbols */
    Map per_rank_sites; /* where each per-rank size was declared, by name */
    Map declarations;   /* of inputs, parameters and states, by name */
    ARRAY(Sink) sinks;
    ARRAY(struct Update *) updates; /* to be judged at the end */
} Builder;

/* Sets the draft's operands, location and scope, and adds it. Operands may be NULL, but not
 * literals. NULL, with a message, if the graph refuses it. */
Edge *builder_try(Builder *builder, const Site *site, Node *draft, const Edge *const *operands,
                  Error *error);

/* Adds an implicit or control node that is known to be valid. Bails if the graph refuses it. */
Edge *builder_add(Builder *builder, const Site *site, Op op, DType dtype, int count,
                  const Edge *const *operands);
#define ADD_NODE(builder, site, op, dtype, ...)                                      \
    builder_add(builder, site, op, dtype, COUNT_OF(((const Edge *[]){__VA_ARGS__})), \
                (const Edge *[]){__VA_ARGS__})

/* A copy of the edge, whose facts can be changed without changing the original's. */
Edge *builder_alias(Builder *builder, const Edge *edge);

/* A tensor that holds the number in every element. `shape` may be NULL for a 0-d one. */
Edge *builder_number(Builder *builder, const Site *site, Number number, DType dtype,
                     const Shape *shape);
void number_encode(Number number, DType dtype, void *element); /* a constant one */

Range range_of_number(Number number, const Site *site);

Edge *builder_literal(Builder *builder, const Site *site, DType dtype, Number number);

/* The edge in that dtype, with a node even if it was a literal. What was known of it is kept. */
const Edge *builder_convert(Builder *builder, const Site *site, const Edge *edge, DType dtype);

/* A tensor's dtype, or the rule set's default dtype for a literal. dt_dtype_of gives this. */
DType settled_dtype(const Builder *builder, const Edge *edge);

/* Makes a literal a node of that default dtype. Any other edge is returned as it is. */
const Edge *builder_settle(Builder *builder, const Site *site, const Edge *edge);

bool builder_holds(const Builder *builder, const Edge *edge); /* false once it is taken back */

/* ---- Going back --------------------------------------------------------------------------- */

typedef struct {
    int nodes, findings, events, sinks, updates, open_brackets;
    const Region *autocast, *scope;
    int loop_count;
    bool incomplete;
} BuilderMark;

BuilderMark builder_mark(const Builder *builder);
void builder_rewind(Builder *builder, const BuilderMark *mark);

/* To put nodes before `id`: lift all from there on, add the new ones, and put them back. */
typedef struct {
    int first, count;
    Wire **wires;
} Lifted;

Lifted builder_lift(Builder *builder, int id);
void builder_put_back(Builder *builder, const Lifted *lifted);

/* Drops what the analyzer added and nothing reads: merges and carries, whose sizes then need not
 * agree at run time, implicit nodes, and branches that are left empty. */
void builder_prune(Builder *builder);

#endif
