/* The instruction adds two products into each f32 lane, so both factors are taken in pairs along k.
 * A panel of b is laid out as [pair][column], and rows of a go past it, six at a time. */
#include "runtime/cpu_bf16.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <stdlib.h>
#include <string.h>

#define AVX512 __attribute__((target("avx512f,avx512bw,avx512bf16")))

enum {
    LANES = 16,
    VECTORS = 4, /* across a panel; with ROWS, that takes 24 of the 32 registers for sums */
    ROWS = 6,
    PANEL_COLUMNS = VECTORS * LANES,
    PANEL_DEPTH = 1536,
};

typedef struct {
    __m512i pairs[PANEL_DEPTH / 2][VECTORS];
    uint16_t rows[ROWS][PANEL_DEPTH]; /* of a, where they cannot be read as they lie */
} Scratch;

_Static_assert(sizeof(Scratch) <= BF16_SCRATCH_BYTES, "the scratch is large enough");

bool cpu_has_bf16_products(void) {
    const char *off = secure_getenv("DTYPEC_NO_AVX512_BF16");
    return !(off && *off) && __builtin_cpu_supports("avx512bf16") &&
           __builtin_cpu_supports("avx512bw");
}

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static uint32_t first_bits(int64_t count) {
    return count <= 0 ? 0 : count >= 32 ? UINT32_MAX : (1U << count) - 1;
}

/* Up to 32 elements from `offset` on, and zeros after them. */
AVX512 static __m512i load_some(const uint16_t *b, int64_t offset, int64_t count) {
    return count > 0 ? _mm512_maskz_loadu_epi16(first_bits(count), b + offset)
                     : _mm512_setzero_si512();
}

/* b[k, n]: two rows are interleaved. */
AVX512 static void pack_rows(Scratch *scratch, const uint16_t *b, int64_t leading, int64_t n,
                             int64_t k) {
    const __m512i places = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m512i low = _mm512_add_epi32(_mm512_mullo_epi32(places, _mm512_set1_epi32(0x10001)),
                                         _mm512_set1_epi32(32 << 16));
    const __m512i high = _mm512_add_epi16(low, _mm512_set1_epi16(LANES));
    for (int64_t row = 0; row < k; row += 2) {
        for (int64_t i = 0; i < VECTORS; i += 2) {
            int64_t offset = row * leading + i * LANES, count = n - i * LANES;
            __m512i even = load_some(b, offset, count);
            __m512i odd = load_some(b, offset + leading, row + 1 < k ? count : 0);
            scratch->pairs[row / 2][i] = _mm512_permutex2var_epi16(even, low, odd);
            scratch->pairs[row / 2][i + 1] = _mm512_permutex2var_epi16(even, high, odd);
        }
    }
}

/* Four perfect shuffles of the sixteen vectors. */
AVX512 static void transpose_square(__m512i *square) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(LANES / 2));
    for (int round = 0; round < 4; round++) {
        __m512i shuffled[LANES];
        for (ptrdiff_t i = 0; i < LANES / 2; i++) {
            shuffled[2 * i] = _mm512_permutex2var_epi32(square[i], low, square[i + LANES / 2]);
            shuffled[2 * i + 1] = _mm512_permutex2var_epi32(square[i], high, square[i + LANES / 2]);
        }
        for (int i = 0; i < LANES; i++)
            square[i] = shuffled[i];
    }
}

/* b[n, k], as a linear layer has it: the pairs are there already, and are transposed. */
AVX512 static void pack_columns(Scratch *scratch, const uint16_t *b, int64_t leading, int64_t n,
                                int64_t k) {
    for (int64_t vector = 0; vector * LANES < n; vector++) {
        for (int64_t pair = 0; 2 * pair < k; pair += LANES) {
            __m512i square[LANES];
            for (int64_t i = 0, column = vector * LANES; i < LANES; i++, column++)
                square[i] =
                    load_some(b, column * leading + 2 * pair, column < n ? k - 2 * pair : 0);
            transpose_square(square);
            for (int i = 0; i < LANES; i++)
                scratch->pairs[pair + i][vector] = square[i];
        }
    }
}

/* Some rows of a, by the panel. */
typedef struct {
    const uint16_t *rows[ROWS]; /* the first is repeated where there are fewer */
    int64_t m, n, pairs;
    float *result;
    int64_t result_stride;
    bool adds;
} Block;

AVX512 __attribute__((always_inline)) static inline void
multiply_vectors(const Scratch *scratch, const Block *block, int vectors) {
    __m512 sums[ROWS][VECTORS] = {0};
    for (int64_t pair = 0; pair < block->pairs; pair++) {
#pragma GCC unroll 6
        for (int row = 0; row < ROWS; row++) {
            int32_t both;
            memcpy(&both, block->rows[row] + 2 * pair, sizeof both);
#pragma GCC unroll 4
            for (int i = 0; i < vectors; i++)
                sums[row][i] = _mm512_dpbf16_ps(sums[row][i], (__m512bh)_mm512_set1_epi32(both),
                                                (__m512bh)scratch->pairs[pair][i]);
        }
    }
#pragma GCC unroll 6
    for (int row = 0; row < ROWS; row++) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < vectors; i++) {
            if (row >= block->m || i * LANES >= block->n)
                continue;
            __mmask16 inside = (__mmask16)first_bits(block->n - i * LANES);
            float *place = block->result + row * block->result_stride + i * LANES;
            __m512 before = _mm512_maskz_loadu_ps(block->adds ? inside : 0, place);
            _mm512_mask_storeu_ps(place, inside, _mm512_add_ps(before, sums[row][i]));
        }
    }
}

AVX512 static void multiply_block(const Scratch *scratch, const Block *block) {
    if (block->n <= PANEL_COLUMNS / 2)
        multiply_vectors(scratch, block, VECTORS / 2);
    else
        multiply_vectors(scratch, block, VECTORS);
}

/* `depth` elements of a row of a, side by side, and followed by a 0 if they are odd in number. */
static const uint16_t *find_row(const Factor *a, int64_t row, int64_t first, int64_t depth,
                                uint16_t *spare) {
    const uint16_t *elements = (const uint16_t *)a->address;
    int64_t stride = a->transposed ? a->leading : 1;
    elements += first * stride + row * (a->transposed ? 1 : a->leading);
    if (stride == 1 && depth % 2 == 0)
        return elements;
    for (int64_t i = 0; i < depth + depth % 2; i++)
        spare[i] = i < depth ? elements[i * stride] : 0;
    return spare;
}

void cpu_bf16_multiply(int64_t m, int64_t n, int64_t k, const Factor *a, const Factor *b,
                       float *result, int64_t result_stride, void *scratch) {
    Scratch *room = scratch;
    const uint16_t *weights = (const uint16_t *)b->address;
    for (int64_t column = 0; column < n; column += PANEL_COLUMNS) {
        for (int64_t done = 0; done < k; done += PANEL_DEPTH) {
            int64_t width = smaller(n - column, PANEL_COLUMNS),
                    depth = smaller(k - done, PANEL_DEPTH);
            if (b->transposed)
                pack_columns(room, weights + column * b->leading + done, b->leading, width, depth);
            else
                pack_rows(room, weights + done * b->leading + column, b->leading, width, depth);

            Block block = {.n = width,
                           .pairs = (depth + 1) / 2,
                           .result_stride = result_stride,
                           .adds = done > 0};
            for (int64_t row = 0; row < m; row += ROWS) {
                block.m = smaller(m - row, ROWS);
                block.result = result + row * result_stride + column;
                for (int i = 0; i < ROWS; i++)
                    block.rows[i] = i < block.m ? find_row(a, row + i, done, depth, room->rows[i])
                                                : block.rows[0];
                multiply_block(room, &block);
            }
        }
    }
}

#else

bool cpu_has_bf16_products(void) {
    return false;
}

#endif
