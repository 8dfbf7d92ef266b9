/* Several builders as the ranks of a world, and as configurations. */
#include <string.h>

#include "base/memory.h"
#include "tests/builder/client.h"

enum { MAX_BUILDERS = 4 };

typedef void Program(dtypec_builder *builder, int rank);

typedef struct {
    size_t count;
    dtypec_builder *items[MAX_BUILDERS];
} Builders;

static dtypec_error error;

#define OK(call) cr_assert_eq(call, DTYPEC_OK, "%s", error.message)
#define V(x) {DTYPEC_VALUE(x)}

static void add_world(Builders *builders, const char *configuration, int size, Program *program) {
    for (int rank = 0; rank < size; rank++) {
        dtypec_builder *b = new_builder_with(
            (dtypec_builder_options){DTYPEC_BUILDER_OPTIONS, .rank = rank, .world_size = size,
                                     .configuration = configuration});
        int answer;
        OK(dtypec_builder_rank(b, site_on_line(b, 99), &answer, &error));
        program(b, answer);
        (void)dtypec_builder_finish(b, &error);
        builders->items[builders->count++] = b;
    }
}

static Builders world_of(int size, Program *program) {
    Builders builders = {0};
    add_world(&builders, NULL, size, program);
    return builders;
}

static const dtypec_report *report_on(Builders builders) {
    dtypec_report *report;
    OK(dtypec_builders_report(builders.items, builders.count, &report, &error));
    return free_after_test(report);
}

static const dtypec_finding *only_finding(Builders builders, const char *words) {
    const dtypec_report *report = report_on(builders);
    cr_assert_eq(dtypec_report_count(report), 1, "%s", words);
    const dtypec_finding *finding = dtypec_report_finding(report, 0);
    cr_expect(strstr(finding->message, words), "%s", finding->message);
    return finding;
}

/* The line of the note with these words, or 0. */
static int line_of_note(const dtypec_finding *finding, const char *words) {
    for (size_t i = 0; i < finding->note_count; i++)
        if (strstr(finding->notes[i].message, words))
            return finding->notes[i].location.line;
    return 0;
}

static dtypec_size dim(dtypec_builder *b, const char *name, int64_t times, int64_t plus) {
    dtypec_size size;
    OK(dtypec_builder_dim(b, name, 1, INT64_MAX, &size, &error));
    OK(dtypec_builder_calculate(b, DTYPEC_SIZE_MULTIPLY, size, times, &size, &error));
    OK(dtypec_builder_calculate(b, DTYPEC_SIZE_ADD, size, plus, &size, &error));
    return size;
}

/* ---- Ranks that agree --------------------------------------------------------------------- */

/* Each rank declares its sizes in an order of its own, and has a parameter of its own. */
static void pairs_then_all(dtypec_builder *b, int rank) {
    (void)dim(b, rank % 2 ? "n" : "m", 1, 0);
    dtypec_value x = INPUT(b, "x", DT_F32, dim(b, "n", 1, 0), dim(b, "m", 1, 0));
    (void)APPLY(b, "param", {DTYPEC_STRING("w")}, {DTYPEC_DTYPE(DT_F32)}, {DTYPEC_SIZES(rank + 1)});
    Answer gathered = ASK(b, "all_gather", V(x), {DTYPEC_SIZES(rank, rank ^ 1), .name = "group"});
    cr_expect_str_eq(result_text(b, gathered.results[0]), "f32[2 * n, m]");
    x = APPLY(b, "broadcast", V(value_of(gathered)), {DTYPEC_INTEGER(3)});
    (void)APPLY(b, "output", {DTYPEC_STRING("y")}, V(x));
}

Test(worlds, ranks_that_agree_make_one_model) {
    Builders world = world_of(4, pairs_then_all);
    dtypec_builder *last = world.items[3];
    world.items[3] = world.items[0];
    world.items[0] = last;
    cr_expect_eq(dtypec_report_count(report_on(world)), 0);

    dtypec_model *model;
    OK(dtypec_builders_model(world.items, world.count, &model, &error));
    cr_expect_eq(dtypec_model_world_size(model), 4);
    for (int rank = 0; rank < 4; rank++) {
        size_t count;
        cr_expect_eq(dtypec_model_rank_tensors(model, rank, DTYPEC_PARAMS, &count)->shape[0],
                     rank + 1);
    }
    dtypec_model_free(model);
    cr_expect_eq(dtypec_report_count(report_on(world)), 0);
}

/* ---- Ranks that do not -------------------------------------------------------------------- */

static void reduce_own_dtype(dtypec_builder *b, int rank) {
    dtypec_value x = INPUT(b, "x", DT_F32, 8);
    x = rank ? value_of(ask(b, 1, "cast", ARGUMENTS(V(x), {DTYPEC_DTYPE(DT_BF16)}))) : x;
    (void)ask(b, 2, "all_reduce", ARGUMENTS(V(x)));
}

Test(worlds, another_dtype) {
    Builders world = world_of(2, reduce_own_dtype);
    const dtypec_finding *finding = only_finding(
        world, "on the dtype: rank 0's all_reduce of f32[8] meets rank 1's all_reduce of bf16[8]");
    cr_expect_eq(finding->location.line, 2);
    cr_expect_eq(line_of_note(finding, "bf16 comes from this cast"), 1);

    dtypec_model *model;
    cr_expect_eq(dtypec_builders_model(world.items, world.count, &model, &error), DTYPEC_BAD_MODEL);
    cr_expect(!model && strstr(error.message, "model.c:2: ranks disagree"), "%s", error.message);

    dtypec_report *alone;
    OK(dtypec_builder_report(world.items[1], &alone, &error));
    cr_expect_eq(dtypec_report_count(free_after_test(alone)), 0);
}

static void reduce_own_size(dtypec_builder *b, int rank) {
    (void)APPLY(b, "all_reduce", V(INPUT(b, "x", DT_F32, dim(b, "n", 2, rank))));
}

static void broadcast_from_itself(dtypec_builder *b, int rank) {
    (void)APPLY(b, "broadcast", V(INPUT(b, "x", DT_F32, 8)), {DTYPEC_INTEGER(rank)});
}

static void reduce_with_next(dtypec_builder *b, int rank) {
    (void)APPLY(b, "all_reduce", V(INPUT(b, "x", DT_F32, 8)),
                {DTYPEC_SIZES(rank, (rank + 1) % 3), .name = "group"});
}

Test(worlds, another_shape_root_or_group) {
    (void)only_finding(world_of(2, reduce_own_size), "f32[2 * n] meets rank 1's all_reduce of "
                                                     "f32[2 * n + 1]");
    (void)only_finding(world_of(2, broadcast_from_itself), "disagree on the root");
    (void)only_finding(world_of(3, reduce_with_next), "disagree on the group");
}

/* main() calls score() on line 10, once more on rank 1, and then log() on line 11. */
static void score_then_log(dtypec_builder *b, int rank) {
    dtypec_argument x = V(INPUT(b, "x", DT_F32, 8));
    dtypec_site score, log;
    dtypec_location location = {DTYPEC_LOCATION, "score.c", 1, .caller = site_on_line(b, 10)};
    OK(dtypec_builder_site(b, &location, &score, &error));
    location = (dtypec_location){DTYPEC_LOCATION, "log.c", 1, .caller = site_on_line(b, 11)};
    OK(dtypec_builder_site(b, &location, &log, &error));
    for (int i = 0; i < 2 + rank; i++)
        OK(dtypec_builder_apply(b, score, "all_reduce", &x, 1, NULL, 0, &error));
    OK(dtypec_builder_apply(b, log, "all_gather", &x, 1, NULL, 0, &error));
}

Test(worlds, a_loop_that_one_rank_goes_round_more_often) {
    const dtypec_finding *finding =
        only_finding(world_of(2, score_then_log), "out of step: rank 1's all_reduce");
    cr_expect_str_eq(finding->location.file, "score.c");
    cr_expect_eq(finding->notes[0].kind, DTYPEC_NOTE_CAUSE);
    cr_expect_eq(line_of_note(finding, "rank 0 issues this all_reduce twice, and rank 1 3 times"),
                 10);
    cr_expect_eq(line_of_note(finding, "the rank is read here"), 99);
}

static void add_guarded_barrier(dtypec_builder *b, int64_t bound) {
    dtypec_size is_small;
    OK(dtypec_builder_calculate(b, DTYPEC_SIZE_LESS, dim(b, "n", 1, 0), bound, &is_small, &error));
    OK(dtypec_builder_if(b, site_on_line(b, 1), &(dtypec_argument){DTYPEC_SIZE(is_small)}, &error));
    (void)value_of(ask(b, 2, "barrier", NULL, 0));
    OK(dtypec_builder_else(b, NULL, 0, &error));
    OK(dtypec_builder_end_if(b, NULL, 0, NULL, &error));
}

static void same_guard(dtypec_builder *b, int rank) {
    (void)rank;
    add_guarded_barrier(b, 8);
}

static void own_guard(dtypec_builder *b, int rank) {
    add_guarded_barrier(b, 8 + rank);
}

Test(worlds, a_collective_in_a_run_time_branch) {
    cr_expect_eq(dtypec_report_count(report_on(world_of(2, same_guard))), 0);
    const dtypec_finding *finding =
        only_finding(world_of(2, own_guard), "may call this barrier a different number of times");
    cr_expect_eq(line_of_note(finding, "decided at run time"), 1);
}

static void fail_before_reducing(dtypec_builder *b, int rank) {
    dtypec_value x = INPUT(b, "x", DT_F32, 8);
    (void)ASK(b, "all_reduce", V(rank ? ASK(b, "not", V(x)).results[0].value : x));
}

Test(worlds, an_error_on_one_rank_is_no_hang) {
    Builders world = world_of(2, fail_before_reducing);
    const dtypec_finding *finding = only_finding(world, "not");
    cr_expect_str_eq(finding->remarks[finding->remark_count - 1],
                     "This is found on rank 1, and not on rank 0");
    dtypec_model *model;
    cr_expect_eq(dtypec_builders_model(world.items, world.count, &model, &error), DTYPEC_BAD_MODEL);
    cr_expect(strstr(error.message, "on rank 1: "), "%s", error.message);
}

/* ---- Configurations ----------------------------------------------------------------------- */

Test(worlds, a_finding_says_where_it_holds) {
    Builders builders = {0};
    add_world(&builders, "alone", 1, reduce_own_dtype);
    add_world(&builders, "three", 3, reduce_own_dtype);
    const dtypec_finding *finding = only_finding(builders, "disagree on the dtype");
    cr_assert(finding->when_count == 1 && finding->unless_count == 1);
    cr_expect_str_eq(finding->when[0].settings[0].value, "three");
    cr_expect_str_eq(finding->unless[0].settings[0].value, "alone");
}

static void expect_bad_builders(Builders builders, const char *words) {
    dtypec_report *report;
    dtypec_model *model;
    cr_expect_eq(dtypec_builders_report(builders.items, builders.count, &report, &error),
                 DTYPEC_BAD_INPUT);
    cr_expect(!report && strstr(error.message, words), "%s", error.message);
    cr_expect_eq(dtypec_builders_model(builders.items, builders.count, &model, &error),
                 DTYPEC_BAD_INPUT);
    cr_expect(!model && strstr(error.message, words), "%s", error.message);
}

Test(worlds, a_world_must_be_whole) {
    Builders two = world_of(2, same_guard), three = world_of(3, same_guard);
    expect_bad_builders((Builders){0}, "no builders");
    expect_bad_builders((Builders){2, {two.items[0]}}, "is NULL");
    expect_bad_builders((Builders){1, {new_builder(DT_TORCH)}}, "dtypec_builder_finish");
    expect_bad_builders((Builders){1, {two.items[0]}}, "2 ranks, but no builder for rank 1");
    expect_bad_builders((Builders){2, {two.items[1], two.items[1]}}, "two builders for rank 1");
    expect_bad_builders((Builders){2, {two.items[0], three.items[2]}}, "world sizes 2 and 3");

    dtypec_model *model;
    cr_expect_eq(dtypec_builder_model(two.items[0], &model, &error), DTYPEC_BAD_INPUT);
    cr_expect(strstr(error.message, "one rank of 2"), "%s", error.message);
    add_world(&two, "other", 1, same_guard);
    cr_expect_eq(dtypec_builders_model(two.items, two.count, &model, &error), DTYPEC_BAD_INPUT);
    cr_expect(strstr(error.message, "one configuration"), "%s", error.message);
}

Test(worlds, a_report_that_runs_out_of_memory_can_be_asked_for_again) {
    Builders world = world_of(2, score_then_log);
    long number = 1;
    for (bool was_reached = true; was_reached; number++) {
        dtypec_report *report;
        (void)memory_fail_after(number);
        dtypec_status status = dtypec_builders_report(world.items, world.count, &report, &error);
        was_reached = !memory_fail_after(0);
        cr_assert_eq(status, was_reached ? DTYPEC_OUT_OF_MEMORY : DTYPEC_OK);
        cr_assert_eq(dtypec_report_count(report), !was_reached);
        dtypec_report_free(report);
    }
    cr_expect_gt(number, 2);
}

/* ---- Messages ----------------------------------------------------------------------------- */

#define MESSAGE(b, line, op, x, ...) (void)ask(b, line, op, ARGUMENTS(V(x), __VA_ARGS__))
#define PEER(rank) {DTYPEC_INTEGER(rank)}

static void pass_round_a_ring(dtypec_builder *b, int rank) {
    dtypec_value x = INPUT(b, "x", DT_F32, 2, 4), flat = INPUT(b, "flat", DT_F32, 8);
    MESSAGE(b, 1, "recv", flat, PEER((rank + 2) % 3), {DTYPEC_BOOL(1), .name = "is_async"});
    (void)APPLY(b, "all_reduce", V(x));
    MESSAGE(b, 2, "send", x, PEER((rank + 1) % 3));
    MESSAGE(b, 3, rank ? "send" : "recv", x, PEER(rank ? 0 : -1));
    if (!rank)
        MESSAGE(b, 4, "recv", x, PEER(-1));
}

Test(worlds, messages_that_meet_are_clean_but_cannot_run) {
    Builders world = world_of(3, pass_round_a_ring);
    cr_expect_eq(dtypec_report_count(report_on(world)), 0);
    dtypec_model *model;
    cr_expect_eq(dtypec_builders_model(world.items, world.count, &model, &error), DTYPEC_BAD_INPUT);
}

static void send_halves(dtypec_builder *b, int rank) {
    dtypec_value x = INPUT(b, "x", DT_F32, 8);
    x = rank ? x : value_of(ask(b, 1, "cast", ARGUMENTS(V(x), {DTYPEC_DTYPE(DT_F16)})));
    MESSAGE(b, 2 + rank, rank ? "recv" : "send", x, PEER(!rank));
}

Test(worlds, a_message_in_another_dtype) {
    const dtypec_finding *finding = only_finding(
        world_of(2, send_halves), "rank 0 sends f16[8], but rank 1 receives it into f32[8]");
    cr_expect_eq(finding->location.line, 3);
    cr_expect_eq(line_of_note(finding, "f16 comes from this cast"), 1);
    cr_expect_eq(line_of_note(finding, "rank 0 sends it here"), 2);
}

static void send_own_size(dtypec_builder *b, int rank) {
    MESSAGE(b, 1, rank ? "recv" : "send", INPUT(b, "x", DT_F32, 8 + rank), PEER(!rank));
}

static void both_receive_first(dtypec_builder *b, int rank) {
    dtypec_value x = INPUT(b, "x", DT_F32, 8);
    MESSAGE(b, 1, "recv", x, PEER(!rank));
    MESSAGE(b, 2, "send", x, PEER(!rank));
}

static void send_after_a_barrier(dtypec_builder *b, int rank) {
    dtypec_value x = INPUT(b, "x", DT_F32, 8);
    if (rank)
        MESSAGE(b, 1, "recv", x, PEER(0));
    (void)APPLY(b, "all_reduce", V(x));
    if (!rank)
        MESSAGE(b, 2, "send", x, PEER(1));
}

static void use_own_tag(dtypec_builder *b, int rank) {
    MESSAGE(b, 1, rank ? "recv" : "send", INPUT(b, "x", DT_F32, 8), PEER(!rank),
            {DTYPEC_INTEGER(rank), .name = "tag"});
}

static void both_send(dtypec_builder *b, int rank) {
    MESSAGE(b, 1, "send", INPUT(b, "x", DT_F32, 8), PEER(!rank));
}

static void send_to_nobody(dtypec_builder *b, int rank) {
    (void)rank;
    MESSAGE(b, 1, "send", INPUT(b, "x", DT_F32, 8), PEER(2));
}

Test(worlds, messages_that_do_not_meet) {
    (void)only_finding(world_of(2, send_own_size), "disagree on the size");
    (void)only_finding(world_of(2, both_receive_first), "because rank 1 is waiting too");
    (void)only_finding(world_of(2, send_after_a_barrier), "because rank 0 is waiting too");
    (void)only_finding(world_of(2, use_own_tag), "because rank 0 never sends it");
    (void)only_finding(world_of(2, both_send), "to rank 0, which never receives it");
    (void)only_finding(world_of(2, send_to_nobody), "needs a peer in its group, not 2");
}
