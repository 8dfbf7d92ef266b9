/* Both back ends against the reference interpreter. */
#include <criterion/criterion.h>
#include <criterion/parameterized.h>
#include <stdlib.h>
#include <string.h>

#include "tests/backends/cases.h"
#include "tests/backends/devices.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

enum { MAX_CASES = 128, RANDOM_GRAPHS = 24, RANDOM_NETWORKS = 12 };

static void expect_agreement(const char *fault) {
    cr_expect_null(fault, "%s", fault);
}

static struct criterion_test_params every_case(void) {
    static int numbers[MAX_CASES];
    size_t count = 0;
    for (; cases[count].name; count++) {
        if (count == MAX_CASES)
            give_up("there are more cases than MAX_CASES");
        numbers[count] = (int)count;
    }
    return cr_make_param_array(int, numbers, count);
}

ParameterizedTestParameters(agreement, on_the_cpu) {
    return every_case();
}

ParameterizedTest(int *number, agreement, on_the_cpu) {
    expect_agreement(compare_case(test_arena(), &cases[*number], DTYPEC_DEVICE_CPU));
}

ParameterizedTestParameters(agreement, on_the_simulator) {
    return every_case();
}

/* Here the simulator sees the end of each buffer. The other tests have them in one workspace. */
ParameterizedTest(int *number, agreement, on_the_simulator) {
    cr_assert_eq(setenv("DTYPEC_SEPARATE_BUFFERS", "1", 1), 0);
    expect_agreement(compare_case(test_arena(), &cases[*number], use_device(DTYPEC_DEVICE_CUDA)));
}

/* Collectives need ranks, and are tested in ranks/. An opaque op cannot run. */
Test(agreement, is_tested_for_every_op) {
    bool has_case[OP_COUNT] = {[OP_OPAQUE] = true};
    for (const Case *item = cases; item->name; item++) {
        const char *dtype = arena_string(test_arena(), item->dtypes, strcspn(item->dtypes, " "));
        const Graph *graph = graph_of(test_arena(), "%s", case_text(test_arena(), item, dtype));
        for (int i = 0; i < graph->nodes.count; i++)
            has_case[graph->nodes.items[i]->op] |= item->agreement != REFUSED;
    }
    for (Op op = 0; op < OP_COUNT; op++)
        cr_expect(has_case[op] || op_traits(op)->family == FAMILY_COLLECTIVE,
                  "case_table.c has no case with %s", op_name(op));
}

ON_BOTH(agreement, of_random_graphs) {
    uint64_t first = device == DTYPEC_DEVICE_CPU ? 0 : RANDOM_GRAPHS;
    for (uint64_t seed = first; seed < first + RANDOM_GRAPHS; seed++)
        expect_agreement(compare_random_graph(test_arena(), seed, device));
}

ON_BOTH(agreement, of_random_networks) {
    for (uint64_t seed = 0; seed < RANDOM_NETWORKS; seed++)
        expect_agreement(compare_random_network(test_arena(), seed, device));
}

/* Turing has no bf16 instructions, and its cuBLAS no bf16 products. */
static void compare_in_bf16(const char *arch) {
    cr_assert_eq(setenv("GPUSIM_ARCH", arch, 1), 0);
    dtypec_device device = use_device(DTYPEC_DEVICE_CUDA);
    for (const Case *item = cases; item->name; item++) {
        Case narrow = *item;
        narrow.dtypes = "bf16";
        if (!strcmp(item->name, "float arithmetic") || !strcmp(item->name, "casts") ||
            !strcmp(item->name, "norms") || !strcmp(item->name, "products"))
            expect_agreement(compare_case(test_arena(), &narrow, device));
    }
}

Test(agreement, on_the_oldest_gpu) {
    compare_in_bf16("75");
}

Test(agreement, on_the_newest_gpu) {
    compare_in_bf16("120");
}

Test(agreement, on_a_gpu_that_nvrtc_does_not_know) {
    compare_in_bf16("990");
}

Test(agreement, on_a_processor_without_avx512) {
    cr_assert_eq(setenv("DTYPEC_NO_AVX512", "1", 1), 0);
    for (const Case *item = cases; item->name; item++) {
        Case narrow = *item;
        narrow.dtypes = "bf16 f32";
        if (strstr(item->name, "products") || strstr(item->name, "attention"))
            expect_agreement(compare_case(test_arena(), &narrow, DTYPEC_DEVICE_CPU));
    }
}

Test(agreement, is_not_found_where_there_is_none) {
    Case inexact = {"sums", "f32", EXACT, TYPICAL, NULL, "x: $[64, 999]", "sum(x, axes=1)"};
    cr_expect_not_null(compare_case(test_arena(), &inexact, DTYPEC_DEVICE_CPU));
}

/* These are written past the cache, in blocks that follow the lines of rows that do not. */
Test(agreement, of_very_large_results_on_the_cpu) {
    Case large = {"large results",
                  "i64",
                  EXACT,
                  TYPICAL,
                  "n=3200",
                  "x: $[n, 1]; y: $[1003]; z = add(x, y)",
                  "z; u8(z); i32(sub(z, max(z, axes=1, keep)))"};
    expect_agreement(compare_case(test_arena(), &large, DTYPEC_DEVICE_CPU));
}
