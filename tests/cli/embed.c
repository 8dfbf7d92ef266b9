/* examples/embed, as its comment says to run it. */
#include <stdlib.h>

#include "tests/cli/shell.h"

TestSuite(embed, .init = shell_enter);

/* Not libclang-cpp, which belongs to the C compiler's own process. */
#define LIBCLANG "libclang(-[0-9]+)?\\.so"

/* softmax([2, 0.5, -0.5]), softmax([-1, 3.5, -0.5]) and softmax([0, 0.5, 3.5]) */
#define RESULTS               \
    "^a batch of 1:\n"        \
    "  0.766  0.171  0.063\n" \
    "a batch of 3:\n"         \
    "  0.766  0.171  0.063\n" \
    "  0.011  0.971  0.018\n" \
    "  0.028  0.046  0.926\n"

static void start_twice(void) {
    /* The analyzer does load libclang, so this way of looking for it works. */
    expect_match(shell_ok("LD_DEBUG=files dtypec build examples/embed/classifier.c -o m.dtg").err,
                 LIBCLANG);

    Outcome first = shell_ok("LD_DEBUG=files build/examples/embed m.dtg");
    expect_match(first.out, RESULTS "compiled [1-9]");
    expect_match(first.err, "libdtypec\\.so");
    expect_no_match(first.err, LIBCLANG);

    const char *cache = shell_ok("ls -iR .cache").out;
    expect_match(shell_ok("build/examples/embed m.dtg").out, RESULTS "compiled 0 of [1-9]");
    cr_expect_str_eq(shell_ok("ls -iR .cache").out, cache);
}

Test(embed, on_the_cpu) {
    start_twice();
}

Test(embed, on_the_simulator) {
    shell_use_simulator();
    cr_assert_eq(setenv("GPUSIM_REPORT", "launches", 1), 0);
    start_twice();
    shell_ok("test -s launches");
}

/* softmax([0, 0, 0]) and softmax([2, 4, 6]) */
Test(embed, a_graph_is_built_and_run_with_no_model_file) {
    Outcome outcome = shell_ok("LD_DEBUG=files build/examples/build_graph");
    cr_expect_str_eq(outcome.out, "0.3333 0.3333 0.3333\n0.0159 0.1173 0.8668\n");
    expect_match(outcome.err, "libdtypec\\.so");
    expect_no_match(outcome.err, LIBCLANG);
}

Test(embed, a_missing_model_is_reported) {
    Outcome outcome = shell("build/examples/embed nowhere.dtg");
    expect_status(outcome, 1);
    expect_match(outcome.err, "^embed: .*nowhere.dtg");
}
