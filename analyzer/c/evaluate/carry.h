/* The cells that a run-time loop changes, found by iterating to a fixed point. What each holds at
 * the head of a trip is a guess at first, and is revised until a trip confirms it:
 *
 *     for (int i = 0; i < n; i++) sum = dt_add(sum, x);
 *
 * The first trip assumes that nothing changes, and sees i and sum do so. The second assumes that i
 * is the trip's number, and that sum is a CARRY of its first type, and finds that both hold. */
#ifndef ANALYZER_C_EVALUATE_CARRY_H
#define ANALYZER_C_EVALUATE_CARRY_H

#include "analyzer/c/evaluate/memory.h"
#include "analyzer/control/loop.h"

typedef struct Carry Carry;

typedef struct {
    Machine *machine;
    const Tree *tree;
    const Site *site;
    const Size *trip; /* how often the loop has gone round */
    bool runs_at_least_once;
    ARRAY(Carry *) all;
    Map by_cell;
} Carries;

/* Adds the CARRY nodes, and gives each cell the value that it has at the head of a trip. */
void carries_enter(Carries *carries);

/* Compares the guesses with what a trip changed, with memory as it was before the loop. Returns
 * whether any had to be revised. */
bool carries_revise(Carries *carries, Changes trip);

/* Adds the NEXT nodes, and ends the loop. */
void carries_close(Carries *carries, const OpenLoop *loop);

/* Gives each cell the value that it has after the loop, or poison if `is_poisoned`. */
void carries_leave(Carries *carries, bool is_poisoned);

#endif
