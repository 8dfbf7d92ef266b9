/* Evaluates expressions. `locate` gives the address of an lvalue, and `evaluate` gives a value. A
 * call of a function with a body is inlined, and any other goes to builtins.h. */
#include <limits.h>

#include "analyzer/c/evaluate/builtins.h"
#include "analyzer/c/evaluate/bytes.h"
#include "analyzer/c/evaluate/control.h"
#include "analyzer/c/evaluate/layout.h"
#include "analyzer/c/evaluate/located_types.h"
#include "analyzer/c/evaluate/numbers.h"
#include "analyzer/c/evaluate/ranks.h"

/* ---- Places ------------------------------------------------------------------------------- */

static Cell initialize(Machine *machine, const Tree *tree) {
    spend(machine, tree, tree->type->cells);
    Cell pointer = new_temporary(machine, tree->type, tree->type->cells);
    store_zeros(machine, pointer, tree->type);
    for (int i = 0; i < tree->count; i++) {
        const Tree *entry = tree->children[i];
        Cell part = pointer;
        part.begin = part.offset = (int)entry->integer;
        if (entry->kind == TREE_UNION_ENTRY)
            part = as_byte_pointer(machine, entry, part, &byte_type);
        store(machine, entry, part, entry->type, evaluate(machine, entry->children[0]));
    }
    return pointer;
}

static Cell copy_to_temporary(Machine *machine, const Tree *tree, Cell value) {
    Cell pointer = new_temporary(machine, tree->type, tree->type->cells);
    store(machine, tree, pointer, tree->type, value);
    return pointer;
}

static Cell locate_variable(Machine *machine, const Tree *tree) {
    Cell pointer = address_of_variable(machine, tree->variable);
    bool has_variable_length = tree->type->kind == TYPE_ARRAY && !tree->type->length;
    if (!has_variable_length)
        return pointer;
    if (tree->variable->is_static)
        halt(machine, CODE_UNSUPPORTED_C, tree, "a model cannot use an array of no length");
    pointer = use(machine, tree, cell_at(pointer.object, 0));
    return pointer.kind == CELL_POINTER ? pointer : POISON;
}

static Cell locate(Machine *machine, const Tree *tree);

/* A member with no cells, such as a flexible array, has only a place among the bytes. */
static Cell locate_member(Machine *machine, const Tree *tree) {
    const Tree *record = tree->children[0];
    Cell pointer = locate(machine, record);
    if (record->type->is_union || !tree->type->cells)
        pointer = as_byte_pointer(machine, tree, pointer, record->type);
    if (pointer.kind == CELL_BYTE_POINTER) {
        pointer.offset += (int)tree->field->byte_offset;
        return pointer;
    }
    pointer.begin = pointer.offset += tree->field->offset;
    pointer.end = pointer.begin + tree->type->cells;
    return pointer;
}

/* A pointer to where the value lies, through which it is safe to load and store; or poison. */
static Cell locate(Machine *machine, const Tree *tree) {
    Cell pointer;
    switch (tree->kind) {
    case TREE_VARIABLE: return locate_variable(machine, tree);
    case TREE_STRING:
        pointer = new_string(machine, tree->text, tree->type->length);
        pointer.object->type = tree->type;
        return pointer;
    case TREE_INITIALIZER: return initialize(machine, tree);
    case TREE_MEMBER: return locate_member(machine, tree);
    case TREE_DEREFERENCE:
        pointer = evaluate(machine, tree->children[0]);
        if (pointer.kind != CELL_POISON)
            require_access(machine, tree, pointer, extent_at(pointer, tree->type));
        return pointer;
    default: return copy_to_temporary(machine, tree, evaluate(machine, tree));
    }
}

/* `&a[n]` reads nothing, so it may lie just past the end. */
static Cell address_of(Machine *machine, const Tree *place) {
    return place->kind == TREE_DEREFERENCE ? evaluate(machine, place->children[0])
                                           : locate(machine, place);
}

/* ---- Operators ---------------------------------------------------------------------------- */

static bool is_address(const Type *type) {
    return type->element || type->kind == TYPE_FUNCTION;
}

static int stride_of(Machine *machine, const Tree *tree, Cell pointer, const Type *type) {
    int stride = type->element ? extent_at(pointer, type->element) : 0;
    if (!stride)
        halt(machine, CODE_UNSUPPORTED_C, tree, "a model cannot do arithmetic on such a pointer");
    return stride;
}

static Cell move_pointer(Machine *machine, const Tree *tree, Cell pointer, int stride, Cell count) {
    count = pin(machine, count);
    if (count.kind != CELL_INTEGER) {
        complain(machine, CODE_RUN_TIME_VALUE, tree,
                 "a C array needs a constant index, but this one is known only at run time");
        return POISON;
    }
    int64_t offset;
    if ((pointer.kind != CELL_POINTER && pointer.kind != CELL_BYTE_POINTER) ||
        __builtin_mul_overflow(count.integer, stride, &offset) ||
        __builtin_add_overflow(offset, pointer.offset, &offset) || offset < -INT_MAX / 2 ||
        offset > INT_MAX / 2)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "this index is far outside its array");
    pointer.offset = (int)offset;
    return pointer;
}

static Cell relate_pointers(Machine *machine, const Tree *tree, Operator operation,
                            const Type *type, Cell a, Cell b) {
    require_defined(machine, tree, a);
    require_defined(machine, tree, b);
    if (a.kind != b.kind && type->element) {
        a = as_byte_pointer(machine, tree, a, type->element);
        b = as_byte_pointer(machine, tree, b, type->element);
    }
    bool same_object = a.kind == b.kind && a.object == b.object;
    if (points_to_data(a) && points_to_data(b) && a.object->text)
        same_object = a.object->text == b.object->text;
    if (operation >= OPERATOR_EQUAL)
        return integer_cell((same_object && a.offset == b.offset) == (operation == OPERATOR_EQUAL));
    if (!same_object)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "these pointers point into different objects");
    if (operation == OPERATOR_SUBTRACT)
        return integer_cell((a.offset - b.offset) / stride_of(machine, tree, a, type));
    return calculate(machine, tree, operation, &(Type){TYPE_INTEGER, 1, 64, true},
                     integer_cell(a.offset), integer_cell(b.offset));
}

/* For a binary operator or a compound assignment. `type` gets the type of a number's result. */
static Cell operate(Machine *machine, const Tree *tree, Cell left, Cell right, Type *type) {
    const Type *left_type = tree->children[0]->type, *right_type = tree->children[1]->type;
    Operator operation = tree->operation;
    *type = *left_type;
    if (left.kind == CELL_POISON || right.kind == CELL_POISON)
        return POISON;
    if (is_address(left_type) && is_address(right_type))
        return relate_pointers(machine, tree, operation, left_type, left, right);
    if (is_address(right_type))
        return move_pointer(machine, tree, right, stride_of(machine, tree, right, right_type),
                            left);
    if (is_address(left_type)) {
        int stride = stride_of(machine, tree, left, left_type);
        return move_pointer(machine, tree, left, operation == OPERATOR_ADD ? stride : -stride,
                            right);
    }
    bool shifts = operation == OPERATOR_SHIFT_LEFT || operation == OPERATOR_SHIFT_RIGHT;
    *type = common_type(left_type, shifts ? left_type : right_type);
    if (left_type->kind != type->kind || left_type->bits != type->bits ||
        left_type->is_signed != type->is_signed)
        left = convert(machine, tree, left, left_type, type);
    if (!shifts && right_type->kind != type->kind)
        right = convert(machine, tree, right, right_type, type);
    return calculate(machine, tree, operation, type, left, right);
}

static Cell evaluate_conversion(Machine *machine, const Tree *tree) {
    const Tree *operand = tree->children[0];
    Cell value = convert(machine, tree, evaluate(machine, operand), operand->type, tree->type);
    return tree->type->kind == TYPE_POINTER && operand->type->element
               ? convert_pointer(machine, tree, value, operand->type->element, tree->type->element)
               : value;
}

static Cell evaluate_binary(Machine *machine, const Tree *tree) {
    Cell left = evaluate(machine, tree->children[0]);
    Cell right = evaluate(machine, tree->children[1]);
    return operate(machine, tree, left, right, &(Type){0});
}

static Cell evaluate_assignment(Machine *machine, const Tree *tree) {
    const Tree *place = tree->children[0];
    Cell pointer = locate(machine, place);
    Cell value = evaluate(machine, tree->children[1]);
    Cell old = value;
    if (tree->operation) {
        Type type;
        old = load(machine, place, pointer, place->type);
        value = operate(machine, tree, old, value, &type);
        value = convert(machine, tree, value, &type, place->type);
    }
    store(machine, tree, pointer, place->type, value);
    note_type(machine, LOCATED_ASSIGNED, &place->span, value);
    return tree->kind == TREE_POSTFIX ? old : value;
}

typedef struct {
    const Tree *tree;
    Cell result;
} Conditional;

static Flow evaluate_alternative(Machine *machine, const Branch *branch, bool holds) {
    const Conditional *conditional = branch->context;
    const Tree *tree = conditional->tree;
    Cell value = evaluate(machine, tree->children[holds ? 1 : 2]);
    if (tree->type->cells)
        store(machine, tree, conditional->result, tree->type, value);
    return FLOW_ONWARD;
}

static Cell evaluate_conditional(Machine *machine, const Tree *tree) {
    Cell condition = evaluate_condition(machine, tree->children[0]);
    if (condition.kind == CELL_INTEGER) {
        Cell value = evaluate(machine, tree->children[condition.integer ? 1 : 2]);
        value.rank = value.rank || !is_number(value) ? value.rank : condition.rank;
        return value;
    }
    Conditional conditional = {tree, new_temporary(machine, tree->type, tree->type->cells)};
    conditional.result.object->name = "?:";
    (void)follow_branch(machine, &(Branch){tree, condition, evaluate_alternative, &conditional});
    return tree->type->cells ? load(machine, tree, conditional.result, tree->type) : POISON;
}

/* ---- Calls -------------------------------------------------------------------------------- */

Cell call_function(Machine *machine, const FunctionDecl *function, const Tree *call,
                   const Cell *arguments) {
    Frame *caller = machine->frame;
    Frame *frame = NEW(machine->arena, Frame);
    *frame = (Frame){
        .function = function,
        .call = call ? site_at(machine, call) : NULL,
        .call_tree = call,
        .variables = NEW_ARRAY(machine->arena, Object *, function->variable_count),
        .arguments = arguments,
        .born = machine->clock,
        .depth = caller ? caller->depth + 1 : 0,
    };
    if (frame->depth > MAX_CALL_DEPTH)
        halt(machine, CODE_LIMIT_EXCEEDED, call,
             "calls nest more than %d deep: does the recursion of `%s` ever end?", MAX_CALL_DEPTH,
             function->name);
    machine->frame = frame;
    for (int i = 0; call && i < function->parameter_count; i++) {
        const Variable *parameter = function->parameters[i];
        store(machine, call, address_of_variable(machine, parameter), parameter->type,
              arguments[i]);
        note_type(machine, LOCATED_DECLARED, &parameter->span, arguments[i]);
    }
    (void)execute(machine, function->body, NULL);

    const Type *type = function->result;
    Cell result = type->cells ? address_of_result(machine) : POISON;
    machine->frame = caller;
    if (result.kind == CELL_POISON || !call)
        return POISON;
    return type->cells == 1 && cell_at(result.object, 0).kind == CELL_UNSET
               ? (Cell){CELL_UNSET}
               : load(machine, call, result, type);
}

/* A function's arguments are values: a later one must not change an earlier struct. */
static Cell evaluate_argument(Machine *machine, const Tree *tree) {
    Cell value = evaluate(machine, tree);
    bool is_shared = tree->type->kind == TYPE_RECORD && tree->type->cells > 1 &&
                     tree->kind != TREE_INITIALIZER && tree->kind != TREE_CALL;
    return is_shared ? copy_to_temporary(machine, tree, value) : value;
}

/* A call through a cast pointer, or without a prototype, has not converted its arguments. */
static void pass_arguments(Machine *machine, const Tree *call, const FunctionDecl *function,
                           Cell *arguments) {
    const Type *result = function->result;
    bool suits = call->count - 1 >= function->parameter_count &&
                 (call->type->kind == TYPE_VOID || same_representation(call->type, result) ||
                  (call->type->kind == TYPE_POINTER && result->kind == TYPE_POINTER));
    for (int i = 0; suits && i < function->parameter_count; i++) {
        const Tree *argument = call->children[i + 1];
        const Type *given = argument->type, *wanted = function->parameters[i]->type;
        if (same_representation(given, wanted))
            continue;
        bool are_pointers = wanted->kind == TYPE_POINTER && is_address(given);
        suits = are_pointers || (given->kind == wanted->kind && is_number(arguments[i]) &&
                                 given->bits >= wanted->bits);
        if (are_pointers && given->element)
            arguments[i] =
                convert_pointer(machine, argument, arguments[i], given->element, wanted->element);
        else if (suits && !are_pointers)
            arguments[i] = convert(machine, argument, arguments[i], given, wanted);
    }
    if (!suits)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, call, "this call does not suit the type of `%s`",
             function->name);
}

static Cell evaluate_call(Machine *machine, const Tree *tree) {
    spend(machine, tree, 1);
    Cell callee = evaluate(machine, tree->children[0]);
    Cell *arguments = NEW_ARRAY(machine->arena, Cell, tree->count - 1);
    for (int i = 1; i < tree->count; i++)
        arguments[i - 1] = evaluate_argument(machine, tree->children[i]);
    if (callee.kind == CELL_POISON) {
        machine->lost_track = true;
        return POISON;
    }
    if (callee.kind != CELL_FUNCTION)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "this pointer does not point to a function");
    if (!callee.function->body)
        return call_builtin(machine, callee.function, tree, arguments);
    pass_arguments(machine, tree, callee.function, arguments);
    Cell result = call_function(machine, callee.function, tree, arguments);
    if (tree->type->kind == TYPE_POINTER)
        result = convert_pointer(machine, tree, result, callee.function->result->element,
                                 tree->type->element);
    if (result.kind != CELL_UNSET)
        return result;
    if (!machine->lost_track && machine->frame->statement != tree)
        complain(machine, CODE_UNDEFINED_BEHAVIOR, tree, "`%s` ends without returning a value",
                 callee.function->name);
    return POISON;
}

static Cell evaluate_inner(Machine *machine, const Tree *tree) {
    const Tree *const *children = tree->children;
    switch (tree->kind) {
    case TREE_ADDRESS: return address_of(machine, children[0]);
    case TREE_CONVERT: return evaluate_conversion(machine, tree);
    case TREE_BINARY: return evaluate_binary(machine, tree);
    case TREE_ASSIGN:
    case TREE_POSTFIX: return evaluate_assignment(machine, tree);
    case TREE_CONDITIONAL: return evaluate_conditional(machine, tree);
    case TREE_COMMA: (void)evaluate(machine, children[0]); return evaluate(machine, children[1]);
    case TREE_STATEMENTS:
        (void)execute(machine, children[0], NULL);
        return children[1] ? evaluate(machine, children[1]) : POISON;
    case TREE_CALL: return evaluate_call(machine, tree);
    case TREE_UNSUPPORTED:
        halt(machine, CODE_UNSUPPORTED_C, tree, "a model cannot use %s", tree->text);
    default: return load(machine, tree, locate(machine, tree), tree->type);
    }
}

static Cell evaluate_nested(Machine *machine, const Tree *tree) {
    descend_into(machine, tree);
    Cell value = evaluate_inner(machine, tree);
    note_type(machine, LOCATED_VALUE, &tree->span, value);
    ascend(machine);
    return value;
}

/* A constant neither nests nor is a tensor, so it is spared the bookkeeping. */
Cell evaluate(Machine *machine, const Tree *tree) {
    switch (tree->kind) {
    case TREE_INTEGER: machine->steps++; return integer_cell(tree->integer);
    case TREE_REAL: machine->steps++; return real_cell(tree->real);
    case TREE_FUNCTION: machine->steps++; return (Cell){CELL_FUNCTION, .function = tree->function};
    default: return evaluate_nested(machine, tree);
    }
}
