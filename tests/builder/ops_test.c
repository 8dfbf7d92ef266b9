/* What builder.h promises of calls that are themselves right. */
#include <pthread.h>
#include <string.h>

#include "tests/builder/client.h"

static dtypec_size dim(dtypec_builder *builder, const char *name, int64_t low, int64_t high) {
    dtypec_size size;
    cr_assert(!dtypec_builder_dim(builder, name, low, high, &size, NULL));
    return size;
}

static dtypec_size calculate(dtypec_builder *builder, dtypec_size a, dtypec_size_op op,
                             dtypec_size b) {
    dtypec_size result;
    cr_assert(!dtypec_builder_calculate(builder, op, a, b, &result, NULL));
    return result;
}

#define EXPECT_TYPE(builder, answer, text) \
    cr_expect_str_eq(result_text(builder, (answer).results[0]), text)

Test(ops, equal_sizes_have_equal_handles) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_size n = dim(b, "n", 1, 100), six_n = calculate(b, n, DTYPEC_SIZE_MULTIPLY, 6);
    cr_expect_lt(n, DTYPEC_LEAST_CONSTANT);
    cr_expect_eq(dim(b, "n", 0, INT64_MAX), n);
    cr_expect_eq(calculate(b, six_n, DTYPEC_SIZE_DIVIDE, 3), calculate(b, n, DTYPEC_SIZE_ADD, n));
    cr_expect_eq(calculate(b, six_n, DTYPEC_SIZE_REMAINDER, 2), 0);
    cr_expect_eq(calculate(b, n, DTYPEC_SIZE_SUBTRACT, n), 0);
    cr_expect_eq(calculate(b, n, DTYPEC_SIZE_MINIMUM, 100), n);
    cr_expect_eq(calculate(b, n, DTYPEC_SIZE_MAXIMUM, 100), 100);
    cr_expect_eq(calculate(b, n, DTYPEC_SIZE_LESS, 101), 1);
    cr_expect_eq(calculate(b, n, DTYPEC_SIZE_EQUAL, 0), 0);

    Answer flat =
        ASK(b, "reshape", {DTYPEC_VALUE(INPUT(b, "x", DT_F32, n, 6))}, {DTYPEC_SIZES(-1)});
    cr_expect_eq(flat.results[0].shape[0], six_n);
    EXPECT_TYPE(b, flat, "f32[6 * n]");
}

Test(ops, arguments_go_by_position_or_by_name) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_value x = INPUT(b, "x", DT_F32, 1, 4, 8, 8), w = INPUT(b, "w", DT_F32, 6, 2, 3, 3);
    EXPECT_TYPE(b,
                ASK(b, "conv", {DTYPEC_VALUE(x)}, {DTYPEC_VALUE(w)},
                    {DTYPEC_INTEGER(2), .name = "groups"}, {DTYPEC_SIZES(2, 2), .name = "stride"},
                    {DTYPEC_SIZES(1, 1)}),
                "f32[1, 6, 4, 4]");
    EXPECT_TYPE(b,
                ASK(b, "mse_loss", {DTYPEC_VALUE(w)}, {DTYPEC_VALUE(w)},
                    {DTYPEC_STRING("DT_NO_REDUCTION")}),
                "f32[6, 2, 3, 3]");
    EXPECT_TYPE(b, ASK(b, "cast", {DTYPEC_VALUE(w)}, {DTYPEC_STRING("DT_BF16")}),
                "bf16[6, 2, 3, 3]");
}

/* A new enumeration needs its names in analyzer/builder/arguments.c. No op takes dt_rules. */
Test(ops, every_enumerator_may_be_given_by_name) {
    static const char opening[] = "typedef enum { ";
    dtypec_builder *b = new_builder(DT_TORCH);
    const char *at = get_file(test_arena(), SOURCE_DIR "/include/dtypec/model.h").bytes;
    int count = 0;
    for (at = strstr(at, "} dt_rules;"); (at = strstr(at, opening));) {
        at += strlen(opening);
        for (int value = 0; *at != '}'; value++, count++) {
            const char *name = arena_string(test_arena(), at, strcspn(at, ", \n"));
            Answer range = ASK(b, "arange", {DTYPEC_DTYPE(DT_I32)}, {DTYPEC_STRING(name)});
            cr_expect(!range.status && range.results[0].shape[0] == value, "%s", name);
            at += strlen(name);
            at += strspn(at, ", \n");
        }
    }
    cr_expect_gt(count, 0);
}

Test(ops, an_op_may_have_several_results_or_none) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_value x = INPUT(b, "x", DT_F16, 5, 7);
    Answer top = ASK(b, "topk", {DTYPEC_VALUE(x)}, {DTYPEC_INTEGER(2)}, {DTYPEC_INTEGER(-1)});
    EXPECT_TYPE(b, top, "f16[5, 2]");
    cr_expect_str_eq(result_text(b, top.results[1]), "i64[5, 2]");
    cr_expect_eq(APPLY(b, "output", {DTYPEC_STRING("y")}, {DTYPEC_VALUE(x)}), 0);

    /* An argument may point into the result that is about to be overwritten. */
    dtypec_result *result = &top.results[0];
    cr_assert(!dtypec_builder_apply(
        b, 0, "randn",
        ARGUMENTS({DTYPEC_DTYPE(DT_F32)}, {DTYPEC_ARGUMENT_SIZES, 2, .sizes = result->shape}),
        result, 1, NULL));
    EXPECT_TYPE(b, top, "f32[5, 2]");
}

Test(ops, numbers_are_weak) {
    dtypec_builder *b = new_builder(DT_JAX);
    Answer sum = ASK(b, "add", {DTYPEC_REAL(1.5)}, {DTYPEC_INTEGER(2)});
    EXPECT_TYPE(b, sum, "f32[]");
    cr_expect(sum.results[0].is_weak);
    Answer product =
        ASK(b, "mul", {DTYPEC_VALUE(value_of(sum))}, {DTYPEC_VALUE(INPUT(b, "x", DT_BF16, 3))});
    EXPECT_TYPE(b, product, "bf16[3]");
    cr_expect(!product.results[0].is_weak);

    dtypec_result described;
    cr_assert(
        !dtypec_builder_describe(b, APPLY(b, "float", {DTYPEC_INTEGER(2)}), &described, NULL));
    cr_expect(described.dtype == DT_F32 && described.is_weak && !described.rank);
}

Test(ops, a_preview_shows_autocast_and_leaves_nothing) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_value x = INPUT(b, "x", DT_F32, 2, 4), w = INPUT(b, "w", DT_F16, 3, 4);
    const dtypec_argument arguments[] = {
        {DTYPEC_VALUE(w), .name = "weight"}, {0}, {DTYPEC_VALUE(x), .name = "x"}};
    dtypec_result result;
    dt_dtype conversions[3];
    cr_expect_eq(dtypec_builder_preview(b, "linear", arguments, 3, &result, 1, conversions, NULL),
                 DTYPEC_BAD_MODEL);
    cr_expect(!result.dtype && conversions[0] == DT_F16 && conversions[2] == DT_F32);

    APPLY(b, "autocast_begin", {DTYPEC_DTYPE(DT_BF16)});
    cr_assert(!dtypec_builder_preview(b, "autocast_end", NULL, 0, NULL, 0, NULL, NULL));
    cr_assert(!dtypec_builder_preview(b, "linear", arguments, 3, &result, 1, conversions, NULL));
    cr_expect_str_eq(result_text(b, result), "bf16[2, 3]");
    cr_expect(!result.value && conversions[0] == DT_BF16 && !conversions[1] &&
              conversions[2] == DT_BF16);
    cr_expect_eq(dtypec_report_count(finish_and_report(b)), 0);
}

/* ---- Errors in the model ------------------------------------------------------------------ */

static Answer mismatch(dtypec_builder *b) {
    return ask(b, 7, "linear",
               ARGUMENTS({DTYPEC_VALUE(INPUT(b, "x", DT_F32, 2, 4))},
                         {DTYPEC_VALUE(INPUT(b, "w", DT_BF16, 3, 4))}));
}

Test(errors, one_mistake_is_reported_once) {
    dtypec_builder *b = new_builder(DT_TORCH);
    Answer refused = mismatch(b);
    cr_assert_eq(refused.status, DTYPEC_BAD_MODEL);
    cr_expect(strstr(refused.error.message, "linear needs one dtype"));
    cr_expect(refused.results[0].value && !refused.results[0].dtype);

    dtypec_value unknown = refused.results[0].value;
    cr_expect_eq(ASK(b, "relu", {DTYPEC_VALUE(unknown)}).status, DTYPEC_BAD_MODEL);
    cr_expect_eq(ASK(b, "randn", {DTYPEC_ARGUMENT_DTYPE_OF, .value = unknown}).status,
                 DTYPEC_BAD_MODEL);
    cr_expect_eq(ASK(b, "output", {DTYPEC_STRING("y")}, {DTYPEC_VALUE(unknown)}).status,
                 DTYPEC_BAD_MODEL);
    cr_expect_str_eq(dtypec_builder_error_code(b), "operand-mismatch");

    const dtypec_report *report = finish_and_report(b);
    cr_assert_eq(dtypec_report_count(report), 1);
    cr_expect_eq(dtypec_report_finding(report, 0)->location.line, 7);
    dtypec_model *model;
    dtypec_error error;
    cr_expect_eq(dtypec_builder_model(b, &model, &error), DTYPEC_BAD_MODEL);
    cr_expect(!model && strstr(error.message, "model.c:7: linear needs"), "%s", error.message);
}

Test(errors, after_recovering_the_rest_is_checked) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_result y;
    cr_assert(!dtypec_builder_recover(b, mismatch(b).results[0].value, DT_BF16,
                                      (dtypec_size[]){2, 3}, 2, &y, NULL));
    EXPECT_TYPE(b, ASK(b, "relu", {DTYPEC_VALUE(y.value)}), "bf16[2, 3]");
    cr_expect_eq(ASK(b, "reshape", {DTYPEC_VALUE(y.value)}, {DTYPEC_SIZES(5)}).status,
                 DTYPEC_BAD_MODEL);
    const dtypec_report *report = finish_and_report(b);
    cr_assert_eq(dtypec_report_count(report), 2);
    cr_expect_str_eq(dtypec_report_finding(report, 1)->code, "shape-mismatch");
}

Test(errors, rewinding_takes_back_ops_findings_and_declarations) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_mark first, second;
    cr_assert(!dtypec_builder_mark(b, &first, NULL));
    for (int i = 0; i < 2; i++) {
        dtypec_value unknown = mismatch(b).results[0].value;
        cr_assert(!dtypec_builder_mark(b, &second, NULL));
        cr_assert(!dtypec_builder_rewind(b, first, NULL));
        (void)INPUT(b, "other", DT_I8, 1);
        cr_expect_eq(ASK(b, "relu", {DTYPEC_VALUE(unknown)}).status, DTYPEC_BAD_INPUT);
        cr_expect_eq(dtypec_builder_rewind(b, second, NULL), DTYPEC_BAD_INPUT);
    }
    (void)INPUT(b, "x", DT_I32, 9);
    cr_expect_eq(dtypec_report_count(finish_and_report(b)), 0);
}

Test(errors, assertions_and_states_are_checked) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_value x = INPUT(b, "x", DT_F32, 2);
    APPLY(b, "assert", {DTYPEC_BOOL(true)}, {DTYPEC_STRING("holds")});
    APPLY(b, "assert", {DTYPEC_VALUE(x)}, {DTYPEC_STRING("is left to the run")});
    APPLY(b, "state", {DTYPEC_STRING("s")}, {DTYPEC_DTYPE(DT_F16)}, {DTYPEC_SIZES(2)});
    APPLY(b, "set_state", {DTYPEC_STRING("s")}, {DTYPEC_VALUE(x)});
    (void)ASK(b, "assert", {DTYPEC_BOOL(false)}, {DTYPEC_STRING("never")});
    (void)ASK(b, "expect", {DTYPEC_VALUE(x)}, {DTYPEC_DTYPE(DT_I8)});
    (void)ask(b, __LINE__, "scope_end", NULL, 0);
    (void)ASK(b, "slice", {DTYPEC_VALUE(x)}, {DTYPEC_INTEGER(0)}, {DTYPEC_INTEGER(1)});

    static const char *const codes[] = {"state-mismatch", "assertion-failed", "unexpected-dtype",
                                        "bad-argument", "bad-argument"};
    const dtypec_report *report = finish_and_report(b);
    cr_assert_eq(dtypec_report_count(report), COUNT_OF(codes));
    for (int i = 0; i < COUNT_OF(codes); i++)
        cr_expect_str_eq(dtypec_report_finding(report, (size_t)i)->code, codes[i]);
}

static dtypec_site site_at(dtypec_builder *builder, dtypec_location location) {
    dtypec_site site;
    location.struct_size = sizeof location;
    location.file = "net.c";
    cr_assert(!dtypec_builder_site(builder, &location, &site, NULL));
    return site;
}

Test(errors, a_finding_quotes_the_source_and_lists_the_calls) {
    static const char source[] = "main() { layer(); }\nlayer() { linear(hidden, weight); }";
    dtypec_builder *b = new_builder(DT_TORCH);
    cr_assert(!dtypec_builder_source(b, "net.c", source, strlen(source), NULL));
    dtypec_site caller = site_at(b, (dtypec_location){.line = 1, 10, 1, 17, "main"});
    dtypec_site call = site_at(b, (dtypec_location){.line = 2, 11, 2, 33, "layer", caller});
    dtypec_site hidden = site_at(b, (dtypec_location){.line = 2, 18, 2, 24});
    dtypec_value w =
        APPLY(b, "param", {DTYPEC_STRING("w")}, {DTYPEC_DTYPE(DT_BF16)}, {DTYPEC_SIZES(3, 4)});
    (void)dtypec_builder_apply(
        b, call, "linear",
        ARGUMENTS({DTYPEC_VALUE(INPUT(b, "x", DT_F32, 2, 4)), .site = hidden}, {DTYPEC_VALUE(w)}),
        NULL, 0, NULL);

    const dtypec_finding *finding = dtypec_report_finding(finish_and_report(b), 0);
    cr_assert(finding && finding->fix_count && finding->note_count);
    cr_expect(finding->location.line == 2 && finding->location.column == 11);
    cr_expect_str_eq(finding->fixes[0].message, "cast the input: dt_cast(hidden, DT_BF16)");
    const dtypec_note *last = &finding->notes[finding->note_count - 1];
    cr_expect(last->kind == DTYPEC_NOTE_CALL && last->location.line == 1);
    cr_expect_str_eq(last->message, "called from main");
}

/* ---- Size and threads --------------------------------------------------------------------- */

/* A chain of layers, each of which fails and is recovered from. Gives how many failed. */
static void *build_long_chain(void *count) {
    enum { LAYERS = 1000 };
    dtypec_builder *b;
    dtypec_result x, w;
    if (dtypec_builder_create(NULL, &b, NULL) ||
        dtypec_builder_apply(b, 0, "randn", ARGUMENTS({DTYPEC_DTYPE(DT_F32)}, {DTYPEC_SIZES(4, 4)}),
                             &x, 1, NULL) ||
        dtypec_builder_apply(
            b, 0, "cast", ARGUMENTS({DTYPEC_VALUE(x.value)}, {DTYPEC_DTYPE(DT_F16)}), &w, 1, NULL))
        give_up("cannot start a chain");
    for (int i = 0; i < LAYERS; i++) {
        Answer y =
            ask(b, i + 1, "matmul", ARGUMENTS({DTYPEC_VALUE(x.value)}, {DTYPEC_VALUE(w.value)}));
        *(int *)count +=
            y.status == DTYPEC_BAD_MODEL &&
            !dtypec_builder_recover(b, y.results[0].value, DT_F32, x.shape, 2, &x, NULL);
    }
    dtypec_report *report;
    if (dtypec_builder_finish(b, NULL) != DTYPEC_BAD_MODEL ||
        dtypec_builder_report(b, &report, NULL))
        give_up("cannot report on a chain");
    dtypec_builder_free(b);
    if (strcmp(dtypec_report_finding(report, 0)->code, "operand-mismatch") != 0)
        give_up("the report did not outlive its builder");
    dtypec_report_free(report);
    return NULL;
}

Test(threads, builders_share_nothing) {
    pthread_t threads[4];
    int counts[COUNT_OF(threads)] = {0};
    for (int i = 0; i < COUNT_OF(threads); i++)
        cr_assert(!pthread_create(&threads[i], NULL, build_long_chain, &counts[i]));
    for (int i = 0; i < COUNT_OF(threads); i++) {
        cr_assert(!pthread_join(threads[i], NULL));
        cr_expect_eq(counts[i], 1000);
    }
}
