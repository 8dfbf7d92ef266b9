/* Moves a convolution's weights between PyTorch's layout, in which a filter's taps lie together,
 * and panels, in which a vector holds one tap of neighbouring filters. */
#ifndef RUNTIME_CPU_MICRO_FILTERS_H
#define RUNTIME_CPU_MICRO_FILTERS_H

#include "runtime/cpu/micro/convolve.h"
#include "runtime/cpu/micro/pack.h"

SPECIALIZED bool widen_rows_of(float *to, int64_t stride, const MatrixOperand *from, int64_t rows,
                               int64_t length, DType dtype) {
    int64_t bytes = dtype == DT_F32 ? 4 : 2;
    Words excess = {0};
    for (int64_t row = 0; row < rows; row++, to += stride) {
        const char *line = from->address + row * from->leading * bytes;
        int64_t done = 0;
        for (; done + LANES <= length; done += LANES) {
            Vector x = load_widened(line + done * bytes, LANES, dtype);
            excess |= excess_of(x);
            store(to + done, x);
        }
        if (done < length) {
            Vector x = load_widened(line + done * bytes, length - done, dtype);
            excess |= excess_of(x);
            store(to + done, x);
        }
    }
    return has_no_excess(excess);
}

static bool widen_rows(float *to, int64_t stride, const MatrixOperand *from, int64_t rows,
                       int64_t length) {
    if (from->dtype == DT_BF16)
        return widen_rows_of(to, stride, from, rows, length, DT_BF16);
    if (from->dtype == DT_F16)
        return widen_rows_of(to, stride, from, rows, length, DT_F16);
    return widen_rows_of(to, stride, from, rows, length, DT_F32);
}

/* Where the channels lie together, they are taken as one line with their taps. */
static void split_taps(float *panels, int64_t tap_stride, const StagedFilters *staged) {
    const StagedFilters from = *staged;
    int64_t together = from.channel_stride == from.taps ? from.channels : 1;
    int64_t step = from.is_flipped ? -tap_stride : tap_stride;
    panels += from.is_flipped ? (from.taps - 1) * tap_stride : 0;
    for (int64_t channel = 0; channel < from.channels; channel += together) {
        for (int64_t lane = 0; lane < from.width; lane += LANES) {
            const float *line =
                from.weights + channel * from.channel_stride + lane * from.filter_stride;
            float *to = panels + channel * from.width + lane;
            for (int64_t left = together * from.taps, tap = 0; left > 0; left -= 4, line += 4) {
                Vector words[4];
                transpose_words(words, (const char *)line, from.filter_stride * WORD_BYTES);
                UNROLLED (i, 4) {
                    if (i < left)
                        store(to + tap * step, words[i]);
                    if (++tap == from.taps) {
                        tap = 0;
                        to += from.width;
                    }
                }
            }
        }
    }
}

/* A channel's last vector spills into the next channel, so those are stored first. */
static void join_taps(float *to, const float *sums, int64_t tap_stride, int64_t channels,
                      int64_t taps) {
    for (int64_t tap = (taps - 1) / LANES * LANES; tap >= 0; tap -= LANES) {
        for (int64_t channel = 0; channel < channels; channel += 4) {
            Vector words[4];
            transpose_words(words, (const char *)(sums + tap * tap_stride + channel),
                            tap_stride * WORD_BYTES);
            UNROLLED (i, 4)
                store(to + (channel + i) * taps + tap, words[i]);
        }
    }
}

/* ---- Winograd's transform of a filter, which winograd.c explains -------------------------- */

SPECIALIZED void transform_filter_line(Vector *points, int64_t step, Vector g0, Vector g1,
                                       Vector g2) {
    Vector ends = (g0 + g2) * 0.5F, half = INTRINSIC(set1_ps)(0.5F);
    points[0] = g0;
    points[step] = multiply_add(g1, half, ends);
    points[2 * step] = multiply_add(g1, -half, ends);
    points[3 * step] = g2;
}

SPECIALIZED void transform_vector(float *points, int64_t stride, const float *taps,
                                  int64_t filter_bytes, bool is_flipped) {
    Vector loaded[12], g[9], rows[12];
    UNROLLED (i, 3)
        transpose_words(&loaded[4 * i], (const char *)(taps + 4 * i), filter_bytes);
    UNROLLED (i, 9)
        g[i] = loaded[is_flipped ? 8 - i : i];
    UNROLLED (column, 3)
        transform_filter_line(rows + column, 3, g[column], g[3 + column], g[6 + column]);
    UNROLLED (row, 4) {
        Vector line[4];
        transform_filter_line(line, 1, rows[3 * row], rows[3 * row + 1], rows[3 * row + 2]);
        UNROLLED (column, 4)
            store(points + (4 * row + column) * stride, line[column]);
    }
}

static void transform_filters(float *points, int64_t stride, const StagedFilters *staged) {
    const StagedFilters from = *staged;
    for (int64_t channel = 0; channel < from.channels; channel++) {
        for (int64_t lane = 0; lane < from.width; lane += LANES, points += LANES) {
            const float *taps =
                from.weights + channel * from.channel_stride + lane * from.filter_stride;
            if (from.is_flipped)
                transform_vector(points, stride, taps, from.filter_stride * WORD_BYTES, true);
            else
                transform_vector(points, stride, taps, from.filter_stride * WORD_BYTES, false);
        }
    }
}

#endif
