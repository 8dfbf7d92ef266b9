/* An update that is too small for the dtype that holds its result, and so rounds away.
 *
 *     step        w - 1e-4 * g                lost if it is under half the spacing at w's size
 *     decay       w *= 1 - 1e-4               lost at any size
 *     average     0.999 * a + 0.001 * x       lost unless x is far from a
 *     sum         total + x, 1,000 times      lost once the total is 2^precision terms large
 *     count       state + 1, in every run     likewise
 *
 * A product by a constant remembers its factor. A sum or a lerp of such products is recognised as
 * one of these, and its result carries that Update through views and casts. It is kept once it
 * has been rounded to the narrow dtype and replaces the old value. Any other op drops it, as the
 * noise of stochastic rounding does.
 *
 * Updates are judged when the graph is complete, because later ops can excuse one. Kahan summation
 * subtracts the old value from the new, a master copy is updated again in its wide dtype, and a
 * warm-up takes larger steps on the same line. */
#ifndef ANALYZER_WARNINGS_UPDATES_H
#define ANALYZER_WARNINGS_UPDATES_H

#include "analyzer/warnings/stored.h"

typedef enum { UPDATE_STEP, UPDATE_DECAY, UPDATE_AVERAGE, UPDATE_SUM, UPDATE_COUNT } UpdateKind;

typedef struct Update {
    UpdateKind kind;
    const Site *site;
    const Edge *old; /* the value that it replaces */
    DType dtype;     /* that holds that value */
    double amount;   /* the step, decay or increment; the new value's weight; or how many terms */

    const Edge *result; /* NULL for an optimizer's step, which has no op */
    bool is_of_squares; /* of an average */
    bool is_of_weights; /* of an average: its term is a parameter, or it is `a -= w * (a - x)` */
    bool is_excused;
    double skipped; /* of a sum: the iterations that a tracer left out after it */

    /* Of an optimizer's step. */
    double lr;
    const Site *constructor; /* or NULL */
} Update;

/* Has the update judged when the graph is complete. */
void updates_keep(Builder *builder, Update *update);

/* The value is an output or a state, and so may replace a stored tensor. */
void updates_write_back(Builder *builder, const Edge *value);

/* The same, for the next value of a loop that makes `trips` trips, or 0 if that is not known. */
void updates_carry(Builder *builder, const Edge *carry, const Edge *next, double trips);

/* lost_updates.c: warns of the kept updates that are lost, once for each place. */
void updates_judge(Builder *builder);

#endif
