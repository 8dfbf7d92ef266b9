/* A C loop whose condition is decided at run time. Its condition and body are evaluated for one
 * trip that stands for all. That is taken back and done again until what the loop carries is known:
 * carry.h has an example. */
#include "analyzer/c/evaluate/carry.h"
#include "analyzer/c/evaluate/control.h"
#include "analyzer/c/evaluate/numbers.h"
#include "analyzer/c/evaluate/ranks.h"
#include "analyzer/control/mismatch.h"

enum { MAX_REVISIONS = 200 };

typedef struct {
    const Tree *tree;
    Exits exits;
    Continuation rest;
    Carries carries;
    OpenLoop open;
    Cell verdict;          /* a pointer to the value of the condition */
    const Size *condition; /* the same, if it is a formula */
    bool is_poisoned;      /* poison hides the condition */
} Loop;

static Object *new_flag(Machine *machine, bool value) {
    Object *flag = new_temporary(machine, NULL, 1).object;
    flag->cells[0] = integer_cell(value);
    return flag;
}

static Flow branch_on(Machine *machine, const Loop *loop, const Object *flag,
                      Flow (*follow)(Machine *, const Branch *, bool), const Continuation *rest) {
    Cell condition = truth_of(machine, loop->tree, cell_at(flag, 0));
    return follow_branch(
        machine, &(Branch){loop->tree, condition, follow, loop, rest, .is_part_of_loop = true});
}

/* ---- The parts of a trip, none of which follows a `break` --------------------------------- */

static Cell evaluate_test(Machine *machine, const Loop *loop) {
    const Tree *condition = loop->tree->children[LOOP_CONDITION];
    if (!condition)
        return integer_cell(1);
    machine->loop_test = condition;
    machine->loop_trip = loop->carries.trip;
    Cell verdict = evaluate_condition(machine, condition);
    machine->loop_test = NULL;
    return verdict;
}

static Flow test_at_head(Machine *machine, const Branch *branch, bool is_running) {
    const Loop *loop = branch->context;
    Cell verdict = is_running ? evaluate_test(machine, loop) : integer_cell(0);
    set_cell(machine, loop->verdict.object, 0, verdict);
    return FLOW_ONWARD;
}

static Flow finish_trip(Machine *machine, const Branch *branch, bool is_running) {
    const Loop *loop = branch->context;
    if (is_running && loop->tree->kind == TREE_DO)
        set_cell(machine, loop->exits.running, 0, evaluate_test(machine, loop));
    else if (is_running)
        (void)execute(machine, loop->tree->children[LOOP_STEP], NULL);
    return FLOW_ONWARD;
}

/* A step such as `i++` is taken even after a `break`, and taken back after the loop. The counter
 * is then a formula of the trip, and can stand in a shape or a slice. */
static bool step_only_counts(const Loop *loop) {
    const Tree *step = loop->tree->children[LOOP_STEP];
    if (!step || (step->kind != TREE_POSTFIX && step->kind != TREE_ASSIGN) ||
        (step->operation != OPERATOR_ADD && step->operation != OPERATOR_SUBTRACT))
        return false;
    const Tree *amount = step->children[1];
    amount = amount->kind == TREE_CONVERT ? amount->children[0] : amount;
    return step->children[0]->kind == TREE_VARIABLE && step->type->kind == TYPE_INTEGER &&
           amount->kind == TREE_INTEGER;
}

static Flow take_back_step(Machine *machine, const Branch *branch, bool is_running) {
    const Loop *loop = branch->context;
    if (is_running)
        return FLOW_ONWARD;
    const Tree *step = loop->tree->children[LOOP_STEP], *counter = step->children[0];
    Operator inverse = step->operation == OPERATOR_ADD ? OPERATOR_SUBTRACT : OPERATOR_ADD;
    Cell value = evaluate(machine, counter);
    Type type = common_type(counter->type, step->children[1]->type);
    value = convert(machine, step, value, counter->type, &type);
    value = calculate(machine, step, inverse, &type, value, evaluate(machine, step->children[1]));
    value = convert(machine, step, value, &type, counter->type);
    store(machine, step, address_of_variable(machine, counter->variable), counter->type, value);
    return FLOW_ONWARD;
}

static Flow return_if_asked(Machine *machine, const Branch *branch, bool has_returned) {
    return has_returned ? leave_function(machine, branch->rest) : FLOW_ONWARD;
}

/* ---- Trips -------------------------------------------------------------------------------- */

/* Adds everything from the LOOP to the WHILE. */
static void follow_head(Machine *machine, Loop *loop) {
    Builder *builder = &machine->builder;
    loop->open = loop_open(builder, loop->carries.site, loop->carries.trip);

    Cell condition = cell_at(loop->exits.running, 0);
    if (loop->tree->kind != TREE_DO) {
        loop->verdict = new_temporary(machine, NULL, 1);
        (void)branch_on(machine, loop, loop->exits.running, test_at_head, NULL);
        condition = cell_at(loop->verdict.object, 0);
    }
    loop->is_poisoned = condition.kind == CELL_POISON;
    Condition test =
        condition_of(machine, loop->tree, loop->is_poisoned ? integer_cell(1) : condition);
    loop_test(builder, &loop->open, test);
    loop->condition = test.formula;
}

static void follow_body(Machine *machine, Loop *loop) {
    const Region *autocast = machine->builder.autocast;
    machine->run->findings->muted += loop->is_poisoned;
    machine->lost_track |= loop->is_poisoned;
    /* A trip begins only if no earlier one stopped the loop. */
    set_cell(machine, loop->exits.running, 0, integer_cell(1));
    set_cell(machine, loop->exits.returned, 0, integer_cell(0));
    Assumption assumption = {loop->tree, loop->condition, true, machine->loop_conditions};
    machine->loop_conditions = &assumption;
    (void)execute(machine, loop->tree->children[LOOP_BODY], &loop->rest);
    if (step_only_counts(loop))
        (void)execute(machine, loop->tree->children[LOOP_STEP], NULL);
    else if (loop->tree->kind == TREE_DO || loop->tree->children[LOOP_STEP])
        (void)branch_on(machine, loop, loop->exits.running, finish_trip, NULL);
    machine->loop_conditions = assumption.outer;
    check_autocast_at_join(&machine->builder, loop->open.site, true, machine->builder.autocast,
                           autocast);
    machine->builder.autocast = autocast;
    machine->run->findings->muted -= loop->is_poisoned;
}

static void apply_changes(Machine *machine, Changes changes) {
    for (int i = 0; i < changes.count; i++)
        set_cell(machine, changes.items[i].object, changes.items[i].offset, changes.items[i].value);
}

/* Whether the guesses held. If they did, the loop is in the graph, and memory is as after it. */
static bool try_trip(Machine *machine, Loop *loop, const Checkpoint *start) {
    int first_dead = first_dead_variable(loop->tree, &loop->rest, FLOW_END_TRIP);
    carries_enter(&loop->carries);
    Changes entry = checkpoint_undo(machine, start, first_dead);
    apply_changes(machine, entry);

    Checkpoint head = checkpoint_take(machine);
    follow_head(machine, loop);
    Changes test = checkpoint_undo(machine, &head, first_dead);
    apply_changes(machine, test);
    follow_body(machine, loop);
    Changes trip = checkpoint_undo(machine, &head, first_dead);
    checkpoint_release(machine, &head);

    (void)checkpoint_undo(machine, start, first_dead);
    int kept = 0;
    for (int i = 0; i < trip.count; i++)
        if (trip.items[i].object->born < start->born)
            trip.items[kept++] = trip.items[i];
    trip.count = kept;
    if (carries_revise(&loop->carries, trip))
        return false;

    carries_close(&loop->carries, &loop->open);
    apply_changes(machine, entry);
    apply_changes(machine, test);
    carries_leave(&loop->carries, loop->is_poisoned);
    return true;
}

Flow run_time_loop(Machine *machine, const Tree *tree, const Continuation *rest,
                   bool runs_at_least_once) {
    Loop loop = {
        .tree = tree,
        .exits = {new_flag(machine, true), new_flag(machine, false)},
        .rest = {tree, rest, .exits = &loop.exits},
        .carries = {machine, tree, site_at(machine, tree), loop_new_trip(&machine->builder),
                    runs_at_least_once, .by_cell = {machine->arena}},
    };
    if (tree->jumps == FLOW_RETURN && machine->frame->function->result->cells)
        address_of_result(machine).object->may_be_set_later = true;

    Checkpoint start = checkpoint_take(machine);
    for (int revisions = 0; !try_trip(machine, &loop, &start); revisions++) {
        spend(machine, tree, 1);
        if (revisions == MAX_REVISIONS)
            halt(machine, CODE_LIMIT_EXCEEDED, tree,
                 "what this loop carries is still changing after %d trips", MAX_REVISIONS);
        checkpoint_rewind(machine, &start);
    }
    checkpoint_release(machine, &start);

    if (step_only_counts(&loop))
        (void)branch_on(machine, &loop, loop.exits.running, take_back_step, NULL);
    return branch_on(machine, &loop, loop.exits.returned, return_if_asked, rest);
}
