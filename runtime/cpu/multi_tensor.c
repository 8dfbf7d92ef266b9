/* A multi-tensor launch is one parallel region. The members are laid end to end, and each task
 * takes an equal range of that: a part of a large tensor, or many small ones. */
#include "runtime/cpu/multi_tensor.h"

#include "base/integer.h"
#include "codegen/emit/multi_tensor.h"
#include "runtime/cpu/device.h"

/* Members and ranges start at multiples of so many elements, so threads share no cache line. */
enum { GRAIN = 64 };

enum {
    TASK_ELEMENTS = 1 << 14, /* the least that is worth handing to another thread */
    TASKS_PER_THREAD = 8,
};

typedef struct {
    CpuFunction *function;
    const Launch *launch;
    int64_t range; /* of one task */
} Job;

static uint64_t *row_at(const Launch *launch, int64_t row) {
    return launch->arguments + row * table_row_words(launch->variant);
}

static uint64_t *field(const Launch *launch, int64_t row, int word) {
    return row_at(launch, row) + launch->variant->arguments.count + word;
}

/* The last member that starts at or before `position`. */
static int64_t row_of(const Launch *launch, int64_t position) {
    int64_t low = 0, high = launch->rows - 1;
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        if (*field(launch, middle, ROW_START) <= (uint64_t)position)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static void run_range(const void *context, int task, int thread) {
    (void)thread;
    const Job *job = context;
    const Launch *launch = job->launch;
    int64_t first = task * job->range, end = first + job->range;
    for (int64_t row = row_of(launch, first); row < launch->rows; row++) {
        int64_t start = (int64_t)*field(launch, row, ROW_START);
        if (start >= end)
            break;
        Tile tile = {0, 1, larger(first - start, 0),
                     smaller(end - start, (int64_t)*field(launch, row, ROW_COUNT)),
                     .streams = launch->largest_result >= STREAMED_BYTES};
        job->function(row_at(launch, row), &tile);
    }
}

Status cpu_launch_multi_tensor(Backend *backend, const Launch *launch, Error *error) {
    (void)error;
    const Cpu *cpu = (const Cpu *)backend;
    int64_t grains = 0;
    for (int64_t row = 0; row < launch->rows; row++) {
        *field(launch, row, ROW_START) = (uint64_t)grains * GRAIN;
        grains += divide_up((int64_t)*field(launch, row, ROW_COUNT), GRAIN);
    }
    int64_t tasks = smaller(launch->columns / TASK_ELEMENTS + 1,
                            (int64_t)pool_size(cpu->pool) * TASKS_PER_THREAD);
    int64_t each = larger(divide_up(grains, tasks), 1);
    Job job = {cpu->functions[launch->variant->function->index], launch, each * GRAIN};
    cpu_run(cpu, run_range, &job, (int)divide_up(grains, each));
    return DTYPEC_OK;
}
