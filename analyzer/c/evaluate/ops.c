/* The functions of model.h that stand for an op of the graph.
 *
 * An op's signature has a letter for each parameter, or for each field of its `_args` struct:
 *
 *     t tensor      o optional tensor   l list of tensors   n name       d dtype    D optional
 * dtype s shape       c count, as a shape f fill value        v values     a axis     A one of
 * `axes` x axes        k keep              K k of a topk       e eps        g groups   r reduction
 *     S stride      P padding           L dilation          W window     G group    R root
 *     C causal      Z scale             I ignored class     [ start      ] stop     : step
 *     < before      > after
 *
 * An op that is not listed takes only tensors. */
#include <string.h>

#include "analyzer/c/evaluate/builtins.h"
#include "analyzer/c/evaluate/numbers.h"
#include "analyzer/c/evaluate/ranks.h"
#include "analyzer/typing/interface.h"
#include "analyzer/typing/weights.h"

// clang-format off
static const char *const signatures[OP_COUNT] = {
    [OP_INPUT] = "nds",  [OP_PARAM] = "nds",    [OP_STATE] = "nds",  [OP_OPAQUE] = "nlds",
    [OP_FULL] = "dsf",   [OP_CONSTANT] = "dsv", [OP_ARANGE] = "dc",  [OP_RANDN] = "ds",
    [OP_OUTPUT] = "nt",  [OP_SET_STATE] = "nt",
    [OP_CAST] = "td",    [OP_BITCAST] = "td",   [OP_CLAMP] = "too",

    [OP_SUM] = "txk",    [OP_MEAN] = "txk",     [OP_MAX] = "txk",    [OP_MIN] = "txk",
    [OP_ANY] = "txk",    [OP_ALL] = "txk",      [OP_NORM] = "txk",   [OP_ARGMAX] = "tak",
    [OP_CUMSUM] = "ta",  [OP_TOPK] = "tKa",     [OP_SOFTMAX] = "ta", [OP_LOG_SOFTMAX] = "ta",
    [OP_LAYER_NORM] = "tooe",  [OP_RMS_NORM] = "toe",
    [OP_GROUP_NORM] = "tgooe", [OP_BATCH_NORM] = "tttooe",

    [OP_LINEAR] = "tto", [OP_MATMUL] = "ttD",   [OP_CONV] = "ttoSPLg",
    [OP_POOL] = "trWSP", [OP_ATTENTION] = "tttoCZ",
    [OP_CROSS_ENTROPY] = "ttrI", [OP_MSE_LOSS] = "ttrI", [OP_BINARY_CROSS_ENTROPY] = "ttrI",

    [OP_RESHAPE] = "ts", [OP_EXPAND] = "ts",    [OP_PERMUTE] = "tx", [OP_TRANSPOSE] = "tAA",
    [OP_CONCAT] = "la",  [OP_PAD] = "ta<>f",    [OP_SLICE] = "ta[]:",
    [OP_INDEX_SELECT] = "tat", [OP_GATHER] = "tat",     [OP_SCATTER] = "tatt",
    [OP_SCATTER_ADD] = "tatt", [OP_INDEX_ADD] = "tatt", [OP_UPDATE_SLICE] = "tatt",

    [OP_ALL_REDUCE] = "trG",     [OP_ALL_GATHER] = "trG", [OP_BROADCAST] = "tRG",
    [OP_REDUCE_SCATTER] = "trG", [OP_ALL_TO_ALL] = "trG",
};
// clang-format on

typedef struct {
    Builtin builtin;
    Op op;
    const char *signature;
} OpFunction;

typedef struct {
    Call *call;
    Application application;
    ARRAY(const Edge *) operands;
    ARRAY(const Spelling *) texts;
    int64_t axes[2];
    const Argument *root; /* waits for the group */
    GroupFormula *group;
} Reading;

/* ---- Arguments ---------------------------------------------------------------------------- */

static void add_operand(Reading *reading, const Edge *edge, Argument argument) {
    Arena *arena = reading->call->machine->arena;
    PUSH(arena, &reading->operands, edge);
    PUSH(arena, &reading->texts, spelling_of(reading->call, argument));
}

static void read_list(Reading *reading, Argument argument) {
    Arguments parts = read_array(reading->call, argument);
    for (int i = 0; i < parts.count; i++) {
        const Edge *edge = read_optional(reading->call, parts.items[i]);
        if (!edge)
            break;
        add_operand(reading, edge, parts.items[i]);
    }
    if (!reading->operands.count && reading->application.draft.op == OP_CONCAT)
        reject(reading->call, CODE_BAD_ARGUMENT, "needs at least one tensor");
}

static const double *read_values(Call *call, Argument argument, const Shape *shape) {
    Arguments items = read_array(call, argument);
    const Size *count = shape_count(call->machine->sizes, shape);
    if (!size_is_constant(count))
        reject(call, CODE_RUN_TIME_VALUE, "needs a constant shape");
    else if (size_pool_take_fault(call->machine->sizes) || count->constant < 0 ||
             count->constant > items.count)
        reject(call, CODE_BAD_ARGUMENT, "has %d values, which do not fill its shape", items.count);
    double *values = NEW_ARRAY(call->machine->arena, double, items.count);
    for (int i = 0; !call->failed && i < count->constant; i++)
        values[i] = read_real(call, items.items[i]);
    return values;
}

static const Size *read_ignored_class(Call *call, Argument argument, Op op) {
    const Edge *edge = read_optional(call, argument);
    if (!edge || edge->poisoned)
        return NULL;
    if (op != OP_CROSS_ENTROPY)
        reject(call, CODE_BAD_ARGUMENT, "has no class to ignore");
    else if (edge->wire || edge->dtype != DT_I64 || edge->literal.scalar)
        reject(call, CODE_BAD_ARGUMENT, "needs its `ignore` to be a dt_int");
    return edge->literal.size ? edge->literal.size
                              : size_constant(call->machine->sizes, edge->literal.integer);
}

static const Size *read_pinned_size(Call *call, Argument argument) {
    return pin_size(call->machine, read_size(call, argument));
}

static const Size *read_stop(Call *call, Argument argument) {
    const Tree *whole = call->tree->children[1];
    if (!argument.text && whole->kind == TREE_INITIALIZER)
        finding_fix(reject(call, CODE_BAD_ARGUMENT, "has no `stop`"),
                    "to slice to the end, write DT_END");
    return read_size(call, argument);
}

static void read_attribute(Reading *reading, char letter, Argument argument) {
    Call *call = reading->call;
    Node *draft = &reading->application.draft;
    Attributes *attributes = &draft->attributes;
    switch (letter) {
    case 'n': attributes->name = read_name(call, argument); break;
    case 'a': attributes->axis = (int)read_integer(call, argument); break;
    case 'x': attributes->axes = read_ints(call, argument); break;
    case 'k': attributes->keep = read_integer(call, argument); break;
    case 'K': attributes->value = read_pinned_size(call, argument); break;
    case 'e': attributes->eps = read_real(call, argument); break;
    case 'g': attributes->groups = (int)read_integer(call, argument); break;
    case 'r': attributes->reduction = (dt_reduction)read_integer(call, argument); break;
    case 'S': attributes->stride = read_ints(call, argument); break;
    case 'P': attributes->padding = read_ints(call, argument); break;
    case 'L': attributes->dilation = read_ints(call, argument); break;
    case 'W': attributes->window = read_ints(call, argument); break;
    case 'R': reading->root = arena_copy(call->machine->arena, &argument, sizeof argument); break;
    case 'G': reading->group = read_group(call, argument, reading->root, attributes); break;
    case 'C': attributes->causal = read_integer(call, argument); break;
    case 'Z': attributes->scale = read_real(call, argument); break;
    case 'I': attributes->value = read_ignored_class(call, argument, draft->op); break;
    case '[': attributes->start = read_size(call, argument); break;
    case ']': attributes->stop = read_stop(call, argument); break;
    case ':': attributes->step = read_integer(call, argument); break;
    case '<': attributes->before = read_pinned_size(call, argument); break;
    case '>': attributes->after = read_pinned_size(call, argument); break;
    default:
        reading->axes[attributes->axes.count++] = read_integer(call, argument);
        attributes->axes.items = reading->axes;
    }
}

static void read_parameter(Reading *reading, char letter, Argument argument) {
    Call *call = reading->call;
    Application *application = &reading->application;
    switch (letter) {
    case 't': add_operand(reading, read_tensor(call, argument), argument); break;
    case 'o': add_operand(reading, read_optional(call, argument), argument); break;
    case 'l': read_list(reading, argument); break;
    case 'd':
    case 'D': application->requested = read_dtype(call, argument, letter == 'D'); break;
    case 's': application->draft.shape = read_shape(call, argument); break;
    case 'c': application->draft.shape = (Shape){1, {read_pinned_size(call, argument)}}; break;
    case 'f': application->fill = read_number(call, argument); break;
    case 'v': application->values = read_values(call, argument, &application->draft.shape); break;
    default: read_attribute(reading, letter, argument);
    }
}

/* ---- Ops that need more than apply_op ------------------------------------------------------ */

static Cell declare_tensor(Call *call, Application *application) {
    Machine *machine = call->machine;
    const Run *run = machine->run;
    if (application->draft.op == OP_PARAM) {
        Attributes *attributes = &application->draft.attributes;
        attributes->name =
            weights_stored_name(machine->arena, run->options->weights_prefix, attributes->name);
        if (!application->requested) {
            if (!weights_look_up(&machine->builder, run->weights, application))
                return POISON;
        } else if (run->weights) {
            weights_verify(&machine->builder, run->weights, application);
        }
    }
    return tensor_cell(interface_declare(&machine->builder, application));
}

static Cell declare_weight(Call *call) {
    Application application = {call->site, {OP_PARAM}};
    application.draft.attributes.name = read_name(call, call->arguments[0]);
    return call->failed ? POISON : declare_tensor(call, &application);
}

static Cell write_tensor(Machine *machine, const Application *application) {
    const Node *draft = &application->draft;
    for (int i = 0; i < draft->operand_count; i++)
        interface_write(&machine->builder,
                        (Sink){draft->op, draft->attributes.name, application->operands[i],
                               application->site, application->texts[i]});
    return POISON;
}

/* The function returns a struct, with a member for each result. */
static Cell apply_for_results(Call *call, Application *application) {
    Machine *machine = call->machine;
    if (apply_op(&machine->builder, application)->poisoned)
        return POISON;
    int count = op_result_count(application->draft.op);
    Cell record = new_temporary(machine, call->tree->type, count);
    for (int i = 0; i < count; i++)
        record.object->cells[i] = tensor_cell(application->results[i]);
    return record;
}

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

static Cell call_collective(Call *call, Application *application, GroupFormula *group) {
    Machine *machine = call->machine;
    if (call->failed) {
        machine->run->trace->incomplete = true;
        return POISON;
    }
    return tensor_cell(
        apply_collective(&machine->builder, application, group, machine->rank_cause));
}

static Cell call_op(Call *call) {
    Machine *machine = call->machine;
    const OpFunction *function = (const OpFunction *)call->builtin;
    Op op = function->op;
    Reading reading = {call, {call->site, {op}}};
    for (int i = 0; function->signature[i]; i++)
        read_parameter(&reading, function->signature[i], call->arguments[i]);
    Application *application = &reading.application;
    application->draft.operand_count = reading.operands.count;
    application->operands = reading.operands.items;
    application->texts = reading.texts.items;
    application->varies = call->varies;
    if (op == OP_PAD && (application->fill.size || application->fill.scalar))
        reject(call, CODE_RUN_TIME_VALUE, "needs a constant value to pad with");

    if (op_traits(op)->family == FAMILY_COLLECTIVE)
        return call_collective(call, application, reading.group);
    if (call->failed)
        return POISON;
    if (op_result_count(op) > 1)
        return apply_for_results(call, application);
    switch (op) {
    case OP_INPUT:
    case OP_PARAM:
    case OP_STATE: return declare_tensor(call, application);
    case OP_OUTPUT:
    case OP_SET_STATE: return write_tensor(machine, application);
    case OP_SLICE: return apply_slice(machine, application);
    default: return tensor_cell(apply_op(&machine->builder, application));
    }
}

const Builtin *find_op(Arena *arena, const char *name) {
    static const Builtin weight = {"dt_weight", 1, declare_weight};
    static const char tensors[] = "ttt";
    if (strcmp(name, weight.name) == 0)
        return &weight;
    if (strncmp(name, "dt_", strlen("dt_")) != 0)
        return NULL;
    size_t length = strlen(name += strlen("dt_"));
    if (length > strlen("_of") && strcmp(name + length - strlen("_of"), "_of") == 0)
        length -= strlen("_of");
    Op op;
    if (!op_find(arena_string(arena, name, length), &op) || op == OP_SIZE ||
        op == OP_TOPK_INDICES || op_traits(op)->family == FAMILY_CONTROL)
        return NULL;
    const char *signature =
        signatures[op] ? signatures[op] : tensors + strlen(tensors) - op_required_operands(op);
    OpFunction function = {{name, (int)strlen(signature), call_op}, op, signature};
    return arena_copy(arena, &function, sizeof function);
}
