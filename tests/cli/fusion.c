/* The graphs of examples/fusion.c: one kernel each, in registers, moving each byte once. */
#include <jansson.h>
#include <string.h>

#include "formats/dtg.h"
#include "tests/cli/shell.h"
#include "tests/reference/reference.h"
#include "tests/support/compare.h"
#include "tests/support/random.h"

static const double max_traffic = 1.05; /* times the least possible */

enum { LARGE = 16384, SECTOR = 32 }; /* bytes; what is smaller is broadcast, and stays in cache */

TestSuite(fusion, .init = shell_enter);

static double large_bytes(const Tensors *tensors) {
    double total = 0;
    for (int i = 0; i < tensors->count; i++) {
        int64_t bytes = tensor_count(&tensors->items[i]) * dtype_bytes(tensors->items[i].dtype);
        total += bytes >= LARGE ? (double)bytes : 0;
    }
    return total;
}

static double field(const json_t *object, const char *name) {
    cr_assert(json_is_integer(json_object_get(object, name)), "the report has no %s", name);
    return json_number_value(json_object_get(object, name));
}

static void expect_least_traffic(const char *graph, double least) {
    cr_assert_str_eq(shell_ok("wc -l <launches").out, "1\n");
    json_t *launch = json_load_file("launches", 0, NULL), *allocation;
    double bytes = 0, sectors = 0;
    size_t index;
    json_array_foreach(json_object_get(launch, "allocations"), index, allocation) {
        if (field(allocation, "size") < LARGE)
            continue;
        bytes += field(allocation, "bytes_read") + field(allocation, "bytes_written");
        sectors += field(allocation, "sectors_read") + field(allocation, "sectors_written");
    }
    cr_log_info("%s: %.3f times the least bytes, %.3f by sectors", graph, bytes / least,
                sectors * SECTOR / least);
    cr_expect(bytes >= least && bytes <= max_traffic * least, "%g bytes for %g", bytes, least);
    cr_expect_leq(sectors * SECTOR, max_traffic * least, "the accesses are not coalesced");

    double wide = field(json_object_get(launch, "loads_by_width"), "16") +
                  field(json_object_get(launch, "stores_by_width"), "16");
    cr_expect_geq(16 * wide, least, "the accesses are not 16 bytes wide");
    cr_expect_eq(field(launch, "local_bytes"), 0);
    json_decref(launch);
}

static void expect_outputs(const Tensors *expected) {
    for (int i = 0; i < expected->count; i++) {
        const Tensor *wanted = &expected->items[i];
        const char *fault = compare_relative(test_arena(), read_tensor("out", wanted->name), wanted,
                                             dtype_epsilon(wanted->dtype));
        cr_expect_null(fault, "%s", fault);
    }
}

static void expect_one_kernel(const char *name, const char *sizes) {
    Arena *arena = test_arena();
    shell_ok("dtypec build examples/fusion.c --graph %s -o m.dtg", name);
    Graphs graphs;
    cr_assert(!dtg_read_model(arena, "m.dtg", &graphs, NULL));
    const Graph *graph = graphs.items[0];
    Tensors inputs = random_inputs(arena, graph, sizes, 1), expected;
    cr_assert(!reference_run(reference_new(arena, graph, 0), inputs.items, inputs.count, &expected,
                             NULL));
    write_tensors("in", inputs.items, inputs.count);
    expect_match(shell_ok("dtypec run m.dtg -v --device cpu --inputs in --outputs out").err,
                 "launches: 1([^0-9]|$)");
    expect_outputs(&expected);

    shell_use_simulator();
    static const int archs[] = {75, 80, 90, 120};
    for (int i = 0; i < COUNT_OF(archs); i++) {
        const char *ptx = shell_ok("dtypec emit m.dtg --target ptx --arch sm_%d", archs[i]).out;
        expect_no_match(ptx, "\\.entry(.|\n)*\\.entry");
        expect_match(ptx, " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads");
        shell_ok("rm -f launches out && GPUSIM_ARCH=%d GPUSIM_REPORT=launches "
                 "dtypec run m.dtg --device cuda --inputs in --outputs out",
                 archs[i]);
        expect_outputs(&expected);
        expect_least_traffic(name, large_bytes(&inputs) + large_bytes(&expected));
    }
}

Test(fusion, add_noise) {
    expect_one_kernel("add_noise", "batch=2");
}

Test(fusion, swiglu) {
    expect_one_kernel("swiglu", "rows=5");
}

Test(fusion, residual_and_a_spelled_out_rms_norm) {
    expect_one_kernel("residual_rms_norm", "rows=9");
}

Test(fusion, scaled_masked_softmax) {
    expect_one_kernel("masked_softmax", "batch=2, queries=5");
}

static void expect_kernels(const char *body, const char *count) {
    write_model("m.c", FORMAT("DT_GRAPH(m, DT_TORCH) {\n"
                              "dt_ints shape = dt_shape(dt_dim(\"rows\"), 64);\n"
                              "dt_tensor x = dt_input(\"x\", DT_F32, shape);\n%s}\n",
                              body));
    cr_expect_str_eq(shell_ok("dtypec emit m.c --target plan | grep -c ' kernel '").out, count);
}

Test(fusion, a_norm_that_saves_its_statistic_is_one_kernel) {
    expect_kernels("dt_tensor rstd = dt_rsqrt(dt_mean(dt_mul(x, x), dt_axes(1), true));\n"
                   "dt_output(\"y\", dt_mul(x, rstd));\n"
                   "dt_output(\"rstd\", rstd);\n",
                   "1\n");
}

Test(fusion, column_sums_of_one_tensor_share_both_stages) {
    expect_kernels("dt_tensor g = dt_input(\"g\", DT_F32, shape);\n"
                   "dt_tensor weight = dt_sum(dt_mul(g, x), dt_axes(0), false);\n"
                   "dt_tensor bias = dt_sum(g, dt_axes(0), false);\n"
                   "dt_output(\"weight\", weight);\n"
                   "dt_output(\"bias\", bias);\n",
                   "2\n");
}

/* Times are not asserted, only what was counted. */
Test(fusion, bench_counts_the_bytes_of_each_kernel) {
    Outcome outcome = shell_ok("dtypec bench examples/fusion.c --graph swiglu --set rows=100");
    expect_match(outcome.out, "^each run +[0-9.]+ ms");
    expect_match(outcome.out, " 100.0% +1 +8.60 +[0-9.]+  k0: silu, mul$");
    expect_refusal(shell("dtypec bench examples/fusion.c --graph swiglu"), "--set rows=N");
}
