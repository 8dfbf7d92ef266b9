/* A convolution whose input and result both lie channels-first, so that neither is transposed.
 *
 * For a tile of the result, the part of each plane that its windows cover is staged with its
 * padding. Every tap then reads neighbouring elements for neighbouring pixels, at a fixed offset.
 * To keep that true with a stride, a row is staged as that many phases. With a stride of 2,
 *
 *     [a b c d e f g]   is staged as   [a c e g] [b d f]
 *
 * and a window of 3 reads [a c e], [b d f] and [c e g]. The weight is read in place. */
#include <string.h>

#include "runtime/cpu/convolution/convolution.h"
#include "runtime/cpu/epilogue.h"

enum {
    STAGED_FLOATS = 1 << 14, /* that a tile aims for */
    TASK_WORK = 1 << 17,     /* multiplications that are worth a task */
    TASKS_PER_THREAD = 8,
};

typedef struct {
    const Convolution *conv;
    WindowAxis height, width;
    int64_t tile_rows, tile_columns, tiles_down, tiles_across, tiles, tasks;

    /* A tile is staged as [channel][row][phase][pitch]. */
    int64_t staged_rows, pitch;
    int64_t offsets[MAX_PLANAR_PATCH];
    char *scratch;
    size_t scratch_bytes;
} Job;

typedef struct {
    int64_t image, group, row, column;
} Corner;

static int64_t reach_of(const WindowAxis *axis) {
    return (axis->window - 1) * axis->dilation;
}

static int64_t staged_floats(const Job *job) {
    return job->conv->group_channels * job->staged_rows * job->width.stride * job->pitch;
}

/* A last tile that would not fit is shorter. */
static Corner corner_of(const Job *job, int64_t tile) {
    Corner corner = {.column = tile % job->tiles_across * job->tile_columns};
    tile /= job->tiles_across;
    corner.row = tile % job->tiles_down * job->tile_rows;
    tile /= job->tiles_down;
    corner.group = tile % job->conv->groups;
    corner.image = tile / job->conv->groups;
    return corner;
}

SPECIALIZED void gather(float *restrict to, const float *restrict from, int64_t count,
                        int64_t stride) {
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i * stride];
}

static void stage_phase(const Job *job, const Corner *corner, int64_t phase, float *staged) {
    const Convolution *conv = job->conv;
    int64_t stride = job->width.stride, left = input_place(&job->width, corner->column, 0) + phase;
    int64_t first = divide_up(larger(-left, 0), stride);
    int64_t count =
        smaller(divide_up(larger(job->width.input - left, 0), stride), job->pitch) - first;
    int64_t top = input_place(&job->height, corner->row, 0);
    int64_t bottom = smaller(top + job->staged_rows, job->height.input);
    for (int64_t channel = 0; count > 0 && channel < conv->group_channels; channel++) {
        int64_t plane =
            corner->image * conv->channels + corner->group * conv->group_channels + channel;
        for (int64_t row = larger(top, 0); row < bottom; row++) {
            const float *from = (const float *)conv->input +
                                (plane * job->height.input + row) * job->width.input + left +
                                first * stride;
            float *to = staged +
                        ((channel * job->staged_rows + row - top) * stride + phase) * job->pitch +
                        first;
            if (stride == 1)
                gather(to, from, count, 1);
            else if (stride == 2)
                gather(to, from, count, 2);
            else
                gather(to, from, count, stride);
        }
    }
}

static void convolve_tile(const Job *job, Corner corner, float *staged) {
    const Convolution *conv = job->conv;
    const WindowAxis *height = &job->height, *width = &job->width;
    memset(staged, 0, (size_t)staged_floats(job) * sizeof *staged);
    for (int64_t phase = 0; phase < width->stride; phase++)
        stage_phase(job, &corner, phase, staged);

    int64_t filter = corner.group * conv->group_filters, patch = conv->group_channels * conv->taps;
    int64_t row = (corner.image * conv->filters + filter) * height->output + corner.row;
    PlanarTile tile = {.input = staged,
                       .input_stride = height->stride * width->stride * job->pitch,
                       .offsets = job->offsets,
                       .patch = patch,
                       .window_columns = width->window,
                       .weights = (const float *)conv->weight + filter * patch,
                       .bias = conv->bias ? conv->bias + filter : NULL,
                       .filters = conv->group_filters,
                       .rows = smaller(job->tile_rows, height->output - corner.row),
                       .columns = smaller(job->tile_columns, width->output - corner.column),
                       .result = conv->result + row * width->output + corner.column,
                       .result_stride = width->output,
                       .result_plane = height->output * width->output};
    if (height->stride == 1 && height->dilation == 1 && tile.rows >= DIRECT_PIXELS)
        tile.sliding_rows = height->window;
    conv->micro->convolve_planes(&tile);
    for (int64_t i = 0; i < tile.filters; i++, row += height->output)
        cpu_run_epilogue(conv->cpu, conv->bound, row, row + tile.rows, corner.column,
                         corner.column + tile.columns);
}

static void convolve_tiles(const void *context, int task, int thread) {
    const Job *job = context;
    float *staged = (float *)(job->scratch + (size_t)thread * job->scratch_bytes);
    int64_t end = job->tiles * (task + 1) / job->tasks;
    for (int64_t tile = job->tiles * task / job->tasks; tile < end; tile++)
        convolve_tile(job, corner_of(job, tile), staged);
}

/* The length of equal parts that are no longer than `most`, in whole blocks. */
static int64_t part_length(int64_t whole, int64_t most, int64_t block) {
    int64_t parts = divide_up(whole, larger(most / block, 1) * block);
    return smaller(divide_up(whole, parts * block) * block, whole);
}

/* Rows are cut only if eight whole ones would be too much. */
static void choose_tiles(Job *job) {
    const WindowAxis *height = &job->height, *width = &job->width;
    int64_t lanes = job->conv->micro->lanes;
    int64_t pixels = STAGED_FLOATS / (job->conv->group_channels * height->stride * width->stride);
    job->tile_columns =
        part_length(width->output, pixels / smaller(height->output, DIRECT_PIXELS), 3 * lanes);
    job->tile_rows = part_length(height->output, pixels / job->tile_columns, DIRECT_PIXELS);
    job->tiles_across = divide_up(width->output, job->tile_columns);
    job->tiles_down = divide_up(height->output, job->tile_rows);
    job->staged_rows = (job->tile_rows - 1) * height->stride + reach_of(height) + 1;
    job->pitch = divide_up(job->tile_columns + reach_of(width) / width->stride, lanes) * lanes;
    job->pitch = larger(job->pitch, lanes + reach_of(width) / width->stride);
}

static void find_offsets(Job *job) {
    const WindowAxis *height = &job->height, *width = &job->width;
    int64_t *offset = job->offsets;
    for (int64_t channel = 0; channel < job->conv->group_channels; channel++)
        for (int64_t y = 0; y <= reach_of(height); y += height->dilation)
            for (int64_t x = 0; x <= reach_of(width); x += width->dilation)
                *offset++ = ((channel * job->staged_rows + y) * width->stride + x % width->stride) *
                                job->pitch +
                            x / width->stride;
}

Status convolve_in_planes(Cpu *cpu, const Convolution *conv, Error *error) {
    Job job = {conv, conv->axes[HEIGHT], conv->axes[WIDTH]};
    choose_tiles(&job);
    find_offsets(&job);
    job.tiles = conv->images * conv->groups * job.tiles_down * job.tiles_across;
    int64_t work =
        job.tile_rows * job.tile_columns * conv->group_filters * conv->group_channels * conv->taps;
    job.tasks = smaller(divide_up(job.tiles, divide_up(TASK_WORK, work)),
                        (int64_t)pool_size(cpu->pool) * TASKS_PER_THREAD);
    job.scratch_bytes =
        (size_t)divide_up(staged_floats(&job) * WORD_BYTES, CACHE_LINE) * CACHE_LINE;
    TRY(cpu_scratch(cpu, job.scratch_bytes, &job.scratch, error));
    cpu_run(cpu, convolve_tiles, &job, (int)job.tasks);
    return DTYPEC_OK;
}
