/* The tiles of Winograd's F(2 x 2, 3 x 3), for a convolution and for its weight's gradient. */
#ifndef RUNTIME_CPU_CONVOLUTION_WINOGRAD_H
#define RUNTIME_CPU_CONVOLUTION_WINOGRAD_H

#include "runtime/cpu/convolution/convolution.h"

/* The top left pixel of a tile of the result. */
typedef struct {
    int64_t image, row, column;
} Corner;

static inline int64_t tiles_along(const Convolution *conv, int axis) {
    return divide_up(conv->axes[axis].output, 2);
}

static inline int64_t count_tiles(const Convolution *conv) {
    return conv->images * tiles_along(conv, HEIGHT) * tiles_along(conv, WIDTH);
}

static inline Corner corner_of(const Convolution *conv, int64_t tile) {
    int64_t across = tiles_along(conv, WIDTH), down = tiles_along(conv, HEIGHT);
    return (Corner){tile / across / down, tile / across % down * 2, tile % across * 2};
}

/* By some tiles of one row. */
static inline void advance(const Convolution *conv, Corner *corner, int64_t tiles) {
    if ((corner->column += 2 * tiles) < conv->axes[WIDTH].output)
        return;
    corner->column = 0;
    if ((corner->row += 2) >= conv->axes[HEIGHT].output)
        *corner = (Corner){corner->image + 1};
}

static inline int64_t pixel_at(const Convolution *conv, Corner corner) {
    return (corner.image * conv->axes[HEIGHT].output + corner.row) * conv->axes[WIDTH].output +
           corner.column;
}

/* The number of one of a tile's four pixels, or -1 if that is outside the result. */
static inline int64_t tile_pixel(const Convolution *conv, Corner corner, int index) {
    corner.row += index / 2;
    corner.column += index % 2;
    return corner.row < conv->axes[HEIGHT].output && corner.column < conv->axes[WIDTH].output
               ? pixel_at(conv, corner)
               : -1;
}

/* The 4 x 4 pixels of the input that a tile reads, from this channel on. */
static inline void find_tile_inputs(const Convolution *conv, Corner corner, int64_t channel,
                                    const float *zeros, const float *pixels[WINOGRAD_POINTS]) {
    const WindowAxis *height = &conv->axes[HEIGHT], *width = &conv->axes[WIDTH];
    for (int i = 0; i < 4; i++) {
        const float *row =
            (const float *)input_row(conv, corner.image, 0, input_place(height, corner.row, i));
        for (int j = 0; j < 4; j++) {
            int64_t column = input_place(width, corner.column, j);
            pixels[4 * i + j] =
                row && is_inside(width, column) ? row + column * conv->channels + channel : zeros;
        }
    }
}

#endif
