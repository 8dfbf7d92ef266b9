/* What runtime.h promises of sessions, beyond the values that they compute. */
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "tests/backends/devices.h"
#include "tests/backends/sessions.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

#define DOUBLE "x: f32[n]; output(add(x, x), \"y\")"
#define TENSOR(name, ...) tensor_of(test_arena(), name, __VA_ARGS__)

static dtypec_session *open_with(const char *text, dtypec_options options) {
    dtypec_session *session;
    Error error;
    Status status =
        session_open(test_arena(), graph_of(test_arena(), "%s", text), options, &session, &error);
    cr_assert_eq(status, DTYPEC_OK, "%s", error.message);
    return session;
}

static dtypec_session *open_on(const char *text, dtypec_device device) {
    return open_with(text, (dtypec_options){.device = device});
}

/* The output "y", or the message of the refusal. */
static const char *run(dtypec_session *session, Tensor input) {
    Tensor output;
    Error error;
    if (dtypec_session_run(session, &input, 1, &error) ||
        dtypec_session_output(session, "y", &output, &error))
        return arena_format(test_arena(), "%s", error.message);
    return tensor_string(test_arena(), &output);
}

static void expect_part(const char *text, const char *part) {
    cr_expect_not_null(strstr(text, part), "\"%s\" lacks \"%s\"", text, part);
}

/* ---- Runs --------------------------------------------------------------------------------- */

ON_BOTH(session, outlives_a_refused_run) {
    dtypec_session *session = open_on("dim(n, 1, 3); " DOUBLE, device);
    expect_part(run(session, TENSOR("x", "f16[2]")), "f16");
    expect_part(run(session, TENSOR("x", "f32[2, 1]")), "[2, 1]");
    expect_part(run(session, TENSOR("x", "f32[4]")), "4");
    expect_part(run(session, TENSOR("z", "f32[2]")), "\"x\" was not given");
    expect_part(run(session, (Tensor){"x", DT_F32, 1, {2}}), "\"x\"");
    expect_part(run(session, (Tensor){"x", DT_F32, 99, {2}, ""}), "\"x\"");
    expect_part(run(session, (Tensor){"x", DT_F32, 1, {-2}, ""}), "\"x\"");
    cr_expect_eq(dtypec_session_output(session, "y", &(Tensor){0}, NULL), DTYPEC_BAD_INPUT);
    cr_expect_str_eq(run(session, TENSOR("x", "f32[2] = 1, 2")), "f32[2] = 2, 4");
}

ON_BOTH(session, keeps_its_state_through_a_fault) {
    dtypec_session *session = open_on("i: i64[1]; count = state(i64[1]); "
                                      "set_state(add(count, 1), \"count\"); "
                                      "output(index_select(count, i, axis=0), \"y\")",
                                      device);
    cr_expect_str_eq(run(session, TENSOR("i", "i64[1] = 0")), "i64[1] = 0");
    expect_part(run(session, TENSOR("i", "i64[1] = 5")), "the index 5");
    cr_expect_str_eq(run(session, TENSOR("i", "i64[1] = 0")), "i64[1] = 1");
}

ON_BOTH(session, takes_inputs_at_any_alignment) {
    _Alignas(16) char bytes[1 + 9 * sizeof(float)];
    memcpy(bytes + 1, TENSOR("x", "f32[9] = 1.5").data, sizeof bytes - 1);
    cr_expect_str_eq(run(open_on(DOUBLE, device), (Tensor){"x", DT_F32, 1, {9}, bytes + 1}),
                     "f32[9] = 3, 3, 3, 3, 3, 3, 3, 3, 3");
}

ON_BOTH(session, takes_its_own_output_as_input) {
    dtypec_session *session = open_on("x: i32[n]; output(concat(slice(x, axis=0, start=-1, "
                                      "stop=end, step=-1), x, axis=0), \"y\")",
                                      device);
    run(session, TENSOR("x", "i32[2] = 1, 2"));
    Tensor output;
    cr_assert_eq(dtypec_session_output(session, "y", &output, NULL), DTYPEC_OK);
    output.name = "x";
    cr_expect_str_eq(run(session, output), "i32[8] = 2, 1, 1, 2, 2, 1, 1, 2");
}

Test(session, gives_the_same_bits_on_any_number_of_threads) {
    const char *text = "x: f32; output(sum(softmax(randn(f32[300, 999]), axis=1), axes=0), \"y\")";
    dtypec_options options = {.device = DTYPEC_DEVICE_CPU, .threads = 1};
    const char *alone = run(open_with(text, options), TENSOR("x", "f32"));
    options.threads = 5;
    cr_expect_str_eq(run(open_with(text, options), TENSOR("x", "f32")), alone);
}

static void *run_often(void *session) {
    float x = 1;
    for (int i = 0; i < 100; i++) {
        Tensor y;
        if (dtypec_session_run(session, &(Tensor){"x", DT_F32, 1, {1}, &x}, 1, NULL) ||
            dtypec_session_output(session, "y", &y, NULL))
            return NULL;
        memcpy(&x, y.data, sizeof x);
    }
    return x == 0x1p100F ? session : NULL;
}

ON_BOTH(session, runs_on_another_thread_than_made_it) {
    dtypec_session *sessions[] = {open_on(DOUBLE, device), open_on(DOUBLE, device)};
    pthread_t thread;
    void *result;
    cr_assert_eq(pthread_create(&thread, NULL, run_often, sessions[0]), 0);
    cr_expect_not_null(run_often(sessions[1]));
    cr_assert_eq(pthread_join(thread, &result), 0);
    cr_expect_not_null(result);
}

/* ---- Creation ----------------------------------------------------------------------------- */

static const char *refusal(const char *text, dtypec_options options, Status expected) {
    dtypec_session *session;
    Error *error = NEW(test_arena(), Error);
    const Graph *graph = graph_of(test_arena(), "%s", text);
    cr_assert_eq(session_open(test_arena(), graph, options, &session, error), expected);
    cr_expect_null(session);
    return error->message;
}

Test(session, refuses_by_name_what_is_only_checked) {
    dtypec_options cpu = {.device = DTYPEC_DEVICE_CPU};
    expect_part(refusal("x: c64[2]; output(x)", cpu, DTYPEC_UNSUPPORTED), "c64");
    expect_part(refusal("output(opaque(f32[2], \"fft\"))", cpu, DTYPEC_UNSUPPORTED), "fft");
}

Test(session, refuses_all_that_cannot_run_at_once) {
    dtypec_options cpu = {.device = DTYPEC_DEVICE_CPU};
    const char *message = refusal("a = opaque(f32[2], \"fft\"); output(opaque(a, f32[2], \"svd\"))",
                                  cpu, DTYPEC_UNSUPPORTED);
    expect_part(message, "2 ops cannot run");
    expect_part(message, "\"fft\" has no definition");
    expect_part(message, "\"svd\" has no definition");
}

Test(session, needs_each_parameter_in_its_own_type) {
    const char *text = "w = param(bf16[2]); output(neg(w))";
    Tensor wide = TENSOR("w", "f32[2]");
    dtypec_options options = {.device = DTYPEC_DEVICE_CPU, .params = &wide};
    expect_part(refusal(text, options, DTYPEC_BAD_INPUT), "\"w\" was not given");
    options.param_count = 1;
    expect_part(refusal(text, options, DTYPEC_BAD_INPUT), "\"w\" is f32");
}

Test(session, takes_the_options_of_an_older_or_newer_header) {
    const dtypec_model *model = model_of(test_arena(), graph_of(test_arena(), DOUBLE));
    struct {
        dtypec_options known;
        uint64_t added;
    } options = {{sizeof options, DTYPEC_DEVICE_CPU}, 1};
    dtypec_session *session;
    cr_expect_eq(dtypec_session_create(model, &options.known, &session, NULL), DTYPEC_UNSUPPORTED);
    options.added = 0;
    cr_expect_eq(dtypec_session_create(model, &options.known, &session, NULL), DTYPEC_OK);
    dtypec_session_free(session);

    options.known.struct_size = offsetof(dtypec_options, threads);
    options.known.threads = -1;
    cr_expect_eq(dtypec_session_create(model, &options.known, &session, NULL), DTYPEC_OK);
    dtypec_session_free(session);
    options.known.struct_size = 0;
    cr_expect_eq(dtypec_session_create(model, &options.known, &session, NULL), DTYPEC_BAD_INPUT);
}

ON_BOTH(session, compiles_equal_layers_once) {
    Text text = {test_arena()};
    text_put(&text, "x0: f32[n, 64]");
    for (int i = 0; i < 12; i++)
        text_format(&text, "; w%d: f32[64, 64]; x%d = gelu(rms_norm(linear(x%d, w%d), eps=1e-5))",
                    i, i + 1, i, i);
    text_put(&text, "; output(x12)");
    int one = dtypec_session_describe(open_on("x: f32[n, 64]; w: f32[64, 64]; "
                                              "output(gelu(rms_norm(linear(x, w), eps=1e-5)))",
                                              device))
                  ->kernels;
    cr_expect_eq(dtypec_session_describe(open_on(text.bytes, device))->kernels, one);
}

/* ---- The cache ---------------------------------------------------------------------------- */

static bool compiles(dtypec_device device, const char *cache) {
    dtypec_session *session =
        open_with(DOUBLE, (dtypec_options){.device = device, .cache_dir = cache});
    cr_expect_str_eq(run(session, TENSOR("x", "f32[1] = 4")), "f32[1] = 8");
    return dtypec_session_describe(session)->kernels_compiled;
}

ON_BOTH(cache, costs_only_a_compilation_when_damaged) {
    const char *cache = arena_format(test_arena(), "%s/new/cache", temporary_folder(test_arena()));
    cr_expect(compiles(device, cache));
    cr_expect(!compiles(device, cache));

    glob_t entries;
    cr_assert_eq(glob(arena_format(test_arena(), "%s/*", cache), 0, NULL, &entries), 0);
    cr_expect_eq(entries.gl_pathc, 1);
    cr_expect_eq(truncate(entries.gl_pathv[0], 500), 0);
    globfree(&entries);
    cr_expect(compiles(device, cache));
    cr_expect(!compiles(device, cache));
}

Test(cache, may_be_off_or_unusable) {
    const char *file = put_text(test_arena(), temporary_folder(test_arena()), "file", "");
    for (int start = 0; start < 2; start++) {
        cr_expect(compiles(DTYPEC_DEVICE_CPU, ""));
        cr_expect(compiles(DTYPEC_DEVICE_CPU, file));
    }
}

Test(cache, is_not_used_if_others_can_write_to_it) {
    const char *cache = temporary_folder(test_arena());
    cr_expect(compiles(DTYPEC_DEVICE_CPU, cache));
    cr_assert_eq(chmod(cache, 0777), 0);
    cr_expect(compiles(DTYPEC_DEVICE_CPU, cache));
    cr_assert_eq(chmod(cache, 0700), 0);
    cr_expect(!compiles(DTYPEC_DEVICE_CPU, cache));
}

Test(cache, drops_its_oldest_entries_and_nothing_else) {
    const char *cache = temporary_folder(test_arena()), *paths[3];
    Bytes large = {NEW_ARRAY(test_arena(), char, 600000), 600000};
    for (int i = 0; i < 3; i++) {
        const char *name = arena_format(test_arena(), "%032d.%s", i, i ? "kernels" : "txt");
        paths[i] = put_file(test_arena(), cache, name, large);
        cr_assert_eq(utimensat(AT_FDCWD, paths[i], (struct timespec[]){{i}, {i}}, 0), 0);
    }
    cr_assert_eq(setenv("DTYPEC_CACHE_MB", "1", 1), 0);
    cr_expect(compiles(DTYPEC_DEVICE_CPU, cache));
    cr_expect(!compiles(DTYPEC_DEVICE_CPU, cache));
    for (int i = 0; i < 3; i++)
        cr_expect_eq(access(paths[i], F_OK) == 0, i != 1, "%s", paths[i]);
}

static void *start_on(void *cache) {
    Arena arena = {0};
    dtypec_session *session;
    dtypec_options options = {.device = DTYPEC_DEVICE_CPU, .cache_dir = cache};
    bool ran = !session_open(&arena, graph_of(&arena, DOUBLE), options, &session, NULL) &&
               run_often(session);
    arena_free(&arena);
    return ran ? cache : NULL;
}

Test(cache, may_be_filled_by_many_at_once) {
    void *cache = (void *)temporary_folder(test_arena()), *result;
    pthread_t threads[4];
    for (int i = 0; i < COUNT_OF(threads); i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, start_on, cache), 0);
    for (int i = 0; i < COUNT_OF(threads); i++)
        cr_expect(pthread_join(threads[i], &result) == 0 && result);
    cr_expect(!compiles(DTYPEC_DEVICE_CPU, cache));
}
