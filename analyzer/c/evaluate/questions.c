/* The functions of model.h that add no op: settings, literals, questions, labels and regions. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyzer/c/evaluate/builtins.h"
#include "analyzer/c/evaluate/numbers.h"
#include "analyzer/c/evaluate/ranks.h"
#include "analyzer/typing/lineage.h"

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

/* ---- Literals and questions --------------------------------------------------------------- */

static Cell make_literal(Call *call, DType dtype) {
    Number number = read_number(call, call->arguments[0]);
    return tensor_cell(builder_literal(&call->machine->builder, call->site, dtype, number));
}

static Cell make_float(Call *call) {
    return make_literal(call, DT_F64);
}

static Cell make_int(Call *call) {
    return make_literal(call, DT_I64);
}

static Cell make_bool(Call *call) {
    return make_literal(call, DT_BOOL);
}

static Cell ask_is_none(Call *call) {
    return integer_cell(!read_optional(call, call->arguments[0]));
}

static DType own_dtype(const Call *call, const Edge *edge) {
    return edge->wire ? edge->dtype
                      : rules_literal_dtype(call->machine->builder.rules, edge->dtype);
}

static Cell ask_dtype(Call *call) {
    return integer_cell(own_dtype(call, read_tensor(call, call->arguments[0])));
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

static Cell expect_dtype(Call *call) {
    const Edge *edge = read_tensor(call, call->arguments[0]);
    DType wanted = read_dtype(call, call->arguments[1], false), found = own_dtype(call, edge);
    if (call->failed || found == wanted)
        return tensor_cell(edge);
    Finding *finding = reject(call, CODE_UNEXPECTED_DTYPE, "wants %s, but finds %s",
                              dtype_name(wanted), dtype_name(found));
    label_argument(finding, call->arguments[0], dtype_name(found));
    explain_dtypes(&call->machine->builder, finding, &edge, 1);
    return POISON;
}

static Cell assume_range(Call *call) {
    Edge *edge = builder_alias(&call->machine->builder, read_tensor(call, call->arguments[0]));
    double low = read_real(call, call->arguments[1]), high = read_real(call, call->arguments[2]);
    if (!(low <= high))
        reject(call, CODE_BAD_ARGUMENT, "needs low <= high, but has %g and %g", low, high);
    bool is_whole = !dtype_is_float(edge->dtype) && !dtype_is_complex(edge->dtype);
    edge->range = range_between(is_whole ? ceil(low) : low, is_whole ? floor(high) : high, is_whole,
                                call->site);
    if (low == -INFINITY && high == INFINITY)
        edge->range = range_of_dtype(edge->dtype, NULL);
    edge->viewed = NULL;
    return tensor_cell(edge);
}

static Cell ask_when(Call *call) {
    Machine *machine = call->machine;
    Builder *builder = &machine->builder;
    const Edge *edge = read_tensor(call, call->arguments[0]);
    if (edge_is_literal(edge) && !edge->literal.scalar && !edge->literal.size) {
        Cell truth = integer_cell(edge->literal.is_real ? edge->literal.real != 0
                                                        : edge->literal.integer != 0);
        truth.rank = edge->literal.varies;
        return truth;
    }
    if (!call->failed && edge->dtype != DT_BOOL && builder->rules == DT_STRICT)
        explain_dtypes(builder,
                       reject(call, CODE_INDEX_DTYPE,
                              "needs its condition to be bool, but it is %s",
                              dtype_name(edge->dtype)),
                       &edge, 1);
    const Edge *truth = call->failed ? NULL : builder_convert(builder, call->site, edge, DT_BOOL);
    if (truth && edge_shape(truth)->rank) {
        Node draft = {OP_RESHAPE, DT_BOOL, .operand_count = 1, .implicit = true};
        truth = builder_try(builder, call->site, &draft, &truth, NULL);
        if (!truth)
            reject(call, CODE_SHAPE_MISMATCH, "needs a condition of one element, not %s",
                   edge_type(machine->arena, edge));
    }
    /* Whatever went wrong, it is still the run that decides, and both paths can be checked. */
    call->failed = false;
    return scalar_cell(truth ? truth : scalar_edge(machine, call->tree, integer_cell(1), DT_BOOL));
}

/* ---- Regions ------------------------------------------------------------------------------ */

static Cell begin_region(Call *call, const Region **innermost, DType dtype, const char *path) {
    Region region = {call->site, dtype, path, *innermost};
    *innermost = arena_copy(call->machine->arena, &region, sizeof region);
    return POISON;
}

static Cell end_region(Call *call, const Region **innermost) {
    if (*innermost)
        *innermost = (*innermost)->outer;
    else if (!call->machine->lost_track)
        reject(call, CODE_BAD_ARGUMENT, "has no region to end");
    return POISON;
}

static Cell begin_scope(Call *call) {
    Builder *builder = &call->machine->builder;
    const char *name = read_string(call, call->arguments[0]);
    const char *outer = builder->scope ? builder->scope->path : "";
    const char *path =
        arena_format(builder->graph->arena, "%s%s%s", outer, *outer ? "." : "", name);
    return begin_region(call, &builder->scope, DT_NO_DTYPE, path);
}

static Cell end_scope(Call *call) {
    return end_region(call, &call->machine->builder.scope);
}

static Cell begin_autocast(Call *call) {
    Builder *builder = &call->machine->builder;
    DType dtype = read_dtype(call, call->arguments[0], true);
    if (dtype && !rules_are_torch(builder->rules))
        reject(call, CODE_BAD_ARGUMENT, "means nothing under %s: only DT_TORCH has autocast",
               rules_enumerator(builder->rules));
    else if (dtype && dtype != DT_F16 && dtype != DT_BF16 && dtype != DT_F32)
        reject(call, CODE_BAD_ARGUMENT, "takes f16, bf16, f32 or DT_NO_DTYPE, not %s",
               dtype_name(dtype));
    return begin_region(call, &builder->autocast, call->failed ? DT_NO_DTYPE : dtype, NULL);
}

static Cell end_autocast(Call *call) {
    return end_region(call, &call->machine->builder.autocast);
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
    {"dt_float", 1, make_float},
    {"dt_int", 1, make_int},
    {"dt_bool", 1, make_bool},
    {"dt_is_none", 1, ask_is_none},
    {"dt_dtype_of", 1, ask_dtype},
    {"dt_shape_of", 1, ask_shape},
    {"dt_ndim", 1, ask_rank_of_tensor},
    {"dt_size", 2, ask_size},
    {"dt_ints_of", 2, make_ints},
    {"dt_lowest", 1, ask_lowest},
    {"dt_highest", 1, ask_highest},
    {"dt_expect", 2, expect_dtype},
    {"dt_assume_range", 3, assume_range},
    {"dt_when", 1, ask_when},
    {"dt_scope_begin", 1, begin_scope},
    {"dt_scope_end", 0, end_scope},
    {"dt_autocast_begin", 1, begin_autocast},
    {"dt_autocast_end", 0, end_autocast},
};

const Builtin *find_question(const char *name) {
    for (int i = 0; i < COUNT_OF(questions); i++)
        if (strcmp(questions[i].name, name) == 0)
            return &questions[i];
    return NULL;
}
