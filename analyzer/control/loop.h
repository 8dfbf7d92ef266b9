/* A loop that is decided at run time, and the tensors that it carries from one iteration (a trip)
 * to the next.
 *
 *     while (any(x > 1))     c = CARRY(x)  LOOP  t = ANY(GT(c, 1))  WHILE(t)
 *         x = x / 2              y = DIV(c, 2)  NEXT(c, y)  END_LOOP
 *
 * The body is typed once, for a trip that stands for all. So what is assumed of a carry at the head
 * of the loop, its Invariant, must hold again at the end of the body. A client that can build the
 * body again starts from what is known on entry, and weakens that until it holds. One that cannot
 * assumes nothing but the type. */
#ifndef ANALYZER_CONTROL_LOOP_H
#define ANALYZER_CONTROL_LOOP_H

#include "analyzer/control/branch.h"

typedef struct {
    Edge known; /* without a node */
    Shape shape;
} Invariant;

/* All that is known of the tensor. */
Invariant invariant_of(const Builder *builder, const Edge *edge);

/* Likewise for a carry's first value. But as in JAX, a literal or a weak tensor takes the dtype
 * that a trip gives it. */
Invariant invariant_on_entry(const Builder *builder, const Edge *first, const Edge *next);

/* Whether the tensor has the invariant's dtype, and may have its shape. */
bool invariant_admits(const Builder *builder, const Invariant *invariant, const Edge *edge);

/* These drop any assumption but the type that a trip contradicts. True if they dropped one. */
bool invariant_weaken(Invariant *invariant, const Edge *next);
bool invariant_let_vary(Invariant *invariant, const Site *varies);

/* Adds a CARRY. `first` has a node of the invariant's dtype. A loop's carries stand together, right
 * before loop_open. */
const Edge *carry_add(Builder *builder, const Site *site, const Invariant *invariant,
                      const Edge *first);

/* The carry as it is after its loop. */
Edge *carry_result(Builder *builder, const Edge *carry, const Edge *next);

typedef struct {
    const Site *site;
    int event;    /* its place in the rank's trace */
    double trips; /* if its condition compares an integer with a constant; else 0 */
} OpenLoop;

/* A new symbol, for how often a loop has gone round. */
const Size *loop_new_trip(Builder *builder);

/* The condition is built after loop_open, and the body after loop_test. */
OpenLoop loop_open(Builder *builder, const Site *site, const Size *trip);
void loop_test(Builder *builder, OpenLoop *loop, Condition condition);

/* Each next value has a node of its carry's dtype, or is NULL if the carry stays as it is. */
void loop_close(Builder *builder, const OpenLoop *loop, const Edge *const *carries,
                const Edge *const *next, int count);

#endif
