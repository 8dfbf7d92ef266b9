/* Baselines, for model files and, through mock_python, for scripts. */
#include <stdlib.h>

#include "tests/cli/documents.h"

#define MODEL(lines)                                            \
    "DT_GRAPH(g, DT_TORCH) {\n"                                 \
    "dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(2, 8));\n"  \
    "dt_tensor w = dt_param(\"w\", DT_BF16, dt_shape(4, 8));\n" \
    "dt_tensor y = x;\n" lines "dt_output(\"y\", y);\n}\n"
#define BAD_LINE "y = dt_linear(x, w, DT_NONE);\n"
#define BUGGY "x = load()  # cause\ny = layer(x)  # error operand-mismatch\n"

static void enter(void) {
    shell_enter();
    cr_assert_eq(setenv("DTYPEC_PYTHON", SOURCE_DIR "/tests/cli/mock_python", 1), 0);
}

TestSuite(baseline, .init = enter);

static void put(const char *path, const char *text) {
    put_text(test_arena(), ".", path, text);
}

static const char *text_of(const char *path) {
    return get_file(test_arena(), path).bytes;
}

Test(baseline, old_findings_pass_wherever_they_move_and_new_ones_fail) {
    write_model("a/m.c", MODEL(BAD_LINE));
    put("a/train.py", BUGGY);
    put("a/dtypec.json",
        "{\"version\": 1, \"baseline\": \"ci/old.json\", \"scripts\": [\"train.py\"]}");
    expect_match(shell("dtypec check a").err, "error: .*old.json does not exist.*--write-baseline");
    expect_match(shell_ok("mkdir a/ci && dtypec check a --write-baseline a/ci/old.json").err,
                 "recorded 2 findings in a/ci/old.json");

    shell_ok("mv a b && ln -s b link");
    write_model("b/m.c", "\r\n/* moved */\r\n" MODEL("\n\n\ty=dt_linear( x,w,DT_NONE );\r\n"));
    put("b/train.py", "import torch\n\n" BUGGY "print(y)\n");
    Outcome outcome = shell_ok("cd b/ci && dtypec check ..");
    expect_match(outcome.err, "old.json accepts 2 findings$");
    expect_no_match(outcome.err, "error:");
    shell_ok("dtypec check link --baseline b/ci/old.json");
    expect_match(shell("dtypec check b --no-baseline").err, ": 2 errors");
    expect_status(shell("dtypec build b/m.c -o m.dtg"), 1);

    write_model("b/m.c", MODEL(BAD_LINE BAD_LINE));
    put("b/train.py", "x = other()  # cause\ny = layer(x)  # error operand-mismatch\n");
    outcome = shell("dtypec check b");
    expect_status(outcome, 1);
    expect_match(outcome.err, "^b/m.c:7:.* error: ");
    expect_match(outcome.err, "^b/train.py:2:1: error: ");
    expect_match(outcome.err, ": 2 errors");
}

Test(baseline, a_library_may_be_installed_elsewhere_and_in_another_version) {
    put("one/site-packages/layers.py", "return linear(x)\n");
    put("train.py", "fit()  # also one/site-packages/inner.py\n");
    put("one/site-packages/inner.py", "old()  # error index-dtype\n");
    put("two/dist-packages/inner.py", "\nnew()  # error index-dtype\n");
    shell_ok("dtypec check train.py --write-baseline b.json");
    expect_match(text_of("b.json"), "\"file\": \"site-packages/inner.py\"");
    put("train.py", "fit()  # also two/dist-packages/inner.py\n");
    shell_ok("dtypec check train.py --baseline b.json");
}

Test(baseline, stale_entries_are_mentioned_and_dropped_only_if_their_files_were_checked) {
    put("a.py", BUGGY);
    put("b.py", BUGGY);
    put("c.py", BUGGY);
    shell_ok("dtypec check c.py a.py b.py --write-baseline b.json && cp b.json first.json");
    shell_ok("dtypec check b.py --write-baseline b.json && cmp b.json first.json");
    expect_no_match(shell_ok("dtypec check b.py --baseline b.json").err, "stale");

    put("a.py", "1 / 0  # stops\n");
    expect_no_match(shell("dtypec check a.py --baseline b.json").err, "stale");
    expect_match(shell("dtypec check a.py --write-baseline b.json").err, "b.json was not written");
    shell_ok("cmp b.json first.json && echo >a.py && rm c.py");
    Outcome outcome = shell_ok("dtypec check a.py --baseline b.json --format json");
    expect_match(outcome.err, "2 stale.*\n  a.py, operand-mismatch: y = layer.*\n  c.py, ");
    expect_member(document_of(outcome), "baselines/0/stale/0/file", "\"a.py\"");
    shell_ok("dtypec check a.py --write-baseline b.json");
    cr_expect_str_eq(text_of("b.json"),
                     "{\n  \"dtypec-baseline\": 1,\n  \"findings\": [\n"
                     "    {\"file\": \"b.py\", \"code\": \"operand-mismatch\", \"source\": \"y = "
                     "layer(x)  # error operand-mismatch\", \"cause-file\": \"b.py\", "
                     "\"cause-source\": \"x = load()  # cause\", \"message\": \"a planted error\", "
                     "\"count\": 1, \"checked\": [\"b.py\"]}\n  ]\n}\n");
}

Test(baseline, it_never_hides_that_code_was_not_checked) {
    write_model("m.c", "int broken(\n");
    expect_status(shell("dtypec check m.c --write-baseline b.json"), 1);
    expect_status(shell("dtypec check m.c --baseline b.json"), 1);
    write_model("m.c", MODEL("int none = 0;\nnone = 1 / none;\n" BAD_LINE));
    expect_status(shell("dtypec check m.c --write-baseline b.json"), 1);
    expect_status(shell("dtypec check m.c --baseline b.json"), 1);
    put("train.py", BUGGY);
    shell_ok("dtypec check train.py --write-baseline b.json");
    put("train.py", BUGGY "1 / 0  # stops\n");
    expect_status(shell("dtypec check train.py --baseline b.json"), 2);
}

Test(baseline, a_line_that_is_not_utf8_is_known_again) {
    write_model("m.c", MODEL("y = dt_linear(x, w, DT_NONE); /* caf\xe9 \"\x1b\" */\n"));
    shell_ok("dtypec check m.c --write-baseline b.json && dtypec check m.c --baseline b.json");
    shell_ok("dtypec check m.c --baseline b.json --stamp s --depfile d && grep -q b.json d");
}

Test(baseline, any_other_file_is_refused_and_not_overwritten) {
    static const struct {
        const char *text, *message;
    } cases[] = {
        {"{\"version\": 1}", "not a baseline"},
        {"int main;", "not JSON"},
        {"{\"dtypec-baseline\": 2}", "needs a newer dtypec"},
        {"{\"dtypec-baseline\": 1}", "\"findings\" must be a list"},
        {"{\"dtypec-baseline\": 1, \"findings\": [3]}", "finding 1: .*\"code\""},
        {"{\"dtypec-baseline\": 1, \"findings\": [{\"code\": \"x\"}]}", "\"checked\" must be"},
        {"{\"dtypec-baseline\": 1, \"findings\": [{\"code\": \"x\", \"count\": 0}]}", "\"count\""},
    };
    put("train.py", BUGGY);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        put("b.json", cases[i].text);
        expect_refusal(shell("dtypec check train.py --baseline b.json"), cases[i].message);
        expect_refusal(shell("dtypec check train.py --write-baseline b.json"), cases[i].message);
        cr_expect_str_eq(text_of("b.json"), cases[i].text);
    }
}
