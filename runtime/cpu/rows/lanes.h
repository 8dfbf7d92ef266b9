/* Eight elements of f16, bf16 or f32 at a time, as floats. For files that are compiled for AVX2.
 * Scans, top-k and scatters wait for memory or for branches, so AVX-512 runs the same code. */
#ifndef RUNTIME_CPU_ROWS_LANES_H
#define RUNTIME_CPU_ROWS_LANES_H

#include <immintrin.h>
#include <string.h>

#include "graph/dtype.h"

enum { LANES = 8 };

/* For a function whose dtype is a constant wherever it is called. */
#define SPECIALIZED static inline __attribute__((always_inline))

/* Calls function(dtype, ...) with the dtype as a constant. */
#define BY_DTYPE(function, dtype, ...)                     \
    ((dtype) == DT_F32    ? function(DT_F32, __VA_ARGS__)  \
     : (dtype) == DT_BF16 ? function(DT_BF16, __VA_ARGS__) \
                          : function(DT_F16, __VA_ARGS__))

SPECIALIZED int64_t lane_bytes(DType dtype) {
    return dtype == DT_F32 ? 4 : 2;
}

SPECIALIZED __m256 load_lanes(DType dtype, const char *from) {
    if (dtype == DT_F32)
        return _mm256_loadu_ps((const float *)from);
    __m128i halves = _mm_loadu_si128((const __m128i_u *)from);
    if (dtype == DT_F16)
        return _mm256_cvtph_ps(halves);
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
}

static inline __m128i round_to_bf16(__m256 x) {
    __m256i bits = _mm256_castps_si256(x);
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    bits = _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff)));
    __m256i is_nan = _mm256_castps_si256(_mm256_cmp_ps(x, x, _CMP_UNORD_Q));
    bits = _mm256_blendv_epi8(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(0x7fc0), is_nan);
    return _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1));
}

SPECIALIZED __m128i round_to_halves(DType dtype, __m256 x) {
    return dtype == DT_F16 ? _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT) : round_to_bf16(x);
}

SPECIALIZED void store_lanes(DType dtype, char *to, __m256 x) {
    if (dtype == DT_F32)
        _mm256_storeu_ps((float *)to, x);
    else
        _mm_storeu_si128((__m128i_u *)to, round_to_halves(dtype, x));
}

/* Past the cache, to an aligned address. A fence must follow before another thread reads it. */
SPECIALIZED void stream_lanes(DType dtype, char *to, __m256 x) {
    if (dtype == DT_F32)
        _mm256_stream_ps((float *)to, x);
    else
        _mm_stream_si128((__m128i *)to, round_to_halves(dtype, x));
}

/* These touch only the first `count` elements, if that is below LANES. The other lanes are 0. */
SPECIALIZED __m256 load_some(DType dtype, const char *from, int64_t count) {
    if (count >= LANES)
        return load_lanes(dtype, from);
    char padded[sizeof(__m256)] = {0};
    memcpy(padded, from, (size_t)(count * lane_bytes(dtype)));
    return load_lanes(dtype, padded);
}

SPECIALIZED void store_some(DType dtype, char *to, __m256 x, int64_t count) {
    char padded[sizeof(__m256)];
    if (count >= LANES) {
        store_lanes(dtype, to, x);
        return;
    }
    store_lanes(dtype, padded, x);
    memcpy(to, padded, (size_t)(count * lane_bytes(dtype)));
}

#endif
