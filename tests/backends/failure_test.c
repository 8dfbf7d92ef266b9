/* Fails each allocation, and each call to the driver, of a whole session's life in turn. Under
 * AddressSanitizer, a leak on the host fails these too. */
#include <string.h>

#include "base/memory.h"
#include "formats/dtg.h"
#include "tests/backends/devices.h"
#include "tests/backends/sessions.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

typedef struct {
    Bytes encoded;
    Tensors tensors;
    dtypec_options options;
    float expected;
    long (*fail_after)(long count);
    long calls_left; /* 0 if one has failed */
} Life;

/* Three runs, so that one is recorded and one replayed. */
static Status run_thrice(const Life *life, dtypec_session *session, float *result, Error *error) {
    for (int run = 0; run < 3; run++)
        TRY(dtypec_session_run(session, life->tensors.items, (size_t)life->tensors.count, error));
    Tensor output;
    TRY(dtypec_session_output(session, "y", &output, error));
    memcpy(result, output.data, sizeof *result);
    return DTYPEC_OK;
}

/* Freeing has nowhere to report a failure, and is not given one. */
static Status live(Life *life, float *result, Error *error) {
    dtypec_model *model = NULL;
    dtypec_session *session = NULL;
    Status status = dtypec_model_parse(life->encoded.bytes, life->encoded.length, &model, error);
    if (!status)
        status = dtypec_session_create(model, &life->options, &session, error);
    if (!status)
        status = run_thrice(life, session, result, error);
    life->calls_left = life->fail_after ? life->fail_after(0) : 0;
    dtypec_session_free(session);
    dtypec_model_free(model);
    return status;
}

static Life set_up(dtypec_device device) {
    Arena *arena = test_arena();
    const Graph *graph =
        graph_of(arena, "ids: i64[n]; table = param(bf16[9, 16]); s = state(f32);"
                        "x = embedding(table, ids); h = linear(x, neg(table));"
                        "y = add(sum(f32(softmax(h, axis=1))), s); set_state(y, \"s\"); output(y)");
    Life life = {dtg_encode(arena, graph), random_inputs(arena, graph, "n=8", 1)};
    const char *folder = temporary_folder(arena),
               *weights = arena_format(arena, "%s/weights", folder);
    cr_assert(!tensor_file_write(arena, weights, life.tensors.items, life.tensors.count, NULL));
    life.options = (dtypec_options){DTYPEC_OPTIONS, device, .threads = 2, .weights = weights,
                                    .cache_dir = folder};
    cr_assert(!live(&life, &life.expected, NULL));
    return life;
}

/* A failure may be worked round, as one in recording is, but then the result must be right. */
static void fail_each(Life *life, long (*fail_after)(long), uint64_t (*live_resources)(void)) {
    life->fail_after = fail_after;
    long refusals = 0, count = 1;
    uint64_t before = live_resources ? live_resources() : 0;
    for (bool has_failed = true; has_failed; count++) {
        Error error = {0};
        float result = 0;
        fail_after(count);
        Status status = live(life, &result, &error);
        has_failed = life->calls_left == 0;
        refusals += status != DTYPEC_OK;
        cr_assert(status ? has_failed && error.status == status && *error.message
                         : result == life->expected,
                  "with failure %ld: %g, or \"%s\"", count, result, error.message);
        cr_assert(!live_resources || live_resources() == before, "failure %ld leaks", count);
    }
    cr_log_info("%ld failures gave %ld errors", count - 2, refusals);
    cr_expect_gt(refusals, 20);
}

ON_BOTH(failure, of_any_allocation_is_an_error) {
    Life life = set_up(device);
    fail_each(&life, memory_fail_after, NULL);
}

/* Another session keeps the context alive, whose end would hide a leak. */
Test(failure, of_any_driver_call_is_an_error) {
    Life life = set_up(use_device(DTYPEC_DEVICE_CUDA));
    dtypec_session *other;
    cr_assert(!session_open(test_arena(), graph_of(test_arena(), "output(full(f32[], data=1))"),
                            (dtypec_options){.device = DTYPEC_DEVICE_CUDA}, &other, NULL));
    fail_each(&life, SIMULATOR(gpusim_fail_after), SIMULATOR(gpusim_live_resources));
}
