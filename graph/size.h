/* Integers that may be known only at run time: sizes, offsets and conditions on them.
 *
 * A Size is a polynomial over atoms, in a canonical form and interned in its pool, so equal
 * pointers mean equal values: (batch * 12) * 64 is batch * 768, and that / 64 is batch * 12.
 * Different pointers prove nothing; ask size_range about the difference. */
#ifndef GRAPH_SIZE_H
#define GRAPH_SIZE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

typedef struct SizePool SizePool;
typedef struct Size Size;

typedef enum {
    SYMBOL_DIM,      /* dt_dim: read off the inputs, or set by the caller */
    SYMBOL_PER_RANK, /* dt_per_rank: the same, but ranks may disagree */
    SYMBOL_TRIP,     /* how often its OP_LOOP has gone round: 0, 1, 2, ... */
} SymbolKind;

/* Inclusive. INT64_MIN and INT64_MAX stand for no bound. */
typedef struct {
    int64_t low, high;
} SizeRange;

typedef struct {
    const char *name;
    SymbolKind kind;
    int index; /* among the pool's symbols */
    SizeRange range;
} Symbol;

typedef enum {
    ATOM_SYMBOL,
    ATOM_DIVIDE,    /* as in C: toward zero */
    ATOM_REMAINDER, /* as in C */
    ATOM_MINIMUM,
    ATOM_MAXIMUM,
    ATOM_LESS, /* 1 if left < right, else 0 */
} AtomKind;

typedef struct {
    AtomKind kind;
    const Symbol *symbol;
    const Size *left, *right;
} Atom;

/* coefficient * factors[0] * factors[1] * ... */
typedef struct {
    int64_t coefficient;
    int factor_count; /* at least 1 */
    const Atom *const *factors;
} Term;

/* constant + terms[0] + terms[1] + ... */
struct Size {
    int id; /* among the pool's sizes, in order of creation */
    int64_t constant;
    int term_count;
    const Term *terms;
};

SizePool *size_pool_new(Arena *arena);

/* Whether any arithmetic has overflowed, divided by a constant 0 or grown past the limits on
 * terms and depth since the last call. The result of such arithmetic is an arbitrary Size. */
bool size_pool_take_fault(SizePool *pool);

int size_symbol_count(const SizePool *pool);
const Symbol *size_symbol_at(const SizePool *pool, int index);
const Symbol *size_find_symbol(const SizePool *pool, const char *name); /* or NULL */

/* The symbol of this name. If it exists already, it keeps its kind, and its range narrows to the
 * part that `range` shares with it; NULL if that part is empty. */
const Symbol *size_declare(SizePool *pool, const char *name, SymbolKind kind, SizeRange range);

const Size *size_constant(SizePool *pool, int64_t value);
const Size *size_of_symbol(SizePool *pool, const Symbol *symbol);
const Size *size_add(SizePool *pool, const Size *a, const Size *b);
const Size *size_subtract(SizePool *pool, const Size *a, const Size *b);
const Size *size_multiply(SizePool *pool, const Size *a, const Size *b);

const Size *size_variable_part(SizePool *pool, const Size *size); /* without its constant */

/* These fold whatever exact division or the ranges decide. */
const Size *size_divide(SizePool *pool, const Size *a, const Size *b);
const Size *size_remainder(SizePool *pool, const Size *a, const Size *b);
const Size *size_minimum(SizePool *pool, const Size *a, const Size *b);
const Size *size_maximum(SizePool *pool, const Size *a, const Size *b);
const Size *size_less(SizePool *pool, const Size *a, const Size *b);  /* 1 or 0 */
const Size *size_equal(SizePool *pool, const Size *a, const Size *b); /* 1 or 0 */

/* Whether a <= b, or a != b, whatever the symbols are. False proves nothing. Neither faults. */
bool size_proves_at_most(SizePool *pool, const Size *a, const Size *b);
bool size_proves_different(SizePool *pool, const Size *a, const Size *b);

/* An equal size with fewer atoms, or else `size`: max(n - 3, 0) + min(n, 3) is n. Never faults. */
const Size *size_simplify(SizePool *pool, const Size *size);

/* The q for which a is q * b as polynomials, or NULL. */
const Size *size_exact_quotient(SizePool *pool, const Size *a, const Size *b);

/* `size` with `value` in the place of `symbol`. */
const Size *size_substitute(SizePool *pool, const Size *size, const Symbol *symbol,
                            const Size *value);

/* A size of another pool, in this one. Symbols are matched by name, and declared if need be. */
const Size *size_copy(SizePool *pool, const Size *size);

bool size_is_constant(const Size *size); /* if so, it is size->constant */
bool size_is(const Size *size, int64_t value);
const Symbol *size_as_symbol(const Size *size); /* NULL unless it is exactly one symbol */
bool size_mentions(const Size *size, const Symbol *symbol);
const Symbol *size_find_kind(const Size *size, SymbolKind kind); /* one that it mentions, or NULL */

/* The first symbol that it mentions and that passes the test, or NULL. */
typedef bool SymbolTest(const Symbol *symbol, const void *context);
const Symbol *size_search(const Size *size, SymbolTest *test, const void *context);

SizeRange size_range(const Size *size);

/* The range that it would have if no symbol were above `most`, or its own least value. */
SizeRange size_range_up_to(const Size *size, int64_t most);

/* `values` is indexed by Symbol.index. False on overflow or division by zero. Allocates nothing. */
bool size_evaluate(const Size *size, const int64_t *values, int64_t *result);

void size_print(Text *text, const Size *size); /* "12 * batch + 1" */
const char *size_string(Arena *arena, const Size *size);

#endif
