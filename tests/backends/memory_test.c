/* Where a session's tensors lie, and what it allocates and moves. */
#include <limits.h>
#include <string.h>

#include "base/memory.h"
#include "runtime/session/session.h"
#include "tests/backends/devices.h"
#include "tests/backends/sessions.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

#define TENSOR(name, ...) tensor_of(test_arena(), name, __VA_ARGS__)

#define DECODER_LAYER                                                             \
    "x: f32[1, n, 128]; w = param(f32[128, 128]); start: i64;"                    \
    "k = reshape(linear(rms_norm(x, eps=1e-5), w), [1, 1, n, 128]);"              \
    "cache = update_slice(state(f32[1, 1, 4096, 128], \"k\"), start, k, axis=2);" \
    "set_state(cache, \"k\"); seen = slice(cache, axis=2, start=0, stop=16);"     \
    "output(linear(gelu(attention(k, seen, seen)), w), \"y\")"

typedef struct {
    dtypec_session *session;
    Tensors inputs;
} Bench;

static Bench set_up(const char *text, const char *sizes, dtypec_device device) {
    const Graph *graph = graph_of(test_arena(), "%s", text);
    Bench bench = {.inputs = random_inputs(test_arena(), graph, sizes, 1)};
    dtypec_options options = {
        .device = device, .params = bench.inputs.items, .param_count = (size_t)bench.inputs.count};
    Error error;
    cr_assert(!session_open(test_arena(), graph, options, &bench.session, &error), "%s",
              error.message);
    return bench;
}

static const char *run(const Bench *bench) {
    Error error;
    Tensor output;
    if (dtypec_session_run(bench->session, bench->inputs.items, (size_t)bench->inputs.count,
                           &error) ||
        dtypec_session_output(bench->session, "y", &output, &error))
        return arena_format(test_arena(), "%s", error.message);
    return tensor_string(test_arena(), &output);
}

static gpusim_counters counted_run(const Bench *bench) {
    gpusim_counters counters;
    SIMULATOR(gpusim_reset_counters)();
    cr_assert(!dtypec_session_run(bench->session, bench->inputs.items, (size_t)bench->inputs.count,
                                  NULL));
    SIMULATOR(gpusim_read_counters)(&counters);
    return counters;
}

ON_BOTH(memory, is_not_allocated_by_a_steady_run) {
    Bench bench = set_up(DECODER_LAYER, "n=3", device);
    run(&bench);
    memory_fail_after(LONG_MAX);
    for (int i = 0; i < 3; i++) {
        Tensor y;
        cr_assert(!dtypec_session_run(bench.session, bench.inputs.items, (size_t)bench.inputs.count,
                                      NULL));
        cr_assert(!dtypec_session_output(bench.session, "y", &y, NULL));
    }
    cr_expect_eq(memory_fail_after(0), LONG_MAX);
}

Test(memory, decoding_replays_generated_kernels_and_leaves_the_cache_in_place) {
    Bench bench = set_up(DECODER_LAYER, "n=1", use_device(DTYPEC_DEVICE_CUDA));
    cr_expect_eq(counted_run(&bench).graph_launches, 0);
    for (int i = 0; i < 2; i++) {
        gpusim_counters counters = counted_run(&bench);
        cr_expect_eq(counters.graph_launches, 1);
        cr_expect_eq(counters.allocations, 0);
        cr_expect_eq(counters.cublas_calls, 0);
        cr_expect_lt(counters.global_bytes_written, sizeof(float[16][128]));
    }
    const State *state = bench.session->executable.states.items;
    cr_expect_eq(state->next.buffer, state->buffer);
}

ON_BOTH(memory, of_a_state_is_not_written_after_a_fault) {
    Bench bench = set_up("i: i64[1]; x: f32[4]; g = index_select(x, i, axis=0); p = state(f32[4]);"
                         "step = add(add(p, 1), sub(sum(g), sum(g))); set_state(step, \"p\");"
                         "c = update_slice(state(f32[2], \"c\"), i64(0), add(g, g), axis=0);"
                         "set_state(c, \"c\"); output(slice(step, axis=0, start=0, stop=1), \"y\")",
                         NULL, device);
    Tensor *index = tensors_find(&bench.inputs, "i"), valid = *index;
    cr_expect_str_eq(run(&bench), "f32[1] = 1");
    *index = TENSOR("i", "i64[1] = 9");
    cr_expect_not_null(strstr(run(&bench), "the index 9"));
    *index = valid;
    cr_expect_str_eq(run(&bench), "f32[1] = 2");
    for (int i = 0; i < 2; i++)
        cr_expect_eq(bench.session->executable.states.items[i].next.buffer,
                     bench.session->executable.states.items[i].buffer);
}

Test(memory, of_attention_grows_with_the_length_and_not_its_square) {
    size_t bytes[2];
    for (int i = 0; i < 2; i++) {
        Bench bench = set_up("q: f32[1, 2, n, 8]; output(sum(attention(q, q, q, causal)), \"y\")",
                             i ? "n=4096" : "n=1024", DTYPEC_DEVICE_CPU);
        run(&bench);
        bytes[i] = bench.session->workspace.capacity;
    }
    cr_expect(bytes[0] && bytes[1] <= 4 * bytes[0], "%zu, then %zu", bytes[0], bytes[1]);
}

Test(memory, is_shared_by_buffers_that_are_never_alive_together) {
    Bench bench = set_up("x: f32[n, 64]; w: f32[64, 64]; a = linear(relu(linear(x, w)), w);"
                         "b = linear(relu(linear(relu(a), w)), w); output(sum(b), \"y\")",
                         "n=256", DTYPEC_DEVICE_CPU);
    run(&bench);
    cr_expect_eq(bench.session->workspace.capacity, 2 * sizeof(float[256][64]));
}

/* No tensor of that size is ever in memory. */
Test(memory, need_not_hold_what_has_more_than_2_to_the_31_elements) {
    Bench bench = set_up("x: u8[n]; places = reshape(arange(i64[n * n]), [n, n]);"
                         "output(sum(places), \"y\")",
                         "n=50000", DTYPEC_DEVICE_CPU);
    cr_expect_str_eq(run(&bench), "i64[] = 3124999998750000000");
}

/* ---- The caller's memory ------------------------------------------------------------------ */

ON_BOTH(memory, of_the_caller_takes_a_bound_output) {
    Bench bench = set_up("x: i32[n]; output(add(x, x), \"y\"); output(x, \"same\")", "n=3", device);
    bench.inputs.items[0] = TENSOR("x", "i32[3] = 1, 2, 3");
    int32_t *y = NEW_ARRAY(test_arena(), int32_t, 4);
    char *unaligned = NEW_ARRAY(test_arena(), char, 13) + 1;
    cr_assert(!dtypec_session_bind_output(bench.session, "y", y, 12, NULL));
    cr_assert(!dtypec_session_bind_output(bench.session, "same", unaligned, 12, NULL));
    cr_expect_str_eq(run(&bench), "i32[3] = 2, 4, 6");
    cr_expect_arr_eq(y, ((int32_t[]){2, 4, 6, 0}), 16);
    cr_expect_arr_eq(unaligned, ((int32_t[]){1, 2, 3}), 12);

    bench.inputs.items[0] = TENSOR("x", "i32[4] = 5");
    cr_expect_not_null(strstr(run(&bench), "needs 16 bytes, but 12"));
    cr_assert(!dtypec_session_bind_output(bench.session, "y", NULL, 0, NULL));
    cr_assert(!dtypec_session_bind_output(bench.session, "same", NULL, 0, NULL));
    cr_expect_str_eq(run(&bench), "i32[4] = 10, 10, 10, 10");
    cr_expect_arr_eq(y, ((int32_t[]){2, 4, 6, 0}), 16);
    cr_expect_eq(dtypec_session_bind_output(bench.session, "z", y, 12, NULL), DTYPEC_BAD_INPUT);
}

/* From cuda.h, which a machine that skips the test does not have. */
int cuStreamCreate(void **stream, unsigned flags);

/* Another session stands in for the caller's own use of the driver. */
Test(memory, on_the_device_and_a_stream_may_be_the_callers) {
    Backend *own = set_up("x: f32; output(x)", NULL, use_device(DTYPEC_DEVICE_CUDA))
                       .session->executable.backend;
    float values[24] = {1, 2, 3, 4, 5, 10, 20, 30, 40, 50};
    char *memory;
    void *stream;
    cr_assert(!own->enter(own, NULL) && !own->allocate(own, sizeof values, &memory, NULL));
    cr_assert(!own->copy(own, TO_DEVICE, memory, (char *)values, sizeof values, NULL));
    cr_assert(!SIMULATOR(cuStreamCreate)(&stream, 0));

    Tensor x = {"x", DT_F32, 1, {5}, memory}, w = {"w", DT_F32, 1, {5}, memory + 20}, z;
    dtypec_options options = {.device = DTYPEC_DEVICE_CUDA,
                              .params = &w,
                              .param_count = 1,
                              .stream = stream,
                              .tensors_on_device = 1};
    const Graph *graph =
        graph_of(test_arena(),
                 "x: f32[n]; w = param(f32[n]); output(add(x, w), \"y\"); output(neg(x), \"z\")");
    dtypec_session *session;
    cr_assert(!session_open(test_arena(), graph, options, &session, NULL));
    cr_assert(!dtypec_session_bind_output(session, "y", memory + 48, 20, NULL));
    cr_assert(!dtypec_session_run(session, &x, 1, NULL) &&
              !dtypec_session_output(session, "z", &z, NULL));

    cr_assert(!own->copy(own, TO_HOST, (char *)values, memory + 48, 20, NULL));
    cr_assert(!own->copy(own, TO_HOST, (char *)&values[5], z.data, 20, NULL));
    cr_expect_arr_eq(values, ((float[]){11, 22, 33, 44, 55, -1, -2, -3, -4, -5}), 40);
    cr_expect_eq(buffer_address(&session->executable, session->executable.inputs.items->buffer),
                 memory);
    cr_expect_eq(buffer_address(&session->executable, session->executable.outputs.items->buffer),
                 memory + 48);
    own->release(own, memory);
    own->leave(own);

    options.device = DTYPEC_DEVICE_AUTO;
    cr_expect_eq(session_open(test_arena(), graph, options, &session, NULL), DTYPEC_BAD_INPUT);
}
