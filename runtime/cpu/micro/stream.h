/* GEMMs of a few rows by a weight that is read once, in place, with software prefetching. */
#ifndef RUNTIME_CPU_MICRO_STREAM_H
#define RUNTIME_CPU_MICRO_STREAM_H

#include "runtime/cpu/micro/vector.h"

/* Adds the bias to `count` sums, and stores them. */
static void finish_sums(const StreamTile *tile, int64_t row, int64_t column, Vector sums,
                        int64_t count) {
    bool rounds = tile->result_dtype != DT_F32;
    if (tile->bias)
        sums += load_widened(tile->bias + column * (rounds ? 2 : 4), count, tile->result_dtype);
    store_result(tile->result, row * tile->result_stride + column, sums, count, rounds);
}

/* ---- A weight of [n, k] ------------------------------------------------------------------- */

/* Vectors run along k in both operands. So each element of the result has a vector of sums, whose
 * lanes are added up at the end. */

enum { DOT_ROWS = LANES / 2, DOT_COLUMNS = 3, PREFETCH_BYTES = 2048 };

typedef struct {
    int rows;
    DType dtype; /* of b */
    bool has_pairs;
} DotShape;

typedef struct {
    const char *rows[DOT_ROWS], *columns[DOT_COLUMNS]; /* the last is repeated if there are fewer */
    Vector sums[DOT_ROWS][DOT_COLUMNS];
} Dots;

/* A vector of words from element `first` on, of which `count` elements exist. */
SPECIALIZED Vector load_words(const char *line, int64_t first, int64_t count, DType dtype,
                              bool has_pairs) {
    const char *from = line + first * (dtype == DT_F32 ? 4 : 2);
    return has_pairs ? load_pairs(from, count) : load_widened(from, count, dtype);
}

SPECIALIZED void add_dots(Dots *dots, int64_t first, int64_t count, DotShape shape) {
    Vector right[DOT_COLUMNS];
    UNROLLED (i, DOT_COLUMNS)
        right[i] = load_words(dots->columns[i], first, count, shape.dtype, shape.has_pairs);
    UNROLLED (row, shape.rows) {
        Vector left = load_words(dots->rows[row], first, count, shape.has_pairs ? DT_BF16 : DT_F32,
                                 shape.has_pairs);
        __asm__("" : "+v"(left)); /* or it is loaded again for each column */
        UNROLLED (i, DOT_COLUMNS)
            dots->sums[row][i] =
                multiply_words(left, right[i], dots->sums[row][i], shape.has_pairs);
    }
}

/* It prefetches from `ahead` bytes into each column, which moves on by `pace` for each vector along
 * k, and goes on into the next block's columns. */
SPECIALIZED void dot_block(const StreamTile *tile, int64_t row, int64_t column, int64_t ahead,
                           int64_t pace, DotShape shape) {
    int64_t a_stride = tile->a.leading * (shape.has_pairs ? 2 : 4);
    int64_t b_stride = tile->b.leading * (shape.dtype == DT_F32 ? 4 : 2);
    int64_t length = tile->depth * (shape.dtype == DT_F32 ? 4 : 2);
    int64_t skipped = DOT_COLUMNS * b_stride - length;
    Dots dots;
    UNROLLED (i, DOT_COLUMNS)
        dots.columns[i] = tile->b.address + smaller(column + i, tile->columns - 1) * b_stride;
    UNROLLED (r, shape.rows) {
        dots.rows[r] = tile->a.address + smaller(row + r, tile->rows - 1) * a_stride;
        UNROLLED (i, DOT_COLUMNS)
            dots.sums[r][i] = (Vector){0};
    }
    int64_t step = (int64_t)LANES * (1 + shape.has_pairs), done = 0;
    for (; done + step <= tile->depth; done += step, ahead += pace) {
        UNROLLED (i, DOT_COLUMNS) {
            const char *line =
                tile->b.address + (column + i) * b_stride + ahead + (ahead < length ? 0 : skipped);
            if (tile->rows <= DOT_ROWS)
                __builtin_prefetch(line);
            else /* it would not last in L1 */
                __builtin_prefetch(line, 0, 2);
        }
        add_dots(&dots, done, step, shape);
    }
    if (done < tile->depth)
        add_dots(&dots, done, tile->depth - done, shape);

    __m128 totals[DOT_ROWS];
    UNROLLED (r, shape.rows) {
        __m128 parts[4] = {0};
        UNROLLED (i, DOT_COLUMNS)
            parts[i] = reduce_to_quartet(dots.sums[r][i]);
        totals[r] = _mm_hadd_ps(_mm_hadd_ps(parts[0], parts[1]), _mm_hadd_ps(parts[2], parts[3]));
    }
    for (int r = 0; r < smaller(shape.rows, tile->rows - row); r++)
        finish_sums(tile, row + r, column,
                    (Vector){totals[r][0], totals[r][1], totals[r][2], totals[r][3]},
                    smaller(tile->columns - column, DOT_COLUMNS));
}

SPECIALIZED void dot_as(const StreamTile *tile, DType dtype, bool has_pairs) {
    /* A single block of rows prefetches just ahead of itself. Several divide the next columns among
     * them. */
    int64_t bytes = dtype == DT_F32 ? 4 : 2, blocks = divide_up(tile->rows, DOT_ROWS);
    int64_t pace = divide_up((int64_t)LANES * (1 + has_pairs) * bytes, blocks);
    int64_t length = tile->depth * bytes, share = length / blocks;
    for (int64_t column = 0; column < tile->columns; column += DOT_COLUMNS) {
        int64_t ahead = blocks == 1 ? smaller(length, PREFETCH_BYTES) : length;
        for (int64_t row = 0; row < tile->rows; row += DOT_ROWS, ahead += share) {
            if (DOT_ROWS > 4 && tile->rows - row > 4)
                dot_block(tile, row, column, ahead, pace, (DotShape){DOT_ROWS, dtype, has_pairs});
            else if (tile->rows - row > 2)
                dot_block(tile, row, column, ahead, pace, (DotShape){4, dtype, has_pairs});
            else
                dot_block(tile, row, column, ahead, pace, (DotShape){2, dtype, has_pairs});
        }
    }
}

/* ---- A weight of [k, n] ------------------------------------------------------------------- */

/* Vectors run along n. A band of the weight's rows is read from end to end, and added to sums that
 * wait in memory. */

enum { BAND_DEPTH = 16, BAND_ROWS = 4, BAND_VECTORS = 2, BAND_COLUMNS = BAND_VECTORS * LANES };

typedef struct {
    _Alignas(Vector) float left[MAX_STREAMED_ROWS][BAND_DEPTH]; /* widened */
    float sums[MAX_STREAMED_COLUMNS / BAND_COLUMNS][MAX_STREAMED_ROWS][BAND_COLUMNS];
    const char *right;
    int64_t depth, stride; /* in bytes */
} Band;

SPECIALIZED void add_band(Band *band, int64_t row, int64_t column, int64_t count, DType dtype) {
    int64_t bytes = dtype == DT_F32 ? 4 : 2;
    const char *from = band->right + column * bytes;
    Vector sums[BAND_ROWS][BAND_VECTORS] = {0};
    for (int64_t k = 0; k < band->depth; k++, from += band->stride) {
        UNROLLED (i, BAND_VECTORS) {
            __builtin_prefetch(from + BAND_DEPTH * band->stride + i * LANES * bytes, 0, 2);
            Vector right =
                load_widened(from + i * LANES * bytes, larger(count - i * LANES, 0), dtype);
            UNROLLED (r, BAND_ROWS)
                sums[r][i] = multiply_add(broadcast(&band->left[row + r][k]), right, sums[r][i]);
        }
    }
    UNROLLED (r, BAND_ROWS) {
        float *totals = band->sums[column / BAND_COLUMNS][row + r];
        UNROLLED (i, BAND_VECTORS)
            store(totals + i * LANES, load(totals + i * LANES) + sums[r][i]);
    }
}

SPECIALIZED void add_bands(const StreamTile *tile, Band *band, DType dtype) {
    int64_t a_bytes = dtype_bytes(tile->a.dtype);
    band->stride = tile->b.leading * dtype_bytes(dtype);
    for (int64_t done = 0; done < tile->depth; done += BAND_DEPTH) {
        band->depth = smaller(BAND_DEPTH, tile->depth - done);
        band->right = tile->b.address + done * band->stride;
        for (int64_t row = 0; row < tile->rows; row++)
            for (int64_t i = 0; i < band->depth; i += LANES)
                store(&band->left[row][i],
                      load_widened(tile->a.address + (row * tile->a.leading + done + i) * a_bytes,
                                   band->depth - i, tile->a.dtype));
        for (int64_t column = 0; column < tile->columns; column += BAND_COLUMNS) {
            for (int64_t row = 0; row < tile->rows; row += BAND_ROWS) {
                if (column + BAND_COLUMNS <= tile->columns)
                    add_band(band, row, column, BAND_COLUMNS, dtype);
                else
                    add_band(band, row, column, tile->columns - column, dtype);
            }
        }
    }
}

static void stream_rows(const StreamTile *tile) {
    Band band;
    memset(band.left, 0, sizeof band.left);
    memset(band.sums, 0, (size_t)divide_up(tile->columns, BAND_COLUMNS) * sizeof *band.sums);
    if (tile->b.dtype == DT_F32)
        add_bands(tile, &band, DT_F32);
    else if (tile->b.dtype == DT_F16)
        add_bands(tile, &band, DT_F16);
    else
        add_bands(tile, &band, DT_BF16);
    for (int64_t row = 0; row < tile->rows; row++)
        for (int64_t i = 0; i < tile->columns; i += LANES)
            finish_sums(tile, row, i, load(&band.sums[i / BAND_COLUMNS][row][i % BAND_COLUMNS]),
                        tile->columns - i);
}

static void stream(const StreamTile *tile) {
    if (!tile->b.transposed)
        stream_rows(tile);
    else if (tile->b.dtype == DT_F32)
        dot_as(tile, DT_F32, false);
    else if (tile->b.dtype == DT_F16)
        dot_as(tile, DT_F16, false);
#ifdef __AVX512BF16__
    else if (tile->a.dtype == DT_BF16)
        dot_as(tile, DT_BF16, true);
#endif
    else
        dot_as(tile, DT_BF16, false);
}

#endif
