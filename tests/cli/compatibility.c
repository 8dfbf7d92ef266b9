/* What every later release must keep. The files in compatibility/ are only ever added to. */
#include "tests/cli/shell.h"

TestSuite(compatibility, .init = shell_enter);

#define SYMBOLS "tests/cli/compatibility/symbols.txt"

Test(compatibility, the_library_exports_the_listed_symbols_and_no_others) {
    shell_ok("nm -D --defined-only --format=just-symbols build/libdtypec.so | LC_ALL=C sort >now");
    const char *lost = shell_ok("LC_ALL=C sort " SYMBOLS " | LC_ALL=C comm -23 - now").out;
    cr_expect_str_empty(lost, "programs that use these would no longer start:\n%s", lost);
    const char *new = shell_ok("LC_ALL=C sort " SYMBOLS " | LC_ALL=C comm -13 - now").out;
    cr_expect_str_empty(new, "if these are meant to be public, add them to " SYMBOLS ":\n%s", new);
    shell_ok("grep -Eo 'dtypec_[a-z_]+\\(' '" SOURCE_DIR "/include/dtypec/runtime.h' | tr -d '(' | "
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
