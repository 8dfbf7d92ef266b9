/* C's conversions and operators, on constants and on numbers that are known only at run time.
 * Poison gives poison. What C leaves undefined halts. */
#ifndef ANALYZER_C_EVALUATE_NUMBERS_H
#define ANALYZER_C_EVALUATE_NUMBERS_H

#include "analyzer/c/evaluate/machine.h"

Cell size_cell(const Size *size);                      /* an integer if it is constant */
const Size *size_of_cell(Machine *machine, Cell cell); /* NULL unless it is an integer or a size */

int64_t wrap_integer(uint64_t bits, const Type *type);

Cell convert(Machine *machine, const Tree *tree, Cell value, const Type *from, const Type *to);

/* 1 or 0, a size that is one of those, or a bool scalar. */
Cell truth_of(Machine *machine, const Tree *tree, Cell value);

/* The type that C computes in for two numbers. */
Type common_type(const Type *a, const Type *b);

/* Both operands have `type` already, but for the count of a shift. */
Cell calculate(Machine *machine, const Tree *tree, Operator operation, const Type *type, Cell left,
               Cell right);

static inline bool may_overflow(Operator operation) {
    return operation <= OPERATOR_MULTIPLY || operation == OPERATOR_SHIFT_LEFT;
}

/* ---- formulas.c: integers as formulas of sizes. Each gives false if there is no formula ---- */

bool try_formula(Machine *machine, const Tree *tree, Operator operation, const Type *type,
                 Cell left, Cell right, Cell *result);

/* A conversion to a type of less than 64 bits. */
bool try_wrap_formula(Machine *machine, const Tree *tree, const Size *size, const Type *type,
                      Cell *result);

/* Whether a <= b wherever a list of conditions holds. */
bool proves_at_most_given(SizePool *sizes, const Assumption *known, const Size *a, const Size *b);

/* ---- scalars.c: numbers as nodes of the graph ---- */

Number number_of(const Machine *machine, Cell cell);

/* f64 for a real, bool for what is known to be 0 or 1, else i64. */
DType scalar_dtype(Cell cell);

const Edge *scalar_edge(Machine *machine, const Tree *tree, Cell cell, DType dtype);

/* A conversion to an integer type. */
Cell wrap_scalar(Machine *machine, const Tree *tree, Cell value, const Type *type);

Cell calculate_scalars(Machine *machine, const Tree *tree, Operator operation, const Type *type,
                       Cell left, Cell right);

/* An elementwise op of one or two reals, rounded to `type`. */
Cell apply_to_reals(Machine *machine, const Tree *tree, Op op, const Type *type,
                    const Cell *values);

#endif
