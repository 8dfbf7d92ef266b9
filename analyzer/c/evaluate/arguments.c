#include "analyzer/c/evaluate/arguments.h"

#include <limits.h>

#include "analyzer/c/evaluate/bytes.h"
#include "analyzer/c/evaluate/layout.h"
#include "analyzer/c/evaluate/numbers.h"
#include "analyzer/c/evaluate/ranks.h"

static OpCall as_op_call(const Call *call) {
    return (OpCall){&call->machine->builder, call->site, call->name, .failed = call->failed};
}

Finding *reject(Call *call, Code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vformat(call->machine->arena, format, arguments);
    va_end(arguments);
    OpCall op = as_op_call(call);
    call->failed = true;
    return op_call_reject(&op, code, "%s", message);
}

/* Makes the checker's own checks of an argument, as for an op's parameter of this kind. */
static void check(Call *call, Parameter parameter, OpArgument argument) {
    OpCall op = as_op_call(call);
    op_call_check(&op, &parameter, &argument);
    call->failed = op.failed;
}

void misdeclared(Call *call) {
    halt(call->machine, CODE_UNSUPPORTED_C, call->tree,
         "`%s` is not called as its own header declares it", call->name);
}

const Tree *entry_at(const Tree *literal, int offset) {
    while (literal && literal->kind == TREE_CONVERT)
        literal = literal->children[0];
    if (!literal || literal->kind != TREE_INITIALIZER)
        return NULL;
    if (offset < literal->count && literal->children[offset]->integer == offset)
        return literal->children[offset]->children[0];
    enum { MAX_FIELDS = 16 }; /* in a longer list, the search would cost too much */
    for (int i = 0; i < literal->count && i < MAX_FIELDS; i++)
        if (literal->children[i]->integer == offset)
            return literal->children[i]->children[0];
    return NULL;
}

/* Whether the argument's span is its own text. What a macro expands to has the span of the whole
 * invocation, which is then the call's span too. */
static bool is_verbatim(const Tree *argument, const Span *call) {
    return argument && argument->span.path && argument->span.path == call->path &&
           call->begin < argument->span.begin && argument->span.begin < argument->span.end &&
           (argument->span.end < call->end || call->end == call->begin);
}

static bool is_pure(const Tree *tree) {
    if (tree->kind == TREE_CALL || tree->kind == TREE_ASSIGN || tree->kind == TREE_POSTFIX)
        return false;
    for (int i = 0; i < tree->count; i++)
        if (tree->children[i] && !is_pure(tree->children[i]))
            return false;
    return true;
}

const Spelling *spelling_of(const Call *call, Argument argument) {
    if (!is_verbatim(argument.text, &call->tree->span))
        return NULL;
    const Span *span = &argument.text->span;
    const Source *source = source_containing(call->machine->run->program->sources, span);
    Spelling spelling = {span, source ? source->text + span->begin : NULL, span->end - span->begin,
                         is_pure(argument.text)};
    return arena_copy(call->machine->arena, &spelling, sizeof spelling);
}

void label_argument(Finding *finding, Argument argument, const char *text) {
    if (is_verbatim(argument.text, finding->site->span))
        finding_label(finding, &(Spelling){&argument.text->span}, text);
}

Cell read_value(Call *call, Argument argument) {
    const Tree *tree = is_verbatim(argument.text, &call->tree->span) ? argument.text : call->tree;
    Cell value = use(call->machine, tree, argument.value);
    call->failed |= value.kind == CELL_POISON;
    return value;
}

const Edge *read_optional(Call *call, Argument argument) {
    Cell value = read_value(call, argument);
    if (value.kind == CELL_TENSOR)
        return value.edge;
    if (is_null(value))
        return NULL;
    if (value.kind != CELL_POISON)
        reject(call, CODE_BAD_ARGUMENT, "was given a tensor that no op has made");
    return &poisoned_edge;
}

const Edge *read_tensor(Call *call, Argument argument) {
    const Edge *edge = read_optional(call, argument);
    if (!edge)
        check(call, (Parameter){.kind = PARAMETER_TENSOR},
              (OpArgument){.tensor.spelling = spelling_of(call, argument)});
    return edge ? edge : &poisoned_edge;
}

static Cell read_any_number(Call *call, Argument argument) {
    Cell value = read_value(call, argument);
    if (value.kind != CELL_POISON && !is_number(value))
        misdeclared(call);
    return is_number(value) ? value : integer_cell(0);
}

Number read_number(Call *call, Argument argument) {
    return number_of(call->machine, read_any_number(call, argument));
}

static void reject_run_time_value(Call *call, Argument argument, Cell value, const char *wanted) {
    const char *what =
        value.kind == CELL_SIZE ? size_string(call->machine->arena, value.size) : "this number";
    label_argument(reject(call, CODE_RUN_TIME_VALUE, "needs %s, but %s is known only at run time",
                          wanted, what),
                   argument, "");
}

const Size *read_size(Call *call, Argument argument) {
    Cell value = read_any_number(call, argument);
    const Size *size = size_of_cell(call->machine, value);
    if (!call->varies)
        call->varies = number_of(call->machine, value).varies;
    if (!size)
        reject_run_time_value(call, argument, value, "a constant or a formula of dt_dim sizes");
    return size ? size : size_constant(call->machine->sizes, 0);
}

static Cell read_constant(Call *call, Argument argument) {
    Cell value = pin(call->machine, read_any_number(call, argument));
    if (value.kind == CELL_INTEGER || value.kind == CELL_REAL)
        return value;
    reject_run_time_value(call, argument, value, "a constant");
    return integer_cell(0);
}

int64_t read_integer(Call *call, Argument argument) {
    Cell value = read_constant(call, argument);
    if (value.kind == CELL_REAL)
        reject(call, CODE_BAD_ARGUMENT, "needs an integer, not %g", value.real);
    return value.kind == CELL_INTEGER ? value.integer : 0;
}

double read_real(Call *call, Argument argument) {
    Cell value = read_constant(call, argument);
    return value.kind == CELL_REAL ? value.real : (double)value.integer;
}

DType read_dtype(Call *call, Argument argument, bool may_be_none) {
    int64_t value = read_integer(call, argument);
    check(call, (Parameter){.kind = PARAMETER_DTYPE, .optional = may_be_none},
          (OpArgument){.integer = value});
    return call->failed ? DT_F32 : (DType)value;
}

const char *read_string(Call *call, Argument argument) {
    return read_string_up_to(call, argument, INT_MAX);
}

const char *read_string_up_to(Call *call, Argument argument, int most) {
    Cell value = read_value(call, argument);
    if (value.kind != CELL_POISON && !points_to_data(value))
        reject(call, CODE_BAD_ARGUMENT, "needs a string, not %s", is_null(value) ? "NULL" : "this");
    const char *text =
        points_to_data(value) ? load_string(call->machine, call->tree, value, most) : NULL;
    call->failed |= !text;
    return text ? text : "";
}

const char *read_name(Call *call, Argument argument) {
    const char *name = read_string(call, argument);
    check(call, (Parameter){.kind = PARAMETER_STRING}, (OpArgument){.string = name});
    return name;
}

Arguments read_array(Call *call, Argument argument) {
    Cell pointer = read_value(call, argument);
    if (pointer.kind == CELL_POISON || is_null(pointer))
        return (Arguments){0};
    const Type *element = argument.text ? argument.text->type->element : NULL;
    pointer = as_elements(call->machine, call->tree, pointer,
                          element && element->cells ? element : &size_type);
    require_access(call->machine, call->tree, pointer, 0);
    int count = pointer.end - pointer.offset;
    spend(call->machine, call->tree, count);
    Arguments elements = {NEW_ARRAY(call->machine->arena, Argument, count), count, count};
    for (int i = 0; i < count; i++)
        elements.items[i] =
            (Argument){cell_at(pointer.object, pointer.offset + i), entry_at(argument.text, i)};
    return elements;
}

/* A dt_ints is a struct round its pointer. */
static Arguments read_items(Call *call, Argument argument) {
    return read_array(call, (Argument){argument.value, entry_at(argument.text, 0)});
}

const Size **read_sizes(Call *call, Argument argument, int *count) {
    Arguments items = read_items(call, argument);
    const Size **sizes = NEW_ARRAY(call->machine->arena, const Size *, items.count);
    for (int i = 0; i < items.count; i++) {
        const Size *size = read_size(call, items.items[i]);
        if (items.items[i].value.rank)
            call->machine->rank_cause = items.items[i].value.rank;
        sizes[i] = pin_size(call->machine, size);
    }
    *count = items.count;
    return sizes;
}

static Ints read_integers(Call *call, Arguments items) {
    int64_t *values = NEW_ARRAY(call->machine->arena, int64_t, items.count);
    for (int i = 0; i < items.count; i++)
        values[i] = read_integer(call, items.items[i]);
    return (Ints){items.count, values};
}

Ints read_ints(Call *call, Argument argument) {
    return read_integers(call, read_items(call, argument));
}

/* NULL for any other value. The caller must then read it in a way that reports errors. */
static const Size *peek_size(Machine *machine, Argument argument) {
    machine->rank_cause = argument.value.rank ? argument.value.rank : machine->rank_cause;
    return size_of_cell(machine, argument.value);
}

GroupFormula *read_group(Call *call, Argument group, const Argument *root, Attributes *attributes) {
    Machine *machine = call->machine;
    const Run *run = machine->run;
    Arguments items = read_items(call, group);
    const Size **members = NEW_ARRAY(machine->arena, const Size *, items.count);
    const Size *root_size = root ? peek_size(machine, *root) : NULL;
    bool is_formula = machine->rank && (!root || root_size);
    for (int i = 0; is_formula && i < items.count; i++)
        is_formula = (members[i] = peek_size(machine, items.items[i]));
    GroupFormula *formula =
        is_formula ? group_of_peers(machine, call->tree, members, items.count, root_size) : NULL;
    if (formula) {
        attributes->group = group_on_rank(formula, run->leader)->ranks;
        attributes->root = group_root_on_rank(formula, run->leader);
        return formula;
    }

    /* Each rank that has other numbers then gets a run, in which any error in them is reported. */
    attributes->root = root ? (int)read_integer(call, *root) : 0;
    attributes->group = read_integers(call, items);
    return NULL;
}
