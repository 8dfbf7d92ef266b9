/* The kernels that write into memory which they read: a state's, or a call's result. */
#include "codegen/fuse/uses.h"
#include "codegen/ir/call.h"

/* ---- States ------------------------------------------------------------------------------- */

/* Whether a state's next value can be written in place. Its kernel must be the last to read the
 * state, must read each element only at the position where it writes it, and must run exactly once,
 * with no check that could fail half-way. */
static bool can_overwrite(const Fusion *fusion, const Value *state, const Value *next) {
    const FusionGroup *group = next->group;
    const Uses *uses = uses_of(fusion, state);
    if (!group || !value_is_fusible(next) || next->overwrites || next->invariant ||
        group->columns || group->has_checks || group->root->conditional ||
        uses->last_memory_use >= group->root->id)
        return false;
    for (int i = 0; i < uses->reads.count; i++) {
        const Use *use = &uses->reads.items[i];
        if (use->group == group ? use->position != group->position
                                : use->group->root->id > group->root->id)
            return false;
    }
    return true;
}

static void decide_overwrite(const Fusion *fusion, Value *state) {
    Value *next = state->overwritten_by;
    if (!can_overwrite(fusion, state, next)) {
        state->overwritten_by = NULL;
        return;
    }
    state->stored = true; /* even if nothing reads it */
    next->overwrites = state;
    next->skips_after_fault = fusion->program->can_fault;
}

/* ---- Epilogues of calls ------------------------------------------------------------------- */

bool value_is_step(const Value *value) {
    if (!value->stored || value->invariant)
        return false;
    if (value->group)
        return value->group->root == value;
    if (value_class(value) == CLASS_EFFECT)
        return value->kind != VALUE_KEEP;
    return value->kind == VALUE_CALL || value->kind == VALUE_COLLECTIVE;
}

/* The kernel that runs right after `value`, or NULL if some other step does. */
static FusionGroup *next_kernel(const Fusion *fusion, const Value *value) {
    for (int id = value->id + 1; id < fusion->program->values.count; id++) {
        const Value *next = fusion->program->values.items[id];
        if (value_is_step(next))
            return next->group;
    }
    return NULL;
}

/* An elementwise kernel right after a GEMM or convolution can run on each tile of the result while
 * that is in cache. If nothing else reads the result, the kernel overwrites it and needs no buffer
 * of its own. */
static void find_epilogue(const Fusion *fusion, Value *value) {
    const Uses *uses = uses_of(fusion, value);
    FusionGroup *group = next_kernel(fusion, value);
    if (!group || group->columns || !value_is_fusible(group->root) || group->root->when ||
        group->count != count_of(fusion, value) || !is_read_by(fusion, value, group) ||
        (uses->first_memory_use && uses->first_memory_use < group->root->id))
        return;
    bool is_last_reader = !uses->first_memory_use;
    for (int i = 0; i < uses->reads.count; i++) {
        const Use *use = &uses->reads.items[i];
        if (use->group == group && use->position != group->position)
            return;
        is_last_reader &= use->group == group;
    }
    for (int i = 0; i < group->stores.count; i++)
        if (group->stores.items[i].value->overwrites)
            return;
    value->call->epilogue = group;
    group->is_epilogue = true;
    if (is_last_reader && group->root->dtype == value->dtype) {
        value->overwritten_by = group->root;
        group->root->overwrites = value;
    }
}

static bool takes_epilogue(const IrProgram *program, const Value *value) {
    return target_has(program->target, FEATURE_EPILOGUE_KERNELS) && value->stored &&
           !value->invariant && value->call &&
           (value->call->kind == CALL_GEMM || value->call->kind == CALL_CONVOLUTION ||
            value->call->kind == CALL_WEIGHT_GRADIENT);
}

void plan_overwrites(const Fusion *fusion) {
    const IrProgram *program = fusion->program;
    for (int id = 0; id < program->values.count; id++)
        if (program->values.items[id]->overwritten_by)
            decide_overwrite(fusion, program->values.items[id]);
    for (int id = 0; id < program->values.count; id++)
        if (takes_epilogue(program, program->values.items[id]))
            find_epilogue(fusion, program->values.items[id]);
}
