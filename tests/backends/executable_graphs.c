/* Executables on the caller's streams and in its CUDA graphs, on the simulator. */
#include <cuda.h>
#include <stdlib.h>

#include "tests/backends/executable_fixture.h"

/* By way of a second macro, since cuda.h's names are macros for versioned ones. */
#define DRIVER(name) SIMULATOR(name)
#define SUCCEEDS(name, ...) \
    cr_assert(!DRIVER(name)(__VA_ARGS__), #name ": %s", SIMULATOR(gpusim_last_fault)())

static const Spacing dense, transposed = {.shuffle = 1};

static void enter_context(void) {
    CUcontext context;
    use_device(DTYPEC_DEVICE_CUDA);
    SUCCEEDS(cuInit, 0);
    SUCCEEDS(cuDevicePrimaryCtxRetain, &context, 0);
    SUCCEEDS(cuCtxPushCurrent, context);
}

TestSuite(executable_graphs, .init = enter_context);

static Fixture *on_a_new_stream(const char *graph) {
    Fixture *fixture = fixture_of(DTYPEC_DEVICE_CUDA, graph);
    CUstream stream;
    SUCCEEDS(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    fixture->call.stream = stream;
    return fixture;
}

static gpusim_counters take_counters(void) {
    gpusim_counters counters;
    SIMULATOR(gpusim_read_counters)(&counters);
    SIMULATOR(gpusim_reset_counters)();
    return counters;
}

static void begin_capture(const Fixture *fixture) {
    SUCCEEDS(cuStreamBeginCapture, fixture->call.stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static CUgraphExec end_capture(const Fixture *fixture) {
    CUgraph graph;
    CUgraphExec launchable;
    cr_expect_str_empty(SIMULATOR(gpusim_last_fault)());
    SUCCEEDS(cuStreamEndCapture, fixture->call.stream, &graph);
    SUCCEEDS(cuGraphInstantiate, &launchable, graph, 0);
    SUCCEEDS(cuGraphDestroy, graph);
    return launchable;
}

/* It has been prepared, and has never run. */
static CUgraphExec capture_first_run(Fixture *fixture) {
    give_outputs(fixture, dense);
    give_workspace(fixture);
    take_counters();
    begin_capture(fixture);
    SUCCEEDS_IN(fixture, fixture_run(fixture));
    CUgraphExec graph = end_capture(fixture);
    gpusim_counters counters = take_counters();
    cr_expect_eq(counters.launches + counters.cublas_calls + counters.cudnn_calls, 0);
    return graph;
}

static void set_index(const Fixture *fixture, int64_t index) {
    SUCCEEDS(cuMemcpyHtoD, (CUdeviceptr)fixture->arguments->data, &index, sizeof index);
}

static Fixture *embedding_with_a_counter(void) {
    Fixture *fixture =
        on_a_new_stream("ids: i64[n]; table = param(f32[3, 2]); s = add(state(f32[1], \"s\"), 100);"
                        "set_state(s, \"s\"); output(add(embedding(table, ids), s), \"y\")");
    give_argument(fixture, 0, "i64[1] = 0", dense);
    give_argument(fixture, 1, "f32[3, 2] = 1, 2, 3, 4, 5, 6", transposed);
    give_argument(fixture, 2, "f32[1] = 0", dense);
    return fixture;
}

Test(executable_graphs, a_run_neither_allocates_nor_waits) {
    Fixture *fixture = embedding_with_a_counter();
    give_outputs(fixture, dense);
    give_workspace(fixture);
    take_counters();
    SUCCEEDS_IN(fixture, fixture_run(fixture));
    gpusim_counters counters = take_counters();
    cr_expect_gt(counters.launches, 0);
    cr_expect_eq(counters.allocations + counters.modules_loaded + counters.waits, 0);
    SUCCEEDS_IN(fixture, fixture_check(fixture));
    cr_expect_gt(take_counters().waits, 0);
}

Test(executable_graphs, take_an_embedding_and_report_its_index_later) {
    Fixture *fixture = embedding_with_a_counter();
    CUgraphExec graph = capture_first_run(fixture);
    SUCCEEDS(cuGraphLaunch, graph, fixture->call.stream);
    cr_expect_str_eq(output_string(fixture, 0), "f32[1, 2] = 101, 102");
    set_index(fixture, 2);
    SUCCEEDS(cuGraphLaunch, graph, fixture->call.stream);
    cr_expect_str_eq(output_string(fixture, 0), "f32[1, 2] = 205, 206");
    SUCCEEDS_IN(fixture, fixture_check(fixture));

    set_index(fixture, 3);
    SUCCEEDS(cuGraphLaunch, graph, fixture->call.stream);
    set_index(fixture, 1);
    SUCCEEDS(cuGraphLaunch, graph, fixture->call.stream);
    FAILS_IN(fixture, fixture_check(fixture), DTYPEC_BAD_INPUT, "the index 3");
    SUCCEEDS_IN(fixture, fixture_check(fixture));
    SUCCEEDS(cuMemsetD8, (CUdeviceptr)fixture->arguments[2].data, 0, sizeof(float));
    SUCCEEDS(cuGraphLaunch, graph, fixture->call.stream);
    cr_expect_str_eq(output_string(fixture, 0), "f32[1, 2] = 103, 104");
}

/* Attention over equal values gives that value. With so many keys, it is split among blocks, which
 * count on memory that must be zero. */
static void capture_libraries(void) {
    Fixture *fixture =
        on_a_new_stream("x: f32[16, 16]; kv: f32[1, 1, 2048, 16]; image = reshape(x, [1, 4, 8, 8]);"
                        "q = reshape(slice(x, axis=0, start=0, stop=1), [1, 1, 1, 16]);"
                        "w = reshape(slice(x, axis=0, start=0, stop=4), [4, 4, 2, 2]);"
                        "output(max(matmul(x, x)), \"a\"); output(max(conv(image, w)), \"b\");"
                        "output(max(attention(q, kv, kv)), \"c\")");
    give_argument(fixture, 0, "f32[16, 16] = 2", dense);
    give_argument(fixture, 1, "f32[1, 1, 2048, 16] = 3", dense);
    CUgraphExec graph = capture_first_run(fixture);
    for (int i = 0; i < 2; i++) {
        SUCCEEDS(cuMemsetD8, (CUdeviceptr)fixture->call.workspace, 0xff,
                 fixture->call.workspace_bytes);
        SUCCEEDS(cuGraphLaunch, graph, fixture->call.stream);
        cr_expect_str_eq(output_string(fixture, 0), "f32[] = 64");
        cr_expect_str_eq(output_string(fixture, 1), "f32[] = 64");
        cr_expect_str_eq(output_string(fixture, 2), "f32[] = 3");
    }
}

Test(executable_graphs, take_libraries_and_attention) {
    capture_libraries();
}

Test(executable_graphs, take_the_paths_that_serve_when_libraries_refuse) {
    cr_assert_eq(setenv("GPUSIM_REFUSE", "cublaslt,cudnn", 1), 0);
    cr_assert_eq(setenv("DTYPEC_NO_PROBES", "1", 1), 0);
    capture_libraries();
}

static void expect_empty_capture(const Fixture *fixture) {
    CUgraphExec graph = end_capture(fixture);
    take_counters();
    SUCCEEDS(cuGraphLaunch, graph, fixture->call.stream);
    cr_expect_eq(take_counters().launches, 0);
}

Test(executable_graphs, get_nothing_of_a_run_that_must_first_compile) {
    Fixture *fixture = on_a_new_stream("x: f32[n]; output(cumsum(neg(x), axis=0))");
    give_argument(fixture, 0, "f32[4096] = 1", dense);
    give_argument(fixture, 1, "f32[4096]", dense);
    fixture->outputs[0] = fixture->arguments[1];
    fixture->call.argument_count = fixture->call.output_count = 1;
    begin_capture(fixture);
    FAILS_IN(fixture, fixture_run(fixture), DTYPEC_BAD_INPUT, "prepare the executable");
    expect_empty_capture(fixture);
}

Test(executable_graphs, get_nothing_of_random_numbers) {
    Fixture *fixture = on_a_new_stream("output(randn(f32[4]), \"y\")");
    give_outputs(fixture, dense);
    begin_capture(fixture);
    FAILS_IN(fixture, fixture_run(fixture), DTYPEC_UNSUPPORTED, "draws random numbers");
    expect_empty_capture(fixture);
}

Test(executable_graphs, survive_a_check_and_a_run_on_another_stream) {
    Fixture *fixture = embedding_with_a_counter();
    give_outputs(fixture, dense);
    give_workspace(fixture);
    begin_capture(fixture);
    FAILS_IN(fixture, fixture_check(fixture), DTYPEC_BAD_INPUT, "capture has been ended");
    dtypec_call other = fixture->call;
    other.stream = NULL;
    SUCCEEDS_IN(fixture, dtypec_executable_run(fixture->executable, &other, &fixture->error));
    SUCCEEDS_IN(fixture, dtypec_executable_check(fixture->executable, &other, &fixture->error));
    expect_empty_capture(fixture);
    cr_expect_str_eq(output_string(fixture, 0), "f32[1, 2] = 101, 102");
}
