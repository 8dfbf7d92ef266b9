/* dt_assert, and C's own assert, exit and abort. One that the evaluator can see to fail is an
 * error. One that depends on run-time values becomes an OP_ASSERT. */
#include <string.h>

#include "analyzer/c/evaluate/builtins.h"
#include "analyzer/c/evaluate/numbers.h"
#include "analyzer/c/evaluate/ranks.h"

static Cell truth_on_this_rank(const Call *call, Cell value) {
    return pin(call->machine, truth_of(call->machine, call->tree, value));
}

static Cell assert_at_run_time(Machine *machine, const Tree *tree, const Edge *condition,
                               const char *message) {
    (void)add_assertion(&machine->builder, site_at(machine, tree), condition, message);
    return POISON;
}

Cell assert_number(Machine *machine, const Tree *tree, Cell truth, const char *message) {
    const Edge *condition = scalar_edge(machine, tree, truth, DT_BOOL);
    return assert_at_run_time(machine, tree, condition, message);
}

/* On a run-time path, this is how a model guards against its inputs. */
static Cell fail_if_reached(Call *call, const char *message) {
    if (!call->machine->assumptions)
        halt(call->machine, CODE_ASSERTION_FAILED, call->tree, "%s", message);
    return assert_number(call->machine, call->tree, integer_cell(0), message);
}

static Cell assert_tensor(Call *call) {
    const Edge *condition = read_tensor(call, call->arguments[0]);
    const char *message = read_string(call, call->arguments[1]);
    if (call->failed ||
        !check_condition(&call->machine->builder, call->site, call->name, condition))
        return POISON;
    const Number *number = &condition->literal;
    if (!edge_is_literal(condition) || number->scalar)
        return assert_at_run_time(call->machine, call->tree, condition, message);

    Cell value = number->size      ? size_cell(number->size)
                 : number->is_real ? real_cell(number->real)
                                   : integer_cell(number->integer);
    Cell truth = truth_on_this_rank(call, value);
    if (truth.kind != CELL_INTEGER)
        return assert_number(call->machine, call->tree, truth, message);
    return truth.integer ? POISON : fail_if_reached(call, message);
}

static Cell assert_as_in_c(Call *call) {
    Cell truth = truth_on_this_rank(call, read_value(call, call->arguments[0]));
    const char *text = read_string(call, call->arguments[1]);
    if (call->failed)
        return POISON;
    if (truth.kind != CELL_INTEGER)
        return assert_number(call->machine, call->tree, truth, text);
    if (!truth.integer)
        halt(call->machine, CODE_ASSERTION_FAILED, call->tree, "the assertion `%s` does not hold",
             text);
    return POISON;
}

static Cell give_up(Call *call) {
    return fail_if_reached(
        call, arena_format(call->machine->arena, "the model gives up here, with `%s`", call->name));
}

static const Builtin assertions[] = {
    {"dt_assert", 2, assert_tensor},
    {"__dtypec_assert", 2, assert_as_in_c},
    {"exit", 1, give_up},
    {"abort", 0, give_up},
    {"__builtin_abort", 0, give_up},
    {"__builtin_trap", 0, give_up},
    {"__builtin_unreachable", 0, give_up},
};

const Builtin *find_assertion(const char *name) {
    for (int i = 0; i < COUNT_OF(assertions); i++)
        if (strcmp(assertions[i].name, name) == 0)
            return &assertions[i];
    return NULL;
}
