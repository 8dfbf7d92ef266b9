/* Helpers for generated attention masks, on every device. The code for a mask NAME defines:
 *
 *   f32 NAME_at(arguments, batch, head, query, key)           the bias of one score
 *   Range NAME_over(arguments, batch, heads, queries, keys)   its "cover", over ranges of them
 *
 * The second is the first in interval arithmetic. A cover is [1, 1] if every score of the tile is
 * visible with no bias, [0, 0] if all are hidden, and [0, 1] if it may be anything else. For `key
 * <= query`, keys [64, 127] and queries [0, 63] give [0, 0]. */
#ifndef MASK_H
#define MASK_H

/* These two must match runtime/attention.h. */
typedef struct {
    const void *tensors[5];
    i64 sizes[16];
} MaskArguments;

/* An inclusive interval. A float is represented by its cover, with 0 for -inf and 1 for a bias of
 * 0, so that it combines as a boolean mask does. */
typedef struct {
    i64 low, high;
} Range;

FUNCTION Range range(i64 low, i64 high) {
    Range made = {low, high};
    return made;
}

#define ANY_INTEGER range(-0x7fffffffffffffff - 1, 0x7fffffffffffffff)

FUNCTION int lies_within(Range a, i64 low, i64 high) {
    return a.low >= low && a.high <= high;
}

/* Whether it is too small for a sum to wrap round. */
FUNCTION int is_moderate(Range a) {
    return lies_within(a, -((i64)1 << 61), (i64)1 << 61);
}

FUNCTION Range range_as_i32(Range a) {
    return lies_within(a, -0x7fffffff, 0x7fffffff) ? a : ANY_INTEGER;
}

FUNCTION Range range_add(Range a, Range b) {
    return is_moderate(a) && is_moderate(b) ? range(a.low + b.low, a.high + b.high) : ANY_INTEGER;
}

FUNCTION Range range_sub(Range a, Range b) {
    return is_moderate(a) && is_moderate(b) ? range(a.low - b.high, a.high - b.low) : ANY_INTEGER;
}

FUNCTION Range range_abs(Range a) {
    if (a.low >= 0 || !is_moderate(a))
        return a.low >= 0 ? a : ANY_INTEGER;
    return range(a.high < 0 ? -a.high : 0, -a.low > a.high ? -a.low : a.high);
}

FUNCTION Range range_lt(Range a, Range b) {
    return range(a.high < b.low, a.low < b.high);
}

FUNCTION Range range_le(Range a, Range b) {
    return range(a.high <= b.low, a.low <= b.high);
}

FUNCTION Range range_gt(Range a, Range b) {
    return range_lt(b, a);
}

FUNCTION Range range_ge(Range a, Range b) {
    return range_le(b, a);
}

FUNCTION Range range_and(Range a, Range b) {
    int are_truths = lies_within(a, 0, 1) && lies_within(b, 0, 1);
    return are_truths ? range(a.low & b.low, a.high & b.high) : ANY_INTEGER;
}

FUNCTION Range range_or(Range a, Range b) {
    int are_truths = lies_within(a, 0, 1) && lies_within(b, 0, 1);
    return are_truths ? range(a.low | b.low, a.high | b.high) : ANY_INTEGER;
}

FUNCTION Range range_eq(Range a, Range b) {
    return range_and(range_le(a, b), range_ge(a, b));
}

FUNCTION Range range_ne(Range a, Range b) {
    return range_or(range_lt(a, b), range_gt(a, b));
}

FUNCTION Range range_where(Range condition, Range a, Range b) {
    if (condition.low == condition.high)
        return condition.low ? a : b;
    return range(a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high);
}

/* A value that depends only on the key, as a padding mask does, is read for each key of the tile.
 * On CUDA the lanes of a warp share that work, so they must all call together. */
#ifdef __CUDACC__
#define FOR_EACH_KEY(at, keys)                                                                \
    _Pragma("unroll 1") for (u32 at = (u32)keys.low + threadIdx.x % 32; at <= (u32)keys.high; \
                             at += 32)
#define FOR_ALL_KEYS(holds) __all_sync(~0u, holds)
#else
#define FOR_EACH_KEY(at, keys) for (i64 at = keys.low; at <= keys.high; at++)
#define FOR_ALL_KEYS(holds) (holds)
#endif

FUNCTION Range range_of_keys(int all_zero, int all_one, Range otherwise) {
    return FOR_ALL_KEYS(all_one) ? range(1, 1) : FOR_ALL_KEYS(all_zero) ? range(0, 0) : otherwise;
}

/* The CPU's entry to a mask. It returns the exact cover of a tile, and unless that is [0, 0] or
 * [1, 1] it has put the biases in rows of `pitch`. */
#define MASK_FILLER(name)                                                                  \
    Range name(const MaskArguments *given, i64 batch, i64 head, Range queries, Range keys, \
               f32 *__restrict biases, i64 pitch) {                                        \
        const MaskArguments arguments = *given;                                            \
        Range cover = name##_over(&arguments, batch, range(head, head), queries, keys);    \
        if (cover.low == cover.high)                                                       \
            return cover;                                                                  \
        u32 unlike_hidden = 0, unlike_zero = 0;                                            \
        for (i64 query = queries.low; query <= queries.high; query++, biases += pitch) {   \
            _Pragma("clang loop interleave_count(1)") for (i64 key = keys.low;             \
                                                           key < keys.high + 1; key++) {   \
                f32 bias = biases[key - keys.low] =                                        \
                    name##_at(&arguments, batch, head, query, key);                        \
                unlike_hidden |= bits_of(bias) ^ bits_of(-INFINITY);                       \
                unlike_zero |= bits_of(bias);                                              \
            }                                                                              \
        }                                                                                  \
        return range(!unlike_zero, unlike_hidden != 0);                                    \
    }

#endif
