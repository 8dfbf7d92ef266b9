/* The rules against random graphs that the real frameworks ran. Each step is given the type that
 * the rules, not the recording, gave its operands. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "tests/rules/recording.h"

enum { GRAPHS = 600, STEPS = 6 };

/* "mul %0 i32[] = f32". Gives the kind of the result; its rank is taken from the recording. */
static OperandKind replay_step(Tally *tally, char *step, const OperandKind *results, int done) {
    Cell cell = {.label = strtok_r(NULL, " ", &step)};
    for (char *word; (word = strtok_r(NULL, " ", &step)) && strcmp(word, "=") != 0;) {
        long earlier = word[0] == '%' ? strtol(word + 1, NULL, 10) : -1;
        cr_assert(cell.count < MOST_OPERANDS && earlier < done);
        cell.operands[cell.count++] = earlier >= 0 ? results[earlier] : kind_parse(word);
    }
    const char *result = strtok_r(NULL, " ", &step);
    cr_assert(result, "a step has no result");
    OperandType recorded = kind_type(strcmp(result, "refused") != 0 ? kind_parse(result) : ABSENT);
    cell.result = letter_of(recorded.dtype, recorded.weak);
    Verdict verdict = tally_cell(tally, &cell);
    return verdict.refusal ? ABSENT
                           : kind_of((OperandType){recorded.form, verdict.result, verdict.weak});
}

static void hold_to_graphs(dt_rules rules, const char *file) {
    Arena arena = {0};
    Tally tally = {rules};
    char *text = recording_read(&arena, file);
    for (char *line; (line = strtok_r(NULL, "\n", &text));) {
        OperandKind results[STEPS] = {0};
        for (int done = 0; line && line[0] != '#' && done < STEPS; done++)
            results[done] = replay_step(&tally, strsep(&line, ";"), results, done);
    }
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
