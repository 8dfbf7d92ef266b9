/* Orders a kernel's scalars into sweeps along the row: one for each level of reductions. */
#include "codegen/fuse/kernel.h"

typedef struct {
    const Kernel *kernel;
    bool hold;
    bool *live;  /* by scalar id */
    int *made;   /* the latest pass that makes it, counted from 1 */
    int *wanted; /* likewise, that needs it */
    bool *held;
} Sweeps;

static bool varies(const Scalar *scalar) {
    return scalar->variance & VARIES_BY_COLUMN;
}

/* Holding these would cost more than making them again. */
static bool is_trivial(const Scalar *scalar) {
    if (scalar->kind == SCALAR_CAST)
        return dtype_bytes(scalar->dtype) > dtype_bytes(scalar->operands[0]->dtype);
    return scalar->kind <= SCALAR_NO_FAULT;
}

/* An index into an axis of one element is never looked at, but must still be checked. */
bool scalar_has_effect(const Scalar *scalar) {
    return scalar->kind == SCALAR_STORE || scalar->kind == SCALAR_CHECK_INDEX;
}

static bool *find_live(const Kernel *kernel) {
    bool *live = NEW_ARRAY(kernel->arena, bool, kernel->scalars.count);
    for (int id = kernel->scalars.count - 1; id >= 0; id--) {
        const Scalar *scalar = kernel->scalars.items[id];
        live[id] |= scalar_has_effect(scalar);
        for (int i = 0; live[id] && i < scalar->inputs.count; i++)
            live[scalar->inputs.items[i]->id] = true;
    }
    return live;
}

/* Marks what pass `number` must have, from its results back to what is in memory or held. */
static void mark_wanted(Sweeps *sweeps, int number) {
    const Scalars *scalars = &sweeps->kernel->scalars;
    for (int id = scalars->count - 1; id >= 0; id--) {
        const Scalar *scalar = scalars->items[id];
        if (scalar_has_effect(scalar) && varies(scalar) && scalar->level == number - 1)
            sweeps->wanted[id] = number;
        bool recalled = sweeps->hold && sweeps->made[id] && !is_trivial(scalar);
        bool is_fed = scalar->kind == SCALAR_REDUCE && scalar->level == number && sweeps->live[id];
        if (!is_fed && (sweeps->wanted[id] != number || !varies(scalar) || recalled))
            continue;
        for (int i = 0; i < scalar->inputs.count; i++)
            sweeps->wanted[scalar->inputs.items[i]->id] = number;
    }
}

static void fill_pass(Sweeps *sweeps, Passes *all, int number) {
    Arena *arena = sweeps->kernel->arena;
    Pass *pass = &all->passes.items[number - 1];
    for (int id = 0; id < sweeps->kernel->scalars.count; id++) {
        Scalar *scalar = sweeps->kernel->scalars.items[id];
        if (!sweeps->live[id] || scalar->kind == SCALAR_LITERAL)
            continue;
        if (scalar->kind == SCALAR_REDUCE) {
            if (scalar->level == number)
                PUSH(arena, &pass->reductions, scalar);
        } else if (!varies(scalar)) {
            if (scalar->level == number - 1)
                PUSH(arena, &pass->before, scalar);
        } else if (sweeps->wanted[id] != number) {
            continue;
        } else if (!sweeps->hold || !sweeps->made[id] || is_trivial(scalar)) {
            PUSH(arena, &pass->sweep, scalar);
            sweeps->made[id] = number;
        } else {
            PUSH(arena, &pass->recalled, scalar);
            if (!sweeps->held[id]) {
                PUSH(arena, &all->passes.items[sweeps->made[id] - 1].kept, scalar);
                PUSH(arena, &all->held, scalar);
            }
            sweeps->held[id] = true;
        }
    }
}

static int count_levels(const Kernel *kernel, const bool *live) {
    int levels = 0;
    for (int id = 0; id < kernel->scalars.count; id++)
        if (live[id] && kernel->scalars.items[id]->level > levels)
            levels = kernel->scalars.items[id]->level;
    return levels;
}

Passes kernel_passes(const Kernel *kernel, bool hold) {
    Arena *arena = kernel->arena;
    int count = kernel->scalars.count;
    Sweeps sweeps = {kernel,
                     hold,
                     find_live(kernel),
                     NEW_ARRAY(arena, int, count),
                     NEW_ARRAY(arena, int, count),
                     NEW_ARRAY(arena, bool, count)};
    int levels = count_levels(kernel, sweeps.live);
    Passes all = {0};
    for (int number = 1; number <= levels + 1; number++) {
        PUSH(arena, &all.passes, (Pass){0});
        mark_wanted(&sweeps, number);
        fill_pass(&sweeps, &all, number);
    }
    return all;
}

/* ---- Folds -------------------------------------------------------------------------------- */

enum { AFTER_THE_STEPS = -1 };

static bool feeds(const Scalar *scalar, int level) {
    return scalar->kind == SCALAR_REDUCE && scalar->level == level + 1;
}

/* The steps that can be taken once `level` reductions are known, or the work that takes none. */
static Pass fold_pass(const Kernel *kernel, const bool *live, int level) {
    bool *wanted = NEW_ARRAY(kernel->arena, bool, kernel->scalars.count);
    for (int id = kernel->scalars.count - 1; id >= 0; id--) {
        const Scalar *scalar = kernel->scalars.items[id];
        int due = scalar->variance & VARIES_BY_STEP ? scalar->level : AFTER_THE_STEPS;
        wanted[id] |=
            (scalar_has_effect(scalar) && due == level) || (live[id] && feeds(scalar, level));
        bool is_made = wanted[id] && (scalar->kind != SCALAR_REDUCE || feeds(scalar, level));
        for (int i = 0; is_made && i < scalar->inputs.count; i++)
            wanted[scalar->inputs.items[i]->id] = true;
    }
    Pass pass = {.has_steps = level != AFTER_THE_STEPS};
    for (int id = 0; id < kernel->scalars.count; id++) {
        Scalar *scalar = kernel->scalars.items[id];
        if (!wanted[id] || !(scalar->variance & (VARIES_BY_COLUMN | VARIES_BY_STEP)))
            continue;
        Scalars *list = varies(scalar) ? &pass.sweep : &pass.each_step;
        if (scalar->kind == SCALAR_REDUCE)
            list = feeds(scalar, level) ? &pass.reductions : &pass.recalled;
        PUSH(kernel->arena, list, scalar);
    }
    return pass;
}

Passes fold_passes(const Kernel *kernel) {
    const bool *live = find_live(kernel);
    int levels = count_levels(kernel, live);
    Passes all = {0};
    for (int level = 0; level <= levels + 1; level++) {
        Pass pass = fold_pass(kernel, live, level > levels ? AFTER_THE_STEPS : level);
        if (pass.sweep.count || pass.each_step.count || pass.reductions.count)
            PUSH(kernel->arena, &all.passes, pass);
    }
    for (int id = 0; id < kernel->scalars.count; id++) {
        Scalar *scalar = kernel->scalars.items[id];
        if (!live[id] || scalar->kind == SCALAR_LITERAL)
            continue;
        if (scalar->kind == SCALAR_REDUCE || scalar->kind == SCALAR_SCAN)
            PUSH(kernel->arena, &all.held, scalar);
        else if (all.passes.count && !(scalar->variance & (VARIES_BY_COLUMN | VARIES_BY_STEP)))
            PUSH(kernel->arena, &all.passes.items->before, scalar);
    }
    return all;
}
