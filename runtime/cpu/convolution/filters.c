/* The first step of packing a weight: a block of it is copied to scratch, in f32 and with whole
 * vectors of filters. What follows then has one dtype, and no edges to mind. */
#include <string.h>

#include "runtime/cpu/convolution/convolution.h"

int64_t in_odd_lines(int64_t floats) {
    return (divide_up(floats, MAX_LANES) | 1) * MAX_LANES;
}

static int64_t row_stride(const Convolution *conv, int64_t width, int64_t channels) {
    return in_odd_lines((conv->is_transposed ? width : channels) * conv->taps);
}

static int64_t stage_floats(const Convolution *conv, int64_t width, int64_t channels) {
    return (conv->is_transposed ? channels : width) * row_stride(conv, width, channels) + MAX_LANES;
}

int64_t widest_panel(const Convolution *conv) {
    return smaller(conv->micro->panel_columns, in_whole_vectors(conv->micro, conv->group_filters));
}

int64_t staging_floats(const Convolution *conv, int64_t channels) {
    return stage_floats(conv, widest_panel(conv), channels);
}

/* Rows are filters, or channels if the convolution is transposed. */
static MatrixOperand find_block(const Convolution *conv, const FilterBlock *block) {
    DType dtype = conv->bound->operands[1].dtype;
    int64_t across = conv->is_transposed ? conv->group_filters : conv->group_channels;
    int64_t first = conv->is_transposed ? block->channel * across + block->filter
                                        : block->filter * across + block->channel;
    first += block->group * conv->group_filters * conv->group_channels;
    return (MatrixOperand){dtype, conv->weight + first * conv->taps * dtype_bytes(dtype), 0,
                           across * conv->taps};
}

static int64_t count_filters(const Convolution *conv, const FilterBlock *block) {
    return smaller(conv->micro->panel_columns, conv->group_filters - block->filter);
}

StagedFilters stage_filters(const Convolution *conv, const FilterBlock *block, float *stage) {
    int64_t filters = count_filters(conv, block), width = in_whole_vectors(conv->micro, filters);
    int64_t stride = row_stride(conv, width, block->channels);
    if (filters < width)
        memset(stage, 0, (size_t)stage_floats(conv, width, block->channels) * sizeof *stage);
    bool swaps = conv->is_transposed;
    MatrixOperand from = find_block(conv, block);
    bool is_bounded =
        conv->micro->widen_rows(stage, stride, &from, swaps ? block->channels : filters,
                                (swaps ? filters : block->channels) * conv->taps);
    return (StagedFilters){.weights = stage,
                           .filter_stride = swaps ? conv->taps : stride,
                           .channel_stride = swaps ? stride : conv->taps,
                           .width = width,
                           .channels = block->channels,
                           .taps = conv->taps,
                           .is_flipped = swaps,
                           .is_bounded = is_bounded};
}

Lookahead look_at_filters(const Convolution *conv, const FilterBlock *block) {
    MatrixOperand from = find_block(conv, block);
    int64_t filters = count_filters(conv, block), bytes = dtype_bytes(from.dtype);
    bool swaps = conv->is_transposed;
    return lookahead_of(from.address, swaps ? block->channels : filters,
                        (swaps ? filters : block->channels) * conv->taps * bytes,
                        from.leading * bytes);
}
