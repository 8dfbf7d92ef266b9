/* Cells on which run-time paths disagree. Such a cell is live if it is ever used, and only then
 * an error: one for each branch or loop, which names all of its live cells. */
#ifndef ANALYZER_C_EVALUATE_CONFLICT_H
#define ANALYZER_C_EVALUATE_CONFLICT_H

#include "analyzer/c/evaluate/machine.h"

struct Conflict {
    const Site *join; /* one pointer for all the cells of a branch or loop */
    TreeKind join_kind;
    const Object *object;
    int offset;
    Cell sides[2]; /* if true and if false; or on entering a loop and after a trip */
    bool is_carried;
    Cell fallback; /* what a use gives: poison, unless a loop's body is being typed */

    const Tree *first_use;
    int place; /* in Machine.used_conflicts, if it is there */
};

Cell conflict_new(Machine *machine, const Site *join, TreeKind join_kind, const Object *object,
                  int offset, const Cell sides[2]);
Cell conflict_use(Machine *machine, Conflict *conflict, const Tree *tree);

void conflicts_report(Machine *machine); /* at the end of the run */

#endif
