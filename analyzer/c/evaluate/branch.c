/* Follows both paths of a run-time branch. */
#include "analyzer/c/evaluate/control.h"
#include "analyzer/c/evaluate/ranks.h"
#include "analyzer/control/mismatch.h"

static bool is_loop(const Tree *tree) {
    return tree->kind == TREE_WHILE || tree->kind == TREE_DO;
}

static Flow follow_path(Machine *machine, const Branch *branch, bool holds, Flow target) {
    const Size *condition = branch->condition.kind == CELL_SIZE ? branch->condition.size : NULL;
    Assumption assumption = {branch->tree, condition, holds, machine->assumptions};
    machine->assumptions = &assumption;
    descend_into(machine, branch->tree);
    Flow flow = advance(machine, branch->rest, branch->follow(machine, branch, holds), target);
    ascend(machine);
    machine->assumptions = assumption.outer;
    return flow;
}

/* Gives how far the two paths went. If that is not as far as `target` says, the second went
 * farther than the first, nothing has been joined, and `target` is what to try next. */
static Flow try_paths(Machine *machine, const Branch *branch, const Checkpoint *start,
                      Flow *target) {
    Builder *builder = &machine->builder;
    Cell condition = branch->condition.kind == CELL_POISON ? integer_cell(1) : branch->condition;
    OpenBranch open = branch_open(builder, site_at(machine, branch->tree),
                                  condition_of(machine, branch->tree, condition));
    Flow flow = *target = follow_path(machine, branch, true, *target);
    if (flow == FLOW_RESTART)
        return flow;
    int first_dead =
        first_dead_variable(branch->is_part_of_loop ? NULL : branch->tree, branch->rest, flow);
    Changes paths[2] = {checkpoint_undo(machine, start, first_dead)};
    const Region *autocast = builder->autocast;
    builder->autocast = start->builder.autocast;
    builder->scope = start->builder.scope;

    branch_else(builder, &open);
    *target = follow_path(machine, branch, false, flow);
    if (*target != flow)
        return *target == FLOW_RESTART ? FLOW_RESTART : flow;
    paths[1] = checkpoint_undo(machine, start, first_dead);
    if (flow != FLOW_RETURN || machine->frame->call)
        check_autocast_at_join(builder, open.site, is_loop(branch->tree), autocast,
                               builder->autocast);
    join_paths(machine, branch, &open, paths);
    return flow;
}

Flow follow_branch(Machine *machine, const Branch *branch) {
    if (branch->condition.kind == CELL_INTEGER)
        return branch->follow(machine, branch, branch->condition.integer);
    /* Poison hides which path is the real one, so what is found on either may be false. */
    bool is_poisoned = branch->condition.kind == CELL_POISON;
    machine->run->findings->muted += is_poisoned;
    machine->lost_track |= is_poisoned;

    Checkpoint start = checkpoint_take(machine);
    Flow target = FLOW_ONWARD, flow;
    while ((flow = try_paths(machine, branch, &start, &target)) != target) {
        spend(machine, branch->tree, 1);
        checkpoint_rewind(machine, &start);
    }
    checkpoint_release(machine, &start);
    machine->run->findings->muted -= is_poisoned;
    if (is_poisoned) {
        machine->used_conflicts.count = start.used_conflicts;
        machine->builder.sinks.count = start.builder.sinks;
    }
    return flow;
}
