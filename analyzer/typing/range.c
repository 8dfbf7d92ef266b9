#include "analyzer/typing/range.h"

#include <math.h>

Range range_unknown(void) {
    return (Range){{-INFINITY, INFINITY}};
}

Range range_between(double low, double high, bool is_whole, const Site *source) {
    return (Range){{low, high}, source, {low, high}, is_whole};
}

Range range_of_constant(double value, const Site *source) {
    if (!isfinite(value))
        return range_unknown();
    /* Zero is a multiple of anything. */
    double step = value == 0 ? INFINITY : value == floor(value) ? fabs(value) : 0;
    return (Range){{value, value}, source, {value, value}, step, fabs(value)};
}

Range range_of_size(const Size *size, const Site *source) {
    if (size_is_constant(size))
        return range_of_constant((double)size->constant, source);
    SizeRange range = size_range(size);
    return range_between(range.low == INT64_MIN ? -INFINITY : (double)range.low,
                         range.high == INT64_MAX ? INFINITY : (double)range.high, true, source);
}

Range range_of_dtype(DType dtype, const Site *source) {
    const DTypeTraits *traits = dtype_traits(dtype);
    if (dtype != DT_BOOL && !dtype_is_integer(dtype))
        return range_unknown();
    return range_between(traits->lowest, traits->highest, true, traits->bytes <= 2 ? source : NULL);
}

Interval interval_hull(Interval a, Interval b) {
    return (Interval){fmin(a.low, b.low), fmax(a.high, b.high)};
}

double interval_magnitude(Interval interval) {
    return fmax(fabs(interval.low), fabs(interval.high));
}

double common_step(double a, double b) {
    if (a == 0 || b == 0 || isinf(a) || isinf(b))
        return fmin(a, b);
    while (b != 0) {
        double rest = fmod(a, b);
        a = b;
        b = rest;
    }
    return a;
}

Range range_either(Range a, Range b) {
    bool takes_b =
        !a.source || (b.source && interval_magnitude(b.reach) > interval_magnitude(a.reach));
    Range either = takes_b ? b : a;
    either.bounds = interval_hull(a.bounds, b.bounds);
    if (!a.source || !b.source)
        return either;
    either.reach = interval_hull(a.reach, b.reach);
    either.step = common_step(a.step, b.step);
    either.smallest = a.smallest != 0 && b.smallest != 0 ? fmin(a.smallest, b.smallest)
                                                         : fmax(a.smallest, b.smallest);
    either.by_position = a.by_position || b.by_position;
    return either;
}

Range range_without_reach(Range range) {
    return (Range){range.bounds};
}

bool range_within(Range inner, Range outer) {
    bool is_open = isinf(outer.bounds.low) && isinf(outer.bounds.high);
    return is_open ? !outer.source
                   : inner.bounds.low >= outer.bounds.low && inner.bounds.high <= outer.bounds.high;
}

bool range_is_constant(Range range) {
    return range.bounds.low == range.bounds.high;
}
