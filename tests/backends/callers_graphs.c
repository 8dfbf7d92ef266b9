/* Sessions inside and beside the caller's own CUDA graph capture, on the simulator. */
#include <cuda.h>
#include <pthread.h>
#include <stdlib.h>

#include "tests/backends/devices.h"
#include "tests/backends/sessions.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

/* By way of a second macro, since cuda.h's names are macros for versioned ones. */
#define DRIVER(name) SIMULATOR(name)
#define SUCCEEDS(name, ...) \
    cr_assert(!DRIVER(name)(__VA_ARGS__), #name ": %s", SIMULATOR(gpusim_last_fault)())

enum { WIDTH = 16, MAX_BATCH = 256 };

/* Enough launches that the session records a graph of its own. With x full of c, each product
 * multiplies by 16 c, and the state counts the runs: y is 256 c^3 + 1, then + 2, and so on. */
static const char counter[] =
    "x: f32[n, 16]; count = add(state(f32[1], \"s\"), 1); set_state(count, \"s\");"
    "w = slice(x, axis=0, start=0, stop=16); h = matmul(relu(matmul(x, w)), w);"
    "output(add(h, count), \"y\")";

typedef struct {
    CUstream stream;
    dtypec_session *session;
    CUdeviceptr x, y;
    Error error;
} Caller;

static void *as_pointer(CUdeviceptr address) {
    void *pointer;
    memcpy(&pointer, &address, sizeof pointer);
    return pointer;
}

static void enter_context(void) {
    CUcontext context;
    use_device(DTYPEC_DEVICE_CUDA);
    SUCCEEDS(cuInit, 0);
    SUCCEEDS(cuDevicePrimaryCtxRetain, &context, 0);
    SUCCEEDS(cuCtxPushCurrent, context);
}

TestSuite(callers_graphs, .init = enter_context);

static CUstream new_stream(void) {
    CUstream stream;
    SUCCEEDS(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
    return stream;
}

static void fill_input(const Caller *caller, float value) {
    unsigned bits;
    memcpy(&bits, &value, sizeof bits);
    SUCCEEDS(cuMemsetD32, caller->x, bits, (size_t)MAX_BATCH * WIDTH);
}

static Caller new_caller(CUstream stream) {
    Caller caller = {stream};
    SUCCEEDS(cuMemAlloc, &caller.x, sizeof(float[MAX_BATCH][WIDTH]));
    SUCCEEDS(cuMemAlloc, &caller.y, sizeof(float[MAX_BATCH][WIDTH]));
    fill_input(&caller, 1);
    return caller;
}

static Status create(Arena *arena, Caller *caller, const char *model) {
    dtypec_options options = {
        .device = DTYPEC_DEVICE_CUDA, .stream = caller->stream, .tensors_on_device = 1};
    TRY(session_open(arena, graph_of(arena, "%s", model), options, &caller->session,
                     &caller->error));
    return dtypec_session_bind_output(caller->session, "y", as_pointer(caller->y),
                                      sizeof(float[MAX_BATCH][WIDTH]), &caller->error);
}

static Status run(Caller *caller, int rows) {
    Tensor x = {"x", DT_F32, 2, {rows, WIDTH}, as_pointer(caller->x)};
    return dtypec_session_run(caller->session, &x, 1, &caller->error);
}

static Caller warmed_up(Arena *arena, const char *model, CUstream stream, int runs) {
    Caller caller = new_caller(stream);
    cr_assert(!create(arena, &caller, model), "%s", caller.error.message);
    for (int i = 0; i < runs; i++)
        cr_assert(!run(&caller, WIDTH), "%s", caller.error.message);
    SIMULATOR(gpusim_reset_counters)();
    return caller;
}

static void expect_result(const Caller *caller, float expected) {
    float found;
    SUCCEEDS(cuMemcpyDtoH, &found, caller->y, sizeof found);
    cr_expect_eq(found, expected, "%g, not %g", found, expected);
}

static gpusim_counters take_counters(void) {
    gpusim_counters counters;
    SIMULATOR(gpusim_read_counters)(&counters);
    SIMULATOR(gpusim_reset_counters)();
    return counters;
}

static void begin_capture(CUstream stream) {
    SUCCEEDS(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static CUgraphExec end_capture(CUstream stream) {
    CUgraph graph;
    CUgraphExec executable;
    cr_expect_str_empty(SIMULATOR(gpusim_last_fault)());
    SUCCEEDS(cuStreamEndCapture, stream, &graph);
    SUCCEEDS(cuGraphInstantiate, &executable, graph, 0);
    SUCCEEDS(cuGraphDestroy, graph);
    return executable;
}

static void expect_refusal(const Caller *caller, Status found, Status status, const char *words) {
    cr_expect(found == status && strstr(caller->error.message, words), "%d: %s", found,
              caller->error.message);
}

static void expect_empty_capture(CUstream stream) {
    CUgraphExec graph = end_capture(stream);
    take_counters();
    SUCCEEDS(cuGraphLaunch, graph, stream);
    gpusim_counters counters = take_counters();
    cr_expect_eq(counters.launches + counters.cublas_calls, 0);
}

/* ---- Runs that are captured --------------------------------------------------------------- */

/* After one run the session would record its own graph, and after two it would replay it. */
static void capture_after(int runs) {
    Caller caller = warmed_up(test_arena(), counter, new_stream(), runs);
    begin_capture(caller.stream);
    for (int i = 0; i < 2; i++)
        cr_assert(!run(&caller, WIDTH), "%s", caller.error.message);
    CUgraphExec graph = end_capture(caller.stream);
    cr_expect_eq(take_counters().launches, 0);
    expect_result(&caller, (float)(256 + runs));

    fill_input(&caller, 2);
    for (int launch = 1; launch <= 2; launch++) {
        SUCCEEDS(cuGraphLaunch, graph, caller.stream);
        expect_result(&caller, (float)(2048 + runs + 2 * launch));
    }
    take_counters();
    for (int i = 1; i <= 3; i++) {
        cr_assert(!run(&caller, WIDTH), "%s", caller.error.message);
        expect_result(&caller, (float)(2048 + runs + 4 + i));
    }
    cr_expect_eq(take_counters().graph_launches, 2);
}

Test(callers_graphs, take_the_runs_of_a_session_that_is_warm) {
    for (int runs = 1; runs <= 3; runs++)
        capture_after(runs);
}

Test(callers_graphs, take_products_by_plain_cublas) {
    cr_assert(!setenv("DTYPEC_DISABLE", "gemm-epilogue", 1));
    capture_after(2);
}

Test(callers_graphs, take_convolutions) {
    static const char model[] =
        "x: f32[n, 16]; w = reshape(slice(x, axis=0, start=0, stop=3), [4, 4, 3]);"
        "h = conv(relu(conv(reshape(x, [1, 4, 4 * n]), w)), w); output(neg(h), \"y\")";
    Caller caller = warmed_up(test_arena(), model, new_stream(), 3);
    expect_result(&caller, -144);
    begin_capture(caller.stream);
    cr_assert(!run(&caller, WIDTH), "%s", caller.error.message);
    CUgraphExec graph = end_capture(caller.stream);
    fill_input(&caller, 2);
    SUCCEEDS(cuGraphLaunch, graph, caller.stream);
    expect_result(&caller, -144 * 8);
}

/* Attention over equal values gives that value, and the largest running sum is the total. */
Test(callers_graphs, take_decoding_attention_and_scans) {
    static const char model[] =
        "x: f32[256, 16]; w = reshape(x, [64, 64]); row = slice(w, axis=0, start=0, stop=1);"
        "q = reshape(linear(row, w), [1, 1, 1, 64]); kv = reshape(w, [1, 1, 64, 64]);"
        "scanned = cumsum(reshape(x, [4096]), axis=0);"
        "output(add(attention(q, kv, kv), max(scanned)), \"y\")";
    Caller caller = warmed_up(test_arena(), model, new_stream(), 0);
    for (int i = 0; i < 2; i++)
        cr_assert(!run(&caller, MAX_BATCH), "%s", caller.error.message);
    begin_capture(caller.stream);
    cr_assert(!run(&caller, MAX_BATCH), "%s", caller.error.message);
    CUgraphExec graph = end_capture(caller.stream);
    fill_input(&caller, 2);
    SUCCEEDS(cuGraphLaunch, graph, caller.stream);
    expect_result(&caller, 2 + 2 * 4096);
}

Test(callers_graphs, keep_their_memory_when_later_runs_outgrow_it) {
    Arena arena = {0};
    Caller caller = new_caller(new_stream());
    uint64_t resources = SIMULATOR(gpusim_live_resources)();
    cr_assert(!create(&arena, &caller, counter) && !run(&caller, WIDTH));
    begin_capture(caller.stream);
    cr_assert(!run(&caller, WIDTH));
    CUgraphExec graph = end_capture(caller.stream);
    cr_assert(!run(&caller, MAX_BATCH));
    SUCCEEDS(cuGraphLaunch, graph, caller.stream);
    expect_result(&caller, 256 + 3);
    SUCCEEDS(cuGraphExecDestroy, graph);
    arena_free(&arena);
    cr_expect_eq(SIMULATOR(gpusim_live_resources)(), resources);
}

/* ---- Runs that are refused ---------------------------------------------------------------- */

Test(callers_graphs, get_nothing_of_a_run_that_is_not_warm) {
    Caller caller = warmed_up(test_arena(), counter, new_stream(), 0);
    for (int runs = 1; runs <= 2; runs++) {
        int rows = runs == 1 ? WIDTH : MAX_BATCH;
        begin_capture(caller.stream);
        expect_refusal(&caller, run(&caller, rows), DTYPEC_BAD_INPUT, "run the session once");
        expect_empty_capture(caller.stream);
        cr_assert(!run(&caller, rows), "%s", caller.error.message);
        expect_result(&caller, (float)(256 + runs));
    }
}

Test(callers_graphs, get_nothing_of_a_model_that_needs_the_host) {
    static const struct {
        const char *model, *reason;
    } cases[] = {
        {"x: f32[n, 16]; output(add(x, randn(f32[n, 16])), \"y\")", "random numbers"},
        {"x: f32[n, 16]; if(lt(sum(x), 0)); a = neg(x); else; b = exp(x); end_if;"
         "output(merge(a, b), \"y\")",
         "branches on a value"},
        {"x: f32[n, 16]; output(index_select(x, i64(max(x, axes=1)), axis=0), \"y\")",
         "checks an index"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Caller caller = warmed_up(test_arena(), cases[i].model, new_stream(), 2);
        begin_capture(caller.stream);
        expect_refusal(&caller, run(&caller, WIDTH), DTYPEC_UNSUPPORTED, cases[i].reason);
        expect_empty_capture(caller.stream);
    }
}

Test(callers_graphs, get_nothing_of_a_session_with_tensors_on_the_host) {
    Caller caller = {new_stream()};
    Tensor x = tensor_of(test_arena(), "x", "f32[16, 16] = 1"), y;
    dtypec_options options = {.device = DTYPEC_DEVICE_CUDA, .stream = caller.stream};
    cr_assert(!session_open(test_arena(), graph_of(test_arena(), "%s", counter), options,
                            &caller.session, NULL));
    cr_assert(!dtypec_session_run(caller.session, &x, 1, NULL));
    begin_capture(caller.stream);
    expect_refusal(&caller, dtypec_session_output(caller.session, "y", &y, &caller.error),
                   DTYPEC_BAD_INPUT, "being captured");
    expect_refusal(&caller, dtypec_session_run(caller.session, &x, 1, &caller.error),
                   DTYPEC_UNSUPPORTED, "tensors_on_device");
    expect_empty_capture(caller.stream);
}

Test(callers_graphs, survive_creating_and_freeing_a_session_on_their_stream) {
    Arena arena = {0};
    Caller caller = warmed_up(&arena, counter, new_stream(), 3);
    begin_capture(caller.stream);
    expect_refusal(&caller, create(&arena, &caller, counter), DTYPEC_BAD_INPUT,
                   "create the session");
    arena_free(&arena);
    expect_empty_capture(caller.stream);
}

/* ---- Sessions on other streams ------------------------------------------------------------ */

Test(callers_graphs, survive_a_run_on_the_default_stream) {
    Caller caller = warmed_up(test_arena(), counter, CU_STREAM_LEGACY, 2);
    CUstream captured = new_stream();
    begin_capture(captured);
    expect_refusal(&caller, run(&caller, WIDTH), DTYPEC_BAD_INPUT, "default stream");
    expect_empty_capture(captured);
    for (int i = 0; i < 2; i++)
        cr_assert(!run(&caller, WIDTH), "%s", caller.error.message);
    expect_result(&caller, 256 + 4);
    cr_expect_gt(take_counters().graph_launches, 0);
}

static void *live_a_whole_life(void *context) {
    Caller *caller = context;
    Arena arena = {0};
    Status status = create(&arena, caller, counter);
    for (int i = 0; !status && i < 3; i++)
        status = run(caller, WIDTH);
    arena_free(&arena);
    return NULL;
}

Test(callers_graphs, survive_the_whole_life_of_a_session_on_another_stream) {
    Caller here = new_caller(NULL), elsewhere = new_caller(new_stream());
    CUstream captured = new_stream();
    begin_capture(captured);
    live_a_whole_life(&here);
    pthread_t thread;
    cr_assert(!pthread_create(&thread, NULL, live_a_whole_life, &elsewhere) &&
              !pthread_join(thread, NULL));
    expect_empty_capture(captured);
    expect_result(&here, 256 + 3);
    expect_result(&elsewhere, 256 + 3);

    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    SUCCEEDS(cuThreadExchangeStreamCaptureMode, &mode);
    cr_expect_eq(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}
