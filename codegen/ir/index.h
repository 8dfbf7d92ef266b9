/* Index expressions: symbolic integers that say which element of a tensor is meant.
 *
 * An Index is affine in its atoms: offset + stride * atom + ..., where the offset and the strides
 * are Sizes. An atom is either a loop variable or a "digit" of another index, base / divisor %
 * modulus, as in a mixed-radix number.
 *
 * Digits appear when a position is split into coordinates, and cancel when those are joined again.
 * Position p of a [4, 6] tensor has the coordinates (p / 6, p % 6). Read in row-major order that is
 * p / 6 * 6 + p % 6, which simplifies to p. So a chain of views over contiguous memory costs no
 * arithmetic.
 *
 * Indices are interned: equal expressions have the same address. */
#ifndef CODEGEN_IR_INDEX_H
#define CODEGEN_IR_INDEX_H

#include "base/map.h"
#include "graph/graph.h"

typedef struct Index Index;

/* Which of a kernel's loop variables an expression depends on, as a bit mask. */
typedef enum { VARIES_BY_ROW = 1, VARIES_BY_COLUMN = 2, VARIES_BY_STEP = 4 } Variance;
enum { VARIANCES = 8 }; /* their combinations */

typedef struct {
    int id;
    unsigned variance;
    const Size *extent; /* the atom is in [0, extent) wherever it is used */

    /* A variable is a loop variable, which has a name, or the result of an instruction. */
    const char *name;
    struct Instruction *instruction;

    /* A digit is base / divisor % modulus. The leading digit has no modulus. */
    const Index *base;
    const Size *divisor, *modulus;
} IndexAtom;

typedef struct {
    const IndexAtom *atom;
    const Size *stride;
} IndexTerm;

struct Index {
    const Size *offset;
    unsigned variance;
    int count;
    const IndexTerm *terms; /* by atom id */
};

typedef struct {
    Arena *arena;
    SizePool *sizes;
    Map indices, digits, conditions;
    int atom_count;
} IndexPool;

typedef struct {
    const Index *at[MAX_RANK];
} Coordinates;

/* A conjunction of 0 <= index < extent. NULL is true. Interned like indices. */
typedef struct Condition {
    const Index *index;
    const Size *extent;
    const struct Condition *rest;
} Condition;

IndexPool *index_pool_new(Arena *arena, SizePool *sizes);

/* A new variable, from a draft with its extent, variance, and name or instruction. */
const Index *index_variable(IndexPool *pool, IndexAtom draft);
const Index *index_of_atom(IndexPool *pool, const IndexAtom *atom);
const Index *index_of_size(IndexPool *pool, const Size *size);
const Index *index_of_constant(IndexPool *pool, int64_t value);

/* sum + addend * stride */
const Index *index_add(IndexPool *pool, const Index *sum, const Index *addend, const Size *stride);
const Index *index_divide(IndexPool *pool, const Index *index, const Size *divisor);
const Index *index_remainder(IndexPool *pool, const Index *index, const Size *modulus);

/* Between coordinates and the position in a dense, row-major tensor. */
const Index *index_flatten(IndexPool *pool, const Coordinates *coordinates, const Shape *shape);
Coordinates index_unflatten(IndexPool *pool, const Index *position, const Shape *shape);

/* How much the index grows when `variable` grows by 1. It is 0 if the index does not depend on the
 * variable, and NULL if it depends on it through another atom. */
const Size *index_stride(const IndexPool *pool, const Index *index, const Index *variable);

/* How far a digit's base goes between two carries: n for both x % n and x / n. */
static inline const Size *digit_period(const IndexAtom *digit) {
    return size_is(digit->divisor, 1) ? digit->modulus : digit->divisor;
}

/* Whether `size` is a multiple of `factor`, a power of two, whatever the symbols are. */
bool is_multiple(const Size *size, int factor);

/* `rest` && 0 <= index < extent. The new test is left out if it is always true. */
const Condition *index_require_inside(IndexPool *pool, const Condition *rest, const Index *index,
                                      const Size *extent);
bool condition_never_holds(const IndexPool *pool, const Condition *condition);

#endif
