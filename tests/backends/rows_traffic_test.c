/* How scans, top-k and scatters use a GPU, by the simulator's counts, and what they promise of runs
 * that repeat or fail. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/backends/devices.h"
#include "tests/backends/sessions.h"
#include "tests/support/compare.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

#define CUMSUM "x: bf16[b, n]; output(cumsum(x, axis=1))"
#define TOP_K(k)                                                      \
    "x: bf16[b, n]; output(topk(x, axis=1, value=" #k "), \"best\");" \
    "output(topk_indices(x, axis=1, value=" #k "))"
#define INDEX_ADD "x: bf16[m, 256]; i: i64[n]; u: bf16[n, 256]; output(index_add(x, i, u, axis=0))"
#define HISTOGRAM "x: f32[m]; i: i64[n]; u: f32[n]; output(scatter_add(x, i, u, axis=0))"

typedef struct {
    dtypec_session *session;
    Tensors inputs;
} Runner;

static Runner runner_of(const char *text, const char *sizes, dtypec_options options) {
    const Graph *graph = graph_of(test_arena(), "%s", text);
    Runner runner = {.inputs = random_inputs(test_arena(), graph, sizes, 1)};
    Error error;
    cr_assert(!session_open(test_arena(), graph, options, &runner.session, &error), "%s",
              error.message);
    return runner;
}

static Status try_run(const Runner *runner, Error *error) {
    return dtypec_session_run(runner->session, runner->inputs.items, (size_t)runner->inputs.count,
                              error);
}

/* Returns a copy of the output "out". */
static Tensor run(const Runner *runner) {
    Error error;
    Tensor output;
    cr_assert(!try_run(runner, &error), "%s", error.message);
    cr_assert(!dtypec_session_output(runner->session, "out", &output, &error), "%s", error.message);
    Tensor copy = tensor_allocate(test_arena(), output);
    memcpy(tensor_element(&copy, 0), output.data,
           (size_t)(tensor_count(&copy) * dtype_bytes(copy.dtype)));
    return copy;
}

/* ---- Traffic ------------------------------------------------------------------------------ */

typedef struct {
    const char *text, *sizes;
    double least_bytes, max_over; /* what it must move, and how many times that it may */
    double sector_use;
    int blocks; /* at least, in the launch that reads the most */
} Budget;

static const Budget budgets[] = {
    {CUMSUM, "b=20, n=4099", 20 * 4099 * 4, 1, 0.9, 8},
    {CUMSUM, "b=20000, n=5", 20000 * 5 * 4, 1, 0.9, 8},
    {CUMSUM, "b=1, n=200000", 200000 * 4, 1.51, 0.9, 8},
    {TOP_K(50), "b=2, n=50257", 2 * (50257 * 2 + 500), 1.05, 0.9, 8},
    {TOP_K(50), "b=1, n=200000", 200000 * 2 + 500, 1.05, 0.9, 8},
    {TOP_K(2), "b=4000, n=4", 4000 * (8 + 20), 1, 0.9, 8},
    {TOP_K(8), "b=300, n=255", 300 * (510 + 80), 1, 0.9, 8},
    {TOP_K(9001), "b=1, n=9001", 9001 * 12, 5.5, 0.8, 4},
    {INDEX_ADD, "n=1000, m=500", 2000 * 512, 1.15, 0.9, 8},
    {INDEX_ADD, "n=2100, m=1", 2102 * 512, 1.3, 0.9, 2},
    {HISTOGRAM, "n=50000, m=100", 50000 * 12, 1.75, 0.9, 8},
    {HISTOGRAM, "n=50000, m=9000", 50000 * 12 + 9000 * 8, 3.5, 0.9, 8},
};

static long field_of(const char *line, const char *name) {
    const char *found = strstr(line, name);
    cr_assert_not_null(found, "%s has no %s", line, name);
    return strtol(found + strlen(name), NULL, 10);
}

static long blocks_of_largest_launch(const char *report) {
    FILE *file = fopen(report, "r");
    cr_assert_not_null(file);
    long max_bytes = 0, blocks = 0;
    for (char line[4096]; fgets(line, sizeof line, file);) {
        long bytes = field_of(line, "\"global_bytes_read\": ");
        if (bytes > max_bytes && !strstr(line, "\"kernel\": \"k")) { /* not an index's check */
            max_bytes = bytes;
            blocks = field_of(line, "\"grid\": [");
        }
    }
    cr_assert_eq(fclose(file), 0);
    return blocks;
}

static void expect_within(const Budget *budget, const char *report) {
    Runner runner =
        runner_of(budget->text, budget->sizes, (dtypec_options){.device = DTYPEC_DEVICE_CUDA});
    SIMULATOR(gpusim_reset_counters)();
    cr_assert_eq(truncate(report, 0), 0);
    run(&runner);
    gpusim_counters counted;
    SIMULATOR(gpusim_read_counters)(&counted);
    double bytes = (double)(counted.global_bytes_read + counted.global_bytes_written);
    double use = bytes / 32 / (double)(counted.sectors_read + counted.sectors_written);
    long blocks = blocks_of_largest_launch(report);
    cr_expect(bytes <= budget->least_bytes * budget->max_over && use >= budget->sector_use &&
                  blocks >= budget->blocks && !counted.local_bytes,
              "%s (%s): %.3f times the least bytes, %.2f of sectors, %ld blocks, %ld local bytes",
              budget->text, budget->sizes, bytes / budget->least_bytes, use, blocks,
              (long)counted.local_bytes);
}

Test(rows, are_shared_among_blocks_and_use_their_sectors) {
    const char *report = put_text(test_arena(), temporary_folder(test_arena()), "report", "");
    cr_assert_eq(setenv("GPUSIM_REPORT", report, 1), 0);
    use_device(DTYPEC_DEVICE_CUDA);
    for (int i = 0; i < COUNT_OF(budgets); i++)
        expect_within(&budgets[i], report);
}

/* ---- Runs --------------------------------------------------------------------------------- */

Test(rows, repeat_bit_for_bit_in_a_cuda_graph) {
    Runner runner =
        runner_of("x: f32[m]; i: i64[n]; u: f32[n]; sums = scatter_add(x, i, u, axis=0);"
                  "output(topk(cumsum(sums), value=40))",
                  "n=5000, m=20000", (dtypec_options){.device = use_device(DTYPEC_DEVICE_CUDA)});
    Tensor first = run(&runner);
    SIMULATOR(gpusim_reset_counters)();
    for (int i = 0; i < 2; i++) {
        Tensor again = run(&runner);
        const char *fault = compare_bits(test_arena(), &again, &first);
        cr_expect_null(fault, "%s", fault);
    }
    gpusim_counters counted;
    SIMULATOR(gpusim_read_counters)(&counted);
    cr_expect_eq(counted.graph_launches, 2);
}

/* In f32 one after another, sums of ones stop growing at 2^24. */
ON_BOTH(rows, lose_no_small_terms) {
    Runner runner = runner_of("i: i64[n]; table = full(f32[1, 8], data=16777216);"
                              "sums = index_add(table, i, full(f32[n, 8], data=1), axis=0);"
                              "output(sub(max(sums), 16777216))",
                              "n=4096", (dtypec_options){.device = device});
    Tensor gained = run(&runner);
    cr_expect_geq(tensor_real(&gained, 0), 4000);
}

ON_BOTH(rows, leave_a_state_alone_after_a_bad_index) {
    static const char *const updates[] = {
        "i: i64[n]; t = index_add(state(f32[50, 16], \"t\"), i, full(f32[n, 16], data=1), axis=0);",
        "i: i64[n]; t = scatter_add(state(f32[50], \"t\"), i, 16, axis=0);"};
    for (int i = 0; i < COUNT_OF(updates); i++) {
        const char *text =
            arena_format(test_arena(), "%s set_state(t, \"t\"); output(sum(t))", updates[i]);
        Runner runner = runner_of(text, "n=100", (dtypec_options){.device = device});
        int64_t *last = tensor_element(runner.inputs.items, 99);
        run(&runner);
        *last = 50;
        Error error;
        cr_assert_eq(try_run(&runner, &error), DTYPEC_BAD_INPUT);
        cr_expect(strstr(error.message, "graph:1:") && strstr(error.message, "the index 50"), "%s",
                  error.message);
        *last = 49;
        Tensor total = run(&runner);
        cr_expect_eq(tensor_real(&total, 0), 2 * 100 * 16);
    }
}

/* Few rows are cut up differently for each number of threads. */
Test(rows, agree_on_any_number_of_threads) {
    static const char *const graphs[] = {
        "x: f32[b, n]; output(cumsum(round(x), axis=1))",
        "x: bf16[b, n]; output(topk_indices(x, axis=1, value=70))",
        "x: f32[b, 70]; i: i64[n / 20]; u: f32[n / 20, 70]; e: bool[n]; output(index_add(x, i, u))",
    };
    for (int i = 0; i < COUNT_OF(graphs); i++) {
        Tensor alone;
        for (int threads = 1; threads < 8; threads += 3) {
            dtypec_options options = {.device = DTYPEC_DEVICE_CPU, .threads = threads};
            Runner runner = runner_of(graphs[i], "b=3, n=90001", options);
            Tensor output = run(&runner);
            alone = threads == 1 ? output : alone;
            const char *fault = compare_bits(test_arena(), &output, &alone);
            cr_expect_null(fault, "%s, on %d threads: %s", graphs[i], threads, fault);
        }
    }
}
