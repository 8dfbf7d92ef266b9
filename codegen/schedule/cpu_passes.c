/* Starts from passes that carry every value which a later pass needs, and then recomputes the cheap
 * ones instead. In a layer norm, x is one load and x - mean is one more op, so neither is carried.
 * In a softmax, exp(x - max) is costly, and is carried in a scratch row. */
#include "codegen/schedule/cpu_passes.h"

static Instruction *only_varying_operand(const Instruction *instruction) {
    Instruction *found = NULL;
    for (int i = 0; i < instruction->operand_count; i++) {
        if (!(instruction->operands[i]->variance & VARIES_BY_COLUMN))
            continue;
        if (found)
            return NULL;
        found = instruction->operands[i];
    }
    return found;
}

/* Whether it is at most `ops` cheap ops applied to one contiguous load. */
static bool is_cheap(const Kernel *kernel, const Instruction *instruction, int ops) {
    if (instruction->kind == INSTRUCTION_LOAD)
        return kernel_is_sequential(kernel, instruction);
    bool is_plain =
        instruction->kind == INSTRUCTION_MAP &&
        (instruction->op == OP_ADD || instruction->op == OP_SUB || instruction->op == OP_MUL);
    bool widens = instruction->kind == INSTRUCTION_CAST && instruction->dtype == DT_F32 &&
                  instruction->operands[0]->dtype == DT_BF16;
    const Instruction *x = (is_plain && ops) || widens ? only_varying_operand(instruction) : NULL;
    return x && is_cheap(kernel, x, ops - is_plain);
}

static void remove_instruction(Instructions *instructions, const Instruction *instruction) {
    int count = 0;
    for (int i = 0; i < instructions->count; i++)
        if (instructions->items[i] != instruction)
            instructions->items[count++] = instructions->items[i];
    instructions->count = count;
}

/* Keeps the body in the order of ids. */
static void add_to_body(Arena *arena, Pass *pass, Instruction *instruction) {
    remove_instruction(&pass->live_in, instruction);
    remove_instruction(&pass->body, instruction);
    PUSH(arena, &pass->body, instruction);
    Instruction **items = pass->body.items;
    for (int i = pass->body.count - 1; i && items[i - 1]->id > instruction->id; i--) {
        items[i] = items[i - 1];
        items[i - 1] = instruction;
    }
}

static void reload_cheap_values(const Kernel *kernel, Passes *all) {
    for (int i = all->carried.count - 1; i >= 0; i--) {
        Instruction *carried = all->carried.items[i];
        if (!is_cheap(kernel, carried, 1))
            continue;
        remove_instruction(&all->carried, carried);
        for (Pass *pass = all->passes.items; pass < all->passes.items + all->passes.count; pass++) {
            int live_in = pass->live_in.count;
            remove_instruction(&pass->live_out, carried);
            remove_instruction(&pass->live_in, carried);
            for (Instruction *x = carried; x && pass->live_in.count < live_in;
                 x = only_varying_operand(x))
                add_to_body(kernel->arena, pass, x);
        }
    }
}

Passes cpu_passes(const Kernel *kernel) {
    Passes all = kernel_passes(kernel, true);
    reload_cheap_values(kernel, &all);
    return all;
}
