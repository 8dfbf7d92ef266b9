/* The whole analyzer against the random graphs, which it reads as model files. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/analyzer.h"
#include "tests/rules/model_text.h"

enum { MAX_LOGGED = 20 };

static bool is_refusal(const Diagnostic *diagnostic) {
    static const char *const codes[] = {"operand-mismatch", "no-promotion",  "unsupported-dtype",
                                        "index-dtype",      "in-place-cast", "autocast-unsafe"};
    for (int i = 0; i < COUNT_OF(codes); i++)
        if (!strcmp(diagnostic->code, codes[i]))
            return true;
    return false;
}

/* A refused step has no output. Ranks are not compared: they are PyTorch's under every rule set. */
static void expect_outputs(const Graph *typed, const RecordedGraph *graphs) {
    DType dtypes[GRAPHS * STEPS] = {0};
    for (int i = 0; i < typed->nodes.count; i++) {
        const Node *node = typed->nodes.items[i];
        if (node->op == OP_OUTPUT)
            dtypes[strtol(node->attributes.name, NULL, 10)] = node->dtype;
    }
    int disagreed = 0;
    for (int i = 0; i < GRAPHS * STEPS; i++) {
        const RecordedStep *step = &graphs[i / STEPS].steps[i % STEPS];
        if (dtypes[i] != step->result.dtype && disagreed++ < MAX_LOGGED)
            cr_log_error("graph %d, step %d, %s: recorded %c, but the analyzer says %c", i / STEPS,
                         i % STEPS, step->cell.label, step->cell.result,
                         letter_of(dtypes[i], false));
    }
    cr_expect_eq(disagreed, 0, "%d steps disagree", disagreed);
}

static void expect_one_error_for_each_refusal(const Analysis *analysis,
                                              const RecordedGraph *graphs) {
    int refused = 0;
    for (int i = 0; i < GRAPHS * STEPS; i++)
        refused += graphs[i / STEPS].steps[i % STEPS].cell.result == REFUSED;
    int reported = 0;
    int others = 0;
    for (int i = 0; i < analysis->diagnostics.count; i++) {
        const Diagnostic *diagnostic = &analysis->diagnostics.items[i];
        if (is_refusal(diagnostic))
            reported++;
        else if (diagnostic->severity == SEVERITY_ERROR && others++ < MAX_LOGGED)
            cr_log_error("line %d: %s", diagnostic->span.location.line, diagnostic->message);
    }
    cr_expect_eq(reported, refused, "%d errors for %d refusals", reported, refused);
    cr_expect_eq(others, 0, "%d errors are not about dtypes", others);
}

static void hold_to_graphs(dt_rules rules, const char *file) {
    Arena arena = {0};
    const RecordedGraph *graphs = graphs_read(&arena, file);
    const char *text = model_text(&arena, rules, graphs);
    CheckOptions options = {.path = "recorded.c", .world_size = 1, .keep_graphs = true};
    PUSH(&arena, &options.buffers, (UnsavedText){options.path, text, strlen(text)});
    Analysis analysis;
    Error error;
    cr_assert(!analyze(&arena, &options, &analysis, &error), "%s", error.message);
    expect_one_error_for_each_refusal(&analysis, graphs);
    cr_assert_eq(analysis.variants.count, 1);
    expect_outputs(analysis.variants.items[0].graph, graphs);
    arena_free(&arena);
}

Test(analyzer, torch_on_the_cpu) {
    hold_to_graphs(DT_TORCH, "torch-cpu.graphs");
}

Test(analyzer, torch_on_cuda_with_autocast) {
    hold_to_graphs(DT_TORCH, "torch-cuda.graphs");
}

Test(analyzer, jax) {
    hold_to_graphs(DT_JAX, "jax.graphs");
}

Test(analyzer, jax_x64) {
    hold_to_graphs(DT_JAX_X64, "jax-x64.graphs");
}

Test(analyzer, paddle) {
    hold_to_graphs(DT_PADDLE, "paddle.graphs");
}

Test(analyzer, numpy) {
    hold_to_graphs(DT_NUMPY, "numpy.graphs");
}
