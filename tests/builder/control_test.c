/* Branches and loops through the public builder. */
#include <string.h>

#include "tests/builder/client.h"

static dtypec_error error;

#define OK(call) cr_assert_eq(call, DTYPEC_OK, "%s", error.message)
#define ONE(...) (&(dtypec_argument){__VA_ARGS__})
#define V(x) {DTYPEC_VALUE(x)}

static void expect_failure(dtypec_status status, dtypec_status expected, const char *words) {
    cr_expect_eq(status, expected, "%s", words);
    cr_expect(status && strstr(error.message, words), "%s", error.message);
}

static dtypec_value cast(dtypec_builder *b, int line, dtypec_value x, dt_dtype dtype) {
    return value_of(ask(b, line, "cast", ARGUMENTS(V(x), {DTYPEC_DTYPE(dtype)})));
}

/* ---- Running ------------------------------------------------------------------------------ */

static void free_model(void *model) {
    dtypec_model_free(model);
}

static void free_session(void *session) {
    dtypec_session_free(session);
}

static dtypec_session *session_of(dtypec_builder *b) {
    dtypec_model *model;
    dtypec_session *session;
    cr_assert_eq(dtypec_report_count(finish_and_report(b)), 0);
    OK(dtypec_builder_model(b, &model, &error));
    arena_defer(test_arena(), free_model, model);
    dtypec_options options = {DTYPEC_OPTIONS, .device = DTYPEC_DEVICE_CPU, .threads = 1};
    OK(dtypec_session_create(model, &options, &session, &error));
    arena_defer(test_arena(), free_session, session);
    return session;
}

static int64_t output_of(dtypec_session *session, const char *name) {
    dtypec_tensor tensor;
    int64_t value;
    OK(dtypec_session_output(session, name, &tensor, &error));
    memcpy(&value, tensor.data, sizeof value);
    return value;
}

/* n / 2 if n is even, and else 3 n + 1. */
static dtypec_value add_collatz_step(dtypec_builder *b, dtypec_value n) {
    dtypec_result next;
    OK(dtypec_builder_if(b, 0, ONE(DTYPEC_VALUE(APPLY(b, "and", V(n), {DTYPEC_INTEGER(1)}))),
                         &error));
    dtypec_value tripled = APPLY(b, "mul", V(n), {DTYPEC_INTEGER(3)});
    OK(dtypec_builder_else(b, ARGUMENTS(V(APPLY(b, "add", V(tripled), {DTYPEC_INTEGER(1)}))),
                           &error));
    OK(dtypec_builder_end_if(b, ARGUMENTS(V(APPLY(b, "floor_div", V(n), {DTYPEC_INTEGER(2)}))),
                             &next, &error));
    return next.value;
}

Test(control, a_branch_in_a_loop_runs_as_c_does) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_value start = INPUT(b, "n", DT_I64, 1);
    dtypec_result carries[3], results[3];
    OK(dtypec_builder_loop(b, 0, ARGUMENTS(V(start), V(start), {DTYPEC_INTEGER(0)}), carries,
                           &error));
    dtypec_value n = carries[0].value;
    OK(dtypec_builder_while(b, ONE(DTYPEC_VALUE(APPLY(b, "gt", V(n), {DTYPEC_INTEGER(1)}))),
                            &error));
    dtypec_value count = APPLY(b, "add", V(carries[2].value), {DTYPEC_INTEGER(1)});
    dtypec_value next = add_collatz_step(b, n);
    OK(dtypec_builder_end_loop(b, ARGUMENTS(V(next), V(n), V(count)), results, &error));
    cr_expect_str_eq(result_text(b, results[2]), "i64[]");
    (void)APPLY(b, "output", {DTYPEC_STRING("previous")}, V(results[1].value));
    (void)APPLY(b, "output", {DTYPEC_STRING("count")}, V(results[2].value));

    dtypec_session *session = session_of(b);
    for (int64_t first = 1; first < 30; first++) {
        int64_t previous = first, steps = 0;
        for (int64_t x = first; x > 1; x = x % 2 ? 3 * x + 1 : x / 2, steps++)
            previous = x;
        OK(dtypec_session_run(session, &(dtypec_tensor){"n", DT_I64, 1, {1}, &first}, 1, &error));
        cr_expect_eq(output_of(session, "count"), steps);
        cr_expect_eq(output_of(session, "previous"), previous);
    }
}

Test(control, a_size_decides_between_two_numbers) {
    dtypec_builder *b = new_builder(DT_STRICT);
    dtypec_size n, is_short;
    dtypec_result result;
    OK(dtypec_builder_dim(b, "n", 1, 9, &n, &error));
    OK(dtypec_builder_calculate(b, DTYPEC_SIZE_LESS, n, 3, &is_short, &error));
    (void)INPUT(b, "x", DT_I64, n);
    OK(dtypec_builder_if(b, 0, ONE(DTYPEC_SIZE(is_short)), &error));
    OK(dtypec_builder_else(b, ARGUMENTS({DTYPEC_INTEGER(-1)}), &error));
    OK(dtypec_builder_end_if(b, ARGUMENTS({DTYPEC_SIZE(n)}), &result, &error));
    (void)APPLY(b, "output", {DTYPEC_STRING("y")}, V(cast(b, __LINE__, result.value, DT_I64)));

    dtypec_session *session = session_of(b);
    const int64_t x[4] = {0};
    for (int64_t size = 1; size <= COUNT_OF(x); size++) {
        OK(dtypec_session_run(session, &(dtypec_tensor){"x", DT_I64, 1, {size}, x}, 1, &error));
        cr_expect_eq(output_of(session, "y"), size < 3 ? -1 : size);
    }
}

/* ---- Findings ----------------------------------------------------------------------------- */

Test(control, arms_that_disagree_have_one_finding) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_value x = INPUT(b, "x", DT_F16, 4), other = INPUT(b, "other", DT_F16, 5);
    dtypec_result results[4], recovered;
    OK(dtypec_builder_if(b, site_on_line(b, 1), ONE(DTYPEC_VALUE(INPUT(b, "c", DT_BOOL, 1))),
                         &error));
    OK(dtypec_builder_else(b, ARGUMENTS({DTYPEC_VALUE(x), .name = "a"}, V(x), V(x), V(x)), &error));
    dtypec_value wide = cast(b, 2, x, DT_F32);
    expect_failure(dtypec_builder_end_if(
                       b, ARGUMENTS(V(wide), {DTYPEC_VALUE(wide), .name = "b"}, V(other), V(x)),
                       results, &error),
                   DTYPEC_BAD_MODEL,
                   "`a` and `b` are f16 if the condition holds, but f32 if not; value 3 is f16[4] "
                   "if the condition holds, but f16[5] if not");
    cr_expect_str_eq(dtypec_builder_error_code(b), "branch-mismatch");
    cr_expect(!results[0].dtype && !results[1].dtype && !results[2].dtype);
    cr_expect_str_eq(result_text(b, results[3]), "f16[4]");
    cr_expect_eq(ASK(b, "relu", V(results[0].value)).status, DTYPEC_BAD_MODEL);
    OK(dtypec_builder_recover(b, results[0].value, DT_F16, results[3].shape, 1, &recovered,
                              &error));
    (void)APPLY(b, "relu", V(recovered.value));

    const dtypec_report *report = finish_and_report(b);
    cr_assert_eq(dtypec_report_count(report), 1);
    const dtypec_finding *finding = dtypec_report_finding(report, 0);
    cr_expect_eq(finding->location.line, 1);
    cr_expect_eq(finding->notes[0].kind, DTYPEC_NOTE_CAUSE);
    cr_expect_eq(finding->notes[0].location.line, 2);
}

Test(control, a_trip_that_widens_its_carry) {
    dtypec_builder *b = new_builder(DT_JAX);
    dtypec_value h = INPUT(b, "h", DT_BF16, 4), scale = INPUT(b, "scale", DT_F32, 4);
    dtypec_result carry, result;
    OK(dtypec_builder_loop(b, site_on_line(b, 1), ARGUMENTS({DTYPEC_VALUE(h), .name = "h"}), &carry,
                           &error));
    OK(dtypec_builder_while(b, ONE(DTYPEC_BOOL(1)), &error));
    dtypec_value next = value_of(ask(b, 2, "mul", ARGUMENTS(V(carry.value), V(scale))));
    expect_failure(dtypec_builder_end_loop(b, ARGUMENTS(V(next)), &result, &error),
                   DTYPEC_BAD_MODEL, "`h` is bf16 on entry, but f32 after a trip");
    cr_expect_eq(result.dtype, DT_NO_DTYPE);

    const dtypec_report *report = finish_and_report(b);
    cr_assert_eq(dtypec_report_count(report), 1);
    cr_expect_str_eq(dtypec_report_finding(report, 0)->code, "loop-mismatch");
    cr_expect_eq(dtypec_report_finding(report, 0)->notes[0].location.line, 2);
}

Test(control, what_follows_from_an_error_is_not_reported_again) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_value x = INPUT(b, "x", DT_F32, 4);
    dtypec_value unknown = ASK(b, "not", V(x)).results[0].value;
    dtypec_result carries[2], merged, results[2];
    cr_expect_eq(dtypec_builder_loop(b, 0, ARGUMENTS(V(unknown), V(x)), carries, &error),
                 DTYPEC_BAD_MODEL);
    cr_expect(!carries[0].dtype && carries[1].dtype == DT_F32);
    cr_expect_eq(dtypec_builder_while(b, ONE(DTYPEC_VALUE(unknown)), &error), DTYPEC_BAD_MODEL);
    cr_expect_eq(dtypec_builder_if(b, 0, ONE(DTYPEC_VALUE(unknown)), &error), DTYPEC_BAD_MODEL);
    OK(dtypec_builder_else(b, ARGUMENTS(V(unknown)), &error));
    cr_expect_eq(dtypec_builder_end_if(b, ARGUMENTS(V(x)), &merged, &error), DTYPEC_BAD_MODEL);
    cr_expect_eq(dtypec_builder_end_loop(b, ARGUMENTS(V(x), V(merged.value)), results, &error),
                 DTYPEC_BAD_MODEL);
    cr_expect(!results[0].dtype && !results[1].dtype);
    cr_expect_eq(dtypec_report_count(finish_and_report(b)), 1);
}

Test(control, a_bad_condition_still_opens_its_branch) {
    dtypec_builder *b = new_builder(DT_STRICT);
    dtypec_argument many = V(INPUT(b, "many", DT_BOOL, 4)), real = V(INPUT(b, "real", DT_F32, 1));
    expect_failure(dtypec_builder_if(b, site_on_line(b, 1), &many, &error), DTYPEC_BAD_MODEL,
                   "needs a condition of one element, not bool[4]");
    expect_failure(dtypec_builder_if(b, site_on_line(b, 2), &real, &error), DTYPEC_BAD_MODEL,
                   "needs its condition to be bool, but it is f32");
    for (int i = 0; i < 2; i++) {
        OK(dtypec_builder_else(b, NULL, 0, &error));
        OK(dtypec_builder_end_if(b, NULL, 0, NULL, &error));
    }
    cr_expect_eq(dtypec_report_count(finish_and_report(b)), 2);
}

Test(control, autocast_must_not_depend_on_the_path) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_argument x = V(INPUT(b, "x", DT_F32, 4, 4));
    OK(dtypec_builder_if(b, 0, ONE(DTYPEC_BOOL(1)), &error));
    (void)APPLY(b, "autocast_begin", {DTYPEC_DTYPE(DT_BF16)});
    OK(dtypec_builder_else(b, NULL, 0, &error));
    cr_expect_eq(ASK(b, "matmul", x, x).results[0].dtype, DT_F32);
    expect_failure(dtypec_builder_end_if(b, NULL, 0, NULL, &error), DTYPEC_BAD_MODEL,
                   "whether autocast is on after this depends on the run");
}

/* ---- Misuse ------------------------------------------------------------------------------- */

#define EXPECT_BAD_CALL(call, words) expect_failure(call, DTYPEC_BAD_INPUT, words)

Test(control, brackets_must_balance) {
    dtypec_builder *b = new_builder(DT_TORCH);
    const dtypec_argument *yes = ONE(DTYPEC_BOOL(1));
    EXPECT_BAD_CALL(dtypec_builder_else(b, NULL, 0, &error), "else has no open branch");
    EXPECT_BAD_CALL(dtypec_builder_end_loop(b, NULL, 0, NULL, &error), "has no open loop");
    OK(dtypec_builder_loop(b, site_on_line(b, 7), NULL, 0, NULL, &error));
    EXPECT_BAD_CALL(dtypec_builder_end_loop(b, NULL, 0, NULL, &error),
                    "the loop at model.c:7 is still open, and needs dtypec_builder_while next");
    OK(dtypec_builder_while(b, yes, &error));
    EXPECT_BAD_CALL(dtypec_builder_while(b, yes, &error), "needs dtypec_builder_end_loop");
    OK(dtypec_builder_if(b, site_on_line(b, 8), yes, &error));
    EXPECT_BAD_CALL(dtypec_builder_end_if(b, NULL, 0, NULL, &error), "needs dtypec_builder_else");
    OK(dtypec_builder_else(b, NULL, 0, &error));
    EXPECT_BAD_CALL(dtypec_builder_else(b, NULL, 0, &error), "needs dtypec_builder_end_if");
    EXPECT_BAD_CALL(dtypec_builder_end_loop(b, NULL, 0, NULL, &error), "the branch at model.c:8");
    EXPECT_BAD_CALL(dtypec_builder_finish(b, &error), "the branch at model.c:8 is still open");
    OK(dtypec_builder_end_if(b, NULL, 0, NULL, &error));
    OK(dtypec_builder_end_loop(b, NULL, 0, NULL, &error));
    cr_expect_eq(dtypec_report_count(finish_and_report(b)), 0);
    EXPECT_BAD_CALL(dtypec_builder_if(b, 0, yes, &error), "finished");
    EXPECT_BAD_CALL(dtypec_builder_if(NULL, 0, yes, &error), "NULL");
}

Test(control, arguments_are_checked) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_argument x = V(INPUT(b, "x", DT_F32, 1));
    dtypec_result results[2];
    EXPECT_BAD_CALL(dtypec_builder_if(b, 0, NULL, &error), "its condition: it is NULL");
    EXPECT_BAD_CALL(dtypec_builder_if(b, 0, ONE(DTYPEC_STRING("x")), &error), "but is a string");
    EXPECT_BAD_CALL(dtypec_builder_if(b, x.value, &x, &error), "not a site");
    EXPECT_BAD_CALL(dtypec_builder_loop(b, 0, &x, 1, NULL, &error), "results of");
    EXPECT_BAD_CALL(dtypec_builder_loop(b, 0, NULL, 1, results, &error), "are NULL");
    EXPECT_BAD_CALL(dtypec_builder_loop(b, 0, ARGUMENTS(x, V(5)), results, &error), "value 2");
    OK(dtypec_builder_if(b, 0, &x, &error));
    EXPECT_BAD_CALL(dtypec_builder_else(b, ARGUMENTS({0}), &error), "value 1: it is absent");
    OK(dtypec_builder_else(b, &x, 1, &error));
    EXPECT_BAD_CALL(dtypec_builder_end_if(b, ARGUMENTS(x, x), results, &error),
                    "needs 1 value, as the first arm had, not 2");
    OK(dtypec_builder_end_if(b, &x, 1, results, &error));
    cr_expect_eq(dtypec_report_count(finish_and_report(b)), 0);
}

static void expect_out_of_scope(dtypec_builder *b, dtypec_value value, const char *place) {
    Answer answer = ASK(b, "neg", V(value));
    error = answer.error;
    EXPECT_BAD_CALL(answer.status, "in an arm or a loop body that has ended");
    cr_expect(strstr(error.message, place), "%s", error.message);
}

Test(control, a_value_stays_in_its_arm_or_body) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_value x = INPUT(b, "x", DT_F32, 1);
    dtypec_result result;
    OK(dtypec_builder_if(b, 0, ONE(DTYPEC_VALUE(x)), &error));
    dtypec_value first = cast(b, 1, x, DT_F64), input = INPUT(b, "late", DT_F64, 1);
    OK(dtypec_builder_else(b, ARGUMENTS(V(first)), &error));
    expect_out_of_scope(b, first, "model.c:1");
    EXPECT_BAD_CALL(dtypec_builder_end_if(b, ARGUMENTS(V(first)), &result, &error), "has ended");
    dtypec_value second = cast(b, 2, x, DT_F64);
    OK(dtypec_builder_end_if(b, ARGUMENTS(V(second)), &result, &error));
    expect_out_of_scope(b, second, "model.c:2");
    EXPECT_BAD_CALL(dtypec_builder_if(b, 0, ONE(DTYPEC_VALUE(second)), &error), "has ended");

    OK(dtypec_builder_loop(b, 0, NULL, 0, NULL, &error));
    dtypec_value in_head = cast(b, 3, x, DT_F64);
    OK(dtypec_builder_while(b, ONE(DTYPEC_VALUE(in_head)), &error));
    dtypec_value in_body = cast(b, 4, x, DT_F64);
    OK(dtypec_builder_end_loop(b, NULL, 0, NULL, &error));
    expect_out_of_scope(b, in_body, "model.c:4");
    (void)APPLY(b, "clamp", V(result.value), V(input), V(in_head));
    cr_expect_eq(dtypec_report_count(finish_and_report(b)), 0);
}

Test(control, rewinding_opens_and_closes_brackets_again) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_value x = INPUT(b, "x", DT_F32, 1);
    dtypec_mark outside, inside;
    dtypec_result result;
    OK(dtypec_builder_mark(b, &outside, &error));
    OK(dtypec_builder_loop(b, 0, NULL, 0, NULL, &error));
    OK(dtypec_builder_rewind(b, outside, &error));

    OK(dtypec_builder_if(b, 0, ONE(DTYPEC_VALUE(x)), &error));
    OK(dtypec_builder_else(b, ARGUMENTS({DTYPEC_REAL(1)}), &error));
    dtypec_value half = cast(b, 1, APPLY(b, "sum", V(x)), DT_F16);
    OK(dtypec_builder_mark(b, &inside, &error));
    cr_expect_eq(dtypec_builder_end_if(b, ARGUMENTS(V(half)), &result, &error), DTYPEC_BAD_MODEL);
    OK(dtypec_builder_rewind(b, inside, &error));
    OK(dtypec_builder_end_if(b, ARGUMENTS(V(cast(b, 2, half, DT_F32))), &result, &error));
    (void)APPLY(b, "output", {DTYPEC_STRING("y")}, V(result.value));
    OK(dtypec_builder_finish(b, &error));
    dtypec_model *model;
    OK(dtypec_builder_model(b, &model, &error));
    dtypec_model_free(model);
}

/* One of the calls above, or an op, with arguments that are often wrong. */
static dtypec_status random_call(dtypec_builder *b, uint64_t bits, dtypec_result *values,
                                 dtypec_mark *mark) {
    enum { VALUES = 4 };
    dtypec_argument given[] = {V(values[bits / 16 % VALUES].value), {DTYPEC_REAL(0.5)}};
    size_t count = bits / 64 % 4 ? 1 : 2;
    dtypec_result *results = &values[bits / 256 % (VALUES - 1)];
    switch (bits % 12) {
    case 0: return dtypec_builder_if(b, 0, given, &error);
    case 1:
    case 2: return dtypec_builder_else(b, given, count, &error);
    case 3:
    case 4: return dtypec_builder_end_if(b, given, count, results, &error);
    case 5: return dtypec_builder_loop(b, 0, given, count, results, &error);
    case 6: return dtypec_builder_while(b, given, &error);
    case 7:
    case 8: return dtypec_builder_end_loop(b, given, count, results, &error);
    case 9: return dtypec_builder_mark(b, mark, &error);
    case 10: return bits / 1024 % 4 ? DTYPEC_OK : dtypec_builder_rewind(b, *mark, &error);
    default: return dtypec_builder_apply(b, 0, "all_reduce", given, 1, results, 1, &error);
    }
}

/* The graph checks its own brackets and scopes, and a refusal there would break the builder. */
Test(control, no_order_of_calls_breaks_the_builder) {
    int models = 0;
    uint64_t state = 1;
    for (int round = 0; round < 600; round++) {
        dtypec_builder *b = new_builder(round % 2 ? DT_TORCH : DT_JAX);
        dtypec_result values[4];
        dtypec_mark mark = 0;
        for (int i = 0; i < COUNT_OF(values); i++)
            values[i] = ASK(b, "full", {DTYPEC_DTYPE(i ? DT_F32 : DT_F16)}, {0}).results[0];
        for (int i = 0; i < 60; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            dtypec_status status = random_call(b, state >> 33, values, &mark);
            cr_assert(!status || status == DTYPEC_BAD_INPUT || status == DTYPEC_BAD_MODEL,
                      "round %d: %s", round, error.message);
            if (i > 20 && !dtypec_builder_finish(b, &error)) {
                dtypec_model *model;
                OK(dtypec_builder_model(b, &model, &error));
                dtypec_model_free(model);
                models++;
                break;
            }
        }
    }
    cr_expect_gt(models, 30);
}
