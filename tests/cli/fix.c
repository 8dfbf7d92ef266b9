/* dtypec check --fix */
#include <linux/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/cli/shell.h"

TestSuite(fix, .init = shell_enter);

#define LINEAR "examples/seeds/linear_after_noise.c"

#define GRAPH(name, input, weight, result)                             \
    "DT_GRAPH(" name ", DT_TORCH) {\n"                                 \
    "    dt_tensor x = dt_input(\"x\", " input ", dt_shape(4, 4));\n"  \
    "    dt_tensor w = dt_param(\"w\", " weight ", dt_shape(4, 4));\n" \
    "    dt_output(\"y\", " result ");\n"                              \
    "}\n"

#define LAYER \
    "static dt_tensor layer(dt_tensor x, dt_tensor w) { return dt_linear(x, w, DT_NONE); }\n"

Test(fix, fixes_a_seed_and_changes_nothing_else) {
    shell_ok("cp " LINEAR " m.c && chmod 640 m.c");
    cr_expect_str_eq(shell_ok("dtypec check --fix m.c").err, "dtypec: made 1 fix in m.c\n");
    shell_ok("sed 's/dt_linear(x,/dt_linear(dt_cast(x, dt_dtype_of(weight)),/' " LINEAR
             " | cmp - m.c");
    cr_expect_str_eq(shell_ok("stat -c %%a m.c").out, "640\n");

    const char *before = shell_ok("ls -i m.c").out;
    cr_expect_str_empty(shell_ok("dtypec check --fix m.c").err);
    cr_expect_str_eq(shell_ok("ls -i m.c").out, before);
}

Test(fix, casts_a_bias_that_alone_differs) {
    write_model("m.c", GRAPH("g", "DT_BF16", "DT_BF16",
                             "dt_linear(x, w, dt_param(\"b\", DT_F32, dt_shape(4)))"));
    shell_ok("dtypec check --fix m.c && grep -F 'dt_linear(x, w, dt_cast(dt_param(' m.c");
}

Test(fix, keeps_the_mark_the_line_ends_the_tabs_and_latin_1) {
    static const char *const conversions[] = {
        "sed '1s/^/\xef\xbb\xbf/'",
        "sed 's/$/\r/'",
        "tr '\\n' '\\r'",
        "sed 's/    /\t/'",
        "LC_ALL=C sed 's|return|/* d\xe9j\xe0 */ &|'",
    };
    shell_ok("mkdir saved wanted && cp " LINEAR " fixed.c && dtypec check --fix fixed.c");
    for (int i = 0; i < COUNT_OF(conversions); i++)
        shell_ok("%s <" LINEAR " >saved/%d.c && %s <fixed.c >wanted/%d.c", conversions[i], i,
                 conversions[i], i);
    shell_ok("dtypec check --fix saved && diff -r saved wanted");
}

Test(fix, a_shared_header_is_edited_once_and_through_its_link) {
    shell_ok("mkdir a b && ln -s real.h layer.h");
    put_text(test_arena(), ".", "real.h", LAYER);
    write_model("a/m.c",
                "#include \"../layer.h\"\n" GRAPH("a", "DT_F32", "DT_BF16", "layer(x, w)"));
    write_model("b/m.c", "#include \"../real.h\"\n" GRAPH("b", "DT_F32", "DT_F16", "layer(x, w)"));
    expect_match(shell_ok("dtypec check --fix .").err, "^dtypec: made 1 fix in .*\\.h$");
    cr_expect_str_eq(shell_ok("test -L layer.h && grep -o dt_cast real.h").out, "dt_cast\n");
    shell_ok("dtypec check .");
}

Test(fix, one_that_would_break_another_model_is_left_and_the_rest_are_made) {
    /* Under JAX's rules the layer promotes, and its user relies on that. */
    put_text(test_arena(), ".", "layer.h", LAYER);
    write_model("a.c", "#include \"layer.h\"\n" GRAPH("a", "DT_F32", "DT_BF16", "layer(x, w)"));
    write_model("b.c", "#include \"layer.h\"\n" GRAPH("b", "DT_F32", "DT_BF16",
                                                      "dt_expect(layer(x, w), DT_F32)"));
    shell_ok("sed -i s/DT_TORCH/DT_JAX/ b.c && dtypec check b.c && cp layer.h kept && cp " LINEAR
             " c.c");
    Outcome outcome = shell("dtypec check --fix .");
    expect_status(outcome, 1);
    expect_match(outcome.err, "^dtypec: made 1 fix in c.c$");
    expect_match(outcome.err, "^dtypec: checked 3 files: 1 error,");
    shell_ok("cmp layer.h kept && dtypec check b.c c.c");
}

Test(fix, what_is_left_is_reported_where_it_now_stands) {
    write_model("m.c", GRAPH("a", "DT_F32", "DT_BF16", "dt_linear(x, w, DT_NONE)")
                           GRAPH("b", "DT_F32", "DT_F32", "dt_expect(x, DT_I8)"));
    Outcome outcome = shell("dtypec check --fix m.c");
    expect_status(outcome, 1);
    cr_expect_str_eq(outcome.err,
                     FORMAT("dtypec: made 1 fix in m.c\n%s", shell("dtypec check m.c").err));
    expect_no_match(outcome.err, "operand-mismatch");
}

Test(fix, a_file_that_cannot_be_written_stays_whole) {
    shell_ok("mkdir in && cp " LINEAR " in/m.c");
    Outcome outcome =
        shell("(ulimit -f 1; dtypec check --fix in/m.c 2>&1; echo \"status $?\") | cat");
    expect_match(outcome.out, "operand-mismatch");
    expect_match(outcome.out, "^dtypec: error: cannot write in/m.c.*\nstatus 2$");
    cr_expect_str_eq(shell_ok("cmp in/m.c " LINEAR " && ls -A in").out, "m.c\n");
}

Test(fix, a_read_only_file_is_not_replaced) {
    /* Root may write to any file, unless its commands lose this capability. */
    if (geteuid() == 0 && prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0) != 0)
        cr_skip_test("root cannot give up its right to write to read-only files");
    shell_ok("mkdir in && cp " LINEAR " in/m.c");
    expect_match(shell("chmod a-w in/m.c && dtypec check --fix in/m.c").err, "Permission denied");
    shell_ok("cmp in/m.c " LINEAR);
}
