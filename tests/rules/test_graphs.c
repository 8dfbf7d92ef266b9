/* The rules against random graphs that the real frameworks ran. */
#include <criterion/criterion.h>

#include "tests/rules/graphs.h"

static void hold_to_graphs(dt_rules rules, const char *file) {
    Arena arena = {0};
    Tally tally = {rules};
    const RecordedGraph *graphs = graphs_read(&arena, file);
    for (int graph = 0; graph < GRAPHS; graph++)
        for (int step = 0; step < STEPS; step++)
            tally_cell(&tally, &graphs[graph].steps[step].cell);
    cr_expect_eq(tally.disagreed, 0, "%d steps disagree", tally.disagreed);
    cr_expect_eq(tally.agreed, GRAPHS * STEPS, "%d steps agree", tally.agreed);
    arena_free(&arena);
}

Test(graphs, torch_on_the_cpu) {
    hold_to_graphs(DT_TORCH, "torch-cpu.graphs");
}

Test(graphs, torch_on_cuda_with_autocast) {
    hold_to_graphs(DT_TORCH, "torch-cuda.graphs");
}

Test(graphs, jax) {
    hold_to_graphs(DT_JAX, "jax.graphs");
}

Test(graphs, jax_x64) {
    hold_to_graphs(DT_JAX_X64, "jax-x64.graphs");
}

Test(graphs, paddle) {
    hold_to_graphs(DT_PADDLE, "paddle.graphs");
}

Test(graphs, numpy) {
    hold_to_graphs(DT_NUMPY, "numpy.graphs");
}
