/* The functions of model.h that only the evaluator carries out: settings and questions. */
#include <inttypes.h>
#include <string.h>

#include "analyzer/c/evaluate/builtins.h"
#include "analyzer/c/evaluate/numbers.h"
#include "analyzer/c/evaluate/ranks.h"

/* ---- Settings ----------------------------------------------------------------------------- */

/* NULL, after an error, if the name already means something else. */
static const Decision *decide(Call *call, Decision question) {
    Machine *machine = call->machine;
    if (call->failed)
        return NULL;
    question.tree = call->tree;
    const Decision *decision = settings_decide(machine->run->settings, &question);
    if (decisions_are_alike(decision, &question))
        return decision;
    finding_note(reject(call, CODE_CONFLICTING_NAME, "declares \"%s\" in another way than before",
                        question.name),
                 NOTE_RELATED, &(Site){&decision->tree->span}, "the earlier declaration is here");
    return NULL;
}

static Cell choose_dtype(Call *call) {
    Decision question = {DECISION_CHOICE, read_name(call, call->arguments[0])};
    for (int i = 1; i < call->count; i++) {
        int dtype = (int)read_dtype(call, call->arguments[i], true);
        bool is_new = true;
        for (int j = 0; j < question.count; j++)
            is_new &= question.values[j] != dtype;
        if (is_new)
            question.values[question.count++] = dtype;
    }
    const Decision *decision = decide(call, question);
    call->machine->builder.is_configurable = true;
    return decision ? integer_cell(decision->values[decision->taken]) : POISON;
}

static Cell choose_flag(Call *call) {
    const Decision *decision = decide(
        call, (Decision){DECISION_FLAG, read_name(call, call->arguments[0]), 2, {false, true}});
    call->machine->builder.is_configurable = true;
    return decision ? integer_cell(decision->values[decision->taken]) : POISON;
}

static Cell declare_size(Call *call, DecisionKind kind, SizeRange range) {
    Machine *machine = call->machine;
    const Decision *decision = decide(call, (Decision){kind, read_name(call, call->arguments[0])});
    if (!decision)
        return POISON;
    if (decision->is_fixed)
        return integer_cell(settings_fixed_size(decision, range));
    const Symbol *symbol = size_declare(machine->sizes, decision->name,
                                        kind == DECISION_DIM ? SYMBOL_DIM : SYMBOL_PER_RANK, range);
    if (!symbol) {
        reject(call, CODE_CONFLICTING_NAME, "gives \"%s\" bounds that its earlier ones exclude",
               decision->name);
        return POISON;
    }
    if (kind == DECISION_PER_RANK)
        map_put_string(&machine->builder.per_rank_sites, symbol->name, (void *)call->site);
    return size_cell(size_of_symbol(machine->sizes, symbol));
}

static Cell declare_dim(Call *call) {
    return declare_size(call, DECISION_DIM, (SizeRange){0, INT64_MAX});
}

static Cell declare_dim_range(Call *call) {
    SizeRange range;
    range.low = read_integer(call, call->arguments[1]);
    range.high = read_integer(call, call->arguments[2]);
    if (range.low < 0 || range.low > range.high)
        reject(call, CODE_BAD_ARGUMENT, "needs 0 <= low <= high, but has %" PRId64 " and %" PRId64,
               range.low, range.high);
    return declare_size(call, DECISION_DIM, range);
}

static Cell make_name(Call *call) {
    const char *name = format_arguments(call, 0);
    return name ? new_string(call->machine, name, (int)strlen(name) + 1) : POISON;
}

/* ---- Ranks -------------------------------------------------------------------------------- */

static Cell ask_world_size(Call *call) {
    Run *run = call->machine->run;
    run->graph->world_size = run->world_size;
    return integer_cell(run->world_size);
}

static Cell ask_rank(Call *call) {
    (void)ask_world_size(call);
    return rank_value(call->machine, call->site);
}

static Cell declare_per_rank(Call *call) {
    (void)ask_world_size(call);
    return declare_size(call, DECISION_PER_RANK, (SizeRange){0, INT64_MAX});
}

/* ---- Questions ---------------------------------------------------------------------------- */

static Cell ask_is_none(Call *call) {
    return integer_cell(!read_optional(call, call->arguments[0]));
}

static Cell ask_dtype(Call *call) {
    return integer_cell(
        settled_dtype(&call->machine->builder, read_tensor(call, call->arguments[0])));
}

static Cell ask_shape(Call *call) {
    const Shape *shape = edge_shape(read_tensor(call, call->arguments[0]));
    Cell sizes = new_temporary(call->machine, NULL, shape->rank);
    for (int i = 0; i < shape->rank; i++)
        sizes.object->cells[i] = size_cell(shape->sizes[i]);
    return sizes;
}

static Cell ask_rank_of_tensor(Call *call) {
    return integer_cell(edge_shape(read_tensor(call, call->arguments[0]))->rank);
}

static Cell ask_size(Call *call) {
    const Edge *edge = read_tensor(call, call->arguments[0]);
    const Shape *shape = edge_shape(edge);
    int64_t axis = read_integer(call, call->arguments[1]);
    if (axis >= -shape->rank && axis < shape->rank)
        return size_cell(shape->sizes[axis < 0 ? axis + shape->rank : axis]);
    reject(call, CODE_SHAPE_MISMATCH, "finds no axis %" PRId64 " in %s", axis,
           edge_type(call->machine->arena, edge));
    return POISON;
}

static Cell make_ints(Call *call) {
    Arguments items = read_array(call, call->arguments[0]);
    int64_t count = read_integer(call, call->arguments[1]);
    if (count < 0 || count > items.count)
        reject(call, CODE_BAD_ARGUMENT, "cannot take %" PRId64 " items from an array of %d", count,
               items.count);
    Cell copy = new_temporary(call->machine, NULL, call->failed ? 0 : (int)count);
    for (int i = 0; i < copy.end; i++)
        copy.object->cells[i] = read_value(call, items.items[i]);
    return copy;
}

static Cell ask_lowest(Call *call) {
    return real_cell(dtype_traits(read_dtype(call, call->arguments[0], false))->lowest);
}

static Cell ask_highest(Call *call) {
    return real_cell(dtype_traits(read_dtype(call, call->arguments[0], false))->highest);
}

static Cell ask_when(Call *call) {
    const Edge *edge = read_tensor(call, call->arguments[0]);
    if (edge_is_literal(edge) && !edge->literal.scalar && !edge->literal.size) {
        Cell truth = integer_cell(edge->literal.is_real ? edge->literal.real != 0
                                                        : edge->literal.integer != 0);
        truth.rank = edge->literal.varies;
        return truth;
    }
    edge = call->failed ? &poisoned_edge : edge;
    /* After an error it is still a run-time condition, so that both paths are checked. */
    call->failed = false;
    Builder *builder = &call->machine->builder;
    return scalar_cell(condition_from_tensor(builder, call->site, call->name, edge).predicate);
}

static const Builtin questions[] = {
    {"dt_choice", 2, choose_dtype},
    {"dt_flag", 1, choose_flag},
    {"dt_dim", 1, declare_dim},
    {"dt_dim_range", 3, declare_dim_range},
    {"dt_name", 1, make_name},
    {"dt_rank", 0, ask_rank},
    {"dt_world_size", 0, ask_world_size},
    {"dt_per_rank", 1, declare_per_rank},
    {"dt_is_none", 1, ask_is_none},
    {"dt_dtype_of", 1, ask_dtype},
    {"dt_shape_of", 1, ask_shape},
    {"dt_ndim", 1, ask_rank_of_tensor},
    {"dt_size", 2, ask_size},
    {"dt_ints_of", 2, make_ints},
    {"dt_lowest", 1, ask_lowest},
    {"dt_highest", 1, ask_highest},
    {"dt_when", 1, ask_when},
};

const Builtin *find_question(const char *name) {
    for (int i = 0; i < COUNT_OF(questions); i++)
        if (strcmp(questions[i].name, name) == 0)
            return &questions[i];
    return NULL;
}
