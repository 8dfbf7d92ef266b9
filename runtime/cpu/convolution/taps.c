/* A convolution that goes tap by tap, and lists the pixels that each tap really joins. That skips
 * the padding, which is much of a small image, and the zeros between the pixels of a transposed
 * convolution's input. For such a one with a stride of 2 and the taps [a b c]:
 *
 *     tap a   y0 += x0 a   y2 += x1 a
 *     tap b   y1 += x0 b   y3 += x1 b
 *     tap c   y2 += x0 c   y4 += x1 c
 *
 * Each list is a GEMM whose rows are read and added through pointers. A task owns some pixels and
 * filters of the result, and packs the weights that it needs as it goes. */
#include <string.h>

#include "runtime/cpu/convolution/convolution.h"
#include "runtime/cpu/epilogue.h"

enum {
    MAX_PIXELS = 1024,       /* of a task */
    MIN_PIXELS = 192,        /* below which packing costs too much of the time */
    STRIP_FILTERS = 64,      /* of a task; a whole number of panels */
    PACKED_FLOATS = 1 << 15, /* of the weight at a time */
    MAX_WORDS = 128,
};

typedef struct {
    const Convolution *conv;
    int64_t pixels, task_pixels, strips, words;
    int64_t tap_stride; /* of the packed weights */
    char *scratch;
    size_t scratch_bytes;
} Job;

typedef struct {
    int64_t first, end; /* pixels */
    FilterBlock block;
    const float **left;
    float **results;
    float *panels, *stage;
} Part;

/* Lists the pixels of some columns of one row of the result. Returns the list's new length. */
static int64_t list_row(const Convolution *conv, const Part *part, const RowRun *run, Tap tap,
                        int64_t count) {
    const WindowAxis *axes = conv->axes, *width = &axes[WIDTH];
    const float *row = (const float *)input_row(
        conv, run->image, spaced_place(&axes[PLANES], run->plane, tap.at[PLANES]),
        spaced_place(&axes[HEIGHT], run->row, tap.at[HEIGHT]));
    if (!row)
        return count;
    row += part->block.group * conv->group_channels + part->block.channel;
    int64_t column = run->column, end = column + run->count, place = 0;
    while (column < end && (place = spaced_place(width, column, tap.at[WIDTH])) < 0)
        column++;
    for (; column < end && place < width->input;
         place += width->stride, column += width->spacing, count++) {
        part->left[count] = row + place * conv->channels;
        part->results[count] = conv->result + (run->pixel + column - run->column) * conv->filters;
    }
    return count;
}

static void add_block(const Job *job, const Part *part) {
    const Convolution *conv = job->conv;
    const FilterBlock *block = &part->block;
    StagedFilters staged = stage_filters(conv, block, part->stage);
    conv->micro->split_taps(part->panels, job->tap_stride, &staged);
    ScatteredTile tile = {.left = part->left,
                          .word_stride = 1,
                          .words = block->channels,
                          .results = part->results,
                          .first_column = block->group * conv->group_filters + block->filter,
                          .columns = smaller(staged.width, conv->group_filters - block->filter),
                          .adds = true};
    RowRun first = first_run(conv, part->first, part->end);
    for (int64_t tap = 0; tap < conv->taps; tap++) {
        Tap place = tap_at(conv, tap);
        tile.rows = 0;
        for (RowRun run = first; run.count; next_run(conv, &run, part->end))
            tile.rows = list_row(conv, part, &run, place, tile.rows);
        tile.panel = part->panels + tap * job->tap_stride;
        conv->micro->multiply_scattered(&tile);
    }
}

static void start_sums(const Convolution *conv, const Part *part, int64_t column, int64_t count) {
    for (int64_t pixel = part->first; pixel < part->end; pixel++) {
        float *sums = conv->result + pixel * conv->filters + column;
        if (conv->bias)
            memcpy(sums, conv->bias + column, (size_t)count * sizeof *sums);
        else
            memset(sums, 0, (size_t)count * sizeof *sums);
    }
}

static void convolve_part(const void *context, int task, int thread) {
    const Job *job = context;
    const Convolution *conv = job->conv;
    Part part = {.first = task / job->strips / conv->groups * job->task_pixels,
                 .block.group = task / job->strips % conv->groups,
                 .left = (const float **)(job->scratch + (size_t)thread * job->scratch_bytes)};
    part.end = smaller(part.first + job->task_pixels, job->pixels);
    part.results = (float **)(part.left + MAX_PIXELS);
    part.panels = (float *)(part.results + MAX_PIXELS);
    part.stage = part.panels + conv->taps * job->tap_stride;

    FilterBlock *block = &part.block;
    int64_t first = task % job->strips * STRIP_FILTERS;
    int64_t count = smaller(STRIP_FILTERS, conv->group_filters - first);
    int64_t column = block->group * conv->group_filters + first;
    start_sums(conv, &part, column, count);
    for (; block->channel < conv->group_channels; block->channel += job->words) {
        block->channels = smaller(job->words, conv->group_channels - block->channel);
        for (block->filter = first; block->filter < first + count;
             block->filter += conv->micro->panel_columns)
            add_block(job, &part);
    }
    cpu_run_epilogue(conv->cpu, conv->bound, part.first, part.end, column, column + count);
}

Status convolve_by_taps(Cpu *cpu, const Convolution *conv, Error *error) {
    Job job = {conv, result_pixels(conv), .strips = divide_up(conv->group_filters, STRIP_FILTERS)};
    int64_t across = job.strips * conv->groups;
    int64_t wanted = divide_up((int64_t)2 * pool_size(cpu->pool), across);
    int64_t down =
        larger(divide_up(job.pixels, MAX_PIXELS), smaller(wanted, job.pixels / MIN_PIXELS));
    job.task_pixels = divide_up(job.pixels, down);

    int64_t most =
        smaller(larger(PACKED_FLOATS / (conv->taps * widest_panel(conv)), 16), MAX_WORDS);
    job.words = divide_up(conv->group_channels, divide_up(conv->group_channels, most));
    job.tap_stride = in_odd_lines(job.words * widest_panel(conv));
    int64_t floats = conv->taps * job.tap_stride + staging_floats(conv, job.words);
    job.scratch_bytes = sizeof(float *) * 2 * MAX_PIXELS + (size_t)floats * sizeof(float);

    int64_t tasks = divide_up(job.pixels, job.task_pixels) * across;
    if (tasks > INT32_MAX)
        return FAIL(error, DTYPEC_UNSUPPORTED, "a convolution is too large");
    TRY(cpu_scratch(cpu, job.scratch_bytes, &job.scratch, error));
    cpu_run(cpu, convolve_part, &job, (int)tasks);
    return DTYPEC_OK;
}
