/* The functions of model.h that the checker itself carries out: see analyzer/typing/call.h.
 *
 * All that is left to do here is to turn cells into arguments, by the kind of each parameter, and
 * results back into cells. The exceptions are the two things that only the evaluator knows of:
 * sizes that mention the rank, and the conditions of the loops that it is in. */
#include <string.h>

#include "analyzer/c/evaluate/builtins.h"
#include "analyzer/c/evaluate/numbers.h"
#include "analyzer/c/evaluate/ranks.h"

typedef struct {
    Builtin builtin;
    ModelFunction function;
} OpBuiltin;

/* ---- From cells to arguments -------------------------------------------------------------- */

static TensorArgument read_operand(Call *call, Argument argument) {
    return (TensorArgument){read_optional(call, argument), spelling_of(call, argument)};
}

/* DT_NONE ends the list. */
static void read_operands(Call *call, Argument argument, OpArgument *read) {
    Arguments parts = read_array(call, argument);
    TensorArgument *items = NEW_ARRAY(call->machine->arena, TensorArgument, parts.count);
    int count = 0;
    while (count < parts.count && (items[count] = read_operand(call, parts.items[count])).edge)
        count++;
    read->tensors.count = count;
    read->tensors.items = items;
}

/* Only the first `wanted` are read, since the rest of the array may be unset. */
static Reals read_reals(Call *call, Argument argument, int64_t wanted) {
    Arguments items = read_array(call, argument);
    double *values = NEW_ARRAY(call->machine->arena, double, items.count);
    for (int i = 0; !call->failed && i < items.count && i < wanted; i++)
        values[i] = read_real(call, items.items[i]);
    return (Reals){items.count, values};
}

/* 0 unless it is a constant that an array could fill. */
static int64_t count_elements(const OpArgument *shape) {
    int64_t count = 1;
    for (int i = 0; i < shape->sizes.count; i++) {
        const Size *size = shape->sizes.items[i];
        if (!size_is_constant(size) || __builtin_mul_overflow(count, size->constant, &count))
            return 0;
    }
    return count;
}

/* The bounds of a slice may mention the rank: see apply_slice. */
static const Size *read_size_parameter(Call *call, const Parameter *parameter, Argument argument) {
    const Size *size = read_size(call, argument);
    bool is_bound =
        parameter->attribute == ATTRIBUTE_START || parameter->attribute == ATTRIBUTE_STOP;
    return is_bound ? size : pin_size(call->machine, size);
}

/* `read` is in the array of the call's arguments, where a constant's elements follow its shape. */
static void read_parameter(Call *call, const Parameter *parameter, Argument argument,
                           OpArgument *read) {
    read->is_omitted = !argument.text && call->tree->children[1]->kind == TREE_INITIALIZER;
    switch (parameter->kind) {
    case PARAMETER_TENSOR:
    case PARAMETER_INT_LITERAL: read->tensor = read_operand(call, argument); break;
    case PARAMETER_TENSORS: read_operands(call, argument, read); break;
    case PARAMETER_SHAPE:
    case PARAMETER_SIZES: read->sizes.items = read_sizes(call, argument, &read->sizes.count); break;
    case PARAMETER_LENGTH:
    case PARAMETER_SIZE: read->size = read_size_parameter(call, parameter, argument); break;
    case PARAMETER_DTYPE:
    case PARAMETER_BOOL:
    case PARAMETER_INT64:
    case PARAMETER_ITEM: read->integer = read_integer(call, argument); break;
    case PARAMETER_INT: /* an enumeration may be unsigned */
        read->integer = (int)read_integer(call, argument);
        break;
    case PARAMETER_REAL: read->real = read_real(call, argument); break;
    case PARAMETER_STRING: read->string = read_string(call, argument); break;
    case PARAMETER_INTS: read->ints = read_ints(call, argument); break;
    case PARAMETER_REALS: read->reals = read_reals(call, argument, INT64_MAX); break;
    case PARAMETER_ELEMENTS:
        read->reals = read_reals(call, argument, count_elements(read - 1));
        break;
    case PARAMETER_FILL: read->number = read_number(call, argument); break;
    }
}

/* Returns the group, if there is one. A collective's root and group are read together, as both may
 * be formulas of the rank. */
static GroupFormula *read_parameters(Call *call, const ModelFunction *function, OpArgument *read) {
    GroupFormula *group = NULL;
    int root = -1;
    for (int i = 0; i < function->parameter_count; i++) {
        const Parameter *parameter = &function->parameters[i];
        read[i] = (OpArgument){0};
        if (parameter->attribute == ATTRIBUTE_ROOT) {
            root = i;
        } else if (parameter->attribute == ATTRIBUTE_GROUP) {
            Attributes attributes = {0};
            group = read_group(call, call->arguments[i], root < 0 ? NULL : &call->arguments[root],
                               &attributes);
            read[i].ints = attributes.group;
            if (root >= 0)
                read[root].integer = attributes.root;
        } else {
            read_parameter(call, parameter, call->arguments[i], &read[i]);
        }
    }
    return group;
}

/* ---- Slices ------------------------------------------------------------------------------- */

static bool at_most_in_loop(Machine *machine, const Size *a, const Size *b) {
    return proves_at_most_given(machine->sizes, machine->loop_conditions, a, b);
}

/* The graph knows nothing of a loop's condition, which may be what keeps x[i:i+1] inside x. A
 * reshape then says what size the slice has. */
static const Edge *apply_slice_in_loop(Machine *machine, Application *application) {
    SizePool *sizes = machine->sizes;
    const Edge *edge = apply_op(&machine->builder, application);
    if (edge->poisoned || edge->wire->node->op != OP_SLICE)
        return edge;
    const Node *node = edge->wire->node;
    const Attributes *slice = &node->attributes;
    const Size *count = size_subtract(sizes, slice->stop, slice->start);
    bool is_whole =
        slice->step == 1 && size_is_constant(count) && count->constant > 0 &&
        count != node->shape.sizes[slice->axis] &&
        at_most_in_loop(machine, size_constant(sizes, 0), slice->start) &&
        at_most_in_loop(machine, slice->stop, node->operands[0]->shape.sizes[slice->axis]);
    if (size_pool_take_fault(sizes) || !is_whole)
        return edge;
    Application reshape = {application->site,
                           {OP_RESHAPE, .operand_count = 1, .shape = node->shape},
                           &edge,
                           application->texts};
    reshape.draft.shape.sizes[slice->axis] = count;
    return apply_op(&machine->builder, &reshape);
}

/* Ranks that each take their own share of a tensor behave alike, if the shares have one size. */
static Cell apply_slice(Machine *machine, Application *application) {
    Attributes *slice = &application->draft.attributes;
    if (mentions_rank(machine, slice->start) || mentions_rank(machine, slice->stop)) {
        Application trial = *application;
        BuilderMark mark = builder_mark(&machine->builder);
        const Edge *edge = apply_op(&machine->builder, &trial);
        bool is_even = !edge->poisoned;
        for (int i = 0; i < edge_shape(edge)->rank; i++)
            is_even &= !mentions_rank(machine, edge_shape(edge)->sizes[i]);
        if (is_even)
            return tensor_cell(edge);
        builder_rewind(&machine->builder, &mark);
        slice->start = pin_size(machine, slice->start);
        slice->stop = pin_size(machine, slice->stop);
    }
    return tensor_cell(machine->loop_conditions ? apply_slice_in_loop(machine, application)
                                                : apply_op(&machine->builder, application));
}

/* ---- Calls -------------------------------------------------------------------------------- */

/* Several results make a struct. */
static Cell results_of(const Call *call, const OpCall *op) {
    int count = op->function->result_count;
    if (op->failed || !count)
        return POISON;
    if (count == 1)
        return tensor_cell(op->results[0]);
    Cell record = new_temporary(call->machine, call->tree->type, count);
    for (int i = 0; i < count; i++)
        record.object->cells[i] = tensor_cell(op->results[i]);
    return record;
}

static Cell call_op(Call *call) {
    Machine *machine = call->machine;
    const ModelFunction *function = &((const OpBuiltin *)call->builtin)->function;
    OpArgument arguments[MAX_PARAMETERS];
    GroupFormula *group = read_parameters(call, function, arguments);
    OpCall op = {&machine->builder,
                 call->site,
                 call->name,
                 function,
                 arguments,
                 call->failed,
                 .may_lack_region = machine->lost_track,
                 .group = group,
                 .rank_cause = machine->rank_cause,
                 .application.varies = call->varies};
    op_call_bind(&op);
    if (function->is_op && function->op == OP_SLICE && !op.failed)
        return apply_slice(machine, &op.application);
    op_call_apply(&op);
    return results_of(call, &op);
}

/* An op with optional arguments is a macro in model.h, which calls dt_NAME_of on a struct. */
const Builtin *find_op(Arena *arena, const char *name) {
    if (strncmp(name, "dt_", strlen("dt_")) != 0)
        return NULL;
    size_t length = strlen(name += strlen("dt_"));
    if (length > strlen("_of") && strcmp(name + length - strlen("_of"), "_of") == 0)
        length -= strlen("_of");
    OpBuiltin found;
    if (!model_function_find(arena_string(arena, name, length), &found.function))
        return NULL;
    found.builtin = (Builtin){name, found.function.parameter_count, call_op};
    return arena_copy(arena, &found, sizeof found);
}
