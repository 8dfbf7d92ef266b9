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
 * of [tiles, channels] by [channels, filters]. The filters are transformed once. A task transforms
 * the input of some tiles, multiplies, and transforms the sums back, all within the cache.
 *
 * Cancellation doubles the error of its sums, so they are kept a quarter as long as the plain ones,
 * which makes up for that. Larger tiles would lose far more. It would also turn an infinity into
 * NaN, so values that are not finite, or so large that a sum might not be, go to the plain GEMM.
 */
#include <stdatomic.h>
#include <string.h>

#include "runtime/cpu/convolution/convolution.h"
#include "runtime/cpu/epilogue.h"
#include "runtime/cpu/gemm/blocked.h"
#include "runtime/cpu/gemm/weights.h"

enum {
    MIN_CHANNELS = 32,       /* and filters, below which the transforms cost what is gained */
    MIN_TILES = 12,          /* below which reading the larger weight costs what is gained */
    MAX_TILES = 72,          /* of a task; a multiple of MICRO_ROWS */
    BLOCK_CHANNELS = 64,     /* that one sum goes over */
    STRIP_FILTERS = 64,      /* whose sums are transformed together; a whole number of panels */
    TRANSPOSED_CHANNELS = 7, /* of the filters at a time: 63 words */
    CHECKED_PART = 1 << 16,
    MAX_TASKS = 1 << 20,
};

/* A sum of 2^31 products of two such values, transformed, is still finite. */
static const float LARGEST_VALUE = 0x1p44F;

/* What comes before the transformed filters, [strip][point][depth block][panel][word][column]. */
typedef struct {
    _Alignas(CACHE_LINE) bool is_bounded;
} Header;

typedef struct {
    const Convolution *conv;
    Depth depth;
    int64_t strips, padded_channels;
    int64_t tiles_down, tiles_across, tiles; /* the first two are an image's */
    int64_t task_tiles, task_strips, tasks_across;
    float *weights;
    char *scratch;
    size_t scratch_bytes;
} Job;

static int64_t count_tiles(const Convolution *conv) {
    return conv->images * divide_up(conv->axes[HEIGHT].output, 2) *
           divide_up(conv->axes[WIDTH].output, 2);
}

bool suits_winograd(const Convolution *conv) {
    const WindowAxis *axes = conv->axes;
    for (int i = HEIGHT; i <= WIDTH; i++)
        if (axes[i].window != 3 || axes[i].stride != 1 || axes[i].dilation != 1 ||
            axes[i].output < 3)
            return false;
    return conv->bound->result.rank == 4 && conv->groups == 1 && conv->element_bytes == 4 &&
           conv->bound->operands[1].is_constant && conv->input && conv->channels >= MIN_CHANNELS &&
           conv->filters >= MIN_CHANNELS && count_tiles(conv) >= MIN_TILES &&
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
    if (!check->micro->is_bounded(check->elements + first, smaller(share, check->count - first),
                                  LARGEST_VALUE))
        *check->is_bounded = false;
}

static bool is_bounded(const Convolution *conv, const Array *x) {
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

static float *find_panels(const Job *job, int64_t strip, int64_t point, const DepthBlock *block) {
    int64_t channels = job->conv->channels;
    return job->weights + strip * STRIP_FILTERS * WINOGRAD_POINTS * channels +
           (point * channels + block->first) * strip_width(job, strip);
}

/* In f64, so that each point is rounded once. The taps are [9][width], and the points `stride`
 * apart. */
static void transform_taps(float *restrict points, int64_t stride, const float *restrict taps,
                           int64_t width) {
    for (int64_t row = 0; row < 4; row++) {
        static const double shares[4][3] = {{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}};
        double g[3][STRIP_FILTERS];
        for (int64_t column = 0; column < 3; column++)
            for (int64_t i = 0; i < width; i++)
                g[column][i] = shares[row][0] * taps[column * width + i] +
                               shares[row][1] * taps[(3 + column) * width + i] +
                               shares[row][2] * taps[(6 + column) * width + i];
        for (int64_t column = 0; column < 4; column++)
            for (int64_t i = 0; i < width; i++)
                points[(4 * row + column) * stride + i] =
                    (float)(shares[column][0] * g[0][i] + shares[column][1] * g[1][i] +
                            shares[column][2] * g[2][i]);
    }
}

static void transform_strip(const void *context, int strip, int thread) {
    (void)thread;
    const Job *job = context;
    const Convolution *conv = job->conv;
    int64_t stride = conv->channels * strip_width(job, strip), length = 9 * conv->channels;
    for (int64_t first = 0; first < strip_filters(job, strip);
         first += conv->micro->panel_columns) {
        int64_t count = smaller(conv->micro->panel_columns, strip_filters(job, strip) - first);
        int64_t width = smaller(conv->micro->panel_columns, strip_width(job, strip) - first);
        const float *filters =
            (const float *)conv->weight + ((int64_t)strip * STRIP_FILTERS + first) * length;
        for (int64_t index = 0; index < job->depth.blocks; index++) {
            DepthBlock block = depth_block(&job->depth, index);
            float *panel = find_panels(job, strip, 0, &block) + first * block.words;
            for (int64_t done = 0; done < block.words; done += TRANSPOSED_CHANNELS) {
                float taps[TRANSPOSED_CHANNELS * 9 * STRIP_FILTERS];
                int64_t channels = smaller(TRANSPOSED_CHANNELS, block.words - done);
                MatrixOperand b = {DT_F32, (const char *)(filters + 9 * (block.first + done)), 0,
                                   length, true};
                conv->micro->pack(taps, &b, 9 * channels, count, false);
                for (int64_t i = 0; i < channels; i++)
                    transform_taps(panel + (done + i) * width, stride, taps + 9 * i * width, width);
            }
        }
    }
}

static Status transform_filters(Cpu *cpu, const void *context, char *packed, Error *error) {
    (void)error;
    if (is_dry_run(&cpu->backend))
        return DTYPEC_OK;
    Job job = *(const Job *)context;
    Header *header = (Header *)packed;
    header->is_bounded = is_bounded(job.conv, &job.conv->bound->operands[1]);
    job.weights = (float *)(header + 1);
    cpu_run(cpu, transform_strip, &job, (int)job.strips);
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
} Tiles;

/* The top left pixel of a tile. */
typedef struct {
    int64_t image, row, column;
} Corner;

static Corner corner_of(const Job *job, int64_t tile) {
    int64_t rows = tile / job->tiles_across;
    return (Corner){rows / job->tiles_down, rows % job->tiles_down * 2,
                    tile % job->tiles_across * 2};
}

static int64_t pixel_at(const Convolution *conv, Corner corner) {
    return (corner.image * conv->axes[HEIGHT].output + corner.row) * conv->axes[WIDTH].output +
           corner.column;
}

static void advance(const Convolution *conv, Corner *corner, int64_t tiles) {
    if ((corner->column += 2 * tiles) < conv->axes[WIDTH].output)
        return;
    corner->column = 0;
    if ((corner->row += 2) >= conv->axes[HEIGHT].output)
        *corner = (Corner){corner->image + 1};
}

static void transform_inputs(const Job *job, const Tiles *tiles) {
    const Convolution *conv = job->conv;
    const WindowAxis *height = &conv->axes[HEIGHT], *width = &conv->axes[WIDTH];
    Corner corner = corner_of(job, tiles->first);
    for (int64_t tile = 0; tile < tiles->count; tile++, advance(conv, &corner, 1)) {
        const float *pixels[WINOGRAD_POINTS];
        for (int i = 0; i < 4; i++) {
            const float *row =
                (const float *)input_row(conv, corner.image, 0, input_place(height, corner.row, i));
            for (int j = 0; j < 4; j++) {
                int64_t column = input_place(width, corner.column, j);
                pixels[4 * i + j] =
                    row && is_inside(width, column) ? row + column * conv->channels : tiles->zeros;
            }
        }
        conv->micro->transform_input(tiles->inputs + tile * job->padded_channels,
                                     tiles->input_stride, pixels, conv->channels);
    }
}

enum { FOR_NEXT_PANELS, FOR_NEXT_TILES, FOR_RESULT };

/* Tiles cover about four times as many pixels, from a row below their first corner on. */
static void look_ahead(const Job *job, const Tiles *tiles, int64_t strip, bool is_last,
                       Lookahead *ahead) {
    const Convolution *conv = job->conv;
    int64_t pixel = pixel_at(conv, corner_of(job, tiles->first)) + job->tiles_across;
    ahead[FOR_RESULT] =
        lookahead_of(conv->result + pixel * conv->filters + strip * STRIP_FILTERS, 4 * tiles->count,
                     strip_filters(job, strip) * WORD_BYTES, conv->filters * WORD_BYTES);
    Corner next = corner_of(job, tiles->first + tiles->count);
    const char *row = input_row(conv, next.image, 0, input_place(&conv->axes[HEIGHT], next.row, 2));
    int64_t bytes = conv->channels * WORD_BYTES;
    if (is_last && row && next.image < conv->images)
        ahead[FOR_NEXT_TILES] =
            lookahead_of(row + next.column * bytes, 1, 4 * tiles->count * bytes, 0);
}

/* The panels are read in the order in which they are stored, so the next ones follow these. */
static void multiply_point(const Job *job, const Tiles *tiles, int64_t strip, int64_t point,
                           Prefetches *prefetches) {
    const Microkernels *micro = job->conv->micro;
    for (int64_t index = 0; index < job->depth.blocks; index++) {
        DepthBlock block = depth_block(&job->depth, index);
        const char *left[MAX_TILES];
        point_at_rows(left, tiles->inputs + point * tiles->input_stride + block.first,
                      job->padded_channels * WORD_BYTES, tiles->count);
        const float *panels = find_panels(job, strip, point, &block);
        int64_t columns = strip_width(job, strip), words = block.words * columns;
        prefetches->list[FOR_NEXT_PANELS] = lookahead_of(panels + words, 1, words * WORD_BYTES, 0);
        for (int i = FOR_NEXT_TILES; i < LOOKAHEADS; i++)
            share_lookahead(&prefetches->list[i], 1,
                            (WINOGRAD_POINTS - point) * job->depth.blocks - index);
        float *sums = tiles->sums + point * tiles->sum_stride;
        MicroTile tile = {.left = left,
                          .panels = panels,
                          .rows = tiles->count,
                          .columns = columns,
                          .runs = 1,
                          .run_words = block.words,
                          .addend = index ? sums : NULL,
                          .result = (char *)sums,
                          .addend_stride = STRIP_FILTERS,
                          .result_stride = STRIP_FILTERS,
                          .prefetches = prefetches};
        pace_prefetches(micro, &tile);
        micro->multiply(&tile);
    }
}

static void transform_sums(const Job *job, const Tiles *tiles, int64_t strip) {
    const Convolution *conv = job->conv;
    int64_t height = conv->axes[HEIGHT].output, width = conv->axes[WIDTH].output;
    int64_t filter = strip * STRIP_FILTERS;
    Corner corner = corner_of(job, tiles->first);
    for (int64_t tile = 0; tile < tiles->count; tile++, advance(conv, &corner, 1)) {
        float *pixels[4], *first = conv->result + pixel_at(conv, corner) * conv->filters + filter;
        for (int i = 0; i < 4; i++)
            pixels[i] = corner.row + i / 2 < height && corner.column + i % 2 < width
                            ? first + (i / 2 * width + i % 2) * conv->filters
                            : NULL;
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
    Corner corner = corner_of(job, tiles->first);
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

static int64_t point_stride(int64_t floats) {
    return (divide_up(floats, MAX_LANES) | 1) * MAX_LANES;
}

static void convolve_tiles(const void *context, int task, int thread) {
    const Job *job = context;
    float *zeros = (float *)(job->scratch + (size_t)thread * job->scratch_bytes);
    memset(zeros, 0, (size_t)job->padded_channels * sizeof *zeros);
    Tiles tiles = {.first = task / job->tasks_across * job->task_tiles,
                   .zeros = zeros,
                   .inputs = zeros + job->padded_channels,
                   .input_stride = point_stride(job->task_tiles * job->padded_channels),
                   .sum_stride = point_stride(job->task_tiles * STRIP_FILTERS)};
    tiles.count = smaller(job->task_tiles, job->tiles - tiles.first);
    tiles.sums = tiles.inputs + WINOGRAD_POINTS * tiles.input_stride;

    transform_inputs(job, &tiles);
    int64_t first = task % job->tasks_across * job->task_strips;
    int64_t end = smaller(first + job->task_strips, job->strips);
    for (int64_t strip = first; strip < end; strip++) {
        Prefetches prefetches = {0};
        look_ahead(job, &tiles, strip, strip + 1 == end, prefetches.list);
        for (int64_t point = 0; point < WINOGRAD_POINTS; point++)
            multiply_point(job, &tiles, strip, point, &prefetches);
        transform_sums(job, &tiles, strip);
    }
    run_epilogue(job, &tiles, first * STRIP_FILTERS,
                 smaller(end * STRIP_FILTERS, job->conv->filters));
}

/* More tiles to a task read the filters less often, and more filters transform the input less
 * often. The constants say what each costs, in tiles and in filters. */
static void choose_tasks(Job *job, int64_t threads) {
    enum { FETCHING_TILES = 4, TRANSFORMING_FILTERS = 8 };
    int64_t fewest = divide_up(job->tiles, MAX_TILES);
    double least = 0;
    for (int64_t strips = job->strips; strips > 0; strips = strips * 3 / 4) {
        for (int64_t down = fewest; down < fewest + 4 * threads; down += 1 + (down - fewest) / 8) {
            int64_t tiles = divide_up(job->tiles, down * MICRO_ROWS) * MICRO_ROWS;
            int64_t tasks = divide_up(job->tiles, tiles) * divide_up(job->strips, strips);
            double cost = ((double)divide_up(tasks, threads) + (threads > 1 ? 0.25 : 0)) *
                          (double)(tiles + FETCHING_TILES) *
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

Status convolve_by_winograd(Cpu *cpu, const Convolution *conv, Error *error) {
    Job job = {.conv = conv,
               .depth = depth_of(1, conv->channels, DT_F32, BLOCK_CHANNELS),
               .strips = divide_up(conv->filters, STRIP_FILTERS),
               .padded_channels = divide_up(conv->channels, MAX_LANES) * MAX_LANES,
               .tiles_down = divide_up(conv->axes[HEIGHT].output, 2),
               .tiles_across = divide_up(conv->axes[WIDTH].output, 2),
               .tiles = count_tiles(conv)};
    int64_t filters = divide_up(conv->filters, MAX_LANES) * MAX_LANES;
    int64_t bytes =
        (int64_t)sizeof(Header) + WINOGRAD_POINTS * conv->channels * filters * WORD_BYTES;
    const char *packed;
    TRY(packed_weight(cpu, conv->bound, transform_filters, &job, bytes, &packed, error));
    if (is_dry_run(&cpu->backend)) /* the values will decide, so it prepares for both */
        TRY(convolve_indirectly(cpu, conv, error));
    else if (!((const Header *)packed)->is_bounded || !is_bounded(conv, &conv->bound->operands[0]))
        return convolve_indirectly(cpu, conv, error);

    job.weights = (float *)(packed + sizeof(Header));
    choose_tasks(&job, pool_size(cpu->pool));
    int64_t points = point_stride(job.task_tiles * job.padded_channels) +
                     point_stride(job.task_tiles * STRIP_FILTERS);
    job.scratch_bytes = (size_t)(job.padded_channels + WINOGRAD_POINTS * points) * sizeof(float);
    TRY(cpu_scratch(cpu, job.scratch_bytes, &job.scratch, error));
    cpu_run(cpu, convolve_tiles, &job,
            (int)(divide_up(job.tiles, job.task_tiles) * job.tasks_across));
    return DTYPEC_OK;
}
