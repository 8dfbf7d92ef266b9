/* The weight's gradient of a 3 x 3 convolution, by the transpose of winograd.c's algorithm, and so
 * with 16 multiplications for each tile where the plain sum has 36. Along one axis, with the inputs
 * d and the gradients y of two results, the sums over all tiles are
 *
 *     u0 = sum (d0 - d2) y0                 dg0 = u0 + (u1 + u2) / 2
 *     u1 = sum (d1 + d2) (y0 + y1)          dg1 = (u1 - u2) / 2
 *     u2 = sum (d2 - d1) (y0 - y1)          dg2 = (u1 + u2) / 2 + u3
 *     u3 = sum (d1 - d3) (-y1)
 *
 * Each of the 16 points is a GEMM of [filters, tiles] by [tiles, channels]. */
#include "runtime/cpu/convolution/weight_gradient.h"
#include "runtime/cpu/convolution/winograd.h"

enum {
    BLOCK = 64,       /* filters and channels; a whole number of panels */
    BLOCK_TILES = 48, /* that one sum goes over */
    MIN_TILES = 4 * BLOCK_TILES,

    /* Between points: odd numbers of cache lines. */
    TILES_STRIDE = BLOCK_TILES * BLOCK + MAX_LANES,
    SUMS_STRIDE = BLOCK * BLOCK + MAX_LANES,
};

typedef struct {
    float gradients[WINOGRAD_POINTS * TILES_STRIDE]; /* [point][tile][filter] */
    float inputs[WINOGRAD_POINTS * TILES_STRIDE];    /* [point][panel][tile][channel] */
    float sums[WINOGRAD_POINTS * SUMS_STRIDE];       /* [point][filter][channel] */
    float taps[(9 + MAX_LANES) * BLOCK];
} Workspace;

static int64_t panel_channels(const GradientBlock *block, int64_t first) {
    return smaller(block->conv->micro->panel_columns, block->channels - first);
}

static void transform_tile(const GradientBlock *block, Workspace *own, Corner corner,
                           int64_t tile) {
    static const float zeros[BLOCK];
    const Convolution *conv = block->conv;
    const Microkernels *micro = conv->micro;
    const float *pixels[WINOGRAD_POINTS];
    for (int i = 0; i < 4; i++) {
        int64_t pixel = tile_pixel(conv, corner, i);
        pixels[i] = pixel < 0
                        ? zeros
                        : (const float *)block->gradient + pixel * conv->filters + block->filter;
    }
    micro->transform_gradient(own->gradients + tile * BLOCK, TILES_STRIDE, pixels, block->filters);

    find_tile_inputs(conv, corner, block->channel, zeros, pixels);
    for (int64_t first = 0; first < block->channels; first += micro->panel_columns) {
        int64_t count = panel_channels(block, first);
        float *panel = own->inputs + first * BLOCK_TILES;
        micro->transform_input(panel + tile * in_whole_vectors(micro, count), TILES_STRIDE, pixels,
                               count);
        for (int i = 0; i < WINOGRAD_POINTS; i++)
            pixels[i] += count;
    }
}

static void multiply_point(const GradientBlock *block, Workspace *own, int64_t point, int64_t tiles,
                           bool adds) {
    const Microkernels *micro = block->conv->micro;
    const float *left[BLOCK];
    float *results[BLOCK];
    for (int64_t filter = 0; filter < block->filters; filter++) {
        left[filter] = own->gradients + point * TILES_STRIDE + filter;
        results[filter] = own->sums + point * SUMS_STRIDE + filter * BLOCK;
    }
    for (int64_t first = 0; first < block->channels; first += micro->panel_columns)
        micro->multiply_scattered(
            &(ScatteredTile){.left = left,
                             .word_stride = BLOCK,
                             .words = tiles,
                             .panel = own->inputs + point * TILES_STRIDE + first * BLOCK_TILES,
                             .results = results,
                             .rows = block->filters,
                             .first_column = first,
                             .columns = in_whole_vectors(micro, panel_channels(block, first)),
                             .adds = adds});
}

static void sum_tiles(const GradientBlock *block) {
    const Convolution *conv = block->conv;
    Workspace *own = (Workspace *)block->scratch;
    Corner corner = corner_of(conv, block->first);
    for (int64_t first = block->first, tiles; first < block->end; first += tiles) {
        tiles = divide_up(block->end - first, divide_up(block->end - first, BLOCK_TILES));
        for (int64_t tile = 0; tile < tiles; tile++, advance(conv, &corner, 1))
            transform_tile(block, own, corner, tile);
        for (int64_t point = 0; point < WINOGRAD_POINTS; point++)
            multiply_point(block, own, point, tiles, first > block->first);
    }
    for (int64_t filter = 0; filter < block->filters; filter++) {
        conv->micro->transform_to_taps(own->taps, BLOCK, own->sums + filter * BLOCK, SUMS_STRIDE,
                                       block->channels);
        store_filter(block, filter, own->taps, BLOCK);
    }
}

GradientMethod winograd_gradient_method(const Convolution *conv) {
    return (GradientMethod){sum_tiles,         BLOCK,     BLOCK,
                            count_tiles(conv), MIN_TILES, sizeof(Workspace) / sizeof(float)};
}
