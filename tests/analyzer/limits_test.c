/* Models that are very large, or never end. */
#include <string.h>
#include <sys/stat.h>

#include "tests/analyzer/checking.h"

static void expect_limit(const char *model, const char *words) {
    Analysis analysis = check_text(model, (CheckOptions){0});
    const Diagnostic *diagnostic = only_diagnostic(&analysis, "limit-exceeded");
    cr_expect(strstr(diagnostic->message, words), "%s", diagnostic->message);
}

Test(limits, an_endless_loop_stops) {
    expect_limit("DT_GRAPH(g, DT_TORCH) { dt_flag(\"a\"); for (unsigned i = 0;; i++) {} }",
                 "steps");
}

Test(limits, endless_recursion_stops) {
    expect_limit("static int f(int n) { return f(n + 1) + 1; }\n"
                 "DT_GRAPH(g, DT_TORCH) { f(0); }",
                 "recursion of `f`");
}

Test(limits, recursion_that_only_the_run_ends_stops) {
    expect_limit("static void f(dt_tensor p) { if (dt_when(p)) f(p); }\n"
                 "DT_GRAPH(g, DT_TORCH) { f(dt_input(\"p\", DT_BOOL, DT_SCALAR)); }",
                 "recursion of `f`");
}

Test(limits, run_time_branches_cannot_exhaust_the_stack) {
    expect_limit("DT_GRAPH(g, DT_TORCH) {\n"
                 "    dt_tensor p = dt_input(\"p\", DT_BOOL, DT_SCALAR);\n"
                 "    for (int i = 0; i < 100000; i++) if (dt_when(p)) break;\n"
                 "}",
                 "nest more than");
}

Test(limits, configurations_are_counted) {
    expect_limit(
        "DT_GRAPH(g, DT_TORCH) { for (int i = 0; i < 13; i++) dt_flag(dt_name(\"f%d\", i)); }",
        "4096 configurations");
}

Test(limits, steps_are_counted_across_configurations_and_ranks) {
    static const char *const starts[] = {
        "for (int i = 0; i < 10; i++) dt_flag(dt_name(\"%d\", i));",
        "dt_scope_begin(dt_name(\"%d\", (int)dt_rank()));"};
    for (int i = 0; i < COUNT_OF(starts); i++) {
        const char *model = arena_format(
            test_arena(), "DT_GRAPH(g, DT_TORCH) { %s for (int i = 0; i < 1000; i++) {} }",
            starts[i]);
        Analysis analysis =
            check_text(model, (CheckOptions){.world_size = 1024, .most_steps = 100000});
        cr_expect(strstr(only_diagnostic(&analysis, "limit-exceeded")->message, "100000 steps"));
        cr_expect(analysis.variants.count > 1 && analysis.variants.count < 100);
    }
}

Test(limits, a_hundred_thousand_ops_fit) {
    Analysis analysis =
        check_text("DT_GRAPH(g, DT_TORCH) {\n"
                   "    dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(dt_dim(\"n\")));\n"
                   "    for (int i = 0; i < 100000; i++) x = dt_tanh(x);\n"
                   "    dt_output(\"y\", x);\n"
                   "}",
                   (CheckOptions){.keep_graphs = true});
    cr_assert_eq(analysis.diagnostics.count, 0);
    cr_expect_eq(analysis.variants.items[0].graph->nodes.count, 100002);
}

Test(limits, ranks_that_behave_alike_share_a_run) {
    Analysis analysis =
        check_text("DT_GRAPH(g, DT_TORCH) {\n"
                   "    int64_t rank = dt_rank();\n"
                   "    dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(8 * dt_world_size()));\n"
                   "    x = dt_add(dt_slice(x, 0, 8 * rank, 8 * rank + 8), dt_int(rank));\n"
                   "    if (rank % 8 == 0) x = dt_neg(x);\n"
                   "    if (rank == 777) x = dt_cast(x, DT_F16);\n"
                   "    dt_all_gather(x);\n"
                   "}",
                   (CheckOptions){.world_size = 1024});
    cr_expect_eq(analysis.variants.count, 3);
    cr_expect(strstr(only_diagnostic(&analysis, "collective-mismatch")->message, "rank 777's"));
}

/* Through a macro, the name is not known until the parser waits on it. */
Test(limits, the_parser_has_a_deadline) {
    const char *path = arena_format(test_arena(), "%s/pipe", temporary_folder(test_arena()));
    cr_assert(!mkfifo(path, 0600));
    Error error;
    cr_assert(try_text(arena_format(test_arena(), "#define PIPE \"%s\"\n#include PIPE", path),
                       (CheckOptions){.parse_seconds = 1}, &(Analysis){0}, &error));
    cr_expect(strstr(error.message, "stopped after 1 s"), "%s", error.message);
}
