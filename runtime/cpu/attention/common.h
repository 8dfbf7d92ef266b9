/* What the attention kernels share, for the instruction set of the file that includes them. */
#ifndef RUNTIME_CPU_ATTENTION_COMMON_H
#define RUNTIME_CPU_ATTENTION_COMMON_H

#include <float.h>

#include "runtime/cpu/attention/attention.h"
#include "runtime/cpu/micro/vector.h"

/* A block of 4 by BLOCK vectors of sums stays in registers, beside its operands. */
enum { BLOCK = LANES == 16 ? 4 : 3 };

/* Calls `function` with one more argument, `count`, as a constant from 1 to BLOCK. */
#define WITH_CONSTANT(count, function, ...)               \
    ((count) == 1      ? function(__VA_ARGS__, 1)         \
     : (count) == 2    ? function(__VA_ARGS__, 2)         \
     : (count) < BLOCK ? function(__VA_ARGS__, BLOCK - 1) \
                       : function(__VA_ARGS__, BLOCK))

SPECIALIZED Vector splat(float x) {
    return INTRINSIC(set1_ps)(x);
}

/* The larger of the two. If x is NaN, it returns `largest`. */
SPECIALIZED Vector raise_to(Vector largest, Vector x) {
    return INTRINSIC(max_ps)(x, largest);
}

/* a < b ? then : otherwise */
SPECIALIZED Vector where_less(Vector a, Vector b, Vector then, Vector otherwise) {
#ifdef __AVX512F__
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ), then, otherwise);
#else
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
#endif
}

SPECIALIZED Vector lane_numbers(void) {
    static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load(numbers);
}

SPECIALIZED float largest_lane(Vector x) {
#ifdef __AVX512F__
    return _mm512_reduce_max_ps(x);
#else
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_max_ss(two, _mm_movehdup_ps(two))[0];
#endif
}

/* Transposes each square of 4 x 4 that the four vectors hold. */
SPECIALIZED void transpose_quartets(Vector x[4]) {
    Vector low01 = INTRINSIC(unpacklo_ps)(x[0], x[1]), high01 = INTRINSIC(unpackhi_ps)(x[0], x[1]);
    Vector low23 = INTRINSIC(unpacklo_ps)(x[2], x[3]), high23 = INTRINSIC(unpackhi_ps)(x[2], x[3]);
    x[0] = INTRINSIC(shuffle_ps)(low01, low23, 0x44);
    x[1] = INTRINSIC(shuffle_ps)(low01, low23, 0xee);
    x[2] = INTRINSIC(shuffle_ps)(high01, high23, 0x44);
    x[3] = INTRINSIC(shuffle_ps)(high01, high23, 0xee);
}

/* ---- The softmax -------------------------------------------------------------------------- */

/* A hidden score is -inf even if it was NaN. */
SPECIALIZED Vector add_bias(Vector score, Vector bias) {
    return where_less(bias, splat(-FLT_MAX), bias, score + bias);
}

/* A query that has seen no key must have weights of 0, not NaN. */
SPECIALIZED Vector finite_or_zero(Vector largest) {
    return where_less(largest, splat(-FLT_MAX), splat(0), largest);
}

/* exp(x) for x <= 0, as 2^n times a minimax polynomial for 2^f, good to 2 ulp. It is 0 well before
 * it would be subnormal, since those are slow. */
SPECIALIZED Vector weight_of(Vector x) {
    static const float powers[] = {0.00132647273F, 0.00967151299F, 0.0555073358F,
                                   0.240222424F,   0.693147004F,   1};
    const Vector log2_e = splat(1.44269504F);
    const Vector rounder = splat(0x1.8p23F + 127); /* leaves n, biased, in the last bits */
    Vector rounded = multiply_add(x, log2_e, rounder);
    Vector f = multiply_add(x, log2_e, rounder - rounded), sum = splat(powers[0]);
    UNROLLED (i, COUNT_OF(powers) - 1)
        sum = multiply_add(sum, f, splat(powers[i + 1]));
    return where_less(x, splat(-80), splat(0), sum * (Vector)((Words)rounded << 23));
}

/* ---- Rows in memory ----------------------------------------------------------------------- */

static inline char *row_of(const Array *x, int64_t batch, int64_t head, int64_t place) {
    int64_t offset = batch * x->strides[AXIS_BATCH] + head * x->strides[AXIS_HEADS] +
                     place * x->strides[AXIS_LENGTH];
    return x->address ? x->address + offset * dtype_bytes(x->dtype) : NULL;
}

SPECIALIZED int64_t element_bytes(DType dtype) {
    return dtype == DT_F32 ? 4 : 2;
}

SPECIALIZED Vector load_at(const char *row, int64_t column, int64_t count, DType dtype) {
    return load_widened(row + column * element_bytes(dtype), count, dtype);
}

/* Pads the last vector with zeros. */
SPECIALIZED void widen_row(float *to, const char *row, int64_t length, DType dtype) {
    int64_t column = 0;
    for (; column + LANES <= length; column += LANES)
        store(to + column, load_at(row, column, LANES, dtype));
    if (column < length)
        store(to + column, load_at(row, column, length - column, dtype));
}

SPECIALIZED void store_at(char *row, int64_t column, int64_t count, DType dtype, Vector x) {
    void *to = row + column * element_bytes(dtype);
    if (dtype == DT_F32) {
        store_some(to, x, count);
    } else if (dtype == DT_BF16) {
        store_rounded(to, x, count);
    } else {
        Halves halves = INTRINSIC(cvtps_ph)(x, _MM_FROUND_TO_NEAREST_INT);
        if (count >= LANES)
            memcpy(to, &halves, sizeof halves);
        else
            memcpy(to, &halves, (size_t)count * sizeof(uint16_t));
    }
}

/* A total is 0 if the query saw no key, and otherwise at least 1. */
SPECIALIZED Vector normalize(Vector sums, Vector total, Vector reciprocal) {
    return where_less(total, splat(0.5F), splat(0), sums * reciprocal);
}

#endif
