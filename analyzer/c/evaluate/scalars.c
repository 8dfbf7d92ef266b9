/* Run-time numbers that are not formulas of sizes. The graph computes them, as 0-d tensors. */
#include <limits.h>

#include "analyzer/c/evaluate/numbers.h"
#include "analyzer/c/evaluate/ranks.h"

Number number_of(const Machine *machine, Cell cell) {
    Number number = {.varies = cell.rank};
    if (cell.kind == CELL_INTEGER) {
        number.integer = cell.integer;
    } else if (cell.kind == CELL_REAL) {
        number.is_real = true;
        number.real = cell.real;
    } else if (cell.kind == CELL_SIZE) {
        number.size = cell.size;
    } else if (cell.kind == CELL_SCALAR) {
        number.scalar = cell.edge;
    }
    const Site *cause = disagreement_on(machine, cell);
    number.varies = cause ? cause : number.varies;
    return number;
}

DType scalar_dtype(Cell cell) {
    if (cell.kind == CELL_SCALAR)
        return cell.edge->dtype;
    if (cell.kind == CELL_REAL)
        return DT_F64;
    SizeRange range =
        cell.kind == CELL_SIZE ? size_range(cell.size) : (SizeRange){cell.integer, cell.integer};
    return range.low >= 0 && range.high <= 1 ? DT_BOOL : DT_I64;
}

const Edge *scalar_edge(Machine *machine, const Tree *tree, Cell cell, DType dtype) {
    return builder_number(&machine->builder, &(Site){&tree->span}, number_of(machine, cell), dtype,
                          NULL);
}

#define SCALAR(op, dtype, ...) \
    ADD_NODE(&machine->builder, &(Site){&tree->span}, op, dtype, __VA_ARGS__)

static const Edge *constant(Machine *machine, const Tree *tree, int64_t value, DType dtype) {
    return scalar_edge(machine, tree, integer_cell(value), dtype);
}

Cell wrap_scalar(Machine *machine, const Tree *tree, Cell value, const Type *type) {
    static const DType dtypes[2][4] = {{DT_U8, DT_U16, DT_U32, DT_U64},
                                       {DT_I8, DT_I16, DT_I32, DT_I64}};
    if (value.kind == CELL_INTEGER)
        return integer_cell(wrap_integer((uint64_t)value.integer, type));
    DType dtype = dtypes[type->is_signed][__builtin_ctz((unsigned)type->bits / CHAR_BIT)];
    value = scalar_cell(scalar_edge(machine, tree, value, dtype));
    return scalar_cell(scalar_edge(machine, tree, value, DT_I64));
}

/* C rounds toward zero, and the graph's division toward minus infinity. They differ by one where
 * the quotient is negative and not whole. */
static const Edge *truncating_quotient(Machine *machine, const Tree *tree, const Edge *a,
                                       const Edge *b) {
    const Edge *floor = SCALAR(OP_FLOOR_DIV, DT_I64, a, b);
    const Edge *product = SCALAR(OP_MUL, DT_I64, floor, b);
    const Edge *has_rest = SCALAR(OP_NE, DT_BOOL, product, a);
    const Edge *zero = constant(machine, tree, 0, DT_I64);
    const Edge *is_negative = SCALAR(OP_LT, DT_BOOL, floor, zero);
    const Edge *differs = SCALAR(OP_AND, DT_BOOL, has_rest, is_negative);
    const Edge *step = SCALAR(OP_CAST, DT_I64, differs);
    return SCALAR(OP_ADD, DT_I64, floor, step);
}

static const Edge *divide(Machine *machine, const Tree *tree, Operator operation, const Edge *a,
                          const Edge *b) {
    DType dtype = a->dtype;
    const Edge *quotient = dtype == DT_U64 ? SCALAR(OP_FLOOR_DIV, dtype, a, b)
                                           : truncating_quotient(machine, tree, a, b);
    if (operation == OPERATOR_DIVIDE)
        return quotient;
    const Edge *product = SCALAR(OP_MUL, dtype, quotient, b);
    return SCALAR(OP_SUB, dtype, a, product);
}

/* The graph has no shifts. 2^63 is no i64, so that one is made of two. */
static const Edge *shift(Machine *machine, const Tree *tree, Operator operation, const Edge *a,
                         const Edge *count) {
    enum { MAX_SIGNED_SHIFT = 62 };
    DType dtype = a->dtype;
    const Edge *two = constant(machine, tree, 2, dtype);
    if (operation == OPERATOR_SHIFT_RIGHT && dtype == DT_I64) {
        const Edge *most = constant(machine, tree, MAX_SIGNED_SHIFT, dtype);
        const Edge *first = SCALAR(OP_MINIMUM, dtype, count, most);
        const Edge *power = SCALAR(OP_POW, dtype, two, first);
        a = SCALAR(OP_FLOOR_DIV, dtype, a, power);
        count = SCALAR(OP_SUB, dtype, count, first);
    }
    const Edge *power = SCALAR(OP_POW, dtype, two, count);
    return SCALAR(operation == OPERATOR_SHIFT_LEFT ? OP_MUL : OP_FLOOR_DIV, dtype, a, power);
}

static const Op ops[] = {
    [OPERATOR_ADD] = OP_ADD,    [OPERATOR_SUBTRACT] = OP_SUB, [OPERATOR_MULTIPLY] = OP_MUL,
    [OPERATOR_DIVIDE] = OP_DIV, [OPERATOR_AND] = OP_AND,      [OPERATOR_OR] = OP_OR,
    [OPERATOR_XOR] = OP_XOR,    [OPERATOR_LESS] = OP_LT,      [OPERATOR_GREATER] = OP_GT,
    [OPERATOR_AT_MOST] = OP_LE, [OPERATOR_AT_LEAST] = OP_GE,  [OPERATOR_EQUAL] = OP_EQ,
    [OPERATOR_UNEQUAL] = OP_NE,
};

Cell apply_to_reals(Machine *machine, const Tree *tree, Op op, const Type *type,
                    const Cell *values) {
    const Edge *operands[2];
    int count = op_required_operands(op);
    for (int i = 0; i < count && i < COUNT_OF(operands); i++)
        operands[i] = scalar_edge(machine, tree, values[i], DT_F64);
    bool compares = op_traits(op)->signature == SIGNATURE_PREDICATE;
    Cell result = scalar_cell(builder_add(&machine->builder, &(Site){&tree->span}, op,
                                          compares ? DT_BOOL : DT_F64, count, operands));
    return compares ? result : convert(machine, tree, result, type, type);
}

Cell calculate_scalars(Machine *machine, const Tree *tree, Operator operation, const Type *type,
                       Cell left, Cell right) {
    if (type->kind == TYPE_REAL)
        return apply_to_reals(machine, tree, ops[operation], type, (Cell[]){left, right});
    bool tests_zero = operation >= OPERATOR_EQUAL && right.kind == CELL_INTEGER && !right.integer;
    if (tests_zero && left.kind == CELL_SCALAR && left.edge->dtype == DT_BOOL)
        return operation == OPERATOR_UNEQUAL ? left
                                             : scalar_cell(SCALAR(OP_NOT, DT_BOOL, left.edge));

    DType dtype = type->is_signed ? DT_I64 : DT_U64;
    const Edge *a = scalar_edge(machine, tree, left, dtype);
    const Edge *b = scalar_edge(machine, tree, right, dtype);
    if (operation >= OPERATOR_LESS)
        return scalar_cell(SCALAR(ops[operation], DT_BOOL, a, b));
    const Edge *result;
    if (operation == OPERATOR_SHIFT_LEFT || operation == OPERATOR_SHIFT_RIGHT)
        result = shift(machine, tree, operation, a, b);
    else if (operation == OPERATOR_DIVIDE || operation == OPERATOR_REMAINDER)
        result = divide(machine, tree, operation, a, b);
    else
        result = SCALAR(ops[operation], dtype, a, b);
    /* Signed arithmetic does not overflow in valid C, but compilers let a shift reach the sign. */
    bool wraps = !type->is_signed || operation == OPERATOR_SHIFT_LEFT;
    return wraps ? wrap_scalar(machine, tree, scalar_cell(result), type) : scalar_cell(result);
}
