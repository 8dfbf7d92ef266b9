/* Finds the kernels that can share a launch. Two have the same formula if their multi-tensor
 * functions have the same text. An optimizer has two formulas for each parameter:
 *
 *     0  step_a += 1                0  step_a += 1, step_b += 1
 *     1  update a, by step_a   ->   1  update a, update b
 *     2  step_b += 1
 *     3  update b, by step_b
 *
 * This is list scheduling. It goes through the steps in order, and keeps the time at which each
 * piece of memory was last read and last written. A kernel moves up into the earliest launch of its
 * formula that comes after all that it must follow. If there is none, it starts one where it is.
 * Nothing moves across control flow or a check of sizes.
 *
 * A result that is made earlier takes its memory for longer. So a kernel moves only if its results
 * are states, outputs or single numbers. */
#include "codegen/plan/multi_tensor.h"

#include "base/integer.h"
#include "codegen/emit/multi_tensor.h"
#include "codegen/fuse/kernel_key.h"

/* Fewer kernels than this gain more from being compiled for their own sizes. */
enum { MIN_KERNELS = 4 };

typedef struct {
    int kernels;
    ARRAY(MultiTensorLaunch *) launches; /* in order */
} Formula;

/* Times are the ids of values, counted from 1. */
typedef struct {
    int read, written;
} LastUse;

typedef struct {
    const IrProgram *program;
    Arena *arena, *scratch;
    Formula **formulas; /* by the id of a group's root; NULL if the kernel cannot move */
    Map by_key, by_text;
    LastUse *uses; /* by the id of the value that owns the memory */
    LastUse fault;
    int barrier;
} Scheduler;

static bool is_root(const Value *value) {
    return value->group && value->group->root == value && !value->invariant;
}

/* ---- Formulas ----------------------------------------------------------------------------- */

static bool may_move(const IrProgram *program, const FusionGroup *group, const bool *is_sunk) {
    if (group->columns || group->is_epilogue || group->root->when || !value_is_fusible(group->root))
        return false;
    for (int i = 0; i < group->stores.count; i++) {
        const Value *stored = group->stores.items[i].value;
        if (!is_sunk[stored->id] && !size_is(shape_count(program->sizes, &stored->shape), 1))
            return false;
    }
    return true;
}

static Formula *formula_of_text(Scheduler *scheduler, const char *text) {
    Formula *formula = map_get_string(&scheduler->by_text, text);
    if (!formula)
        map_put_string(&scheduler->by_text, text, formula = NEW(scheduler->arena, Formula));
    return formula;
}

/* NULL if the kernel has no multi-tensor function. */
static Formula *formula_of(Scheduler *scheduler, const FusionGroup *group) {
    const IrProgram *program = scheduler->program;
    Text key = kernel_key_of(scheduler->scratch, group).text;
    Formula **formula = map_get(&scheduler->by_key, key.bytes, key.length);
    if (!formula) {
        formula = NEW(scheduler->arena, Formula *);
        map_put(&scheduler->by_key, key.bytes, key.length, (void *)formula);
        const Kernel *kernel = kernel_build(scheduler->scratch, program->sizes, group);
        if (kernel_is_flat(kernel))
            *formula = formula_of_text(scheduler, emit_multi_tensor(kernel, program->target).text);
    }
    arena_free(scheduler->scratch);
    return *formula;
}

/* Returns whether any formula has enough kernels. */
static bool find_formulas(Scheduler *scheduler, const DecodingLaunches *decoding) {
    const IrProgram *program = scheduler->program;
    bool *is_sunk = NEW_ARRAY(scheduler->arena, bool, program->values.count);
    for (int id = 0; id < program->values.count; id++) {
        const Value *value = program->values.items[id];
        if (value->kind == VALUE_STATEMENT && (value->op == OP_OUTPUT || value->op == OP_SET_STATE))
            is_sunk[value->operands[0]->id] = true;
    }
    ARRAY(const Value *) roots = {0};
    for (int id = 0, next = 0; id < program->values.count; id++) {
        const Value *value = program->values.items[id];
        if (next < decoding->count && decoding->items[next]->first->id == id)
            id = decoding->items[next++]->last->id;
        else if (is_root(value) && may_move(program, value->group, is_sunk))
            PUSH(scheduler->arena, &roots, value);
    }
    bool has_enough = false;
    for (int i = 0; roots.count >= MIN_KERNELS && i < roots.count; i++) {
        Formula *formula = formula_of(scheduler, roots.items[i]->group);
        scheduler->formulas[roots.items[i]->id] = formula;
        has_enough |= formula && ++formula->kernels >= MIN_KERNELS;
    }
    return has_enough;
}

/* ---- Dependences -------------------------------------------------------------------------- */

static LastUse *use_of(const Scheduler *scheduler, const Value *value) {
    for (const Value *aliased; (aliased = value_aliased(value));)
        value = aliased;
    return &scheduler->uses[value->id];
}

/* The time that an access must come after. */
static int ready_time(const LastUse *use, bool writes) {
    return (int)larger(use->written, writes ? use->read : 0);
}

static void note_access(LastUse *use, bool writes, int time) {
    int *last = writes ? &use->written : &use->read;
    *last = (int)larger(*last, time);
}

static LaunchMember member_of(const Scheduler *scheduler, FusionGroup *group, Arena *arena) {
    const IrProgram *program = scheduler->program;
    LaunchMember member = {group};
    KernelKey key = kernel_key_of(scheduler->scratch, group);
    for (int i = 0; i < key.values.count; i++)
        if (key.values.items[i]->stored)
            PUSH(arena, &member.tensors, program->values.items[key.values.items[i]->id]);
    return member;
}

static int member_ready_time(const Scheduler *scheduler, const LaunchMember *member) {
    int time = scheduler->barrier;
    for (int i = 0; i < member->tensors.count; i++) {
        const Value *tensor = member->tensors.items[i];
        bool writes = tensor->group == member->group;
        time = (int)larger(time, ready_time(use_of(scheduler, tensor), writes));
        if (writes && tensor->skips_after_fault)
            time = (int)larger(time, scheduler->fault.written);
    }
    return time;
}

/* ---- Scheduling --------------------------------------------------------------------------- */

static int time_of(const MultiTensorLaunch *launch) {
    return launch->members.items->group->root->id + 1;
}

/* Returns the time at which the member runs. */
static int join_launch(Scheduler *scheduler, Formula *formula, LaunchMember member) {
    Arena *arena = scheduler->program->arena;
    int ready = member_ready_time(scheduler, &member), place = formula->launches.count;
    while (place && time_of(formula->launches.items[place - 1]) > ready)
        place--;
    if (place == formula->launches.count)
        PUSH(scheduler->arena, &formula->launches, NEW(arena, MultiTensorLaunch));
    MultiTensorLaunch *launch = formula->launches.items[place];
    PUSH(arena, &launch->members, member);
    if (launch->members.count > 1)
        launch->members.items->group->launch = member.group->launch = launch;
    return time_of(launch);
}

static void schedule_kernel(Scheduler *scheduler, FusionGroup *group) {
    Formula *formula = scheduler->formulas[group->root->id];
    bool moves = formula && formula->kernels >= MIN_KERNELS;
    LaunchMember member =
        member_of(scheduler, group, moves ? scheduler->program->arena : scheduler->scratch);
    int time = moves ? join_launch(scheduler, formula, member) : group->root->id + 1;
    for (int i = 0; i < member.tensors.count; i++) {
        const Value *tensor = member.tensors.items[i];
        note_access(use_of(scheduler, tensor), tensor->group == group, time);
    }
    if (group->has_checks)
        note_access(&scheduler->fault, true, time);
    arena_free(scheduler->scratch);
}

static void schedule_value(Scheduler *scheduler, const Value *value) {
    int time = value->id + 1;
    if (is_root(value)) {
        schedule_kernel(scheduler, value->group);
    } else if (value_is_step(value) && value_class(value) == CLASS_EFFECT) {
        scheduler->barrier = time;
    } else if (value_is_step(value) || value->kind == VALUE_SECOND) {
        for (int i = 0; i < value->operand_count; i++)
            note_access(use_of(scheduler, value->operands[i]), false, time);
        note_access(use_of(scheduler, value), true, time);
    }
}

void find_multi_tensor_launches(const IrProgram *program, const DecodingLaunches *decoding) {
    Arena *arena = arena_child(program->arena);
    Scheduler scheduler = {program, arena, arena_child(arena), .by_key = {arena},
                           .by_text = {arena}};
    scheduler.formulas = NEW_ARRAY(arena, Formula *, program->values.count);
    if (find_formulas(&scheduler, decoding)) {
        scheduler.uses = NEW_ARRAY(arena, LastUse, program->values.count);
        for (int id = 0; id < program->values.count; id++)
            schedule_value(&scheduler, program->values.items[id]);
    }
    arena_free(arena);
}
