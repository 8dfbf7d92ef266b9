/* Past each limit, the command says so, under a cap on its memory and time. */
#include "base/text.h"
#include "tests/cli/shell.h"

TestSuite(limits, .init = shell_enter);

/* A sanitizer's shadow memory does not fit under any cap. */
static Outcome check_capped(int megabytes, const char *model) {
    write_model("m.c", model);
    return shell("%s timeout 100 dtypec check m.c",
                 *SANITIZERS ? "" : FORMAT("ulimit -v %d &&", megabytes << 10));
}

static void expect_error(Outcome outcome, const char *pattern) {
    expect_status(outcome, 1);
    expect_match(outcome.err, pattern);
}

#define GRAPH(body) "DT_GRAPH(g, DT_TORCH) { " body " }\n"
#define ENDLESS_NAMES \
    GRAPH("const char *s = dt_name(\"%4000d\", 1); for (;;) dt_name(\"%s%s%s%s\", s, s, s, s);")

Test(limits, a_model_is_checked_in_a_gigabyte_of_address_space) {
    expect_status(check_capped(1000, "#include \"examples/gpt2.c\"\n"), 0);
}

Test(limits, an_endless_loop) {
    expect_error(check_capped(1000, GRAPH("for (;;) {}")), "m.c:2.*20000000 steps");
}

Test(limits, the_evaluators_memory) {
    expect_error(check_capped(3000, ENDLESS_NAMES), "m.c:2.*1024 MB");
    if (!*SANITIZERS)
        expect_refusal(check_capped(1000, ENDLESS_NAMES), "out of memory");
}

Test(limits, forty_flags) {
    expect_error(
        check_capped(1000, GRAPH("for (int i = 0; i < 40; i++) dt_flag(dt_name(\"f%d\", i));")),
        "more than 24 choices and flags");
}

Test(limits, a_macro_bomb) {
    if (*SANITIZERS)
        cr_skip_test("no cap holds a sanitizer's heap");
    Text model = {test_arena()};
    text_put(&model, "#define M0 1 +\n");
    for (int i = 1; i <= 40; i++)
        text_format(&model, "#define M%d M%d M%d\n", i, i - 1, i - 1);
    text_put(&model, "int sum = M40 1;\n");
    expect_refusal(check_capped(1000, model.bytes), "m.c: the C parser.*a macro");
}

Test(limits, an_include_of_a_device_a_pipe_or_a_vast_file) {
    shell_ok("mkfifo pipe && truncate -s 65M vast.h && echo '#include \"pipe\"' > inner.h");
    expect_refusal(check_capped(1000, "#include \"/dev/zero\"\n"),
                   "m.c:2 includes /dev/zero.*device");
    expect_refusal(check_capped(1000, " # embed </dev/zero>\n"),
                   "m.c:2 includes /dev/zero.*device");
    expect_refusal(check_capped(1000, "#include \"inner.h\"\n"), "inner.h:1 includes pipe.*a pipe");
    expect_refusal(check_capped(1000, "#include \"vast.h\"\n"), "vast.h.*64 MiB");
    write_model("m.c", "#include <zero>\n");
    expect_refusal(shell("timeout 100 dtypec check -I /dev m.c"),
                   "m.c:2 includes /dev/zero.*device");
    expect_refusal(shell("timeout 100 dtypec check vast.h"), "vast.h has .* bytes; the limit");
}

Test(limits, sizes_that_overflow) {
    expect_error(
        check_capped(1000, GRAPH("dt_input(\"x\", DT_F32, dt_shape(1L << 40, 1L << 40));")),
        "too large for any memory");
    expect_error(check_capped(1000, GRAPH("int64_t n = 1L << 40; dt_arange(DT_I64, n * n);")),
                 "overflow.*undefined-behavior");
}
