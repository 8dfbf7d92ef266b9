/* The micro-kernels of direct and Winograd convolutions. A vector holds neighbouring channels of
 * one pixel. */
#ifndef RUNTIME_CPU_MICRO_CONVOLVE_H
#define RUNTIME_CPU_MICRO_CONVOLVE_H

#include "runtime/cpu/micro/vector.h"

/* ---- Narrow groups ------------------------------------------------------------------------ */

enum { WIDEST_WINDOW = 7, WIDEST_SPAN = 2 * (DIRECT_PIXELS - 1) + WIDEST_WINDOW };

typedef struct {
    int columns, stride, pixels;
    bool permutes; /* or else a whole vector of filters reads the channels of the same numbers */
} DirectShape;

SPECIALIZED int64_t span_of(DirectShape shape) {
    return (shape.pixels - 1) * shape.stride + shape.columns;
}

/* Adds an input pixel to the sums of every pixel whose window has it. */
SPECIALIZED void add_pixel(Vector *sums, Vector x, int64_t place, const Vector *weights,
                           DirectShape shape) {
    __asm__("" : "+v"(x)); /* or it is loaded again for each weight */
    UNROLLED (i, shape.columns) {
        int64_t pixel = (place - i) / shape.stride;
        if (place >= i && (place - i) % shape.stride == 0 && pixel < shape.pixels)
            sums[pixel] = multiply_add(x, weights[i], sums[pixel]);
    }
}

/* A row of the window stays in registers, and each input pixel is loaded once. */
SPECIALIZED void slide_depthwise(Vector *sums, const float *const *inputs, int64_t channel,
                                 const float *weights, DirectShape shape) {
    Vector row[WIDEST_WINDOW];
    UNROLLED (i, shape.columns)
        row[i] = load(weights + i * LANES);
    UNROLLED (place, span_of(shape))
        add_pixel(sums, load(inputs[place] + channel), place, row, shape);
}

SPECIALIZED void slide_grouped(Vector *sums, const float *const *inputs, const ChannelMap *map,
                               int64_t channels, const float *weights, DirectShape shape) {
    Vector pixels[WIDEST_SPAN], row[WIDEST_WINDOW];
    UNROLLED (place, span_of(shape))
        pixels[place] = load_some(inputs[place] + map->first, map->count);
    Words lanes;
    memcpy(&lanes, map->lanes, sizeof lanes);
    for (int64_t channel = 0; channel < channels; channel++, lanes += 1) {
        UNROLLED (i, shape.columns)
            row[i] = load(weights + (channel * shape.columns + i) * LANES);
        UNROLLED (place, span_of(shape))
            add_pixel(sums, permute(pixels[place], lanes), place, row, shape);
    }
}

SPECIALIZED void convolve_vector(const DirectTile *tile, int64_t filter, DirectShape shape) {
    const char *ahead = tile->ahead + filter / LANES * tile->ahead_bytes;
    for (int64_t i = 0; i < tile->ahead_bytes; i += CACHE_LINE)
        __builtin_prefetch(ahead + i, 0, 2);
    UNROLLED (line, shape.pixels * (int64_t)sizeof(Vector) / CACHE_LINE)
        __builtin_prefetch(
            tile->result + (tile->filters + filter) * shape.pixels + line * MAX_LANES, 1);

    Vector sums[WIDE_DIRECT_PIXELS];
    UNROLLED (pixel, shape.pixels)
        sums[pixel] = (Vector){0};
    int64_t channels = shape.permutes ? tile->group_channels : 1;
    const float *weights = tile->weights + filter * tile->window_rows * channels * shape.columns;
    for (int64_t row = 0; row < tile->window_rows; row++) {
        const float *const *inputs = tile->inputs + row * span_of(shape);
        if (shape.permutes)
            slide_grouped(sums, inputs, &tile->maps[filter / LANES], channels, weights, shape);
        else
            slide_depthwise(sums, inputs, filter, weights, shape);
        weights += channels * shape.columns * LANES;
    }

    int64_t filters = tile->filters, pixels = tile->pixels;
    int64_t count = shape.permutes ? filters - filter : LANES;
    Vector bias = tile->bias ? load_some(tile->bias + filter, count) : (Vector){0};
    float *result = tile->result + filter;
    UNROLLED (pixel, shape.pixels)
        if (pixel < pixels)
            store_some(result + pixel * filters, sums[pixel] + bias, count);
}

SPECIALIZED void convolve_as(const DirectTile *tile, int columns, int stride, int pixels) {
    int64_t filter = 0;
    for (; tile->is_depthwise && filter + LANES <= tile->filters; filter += LANES)
        convolve_vector(tile, filter, (DirectShape){columns, stride, pixels, false});
    for (; filter < tile->filters; filter += LANES)
        convolve_vector(tile, filter, (DirectShape){columns, stride, pixels, true});
}

SPECIALIZED void convolve_by_stride(const DirectTile *tile, int columns) {
    if (LANES == 16 && tile->block_pixels == WIDE_DIRECT_PIXELS)
        convolve_as(tile, columns, 1, WIDE_DIRECT_PIXELS);
    else if (tile->stride == 1)
        convolve_as(tile, columns, 1, DIRECT_PIXELS);
    else
        convolve_as(tile, columns, 2, DIRECT_PIXELS);
}

static void convolve(const DirectTile *tile) {
    switch (tile->window_columns) {
    case 3: convolve_by_stride(tile, 3); break;
    case 5: convolve_by_stride(tile, 5); break;
    case 7: convolve_by_stride(tile, 7); break;
    default: convolve_as(tile, 1, 1, DIRECT_PIXELS);
    }
}

/* ---- Winograd's transforms, which winograd.c explains ------------------------------------- */

SPECIALIZED void transform_input_line(Vector *x, int64_t step) {
    Vector d0 = x[0], d1 = x[step], d2 = x[2 * step], d3 = x[3 * step];
    x[0] = d0 - d2;
    x[step] = d1 + d2;
    x[2 * step] = d2 - d1;
    x[3 * step] = d1 - d3;
}

static void transform_input(float *points, int64_t stride, const float *const pixels[16],
                            int64_t channels) {
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        Vector x[WINOGRAD_POINTS];
        UNROLLED (row, 4) {
            UNROLLED (i, 4)
                x[4 * row + i] = load_some(pixels[4 * row + i] + channel, channels - channel);
            transform_input_line(&x[4 * row], 1);
        }
        UNROLLED (column, 4) {
            transform_input_line(&x[column], 4);
            UNROLLED (row, 4)
                store(points + (4 * row + column) * stride + channel, x[4 * row + column]);
        }
    }
}

static void transform_result(float *const pixels[4], const float *points, int64_t stride,
                             const float *bias, int64_t filters) {
    for (int64_t filter = 0; filter < filters; filter += LANES) {
        Vector rows[2][4];
        UNROLLED (column, 4) {
            Vector m[4];
            UNROLLED (row, 4)
                m[row] = load(points + (4 * row + column) * stride + filter);
            rows[0][column] = m[0] + (m[1] + m[2]);
            rows[1][column] = (m[1] - m[2]) - m[3];
        }
        Vector addend = bias ? load_some(bias + filter, filters - filter) : (Vector){0};
        UNROLLED (i, 4) {
            const Vector *m = rows[i / 2];
            Vector sum = i % 2 ? (m[1] - m[2]) - m[3] : m[0] + (m[1] + m[2]);
            if (pixels[i])
                store_some(pixels[i] + filter, sum + addend, filters - filter);
        }
    }
}

/* A sum of 2^31 products of two such values, transformed, is still finite. */
static const float LARGEST_VALUE = 0x1p44F;

/* A lane's top bit is set if it is larger than that. Without their signs, floats are ordered as
 * their bits are, and NaN comes last. */
SPECIALIZED Words excess_of(Vector x) {
    return (Words)broadcast(&LARGEST_VALUE) - ((Words)x & 0x7fffffff);
}

SPECIALIZED bool has_no_excess(Words excess) {
    uint32_t any = 0;
    for (int i = 0; i < LANES; i++)
        any |= excess[i];
    return !(any >> 31);
}

static bool is_bounded(const float *elements, int64_t count) {
    Words excess = {0};
    int64_t done = 0;
    for (; done + LANES <= count; done += LANES)
        excess |= excess_of(load(elements + done));
    return has_no_excess(excess | excess_of(load_some(elements + done, count - done)));
}

#endif
