/* The micro-kernels of convolutions' gradients. All are in f32. */
#ifndef RUNTIME_CPU_MICRO_GRADIENTS_H
#define RUNTIME_CPU_MICRO_GRADIENTS_H

#include "runtime/cpu/micro/multiply.h"

/* ---- Products whose rows are given by pointers -------------------------------------------- */

SPECIALIZED void scatter_rows(const ScatteredTile *tile, int64_t first, MicroShape shape) {
    const char *left[MICRO_ROWS];
    Sums sums;
    UNROLLED (row, shape.rows) {
        left[row] = (const char *)tile->left[first + row];
        UNROLLED (i, shape.vectors)
            sums[row][i] = (Vector){0};
    }
    const float *panel = tile->panel;
    int64_t word = 0, step = tile->word_stride, end = tile->words * step;
    do {
        add_word(sums, left, word, panel, shape);
        panel += (int64_t)shape.vectors * LANES;
    } while ((word += step) < end);

    int64_t last = tile->columns - (int64_t)(shape.vectors - 1) * LANES;
    bool adds = tile->adds;
    UNROLLED (row, shape.rows) {
        float *result = tile->results[first + row] + tile->first_column;
        UNROLLED (i, shape.vectors) {
            int64_t count = i + 1 < shape.vectors ? LANES : last;
            if (adds)
                sums[row][i] += load_some(result + i * LANES, count);
            store_some(result + i * LANES, sums[row][i], count);
        }
    }
}

SPECIALIZED void scatter_panel(const ScatteredTile *tile, int vectors) {
    int64_t row = 0;
    for (; tile->rows - row >= MICRO_ROWS && tile->rows - row != 8; row += MICRO_ROWS)
        scatter_rows(tile, row, (MicroShape){MICRO_ROWS, vectors});
    for (; tile->rows - row >= 4; row += 4)
        scatter_rows(tile, row, (MicroShape){4, vectors});
    for (; tile->rows - row >= 2; row += 2)
        scatter_rows(tile, row, (MicroShape){2, vectors});
    if (row < tile->rows)
        scatter_rows(tile, row, (MicroShape){1, vectors});
}

static void multiply_scattered(const ScatteredTile *tile) {
    switch (divide_up(tile->columns, LANES)) {
    case 1: scatter_panel(tile, 1); break;
#ifdef __AVX512F__
    case 2: scatter_panel(tile, 2); break;
    case 3: scatter_panel(tile, 3); break;
#endif
    default: scatter_panel(tile, PANEL_VECTORS);
    }
}

/* ---- Depthwise ---------------------------------------------------------------------------- */

/* The last vector has `count` channels. */
SPECIALIZED void add_vector_products(const PixelProducts *run, int64_t channel, int vectors,
                                     int64_t count) {
    Vector sums[4];
    UNROLLED (i, vectors)
        sums[i] = (Vector){0};
    const float *a = run->a + channel, *b = run->b + channel;
    for (int64_t pixel = 0; pixel < run->pixels; pixel++, a += run->a_stride, b += run->b_stride)
        UNROLLED (i, vectors)
            sums[i] = multiply_add(load_some(a + i * LANES, count), load_some(b + i * LANES, count),
                                   sums[i]);
    float *to = run->sums + channel;
    UNROLLED (i, vectors)
        store(to + i * LANES, load(to + i * LANES) + sums[i]);
}

static void add_products(const PixelProducts *run) {
    int64_t channel = 0;
    for (; channel + (int64_t)4 * LANES <= run->channels; channel += (int64_t)4 * LANES)
        add_vector_products(run, channel, 4, LANES);
    for (; channel < run->channels; channel += LANES)
        add_vector_products(run, channel, 1, run->channels - channel);
}

/* ---- Winograd's transforms, which winograd_gradient.c explains ---------------------------- */

SPECIALIZED void spread_pair(Vector *points, int64_t step, Vector y0, Vector y1) {
    points[0] = y0;
    points[step] = y0 + y1;
    points[2 * step] = y0 - y1;
    points[3 * step] = -y1;
}

static void transform_gradient(float *points, int64_t stride, const float *const pixels[4],
                               int64_t filters) {
    for (int64_t filter = 0; filter < filters; filter += LANES) {
        Vector rows[8];
        UNROLLED (column, 2)
            spread_pair(rows + column, 2, load_some(pixels[column] + filter, filters - filter),
                        load_some(pixels[2 + column] + filter, filters - filter));
        UNROLLED (row, 4) {
            Vector line[4];
            spread_pair(line, 1, rows[2 * row], rows[2 * row + 1]);
            UNROLLED (column, 4)
                store(points + (4 * row + column) * stride + filter, line[column]);
        }
    }
}

SPECIALIZED void gather_taps(Vector *taps, int64_t step, const Vector *u) {
    Vector middle = (u[1] + u[2]) * 0.5F;
    taps[0] = u[0] + middle;
    taps[step] = (u[1] - u[2]) * 0.5F;
    taps[2 * step] = middle + u[3];
}

static void transform_to_taps(float *taps, int64_t tap_stride, const float *points, int64_t stride,
                              int64_t channels) {
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        Vector rows[12];
        UNROLLED (column, 4) {
            Vector u[4];
            UNROLLED (row, 4)
                u[row] = load(points + (4 * row + column) * stride + channel);
            gather_taps(rows + column, 4, u);
        }
        UNROLLED (row, 3) {
            Vector line[3];
            gather_taps(line, 1, rows + 4 * row);
            UNROLLED (column, 3)
                store(taps + (3 * row + column) * tap_stride + channel, line[column]);
        }
    }
}

#endif
