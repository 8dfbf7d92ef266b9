/* The back-end comparison as a plain program, for a machine that has a GPU but not Criterion. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/dtg.h"
#include "tests/backends/cases.h"
#include "tests/backends/sessions.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

static const char usage[] =
    "usage: compare_backend cpu|cuda cases [PART_OF_A_NAME]\n"
    "       compare_backend cpu|cuda threads [PART_OF_A_NAME]   on three threads at once\n"
    "       compare_backend cpu|cuda random FIRST_SEED COUNT\n"
    "       compare_backend cpu|cuda networks FIRST_SEED COUNT\n"
    "       compare_backend cpu|cuda model FILE.dtg SIZES    on random weights; in f32\n"
    "       compare_backend cpu|cuda kernel FILE.dtg SIZES   within one rounding\n"
    "Graphs run in sessions. With a first argument of --executables they run as executables on "
    "random\n"
    "strides, and with --examples they are also compiled for those strides.\n";

typedef struct {
    dtypec_device device;
    int passed, failed;
} Tally;

static void record(Tally *tally, const char *fault) {
    tally->passed += !fault;
    tally->failed += fault != NULL;
    if (fault)
        (void)fprintf(stderr, "FAILED: %s", fault);
}

static void run_cases(Tally *tally, const char *wanted) {
    for (const Case *item = cases; item->name; item++) {
        Arena arena = {0};
        if (strstr(item->name, wanted))
            record(tally, compare_case(&arena, item, tally->device));
        arena_free(&arena);
    }
}

typedef struct {
    pthread_t thread;
    Tally tally;
    const char *wanted;
} Worker;

static void *work(void *argument) {
    Worker *worker = argument;
    run_cases(&worker->tally, worker->wanted);
    return NULL;
}

static void run_on_threads(Tally *tally, const char *wanted) {
    Worker workers[3];
    for (int i = 0; i < COUNT_OF(workers); i++) {
        workers[i] = (Worker){.tally = {tally->device}, .wanted = wanted};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
            give_up("cannot start a thread");
    }
    for (int i = 0; i < COUNT_OF(workers); i++) {
        tally->failed += pthread_join(workers[i].thread, NULL) != 0;
        tally->passed += workers[i].tally.passed;
        tally->failed += workers[i].tally.failed;
    }
}

static void run_random(Tally *tally, bool networks, uint64_t first, uint64_t count) {
    for (uint64_t seed = first; seed < first + count; seed++) {
        Arena arena = {0};
        record(tally, (networks ? compare_random_network : compare_random_graph)(&arena, seed,
                                                                                 tally->device));
        arena_free(&arena);
    }
}

static void run_file(Tally *tally, const char *path, Agreement agreement, const char *runs) {
    Graphs graphs;
    Error error;
    if (dtg_read_model(test_arena(), path, &graphs, &error))
        give_up("%s", error.message);
    Comparison comparison = {graphs.items[0], agreement,
                             agreement == WHOLE_MODEL ? TRAINED : TYPICAL, runs};
    record(tally, compare_with_reference(test_arena(), &comparison, tally->device));
}

/* The session stays open, which saves a GPU from being started again for each graph. */
static const char *hold_device(dtypec_device device) {
    dtypec_session *session;
    Error error;
    if (session_open(test_arena(), graph_of(test_arena(), "x: f32; output(x)"),
                     (dtypec_options){.device = device}, &session, &error) == DTYPEC_OK)
        return dtypec_session_describe(session)->device_name;
    (void)fprintf(stderr, "%s\n", error.message);
    exit(2);
}

int main(int count, char **words) {
    if (count > 1 && (!strcmp(words[1], "--executables") || !strcmp(words[1], "--examples"))) {
        compare_through(strcmp(words[1], "--examples") ? EXECUTABLES : EXECUTABLES_EXAMPLES);
        count--;
        words++;
    }
    const char *mode = count > 2 ? words[2] : "";
    bool is_file = !strcmp(mode, "model") || !strcmp(mode, "kernel");
    bool is_cases = !strcmp(mode, "cases") || !strcmp(mode, "threads");
    bool is_random = !strcmp(mode, "random") || !strcmp(mode, "networks");
    if (!is_cases && (count != 5 || (!is_file && !is_random))) {
        (void)fputs(usage, stderr);
        return 2;
    }
    Tally tally = {strcmp(words[1], "cpu") ? DTYPEC_DEVICE_CUDA : DTYPEC_DEVICE_CPU};
    const char *device = hold_device(tally.device);
    if (is_file)
        run_file(&tally, words[3], strcmp(mode, "model") ? ONE_ROUNDING : WHOLE_MODEL, words[4]);
    else if (is_random)
        run_random(&tally, *mode == 'n', strtoull(words[3], NULL, 10),
                   strtoull(words[4], NULL, 10));
    else
        (strcmp(mode, "cases") ? run_on_threads : run_cases)(&tally, count > 3 ? words[3] : "");
    printf("%s: %d passed and %d failed on %s\n", is_file ? words[3] : mode, tally.passed,
           tally.failed, device);
    return tally.failed || !tally.passed;
}
