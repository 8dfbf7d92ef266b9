/* Convolutions whose groups are narrower than a vector, such as depthwise ones. A vector holds
 * neighbouring filters of one pixel, whatever their groups, and several pixels of a row are made at
 * a time.
 *
 * In a depthwise convolution, lane i of the sums needs lane i of the input. In any other, the input
 * is permuted first. With 4 channels and 4 filters to a group, the lanes need channels
 * j + (0 0 0 0 4 4 4 4 ...) for j from 0 to 3, so no lane ever multiplies by a filler. */
#include <string.h>

#include "runtime/cpu/convolution/convolution.h"
#include "runtime/cpu/epilogue.h"
#include "runtime/cpu/gemm/weights.h"

enum {
    STRIP_ELEMENTS = 4096, /* of the result, that the epilogue gets at a time */
    TASK_WORK = 1 << 17,   /* multiplications that are worth a task */
    TASKS_PER_THREAD = 8,
};

typedef struct {
    const Convolution *conv;

    /* If the micro-kernel cannot slide along the window's rows, each tap is given to it as a
     * row. */
    int64_t window_rows, window_columns, stride, span;

    int64_t vectors; /* of filters */
    const ChannelMap *maps;
    const float *weights, *zeros;

    int64_t block_pixels, blocks_per_row, blocks, tasks;
    int64_t ahead_bytes;
    char *scratch;
    size_t scratch_bytes;
} Job;

static ChannelMap map_channels(const Convolution *conv, int64_t first_filter) {
    int64_t first_group = first_filter / conv->group_filters;
    ChannelMap map = {.first = first_group * conv->group_channels};
    for (int64_t i = 0; i < smaller(conv->micro->lanes, conv->filters - first_filter); i++) {
        int64_t group = (first_filter + i) / conv->group_filters;
        map.lanes[i] = (int32_t)((group - first_group) * conv->group_channels);
        map.count = map.lanes[i] + conv->group_channels;
    }
    return map;
}

bool has_narrow_groups(const Convolution *conv) {
    if (conv->groups == 1 || conv->group_channels > conv->micro->lanes ||
        (conv->group_channels > 1 && conv->group_filters > conv->micro->lanes))
        return false;
    /* One vector of the input must hold what each vector of filters needs. The pattern repeats. */
    for (int64_t i = 0; i < smaller(conv->group_filters, conv->micro->lanes); i++)
        if (map_channels(conv, i * conv->micro->lanes).count > conv->micro->lanes)
            return false;
    return true;
}

/* ---- The weight --------------------------------------------------------------------------- */

/* It is packed as the weights, a pixel of zeros, and the maps. */
static int64_t packed_floats(const Job *job) {
    return job->vectors * job->conv->micro->lanes * job->conv->group_channels * job->conv->taps;
}

static int64_t maps_offset(const Job *job) {
    return (packed_floats(job) + divide_up(job->conv->channels, MAX_LANES) * MAX_LANES) *
           WORD_BYTES;
}

static const float *first_tap(const Convolution *conv, int64_t filter, int64_t channel) {
    const float *weight = (const float *)conv->weight;
    if (!conv->is_transposed)
        return weight + (filter * conv->group_channels + channel) * conv->taps;
    int64_t row = filter / conv->group_filters * conv->group_channels + channel;
    return weight + (row * conv->group_filters + filter % conv->group_filters + 1) * conv->taps - 1;
}

static Status pack_filters(Cpu *cpu, const void *context, char *packed, Error *error) {
    (void)error;
    if (is_dry_run(&cpu->backend))
        return DTYPEC_OK;
    const Job *job = context;
    const Convolution *conv = job->conv;
    int64_t lanes = conv->micro->lanes, channels = conv->group_channels;
    memset(packed, 0, (size_t)maps_offset(job));
    for (int64_t filter = 0; filter < conv->filters; filter++) {
        float *to =
            (float *)packed + filter / lanes * lanes * channels * conv->taps + filter % lanes;
        for (int64_t channel = 0; channel < channels; channel++) {
            const float *from = first_tap(conv, filter, channel);
            int64_t tap = 0, step = conv->is_transposed ? -1 : 1;
            for (int64_t row = 0; row < job->window_rows; row++)
                for (int64_t i = 0; i < job->window_columns; i++, tap += step)
                    to[((row * channels + channel) * job->window_columns + i) * lanes] = from[tap];
        }
    }
    ChannelMap *maps = (ChannelMap *)(packed + maps_offset(job));
    for (int64_t i = 0; i < job->vectors; i++)
        maps[i] = map_channels(conv, i * lanes);
    return DTYPEC_OK;
}

/* ---- The input ---------------------------------------------------------------------------- */

/* The rows of the input that the window covers for a row of the result. */
static void find_rows(const Convolution *conv, int64_t index, const char **rows) {
    const WindowAxis *planes = &conv->axes[PLANES], *height = &conv->axes[HEIGHT];
    int64_t row = index % height->output, plane = index / height->output % planes->output;
    int64_t image = index / height->output / planes->output;
    for (int64_t i = 0; i < planes->window; i++)
        for (int64_t j = 0; j < height->window; j++)
            *rows++ = input_row(conv, image, spaced_place(planes, plane, i),
                                spaced_place(height, row, j));
}

static void find_spaced_pixels(const Job *job, const float *pixels, int64_t first,
                               const float **inputs) {
    const WindowAxis *width = &job->conv->axes[WIDTH];
    for (int64_t i = 0; i < job->span; i++)
        inputs[i] = job->zeros;
    int64_t place = divide_up(larger(first, 0), width->spacing);
    for (; pixels && place < width->input && place * width->spacing - first < job->span; place++)
        inputs[place * width->spacing - first] = pixels + place * job->conv->channels;
}

static void find_pixels(const Job *job, const char *const *rows, int64_t column,
                        const float **inputs) {
    const WindowAxis *width = &job->conv->axes[WIDTH];
    int64_t channels = job->conv->channels, step = job->window_columns == 1 ? width->stride : 1;
    int64_t span = job->span, row_count = job->conv->taps / width->window;
    for (int64_t row = 0; row < row_count; row++) {
        const float *pixels = (const float *)rows[row];
        for (int64_t tap = 0; tap < width->window; tap += job->window_columns) {
            int64_t place = input_place(width, column, tap);
            if (width->spacing > 1)
                find_spaced_pixels(job, pixels, place, inputs);
            else if (pixels && place >= 0 && place + (span - 1) * step < width->input)
                for (int64_t i = 0; i < span; i++)
                    inputs[i] = pixels + (place + i * step) * channels;
            else
                for (int64_t i = 0; i < span; i++, place += step)
                    inputs[i] =
                        pixels && is_inside(width, place) ? pixels + place * channels : job->zeros;
            inputs += span;
        }
    }
}

/* The processor's own prefetchers lose track of so many short runs. The rows that the window will
 * cover next follow its last one in memory, and each block of this row fetches its share of them.
 */
static void look_ahead(const Job *job, const char *const *rows, int64_t column, DirectTile *tile) {
    const Convolution *conv = job->conv;
    const WindowAxis *height = &conv->axes[HEIGHT], *width = &conv->axes[WIDTH];
    const char *last = rows[conv->taps / width->window - 1];
    int64_t row_bytes = width->input * conv->channels * WORD_BYTES;
    tile->ahead =
        last ? last + row_bytes + column / job->block_pixels * job->vectors * job->ahead_bytes
             : conv->weight;
    tile->ahead_bytes = last && height->output > 1 ? job->ahead_bytes : 0;
}

static void convolve_blocks(const void *context, int task, int thread) {
    const Job *job = context;
    const Convolution *conv = job->conv;
    const char **rows = (const char **)(job->scratch + (size_t)thread * job->scratch_bytes);
    const float **inputs = (const float **)(rows + job->window_rows);
    DirectTile tile = {inputs,
                       job->window_rows,
                       job->window_columns,
                       job->stride,
                       job->block_pixels,
                       job->maps,
                       conv->group_channels,
                       conv->filters,
                       conv->group_channels == 1 && conv->group_filters == 1,
                       job->weights,
                       conv->bias};

    int64_t first = job->blocks * task / job->tasks, end = job->blocks * (task + 1) / job->tasks;
    int64_t width = conv->axes[WIDTH].output,
            column = first % job->blocks_per_row * job->block_pixels;
    int64_t pixel = first / job->blocks_per_row * width + column, followed = pixel;
    for (int64_t block = first; block < end; block++) {
        if (block == first || !column)
            find_rows(conv, pixel / width, rows);
        find_pixels(job, rows, column, inputs);
        tile.pixels = smaller(job->block_pixels, width - column);
        tile.result = conv->result + pixel * conv->filters;
        look_ahead(job, rows, column, &tile);
        conv->micro->convolve(&tile);
        pixel += tile.pixels;
        column = column + job->block_pixels < width ? column + job->block_pixels : 0;
        if (block + 1 == end || (pixel - followed) * conv->filters >= STRIP_ELEMENTS) {
            cpu_run_epilogue(conv->cpu, conv->bound, followed, pixel, 0, conv->filters);
            followed = pixel;
        }
    }
}

/* Wide blocks load less for each multiplication, unless too much of them is past the row's end. */
static int64_t choose_block(const Convolution *conv, bool slides) {
    const WindowAxis *width = &conv->axes[WIDTH];
    int64_t wide = divide_up(width->output, WIDE_DIRECT_PIXELS) * WIDE_DIRECT_PIXELS;
    int64_t narrow = divide_up(width->output, DIRECT_PIXELS) * DIRECT_PIXELS;
    bool can_be_wide = slides && width->stride == 1 && conv->micro->lanes == MAX_LANES;
    return can_be_wide && wide <= narrow + narrow / 8 ? WIDE_DIRECT_PIXELS : DIRECT_PIXELS;
}

static Job describe(const Convolution *conv) {
    const WindowAxis *axes = conv->axes, *width = &axes[WIDTH];
    bool slides = (width->window == 3 || width->window == 5 || width->window == 7) &&
                  width->stride <= 2 && width->dilation == 1;
    Job job = {conv, .window_columns = slides ? width->window : 1,
               .stride = slides ? width->stride : 1,
               .vectors = divide_up(conv->filters, conv->micro->lanes),
               .block_pixels = choose_block(conv, slides)};
    job.blocks_per_row = divide_up(width->output, job.block_pixels);
    job.window_rows = conv->taps / job.window_columns;
    job.span = (job.block_pixels - 1) * job.stride + job.window_columns;
    job.blocks = conv->images * axes[PLANES].output * axes[HEIGHT].output * job.blocks_per_row;
    job.ahead_bytes = divide_up(smaller(axes[HEIGHT].stride, axes[HEIGHT].window) * width->input *
                                    conv->channels * WORD_BYTES,
                                job.blocks_per_row * job.vectors);
    int64_t per_task = divide_up(TASK_WORK, job.block_pixels * packed_floats(&job));
    job.tasks = smaller(divide_up(job.blocks, per_task),
                        (int64_t)pool_size(conv->cpu->pool) * TASKS_PER_THREAD);
    int64_t pointers = job.window_rows * (1 + job.span);
    job.scratch_bytes =
        (size_t)divide_up(pointers * (int64_t)sizeof(char *), CACHE_LINE) * CACHE_LINE;
    return job;
}

Status convolve_directly(Cpu *cpu, const Convolution *conv, Error *error) {
    Job job = describe(conv);
    const char *packed;
    int64_t bytes = maps_offset(&job) + job.vectors * (int64_t)sizeof(ChannelMap);
    TRY(packed_weight(cpu, conv->bound, pack_filters, &job, bytes, &packed, error));
    job.weights = (const float *)packed;
    job.zeros = job.weights + packed_floats(&job);
    job.maps = (const ChannelMap *)(packed + maps_offset(&job));
    TRY(cpu_scratch(cpu, job.scratch_bytes, &job.scratch, error));
    cpu_run(cpu, convolve_blocks, &job, (int)job.tasks);
    return DTYPEC_OK;
}
