/* The rules against every cell that was recorded from the real frameworks. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#include "tests/rules/recording.h"

static Arena arena;

static void free_arena(void) {
    arena_free(&arena);
}

TestSuite(tables, .fini = free_arena);

static void tally_visited(const Cell *cell, void *tally) {
    tally_cell(tally, cell);
}

/* Tables only grow, so a count below `least` means that part of one went unread. */
static void expect_agreement(const Tally *tally, int least) {
    cr_expect_eq(tally->disagreed, 0, "%d cells disagree", tally->disagreed);
    cr_expect_geq(tally->agreed, least, "%d cells agree", tally->agreed);
    /* Only Paddle's CPU build lacks kernels, for f16 and bf16. */
    int max_unanswered = tally->rules == DT_PADDLE ? tally->agreed / 15 : 0;
    cr_expect_leq(tally->unanswered, max_unanswered, "%d cells have no answer", tally->unanswered);
}

static void hold_to_table(dt_rules rules, const char *file, int least) {
    Tally tally = {rules};
    table_visit(table_read(&arena, file), tally_visited, &tally);
    expect_agreement(&tally, least);
}

Test(tables, jax) {
    hold_to_table(DT_JAX, "jax.txt", 250000);
}

Test(tables, jax_x64) {
    hold_to_table(DT_JAX_X64, "jax-x64.txt", 480000);
}

Test(tables, paddle) {
    hold_to_table(DT_PADDLE, "paddle.txt", 240000);
}

Test(tables, numpy) {
    hold_to_table(DT_NUMPY, "numpy.txt", 185000);
}

/* ---- PyTorch: the CPU's table, with CUDA's departures laid over it -------------------------- */

typedef struct {
    const Table *cpu, *cuda;
    const Table *newer; /* laid over both, or NULL */
    Tally tally;
} Torch;

static Cell as_on_cuda(const Torch *torch, Cell cell, const char *label) {
    cell.label = label;
    const Table *layers[] = {torch->cuda, torch->newer};
    for (int i = 0; i < COUNT_OF(layers) && layers[i]; i++) {
        char departure = table_find(layers[i], &cell);
        if (departure != NOT_RECORDED)
            cell.result = departure;
    }
    return cell;
}

static void tally_on_cuda(const Cell *cell, void *context) {
    static const char *const autocasts[] = {"f16", "bf16"};
    Torch *torch = context;
    Cell plain = as_on_cuda(torch, *cell, cell->label);
    tally_cell(&torch->tally, &plain);
    for (int i = 0; i < COUNT_OF(autocasts); i++) {
        char label[64];
        (void)snprintf(label, sizeof label, "%s@%s", cell->label, autocasts[i]);
        Cell lowered = as_on_cuda(torch, plain, label);
        tally_cell(&torch->tally, &lowered);
    }
}

static void tally_if_only_on_cuda(const Cell *cell, void *context) {
    Torch *torch = context;
    if (!strchr(cell->label, '@') && !table_has(torch->cpu, cell->label))
        tally_on_cuda(cell, torch);
}

static void hold_to_torch(dt_rules rules, const Table *newer) {
    Torch torch = {table_read(&arena, "torch-cpu.txt"), table_read(&arena, "torch-cuda.txt"), newer,
                   .tally = {rules}};
    table_visit(torch.cpu, tally_on_cuda, &torch);
    table_visit(torch.cuda, tally_if_only_on_cuda, &torch);
    expect_agreement(&torch.tally, 930000);
}

Test(tables, torch) {
    hold_to_torch(DT_TORCH, NULL);
}

Test(tables, torch_2_16) {
    hold_to_torch(DT_TORCH_2_16, table_read(&arena, "torch-2.16.txt"));
}

/* ---- Coverage ------------------------------------------------------------------------------- */

static bool records(const Table *table, Op op) {
    static const char *const variants[] = {"", "/to", "/sum", "/mean", "/linear"};
    for (int i = 0; i < COUNT_OF(variants); i++)
        if (table_has(table, arena_format(&arena, "%s%s", op_name(op), variants[i])))
            return true;
    return false;
}

static bool has_dtypes_to_record(Op op) {
    Family family = op_traits(op)->family;
    return family != FAMILY_SINK && family != FAMILY_CONTROL && op != OP_SIZE && op != OP_OPAQUE &&
           op != OP_BARRIER && !op_traits(op)->for_builder;
}

/* A new op fails this until it is recorded. test_verdicts.c has those that cannot be. */
Test(tables, every_op_is_recorded) {
#define COLLECTIVES " all_reduce all_gather reduce_scatter all_to_all broadcast"
    static const struct {
        const char *file, *missing;
    } tables[] = {
        {"torch-cpu.txt", " select" COLLECTIVES}, /* torch-cuda.txt has the collectives */
        {"jax.txt", " in_place broadcast"},
        {"jax-x64.txt", " in_place broadcast"},
        {"paddle.txt", " select in_place" COLLECTIVES},
        {"numpy.txt", " select" COLLECTIVES},
    };
    for (int i = 0; i < COUNT_OF(tables); i++) {
        const Table *table = table_read(&arena, tables[i].file);
        const char *missing = "";
        for (Op op = 0; op < OP_COUNT; op++)
            if (has_dtypes_to_record(op) && !records(table, op))
                missing = arena_format(&arena, "%s %s", missing, op_name(op));
        cr_expect_str_eq(missing, tables[i].missing, "%s lacks%s", tables[i].file, missing);
    }
}
