/* What is known of a tensor's values.
 *
 * A range has two intervals. The bounds are an over-approximation: no value lies outside them, so
 * they can prove that an op is safe. The reach is what the model itself says may occur, as
 * arange(4096) reaches 4095, and only the reach can cause a warning. For example, softmax has the
 * bounds [0, 1] and no reach, so a long sum of its values gets no warning of overflow. */
#ifndef ANALYZER_TYPING_RANGE_H
#define ANALYZER_TYPING_RANGE_H

#include "analyzer/finding.h"

/* Inclusive. An infinite end is unknown. */
typedef struct {
    double low, high;
} Interval;

typedef struct {
    Interval bounds;
    const Site *source; /* of the reach. If it is NULL, there is none */
    Interval reach;
    double step;      /* the values are integers, and multiples of this; or 0 */
    double smallest;  /* the least magnitude other than 0, of constants; or 0 */
    bool by_position; /* only some elements reach the ends, as in an arange */
} Range;

Range range_unknown(void);
Range range_of_constant(double value, const Site *source);
Range range_of_size(const Size *size, const Site *source);
Range range_between(double low, double high, bool is_whole, const Site *source);

/* All that the dtype holds. That counts as reach for bool, and integers of 8 and 16 bits. */
Range range_of_dtype(DType dtype, const Site *source);

Range range_either(Range a, Range b); /* of a value that is one of the two */
Range range_without_reach(Range range);
bool range_within(Range inner, Range outer);
bool range_is_constant(Range range);

Interval interval_hull(Interval a, Interval b);
double interval_magnitude(Interval interval);
double common_step(double a, double b);

#endif
