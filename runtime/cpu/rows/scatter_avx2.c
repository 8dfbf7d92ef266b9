/* Adds slices into a table, by gathering them.
 *
 * A counting sort lists each slice's updates, in the order in which they were given. A task then
 * takes a range of the result's slices, chosen to hold an equal share of the work, and writes each
 * once: x plus its updates, summed in f32 a strip at a time. No two tasks write to one place.
 * Where one slice has most of the updates, tasks share its columns instead. */
#include "base/integer.h"
#include "base/memory.h"
#include "codegen/ir/row_calls.h"
#include "runtime/cpu/calls.h"
#include "runtime/cpu/rows/lanes.h"

enum {
    TASK_ELEMENTS = 1 << 15,
    TASKS_PER_THREAD = 4,
    STRIP = 1024,       /* columns whose sums stay in the L1 cache */
    LINE_COLUMNS = 32,  /* tasks share columns in such steps, so as not to share cache lines */
    BATCH = 64,         /* updates that are summed in f32, before that sum is added in f64 */
    FETCH_BYTES = 4096, /* how far ahead of the sums the updates are fetched */
};

typedef struct {
    const char *x; /* or NULL */
    const Array *source;
    char *result;
    int64_t outer, extent, count, inner;
    int64_t *starts, *order; /* slice i has the updates order[starts[i]] to order[starts[i + 1]] */
    int64_t ranges, task_columns;
    int64_t ahead; /* by how many updates fetching leads adding */
    bool streams;  /* the result is written past the cache */
} Table;

/* Some columns of one slice. */
typedef struct {
    int64_t outer, slice, first, width;
} Strip;

/* Returns the most updates that one slice has. */
static int64_t sort_updates(const Table *table, const int64_t *targets) {
    int64_t *starts = table->starts, most = 0;
    memset(starts, 0, (size_t)(table->extent + 1) * sizeof *starts);
    for (int64_t i = 0; i < table->count; i++)
        starts[targets[i]]++;
    for (int64_t slice = 0; slice < table->extent; slice++) {
        most = larger(most, starts[slice]);
        starts[slice] += slice ? starts[slice - 1] : 0;
    }
    starts[table->extent] = table->count;
    for (int64_t i = table->count - 1; i >= 0; i--)
        table->order[--starts[targets[i]]] = i;
    return most;
}

/* ---- One strip ---------------------------------------------------------------------------- */

/* The start of the vector for `column`. The last one of a ragged strip overlaps the one before it,
 * and so computes some sums twice, with the same result. */
static inline int64_t vector_start(Strip strip, int64_t column) {
    return smaller(column, larger(strip.width - LANES, 0));
}

SPECIALIZED void add_updates(DType dtype, const Table *table, Strip strip, int64_t begin,
                             int64_t end, __m256 *sums) {
    const int64_t bytes = lane_bytes(dtype), stride = table->source->strides[1] * bytes;
    const int64_t *order = table->order, ahead = table->ahead, last = table->count - 1;
    const int64_t offset = (strip.outer * table->source->strides[0] + strip.first) * bytes;
    const char *source = table->source->address;
    for (int64_t turn = begin; turn < end; turn++) {
        const char *update = source + offset + order[turn] * stride;
        const char *later = source + offset + order[smaller(turn + ahead, last)] * stride;
        __m256 *sum = sums;
        for (int64_t i = 0; i + LANES < strip.width; i += LANES, sum++) {
            __builtin_prefetch(later + i * bytes);
            *sum = _mm256_add_ps(*sum, load_lanes(dtype, update + i * bytes));
        }
        __builtin_prefetch(later + (strip.width - 1) * bytes);
        update += vector_start(strip, strip.width) * bytes;
        *sum = _mm256_add_ps(*sum, load_some(dtype, update, strip.width));
    }
}

/* In batches, so that the error does not grow with their number. */
SPECIALIZED void add_many_updates(DType dtype, const Table *table, Strip strip, int64_t begin,
                                  int64_t end, __m256 *sums) {
    double totals[STRIP];
    float *floats = (float *)sums;
    int64_t width = divide_up(strip.width, LANES) * LANES;
    for (int64_t i = 0; i < width; i++)
        totals[i] = -0.0;
    for (; begin < end; begin += BATCH) {
        add_updates(dtype, table, strip, begin, smaller(begin + BATCH, end), sums);
        for (int64_t i = 0; i < width; i++) {
            totals[i] += floats[i];
            floats[i] = -0.0F;
        }
    }
    for (int64_t i = 0; i < width; i++)
        floats[i] = (float)totals[i];
}

SPECIALIZED void write_strip(DType dtype, const Table *table, Strip strip) {
    const int64_t bytes = lane_bytes(dtype);
    int64_t offset = ((strip.outer * table->extent + strip.slice) * table->inner + strip.first);
    const char *x = table->x ? table->x + offset * bytes : NULL;
    char *result = table->result + offset * bytes;
    int64_t begin = table->starts[strip.slice], end = table->starts[strip.slice + 1];
    if (begin == end && !x && !table->streams) { /* as most rows of an embedding's gradient are */
        memset(result, 0, (size_t)(strip.width * bytes));
        return;
    }
    __m256 sums[STRIP / LANES];
    for (int64_t i = 0; i < strip.width; i += LANES)
        sums[i / LANES] = x ? load_some(dtype, x + vector_start(strip, i) * bytes, strip.width)
                            : _mm256_setzero_ps();
    if (end - begin > BATCH)
        add_many_updates(dtype, table, strip, begin, end, sums);
    else
        add_updates(dtype, table, strip, begin, end, sums);
    for (int64_t i = 0; i < strip.width; i += LANES) {
        if (table->streams)
            stream_lanes(dtype, result + i * bytes, sums[i / LANES]);
        else
            store_some(dtype, result + vector_start(strip, i) * bytes, sums[i / LANES],
                       strip.width);
    }
}

/* ---- Tasks -------------------------------------------------------------------------------- */

/* The first slice of a range, counted across `outer`. A slice is as much work as an update. */
static int64_t range_start(const Table *table, int64_t range) {
    int64_t per_outer = table->extent + table->count, total = table->outer * per_outer;
    int64_t work = smaller(divide_up(total, table->ranges) * range, total);
    int64_t low = 0, high = table->extent;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (middle + table->starts[middle] < work % per_outer)
            low = middle + 1;
        else
            high = middle;
    }
    return work / per_outer * table->extent + low;
}

static void write_range(const void *job, int task, int thread) {
    (void)thread;
    const Table *table = job;
    int64_t range = task % table->ranges, left = task / table->ranges * table->task_columns;
    int64_t right = smaller(left + table->task_columns, table->inner);
    int64_t first = range_start(table, range), count = range_start(table, range + 1) - first;
    Strip strip = {first / table->extent, first % table->extent};
    for (; count; count--) {
        for (strip.first = left; strip.first < right; strip.first += STRIP) {
            strip.width = smaller(right - strip.first, STRIP);
            BY_DTYPE(write_strip, table->source->dtype, table, strip);
        }
        if (++strip.slice == table->extent)
            strip = (Strip){strip.outer + 1};
    }
    if (table->streams)
        _mm_sfence();
}

Status cpu_scatter(Cpu *cpu, const BoundCall *bound, Error *error) {
    const int64_t *sizes = bound->sizes, threads = pool_size(cpu->pool);
    Table table = {bound->operands[SCATTER_X].address,
                   &bound->operands[SCATTER_SOURCE],
                   bound->result.address,
                   sizes[SCATTER_OUTER],
                   sizes[SCATTER_EXTENT],
                   sizes[SCATTER_COUNT],
                   sizes[SCATTER_INNER]};
    char *scratch;
    int64_t words = divide_up(table.extent + 1 + table.count, threads);
    TRY(cpu_scratch(cpu, (size_t)words * sizeof(int64_t), &scratch, error));
    if (is_dry_run(&cpu->backend))
        return DTYPEC_OK;
    table.starts = (int64_t *)scratch;
    table.order = table.starts + table.extent + 1;
    int64_t most = sort_updates(&table, (const int64_t *)bound->operands[SCATTER_TARGETS].address);

    int64_t work = table.outer * (table.extent + table.count);
    int64_t tasks = smaller(work * table.inner / TASK_ELEMENTS + 1, TASKS_PER_THREAD * threads);
    int64_t across = 2 * most * threads > work ? smaller(threads, tasks) : 1;
    table.task_columns = divide_up(table.inner, across * LINE_COLUMNS) * LINE_COLUMNS;
    across = divide_up(table.inner, table.task_columns);
    table.ranges = divide_up(tasks, across);
    int64_t bytes = dtype_bytes(bound->result.dtype), slice_bytes = table.inner * bytes;
    table.ahead = divide_up(FETCH_BYTES, smaller(table.task_columns, STRIP) * bytes);
    table.streams = table.outer * table.extent * slice_bytes >= STREAMED_BYTES &&
                    ((uintptr_t)table.result | (uintptr_t)slice_bytes) % MEMORY_ALIGNMENT == 0;
    cpu_run(cpu, write_range, &table, (int)(table.ranges * across));
    return DTYPEC_OK;
}
