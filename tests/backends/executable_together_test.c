/* Executables as a framework has them: many made at once, on its threads, and run at addresses. */
#include <glob.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/backends/executable_fixture.h"
#include "tests/backends/sessions.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

enum { MAX_MODELS = 40 };

static const char doubling[] = "x: i32[n]; output(add(x, x))";
static const char squaring[] = "x: i32[n]; output(mul(x, x))";
static const char branching[] = "x: bool; if(x); output(x); else; end_if";

typedef struct {
    dtypec_device device;
    dtypec_executable *executables[MAX_MODELS];
    Error errors[MAX_MODELS];
    Status status;
} Batch;

static void free_batch(void *batch) {
    for (int i = 0; i < MAX_MODELS; i++)
        dtypec_executable_free(((Batch *)batch)->executables[i]);
}

static Batch *create_all(dtypec_executable_options options, const char *const *graphs, int count) {
    const dtypec_model *models[MAX_MODELS];
    const dtypec_executable_options *all[MAX_MODELS];
    options.struct_size = sizeof options;
    for (int i = 0; i < count; i++) {
        models[i] = model_of(test_arena(), graph_of(test_arena(), "%s", graphs[i]));
        all[i] = &options;
    }
    Batch *batch = NEW(test_arena(), Batch);
    arena_defer(test_arena(), free_batch, batch);
    batch->device = options.device;
    batch->status =
        dtypec_executable_create_all((size_t)count, models, all, batch->executables, batch->errors);
    return batch;
}

static Fixture *fixture_for(const Batch *batch, int index, const char *argument) {
    cr_assert(batch->executables[index], "%s", batch->errors[index].message);
    Fixture *fixture = fixture_new(batch->device);
    fixture->executable = batch->executables[index];
    give_argument(fixture, 0, argument, (Spacing){0});
    give_outputs(fixture, (Spacing){0});
    give_workspace(fixture);
    return fixture;
}

static const char *result(const Batch *batch, int index, const char *argument) {
    Fixture *fixture = fixture_for(batch, index, argument);
    SUCCEEDS_IN(fixture, fixture_run(fixture));
    return output_string(fixture, 0);
}

static int compiled(const Batch *batch, int index) {
    return dtypec_executable_describe(batch->executables[index])->kernels_compiled;
}

/* ---- Compiling ---------------------------------------------------------------------------- */

ON_BOTH(together, a_kernel_is_compiled_once_in_a_process) {
    static const char both[] = "x: i32[n]; y: i32[m]; output(add(x, x)); output(neg(y), \"z\")";
    dtypec_executable_options options = {.device = device, .cache_dir = ""};
    Batch *first = create_all(options, (const char *[]){doubling, squaring, doubling}, 3);
    cr_assert_eq(first->status, DTYPEC_OK);
    cr_expect(compiled(first, 0) == 1 && compiled(first, 1) == 1 && compiled(first, 2) == 0);
    cr_expect_str_eq(result(first, 1, "i32[2] = 3, 4"), "i32[2] = 9, 16");
    cr_expect_str_eq(result(first, 2, "i32[2] = 3, 4"), "i32[2] = 6, 8");

    Batch *second = create_all(options, (const char *[]){both, squaring}, 2);
    cr_assert_eq(second->status, DTYPEC_OK);
    cr_expect_eq(dtypec_executable_describe(second->executables[0])->kernels, 2);
    cr_expect(compiled(second, 0) == 1 && compiled(second, 1) == 0);
    cr_expect_str_eq(result(second, 1, "i32[1] = 5"), "i32[1] = 25");
}

static int count_entries(const char *folder) {
    glob_t found;
    cr_assert_eq(glob(arena_format(test_arena(), "%s/*", folder), 0, NULL, &found), 0);
    int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}

Test(together, the_cache_has_each_kernel_by_itself) {
    dtypec_executable_options options = {.device = DTYPEC_DEVICE_CPU,
                                         .cache_dir = temporary_folder(test_arena())};
    cr_assert_eq(create_all(options, (const char *[]){doubling, squaring}, 2)->status, DTYPEC_OK);
    cr_expect_eq(count_entries(options.cache_dir), 2);
    Fixture *alone = fixture_new(DTYPEC_DEVICE_CPU);
    SUCCEEDS_IN(alone, fixture_compile(alone, squaring, options));
    cr_expect_eq(dtypec_executable_describe(alone->executable)->kernels_compiled, 0);
}

Test(together, many_share_a_few_compilers_and_hold_no_descriptor) {
    const char *graphs[MAX_MODELS];
    for (int i = 0; i < MAX_MODELS; i++)
        graphs[i] = arena_format(test_arena(), "x: i32[n]; output(add(x, %d))", i + 1);
    int descriptors = count_entries("/proc/self/fd");
    dtypec_executable_options options = {
        .device = DTYPEC_DEVICE_CPU, .threads = 1, .cache_dir = ""};
    Batch *batch = create_all(options, graphs, MAX_MODELS);
    cr_expect_eq(count_entries("/proc/self/fd"), descriptors);
    for (int i = 0; i < MAX_MODELS; i++)
        cr_expect_str_eq(result(batch, i, "i32[1] = 0"),
                         arena_format(test_arena(), "i32[1] = %d", i + 1));
}

Test(together, one_failure_spares_the_others) {
    const char *clang =
        put_text(test_arena(), temporary_folder(test_arena()), "clang",
                 "#!/bin/sh\ncat > $TMPDIR/source\n"
                 "! grep -q k_mul_ $TMPDIR/source && clang \"$@\" < $TMPDIR/source");
    cr_assert(!chmod(clang, S_IRWXU) && !setenv("DTYPEC_CLANG", clang, 1));
    dtypec_executable_options options = {.device = DTYPEC_DEVICE_CPU, .cache_dir = ""};
    Batch *batch = create_all(options, (const char *[]){branching, squaring, doubling}, 3);
    cr_expect_eq(batch->status, DTYPEC_UNSUPPORTED);
    cr_expect(!batch->executables[0] && strstr(batch->errors[0].message, "branches"));
    cr_expect(!batch->executables[1] && strstr(batch->errors[1].message, "could not compile"));
    cr_expect_eq(batch->errors[2].status, DTYPEC_OK);
    cr_expect_str_eq(result(batch, 2, "i32[1] = 4"), "i32[1] = 8");
}

Test(together, bad_arguments_are_refused) {
    Error error;
    dtypec_executable *executable = (dtypec_executable *)&error;
    cr_expect_eq(dtypec_executable_create_all(0, NULL, NULL, NULL, NULL), DTYPEC_OK);
    cr_expect_eq(dtypec_executable_create_all(1, NULL, NULL, &executable, &error),
                 DTYPEC_BAD_INPUT);
    cr_expect(!executable && strstr(error.message, "NULL"));
    const dtypec_model *none = NULL;
    const dtypec_executable_options *options = NULL;
    cr_expect_eq(dtypec_executable_create_all(1, &none, &options, &executable, NULL),
                 DTYPEC_BAD_INPUT);
}

Test(together, any_allocation_may_fail) {
    dtypec_executable_options options = {DTYPEC_EXECUTABLE_OPTIONS, DTYPEC_DEVICE_CPU,
                                         .threads = 1};
    const dtypec_model *models[] = {model_of(test_arena(), graph_of(test_arena(), doubling)),
                                    model_of(test_arena(), graph_of(test_arena(), squaring))};
    for (long count = 1, left = 0; !left; count++) {
        Batch batch = {DTYPEC_DEVICE_CPU};
        memory_fail_after(count);
        (void)dtypec_executable_create_all(
            2, models, (const dtypec_executable_options *[]){&options, &options}, batch.executables,
            batch.errors);
        left = memory_fail_after(0);
        for (int i = 0; i < 2; i++)
            cr_assert(batch.executables[i] ||
                      (!left && batch.errors[i].status == DTYPEC_OUT_OF_MEMORY));
        if (left)
            cr_expect_str_eq(result(&batch, 1, "i32[1] = 3"), "i32[1] = 9");
        free_batch(&batch);
    }
}

/* ---- The host's threads ------------------------------------------------------------------- */

enum { TEAM = 3 };

static _Thread_local int number;
static int teams;

typedef struct {
    void (*work)(void *context);
    void *context;
    int number;
    pthread_t thread;
} Member;

static void *join_team(void *argument) {
    const Member *member = argument;
    number = member->number;
    member->work(member->context);
    return NULL;
}

static void parallel(void (*work)(void *context), void *context, unsigned threads, unsigned flags) {
    cr_assert(!threads && !flags);
    teams++;
    Member members[TEAM];
    for (int i = 0; i < TEAM; i++) {
        members[i] = (Member){work, context, i};
        cr_assert(!pthread_create(&members[i].thread, NULL, join_team, &members[i]));
    }
    for (int i = 0; i < TEAM; i++)
        pthread_join(members[i].thread, NULL);
}

static int thread_number(void) {
    return number;
}

static bool doubles_many(dtypec_executable *executable) {
    enum { COUNT = 1 << 17 };
    static int32_t x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++)
        x[i] = i, y[i] = -1;
    dtypec_view views[] = {{DT_I32, 1, {COUNT}, {1}, x}, {DT_I32, 1, {COUNT}, {1}, y}};
    bool is_right = !dtypec_executable_run(
        executable, &(dtypec_call){DTYPEC_CALL, views, 1, views + 1, 1}, NULL);
    for (int i = 0; i < COUNT; i++)
        is_right &= y[i] == 2 * i;
    return is_right;
}

Test(together, the_hosts_threads_may_be_fewer_or_more) {
    for (int threads = TEAM - 1; threads <= TEAM + 1; threads += 2) {
        dtypec_executable_options options = {.device = DTYPEC_DEVICE_CPU,
                                             .threads = threads,
                                             .parallel = parallel,
                                             .thread_number = thread_number};
        int before = count_entries("/proc/self/task");
        Batch *batch = create_all(options, (const char *[]){doubling}, 1);
        cr_expect_leq(count_entries("/proc/self/task"), before);
        teams = 0;
        cr_expect(doubles_many(batch->executables[0]) && teams == 1);

        int status;
        pid_t child = fork();
        if (!child)
            _exit(!doubles_many(batch->executables[0]) || teams != 1);
        cr_expect(waitpid(child, &status, 0) == child && status == 0);
    }
    Batch *half =
        create_all((dtypec_executable_options){.device = DTYPEC_DEVICE_CPU, .parallel = parallel},
                   (const char *[]){doubling}, 1);
    cr_expect(half->status == DTYPEC_BAD_INPUT && strstr(half->errors->message, "thread_number"));
}

/* ---- Running at addresses ----------------------------------------------------------------- */

ON_BOTH(together, one_call_runs_at_any_addresses) {
    Batch *batch =
        create_all((dtypec_executable_options){.device = device}, (const char *[]){doubling}, 1);
    Fixture *first = fixture_for(batch, 0, "i32[2] = 1, 2"),
            *second = fixture_for(batch, 0, "i32[2] = 5, 6");
    const char *untouched = output_string(first, 0);
    void *addresses[] = {second->arguments->data, second->outputs->data, NULL, NULL, NULL};
#define RUN_AT(at) dtypec_executable_run_at(first->executable, &first->call, at, &first->error)
    SUCCEEDS_IN(first, RUN_AT(addresses));
    cr_expect_str_eq(output_string(second, 0), "i32[2] = 10, 12");
    cr_expect_str_eq(output_string(first, 0), untouched);

    addresses[1] = (char *)addresses[0] + sizeof(int32_t) * (device == DTYPEC_DEVICE_CPU);
    FAILS_IN(first, RUN_AT(addresses), DTYPEC_BAD_INPUT, "needs a workspace");
    addresses[1] = first->outputs->data;
    SUCCEEDS_IN(first, RUN_AT(addresses));
    first->arguments->shape[0] = 1;
    FAILS_IN(first, RUN_AT(addresses), DTYPEC_BAD_INPUT, "make it i32[1]");
    first->arguments->shape[0] = 2;
    SUCCEEDS_IN(first, RUN_AT(addresses));
    cr_expect_str_eq(output_string(first, 0), "i32[2] = 10, 12");

    addresses[0] = (char *)addresses[0] + 1;
    FAILS_IN(first, RUN_AT(addresses), DTYPEC_BAD_INPUT, "needs a workspace");
    addresses[0] = NULL;
    FAILS_IN(first, RUN_AT(addresses), DTYPEC_BAD_INPUT, "has no data");
    FAILS_IN(first, RUN_AT(NULL), DTYPEC_BAD_INPUT, "the addresses are NULL");
    first->call.output_count = 2;
    FAILS_IN(first, RUN_AT(addresses), DTYPEC_BAD_INPUT, "has 1 output");
}
