/* The gradient of a convolution's weight, which is a sum over the pixels p of its result:
 *
 *     dw[filter, channel, tap] = sum of dy[p, filter] * x[p + tap, channel]
 *
 * A task sums a block of filters and channels in its scratch, with the channels along the vectors,
 * and then interleaves the taps. A small weight has too few blocks to keep the threads busy, so the
 * pixels are cut into parts too, whose sums are added at the end. The parts depend only on the
 * shapes, so the result does not depend on the number of threads. */
#include "runtime/cpu/convolution/weight_gradient.h"

#include <string.h>

#include "runtime/cpu/calls.h"
#include "runtime/cpu/epilogue.h"
#include "runtime/cpu/gemm/weights.h"

enum {
    WANTED_TASKS = 32,
    BLOCK_PIXELS = 128, /* that one sum goes over */
    MIN_PIXELS = 512,
    SUMS_FLOATS = 1 << 16, /* of a block, so that they stay in L2 */
    MAX_FILTERS = 32 * MICRO_ROWS,
    MAX_COLUMNS = 256,
    WINDOW_CHANNELS = 64,   /* of a block, if there are several taps */
    ADDED_FLOATS = 1 << 12, /* that one task adds the parts of */
};

void store_filter(const GradientBlock *block, int64_t filter, const float *sums,
                  int64_t tap_stride) {
    int64_t taps = block->conv->taps;
    if (taps > 1)
        block->conv->micro->join_taps(block->joined, sums, tap_stride, block->channels, taps);
    memcpy(block->result + filter * block->result_stride, taps > 1 ? block->joined : sums,
           (size_t)(block->channels * taps) * sizeof *sums);
}

/* The largest size up to `most` that cuts `whole` evenly, in multiples of `step`. */
static int64_t even_share(int64_t whole, int64_t most, int64_t step) {
    return smaller(divide_up(whole, divide_up(whole, most) * step) * step, whole);
}

static const char *row_under(const Convolution *conv, const RowRun *run, Tap tap) {
    return input_row(conv, run->image, input_place(&conv->axes[PLANES], run->plane, tap.at[PLANES]),
                     input_place(&conv->axes[HEIGHT], run->row, tap.at[HEIGHT]));
}

/* ---- As a GEMM of the transposed gradient by patches -------------------------------------- */

/* Narrows a range of the result's columns to those whose taps are all inside the input. */
static void keep_inside(const WindowAxis *width, int64_t tap, int64_t taps, int64_t *first,
                        int64_t *end) {
    while (*first < *end && input_place(width, *first, tap) < 0)
        ++*first;
    while (*first < *end && input_place(width, *end - 1, tap + taps - 1) >= width->input)
        --*end;
}

/* Copies what some taps of one row of the window read, for a run of pixels. They lie together in
 * the input. It may write a vector past each pixel's. */
static void copy_taps(const GradientBlock *block, const RowRun *run, Tap tap, int64_t taps,
                      char *to, int64_t patch_bytes) {
    const Convolution *conv = block->conv;
    const WindowAxis *width = &conv->axes[WIDTH];
    const char *row = row_under(conv, run, tap);
    int64_t bytes = block->channels * conv->element_bytes;
    int64_t pixel_bytes = conv->channels * conv->element_bytes;
    int64_t offset = (block->group * conv->group_channels + block->channel) * conv->element_bytes;
    int64_t first = run->column, end = row ? first + run->count : first;
    keep_inside(width, tap.at[WIDTH], taps, &first, &end);
    bool is_in_words = (taps * bytes | width->stride * pixel_bytes) % WORD_BYTES == 0 &&
                       (uintptr_t)to % WORD_BYTES == 0;

    for (int64_t column = run->column; column < run->column + run->count; column++) {
        char *patch = to + (column - run->column) * patch_bytes;
        int64_t place = input_place(width, column, tap.at[WIDTH]);
        if (column >= first && column < end && is_in_words) {
            MatrixOperand words = {DT_F32, row + place * pixel_bytes + offset, 0,
                                   width->stride * pixel_bytes / WORD_BYTES};
            conv->micro->widen_rows((float *)patch, patch_bytes / WORD_BYTES, &words, end - first,
                                    taps * bytes / WORD_BYTES);
            column = end - 1;
            continue;
        }
        int64_t before = smaller(larger(-place, 0), taps);
        int64_t inside = row ? smaller(width->input - place, taps) - before : 0;
        if (inside < taps)
            memset(patch, 0, (size_t)(taps * bytes));
        if (inside > 0)
            memcpy(patch + before * bytes, row + (place + before) * pixel_bytes + offset,
                   (size_t)(inside * bytes));
    }
}

/* The matrix [pixels, taps * channels], which is made in `patches` unless the input is one. */
static MatrixOperand find_patches(const GradientBlock *block, int64_t first, int64_t end,
                                  int64_t first_tap, int64_t taps, char *patches) {
    const Convolution *conv = block->conv;
    DType dtype = conv->bound->operands[0].dtype;
    if (is_pointwise(conv)) {
        int64_t offset = first * conv->channels + block->group * conv->group_channels;
        return (MatrixOperand){dtype, conv->input + (offset + block->channel) * conv->element_bytes,
                               0, conv->channels};
    }
    int64_t bytes = block->channels * conv->element_bytes;
    int64_t stride = (divide_up(taps * bytes, CACHE_LINE) + 1) * CACHE_LINE;
    bool lie_together = block->channels == conv->channels && conv->axes[WIDTH].dilation == 1;
    for (int64_t done = 0, count; done < taps; done += count) {
        Tap tap = tap_at(conv, first_tap + done);
        count = lie_together ? smaller(taps - done, conv->axes[WIDTH].window - tap.at[WIDTH]) : 1;
        for (RowRun run = first_run(conv, first, end); run.count; next_run(conv, &run, end))
            copy_taps(block, &run, tap, count,
                      patches + (run.pixel - first) * stride + done * bytes, stride);
    }
    return (MatrixOperand){dtype, patches, 0, stride / conv->element_bytes};
}

/* With few channels, several taps are taken at once, to fill the panels. */
static int64_t taps_at_once(const Convolution *conv, int64_t channels) {
    return channels % conv->micro->panel_columns ? even_share(conv->taps, MAX_COLUMNS / channels, 1)
                                                 : 1;
}

static int64_t sums_floats(const Convolution *conv, int64_t filters, int64_t channels) {
    return filters * in_odd_lines(conv->taps * channels) + in_odd_lines(MAX_LANES * channels + 4);
}

static void sum_patches(const GradientBlock *block) {
    const Convolution *conv = block->conv;
    const Microkernels *micro = conv->micro;
    float *left = block->scratch, *patches = left + (int64_t)MAX_FILTERS * BLOCK_PIXELS;
    float *panels = patches + (int64_t)(MAX_COLUMNS + MAX_LANES) * BLOCK_PIXELS;
    float *sums = panels + (int64_t)MAX_COLUMNS * BLOCK_PIXELS;
    int64_t stride = in_odd_lines(conv->taps * block->channels);
    int64_t step = taps_at_once(conv, block->channels);
    const char *rows[MAX_FILTERS];
    MicroTile tile = {rows,
                      panels,
                      block->filters,
                      .runs = 1,
                      .has_pairs = conv->element_bytes == 2,
                      .addend_stride = stride,
                      .result_stride = stride,
                      .prefetches = &(Prefetches){.current = LOOKAHEADS}};

    for (int64_t first = block->first; first < block->end; first += BLOCK_PIXELS) {
        int64_t pixels = smaller(BLOCK_PIXELS, block->end - first);
        int64_t offset = first * conv->filters + block->group * conv->group_filters + block->filter;
        MatrixOperand gradient = {conv->bound->operands[1].dtype,
                                  block->gradient + offset * conv->element_bytes, 0, conv->filters,
                                  true};
        micro->transpose_left(left, &gradient, block->filters, pixels);
        tile.run_words = divide_up(pixels, 1 + tile.has_pairs);
        point_at_rows(rows, left, tile.run_words * WORD_BYTES, block->filters);
        for (int64_t tap = 0; tap < conv->taps; tap += step) {
            int64_t taps = smaller(step, conv->taps - tap);
            MatrixOperand b =
                find_patches(block, first, first + pixels, tap, taps, (char *)patches);
            tile.columns = taps * block->channels;
            micro->pack(panels, &b, pixels, tile.columns, tile.has_pairs);
            tile.result = (char *)(sums + tap * block->channels);
            tile.addend = first > block->first ? sums + tap * block->channels : NULL;
            micro->multiply(&tile);
        }
    }
    for (int64_t filter = 0; filter < block->filters; filter++)
        store_filter(block, filter, sums + filter * stride, block->channels);
}

static GradientMethod patches_method(const Convolution *conv) {
    int64_t most = conv->taps > 1 ? WINDOW_CHANNELS : MAX_COLUMNS;
    int64_t channels = even_share(conv->group_channels, most, conv->micro->panel_columns);
    int64_t rows = larger(SUMS_FLOATS / (conv->taps * channels) / MICRO_ROWS, 1) * MICRO_ROWS;
    int64_t filters = even_share(conv->group_filters, smaller(rows, MAX_FILTERS), MICRO_ROWS);
    int64_t floats = (int64_t)(MAX_FILTERS + 2 * MAX_COLUMNS + MAX_LANES) * BLOCK_PIXELS;
    return (GradientMethod){sum_patches, filters,
                            channels,    result_pixels(conv),
                            MIN_PIXELS,  floats + sums_floats(conv, filters, channels)};
}

/* ---- Depthwise. Its weight is taken as one filter of all the channels. -------------------- */

static bool is_depthwise(const Convolution *conv) {
    return conv->groups > 1 && conv->group_channels == 1 && conv->group_filters == 1;
}

static void add_tap(const GradientBlock *block, const RowRun *run, Tap tap, float *sums) {
    const Convolution *conv = block->conv;
    const WindowAxis *width = &conv->axes[WIDTH];
    const float *row = (const float *)row_under(conv, run, tap);
    int64_t first = run->column, end = first + run->count;
    keep_inside(width, tap.at[WIDTH], 1, &first, &end);
    if (!row || first == end)
        return;
    const float *gradient = (const float *)block->gradient + block->channel;
    conv->micro->add_products(&(PixelProducts){
        sums, gradient + (run->pixel + first - run->column) * conv->channels,
        row + input_place(width, first, tap.at[WIDTH]) * conv->channels + block->channel,
        conv->channels, width->stride * conv->channels, end - first, block->channels});
}

static void sum_depthwise(const GradientBlock *block) {
    const Convolution *conv = block->conv;
    int64_t stride = in_odd_lines(block->channels);
    memset(block->scratch, 0, (size_t)(conv->taps * stride) * sizeof(float));
    for (int64_t first = block->first; first < block->end; first += BLOCK_PIXELS) {
        int64_t end = smaller(first + BLOCK_PIXELS, block->end);
        for (RowRun run = first_run(conv, first, end); run.count; next_run(conv, &run, end)) {
            Tap tap = {0};
            for (int64_t i = 0; i < conv->taps; i++, next_tap(conv, &tap))
                add_tap(block, &run, tap, block->scratch + i * stride);
        }
    }
    store_filter(block, 0, block->scratch, stride);
}

static GradientMethod depthwise_method(const Convolution *conv) {
    int64_t channels = even_share(conv->channels, MAX_COLUMNS, WINDOW_CHANNELS);
    return (GradientMethod){sum_depthwise, 1,
                            channels,      result_pixels(conv),
                            MIN_PIXELS,    (conv->taps + MAX_LANES) * in_odd_lines(channels)};
}

/* ---- Tasks -------------------------------------------------------------------------------- */

typedef struct {
    const Convolution *conv;
    GradientMethod method;
    int64_t groups, filters, channels; /* of the weight, as the method takes it */
    int64_t blocks_down, blocks_across, blocks, parts;
    int64_t count;  /* of the weight's elements */
    float *partial; /* the sums of each part after the first */
    char *scratch;
    size_t scratch_bytes;
} Job;

static void sum_block(const void *context, int task, int thread) {
    const Job *job = context;
    const Convolution *conv = job->conv;
    const GradientMethod *method = &job->method;
    int64_t part = task / job->blocks, index = task % job->blocks;
    GradientBlock block = {conv,
                           conv->bound->operands[1].address,
                           .group = index / job->blocks_across / job->blocks_down,
                           .filter =
                               index / job->blocks_across % job->blocks_down * method->filters,
                           .channel = index % job->blocks_across * method->channels,
                           .first = method->terms * part / job->parts,
                           .end = method->terms * (part + 1) / job->parts,
                           .scratch = (float *)(job->scratch + (size_t)thread * job->scratch_bytes),
                           .result_stride = job->channels * conv->taps};
    block.filters = smaller(method->filters, job->filters - block.filter);
    block.channels = smaller(method->channels, job->channels - block.channel);
    block.joined = block.scratch + method->scratch_floats;
    int64_t row = block.group * job->filters + block.filter, column = block.channel * conv->taps;
    block.result = part ? job->partial + (part - 1) * job->count : conv->result;
    block.result += row * block.result_stride + column;
    method->sum(&block);
    for (int64_t i = 0; job->parts == 1 && i < block.filters; i++) {
        int64_t first = (row + i) * block.result_stride + column;
        cpu_run_epilogue(conv->cpu, conv->bound, 0, 1, first, first + block.channels * conv->taps);
    }
}

static void add_parts(const void *context, int task, int thread) {
    (void)thread;
    const Job *job = context;
    int64_t first = (int64_t)task * ADDED_FLOATS, end = smaller(first + ADDED_FLOATS, job->count);
    float *restrict total = job->conv->result;
    for (int64_t part = 1; part < job->parts; part++) {
        const float *restrict sums = job->partial + (part - 1) * job->count;
        for (int64_t i = first; i < end; i++)
            total[i] += sums[i];
    }
    cpu_run_epilogue(job->conv->cpu, job->conv->bound, 0, 1, first, end);
}

static Status run_method(Cpu *cpu, const Convolution *conv, GradientMethod method, Error *error) {
    Job job = {conv, method, conv->groups, conv->group_filters, conv->group_channels};
    if (is_depthwise(conv))
        job = (Job){conv, method, 1, 1, conv->channels};
    job.count = job.groups * job.filters * job.channels * conv->taps;
    job.blocks_down = divide_up(job.filters, method.filters);
    job.blocks_across = divide_up(job.channels, method.channels);
    job.blocks = job.groups * job.blocks_down * job.blocks_across;
    job.parts = larger(smaller(WANTED_TASKS / job.blocks, method.terms / method.min_terms), 1);
    if (job.blocks > INT32_MAX)
        return FAIL(error, DTYPEC_UNSUPPORTED, "a convolution's weight is too large");

    int64_t joined = in_odd_lines((method.channels + 4) * conv->taps + MAX_LANES);
    job.scratch_bytes = (size_t)(method.scratch_floats + joined) * sizeof(float);
    char *partial = NULL;
    if (job.parts > 1)
        TRY(passing_memory(cpu, (job.parts - 1) * job.count * WORD_BYTES, &partial, error));
    job.partial = (float *)partial;
    TRY(cpu_scratch(cpu, job.scratch_bytes, &job.scratch, error));
    cpu_run(cpu, sum_block, &job, (int)(job.blocks * job.parts));
    if (job.parts > 1)
        cpu_run(cpu, add_parts, &job, (int)divide_up(job.count, ADDED_FLOATS));
    return DTYPEC_OK;
}

Status cpu_weight_gradient(Cpu *cpu, const BoundCall *bound, Error *error) {
    const Array *x = &bound->operands[0], *gradient = &bound->operands[1];
    Convolution conv = convolution_of(cpu, bound, bound->sizes, gradient);
    if (!conv.images) {
        int64_t count = bound->result.sizes[0];
        if (!is_dry_run(&cpu->backend)) {
            memset(conv.result, 0, (size_t)count * sizeof(float));
            cpu_run_epilogue(cpu, bound, 0, 1, 0, count);
        }
        return DTYPEC_OK;
    }
    if (is_depthwise(&conv))
        return run_method(cpu, &conv, depthwise_method(&conv), error);
    if (suits_winograd(&conv) && is_bounded(&conv, x) && is_bounded(&conv, gradient)) {
        TRY(run_method(cpu, &conv, winograd_gradient_method(&conv), error));
        if (!is_dry_run(&cpu->backend)) /* the values will decide, so it prepares for both */
            return DTYPEC_OK;
    }
    return run_method(cpu, &conv, patches_method(&conv), error);
}
