/* dtypec bench: whole runs first, and then runs in which each step is timed. */
#include <stdlib.h>

#include "base/clock.h"
#include "cli/commands/synthetic_inputs.h"
#include "cli/console.h"
#include "runtime/session/session.h"

enum { MIN_RUNS = 3, MAX_RUNS = 1000 };

static const double seconds_per_phase = 1;

typedef struct {
    double median;
    int count;
} Timing;

/* The steps that run one function, or one shape of GEMM. */
typedef struct {
    const char *label;
    StepCost cost;
} Row;

typedef ARRAY(Row *) Rows;

static int compare_seconds(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static Status time_runs(const Run *run, const Tensors *inputs, Timing *timing, Error *error) {
    double seconds[MAX_RUNS], end = clock_seconds() + seconds_per_phase;
    int count = 0;
    while (count < MIN_RUNS || (count < MAX_RUNS && clock_seconds() < end)) {
        double start = clock_seconds();
        TRY(dtypec_session_run(run->session, inputs->items, (size_t)inputs->count, error));
        seconds[count++] = clock_seconds() - start;
    }
    qsort(seconds, (size_t)count, sizeof *seconds, compare_seconds);
    *timing = (Timing){seconds[count / 2], count};
    return DTYPEC_OK;
}

static int compare_rows(const void *a, const void *b) {
    return compare_seconds(&(*(Row *const *)b)->cost.seconds, &(*(Row *const *)a)->cost.seconds);
}

static Rows gather_rows(Arena *arena, const Executable *executable) {
    Rows rows = {0};
    Map by_label = {arena};
    for (int i = 0; i < executable->plan->steps.count; i++) {
        StepCost cost = executable->costs[i];
        if (!cost.calls)
            continue;
        const char *label =
            step_label(arena, &executable->plan->steps.items[i], executable->symbols.values);
        Row *row = map_get_string(&by_label, label);
        if (!row) {
            map_put_string(&by_label, label, row = NEW(arena, Row));
            row->label = label;
            PUSH(arena, &rows, row);
        }
        row->cost.seconds += cost.seconds;
        row->cost.bytes += cost.bytes;
        row->cost.calls += cost.calls;
    }
    if (rows.count)
        qsort(rows.items, (size_t)rows.count, sizeof *rows.items, compare_rows);
    return rows;
}

static void print_rows(Text *text, const Rows *rows, int runs) {
    double total = 0;
    for (int i = 0; i < rows->count; i++)
        total += rows->items[i]->cost.seconds;
    text_format(text, "\n%10s %6s %6s %10s %8s  %s\n", "ms", "share", "calls", "MB", "GB/s",
                "kernel");
    for (int i = 0; i < rows->count; i++) {
        StepCost cost = rows->items[i]->cost;
        text_format(text, "%10.3f %5.1f%% %6.0f %10.2f %8.1f  %s\n", cost.seconds / runs * 1e3,
                    100 * cost.seconds / total, (double)cost.calls / runs, cost.bytes / runs / 1e6,
                    cost.bytes / cost.seconds / 1e9, rows->items[i]->label);
    }
}

Status command_bench(Invocation *invocation, Error *error) {
    Run run;
    Tensors inputs = {0};
    TRY(run_load(&run, invocation, error));
    TRY(add_synthetic_inputs(&run, error));
    double start = clock_seconds();
    TRY(run_start(&run, &inputs, error));
    TRY(dtypec_session_run(run.session, inputs.items, (size_t)inputs.count, error));
    double first = clock_seconds() - start;

    run_report_notes(&run);

    Executable *executable = &run.session->executable;
    Timing whole, by_step;
    TRY(time_runs(&run, &inputs, &whole, error));
    executable->costs = NEW_ARRAY(run.arena, StepCost, executable->plan->steps.count);
    TRY(time_runs(&run, &inputs, &by_step, error));
    TRY(file_check_mappings(run.arena, error));

    Text text = {run.arena};
    const dtypec_session_info *info = &executable->info;
    text_format(&text, "device        %s\n", info->device_name);
    if (*info->why_cpu)
        console_say(run.arena, "note: %s", info->why_cpu);
    text_format(&text, "first result  %.3f ms, with %d of %d kernels compiled\n", first * 1e3,
                info->kernels_compiled, info->kernels);
    text_format(&text, "each run      %.3f ms, the median of %d\n", whole.median * 1e3,
                whole.count);
    text_format(&text, "workspace     %.2f MB\n", (double)run.session->workspace.capacity / 1e6);
    Rows rows = gather_rows(run.arena, executable);
    print_rows(&text, &rows, by_step.count);
    return console_print(&text, error);
}
