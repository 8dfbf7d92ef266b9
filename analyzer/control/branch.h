/* A branch that is decided at run time, and the values that its two arms hand on.
 *
 * The graph has no jumps, so a branch is its arms' nodes between markers, called brackets. A MERGE
 * is its phi node:
 *
 *     y = c ? relu(x) : 0        IF(c)  a = RELU(x)  ELSE  b = FULL(0)  END_IF  y = MERGE(a, b)
 *
 * A client opens the branch, builds the first arm, calls branch_else, and builds the second. It
 * then plans a Merge for each value that the arms leave differently, and closes the branch with
 * them all. Values that cannot be merged are for mismatch.h. */
#ifndef ANALYZER_CONTROL_BRANCH_H
#define ANALYZER_CONTROL_BRANCH_H

#include "analyzer/typing/builder.h"

/* What decides a branch or a loop. */
typedef struct {
    const Edge *predicate;    /* a bool of one element, with a node */
    const Size *formula;      /* the same as a formula of sizes, or NULL */
    const Site *disagreement; /* what lets ranks disagree on it, or NULL */
} Condition;

/* Makes a condition as dt_when does. `name` is what an error calls the function. After an error,
 * and for a poisoned tensor, the condition is true, so that what it guards is still checked. */
Condition condition_from_tensor(Builder *builder, const Site *site, const char *name,
                                const Edge *edge);

/* The value that one path brings to a join: a tensor, or if that is NULL, a number. */
typedef struct {
    const Edge *tensor;
    Number number;
} Incoming;

/* Only under JAX's rules does a weak tensor or a literal stay weak. */
bool is_weak_at_join(const Builder *builder, const Edge *edge);

/* A node of this dtype with the value. A number fills `shape`, which may be NULL for 0-d. */
const Edge *incoming_node(Builder *builder, const Site *site, Incoming value, DType dtype,
                          const Shape *shape);

typedef struct {
    Incoming sides[2]; /* if the condition holds, and if not */
    DType dtype;
    Shape shape;
    bool is_literal;    /* both sides are, and so is the result */
    const Edge *result; /* set by branch_close */
} Merge;

/* Sets the type of a merge from its tensors, of which it has at least one. False if there are two,
 * and they differ in dtype or cannot have one shape. */
bool merge_plan(const Builder *builder, Merge *merge);

typedef struct {
    const Site *site;
    Condition condition;
    int middle; /* the id of the ELSE; 0 while the first arm is open */
} OpenBranch;

OpenBranch branch_open(Builder *builder, const Site *site, Condition condition);
void branch_else(Builder *builder, OpenBranch *branch);

/* Returns how many nodes had to be moved, which the evaluator counts as steps. */
int branch_close(Builder *builder, const OpenBranch *branch, Merge *const *merges, int count);

#endif
