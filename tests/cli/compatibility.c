/* What every later release must keep. The files in compatibility/ are only ever added to. */
#include <string.h>

#include "graph/graph.h"
#include "tests/cli/markdown.h"
#include "tests/support/compare.h"

TestSuite(compatibility, .init = shell_enter);

#define FOLDER "tests/cli/compatibility/"
#define SYMBOLS FOLDER "symbols.txt"

Test(compatibility, the_library_exports_the_listed_symbols_and_no_others) {
    shell_ok("nm -D --defined-only --format=just-symbols build/libdtypec.so | LC_ALL=C sort >now");
    const char *lost = shell_ok("LC_ALL=C sort " SYMBOLS " | LC_ALL=C comm -23 - now").out;
    cr_expect_str_empty(lost, "programs that use these would no longer start:\n%s", lost);
    const char *new = shell_ok("LC_ALL=C sort " SYMBOLS " | LC_ALL=C comm -13 - now").out;
    cr_expect_str_empty(new, "if these are meant to be public, add them to " SYMBOLS ":\n%s", new);
    shell_ok("grep -hEo 'dtypec_[a-z_]+\\(' '" SOURCE_DIR "'/include/dtypec/*.h | tr -d '(' | "
             "LC_ALL=C sort -u | diff - now");
}

static const char *output(const char *name) {
    return tensor_string(test_arena(), read_tensor("out", name));
}

/* The comments in version1.model work the results out. */
Test(compatibility, a_graph_of_version_1_opens_and_means_the_same) {
    Tensor inputs[] = {
        tensor_of(test_arena(), "ids", "i64[3] = 2, 0, 1"),
        tensor_of(test_arena(), "table", "bf16[3, 2] = 1, 2, 3, 4, 5, 6"),
    };
    write_tensors("in", inputs, COUNT_OF(inputs));
    shell_ok("dtypec run tests/cli/compatibility/version1.dtg --inputs in --outputs out");
    cr_expect_str_eq(output("rows"), "f32[3] = -7, -3, -5");
    cr_expect_str_eq(output("padded"), "f32[4] = 9, -7, -3, -5");
    cr_expect_str_eq(output("odd"), "bf16[3, 1] = 6, 2, 4");
    cr_expect_str_eq(output("filtered"), "f32[1, 1, 2] = 21, 27");
    cr_expect_str_eq(output("pooled"), "f32[1, 1, 1] = 27");
    cr_expect_str_eq(output("normed"), "f32[2] = 0.5, 0.5");
    cr_expect_str_eq(output("attended"), "f32[1, 1, 2, 1] = 2, 3");
    cr_expect_str_eq(output("total"), "f32[1] = 120");
}

/* The tolerance is for another processor's sums. */
static void expect_recorded_results(const char *graph) {
    shell_ok("dtypec run --device cpu %s --inputs " FOLDER "every_op.inputs --outputs out", graph);
    const TensorFile *recorded = read_tensors(FOLDER "every_op.outputs");
    cr_assert_gt(recorded->tensors.count, 0);
    cr_expect_eq(read_tensors("out")->tensors.count, recorded->tensors.count);
    for (int i = 0; i < recorded->tensors.count; i++) {
        const Tensor *wanted = &recorded->tensors.items[i].tensor,
                     *actual = read_tensor("out", wanted->name);
        const char *fault = dtype_is_float(wanted->dtype)
                                ? compare_relative(test_arena(), actual, wanted, 1e-6)
                                : compare_bits(test_arena(), actual, wanted);
        cr_expect_null(fault, "%s, output %s: %s", graph, wanted->name, fault);
    }
}

Test(compatibility, stored_graphs_of_every_op_give_the_results_that_they_gave) {
    expect_recorded_results(FOLDER "every_op_1.dtg");
    expect_recorded_results(FOLDER "every_op_2.dtg");
    expect_match(shell("dtypec emit " FOLDER "opaque_1.dtg").err, "\"fft\" has no definition");
}

/* Top-k is now stored under other names, so this takes the other path through the reader. */
Test(compatibility, their_model_gives_the_same_results_today) {
    shell_ok("dtypec build " FOLDER "every_op.model --world-size 1 -o today.dtg");
    expect_recorded_results("today.dtg");
}

/* ---- The names of model.h ------------------------------------------------------------------ */

/* One on each line. */
static const char *names_in_model_h(int version) {
    return shell_ok("cc -E -dD -P -DDT_MODEL_VERSION=%d '-I" SOURCE_DIR "/include' '" SOURCE_DIR
                    "/include/dtypec/model.h' | grep -Eow '(dt|DT)_[A-Za-z0-9_]+' | "
                    "grep -v DT_MODEL_VERSION | LC_ALL=C sort -u",
                    version)
        .out;
}

Test(compatibility, an_earlier_version_of_model_h_gains_no_name) {
    cr_expect_str_eq(names_in_model_h(2), shell_ok("cat " FOLDER "model_names_2.txt").out,
                     "a new name belongs under `#if DT_MODEL_VERSION >= %d`", DT_MODEL_VERSION);
}

static void expect_clean(const char *before_header, const char *after_header, const char *call) {
    put_text(test_arena(), ".", "m.c",
             FORMAT("%s\n#include <dtypec/model.h>\n%s\nDT_GRAPH(g, DT_TORCH) {\n"
                    "    dt_output(\"y\", dt_expect(%s(dt_input(\"x\", DT_F32, dt_shape(2))), "
                    "DT_BOOL));\n}\n",
                    before_header, after_header, call));
    expect_status(shell("dtypec check m.c"), 0);
}

/* Each gives bool, and so shows that the model's own definition was used. */
Test(compatibility, a_model_keeps_its_own_function_or_macro_of_a_later_name) {
    expect_clean("", "static dt_tensor dt_elu(dt_tensor x) { return dt_isnan(x); }", "dt_elu");
    expect_clean("", "dt_tensor dt_mish(dt_tensor x) { return dt_isnan(x); }", "dt_mish");
    expect_clean("", "#define dt_elu(x) dt_isnan(x)", "dt_elu");
    expect_clean("#define dt_elu(x) dt_isnan(x)", "", "dt_elu");
    expect_clean("#define dt_var dt_isnan", "", "dt_var");
    expect_clean("", "static dt_tensor dt_assert(dt_tensor x) { return dt_isnan(x); }",
                 "dt_assert");

    const char *names = names_in_model_h(DT_MODEL_VERSION),
               *old = FORMAT("\n%s", names_in_model_h(2));
    Text own = {test_arena()};
    for (const char *name; (name = take_line(&names));)
        if (!strstr(old, FORMAT("\n%s\n", name)))
            text_format(&own, "static dt_tensor %s(dt_tensor x) { return dt_isnan(x); }\n", name);
    expect_clean("", text_string(&own), "dt_selu");
}

Test(compatibility, a_model_that_needs_a_later_name_is_told_of_its_clash) {
    write_model("m.c",
                "static int dt_elu(void) { return 1; }\n"
                "DT_GRAPH(g, DT_TORCH) { dt_output(\"y\", dt_mish(dt_float(dt_elu()))); }\n");
    expect_match(shell("dtypec check m.c 2>&1").out, "m.c:2:.*'dt_elu'");
}
