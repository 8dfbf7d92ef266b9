/* Winograd's F(2 x 2, 3 x 3) makes a tile of 2 x 2 pixels with 16 multiplications for each channel
 * and filter, where the plain sum has 36. Along one axis, two results of the filter g on the inputs
 * d are
 *
 *     m0 = (d0 - d2) g0                    y0 = m0 + m1 + m2
 *     m1 = (d1 + d2) (g0 + g1 + g2) / 2    y1 = m1 - m2 - m3
 *     m2 = (d2 - d1) (g0 - g1 + g2) / 2
 *     m3 = (d1 - d3) g2
 *
 * and the same is done along the other. Summed over the channels, each of the 16 points is a GEMM
 * of [tiles, channels] by [channels, filters]. A task transforms the input of some tiles,
 * multiplies, and transforms the sums back, all within the cache.
 *
 * A constant weight is transformed once, and a small one once in each run. Any other is transformed
 * by each task, a panel at a time, which costs less than writing it to memory and reading it back.
 *
 * Cancellation doubles the error of its sums, so they are kept a quarter as long as the plain ones,
 * which makes up for that. Larger tiles would lose far more. It would also turn an infinity into
 * NaN, so values that are not finite, or so large that a sum might not be, go to the plain sum.
 */
#include "runtime/cpu/convolution/winograd.h"

#include <stdatomic.h>
#include <string.h>

#include "runtime/cpu/epilogue.h"
#include "runtime/cpu/gemm/blocked.h"
#include "runtime/cpu/gemm/weights.h"

enum {
    MIN_CHANNELS = 32, /* and filters, below which the transforms cost what is gained */
    MIN_TILES = 12,    /* below which reading a larger constant weight costs what is gained */
    MIN_TRANSFORMING_TILES = 4, /* likewise, for a weight that is transformed in each run */
    MAX_TILES = 72,             /* of a task; a multiple of MICRO_ROWS */
    BLOCK_CHANNELS = 64,        /* that one sum goes over */
    STRIP_FILTERS = 64,         /* whose sums are transformed together; a whole number of panels */
    SMALL_WEIGHT = 1 << 20,     /* bytes, transformed */
    CHECKED_PART = 1 << 16,
    MAX_TASKS = 1 << 20,
};

/* What comes before the transformed filters, [strip][point][depth block][panel][word][column]. */
typedef struct {
    _Alignas(CACHE_LINE) atomic_bool is_bounded;
} Header;

typedef struct {
    const Convolution *conv;
    Depth depth;
    int64_t strips, padded_channels;
    int64_t tiles_across, tiles; /* of a row, and in all */
    int64_t task_tiles, task_strips, tasks_across;
    float *weights;          /* transformed, or NULL if the tasks do that */
    atomic_bool *is_bounded; /* cleared by whatever transforms a filter that is not */
    char *scratch;
    size_t scratch_bytes;
} Job;

bool suits_winograd(const Convolution *conv) {
    const WindowAxis *axes = conv->axes;
    bool is_constant = conv->bound->operands[1].is_constant;
    for (int i = HEIGHT; i <= WIDTH; i++)
        if (axes[i].window != 3 || axes[i].stride != 1 || axes[i].dilation != 1 ||
            axes[i].input < 2 || axes[i].output < (is_constant ? 3 : 2))
            return false;
    return conv->bound->operands[0].rank == 4 && conv->groups == 1 && conv->element_bytes == 4 &&
           conv->input && conv->channels >= MIN_CHANNELS && conv->filters >= MIN_CHANNELS &&
           count_tiles(conv) >= (is_constant ? MIN_TILES : MIN_TRANSFORMING_TILES) &&
           count_tiles(conv) <= INT32_MAX / conv->filters;
}

/* ---- The range of the values -------------------------------------------------------------- */

typedef struct {
    const Microkernels *micro;
    const float *elements;
    int64_t count, tasks;
    atomic_bool *is_bounded;
} Check;

static void check_part(const void *context, int task, int thread) {
    (void)thread;
    const Check *check = context;
    int64_t share = divide_up(check->count, check->tasks * MAX_LANES) * MAX_LANES;
    int64_t first = smaller(task * share, check->count);
    if (!check->micro->is_bounded(check->elements + first, smaller(share, check->count - first)))
        *check->is_bounded = false;
}

bool is_bounded(const Convolution *conv, const Array *x) {
    atomic_bool answer = true;
    Check check = {conv->micro, (const float *)x->address, 1, .is_bounded = &answer};
    for (int axis = 0; axis < x->rank; axis++)
        check.count *= x->sizes[axis];
    check.tasks = smaller(check.count / CHECKED_PART + 1, MAX_TASKS);
    cpu_run(conv->cpu, check_part, &check, (int)check.tasks);
    return answer;
}

/* ---- The filters -------------------------------------------------------------------------- */

static int64_t strip_filters(const Job *job, int64_t strip) {
    return smaller(STRIP_FILTERS, job->conv->filters - strip * STRIP_FILTERS);
}

/* The filters of a strip, in whole vectors. */
static int64_t strip_width(const Job *job, int64_t strip) {
    return in_whole_vectors(job->conv->micro, strip_filters(job, strip));
}

static int64_t weight_point_stride(const Job *job, int64_t strip) {
    return in_odd_lines(job->conv->channels * strip_width(job, strip));
}

static float *find_panels(const Job *job, int64_t strip, int64_t point, const DepthBlock *block) {
    return job->weights + strip * WINOGRAD_POINTS * weight_point_stride(job, 0) +
           point * weight_point_stride(job, strip) + block->first * strip_width(job, strip);
}

static FilterBlock panel_at(int64_t filter, const DepthBlock *block) {
    return (FilterBlock){0, filter, block->first, block->words};
}

static void transform_panel(const Job *job, FilterBlock panel, float *points, int64_t stride,
                            float *stage) {
    StagedFilters staged = stage_filters(job->conv, &panel, stage);
    job->conv->micro->transform_filters(points, stride, &staged);
    if (!staged.is_bounded)
        *job->is_bounded = false;
}

static void transform_block(const void *context, int task, int thread) {
    const Job *job = context;
    int64_t strip = task / job->depth.blocks, step = job->conv->micro->panel_columns;
    DepthBlock block = depth_block(&job->depth, task % job->depth.blocks);
    for (int64_t first = 0; first < strip_filters(job, strip); first += step)
        transform_panel(job, panel_at(strip * STRIP_FILTERS + first, &block),
                        find_panels(job, strip, 0, &block) + first * block.words,
                        weight_point_stride(job, strip),
                        (float *)(job->scratch + (size_t)thread * job->scratch_bytes));
}

static Status transform_filters(Cpu *cpu, const void *context, char *packed, Error *error) {
    Job job = *(const Job *)context;
    job.scratch_bytes = (size_t)staging_floats(job.conv, BLOCK_CHANNELS) * sizeof(float);
    TRY(cpu_scratch(cpu, job.scratch_bytes, &job.scratch, error));
    if (is_dry_run(&cpu->backend))
        return DTYPEC_OK;
    Header *header = (Header *)packed;
    atomic_init(&header->is_bounded, true);
    job.is_bounded = &header->is_bounded;
    job.weights = (float *)(header + 1);
    cpu_run(cpu, transform_block, &job, (int)(job.strips * job.depth.blocks));
    return DTYPEC_OK;
}

/* ---- Tiles -------------------------------------------------------------------------------- */

/* A task's tiles, and its scratch. The strides between points are odd numbers of cache lines, so
 * that the 16 do not compete for one set of the cache. */
typedef struct {
    int64_t first, count;
    const float *zeros;
    float *inputs, *sums; /* [point][tile][channel] and [point][tile][filter of a strip] */
    int64_t input_stride, sum_stride;
    float *panel, *stage; /* if the task transforms the filters */
} Tiles;

static void transform_inputs(const Job *job, const Tiles *tiles) {
    const Convolution *conv = job->conv;
    Corner corner = corner_of(conv, tiles->first);
    for (int64_t tile = 0; tile < tiles->count; tile++, advance(conv, &corner, 1)) {
        const float *pixels[WINOGRAD_POINTS];
        find_tile_inputs(conv, corner, 0, tiles->zeros, pixels);
        conv->micro->transform_input(tiles->inputs + tile * job->padded_channels,
                                     tiles->input_stride, pixels, conv->channels);
    }
}

enum { FOR_NEXT_PANELS, FOR_NEXT_TILES, FOR_RESULT };

/* Tiles cover about four times as many pixels, from a row below their first corner on. */
static void look_ahead(const Job *job, const Tiles *tiles, int64_t strip, bool is_last,
                       Lookahead *ahead) {
    const Convolution *conv = job->conv;
    int64_t pixel = pixel_at(conv, corner_of(conv, tiles->first)) + job->tiles_across;
    ahead[FOR_RESULT] =
        lookahead_of(conv->result + pixel * conv->filters + strip * STRIP_FILTERS, 4 * tiles->count,
                     strip_filters(job, strip) * WORD_BYTES, conv->filters * WORD_BYTES);
    Corner next = corner_of(conv, tiles->first + tiles->count);
    const char *row = input_row(conv, next.image, 0, input_place(&conv->axes[HEIGHT], next.row, 2));
    int64_t bytes = conv->channels * WORD_BYTES;
    if (is_last && row && next.image < conv->images)
        ahead[FOR_NEXT_TILES] =
            lookahead_of(row + next.column * bytes, 1, 4 * tiles->count * bytes, 0);
}

/* One point, for some columns of the strip and one block of channels. */
static void multiply_point(const Job *job, const Tiles *tiles, int64_t point,
                           const DepthBlock *block, int64_t column, MicroTile tile) {
    const char *left[MAX_TILES];
    point_at_rows(left, tiles->inputs + point * tiles->input_stride + block->first,
                  job->padded_channels * WORD_BYTES, tiles->count);
    float *sums = tiles->sums + point * tiles->sum_stride + column;
    tile.left = left;
    tile.rows = tiles->count;
    tile.runs = 1;
    tile.run_words = block->words;
    tile.addend = block->first ? sums : NULL;
    tile.result = (char *)sums;
    tile.addend_stride = tile.result_stride = STRIP_FILTERS;
    pace_prefetches(job->conv->micro, &tile);
    job->conv->micro->multiply(&tile);
}

/* The panels are read in the order in which they are stored, so the next ones follow these. */
static void multiply_strip(const Job *job, const Tiles *tiles, int64_t strip,
                           Prefetches *prefetches) {
    int64_t blocks = job->depth.blocks, steps = WINOGRAD_POINTS * blocks;
    for (int64_t step = 0; step < steps; step++) {
        DepthBlock block = depth_block(&job->depth, step % blocks);
        const float *panels = find_panels(job, strip, step / blocks, &block);
        int64_t columns = strip_width(job, strip), words = block.words * columns;
        prefetches->list[FOR_NEXT_PANELS] = lookahead_of(panels + words, 1, words * WORD_BYTES, 0);
        for (int i = FOR_NEXT_TILES; i < LOOKAHEADS; i++)
            share_lookahead(&prefetches->list[i], 1, steps - step);
        multiply_point(job, tiles, step / blocks, &block, 0,
                       (MicroTile){.panels = panels, .columns = columns, .prefetches = prefetches});
    }
}

/* A strip's panels are taken block by block. The step after its last is the next strip's first. */
static FilterBlock panel_of_step(const Job *job, int64_t strip, int64_t step, DepthBlock *block) {
    int64_t width = job->conv->micro->panel_columns;
    int64_t panels = divide_up(strip_filters(job, strip), width);
    bool is_past = step == panels * job->depth.blocks;
    *block = depth_block(&job->depth, is_past ? 0 : step / panels);
    return panel_at((strip + is_past) % job->strips * STRIP_FILTERS + step % panels * width, block);
}

static void transform_and_multiply_strip(const Job *job, const Tiles *tiles, int64_t strip) {
    const Convolution *conv = job->conv;
    int64_t width = conv->micro->panel_columns, stride = in_odd_lines(BLOCK_CHANNELS * width);
    int64_t steps = divide_up(strip_filters(job, strip), width) * job->depth.blocks;
    for (int64_t step = 0; step < steps; step++) {
        DepthBlock block;
        FilterBlock next = panel_of_step(job, strip, step + 1, &block);
        FilterBlock panel = panel_of_step(job, strip, step, &block);
        transform_panel(job, panel, tiles->panel, stride, tiles->stage);
        Prefetches prefetches = {.list[FOR_NEXT_PANELS] = look_at_filters(conv, &next)};
        int64_t column = panel.filter % STRIP_FILTERS;
        MicroTile tile = {.columns = smaller(width, strip_width(job, strip) - column),
                          .prefetches = &prefetches};
        for (int64_t point = 0; point < WINOGRAD_POINTS; point++) {
            share_lookahead(&prefetches.list[FOR_NEXT_PANELS], 1, WINOGRAD_POINTS - point);
            tile.panels = tiles->panel + point * stride;
            multiply_point(job, tiles, point, &block, column, tile);
        }
    }
}

static void transform_sums(const Job *job, const Tiles *tiles, int64_t strip) {
    const Convolution *conv = job->conv;
    int64_t filter = strip * STRIP_FILTERS;
    Corner corner = corner_of(conv, tiles->first);
    for (int64_t tile = 0; tile < tiles->count; tile++, advance(conv, &corner, 1)) {
        float *pixels[4];
        for (int i = 0; i < 4; i++) {
            int64_t pixel = tile_pixel(conv, corner, i);
            pixels[i] = pixel < 0 ? NULL : conv->result + pixel * conv->filters + filter;
        }
        conv->micro->transform_result(pixels, tiles->sums + tile * STRIP_FILTERS, tiles->sum_stride,
                                      conv->bias ? conv->bias + filter : NULL,
                                      strip_filters(job, strip));
    }
}

/* Tiles that lie side by side are a run of pixels in each of two rows. */
static void run_epilogue(const Job *job, const Tiles *tiles, int64_t first_filter,
                         int64_t end_filter) {
    const Convolution *conv = job->conv;
    int64_t height = conv->axes[HEIGHT].output, width = conv->axes[WIDTH].output;
    Corner corner = corner_of(conv, tiles->first);
    for (int64_t done = 0; done < tiles->count;) {
        int64_t count = smaller(tiles->count - done, job->tiles_across - corner.column / 2);
        int64_t pixel = pixel_at(conv, corner), pixels = smaller(2 * count, width - corner.column);
        for (int64_t row = 0; row < smaller(2, height - corner.row); row++, pixel += width)
            cpu_run_epilogue(conv->cpu, conv->bound, pixel, pixel + pixels, first_filter,
                             end_filter);
        advance(conv, &corner, count);
        done += count;
    }
}

static int64_t panel_floats(const Convolution *conv) {
    return WINOGRAD_POINTS * in_odd_lines(BLOCK_CHANNELS * conv->micro->panel_columns);
}

static void convolve_tiles(const void *context, int task, int thread) {
    const Job *job = context;
    float *zeros = (float *)(job->scratch + (size_t)thread * job->scratch_bytes);
    memset(zeros, 0, (size_t)job->padded_channels * sizeof *zeros);
    Tiles tiles = {.first = task / job->tasks_across * job->task_tiles,
                   .zeros = zeros,
                   .inputs = zeros + job->padded_channels,
                   .input_stride = in_odd_lines(job->task_tiles * job->padded_channels),
                   .sum_stride = in_odd_lines(job->task_tiles * STRIP_FILTERS)};
    tiles.count = smaller(job->task_tiles, job->tiles - tiles.first);
    tiles.sums = tiles.inputs + WINOGRAD_POINTS * tiles.input_stride;
    if (!job->weights) {
        tiles.panel = tiles.sums + WINOGRAD_POINTS * tiles.sum_stride;
        tiles.stage = tiles.panel + panel_floats(job->conv);
    }

    transform_inputs(job, &tiles);
    int64_t first = task % job->tasks_across * job->task_strips;
    int64_t end = smaller(first + job->task_strips, job->strips);
    for (int64_t strip = first; strip < end; strip++) {
        if (job->weights) {
            Prefetches prefetches = {0};
            look_ahead(job, &tiles, strip, strip + 1 == end, prefetches.list);
            multiply_strip(job, &tiles, strip, &prefetches);
        } else {
            transform_and_multiply_strip(job, &tiles, strip);
        }
        transform_sums(job, &tiles, strip);
    }
    if (*job->is_bounded)
        run_epilogue(job, &tiles, first * STRIP_FILTERS,
                     smaller(end * STRIP_FILTERS, job->conv->filters));
}

/* More tiles to a task read the filters less often, and more filters transform the input less
 * often. The constants say what each costs, in tiles and in filters. */
static void choose_tasks(Job *job, int64_t threads) {
    enum { FETCHING_TILES = 4, TRANSFORMING_TILES = 8, TRANSFORMING_FILTERS = 8 };
    int64_t extra_tiles = job->weights ? FETCHING_TILES : TRANSFORMING_TILES;
    int64_t fewest = divide_up(job->tiles, MAX_TILES);
    double least = 0;
    job->task_strips = 1;
    for (int64_t strips = job->strips; strips > 0; strips = strips * 3 / 4) {
        for (int64_t down = fewest; down < fewest + 4 * threads; down += 1 + (down - fewest) / 8) {
            int64_t tiles = divide_up(job->tiles, down * MICRO_ROWS) * MICRO_ROWS;
            int64_t tasks = divide_up(job->tiles, tiles) * divide_up(job->strips, strips);
            double cost = ((double)divide_up(tasks, threads) + (threads > 1 ? 0.25 : 0)) *
                          (double)(tiles + extra_tiles) *
                          (double)(strips * STRIP_FILTERS + TRANSFORMING_FILTERS);
            if (!job->task_tiles || cost < least) {
                least = cost;
                job->task_tiles = tiles;
                job->task_strips = strips;
            }
        }
    }
    job->tasks_across = divide_up(job->strips, job->task_strips);
}

/* Leaves the weights NULL if the tasks are to transform them. */
static Status find_weights(Cpu *cpu, Job *job, Error *error) {
    const BoundCall *bound = job->conv->bound;
    int64_t last = job->strips - 1;
    int64_t floats = last * weight_point_stride(job, 0) + weight_point_stride(job, last);
    int64_t bytes = (int64_t)sizeof(Header) + WINOGRAD_POINTS * floats * WORD_BYTES;
    if (!bound->operands[1].is_constant && (bytes > SMALL_WEIGHT || job->tiles <= MAX_TILES))
        return DTYPEC_OK;
    const char *packed;
    TRY(packed_weight(cpu, bound, transform_filters, job, bytes, &packed, error));
    job->weights = (float *)(packed + sizeof(Header));
    if (!is_dry_run(&cpu->backend) && !((const Header *)packed)->is_bounded)
        *job->is_bounded = false;
    return DTYPEC_OK;
}

static Status run_tasks(Cpu *cpu, Job *job, Error *error) {
    const Convolution *conv = job->conv;
    choose_tasks(job, pool_size(cpu->pool));
    int64_t points = in_odd_lines(job->task_tiles * job->padded_channels) +
                     in_odd_lines(job->task_tiles * STRIP_FILTERS);
    int64_t floats = job->padded_channels + WINOGRAD_POINTS * points;
    floats += job->weights ? 0 : panel_floats(conv) + staging_floats(conv, BLOCK_CHANNELS);
    job->scratch_bytes = (size_t)floats * sizeof(float);
    TRY(cpu_scratch(cpu, job->scratch_bytes, &job->scratch, error));
    cpu_run(cpu, convolve_tiles, job,
            (int)(divide_up(job->tiles, job->task_tiles) * job->tasks_across));
    return DTYPEC_OK;
}

Status convolve_by_winograd(Cpu *cpu, const Convolution *conv, Error *error) {
    atomic_bool can_transform = is_bounded(conv, &conv->bound->operands[0]);
    Job job = {.conv = conv,
               .depth = depth_of(1, conv->channels, DT_F32, BLOCK_CHANNELS),
               .strips = divide_up(conv->filters, STRIP_FILTERS),
               .padded_channels = divide_up(conv->channels, MAX_LANES) * MAX_LANES,
               .tiles_across = tiles_along(conv, WIDTH),
               .tiles = count_tiles(conv),
               .is_bounded = &can_transform};
    TRY(find_weights(cpu, &job, error));
    if (can_transform)
        TRY(run_tasks(cpu, &job, error));
    /* The values decide, so a dry run prepares for both. */
    if (can_transform && !is_dry_run(&cpu->backend))
        return DTYPEC_OK;
    if (conv->bound->operands[1].is_constant)
        return convolve_indirectly(cpu, conv, error);
    return convolve_by_taps(cpu, conv, error); /* which needs no room for the whole weight */
}
