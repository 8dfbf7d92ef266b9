/* C numbers that no formula of sizes can say are computed by the graph. */
#include "analyzer/evaluate/numbers.h"
#include "analyzer/evaluate/ranks.h"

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
    return builder_number(&machine->builder, &(Site){tree}, number_of(machine, cell), dtype, NULL);
}

#define SCALAR(op, dtype, ...) ADD_NODE(&machine->builder, &(Site){tree}, op, dtype, __VA_ARGS__)

/* C rounds toward zero, and the graph's division toward minus infinity. */
static const Edge *truncating_quotient(Machine *machine, const Tree *tree, const Edge *a,
                                       const Edge *b) {
    const Edge *zero = scalar_edge(machine, tree, integer_cell(0), DT_I64);
    const Edge *a_is_negative = SCALAR(OP_LT, DT_BOOL, a, zero);
    const Edge *b_is_negative = SCALAR(OP_LT, DT_BOOL, b, zero);
    const Edge *signs_differ = SCALAR(OP_XOR, DT_BOOL, a_is_negative, b_is_negative);
    const Edge *top = SCALAR(OP_ABS, DT_I64, a);
    const Edge *bottom = SCALAR(OP_ABS, DT_I64, b);
    const Edge *magnitude = SCALAR(OP_FLOOR_DIV, DT_I64, top, bottom);
    const Edge *negated = SCALAR(OP_NEG, DT_I64, magnitude);
    return SCALAR(OP_WHERE, DT_I64, signs_differ, negated, magnitude);
}

static const Op ops[] = {
    [OPERATOR_ADD] = OP_ADD,        [OPERATOR_SUBTRACT] = OP_SUB,
    [OPERATOR_MULTIPLY] = OP_MUL,   [OPERATOR_DIVIDE] = OP_DIV,
    [OPERATOR_SHIFT_LEFT] = OP_MUL, [OPERATOR_SHIFT_RIGHT] = OP_FLOOR_DIV,
    [OPERATOR_AND] = OP_AND,        [OPERATOR_OR] = OP_OR,
    [OPERATOR_XOR] = OP_XOR,        [OPERATOR_LESS] = OP_LT,
    [OPERATOR_GREATER] = OP_GT,     [OPERATOR_AT_MOST] = OP_LE,
    [OPERATOR_AT_LEAST] = OP_GE,    [OPERATOR_EQUAL] = OP_EQ,
    [OPERATOR_UNEQUAL] = OP_NE,
};

Cell apply_to_reals(Machine *machine, const Tree *tree, Op op, const Type *type,
                    const Cell *values) {
    const Edge *operands[2];
    int count = op_traits(op)->required_operands;
    for (int i = 0; i < count && i < COUNT_OF(operands); i++)
        operands[i] = scalar_edge(machine, tree, values[i], DT_F64);
    bool compares = op_traits(op)->signature == SIGNATURE_PREDICATE;
    Cell result = scalar_cell(builder_add(&machine->builder, &(Site){tree}, op,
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

    const Edge *a = scalar_edge(machine, tree, left, DT_I64);
    const Edge *b = scalar_edge(machine, tree, right, DT_I64);
    if (operation == OPERATOR_SHIFT_LEFT || operation == OPERATOR_SHIFT_RIGHT) {
        const Edge *two = scalar_edge(machine, tree, integer_cell(2), DT_I64);
        b = SCALAR(OP_POW, DT_I64, two, b);
    }
    if (operation != OPERATOR_DIVIDE && operation != OPERATOR_REMAINDER)
        return scalar_cell(
            SCALAR(ops[operation], operation >= OPERATOR_LESS ? DT_BOOL : DT_I64, a, b));
    const Edge *quotient = truncating_quotient(machine, tree, a, b);
    if (operation == OPERATOR_DIVIDE)
        return scalar_cell(quotient);
    const Edge *product = SCALAR(OP_MUL, DT_I64, quotient, b);
    return scalar_cell(SCALAR(OP_SUB, DT_I64, a, product));
}
