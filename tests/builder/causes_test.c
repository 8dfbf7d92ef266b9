/* One finding for each cause, its fix, and the comments that silence it. The builder is called as a
 * tracer of Python calls it. */
#include <string.h>

#include "tests/builder/client.h"

static dtypec_builder *new_tracer(const char *configuration) {
    return new_builder_with((dtypec_builder_options){DTYPEC_BUILDER_OPTIONS,
                                                     .language = DTYPEC_LANGUAGE_PYTHON,
                                                     .configuration = configuration});
}

static void hint_weight(dtypec_builder *builder, const char *name, dt_dtype dtype) {
    cr_assert_eq(dtypec_builder_hint_tensor(builder, DTYPEC_PARAMS, &name, 1, dtype, 2, NULL),
                 DTYPEC_OK);
}

static dtypec_value weight(dtypec_builder *builder, const char *name, dt_dtype dtype) {
    hint_weight(builder, name, dtype);
    return APPLY(builder, "param", {DTYPEC_STRING(name)}, {DTYPEC_DTYPE(dtype)},
                 {DTYPEC_SIZES(4, 4)});
}

/* If it is refused, it goes on in `dtype`. */
static dtypec_value linear(dtypec_builder *builder, int line, dtypec_value x, dtypec_value w,
                           dt_dtype dtype) {
    Answer answer = ask(builder, line, "linear", ARGUMENTS({DTYPEC_VALUE(x)}, {DTYPEC_VALUE(w)}));
    dtypec_result result = answer.results[0];
    if (answer.status)
        cr_assert_eq(dtypec_builder_recover(builder, result.value, dtype, (dtypec_size[]){4}, 1,
                                            &result, NULL),
                     DTYPEC_OK);
    return result.value;
}

static void name(dtypec_builder *builder, int line, dtypec_value value, const char *text) {
    cr_assert_eq(dtypec_builder_hint_value(builder, site_on_line(builder, line), value, text, NULL),
                 DTYPEC_OK);
}

static const dtypec_finding *only_finding(const dtypec_report *report) {
    cr_assert_eq(dtypec_report_count(report), 1, "%zu findings", dtypec_report_count(report));
    return dtypec_report_finding(report, 0);
}

static int count_ops(const dtypec_finding *finding) {
    int count = 0;
    for (size_t i = 0; i < finding->occurrence_count; i++)
        count += finding->occurrences[i].count;
    return count;
}

Test(causes, a_dtype_is_followed_past_a_cast_that_hands_it_on) {
    for (size_t is_named = 0; is_named < 2; is_named++) {
        dtypec_builder *builder = new_tracer(NULL);
        dtypec_value x = INPUT(builder, "x", DT_F32, 4), w = weight(builder, "w", DT_BF16);
        dtypec_value y = linear(builder, 1, x, w, DT_BF16);
        dtypec_argument like_x = {DTYPEC_ARGUMENT_DTYPE_OF, .value = x},
                        f32 = {DTYPEC_DTYPE(DT_F32)};
        linear(builder, 2, APPLY(builder, "cast", {DTYPEC_VALUE(y)}, is_named ? f32 : like_x), w,
               DT_BF16);
        const dtypec_report *report = finish_and_report(builder);
        cr_expect_eq(dtypec_report_count(report), 1 + is_named);
        cr_expect_eq(count_ops(dtypec_report_finding(report, 0)), is_named ? 1 : 2);
    }
}

Test(causes, errors_that_follow_from_a_recovery_join_their_cause) {
    dtypec_builder *builder = new_tracer(NULL);
    dtypec_value x = INPUT(builder, "x", DT_F32, 4), w = weight(builder, "w", DT_BF16);
    for (int layer = 0; layer < 100; layer++)
        x = linear(builder, 1 + layer % 2, x, w, DT_F32);
    const dtypec_finding *finding = only_finding(finish_and_report(builder));
    cr_expect_str_eq(finding->notes[0].message, "f32 comes from the input \"x\"");
    cr_assert_eq(finding->occurrence_count, 2);
    cr_expect_eq(finding->occurrences[1].location.line, 2);
    cr_expect_eq(finding->occurrences[1].count, 50);
}

/* Five layers of `a` and `b` in bf16, but for the weights that `odd` lists. */
static const dtypec_report *check_layers(const char *odd) {
    dtypec_builder *builder = new_tracer(NULL);
    dtypec_value x = INPUT(builder, "x", DT_BF16, 4), weights[10];
    for (int i = 0; i < COUNT_OF(weights); i++) {
        const char *path = arena_format(test_arena(), "%d.%c", i / 2, "ab"[i % 2]);
        weights[i] = weight(builder, arena_format(test_arena(), "layers.%s.weight", path),
                            strstr(odd, path) ? DT_F32 : DT_BF16);
    }
    cr_assert_eq(dtypec_builder_hint_module(builder, site_on_line(builder, 9), "", "net", NULL),
                 DTYPEC_OK);
    for (int i = 0; i < COUNT_OF(weights); i++)
        x = linear(builder, 1, x, weights[i], DT_BF16);
    return finish_and_report(builder);
}

Test(causes, weights_that_were_cast_together_are_one_cause) {
    const dtypec_finding *layer = only_finding(check_layers("1.a 1.b"));
    cr_expect_str_eq(layer->notes[0].message, "f32 comes from the parameter \"layers.1.a.weight\"");
    cr_expect_str_eq(layer->fixes[0].message,
                     "cast those weights at model.c:9: net.layers[1].to(torch.bfloat16)");
    cr_expect_str_eq(layer->fixes[0].operand, "net.layers[1]");
    cr_expect_eq(layer->fixes[0].dtype, DT_BF16);
    cr_expect_eq(count_ops(only_finding(check_layers("2.a 2.b 3.a 3.b"))), 4);
    cr_expect(strstr(only_finding(check_layers("0.b 1.b 2.b 3.b 4.b"))->fixes[0].message,
                     "net.layers[0].b.to(torch.bfloat16), and the 4 others like it"));
    cr_expect_eq(dtypec_report_count(check_layers("1.a 1.b 3.a 3.b")), 2);
    cr_expect_eq(dtypec_report_count(check_layers("0.a 1.b")), 2);
}

static dt_dtype model_dtype(const char *const *names, const dt_dtype *dtypes, int count) {
    dtypec_builder *builder = new_tracer(NULL);
    for (int i = 0; i < count; i++)
        hint_weight(builder, names[i], dtypes[i]);
    dt_dtype dtype;
    cr_assert_eq(dtypec_builder_model_dtype(builder, &dtype, NULL), DTYPEC_OK);
    return dtype;
}

Test(causes, a_model_is_in_its_narrowest_dtype_unless_that_blames_far_more) {
    const char *const names[] = {"a.w", "b.w", "c.w", "d.w"};
    const dt_dtype dtypes[] = {DT_BF16, DT_F32, DT_F32, DT_F32};
    cr_expect_eq(model_dtype(names, dtypes, 0), DT_NO_DTYPE);
    cr_expect_eq(model_dtype(names, dtypes, 3), DT_BF16);
    cr_expect_eq(model_dtype(names, dtypes, 4), DT_F32);
}

Test(causes, a_fix_names_only_what_the_client_saw) {
    const char *const texts[] = {NULL, "h", "a * b"};
    const char *const expected[] = {"pass the input \"x\" as torch.bfloat16",
                                    "cast the input: h.to(fc.weight.dtype)",
                                    "cast the input: (a * b).to(fc.weight.dtype)"};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        dtypec_builder *builder = new_tracer(NULL);
        dtypec_value x = INPUT(builder, "x", DT_F32, 4), w = weight(builder, "w", DT_BF16);
        linear(builder, 1, x, w, DT_BF16);
        name(builder, 1, w, "fc.weight");
        name(builder, 2, x, "elsewhere");
        if (texts[i])
            name(builder, 1, x, texts[i]);
        const dtypec_finding *finding = only_finding(finish_and_report(builder));
        cr_assert_eq(finding->fix_count, 1);
        cr_expect_str_eq(finding->fixes[0].message, expected[i]);
    }
}

Test(causes, configurations_share_a_finding_and_are_named) {
    const char *const names[] = {"bf16", "f32", "f16"};
    const dt_dtype dtypes[] = {DT_BF16, DT_F32, DT_F16};
    dtypec_builder *builders[COUNT_OF(names)];
    for (int i = 0; i < COUNT_OF(names); i++) {
        builders[i] = new_tracer(names[i]);
        dtypec_value x = INPUT(builders[i], "x", DT_F32, 4);
        linear(builders[i], 1, x, weight(builders[i], "w", dtypes[i]), dtypes[i]);
        (void)dtypec_builder_finish(builders[i], NULL);
    }
    dtypec_report *report;
    cr_assert_eq(dtypec_builders_report(builders, COUNT_OF(builders), &report, NULL), DTYPEC_OK);
    const dtypec_finding *finding = only_finding(report);
    cr_assert(finding->when_count == 2 && finding->unless_count == 1);
    cr_expect_str_eq(finding->when[1].settings[0].value, "f16");
    cr_expect_str_eq(finding->unless[0].settings[0].value, "f32");
    dtypec_report_free(report);
}

Test(causes, a_librarys_warning_is_its_own_but_not_its_error) {
    dtypec_builder *builder = new_tracer(NULL);
    APPLY(builder, "arange", {DTYPEC_DTYPE(DT_BF16)}, {DTYPEC_INTEGER(4096)});
    cr_assert_eq(
        dtypec_builder_add_error(builder, site_on_line(builder, 900), "refused", "no", NULL),
        DTYPEC_OK);
    cr_assert_eq(dtypec_builder_hint_library(builder, "model.c", NULL), DTYPEC_OK);
    const dtypec_report *report = finish_and_report(builder);
    cr_assert_eq(dtypec_report_count(report), 2);
    cr_expect(dtypec_report_finding(report, 0)->in_library);
    cr_expect_not(dtypec_report_finding(report, 1)->in_library);
    cr_expect_str_eq(dtypec_report_finding(report, 1)->code, "refused");
}

/* An error on line 1, and one on line 2 that follows from it. */
static const dtypec_report *check_commented(const char *line) {
    dtypec_builder *builder = new_tracer(NULL);
    const char *text = arena_format(test_arena(), "%s\r\nfc(y)\r\n", line);
    cr_assert_eq(dtypec_builder_source(builder, "model.c", text, strlen(text), NULL), DTYPEC_OK);
    dtypec_value x = INPUT(builder, "x", DT_F32, 4), w = weight(builder, "w", DT_BF16);
    linear(builder, 2, linear(builder, 1, x, w, DT_F32), w, DT_F32);
    return finish_and_report(builder);
}

Test(causes, either_comment_silences_a_cause_and_what_follows_from_it) {
    const char *const silencing[] = {
        "fc(x)  # dtypec: ignore",
        "fc(x)  #dtypec:allow",
        "fc(x)  # dtypec: ignore[index-dtype, operand-mismatch]",
        "fc(x)  # dtypec: allow( operand-mismatch )",
        "fc(x // 2, 'a#')  # it's meant; dtypec: ignore [operand-mismatch]",
        "fc(x)  # noqa  # dtypec: ignore: the kernel casts",
    };
    for (int i = 0; i < COUNT_OF(silencing); i++) {
        const dtypec_report *report = check_commented(silencing[i]);
        cr_expect_eq(dtypec_report_count(report), 0, "%s", silencing[i]);
        cr_expect_eq(dtypec_report_silenced(report), 1, "%s", silencing[i]);
    }
    const char *const vain[] = {
        "fc(x)  # dtypec: ignore[index-dtype]",
        "fc(x)  # dtypec: ignore[]",
        "fc(x)  # dtypec: ignored",
        "fc(x)  # do not write dtypec: ignore",
        "fc(x, \"# dtypec: ignore\")",
    };
    for (int i = 0; i < COUNT_OF(vain); i++)
        cr_expect_eq(dtypec_report_count(check_commented(vain[i])), 1, "%s", vain[i]);
}

Test(causes, an_unknown_code_in_a_comment_is_pointed_out) {
    const dtypec_finding *finding =
        only_finding(check_commented("# dtypec: allow(operand-mismach)"));
    cr_expect_str_eq(finding->remarks[finding->remark_count - 1],
                     "A dtypec comment here names operand-mismach, which is no code; did you mean "
                     "operand-mismatch?");
}

Test(causes, bad_hints_are_refused) {
    dtypec_builder *builder = new_tracer(NULL);
    const char *names[] = {"w", NULL};
    dtypec_value x = INPUT(builder, "x", DT_F32, 4);
    const dtypec_status statuses[] = {
        dtypec_builder_hint_tensor(builder, DTYPEC_OUTPUTS, names, 1, DT_F32, 2, NULL),
        dtypec_builder_hint_tensor(builder, DTYPEC_PARAMS, names, 2, DT_F32, 2, NULL),
        dtypec_builder_hint_tensor(builder, DTYPEC_PARAMS, names, 0, DT_F32, 2, NULL),
        dtypec_builder_hint_tensor(builder, DTYPEC_PARAMS, names, 1, (dt_dtype)99, 2, NULL),
        dtypec_builder_model_dtype(builder, NULL, NULL),
        dtypec_builder_hint_value(builder, 0, x, NULL, NULL),
        dtypec_builder_hint_value(builder, x, x, "x", NULL),
        dtypec_builder_hint_module(builder, 0, NULL, "net", NULL),
        dtypec_builder_hint_library(builder, NULL, NULL),
        dtypec_builder_add_error(builder, 0, "No Code", "text", NULL),
        dtypec_builder_is_silenced(builder, 0, "refused", NULL, NULL),
    };
    for (int i = 0; i < COUNT_OF(statuses); i++)
        cr_expect_eq(statuses[i], DTYPEC_BAD_INPUT, "call %d", i);
    cr_expect_eq(dtypec_report_count(finish_and_report(builder)), 0);
}
