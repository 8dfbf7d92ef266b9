#include "codegen/schedule/passes_cpu.h"

static Scalar *only_varying_operand(const Scalar *scalar) {
    Scalar *found = NULL;
    for (int i = 0; i < scalar->operand_count; i++) {
        if (!(scalar->operands[i]->variance & VARIES_BY_COLUMN))
            continue;
        if (found)
            return NULL;
        found = scalar->operands[i];
    }
    return found;
}

/* Whether it is at most `ops` plain ops on one load that moves along memory. */
static bool is_cheap(const Kernel *kernel, const Scalar *scalar, int ops) {
    if (scalar->kind == SCALAR_LOAD)
        return kernel_is_sequential(kernel, scalar);
    bool is_plain = scalar->kind == SCALAR_MAP &&
                    (scalar->op == OP_ADD || scalar->op == OP_SUB || scalar->op == OP_MUL);
    bool widens = scalar->kind == SCALAR_CAST && scalar->dtype == DT_F32 &&
                  scalar->operands[0]->dtype == DT_BF16;
    const Scalar *x = (is_plain && ops) || widens ? only_varying_operand(scalar) : NULL;
    return x && is_cheap(kernel, x, ops - is_plain);
}

static void remove_scalar(Scalars *scalars, const Scalar *scalar) {
    int count = 0;
    for (int i = 0; i < scalars->count; i++)
        if (scalars->items[i] != scalar)
            scalars->items[count++] = scalars->items[i];
    scalars->count = count;
}

/* A sweep is in the order of ids. */
static void add_to_sweep(Arena *arena, Pass *pass, Scalar *scalar) {
    remove_scalar(&pass->recalled, scalar);
    remove_scalar(&pass->sweep, scalar);
    PUSH(arena, &pass->sweep, scalar);
    Scalar **items = pass->sweep.items;
    for (int i = pass->sweep.count - 1; i && items[i - 1]->id > scalar->id; i--) {
        items[i] = items[i - 1];
        items[i - 1] = scalar;
    }
}

static void hold_less(const Kernel *kernel, Passes *all) {
    for (int i = all->held.count - 1; i >= 0; i--) {
        Scalar *held = all->held.items[i];
        if (!is_cheap(kernel, held, 1))
            continue;
        remove_scalar(&all->held, held);
        for (Pass *pass = all->passes.items; pass < all->passes.items + all->passes.count; pass++) {
            int recalled = pass->recalled.count;
            remove_scalar(&pass->kept, held);
            remove_scalar(&pass->recalled, held);
            for (Scalar *x = held; x && pass->recalled.count < recalled;
                 x = only_varying_operand(x))
                add_to_sweep(kernel->arena, pass, x);
        }
    }
}

Passes cpu_passes(const Kernel *kernel) {
    Passes all = kernel_passes(kernel, true);
    hold_less(kernel, &all);
    return all;
}
