/* What builder.h and report.h promise where two features meet: sources and reports, marks and
 * hints, ranks and comments. */
#include <string.h>

#include "tests/builder/client.h"

static dtypec_error error;

#define OK(call) cr_assert_eq(call, DTYPEC_OK, "%s", error.message)
#define V(x) {DTYPEC_VALUE(x)}
#define PARAM(builder, name, dtype) \
    APPLY(builder, "param", {DTYPEC_STRING(name)}, {DTYPEC_DTYPE(dtype)}, {DTYPEC_SIZES(4, 4)})

static dtypec_site site_at(dtypec_builder *builder, dtypec_location location) {
    dtypec_site site;
    location.struct_size = sizeof location;
    location.file = location.file ? location.file : "model.c";
    OK(dtypec_builder_site(builder, &location, &site, &error));
    return site;
}

static void give_source(dtypec_builder *builder, const char *text) {
    OK(dtypec_builder_source(builder, "model.c", text, strlen(text), &error));
}

static const char *rendered(const dtypec_report *report, dtypec_format format) {
    const char *text;
    OK(dtypec_report_render((dtypec_report *)report, format, &text, &error));
    return text;
}

static void expect_part(const char *text, const char *part) {
    cr_expect(strstr(text, part), "no \"%s\" in:\n%s", part, text);
}

static const dtypec_report *report_on(dtypec_builder **builders, size_t count) {
    dtypec_report *report;
    for (size_t i = 0; i < count; i++)
        (void)dtypec_builder_finish(builders[i], &error);
    OK(dtypec_builders_report(builders, count, &report, &error));
    return free_after_test(report);
}

/* ---- Sources and sites -------------------------------------------------------------------- */

/* Refuses `linear(x, w)`, which starts in the fifth column of this line. */
static const dtypec_report *refuse_linear(const char *source, int line) {
    dtypec_builder *b = new_builder(DT_TORCH);
    give_source(b, source);
    dtypec_argument arguments[] = {
        {DTYPEC_VALUE(INPUT(b, "x", DT_F32, 4)),
         .site = site_at(b, (dtypec_location){.line = line, 12, line, 13})},
        {DTYPEC_VALUE(PARAM(b, "w", DT_BF16)),
         .site = site_at(b, (dtypec_location){.line = line, 15, line, 16})},
    };
    dtypec_site call = site_at(b, (dtypec_location){.line = line, 5, line, 17});
    cr_assert_eq(dtypec_builder_apply(b, call, "linear", arguments, 2, NULL, 0, &error),
                 DTYPEC_BAD_MODEL);
    return finish_and_report(b);
}

Test(promises, a_source_gives_labels_and_edits) {
    const dtypec_report *report = refuse_linear("y = linear(x, w);\n", 1);
    expect_part(rendered(report, DTYPEC_FORMAT_TEXT), "    1 | y = linear(x, w);\n"
                                                      "      |            ^  ~ bf16\n"
                                                      "      |            f32\n");
    expect_part(rendered(report, DTYPEC_FORMAT_JSON),
                "\"begin\": 11, \"end\": 11, \"replacement\": \"dt_cast(\"");
    expect_part(rendered(report, DTYPEC_FORMAT_SARIF), "{\"text\": \", dt_dtype_of(w))\"}");
}

Test(promises, a_builder_counts_lines_and_columns_as_its_report_does) {
    const dtypec_report *reports[] = {
        refuse_linear("// one\ry = linear(x, w);\r", 2),
        refuse_linear("// one\r\ny = linear(x, w);\r\n", 2),
        refuse_linear("\xef\xbb\xbfy = linear(x, w);\n", 1),
    };
    for (int i = 0; i < COUNT_OF(reports); i++)
        cr_expect_str_eq(dtypec_report_finding(reports[i], 0)->fixes[0].message,
                         "cast the input: dt_cast(x, dt_dtype_of(w))");
}

Test(promises, an_end_column_alone_is_on_the_first_line) {
    dtypec_builder *b = new_builder(DT_TORCH);
    give_source(b, "y = mystery(x);\n");
    dtypec_site site = site_at(b, (dtypec_location){.line = 1, .column = 5, .end_column = 15});
    OK(dtypec_builder_add_error(b, site, "unknown-op", "no such op", &error));
    expect_part(rendered(finish_and_report(b), DTYPEC_FORMAT_TEXT), "|     ^~~~~~~~~~\n");
}

Test(promises, errors_that_have_no_place_are_not_taken_for_one) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_value x = INPUT(b, "x", DT_F32, 2), y = INPUT(b, "y", DT_F32, 3);
    for (int repeat = 0; repeat < 2; repeat++) {
        (void)dtypec_builder_apply(b, 0, "add", ARGUMENTS(V(x), V(y)), NULL, 0, NULL);
        (void)dtypec_builder_apply(b, 0, "reshape", ARGUMENTS(V(x), {DTYPEC_SIZES(7)}), NULL, 0,
                                   NULL);
    }
    const dtypec_report *report = finish_and_report(b);
    cr_assert_eq(dtypec_report_count(report), 2);
    expect_part(dtypec_report_finding(report, 1)->message, "reshape");
    cr_expect_eq(dtypec_report_finding(report, 1)->occurrences[0].count, 2);
}

/* ---- Leaving no trace --------------------------------------------------------------------- */

static dt_dtype model_dtype(dtypec_builder *builder) {
    dt_dtype dtype;
    OK(dtypec_builder_model_dtype(builder, &dtype, &error));
    return dtype;
}

Test(promises, a_declaration_that_is_taken_back_does_not_decide_the_models_dtype) {
    for (int is_jax = 0; is_jax < 2; is_jax++) {
        dtypec_builder *b = new_builder_with(
            (dtypec_builder_options){DTYPEC_BUILDER_OPTIONS, .rules = is_jax ? DT_JAX : DT_TORCH,
                                     .language = is_jax ? DTYPEC_LANGUAGE_PYTHON : 0});
        const char *op = is_jax ? "input" : "param";
        dtypec_argument large[] = {
            {DTYPEC_STRING("w")}, {DTYPEC_DTYPE(DT_F16)}, {DTYPEC_SIZES(8, 8)}};
        (void)INPUT(b, "x", DT_F32, 4);
        OK(dtypec_builder_preview(b, op, large, 3, NULL, 0, NULL, &error));
        cr_expect_eq(model_dtype(b), DT_F32);

        dtypec_mark mark;
        OK(dtypec_builder_mark(b, &mark, &error));
        OK(dtypec_builder_apply(b, 0, op, large, 3, NULL, 0, &error));
        cr_expect_eq(model_dtype(b), DT_F16);
        OK(dtypec_builder_rewind(b, mark, &error));
        cr_expect_eq(model_dtype(b), DT_F32);

        large[1].integer = DT_BF16;
        OK(dtypec_builder_apply(b, 0, op, large, 3, NULL, 0, &error));
        cr_expect_eq(model_dtype(b), DT_BF16);
    }
}

Test(promises, a_hint_outlives_a_rewind) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_mark mark;
    OK(dtypec_builder_mark(b, &mark, &error));
    (void)PARAM(b, "gone", DT_F16);
    OK(dtypec_builder_hint_tensor(b, DTYPEC_PARAMS, (const char *[]){"w"}, 1, DT_F32, 2, &error));
    OK(dtypec_builder_rewind(b, mark, &error));
    cr_expect_eq(model_dtype(b), DT_F32);
}

Test(promises, an_autocast_region_that_is_taken_back_moves_no_blame) {
    for (int tries_autocast = 0; tries_autocast < 2; tries_autocast++) {
        dtypec_builder *b = new_builder(DT_TORCH);
        dtypec_value x = INPUT(b, "x", DT_F32, 4), other = INPUT(b, "other", DT_F32, 4);
        dtypec_value odd = PARAM(b, "odd", DT_F64);
        (void)PARAM(b, "usual", DT_F32);
        dtypec_mark mark;
        OK(dtypec_builder_mark(b, &mark, &error));
        if (tries_autocast) {
            (void)APPLY(b, "autocast_begin", {DTYPEC_DTYPE(DT_F16)});
            (void)APPLY(b, "relu", V(x));
        }
        OK(dtypec_builder_rewind(b, mark, &error));
        (void)ASK(b, "linear", V(x), V(odd));
        (void)ASK(b, "linear", V(other), V(odd));
        cr_expect_eq(dtypec_report_count(finish_and_report(b)), 1);
    }
}

/* ---- Branches ----------------------------------------------------------------------------- */

Test(promises, an_input_that_jax_narrows_outlives_its_arm) {
    dtypec_builder *b = new_builder(DT_JAX);
    OK(dtypec_builder_if(b, 0, &(dtypec_argument)V(INPUT(b, "c", DT_BOOL, 1)), &error));
    dtypec_value ids = INPUT(b, "ids", DT_I64, 4);
    dtypec_value cast = APPLY(b, "cast", V(ids), {DTYPEC_DTYPE(DT_F32)});
    OK(dtypec_builder_else(b, NULL, 0, &error));
    OK(dtypec_builder_end_if(b, NULL, 0, NULL, &error));

    cr_expect_eq(ASK(b, "neg", V(cast)).status, DTYPEC_BAD_INPUT);
    Answer negated = ASK(b, "neg", V(ids));
    (void)APPLY(b, "output", {DTYPEC_STRING("y")}, V(value_of(negated)));
    cr_expect_eq(negated.results[0].dtype, DT_I32);
    OK(dtypec_builder_finish(b, &error));
    OK(dtypec_builder_serialize(b, &(const void *){0}, &(size_t){0}, &error));
}

/* ---- Several builders --------------------------------------------------------------------- */

static dtypec_builder *new_rank(int rank, int world_size) {
    return new_builder_with((dtypec_builder_options){DTYPEC_BUILDER_OPTIONS,
                                                     .language = DTYPEC_LANGUAGE_PYTHON,
                                                     .rank = rank, .world_size = world_size});
}

Test(promises, a_comment_silences_a_hang_on_any_rank) {
    for (int waiting = 0; waiting < 2; waiting++) {
        dtypec_builder *ranks[] = {new_rank(0, 2), new_rank(1, 2)};
        give_source(ranks[waiting], "barrier()  # dtypec: allow(collective-mismatch)\n");
        OK(ask(ranks[waiting], 1, "barrier", NULL, 0).status);
        const dtypec_report *report = report_on(ranks, 2);
        cr_expect_eq(dtypec_report_count(report), 0, "rank %d waits", waiting);
        cr_expect_eq(dtypec_report_silenced(report), 1, "rank %d waits", waiting);
    }
}

Test(promises, a_cause_that_is_silenced_in_two_configurations_counts_once) {
    dtypec_builder *builders[2];
    for (int i = 0; i < 2; i++) {
        builders[i] = new_builder_with(
            (dtypec_builder_options){DTYPEC_BUILDER_OPTIONS, .configuration = i ? "b" : "a"});
        give_source(builders[i], "odd(); // dtypec: allow\n");
        OK(dtypec_builder_add_error(builders[i], site_on_line(builders[i], 1), "odd", "odd", NULL));
    }
    cr_expect_eq(dtypec_report_silenced(report_on(builders, 2)), 1);
}

Test(promises, a_fix_is_the_same_on_two_ranks_as_on_one) {
    for (int size = 1; size <= 2; size++) {
        dtypec_builder *ranks[2];
        for (int rank = 0; rank < size; rank++) {
            dtypec_builder *b = ranks[rank] = new_rank(rank, size);
            OK(dtypec_builder_hint_library(b, "nn.py", &error));
            OK(dtypec_builder_hint_tensor(b, DTYPEC_PARAMS, (const char *[]){"w"}, 1, DT_BF16, 2,
                                          &error));
            dtypec_value x = INPUT(b, "x", DT_F32, 4), w = PARAM(b, "w", DT_BF16);
            dtypec_site call = site_on_line(b, 7);
            OK(dtypec_builder_hint_value(b, call, x, "pixels", &error));
            dtypec_site site = site_at(b, (dtypec_location){0, "nn.py", 1, .caller = call});
            (void)dtypec_builder_apply(b, site, "linear", ARGUMENTS(V(x), V(w)), NULL, 0, NULL);
        }
        cr_expect_str_eq(dtypec_report_finding(report_on(ranks, (size_t)size), 0)->fixes[0].message,
                         "cast the argument at model.c:7: pixels.to(torch.bfloat16)");
    }
}

Test(promises, a_finding_names_the_graph_that_has_it) {
    dtypec_builder *builders[2];
    for (int i = 0; i < 2; i++)
        builders[i] = new_builder_with((dtypec_builder_options){
            DTYPEC_BUILDER_OPTIONS, i ? "decode" : "prefill", .configuration = i ? "b" : "a"});
    OK(dtypec_builder_add_error(builders[1], 0, "odd", "odd", &error));
    cr_expect_str_eq(dtypec_report_finding(report_on(builders, 2), 0)->graph, "decode");
}
