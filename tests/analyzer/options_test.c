/* Configurations, settings, checkpoints, fixes and source locations. */
#include <string.h>

#include "tests/analyzer/checking.h"
#include "tests/support/tensors.h"

static const char configurable[] =
    "DT_GRAPH(g, DT_TORCH) {\n"
    "    dt_flag(\"unrelated\");\n"
    "    dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(dt_dim_range(\"n\", 1, 8), 4));\n"
    "    if (dt_flag(\"adapted\"))\n"
    "        x = dt_matmul(x, dt_param(\"w\", dt_choice(\"dtype\", DT_F32, DT_F16), dt_shape(4, "
    "4)));\n"
    "    dt_output(\"y\", x);\n"
    "}\n";

static CheckOptions with_setting(const char *name, const char *value) {
    CheckOptions options = {.keep_graphs = true};
    PUSH(test_arena(), &options.settings, (Setting){name, value});
    return options;
}

Test(configurations, only_those_that_exist_are_run_and_only_what_matters_is_named) {
    Analysis analysis = check_text(configurable, (CheckOptions){0});
    cr_expect_eq(analysis.variants.count, 6);
    const Diagnostic *diagnostic = only_diagnostic(&analysis, "operand-mismatch");
    cr_expect_str_eq(describe_configurations(diagnostic->when), "adapted=true dtype=f16");
    cr_expect_str_eq(describe_configurations(diagnostic->unless),
                     "adapted=false; adapted=true dtype=f32");
    for (int i = 0; i < analysis.variants.count; i++)
        cr_expect_eq(analysis.variants.items[i].failed, i % 3 == 2);
}

Test(configurations, settings_fix_choices_flags_and_sizes) {
    cr_expect_eq(check_text(configurable, with_setting("dtype", "float32")).diagnostics.count, 0);
    cr_expect_eq(check_text(configurable, with_setting("adapted", "false")).variants.count, 2);
    const Graph *graph = check_text(configurable, with_setting("n", "3")).variants.items[0].graph;
    cr_expect(size_is(graph->nodes.items[0]->shape.sizes[0], 3));
    cr_expect_eq(check_text(configurable, with_setting("m", "3")).unused_settings.count, 1);
}

Test(configurations, impossible_requests_are_refused) {
    const CheckOptions requests[] = {with_setting("dtype", "bf16"),
                                     with_setting("adapted", "maybe"),
                                     with_setting("n", "9"),
                                     with_setting("n", "3x"),
                                     {.graph = "h"}};
    for (int i = 0; i < COUNT_OF(requests); i++)
        cr_expect_eq(try_text(configurable, requests[i], &(Analysis){0}, NULL), DTYPEC_BAD_INPUT);
}

/* Large enough to be worth threads. Which settings exist depends on the earlier ones. */
static const char branching[] =
    "DT_GRAPH(g, DT_TORCH) {\n"
    "    dt_dtype dtype = dt_choice(\"a\", DT_F32, DT_BF16, DT_F16);\n"
    "    dt_tensor x = dt_input(\"x\", dtype, dt_shape(4, 4));\n"
    "    for (int i = 0; i < 3000; i++) x = dt_tanh(x);\n"
    "    if (dtype != DT_BF16 && dt_flag(\"b\"))\n"
    "        x = dt_matmul(x, dt_param(\"w\", dt_choice(\"c\", DT_F32, DT_F16), dt_shape(4)));\n"
    "    while (dtype == DT_BF16 && dt_flag(\"d\") && ENDLESS) {}\n"
    "    dt_output(\"y\", x);\n"
    "}\n";

static const char *list_variants(const Analysis *analysis) {
    Configurations all = {0};
    for (int i = 0; i < analysis->variants.count; i++)
        PUSH(test_arena(), &all, analysis->variants.items[i].configuration);
    return describe_configurations(all);
}

static CheckOptions on_threads(CheckOptions options, int threads, const char *macro) {
    options.threads = threads;
    PUSH(test_arena(), &options.compiler_flags, macro);
    return options;
}

Test(configurations, their_order_is_the_same_on_any_number_of_threads) {
    for (int threads = 1; threads <= 5; threads++) {
        Analysis analysis =
            check_text(branching, on_threads((CheckOptions){0}, threads, "-DENDLESS=0"));
        cr_expect_str_eq(list_variants(&analysis),
                         "a=f32 b=false; a=f32 b=true c=f32; a=f32 b=true c=f16; "
                         "a=bf16 d=false; a=bf16 d=true; "
                         "a=f16 b=false; a=f16 b=true c=f32; a=f16 b=true c=f16");
        const Diagnostic *diagnostic = only_diagnostic(&analysis, "operand-mismatch");
        cr_expect_str_eq(describe_configurations(diagnostic->when),
                         "a=f32 b=true c=f16; a=f16 b=true c=f32");
    }
}

/* The arrays take 192 MB: more than an eighth of the limit, and less than a quarter. */
Test(configurations, one_that_outgrows_its_share_of_memory_is_run_again) {
    const char *model =
        "DT_GRAPH(g, DT_TORCH) {\n"
        "    int number = dt_flag(\"a\") + 2 * dt_flag(\"b\") + 4 * dt_flag(\"c\");\n"
        "    for (int i = 0; i < 4; i++) number += 8 * dt_flag(dt_name(\"d%d\", i));\n"
        "    int length = number == 4 ? 3000000 : 10000;\n"
        "    int first[length], second[length];\n"
        "    bool is_wide = number == 4 && dt_flag(\"late\");\n"
        "    dt_tensor x = dt_input(\"x\", is_wide ? DT_F64 : DT_F32, dt_shape(4));\n"
        "    dt_output(\"y\", dt_matmul(x, dt_param(\"w\", DT_F32, dt_shape(4))));\n"
        "}\n";
    Analysis alone = check_text(model, (CheckOptions){.threads = 1});
    Analysis shared = check_text(model, (CheckOptions){.threads = 8});
    cr_expect_eq(shared.variants.count, (1 << 7) + 1);
    cr_expect_str_eq(list_variants(&shared), list_variants(&alone));
    cr_expect_str_eq(describe_configurations(only_diagnostic(&shared, "operand-mismatch")->when),
                     describe_configurations(only_diagnostic(&alone, "operand-mismatch")->when));
}

Test(configurations, those_run_ahead_of_a_limit_or_a_failure_are_dropped) {
    Analysis analysis = check_text(branching, on_threads((CheckOptions){0}, 4, "-DENDLESS=1"));
    cr_expect_str_eq(list_variants(&analysis),
                     "a=f32 b=false; a=f32 b=true c=f32; a=f32 b=true c=f16; "
                     "a=bf16 d=false; a=bf16 d=true");
    Error error;
    CheckOptions options = on_threads(with_setting("d", "maybe"), 4, "-DENDLESS=0");
    cr_expect_eq(try_text(branching, options, &analysis, &error), DTYPEC_BAD_INPUT);
    cr_expect_str_eq(error.message, "--set d=maybe: d may be false or true");
}

/* ---- Checkpoints -------------------------------------------------------------------------- */

static const char projection[] =
    "DT_GRAPH(g, DT_TORCH) {\n"
    "    dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(2));\n"
    "    dt_output(\"y\", dt_linear(x, dt_weight(\"model.proj.weight\"), DT_NONE));\n"
    "}\n";

static CheckOptions with_checkpoint(CheckOptions options, const char *name, const char *type) {
    Arena *arena = test_arena();
    const char *path = arena_format(arena, "%s/model.safetensors", temporary_folder(arena));
    Tensor tensor = tensor_of(arena, name, "%s", type);
    TensorFile *file = NULL;
    cr_assert(!tensor_file_write(arena, path, &tensor, 1, NULL) &&
              !tensor_file_open(arena, path, &file, NULL));
    PUSH(arena, &options.weights, file);
    return options;
}

Test(checkpoints, each_is_checked) {
    CheckOptions options = with_checkpoint((CheckOptions){0}, "model.proj.weight", "f32[3, 2]");
    options = with_checkpoint(options, "model.proj.weight", "f16[3, 2]");
    Analysis analysis = check_text(projection, options);
    const Diagnostic *diagnostic = only_diagnostic(&analysis, "operand-mismatch");
    cr_expect(strstr(diagnostic->message, "\"model.proj.weight\" is f16"));
    cr_assert_eq(diagnostic->when.count, 1);
    cr_expect_str_eq(diagnostic->when.items[0].items[0].value, options.weights.items[1]->path);
}

Test(checkpoints, a_parameter_must_agree) {
    Analysis analysis =
        check_text("DT_GRAPH(g, DT_TORCH) { dt_param(\"w\", DT_F32, dt_shape(2)); }",
                   with_checkpoint((CheckOptions){0}, "w", "bf16[2]"));
    cr_expect(strstr(only_diagnostic(&analysis, "weight-mismatch")->message, "\"w\""));
}

static const char *advice_for(CheckOptions options) {
    Analysis analysis = check_text(projection, options);
    const Diagnostic *diagnostic = only_diagnostic(&analysis, "weight-missing");
    return diagnostic->fixes.count ? diagnostic->fixes.items[0].message : "";
}

Test(checkpoints, a_near_name_is_suggested) {
    cr_expect_str_eq(
        advice_for(with_checkpoint((CheckOptions){0}, "model.proj.weights", "f32[3, 2]")),
        "did you mean \"model.proj.weights\"?");
    cr_expect_str_empty(advice_for(with_checkpoint((CheckOptions){0}, "bias", "f32[3, 2]")));
}

Test(checkpoints, the_suggested_prefix_fixes_it) {
    const char *const names[] = {"module.model.proj.weight", "proj.weight",
                                 "transformer.proj.weight"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        CheckOptions options = with_checkpoint((CheckOptions){0}, names[i], "f32[3, 2]");
        const char *flag = strstr(advice_for(options), "--weights-prefix ");
        cr_assert(flag, "%s", names[i]);
        options.weights_prefix = flag + strlen("--weights-prefix ");
        cr_expect_eq(check_text(projection, options).diagnostics.count, 0);
    }
}

/* ---- Fixes and locations ------------------------------------------------------------------ */

static const char *with_last_line(const char *line) {
    return arena_format(test_arena(),
                        "DT_GRAPH(g, DT_TORCH) {\n"
                        "    dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(2, 2));\n"
                        "    dt_tensor w = dt_param(\"w\", DT_BF16, dt_shape(2, 2));\n"
                        "    %s\n}\n",
                        line);
}

Test(fixes, the_edits_fix_the_model) {
    const char *model = with_last_line("dt_output(\"y\", dt_matmul(dt_neg(x), w));");
    Analysis analysis = check_text(model, (CheckOptions){0});
    const Diagnostic *diagnostic = only_diagnostic(&analysis, "operand-mismatch");
    cr_assert_eq(diagnostic->fixes.count, 1);
    const Fix *fix = &diagnostic->fixes.items[0];
    for (int i = fix->edits.count - 1; i >= 0; i--) {
        int before = (int)strlen("#include <dtypec/model.h>\n");
        const Edit *edit = &fix->edits.items[i];
        model = arena_format(test_arena(), "%.*s%s%s", edit->span.begin - before, model,
                             edit->replacement, model + edit->span.end - before);
    }
    cr_expect(strstr(model, "dt_matmul(dt_cast(dt_neg(x), dt_dtype_of(w)), w)"), "%s", model);
    cr_expect_eq(check_text(model, (CheckOptions){0}).diagnostics.count, 0);
}

Test(fixes, one_that_only_moves_the_error_is_withheld) {
    Analysis analysis = check_text(
        with_last_line("dt_tensor y = dt_matmul(x, w);\ndt_expect(y, DT_F32);"), (CheckOptions){0});
    cr_expect_eq(only_diagnostic(&analysis, "operand-mismatch")->fixes.count, 0);
}

Test(fixes, an_unrelated_error_withholds_none) {
    Analysis analysis =
        check_text(with_last_line("dt_matmul(x, w);\ndt_size(x, 7);"), (CheckOptions){0});
    cr_assert_eq(analysis.diagnostics.count, 2);
    cr_expect_eq(analysis.diagnostics.items[0].fixes.count, 1);
}

Test(fixes, many_graphs_are_fixed_together) {
    enum { GRAPHS = 100 };
    Text model = {test_arena()};
    text_put(&model, "static void shared(dt_tensor x, dt_tensor w) { dt_matmul(x, w); }\n");
    for (int i = 0; i < GRAPHS; i++)
        text_format(&model,
                    "DT_GRAPH(g%d, DT_TORCH) {\n"
                    "    dt_tensor x = dt_randn(DT_F32, dt_shape(2)), w = dt_cast(x, DT_F16);\n"
                    "    %s(x, w);\n}\n",
                    i, i % 2 ? "shared" : "dt_matmul");
    Analysis analysis = check_text(text_string(&model), (CheckOptions){0});
    cr_assert_eq(analysis.diagnostics.count, GRAPHS);
    for (int i = 0; i < GRAPHS; i++)
        cr_expect_eq(analysis.diagnostics.items[i].fixes.count, 1);
}

Test(locations, line_directives_are_honoured) {
    Analysis analysis =
        check_text(with_last_line("\n#line 40 \"model.py\"\ndt_matmul(x, w);"), (CheckOptions){0});
    Location location = only_diagnostic(&analysis, "operand-mismatch")->span.location;
    cr_expect_str_eq(location.file, "model.py");
    cr_expect_eq(location.line, 40);
}

Test(locations, nothing_is_evaluated_after_a_c_error) {
    Analysis analysis = check_text(with_last_line("dt_matmul(x, w); nope;"), (CheckOptions){0});
    cr_expect_eq(only_diagnostic(&analysis, "c-error")->span.location.line, 5);
    cr_expect_eq(analysis.variants.count, 0);
}

Test(locations, a_slip_in_c_comes_with_advice) {
    static const char *const slips[][2] = {
        {"dt_mul(x, 2.0)", "dt_float"}, {"x = x * x", "dt_mul"},
        {"x = -x", "dt_mul"},           {"if (x) {}", "dt_when"},
        {"dt_sum(x, 0, 0)", "dt_axes"}, {"dt_concat(x, 0)", "dt_list"},
        {"dt_int(0.5)", "dt_float"},    {"\n#include <time.h>\n", "stdlib"}};
    for (int i = 0; i < COUNT_OF(slips); i++) {
        Analysis analysis =
            check_text(arena_format(test_arena(), "void f(dt_tensor x) { %s; }", slips[i][0]),
                       (CheckOptions){0});
        const Diagnostic *error = only_diagnostic(&analysis, "c-error");
        cr_expect(error->fixes.count == 1 && strstr(error->fixes.items[0].message, slips[i][1]),
                  "%s", error->message);
    }
}

Test(locations, a_range_of_designators_is_not_taken_for_two_indices) {
    Analysis analysis = check_text("int a[2][2] = {[0 ... 1] = {1}};", (CheckOptions){0});
    (void)only_diagnostic(&analysis, "unsupported-c");
}
