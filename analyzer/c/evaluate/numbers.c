#include "analyzer/c/evaluate/numbers.h"

#include <inttypes.h>
#include <math.h>

#include "analyzer/c/evaluate/builtins.h"
#include "analyzer/c/evaluate/ranks.h"

Cell size_cell(const Size *size) {
    return size_is_constant(size) ? integer_cell(size->constant) : (Cell){CELL_SIZE, .size = size};
}

const Size *size_of_cell(Machine *machine, Cell cell) {
    if (cell.kind == CELL_INTEGER)
        return size_constant(machine->sizes, cell.integer);
    return cell.kind == CELL_SIZE ? cell.size : NULL;
}

/* ---- Conversions -------------------------------------------------------------------------- */

int64_t wrap_integer(uint64_t bits, const Type *type) {
    if (type->bits == 64)
        return (int64_t)bits;
    uint64_t sign = UINT64_C(1) << (type->bits - 1);
    bits &= 2 * sign - 1;
    return (int64_t)(type->is_signed ? (bits ^ sign) - sign : bits);
}

static double round_to(double value, const Type *type) {
    return type->bits == 32 ? dtype_round(DT_F32, value) : value;
}

Cell truth_of(Machine *machine, const Tree *tree, Cell value) {
    Cell truth = integer_cell(1);
    switch (value.kind) {
    case CELL_INTEGER: truth.integer = value.integer != 0; break;
    case CELL_REAL: truth.integer = value.real != 0; break;
    case CELL_POINTER: truth.integer = value.object != NULL; break;
    case CELL_FUNCTION: require_defined(machine, tree, value); break;
    case CELL_POISON: return POISON;
    case CELL_SIZE:
    case CELL_SCALAR:
        if (scalar_dtype(value) == DT_BOOL)
            return value;
        Type type = {scalar_dtype(value) == DT_F64 ? TYPE_REAL : TYPE_INTEGER, 1, 64, true};
        return calculate(machine, tree, OPERATOR_UNEQUAL, &type, value, integer_cell(0));
    default: break;
    }
    truth.rank = value.rank;
    return truth;
}

static Cell truncate_real(Machine *machine, const Tree *tree, double value, const Type *to) {
    double whole = trunc(value);
    double limit = ldexp(1, to->bits - to->is_signed);
    if (!(whole < limit && whole >= (to->is_signed ? -limit : 0)))
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "%g does not fit an integer of %d bits", value,
             to->bits);
    return integer_cell(to->is_signed ? (int64_t)whole : (int64_t)(uint64_t)whole);
}

static bool holds_all_of(const Type *wide, const Type *narrow) {
    return wide->is_signed == narrow->is_signed ? wide->bits >= narrow->bits
                                                : wide->is_signed && wide->bits > narrow->bits;
}

static Cell to_integer(Machine *machine, const Tree *tree, Cell value, const Type *from,
                       const Type *to) {
    if (value.kind == CELL_INTEGER)
        return integer_cell(wrap_integer((uint64_t)value.integer, to));
    if (value.kind == CELL_REAL)
        return truncate_real(machine, tree, value.real, to);
    if (scalar_dtype(value) == DT_F64)
        return wrap_scalar(machine, tree, value, to);
    if (to->bits == 64 || holds_all_of(to, from) || scalar_dtype(value) == DT_BOOL)
        return value;
    if (value.kind == CELL_SIZE && try_wrap_formula(machine, tree, value.size, to, &value))
        return value;
    return wrap_scalar(machine, tree, pin(machine, value), to);
}

static Cell to_real(Machine *machine, const Tree *tree, Cell value, const Type *from,
                    const Type *to) {
    value = pin(machine, value);
    if (value.kind == CELL_REAL)
        return real_cell(round_to(value.real, to));
    if (value.kind != CELL_INTEGER) {
        if (from->kind == TYPE_INTEGER && from->bits == 64 && !from->is_signed)
            value = scalar_cell(scalar_edge(machine, tree, value, DT_U64));
        if (to->bits == 32)
            value = scalar_cell(scalar_edge(machine, tree, value, DT_F32));
        return scalar_cell(scalar_edge(machine, tree, value, DT_F64));
    }
    uint64_t bits = (uint64_t)value.integer;
    if (to->bits == 32)
        return real_cell(from->is_signed ? (float)value.integer : (float)bits);
    return real_cell(from->is_signed ? (double)value.integer : (double)bits);
}

Cell convert(Machine *machine, const Tree *tree, Cell value, const Type *from, const Type *to) {
    if (value.kind == CELL_POISON || to->kind == TYPE_VOID || to->kind == TYPE_RECORD)
        return value;
    if (to->kind == TYPE_BOOL)
        return truth_of(machine, tree, value);
    bool wants_number = to->kind == TYPE_INTEGER || to->kind == TYPE_REAL;
    if (!wants_number && same_value(value, integer_cell(0)))
        return NULL_POINTER;
    if (wants_number != is_number(value))
        halt(machine, CODE_UNSUPPORTED_C, tree,
             "a model cannot convert between pointers and numbers");
    if (!wants_number)
        return value;
    Cell result = to->kind == TYPE_INTEGER ? to_integer(machine, tree, value, from, to)
                                           : to_real(machine, tree, value, from, to);
    result.rank = value.rank;
    return result;
}

Type common_type(const Type *a, const Type *b) {
    if (a->kind == TYPE_REAL || b->kind == TYPE_REAL)
        return a->kind == TYPE_REAL && (b->kind != TYPE_REAL || a->bits > b->bits) ? *a : *b;
    Type common = {TYPE_INTEGER, 1, 32, true};
    const Type *types[] = {a, b};
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i]->bits > common.bits || (types[i]->bits == common.bits && !types[i]->is_signed))
            common = *types[i];
    return common;
}

/* ---- Constants ---------------------------------------------------------------------------- */

static Cell compare(Operator operation, bool less, bool equal, bool greater) {
    switch (operation) {
    case OPERATOR_LESS: return integer_cell(less);
    case OPERATOR_GREATER: return integer_cell(greater);
    case OPERATOR_AT_MOST: return integer_cell(less || equal);
    case OPERATOR_AT_LEAST: return integer_cell(greater || equal);
    case OPERATOR_EQUAL: return integer_cell(equal);
    default: return integer_cell(!equal);
    }
}

/* Rounding a double's result to float gives what float arithmetic would. */
static Cell calculate_reals(Operator operation, const Type *type, double a, double b) {
    switch (operation) {
    case OPERATOR_ADD: return real_cell(round_to(a + b, type));
    case OPERATOR_SUBTRACT: return real_cell(round_to(a - b, type));
    case OPERATOR_MULTIPLY: return real_cell(round_to(a * b, type));
    case OPERATOR_DIVIDE: return real_cell(round_to(a / b, type));
    default: return compare(operation, (a < b), a == b, a > b);
    }
}

static uint64_t calculate_bits(Operator operation, uint64_t a, uint64_t b) {
    switch (operation) {
    case OPERATOR_ADD: return a + b;
    case OPERATOR_SUBTRACT: return a - b;
    case OPERATOR_MULTIPLY: return a * b;
    case OPERATOR_DIVIDE: return a / b;
    case OPERATOR_REMAINDER: return a % b;
    case OPERATOR_SHIFT_LEFT: return a << b;
    case OPERATOR_SHIFT_RIGHT: return a >> b;
    case OPERATOR_AND: return a & b;
    case OPERATOR_OR: return a | b;
    default: return a ^ b;
    }
}

/* False if 64 bits overflow. */
static bool calculate_signed(Operator operation, const Type *type, int64_t a, int64_t b,
                             int64_t *result) {
    switch (operation) {
    case OPERATOR_ADD: return !__builtin_add_overflow(a, b, result);
    case OPERATOR_SUBTRACT: return !__builtin_sub_overflow(a, b, result);
    case OPERATOR_MULTIPLY: return !__builtin_mul_overflow(a, b, result);
    case OPERATOR_DIVIDE:
    case OPERATOR_REMAINDER:
        if (a == INT64_MIN && b == -1)
            return false;
        *result = operation == OPERATOR_DIVIDE ? a / b : a % b;
        return true;
    case OPERATOR_SHIFT_RIGHT: *result = a >> b; return true;
    default:
        *result = wrap_integer(calculate_bits(operation, (uint64_t)a, (uint64_t)b), type);
        return true;
    }
}

static Cell calculate_integers(Machine *machine, const Tree *tree, Operator operation,
                               const Type *type, int64_t a, int64_t b) {
    if (operation >= OPERATOR_LESS) {
        bool less = type->is_signed ? a < b : (uint64_t)a < (uint64_t)b;
        return compare(operation, less, a == b, !less && a != b);
    }
    if (!type->is_signed)
        return integer_cell(
            wrap_integer(calculate_bits(operation, (uint64_t)a, (uint64_t)b), type));
    int64_t result;
    if (!calculate_signed(operation, type, a, b, &result) ||
        wrap_integer((uint64_t)result, type) != result)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree,
             "this overflows a signed integer of %d bits, with %" PRId64 " and %" PRId64,
             type->bits, a, b);
    return integer_cell(result);
}

/* ---- Any numbers -------------------------------------------------------------------------- */

static void check_right_side(Machine *machine, const Tree *tree, Operator operation,
                             const Type *type, int64_t right) {
    if ((operation == OPERATOR_DIVIDE || operation == OPERATOR_REMAINDER) && !right)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "this divides by zero");
    if ((operation == OPERATOR_SHIFT_LEFT || operation == OPERATOR_SHIFT_RIGHT) &&
        (right < 0 || right >= type->bits))
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "this shifts %d bits by %" PRId64, type->bits,
             right);
}

static Cell calculate_any(Machine *machine, const Tree *tree, Operator operation, const Type *type,
                          Cell left, Cell right) {
    if (operation == OPERATOR_DIVIDE || operation == OPERATOR_REMAINDER)
        right = pin(machine, right);
    if (right.kind == CELL_INTEGER && type->kind != TYPE_REAL)
        check_right_side(machine, tree, operation, type, right.integer);
    if (left.kind == CELL_REAL && right.kind == CELL_REAL)
        return calculate_reals(operation, type, left.real, right.real);
    if (left.kind == CELL_INTEGER && right.kind == CELL_INTEGER)
        return calculate_integers(machine, tree, operation, type, left.integer, right.integer);
    Cell result;
    if (try_formula(machine, tree, operation, type, left, right, &result))
        return result;
    Cell pinned_left = pin(machine, left), pinned_right = pin(machine, right);
    if (!same_value(left, pinned_left) || !same_value(right, pinned_right))
        return calculate_any(machine, tree, operation, type, pinned_left, pinned_right);
    return calculate_scalars(machine, tree, operation, type, left, right);
}

Cell calculate(Machine *machine, const Tree *tree, Operator operation, const Type *type, Cell left,
               Cell right) {
    if (!is_number(left) || !is_number(right))
        return POISON;
    Cell result = calculate_any(machine, tree, operation, type, left, right);
    result.rank = left.rank ? left.rank : right.rank;
    return result;
}
