/* The command when it is interrupted, when its files change under it, and when its parent or its
 * compiler is not the usual one. A script in clang's place makes things happen at a known moment.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cli/shell.h"

#define FILES "--device cpu --threads 3 --weights w.st --inputs in.st"
#define RUN "dtypec run m.c " FILES " --outputs out/y.st"

static const int interrupts[] = {SIGHUP, SIGINT, SIGTERM};

static void write_files(void) {
    Tensor x = tensor_of(test_arena(), "x", "f32[262144] = 3"),
           w = tensor_of(test_arena(), "w", "f16[262144] = 2");
    write_tensors("in.st", &x, 1);
    write_tensors("w.st", &w, 1);
}

static void write_example(void) {
    shell_enter();
    shell_ok("mkdir out tmp");
    cr_assert(!setenv("TMPDIR", "tmp", 1));
    for (int i = 0; i < COUNT_OF(interrupts); i++) /* which whoever runs the tests may ignore */
        (void)signal(interrupts[i], SIG_DFL);
    write_model("m.c", "DT_GRAPH(g, DT_TORCH) {\n"
                       "    dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(262144));\n"
                       "    dt_tensor w = dt_param(\"w\", DT_F16, dt_shape(262144));\n"
                       "    dt_tensor y = dt_mul(x, dt_cast(w, DT_F32));\n"
                       "    dt_output(\"y\", dt_sum(y, dt_axes(0), false));\n"
                       "}\n");
    write_files();
}

TestSuite(surroundings, .init = write_example);

static void expect_result(void) {
    cr_expect_str_eq(tensor_string(test_arena(), read_tensor("out/y.st", "y")), "f32[] = 1572864");
    shell_ok("rm out/y.st");
}

static void expect_no_files(void) {
    cr_expect_str_empty(shell_ok("find out tmp -mindepth 1; find . -name '*.part'").out);
}

/* Every later command compiles afresh, with a script that then goes on to the real clang. */
static void before_compiling(const char *script) {
    put_text(
        test_arena(), ".", "clang",
        FORMAT("#!/bin/sh\n%s\nexec \"$(command -v clang-19 || echo clang)\" \"$@\"\n", script));
    shell_ok("chmod +x clang");
    cr_assert(!setenv("DTYPEC_CLANG", "./clang", 1) && !setenv("DTYPEC_CACHE_DIR", "", 1));
}

/* ---- Interrupts --------------------------------------------------------------------------- */

/* Runs the command, which knows its own number as $DTYPEC. Returns the signal that ended it, or 0.
 * If `on_new_output` is a signal, the kernel sends it as soon as a file appears in out/. */
static int signal_that_ends(const char *command, int on_new_output) {
    pid_t child = fork();
    if (!child) {
        int folder = open("out", O_RDONLY);
        if (on_new_output &&
            (fcntl(folder, F_SETSIG, on_new_output) || fcntl(folder, F_NOTIFY, DN_CREATE)))
            _exit(77);
        execlp("sh", "sh", "-c", FORMAT("DTYPEC=$$ exec %s", command), NULL);
        _exit(1);
    }
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == 77)
        cr_skip_test("this kernel has no dnotify");
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

Test(surroundings, an_interrupt_stops_the_compiler_and_removes_its_files) {
    for (int i = 0; i < COUNT_OF(interrupts); i++) {
        before_compiling(FORMAT("touch $TMPDIR/object; exec 9>lock; flock 9\n"
                                "sleep 600 & kill -%d $DTYPEC; wait",
                                interrupts[i]));
        cr_expect_eq(signal_that_ends(RUN, 0), interrupts[i]);
        expect_no_files();
        shell_ok("flock -w 120 lock true"); /* which any process of the compiler's would hold */
    }
}

Test(surroundings, an_interrupt_removes_a_half_written_output_and_keeps_the_old_one) {
    static const char *const commands[] = {RUN, "dtypec build m.c -o out/y.st",
                                           "dtypec emit m.c -o out/y.st"};
    shell_ok("echo old >out/y.st");
    for (int i = 0; i < COUNT_OF(interrupts); i++) {
        cr_expect_eq(signal_that_ends(commands[i], interrupts[i]), interrupts[i]);
        cr_expect_str_eq(shell_ok("cat out/*").out, "old\n");
        cr_expect_str_eq(shell_ok("ls -A out").out, "y.st\n");
    }
}

Test(surroundings, an_ignored_interrupt_stays_ignored) {
    before_compiling("kill -HUP $DTYPEC");
    (void)signal(SIGHUP, SIG_IGN);
    cr_expect_eq(signal_that_ends(RUN, 0), 0);
    expect_result();
}

Test(surroundings, sigchld_may_be_ignored_and_the_standard_streams_closed) {
    shell_ok("env --ignore-signal=CHLD " RUN " --verbose <&- >&- 2>&-");
    expect_result();
    expect_no_files();
    expect_refusal(shell("dtypec emit m.c >&-"), "cannot write to standard output");
}

/* ---- Files that change -------------------------------------------------------------------- */

Test(surroundings, a_file_that_changes_is_named) {
    static const struct {
        const char *command, *change, *file;
    } cases[] = {
        {RUN, "truncate -s 1000", "w.st"},
        {RUN, "truncate -s 1000", "in.st"},
        {RUN, "truncate -s -4", "in.st"}, /* within a page, which then reads as zeros */
        {RUN, "printf x | dd conv=notrunc bs=1 seek=5000 status=none 1<>", "w.st"},
        {"dtypec bench m.c " FILES, "truncate -s 1000", "in.st"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_files();
        before_compiling(FORMAT("%s %s", cases[i].change, cases[i].file));
        expect_refusal(shell("%s", cases[i].command),
                       FORMAT("%s changed while it was in use", cases[i].file));
        expect_no_files();
    }
}

/* Only the fault can end this loop. */
Test(surroundings, a_checkpoint_that_is_cut_short_during_the_run_is_named) {
    write_model("m.c", "DT_GRAPH(g, DT_TORCH) {\n"
                       "    dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(262144));\n"
                       "    dt_tensor w = dt_param(\"w\", DT_F16, dt_shape(262144));\n"
                       "    while (dt_when(dt_lt(dt_int(0), dt_sum(x, dt_axes(0), false))))\n"
                       "        x = dt_tanh(dt_mul(x, dt_cast(w, DT_F32)));\n"
                       "    dt_output(\"y\", x);\n"
                       "}\n");
    expect_refusal(shell("timeout 120 " RUN " & for i in $(seq 1000); do "
                         "set .cache/*.kernels; test -e $1 && break; sleep 0.1; done; "
                         "sleep 0.2; truncate -s 1000 w.st; wait $!"),
                   "w.st changed while it was in use");
    expect_no_files();
}

Test(surroundings, a_checkpoint_may_be_replaced_by_a_rename) {
    before_compiling("echo other >new; mv new w.st; rm in.st");
    shell_ok(RUN);
    expect_result();
}

/* ---- Other compilers ---------------------------------------------------------------------- */

Test(surroundings, a_compiler_that_fails_is_named_with_the_likely_cause) {
    static const struct {
        const char *version, *message;
    } cases[] = {
        {"Ubuntu clang version 10.0.0-4ubuntu1", "is clang 10.0.0, which is too old.*clang-19"},
        {"Debian clang version 14.0.6", "could not compile.*is only clang 14.0.6.*clang-19"},
        {"gcc (Debian 12.2.0) 12.2.0", "could not compile.*does not say that it is clang"},
        {"clang version 21.1.0", "could not compile the kernels:\n  it broke"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        before_compiling(
            FORMAT("[ \"$1\" = --version ] && echo '%s' && exit\necho it broke; exit 1",
                   cases[i].version));
        Outcome outcome = shell(RUN);
        expect_status(outcome, 2);
        expect_match(outcome.err, cases[i].message);
    }
    expect_no_files();
}

Test(surroundings, a_clang_without_float16_compiles_the_kernels) {
    if (shell("command -v clang-14").status)
        cr_skip_test("clang-14 is not installed");
    shell_ok("DTYPEC_CLANG=clang-14 " RUN);
    expect_result();
}
