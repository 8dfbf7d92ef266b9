/* Integer expressions that say which element is meant.
 *
 * An Index is offset + stride * atom + ..., where offsets and strides are Sizes and an atom is a
 * variable or a digit of another index. Taking a position apart into coordinates and putting it
 * together again cancels, so a chain of views over contiguous memory costs no arithmetic.
 * Indices are interned: equal pointers mean equal values. */
#ifndef CODEGEN_IR_INDEX_H
#define CODEGEN_IR_INDEX_H

#include "base/map.h"
#include "graph/graph.h"

typedef struct Index Index;

/* What an expression changes with. */
typedef enum { VARIES_BY_ROW = 1, VARIES_BY_COLUMN = 2, VARIES_BY_STEP = 4 } Variance;
enum { VARIANCES = 8 }; /* their combinations */

typedef struct {
    int id;
    unsigned variance;
    const Size *extent; /* it lies in [0, extent) wherever it is used */

    /* A variable has a name, or is the value of an instruction. */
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

/* The stride with which `variable` moves the index: 0 if it does not, and NULL if it is not a
 * plain stride because some other atom changes with it too. */
const Size *index_stride(const IndexPool *pool, const Index *index, const Index *variable);

/* How far a digit's base goes between two carries: n for both x % n and x / n. */
static inline const Size *digit_period(const IndexAtom *digit) {
    return size_is(digit->divisor, 1) ? digit->modulus : digit->divisor;
}

/* Whether `size` is a multiple of `factor`, a power of two, whatever the symbols are. */
bool is_multiple(const Size *size, int factor);

/* `rest`, and 0 <= index < extent unless that is certain. */
const Condition *index_require_inside(IndexPool *pool, const Condition *rest, const Index *index,
                                      const Size *extent);
bool condition_never_holds(const IndexPool *pool, const Condition *condition);

#endif
