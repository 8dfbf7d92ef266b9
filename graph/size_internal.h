/* What the files behind size.h share, and what graph_add needs besides. */
#ifndef GRAPH_SIZE_INTERNAL_H
#define GRAPH_SIZE_INTERNAL_H

#include "graph/size.h"

/* Marks the pool as faulted, and returns a Size to carry on with. */
const Size *size_fault(SizePool *pool);

/* Pairs with `earlier = size_pool_take_fault(pool)`. Returns whether any arithmetic between the
 * two calls faulted, and restores the pool's fault flag. */
bool size_pool_restore_fault(SizePool *pool, bool earlier);

/* The atom as it stands, unfolded. */
const Size *size_of_atom(SizePool *pool, Atom atom);
const Atom *size_as_atom(const Size *size); /* NULL unless it is exactly one atom */

/* size_divide, size_minimum and so on, by the kind of atom that they may make. */
const Size *size_combine(SizePool *pool, AtomKind kind, const Size *a, const Size *b);

/* The sum of those terms of `size` whose coefficients are multiples of `divisor`, over it. */
const Size *size_divisible_terms(SizePool *pool, const Size *size, int64_t divisor);

/* The greatest common divisor of its terms' coefficients and `start`. */
uint64_t size_common_factor(const Size *size, uint64_t start);

/* A total order that depends on structure alone, not on which size was made first. */
int size_compare(const Size *a, const Size *b);

/* How many atoms it has when written out: 0 for a constant, 1 for a symbol. */
int size_weight(const Size *size);

/* What an atom other than a symbol comes to. False on overflow or division by zero. */
bool size_apply(AtomKind kind, int64_t left, int64_t right, int64_t *result);
SizeRange size_atom_range(const Atom *atom);

#endif
