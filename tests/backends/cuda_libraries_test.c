/* Products and convolutions through NVIDIA's libraries, and what serves when they refuse. */
#include <stdlib.h>

#include "runtime/cuda/libraries/prepared.h"
#include "tests/backends/cases.h"
#include "tests/backends/cudnn.h"
#include "tests/backends/devices.h"
#include "tests/backends/sessions.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

/* Whole numbers make every sum exact, so that a second rounding shows as a wrong bit. */
#define WHOLE(x) "round(mul(" x ", 16))"

// clang-format off
static const Case products = {"products", "bf16 f32", EXACT, TYPICAL, "m=11 | m=20",
    "a: $[m, 41]; b: $[19, 40]; c: $[20]; d: $[3, m, 2, 24]; e: $[24, 9];"
    "x = slice(" WHOLE("a") ", axis=1, start=1, stop=end);"
    "bias = slice(" WHOLE("c") ", axis=0, start=1, stop=end);"
    "heads = transpose(" WHOLE("d") ", axes=[1, 2]); right = " WHOLE("e"),
    "linear(x, " WHOLE("b") ", bias); matmul(heads, transpose(heads, axes=[2, 3]));"
    "matmul(transpose(right, axes=[0, 1]), transpose(heads, axes=[2, 3]), f32)"};

static const Case convolutions = {"convolutions", "bf16 f32", EXACT, TYPICAL, "n=2, w=7 | n=1, w=1",
    "a: $[n, 6, w]; b: $[2, 4, 5, 3]; c: $[1, 2, 3, 4, 5]; bias = " WHOLE("param($[4], \"bias\")") ";"
    "line = " WHOLE("param($[4, 3, 3], \"line\")") "; square = " WHOLE("param($[4, 3, 2, 3], \"square\")") ";"
    "cube = " WHOLE("param($[4, 2, 2, 2, 3], \"cube\")") "; whole = " WHOLE("b") "; output(whole);"
    "misaligned = permute(slice(whole, axis=0, start=1, stop=end), axes=[0, 3, 1, 2])",
    "conv(" WHOLE("a") ", line, bias, groups=2, padding=3, dilation=2);"
    "conv(misaligned, square, bias, stride=[1, 2], padding=[0, 1]); conv(" WHOLE("c") ", cube, padding=1)"};
// clang-format on

/* The probes are left out, so that the refusals reach the model itself. */
static gpusim_counters compare_refusing(const Case *item, const char *refusals) {
    cr_assert_eq(setenv("GPUSIM_REFUSE", refusals, 1), 0);
    cr_assert_eq(setenv("DTYPEC_NO_PROBES", "1", 1), 0);
    cr_assert_eq(setenv("DTYPEC_SEPARATE_BUFFERS", "1", 1), 0);
    dtypec_device device = use_device(DTYPEC_DEVICE_CUDA);
    SIMULATOR(gpusim_reset_counters)();
    const char *fault = compare_case(test_arena(), item, device);
    cr_expect_null(fault, "refusing \"%s\": %s", refusals, fault);
    gpusim_counters counters;
    SIMULATOR(gpusim_read_counters)(&counters);
    return counters;
}

Test(cuda_libraries, products_round_once_whichever_library_takes_them) {
    cr_expect_gt(compare_refusing(&products, "").cublas_calls, 0);
    cr_expect_gt(compare_refusing(&products, "cublaslt").cublas_calls, 0);
}

Test(cuda_libraries, convolutions_round_once_whatever_cudnn_refuses) {
    need_cudnn();
    cr_expect_gt(compare_refusing(&convolutions, "").cudnn_calls, 0);
    cr_expect_gt(compare_refusing(&convolutions, "cudnn-bias").cudnn_calls, 0);
    cr_expect_eq(compare_refusing(&convolutions, "cudnn").cudnn_calls, 0);
}

static dtypec_session *open_on_simulator(const Graph *graph, const Tensors *params) {
    dtypec_session *session;
    Error error;
    dtypec_options options = {.device = use_device(DTYPEC_DEVICE_CUDA),
                              .params = params->items,
                              .param_count = (size_t)params->count};
    cr_assert(!session_open(test_arena(), graph, options, &session, &error), "%s", error.message);
    return session;
}

static void run(dtypec_session *session, Tensors inputs) {
    Error error;
    cr_assert(!dtypec_session_run(session, inputs.items, (size_t)inputs.count, &error), "%s",
              error.message);
}

static double bytes_written(const char *text) {
    const Graph *graph = graph_of(test_arena(), "%s", text);
    Tensors tensors = random_inputs(test_arena(), graph, "", 1);
    dtypec_session *session = open_on_simulator(graph, &tensors);
    SIMULATOR(gpusim_reset_counters)();
    run(session, tensors);
    gpusim_counters counters;
    SIMULATOR(gpusim_read_counters)(&counters);
    return (double)counters.global_bytes_written;
}

Test(cuda_libraries, a_linear_layer_writes_only_its_result) {
    cr_expect_eq(
        bytes_written("x: bf16[32, 64];"
                      "output(linear(x, param(bf16[48, 64], \"w\"), param(bf16[48], \"b\")))"),
        32 * 48 * 2);
}

Test(cuda_libraries, a_lone_convolution_writes_its_result_and_two_layouts) {
    need_cudnn();
    cr_expect_leq(bytes_written("x: bf16[2, 16, 8, 8]; w = param(bf16[16, 16, 3, 3]);"
                                "output(conv(x, w, param(bf16[16], \"b\"), padding=1))"),
                  3.5 * (2 * 16 * 8 * 8 * 2));
}

Test(cuda_libraries, descriptors_stay_bounded_as_sizes_vary) {
    Arena *arena = test_arena();
    const Graph *graph = graph_of(arena, "dim(m, 16, 4096); x: f32[m, 2]; w: f32[2, 2];"
                                         "output(matmul(x, w))");
    Tensors tensors = random_inputs(arena, graph, "m=4096", 1);
    dtypec_session *session = open_on_simulator(graph, &tensors);
    run(session, tensors); /* after which no more memory is needed */
    uint64_t first = SIMULATOR(gpusim_live_resources)(), most = 0, added = 0;
    for (int i = 0; i < MAX_PREPARED + 50; i++) {
        tensors.items[0].shape[0] = 300 + i;
        run(session, tensors);
        added = SIMULATOR(gpusim_live_resources)() - first;
        most = added > most ? added : most;
    }
    cr_expect_gt(most, MAX_PREPARED);
    cr_expect_lt(added, most / 10, "%d are left of %d", (int)added, (int)most);
}
