/* Models that are very large, or never end. */
#include <string.h>
#include <sys/stat.h>

#include "analyzer/c/evaluate/partition.h"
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
            check_text(model, (CheckOptions){.world_size = 1024, .max_steps = 100000});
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

/* Tensor-parallel groups of 8, crossed with data-parallel ones. */
#define GRID(extra)                                                                \
    "DT_GRAPH(g, DT_TORCH) {\n"                                                    \
    "    int64_t rank = dt_rank(), near[8], far[4096], n = dt_world_size() / 8;\n" \
    "    for (int i = 0; i < 8; i++) near[i] = rank / 8 * 8 + i;\n"                \
    "    for (int i = 0; i < n; i++) far[i] = rank % 8 + 8 * i;\n"                 \
    "    dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(4));\n"                    \
    "    x = dt_all_reduce(x, .group = dt_ints_of(near, 8));\n" extra              \
    "    dt_output(\"y\", dt_all_reduce(x, .group = dt_ints_of(far, (int)n)));\n"  \
    "}"

Test(limits, ranks_in_different_groups_share_a_run) {
    Analysis analysis = check_text(GRID("x = dt_broadcast(x, near[0], dt_ints_of(near, 8));"),
                                   (CheckOptions){.world_size = 32768});
    cr_expect_eq(analysis.diagnostics.count, 0);
    cr_expect_eq(analysis.variants.count, 1);

    analysis = check_text(GRID("if (rank == 4099) x = dt_cast(x, DT_F16);"),
                          (CheckOptions){.world_size = 5120});
    cr_expect_eq(analysis.variants.count, 2);
    cr_expect(strstr(only_diagnostic(&analysis, "collective-mismatch")->message,
                     "rank 3's all_reduce of f32[4] meets rank 4099's all_reduce of f16[4]"));
}

/* A run is charged a step for each rank that it stands for. */
Test(limits, ranks_that_all_differ_take_steps_in_proportion) {
    enum { RANKS = 4096 };
    Analysis analysis =
        check_text("DT_GRAPH(g, DT_TORCH) { dt_name(\"%d\", (int)dt_rank()); dt_barrier(); }",
                   (CheckOptions){.world_size = RANKS, .max_steps = INT64_C(50) * RANKS});
    cr_expect_eq(analysis.diagnostics.count, 0);
    cr_expect_eq(analysis.variants.count, RANKS);
}

/* Counts its calls. The formula is `dt_rank() == *turn`. */
static const void *is_its_turn(void *calls, const void *turn, int rank) {
    ++*(int *)calls;
    return rank == *(const int *)turn ? turn : NULL;
}

Test(limits, ranks_that_take_turns_are_not_asked_about_a_turn_twice) {
    enum { RANKS = 200 };
    Partition partition = partition_new(test_arena(), RANKS);
    int turns[RANKS], calls = 0;
    for (int leader = 0; leader < RANKS; leader++) {
        turns[leader] = leader;
        for (int i = 0; i <= leader; i++)
            partition_refine(&partition, leader, &turns[i], is_its_turn, &calls);
        cr_assert_eq(partition.classes[leader].count, 1);
    }
    cr_expect_leq(calls, RANKS * (RANKS + 1) / 2);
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
