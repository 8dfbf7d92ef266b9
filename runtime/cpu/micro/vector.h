/* Vectors of f32 for the instruction set that the including file is compiled for. */
#ifndef RUNTIME_CPU_MICRO_VECTOR_H
#define RUNTIME_CPU_MICRO_VECTOR_H

#include <immintrin.h>
#include <string.h>

#include "base/integer.h"
#include "runtime/cpu/micro/microkernels.h"

/* A loop from 0 to a constant, unrolled so that the arrays that it indexes stay in registers. */
#define UNROLLED(index, count)                                                                     \
    _Pragma("GCC unroll 32") for (int64_t index = 0, index##_end = (count); (index) < index##_end; \
                                  (index)++)

/* A `count` says how many lanes are in memory: from 0 to LANES, or more for all of them. The rest
 * are read as 0, and not written. */

#ifdef __AVX512F__

enum { LANES = 16, PANEL_VECTORS = 4 };
typedef __m512 Vector;
typedef uint32_t Words __attribute__((vector_size(64))); /* its bits */
typedef __m256i Halves;
#define INTRINSIC(name) _mm512_##name

SPECIALIZED __mmask16 first_lanes(int64_t count) {
    return (__mmask16)((1U << smaller(count, LANES)) - 1);
}

SPECIALIZED Vector load_some(const float *from, int64_t count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

SPECIALIZED void store_some(float *to, Vector x, int64_t count) {
    _mm512_mask_storeu_ps(to, first_lanes(count), x);
}

SPECIALIZED Halves load_halves(const uint16_t *from, int64_t count) {
    return _mm256_maskz_loadu_epi16(first_lanes(count), from);
}

/* Lane i of the result is lane places[i] of x. */
SPECIALIZED Vector permute(Vector x, Words places) {
    return _mm512_permutexvar_ps((__m512i)places, x);
}

/* Four floats from each of four lines, which lie `step` bytes apart. */
SPECIALIZED Vector load_quartets(const char *from, int64_t step) {
    Vector x = _mm512_castps128_ps512(_mm_loadu_ps((const float *)from));
    x = _mm512_mask_broadcast_f32x4(x, 0x00f0, _mm_loadu_ps((const float *)(from + step)));
    x = _mm512_mask_broadcast_f32x4(x, 0x0f00, _mm_loadu_ps((const float *)(from + 2 * step)));
    return _mm512_mask_broadcast_f32x4(x, 0xf000, _mm_loadu_ps((const float *)(from + 3 * step)));
}

SPECIALIZED __m128 reduce_to_quartet(Vector x) {
    __m256 half = _mm512_castps512_ps256(x) + _mm512_extractf32x8_ps(x, 1);
    return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
}

#else

enum { LANES = 8, PANEL_VECTORS = 2 };
typedef __m256 Vector;
typedef uint32_t Words __attribute__((vector_size(32)));
typedef __m128i Halves;
#define INTRINSIC(name) _mm256_##name

SPECIALIZED __m256i first_lanes(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

SPECIALIZED Vector load_some(const float *from, int64_t count) {
    return count >= LANES ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, first_lanes(count));
}

SPECIALIZED void store_some(float *to, Vector x, int64_t count) {
    if (count >= LANES)
        _mm256_storeu_ps(to, x);
    else
        _mm256_maskstore_ps(to, first_lanes(count), x);
}

SPECIALIZED Halves load_halves(const uint16_t *from, int64_t count) {
    if (count >= LANES)
        return _mm_loadu_si128((const Halves *)from);
    Halves some = {0};
    memcpy(&some, from, (size_t)count * sizeof *from);
    return some;
}

SPECIALIZED Vector permute(Vector x, Words places) {
    return _mm256_permutevar8x32_ps(x, (__m256i)places);
}

SPECIALIZED Vector load_quartets(const char *from, int64_t step) {
    return _mm256_loadu2_m128((const float *)(from + step), (const float *)from);
}

SPECIALIZED __m128 reduce_to_quartet(Vector x) {
    return _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
}

#endif

enum { PANEL_COLUMNS = PANEL_VECTORS * LANES };

SPECIALIZED Vector load(const float *from) {
    return INTRINSIC(loadu_ps)(from);
}

SPECIALIZED void store(float *to, Vector x) {
    INTRINSIC(storeu_ps)(to, x);
}

/* The four bytes at `from`, in every lane. */
SPECIALIZED Vector broadcast(const void *from) {
    float word;
    memcpy(&word, from, sizeof word);
    return INTRINSIC(set1_ps)(word);
}

SPECIALIZED Vector multiply_add(Vector a, Vector b, Vector sum) {
    return INTRINSIC(fmadd_ps)(a, b, sum);
}

/* Each lane of a and b is an f32 or, with AVX512-BF16 alone, a pair of bf16. */
SPECIALIZED Vector multiply_words(Vector a, Vector b, Vector sum, bool are_pairs) {
#ifdef __AVX512BF16__
    if (are_pairs)
        return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#endif
    (void)are_pairs;
    return multiply_add(a, b, sum);
}

/* Here `count` is of bf16, two to a lane. */
SPECIALIZED Vector load_pairs(const void *from, int64_t count) {
    count = smaller(count, (int64_t)2 * LANES);
#ifdef __AVX512F__
    return (Vector)_mm512_maskz_loadu_epi16((__mmask32)((1ULL << count) - 1), from);
#else
    Vector words = {0};
    memcpy(&words, from, (size_t)count * 2);
    return words;
#endif
}

/* From f32, bf16 or f16. */
SPECIALIZED Vector load_widened(const void *from, int64_t count, DType dtype) {
    if (dtype == DT_F32)
        return load_some(from, count);
    Halves halves = load_halves(from, count);
    if (dtype == DT_F16)
        return INTRINSIC(cvtph_ps)(halves);
    return (Vector)((Words)INTRINSIC(cvtepu16_epi32)(halves) << 16);
}

/* To the nearest bf16, ties to even. The instruction for this would take a subnormal for 0. */
SPECIALIZED void store_rounded(uint16_t *to, Vector x, int64_t count) {
    Words bits = (Words)x, is_nan = (bits & 0x7fffffff) > 0x7f800000;
    Words rounded = bits + 0x7fff + (bits >> 16 & 1);
    rounded = ((rounded & ~is_nan) | ((bits | 1 << 22) & is_nan)) >> 16;
#ifdef __AVX512F__
    _mm256_mask_storeu_epi16(to, first_lanes(count), _mm512_cvtepi32_epi16((__m512i)rounded));
#else
    for (int i = 0; i < smaller(count, LANES); i++)
        to[i] = (uint16_t)rounded[i];
#endif
}

/* To f32 or, with AVX512-BF16 alone, to the nearest bf16. This uses that instruction, for
 * sums of pairs, which have lost their subnormals already. */
SPECIALIZED void store_result(char *result, int64_t place, Vector x, int64_t count, bool rounds) {
#ifdef __AVX512BF16__
    if (rounds) {
        _mm256_mask_storeu_epi16((uint16_t *)result + place, first_lanes(count),
                                 (__m256i)_mm512_cvtneps_pbh(x));
        return;
    }
#endif
    (void)rounds;
    store_some((float *)result + place, x, count);
}

#endif
