/* Copies between strided tensors, in tiles of two axes.
 *
 * Columns are the axis along which the destination is densest, and rows the other axis along which
 * the source is. So a transposition uses whole cache lines on both sides. A task is some bands of
 * TILE rows. */
#include "runtime/cpu/strided_copy.h"

#include <stdlib.h>

#include "base/integer.h"

enum { TILE = 32, TASK_BYTES = 1 << 16, TASKS_PER_THREAD = 8 };

typedef struct {
    StridedCopy outer; /* with the rest of the axes */
    struct CopiedAxis rows, columns;
    int64_t bands, tasks;
} Job;

static inline __attribute__((always_inline)) void
copy_band(const Job *job, char *to, const char *from, int64_t count, int64_t unit) {
    struct CopiedAxis rows = job->rows, columns = job->columns;
    bool is_dense = columns.to_stride == 1 && columns.from_stride == 1;
    for (int64_t row = 0; is_dense && row < count; row++)
        memcpy(to + row * rows.to_stride * unit, from + row * rows.from_stride * unit,
               (size_t)(columns.size * unit));
    for (int64_t left = 0; !is_dense && left < columns.size; left += TILE)
        for (int64_t row = 0; row < count; row++)
            for (int64_t i = left; i < smaller(left + TILE, columns.size); i++)
                memcpy(to + (row * rows.to_stride + i * columns.to_stride) * unit,
                       from + (row * rows.from_stride + i * columns.from_stride) * unit,
                       (size_t)unit);
}

static void copy_bands(const void *context, int task, int thread) {
    (void)thread;
    const Job *job = context;
    int64_t unit = job->outer.unit_bytes, per_matrix = divide_up(job->rows.size, TILE);
    int64_t share = divide_up(job->bands, job->tasks);
    for (int64_t band = task * share; band < smaller((task + 1) * share, job->bands); band++) {
        int64_t top = band % per_matrix * TILE, count = smaller(TILE, job->rows.size - top);
        char *to = job->outer.to + top * job->rows.to_stride * unit;
        const char *from = job->outer.from + top * job->rows.from_stride * unit;
        for (int64_t i = job->outer.rank - 1, rest = band / per_matrix; i >= 0; i--) {
            struct CopiedAxis axis = job->outer.axes[i];
            to += rest % axis.size * axis.to_stride * unit;
            from += rest % axis.size * axis.from_stride * unit;
            rest /= axis.size;
        }
        switch (unit) { /* so that each unit is one move */
        case 1: copy_band(job, to, from, count, 1); break;
        case 2: copy_band(job, to, from, count, 2); break;
        case 4: copy_band(job, to, from, count, 4); break;
        case 8: copy_band(job, to, from, count, 8); break;
        default: copy_band(job, to, from, count, 16);
        }
    }
}

/* Takes the axis with the smallest stride in the source out of the copy. */
static struct CopiedAxis take_rows(StridedCopy *copy) {
    if (!copy->rank)
        return (struct CopiedAxis){1};
    int64_t best = --copy->rank;
    for (int64_t i = 0; i < copy->rank; i++)
        if (llabs(copy->axes[i].from_stride) < llabs(copy->axes[best].from_stride))
            best = i;
    struct CopiedAxis rows = copy->axes[best];
    memmove(&copy->axes[best], &copy->axes[best + 1], (size_t)(copy->rank - best) * sizeof rows);
    return rows;
}

Status cpu_copy_strided(Backend *backend, const StridedCopy *copy, Error *error) {
    (void)error;
    Cpu *cpu = (Cpu *)backend;
    if (is_dry_run(backend) || (copy->fault && ((const Fault *)copy->fault)->site))
        return DTYPEC_OK;
    Job job = {*copy};
    job.columns = job.outer.axes[--job.outer.rank];
    job.rows = take_rows(&job.outer);
    int64_t matrices = 1;
    for (int64_t i = 0; i < job.outer.rank; i++)
        matrices *= job.outer.axes[i].size;
    job.bands = matrices * divide_up(job.rows.size, TILE);
    int64_t bytes = matrices * job.rows.size * job.columns.size * copy->unit_bytes;
    job.tasks = smaller(smaller(bytes / TASK_BYTES + 1, job.bands),
                        (int64_t)pool_size(cpu->pool) * TASKS_PER_THREAD);
    cpu_run(cpu, copy_bands, &job, (int)job.tasks);
    return DTYPEC_OK;
}
