/* An instruction's level is the number of reductions that it waits for, so pass n accumulates the
 * reductions of level n and does the stores of level n - 1. Each pass is filled by a backward walk
 * from those, which stops at values that are the same for the whole row, or were carried. */
#include "codegen/schedule/passes.h"

typedef struct {
    const Kernel *kernel;
    bool carry;
    bool *live;  /* by instruction id */
    int *made;   /* the latest pass that computes it, counted from 1 */
    int *wanted; /* the latest pass that needs it */
    bool *carried;
} PassBuilder;

static bool varies(const Instruction *instruction) {
    return instruction->variance & VARIES_BY_COLUMN;
}

/* Carrying these would cost more than computing them again. */
static bool is_trivial(const Instruction *instruction) {
    if (instruction->kind == INSTRUCTION_CAST)
        return dtype_bytes(instruction->dtype) > dtype_bytes(instruction->operands[0]->dtype);
    InstructionKind kind = instruction->kind;
    return kind == INSTRUCTION_LITERAL || kind == INSTRUCTION_INDEX || kind == INSTRUCTION_DIGIT ||
           kind == INSTRUCTION_INSIDE || kind == INSTRUCTION_NO_FAULT;
}

/* An index into an axis of one element is never looked at, but must still be checked. */
bool instruction_has_effect(const Instruction *instruction) {
    return instruction->kind == INSTRUCTION_STORE || instruction->kind == INSTRUCTION_CHECK_INDEX;
}

static bool *find_live(const Kernel *kernel) {
    bool *live = NEW_ARRAY(kernel->arena, bool, kernel->instructions.count);
    for (int id = kernel->instructions.count - 1; id >= 0; id--) {
        const Instruction *instruction = kernel->instructions.items[id];
        live[id] |= instruction_has_effect(instruction);
        for (int i = 0; live[id] && i < instruction->inputs.count; i++)
            live[instruction->inputs.items[i]->id] = true;
    }
    return live;
}

/* Marks what pass `number` needs, from its results back to loads and carried values. */
static void mark_wanted(PassBuilder *builder, int number) {
    const Instructions *instructions = &builder->kernel->instructions;
    for (int id = instructions->count - 1; id >= 0; id--) {
        const Instruction *instruction = instructions->items[id];
        if (instruction_has_effect(instruction) && varies(instruction) &&
            instruction->level == number - 1)
            builder->wanted[id] = number;
        bool live_in = builder->carry && builder->made[id] && !is_trivial(instruction);
        bool is_fed = instruction->kind == INSTRUCTION_REDUCE && instruction->level == number &&
                      builder->live[id];
        if (!is_fed && (builder->wanted[id] != number || !varies(instruction) || live_in))
            continue;
        for (int i = 0; i < instruction->inputs.count; i++)
            builder->wanted[instruction->inputs.items[i]->id] = number;
    }
}

static void fill_pass(PassBuilder *builder, Passes *all, int number) {
    Arena *arena = builder->kernel->arena;
    Pass *pass = &all->passes.items[number - 1];
    for (int id = 0; id < builder->kernel->instructions.count; id++) {
        Instruction *instruction = builder->kernel->instructions.items[id];
        if (!builder->live[id] || instruction->kind == INSTRUCTION_LITERAL)
            continue;
        if (instruction->kind == INSTRUCTION_REDUCE) {
            if (instruction->level == number)
                PUSH(arena, &pass->reductions, instruction);
        } else if (!varies(instruction)) {
            if (instruction->level == number - 1)
                PUSH(arena, &pass->preheader, instruction);
        } else if (builder->wanted[id] != number) {
            continue;
        } else if (!builder->carry || !builder->made[id] || is_trivial(instruction)) {
            PUSH(arena, &pass->body, instruction);
            builder->made[id] = number;
        } else {
            PUSH(arena, &pass->live_in, instruction);
            if (!builder->carried[id]) {
                PUSH(arena, &all->passes.items[builder->made[id] - 1].live_out, instruction);
                PUSH(arena, &all->carried, instruction);
            }
            builder->carried[id] = true;
        }
    }
}

static int count_levels(const Kernel *kernel, const bool *live) {
    int levels = 0;
    for (int id = 0; id < kernel->instructions.count; id++)
        if (live[id] && kernel->instructions.items[id]->level > levels)
            levels = kernel->instructions.items[id]->level;
    return levels;
}

Passes kernel_passes(const Kernel *kernel, bool carry) {
    Arena *arena = kernel->arena;
    int count = kernel->instructions.count;
    PassBuilder builder = {kernel,
                           carry,
                           find_live(kernel),
                           NEW_ARRAY(arena, int, count),
                           NEW_ARRAY(arena, int, count),
                           NEW_ARRAY(arena, bool, count)};
    int levels = count_levels(kernel, builder.live);
    Passes all = {0};
    for (int number = 1; number <= levels + 1; number++) {
        PUSH(arena, &all.passes, (Pass){0});
        mark_wanted(&builder, number);
        fill_pass(&builder, &all, number);
    }
    return all;
}

/* ---- Outer reductions --------------------------------------------------------------------- */

enum { AFTER_THE_STEPS = -1 };

static bool feeds(const Instruction *instruction, int level) {
    return instruction->kind == INSTRUCTION_REDUCE && instruction->level == level + 1;
}

/* The loop over the steps that can run once `level` reductions are complete. For AFTER_THE_STEPS,
 * the work that does not depend on the step. */
static Pass outer_reduction_pass(const Kernel *kernel, const bool *live, int level) {
    bool *wanted = NEW_ARRAY(kernel->arena, bool, kernel->instructions.count);
    for (int id = kernel->instructions.count - 1; id >= 0; id--) {
        const Instruction *instruction = kernel->instructions.items[id];
        int due = instruction->variance & VARIES_BY_STEP ? instruction->level : AFTER_THE_STEPS;
        wanted[id] |= (instruction_has_effect(instruction) && due == level) ||
                      (live[id] && feeds(instruction, level));
        bool is_made =
            wanted[id] && (instruction->kind != INSTRUCTION_REDUCE || feeds(instruction, level));
        for (int i = 0; is_made && i < instruction->inputs.count; i++)
            wanted[instruction->inputs.items[i]->id] = true;
    }
    Pass pass = {.has_steps = level != AFTER_THE_STEPS};
    for (int id = 0; id < kernel->instructions.count; id++) {
        Instruction *instruction = kernel->instructions.items[id];
        if (!wanted[id] || !(instruction->variance & (VARIES_BY_COLUMN | VARIES_BY_STEP)))
            continue;
        Instructions *list = varies(instruction) ? &pass.body : &pass.each_step;
        if (instruction->kind == INSTRUCTION_REDUCE)
            list = feeds(instruction, level) ? &pass.reductions : &pass.live_in;
        PUSH(kernel->arena, list, instruction);
    }
    return pass;
}

Passes outer_reduction_passes(const Kernel *kernel) {
    const bool *live = find_live(kernel);
    int levels = count_levels(kernel, live);
    Passes all = {0};
    for (int level = 0; level <= levels + 1; level++) {
        Pass pass = outer_reduction_pass(kernel, live, level > levels ? AFTER_THE_STEPS : level);
        if (pass.body.count || pass.each_step.count || pass.reductions.count)
            PUSH(kernel->arena, &all.passes, pass);
    }
    for (int id = 0; id < kernel->instructions.count; id++) {
        Instruction *instruction = kernel->instructions.items[id];
        if (!live[id] || instruction->kind == INSTRUCTION_LITERAL)
            continue;
        if (instruction->kind == INSTRUCTION_REDUCE || instruction->kind == INSTRUCTION_SCAN)
            PUSH(kernel->arena, &all.carried, instruction);
        else if (all.passes.count && !(instruction->variance & (VARIES_BY_COLUMN | VARIES_BY_STEP)))
            PUSH(kernel->arena, &all.passes.items->preheader, instruction);
    }
    return all;
}
