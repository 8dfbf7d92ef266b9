/* Executes statements. Each returns a Flow, which says how far it jumps. control.h explains how
 * jumps out of run-time branches become nesting. */
#include <inttypes.h>
#include <limits.h>

#include "analyzer/c/evaluate/control.h"
#include "analyzer/c/evaluate/located_types.h"
#include "analyzer/c/evaluate/numbers.h"
#include "analyzer/c/evaluate/ranks.h"

static bool is_loop(const Continuation *rest) {
    return rest->tree->kind == TREE_WHILE || rest->tree->kind == TREE_DO;
}

static Cell decide(Machine *machine, const Tree *tree, Cell value) {
    Cell truth = pin(machine, truth_of(machine, tree, value));
    for (const Assumption *known = machine->assumptions; known && truth.kind == CELL_SIZE;
         known = known->outer)
        if (known->condition == truth.size)
            return integer_cell(known->holds);
    return truth;
}

Cell evaluate_condition(Machine *machine, const Tree *tree) {
    return decide(machine, tree, evaluate(machine, tree));
}

/* ---- Blocks and declarations -------------------------------------------------------------- */

static Flow execute_block(Machine *machine, const Tree *block, int first,
                          const Continuation *outer) {
    Continuation rest = {block, outer, first};
    Flow flow = FLOW_ONWARD;
    while (!flow && rest.next < block->count)
        flow = execute(machine, block->children[rest.next++], &rest);
    return flow;
}

static Cell new_variable_length_array(Machine *machine, const Tree *tree) {
    const Variable *variable = tree->variable;
    Cell length = pin(machine, evaluate(machine, tree->children[1]));
    if (length.kind == CELL_POISON)
        return POISON;
    if (length.kind != CELL_INTEGER)
        halt(machine, CODE_RUN_TIME_VALUE, tree, "the length of `%s` is known only at run time",
             variable->name);
    int width = variable->type->element->cells;
    if (length.integer < 0 || length.integer > MAX_CELLS || length.integer * width > MAX_CELLS)
        halt(machine, CODE_UNSUPPORTED_C, tree, "an array cannot have %" PRId64 " elements",
             length.integer);
    spend(machine, tree, length.integer * width);
    const Type *type = array_type(machine, variable->type->element, (int)length.integer);
    Cell pointer = new_temporary(machine, type, type->cells);
    pointer.object->name = variable->name;
    return pointer;
}

static void declare(Machine *machine, const Tree *tree) {
    const Type *type = tree->variable->type;
    Cell pointer = address_of_variable(machine, tree->variable);
    if (tree->children[1]) {
        set_cell(machine, pointer.object, 0, new_variable_length_array(machine, tree));
        return;
    }
    Cell value = tree->children[0] ? evaluate(machine, tree->children[0]) : (Cell){CELL_UNSET};
    store(machine, tree, pointer, type, value);
    note_type(machine, LOCATED_DECLARED, &tree->variable->span, value);
}

/* ---- Branches ----------------------------------------------------------------------------- */

static Flow follow_if(Machine *machine, const Branch *branch, bool holds) {
    return execute(machine, branch->tree->children[holds ? 1 : 2], branch->rest);
}

/* A switch is a chain of branches, one for each of its labels. */
typedef struct {
    const Tree *tree;
    Cell value;
    int label; /* its place in the block */
} Dispatch;

static Flow dispatch(Machine *machine, Dispatch search, const Continuation *rest);

static Flow enter_switch(Machine *machine, const Tree *tree, int label, const Continuation *outer) {
    Continuation rest = {tree, outer};
    Flow flow = execute_block(machine, tree->children[1], label, &rest);
    return flow == FLOW_LEAVE_SWITCH ? FLOW_ONWARD : flow;
}

static Flow follow_label(Machine *machine, const Branch *branch, bool holds) {
    Dispatch search = *(const Dispatch *)branch->context;
    if (holds)
        return enter_switch(machine, search.tree, search.label, branch->rest);
    search.label++;
    return dispatch(machine, search, branch->rest);
}

static Cell compare_with_label(Machine *machine, Dispatch search, Operator operation,
                               const Tree *label) {
    const Type *type = search.tree->children[0]->type;
    Cell bound = convert(machine, label, evaluate(machine, label), label->type, type);
    return calculate(machine, label, operation, type, search.value, bound);
}

static Cell matches(Machine *machine, Dispatch search, const Tree *label) {
    const Tree *lowest = label->children[0], *highest = label->children[1];
    if (lowest == highest)
        return compare_with_label(machine, search, OPERATOR_EQUAL, lowest);
    Cell above = compare_with_label(machine, search, OPERATOR_AT_LEAST, lowest);
    Cell below = compare_with_label(machine, search, OPERATOR_AT_MOST, highest);
    return calculate(machine, label, OPERATOR_MULTIPLY, lowest->type, above, below);
}

static Flow dispatch(Machine *machine, Dispatch search, const Continuation *rest) {
    const Tree *block = search.tree->children[1];
    for (; search.label < block->count; search.label++) {
        const Tree *label = block->children[search.label];
        if (label->kind != TREE_CASE || !label->children[0])
            continue;
        Cell condition = decide(machine, label, matches(machine, search, label));
        if (!same_value(condition, integer_cell(0)))
            return follow_branch(machine,
                                 &(Branch){search.tree, condition, follow_label, &search, rest});
    }
    for (int i = 0; i < block->count; i++)
        if (block->children[i]->kind == TREE_CASE && !block->children[i]->children[0])
            return enter_switch(machine, search.tree, i, rest);
    return FLOW_ONWARD;
}

/* ---- Loops -------------------------------------------------------------------------------- */

static bool is_endless(const Tree *loop) {
    const Tree *condition = loop->children[LOOP_CONDITION];
    return !condition || (condition->kind == TREE_INTEGER && condition->integer);
}

/* False, with nothing done, if the loop's condition is known only at run time. */
static bool test_loop(Machine *machine, const Tree *loop, bool *goes_on) {
    spend(machine, loop, 1);
    *goes_on = true;
    if (is_endless(loop))
        return true;
    Checkpoint before = checkpoint_take(machine);
    Cell condition = evaluate_condition(machine, loop->children[LOOP_CONDITION]);
    if (condition.kind == CELL_INTEGER)
        *goes_on = condition.integer;
    else
        checkpoint_rewind(machine, &before);
    checkpoint_release(machine, &before);
    return condition.kind == CELL_INTEGER;
}

static Flow restart(Machine *machine, const Continuation *loop) {
    machine->restarting = loop;
    return FLOW_RESTART;
}

/* Goes on with a loop whose body has just ended with `flow`. */
static Flow repeat(Machine *machine, const Continuation *rest, Flow flow) {
    const Tree *loop = rest->tree;
    while (flow < FLOW_BREAK) {
        (void)execute(machine, loop->children[LOOP_STEP], NULL);
        bool goes_on;
        if (!test_loop(machine, loop, &goes_on))
            return rest->may_restart ? restart(machine, rest)
                                     : run_time_loop(machine, loop, rest->outer, false);
        if (!goes_on)
            return FLOW_ONWARD;
        flow = execute(machine, loop->children[LOOP_BODY], rest);
    }
    return flow == FLOW_BREAK ? FLOW_ONWARD : flow;
}

/* A loop is unrolled for as long as its condition is constant. In `for (i = 0; i < n; i++)` with
 * n >= 1, only the first test is constant. That first trip is then taken back, not peeled. */
static Flow execute_loop(Machine *machine, const Tree *loop, const Continuation *outer) {
    (void)execute(machine, loop->children[LOOP_START], NULL);
    Checkpoint start = checkpoint_take(machine);
    machine->compared_sizes = false;
    bool goes_on = true;
    bool is_decided = loop->kind == TREE_DO || test_loop(machine, loop, &goes_on);
    bool may_restart = loop->kind == TREE_DO || is_endless(loop) || machine->compared_sizes;
    if (!is_decided || !goes_on || !may_restart)
        checkpoint_release(machine, &start);
    if (!is_decided)
        return run_time_loop(machine, loop, outer, false);
    if (!goes_on)
        return FLOW_ONWARD;

    Continuation rest = {loop, outer, .may_restart = may_restart};
    Flow flow = repeat(machine, &rest, execute(machine, loop->children[LOOP_BODY], &rest));
    bool restarts = flow == FLOW_RESTART && machine->restarting == &rest;
    if (restarts)
        checkpoint_rewind(machine, &start);
    if (may_restart)
        checkpoint_release(machine, &start);
    return restarts ? run_time_loop(machine, loop, outer, true) : flow;
}

/* ---- Jumps -------------------------------------------------------------------------------- */

static const Continuation *enclosing_run_time_loop(const Continuation *rest) {
    while (rest && !rest->exits)
        rest = rest->outer;
    return rest;
}

static Flow stop_trips(Machine *machine, const Continuation *loop) {
    set_cell(machine, loop->exits->running, 0, integer_cell(0));
    return FLOW_END_TRIP;
}

Flow leave_function(Machine *machine, const Continuation *rest) {
    const Continuation *loop = enclosing_run_time_loop(rest);
    if (!loop)
        return FLOW_RETURN;
    set_cell(machine, loop->exits->returned, 0, integer_cell(1));
    return stop_trips(machine, loop);
}

static Flow execute_jump(Machine *machine, const Tree *tree, const Continuation *rest) {
    if (tree->jumps == FLOW_RETURN) {
        const Type *type = machine->frame->function->result;
        Cell value = tree->children[0] ? evaluate(machine, tree->children[0]) : POISON;
        if (tree->children[0] && type->cells)
            store(machine, tree, address_of_result(machine), type, value);
        return leave_function(machine, rest);
    }
    while (rest && !is_loop(rest))
        rest = rest->outer;
    return tree->jumps == FLOW_BREAK && rest && rest->exits ? stop_trips(machine, rest)
                                                            : tree->jumps;
}

/* Whether a jump of this kind lands in or just after the statement. */
static bool catches(const Continuation *rest, Flow flow) {
    switch (flow) {
    case FLOW_LEAVE_SWITCH: return rest->tree->kind == TREE_SWITCH;
    case FLOW_CONTINUE:
    case FLOW_BREAK: return is_loop(rest);
    case FLOW_END_TRIP: return rest->exits;
    default: return false;
    }
}

Flow advance(Machine *machine, const Continuation *rest, Flow flow, Flow target) {
    if (flow >= target)
        return flow;
    for (; rest && flow != FLOW_RESTART; rest = rest->outer) {
        bool is_last = catches(rest, target);
        if (rest->exits || (is_last && target != FLOW_BREAK))
            break;
        if (is_loop(rest)) {
            /* It could be unrolled for ever, since its exit is decided at run time. */
            bool is_run_time = is_endless(rest->tree) && flow < FLOW_BREAK;
            flow = is_run_time ? restart(machine, rest) : repeat(machine, rest, flow);
        } else if (rest->tree->kind == TREE_SWITCH) {
            flow = flow == FLOW_LEAVE_SWITCH ? FLOW_ONWARD : flow;
        } else if (!flow) {
            flow = execute_block(machine, rest->tree, rest->next, rest->outer);
        }
        if (is_last)
            break;
    }
    return flow > target ? flow : target;
}

int first_dead_variable(const Tree *statement, const Continuation *rest, Flow flow) {
    if (flow == FLOW_RETURN)
        return 0;
    if (flow) {
        while (rest && !catches(rest, flow))
            rest = rest->outer;
        statement = !rest ? NULL
                    : flow == FLOW_CONTINUE || flow == FLOW_END_TRIP
                        ? rest->tree->children[LOOP_BODY]
                        : rest->tree;
    }
    bool is_compound =
        statement && statement->kind >= TREE_BLOCK && statement->kind != TREE_DECLARE;
    return is_compound ? (int)statement->integer : INT_MAX;
}

static void evaluate_for_effect(Machine *machine, const Tree *tree) {
    Frame *frame = machine->frame;
    const Tree *outer = frame->statement;
    frame->statement = tree;
    (void)evaluate(machine, tree);
    frame->statement = outer;
}

static Flow execute_any(Machine *machine, const Tree *tree, const Continuation *rest) {
    switch (tree->kind) {
    case TREE_BLOCK: return execute_block(machine, tree, 0, rest);
    case TREE_DECLARE: declare(machine, tree); return FLOW_ONWARD;
    case TREE_IF: {
        Cell condition = evaluate_condition(machine, tree->children[0]);
        return follow_branch(machine, &(Branch){tree, condition, follow_if, .rest = rest});
    }
    case TREE_WHILE:
    case TREE_DO: return execute_loop(machine, tree, rest);
    case TREE_SWITCH:
        return dispatch(machine, (Dispatch){tree, evaluate(machine, tree->children[0])}, rest);
    case TREE_CASE: return FLOW_ONWARD;
    case TREE_JUMP: return execute_jump(machine, tree, rest);
    default: evaluate_for_effect(machine, tree); return FLOW_ONWARD;
    }
}

Flow execute(Machine *machine, const Tree *tree, const Continuation *rest) {
    if (!tree)
        return FLOW_ONWARD;
    descend_into(machine, tree);
    Flow flow = execute_any(machine, tree, rest);
    ascend(machine);
    return flow;
}
