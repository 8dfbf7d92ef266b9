/* Statements, and the branches and loops that are decided at run time.
 *
 * The graph has no jumps, so they are turned into nesting. If one arm of a run-time branch jumps,
 * the other arm goes on through the following statements until it reaches the jump's target, and
 * the two join there:
 *
 *     if (c) return a;      is evaluated as      if (c) result = a;
 *     x = f(x);                                  else { x = f(x); result = x; }
 *     return x;
 *
 * So each statement is executed with its Continuation: the blocks and loops that are still open. */
#ifndef ANALYZER_C_EVALUATE_CONTROL_H
#define ANALYZER_C_EVALUATE_CONTROL_H

#include "analyzer/c/evaluate/memory.h"
#include "analyzer/control/branch.h"

/* What a run-time loop's jumps write to. */
typedef struct {
    Object *running; /* one cell: 0 after a `break` or `return` */
    Object *returned;
} Exits;

/* A block, switch or loop that is under way in the running function. */
typedef struct Continuation {
    const Tree *tree;
    const struct Continuation *outer;
    int next;           /* of a block: the statement to go on with */
    bool may_restart;   /* of a loop: it can still be taken back, and made a run-time one */
    const Exits *exits; /* of a run-time loop */
} Continuation;

/* ---- statement.c ---- */

Flow execute(Machine *machine, const Tree *tree, const Continuation *rest);

/* The truth of an expression, with the rank pinned. It is a constant if an enclosing branch has the
 * same condition. */
Cell evaluate_condition(Machine *machine, const Tree *tree);

/* Goes on with `rest` after a statement that ended with `flow`, until a jump of kind `target`
 * would have got as far. Gives `target`, or a jump that goes farther. */
Flow advance(Machine *machine, const Continuation *rest, Flow flow, Flow target);

/* The first of the function's variables that are out of scope where such a jump lands.
 * `statement` is the one that ends if there is no jump, or NULL. */
int first_dead_variable(const Tree *statement, const Continuation *rest, Flow flow);

Flow leave_function(Machine *machine, const Continuation *rest);

/* ---- branch.c ---- */

typedef struct Branch {
    const Tree *tree;
    Cell condition;
    Flow (*follow)(Machine *machine, const struct Branch *branch, bool holds);
    const void *context;
    const Continuation *rest;
    bool is_part_of_loop; /* `tree` is the loop, whose variables outlive the branch */
} Branch;

/* Follows the path that a constant condition picks, or else both, and joins them. */
Flow follow_branch(Machine *machine, const Branch *branch);

/* ---- join.c ---- */

/* Ends a branch whose second path is still open. Memory is as it was before the branch, and gets
 * what the paths agree on. */
void join_paths(Machine *machine, const Branch *branch, const OpenBranch *open,
                const Changes paths[2]);

/* The cell's value, which is a number or a tensor. An unset one gives zeros. */
Incoming incoming_of(const Machine *machine, Cell cell);

/* ---- loop.c ---- */

/* Builds a loop whose trip count is decided at run time. Its start has been executed. */
Flow run_time_loop(Machine *machine, const Tree *tree, const Continuation *rest,
                   bool runs_at_least_once);

#endif
