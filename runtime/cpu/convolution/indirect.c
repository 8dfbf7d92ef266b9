/* Indirect convolution: a GEMM of [pixels, taps * channels] by [taps * channels, filters], whose
 * left operand, the im2col matrix, is never stored. With channels last, what one tap reads for one
 * pixel is a contiguous run of the input. So the micro-kernel is given a pointer for each run: to
 * the input, or to zeros in the padding.
 *
 * With few channels such a run is too short to pay for its pointer. Neighbouring taps read
 * neighbouring pixels, so a run is then a whole row of the window: 21 elements, for a 7 x 7 window
 * on 3 channels. A run that is only partly inside the image is copied. */
#include <string.h>

#include "runtime/cpu/convolution/convolution.h"
#include "runtime/cpu/gemm/blocked.h"
#include "runtime/cpu/gemm/weights.h"

enum { FEW_CHANNELS = 16, STAGED_WORDS = 288 /* of each filter, at a time */ };

typedef struct {
    const Convolution *conv;
    int64_t run_taps;
    int64_t run_sizes[MAX_WINDOW_AXES], result_sizes[MAX_WINDOW_AXES];
    Depth depth;
    int64_t padded_filters; /* of a group, in whole vectors */

    /* For packing. */
    int64_t panels; /* of a group */
    int64_t staged_channels, tap_stride;
    char *packed, *scratch;
    size_t scratch_bytes;
} Job;

static const _Alignas(CACHE_LINE) char zeros[BLOCK_WORDS * WORD_BYTES];

/* ---- The weight --------------------------------------------------------------------------- */

/* Makes each f32 the lower or the upper bf16 of a pair. */
static void put_halves(uint32_t *restrict pairs, const uint32_t *restrict floats, int64_t count,
                       bool is_upper) {
    for (int64_t i = 0; i < count; i++)
        pairs[i] = is_upper ? (pairs[i] & 0xffff) | (floats[i] & 0xffff0000)
                            : (pairs[i] & 0xffff0000) | floats[i] >> 16;
}

/* Copies rows[channel][width], which are one tap of the staged filters, to their places. */
static void place_tap(const Job *job, const FilterBlock *staged, int64_t tap, const float *rows,
                      int64_t width) {
    const Depth *depth = &job->depth;
    int64_t run = tap / job->run_taps, per_word = 1 + depth->has_pairs;
    int64_t at = tap % job->run_taps * job->conv->group_channels + staged->channel;
    for (int64_t end = at + staged->channels; at < end;) {
        DepthBlock block = depth_block(depth, run / depth->runs_per_block * depth->pieces_per_run +
                                                  at / per_word / depth->piece_words);
        int64_t before = staged->group * depth->runs * depth->run_words + block.words_before;
        float *to = (float *)job->packed + before * job->padded_filters +
                    (staged->filter * block.runs + (run - block.first_run) * width) * block.words;
        int64_t first = at - block.first, count = smaller(end - at, block.length - first);
        if (!depth->has_pairs)
            memcpy(to + first * width, rows, (size_t)(count * width) * sizeof *to);
        for (int64_t i = 0; depth->has_pairs && i < count; i++)
            put_halves((uint32_t *)to + (first + i) / 2 * width, (const uint32_t *)rows + i * width,
                       width, (first + i) % 2);
        if (depth->has_pairs && at + count == depth->run_length && depth->run_length % 2)
            put_halves((uint32_t *)to + (block.words - 1) * width, (const uint32_t *)zeros, width,
                       true);
        at += count;
        rows += count * width;
    }
}

static void pack_panel(const void *context, int task, int thread) {
    const Job *job = context;
    const Convolution *conv = job->conv;
    float *taps = (float *)(job->scratch + (size_t)thread * job->scratch_bytes);
    FilterBlock block = {task / job->panels, task % job->panels * conv->micro->panel_columns};
    for (; block.channel < conv->group_channels; block.channel += block.channels) {
        block.channels = smaller(job->staged_channels, conv->group_channels - block.channel);
        StagedFilters staged = stage_filters(conv, &block, taps + conv->taps * job->tap_stride);
        conv->micro->split_taps(taps, job->tap_stride, &staged);
        for (int64_t tap = 0; tap < conv->taps; tap++)
            place_tap(job, &block, tap, taps + tap * job->tap_stride, staged.width);
    }
}

static Status pack_filters(Cpu *cpu, const void *context, char *packed, Error *error) {
    Job job = *(const Job *)context;
    const Convolution *conv = job.conv;
    job.panels = divide_up(conv->group_filters, conv->micro->panel_columns);
    job.packed = packed;
    job.staged_channels = smaller(larger(STAGED_WORDS / conv->taps, 1), conv->group_channels);
    job.tap_stride = in_odd_lines(job.staged_channels * widest_panel(conv));
    int64_t floats = conv->taps * job.tap_stride + staging_floats(conv, job.staged_channels);
    job.scratch_bytes = (size_t)floats * sizeof(float);
    TRY(cpu_scratch(cpu, job.scratch_bytes, &job.scratch, error));
    cpu_run(cpu, pack_panel, &job, (int)(conv->groups * job.panels));
    return DTYPEC_OK;
}

/* ---- The input ---------------------------------------------------------------------------- */

/* A pixel of the result, or a run of the window. */
typedef struct {
    int64_t image, at[MAX_WINDOW_AXES];
} Place;

static Place place_of(int64_t index, const int64_t *sizes) {
    Place place = {0};
    for (int axis = WIDTH; axis >= PLANES && index; axis--) {
        place.at[axis] = index % sizes[axis];
        index /= sizes[axis];
    }
    place.image = index;
    return place;
}

static inline void advance(Place *place, const int64_t *sizes) {
    for (int axis = WIDTH; axis >= PLANES; axis--) {
        if (++place->at[axis] < sizes[axis])
            return;
        place->at[axis] = 0;
    }
    place->image++;
}

/* The block's piece of one run, for a pixel anywhere. */
static const char *find_run(const Job *job, int64_t group, const Place *pixel, const Place *run,
                            const DepthBlock *block, char *spare) {
    const Convolution *conv = job->conv;
    const WindowAxis *axes = conv->axes;
    const char *row = input_row(conv, pixel->image,
                                input_place(&axes[PLANES], pixel->at[PLANES], run->at[PLANES]),
                                input_place(&axes[HEIGHT], pixel->at[HEIGHT], run->at[HEIGHT]));
    int64_t first = input_place(&axes[WIDTH], pixel->at[WIDTH], run->at[WIDTH]) * conv->channels +
                    group * conv->group_channels + block->first;
    int64_t start = larger(first, 0), bytes = conv->element_bytes;
    int64_t end = smaller(first + block->length, axes[WIDTH].input * conv->channels);
    if (!row || start >= end)
        return zeros;
    if ((end - start) * bytes == block->words * WORD_BYTES)
        return row + start * bytes;
    memset(spare, 0, (size_t)block->words * WORD_BYTES);
    memcpy(spare + (start - first) * bytes, row + start * bytes, (size_t)((end - start) * bytes));
    return spare;
}

/* Whether all of the window is inside the input along this axis, for a place of the result. */
static bool has_whole_window(const WindowAxis *axis, int64_t place) {
    return input_place(axis, place, 0) >= 0 &&
           input_place(axis, place, axis->window - 1) < axis->input;
}

/* Where the windows of a row of the result start, but for their column; NULL at an edge. */
static const char *find_window_row(const Convolution *conv, const Place *pixel) {
    const WindowAxis *planes = &conv->axes[PLANES], *height = &conv->axes[HEIGHT];
    if (!has_whole_window(planes, pixel->at[PLANES]) ||
        !has_whole_window(height, pixel->at[HEIGHT]))
        return NULL;
    return input_row(conv, pixel->image, input_place(planes, pixel->at[PLANES], 0),
                     input_place(height, pixel->at[HEIGHT], 0));
}

/* In bytes, from the start of a window to the block's piece of each run. */
static void find_offsets(const Job *job, int64_t group, const DepthBlock *block, int64_t *offsets) {
    const Convolution *conv = job->conv;
    Place run = place_of(block->first_run, job->run_sizes);
    for (int64_t i = 0; i < block->runs; i++, advance(&run, job->run_sizes)) {
        int64_t pixels = 0;
        for (int axis = PLANES; axis <= WIDTH; axis++)
            pixels = pixels * conv->axes[axis].input + run.at[axis] * conv->axes[axis].dilation;
        offsets[i] = (pixels * conv->channels + group * conv->group_channels + block->first) *
                     conv->element_bytes;
    }
}

static Lookahead find_patches(const BlockedGemm *gemm, const LeftRows *rows,
                              const DepthBlock *block, const char **left, char *spare) {
    const Job *job = gemm->context;
    const Convolution *conv = job->conv;
    const WindowAxis width = conv->axes[WIDTH];
    int64_t offsets[BLOCK_WORDS], runs = block->runs, run_bytes = block->words * WORD_BYTES;
    find_offsets(job, rows->group, block, offsets);
    bool is_in_words = block->length * conv->element_bytes == run_bytes;
    int64_t pixel_bytes = conv->channels * conv->element_bytes;

    Place pixel = place_of(rows->first, job->result_sizes),
          first_place = place_of(block->first_run, job->run_sizes);
    const char *window_row = NULL, *last_run = NULL;
    for (int64_t row = 0; row < divide_up(rows->count, MICRO_ROWS) * MICRO_ROWS; row++) {
        const char **own = left + row / MICRO_ROWS * MICRO_ROWS * runs + row % MICRO_ROWS;
        if (!row || !pixel.at[WIDTH])
            window_row = find_window_row(conv, &pixel);
        if (window_row && has_whole_window(&width, pixel.at[WIDTH])) {
            const char *window = window_row + input_place(&width, pixel.at[WIDTH], 0) * pixel_bytes;
            for (int64_t i = 0; i < runs; i++)
                own[i * MICRO_ROWS] = window + offsets[i];
            last_run = window + offsets[runs - 1];
            if (!is_in_words) {
                conv->micro->pad_runs(own, runs, block->length, spare);
                spare += runs * run_bytes;
            }
        } else {
            Place run = first_place;
            for (int64_t i = 0; i < runs; i++, advance(&run, job->run_sizes), spare += run_bytes)
                own[i * MICRO_ROWS] = find_run(job, rows->group, &pixel, &run, block, spare);
        }
        if (row + 1 < rows->count)
            advance(&pixel, job->result_sizes);
    }
    /* The last run reaches furthest, so it is the one that meets new pixels. */
    int64_t step = width.stride * pixel_bytes;
    return last_run ? lookahead_of(last_run + step, rows->count, run_bytes, step) : (Lookahead){0};
}

Status convolve_indirectly(Cpu *cpu, const Convolution *conv, Error *error) {
    const WindowAxis *axes = conv->axes;
    bool joins_taps = conv->groups == 1 && axes[WIDTH].dilation == 1 &&
                      (conv->channels < FEW_CHANNELS || conv->channels % 2);
    Job job = {conv, joins_taps ? axes[WIDTH].window : 1};
    for (int axis = PLANES; axis <= WIDTH; axis++) {
        job.run_sizes[axis] = axis == WIDTH && joins_taps ? 1 : axes[axis].window;
        job.result_sizes[axis] = axes[axis].output;
    }
    job.depth = depth_of(conv->taps / job.run_taps, job.run_taps * conv->group_channels,
                         conv->bound->operands[0].dtype, BLOCK_WORDS);
    job.padded_filters = in_whole_vectors(conv->micro, conv->group_filters);

    const char *packed;
    int64_t words = conv->groups * job.depth.runs * job.depth.run_words * job.padded_filters;
    TRY(packed_weight(cpu, conv->bound, pack_filters, &job, words * WORD_BYTES, &packed, error));
    int64_t pixels = result_pixels(conv);
    BlockedGemm gemm = {conv->bound,          1,         pixels,       conv->groups,
                        conv->group_filters,  job.depth, find_patches, &job,
                        (const float *)packed};
    return blocked_gemm_run(cpu, &gemm, error);
}
