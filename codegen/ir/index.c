/* Keeps every Index in one normal form, so that fusion can compare two accesses by address.
 *
 * Terms are sorted by atom, and three rules remove divisions:
 *
 * - Terms that are multiples of the divisor are divided directly: with c < 8, (8 * r + c) / 8 is r
 *   and (8 * r + c) % 8 is c.
 * - A digit of a digit becomes one digit: p / 4 / 2 is p / 8.
 * - Adjacent digits of one base are joined: p / 6 * 6 + p % 6 is p.
 *
 * The bounds that these rules need come from each atom's extent. */
#include "codegen/ir/index.h"

#include <string.h>

/* Far more than one term for each axis of two tensors. */
enum { MAX_TERMS = 8 * MAX_RANK };

/* An index under construction. Its bytes, up to the last term, are its key in the pool. */
typedef struct {
    const Size *offset;
    IndexTerm terms[MAX_TERMS];
    int count;
} Sum;

IndexPool *index_pool_new(Arena *arena, SizePool *sizes) {
    IndexPool *pool = NEW(arena, IndexPool);
    *pool = (IndexPool){arena, sizes, {arena}, {arena}, {arena}};
    return pool;
}

static const Size *constant(const IndexPool *pool, int64_t value) {
    return size_constant(pool->sizes, value);
}

static bool never_negative(const Size *size) {
    return size_range(size).low >= 0;
}

bool is_multiple(const Size *size, int factor) {
    uint64_t bits = (uint64_t)size->constant;
    for (int i = 0; i < size->term_count; i++)
        bits |= (uint64_t)size->terms[i].coefficient;
    return bits % (uint64_t)factor == 0;
}

/* The highest value if `side` is size_maximum, and the lowest if it is size_minimum. A stride is
 * negative where a slice runs backwards. */
static const Size *bound_of(const IndexPool *pool, const Index *index,
                            const Size *side(SizePool *, const Size *, const Size *)) {
    SizePool *sizes = pool->sizes;
    const Size *bound = index->offset;
    for (int i = 0; i < index->count; i++) {
        const Size *last = size_subtract(sizes, index->terms[i].atom->extent, constant(pool, 1));
        const Size *stride = side(sizes, index->terms[i].stride, constant(pool, 0));
        bound = size_add(sizes, bound, size_multiply(sizes, last, stride));
    }
    return bound;
}

static const Size *extent_of(const IndexPool *pool, const Index *index) {
    return size_add(pool->sizes, bound_of(pool, index, size_maximum), constant(pool, 1));
}

static bool stays_non_negative(const IndexPool *pool, const Index *index) {
    return never_negative(bound_of(pool, index, size_minimum));
}

static bool stays_below(const IndexPool *pool, const Index *index, const Size *bound) {
    return never_negative(size_subtract(pool->sizes, bound, extent_of(pool, index)));
}

/* ---- Sums --------------------------------------------------------------------------------- */

/* Not an initializer, which would clear all the terms too. */
static void sum_begin(Sum *sum, const Size *offset) {
    sum->offset = offset;
    sum->count = 0;
}

static void remove_term(Sum *sum, int place) {
    sum->count--;
    memmove(&sum->terms[place], &sum->terms[place + 1],
            (size_t)(sum->count - place) * sizeof(IndexTerm));
}

static void add_term(const IndexPool *pool, Sum *sum, const IndexAtom *atom, const Size *stride) {
    if (size_is(stride, 0) || size_is(atom->extent, 1))
        return;
    int place = 0;
    while (place < sum->count && sum->terms[place].atom->id < atom->id)
        place++;
    if (place < sum->count && sum->terms[place].atom == atom) {
        sum->terms[place].stride = size_add(pool->sizes, sum->terms[place].stride, stride);
        if (size_is(sum->terms[place].stride, 0))
            remove_term(sum, place);
        return;
    }
    if (sum->count == MAX_TERMS)
        bail(DTYPEC_UNSUPPORTED, "a chain of views is too tangled to index");
    memmove(&sum->terms[place + 1], &sum->terms[place],
            (size_t)(sum->count - place) * sizeof(IndexTerm));
    sum->terms[place] = (IndexTerm){atom, stride};
    sum->count++;
}

static void add_index(const IndexPool *pool, Sum *sum, const Index *index, const Size *stride) {
    SizePool *sizes = pool->sizes;
    sum->offset = size_add(sizes, sum->offset, size_multiply(sizes, index->offset, stride));
    for (int i = 0; i < index->count; i++)
        add_term(pool, sum, index->terms[i].atom,
                 size_multiply(sizes, index->terms[i].stride, stride));
}

static const Index *intern(IndexPool *pool, const Sum *sum) {
    size_t length = offsetof(Sum, terms) + (size_t)sum->count * sizeof(IndexTerm);
    Index *index = map_get(&pool->indices, sum, length);
    if (index)
        return index;
    index = NEW(pool->arena, Index);
    index->offset = sum->offset;
    index->count = sum->count;
    index->terms = arena_copy(pool->arena, sum->terms, (size_t)sum->count * sizeof(IndexTerm));
    for (int i = 0; i < sum->count; i++)
        index->variance |= sum->terms[i].atom->variance;
    map_put(&pool->indices, sum, length, index);
    return index;
}

const Index *index_of_size(IndexPool *pool, const Size *size) {
    Sum sum;
    sum_begin(&sum, size);
    return intern(pool, &sum);
}

const Index *index_of_constant(IndexPool *pool, int64_t value) {
    return index_of_size(pool, constant(pool, value));
}

const Index *index_of_atom(IndexPool *pool, const IndexAtom *atom) {
    Sum sum;
    sum_begin(&sum, constant(pool, 0));
    add_term(pool, &sum, atom, constant(pool, 1));
    return intern(pool, &sum);
}

static IndexAtom *new_atom(IndexPool *pool, IndexAtom draft) {
    draft.id = pool->atom_count++;
    return arena_copy(pool->arena, &draft, sizeof draft);
}

const Index *index_variable(IndexPool *pool, IndexAtom draft) {
    return index_of_atom(pool, new_atom(pool, draft));
}

/* ---- Digits ------------------------------------------------------------------------------- */

/* base / divisor % modulus, without looking inside the base. */
static const Index *digit(IndexPool *pool, const Index *base, const Size *divisor,
                          const Size *modulus) {
    SizePool *sizes = pool->sizes;
    if (modulus && stays_below(pool, base, size_multiply(sizes, divisor, modulus)))
        modulus = NULL;
    if (!modulus && size_is(divisor, 1))
        return base;
    if (stays_below(pool, base, divisor))
        return index_of_constant(pool, 0);

    const void *key[] = {base, divisor, modulus};
    IndexAtom *atom = map_get(&pool->digits, key, sizeof key);
    if (!atom) {
        const Size *whole = extent_of(pool, base);
        const Size *extent = modulus ? modulus : size_exact_quotient(sizes, whole, divisor);
        if (!extent) {
            const Size *last = size_subtract(sizes, whole, constant(pool, 1));
            extent = size_add(sizes, size_divide(sizes, last, divisor), constant(pool, 1));
        }
        atom = new_atom(pool, (IndexAtom){.variance = base->variance,
                                          .extent = extent,
                                          .base = base,
                                          .divisor = divisor,
                                          .modulus = modulus});
        map_put(&pool->digits, key, sizeof key, atom);
    }
    return index_of_atom(pool, atom);
}

/* Whether the two terms are neighbouring digits of one base, whose strides are in the same ratio as
 * their divisors. */
static bool adjacent(const IndexPool *pool, IndexTerm high, IndexTerm low) {
    const Size *modulus = low.atom->modulus;
    return modulus && high.atom->base == low.atom->base &&
           high.atom->divisor == size_multiply(pool->sizes, low.atom->divisor, modulus) &&
           high.stride == size_multiply(pool->sizes, low.stride, modulus);
}

static bool join_two_digits(IndexPool *pool, Sum *sum) {
    for (int i = 0; i < sum->count; i++) {
        for (int j = 0; j < sum->count; j++) {
            IndexTerm high = sum->terms[i], low = sum->terms[j];
            if (i == j || !adjacent(pool, high, low))
                continue;
            remove_term(sum, i > j ? i : j);
            remove_term(sum, i > j ? j : i);
            const Size *modulus =
                high.atom->modulus
                    ? size_multiply(pool->sizes, high.atom->modulus, low.atom->modulus)
                    : NULL;
            add_index(pool, sum, digit(pool, low.atom->base, low.atom->divisor, modulus),
                      low.stride);
            return true;
        }
    }
    return false;
}

static const Index *simplify(IndexPool *pool, Sum *sum) {
    while (join_two_digits(pool, sum))
        continue;
    return intern(pool, sum);
}

const Index *index_add(IndexPool *pool, const Index *sum, const Index *addend, const Size *stride) {
    Sum total;
    sum_begin(&total, constant(pool, 0));
    add_index(pool, &total, sum, constant(pool, 1));
    add_index(pool, &total, addend, stride);
    return simplify(pool, &total);
}

/* Finds index = high * radix + low, with as little as it can in `low`. C's division rounds toward
 * zero, so nothing is taken out if that might leave `low` negative. */
static void split(IndexPool *pool, const Index *index, const Size *radix, const Index **high,
                  const Index **low) {
    const Size *zero = constant(pool, 0);
    const Size *quotient = size_exact_quotient(pool->sizes, index->offset, radix);
    Sum above, below;
    sum_begin(&above, quotient ? quotient : zero);
    sum_begin(&below, quotient ? zero : index->offset);
    for (int i = 0; i < index->count; i++) {
        IndexTerm term = index->terms[i];
        quotient = size_exact_quotient(pool->sizes, term.stride, radix);
        add_term(pool, quotient ? &above : &below, term.atom, quotient ? quotient : term.stride);
    }
    *high = intern(pool, &above);
    *low = intern(pool, &below);
    if (!stays_non_negative(pool, *low)) {
        *high = index_of_size(pool, zero);
        *low = index;
    }
}

/* Finds index = high * factor + low, for a factor of `radix` that `low` stays below, or returns
 * NULL. With column < 144, (column + 144 * row) / 576 is row / 4, whatever the column. */
static const Size *split_by_factor(IndexPool *pool, const Index *index, const Size *radix,
                                   const Index **high, const Index **low) {
    for (int i = 0; i < index->count; i++) {
        const Size *factor = index->terms[i].stride;
        if (size_range(factor).low < 0 || size_range(factor).high < 2 ||
            !size_exact_quotient(pool->sizes, radix, factor))
            continue;
        split(pool, index, factor, high, low);
        if ((*high)->count && stays_non_negative(pool, *high) && stays_below(pool, *low, factor))
            return factor;
    }
    return NULL;
}

static const IndexAtom *lone_digit(const Index *index) {
    bool alone = index->count == 1 && size_is(index->offset, 0) && size_is(index->terms->stride, 1);
    return alone && index->terms->atom->base ? index->terms->atom : NULL;
}

/* A divisor that is the constant 0 belongs to an empty tensor, whose elements nobody reads. */
const Index *index_divide(IndexPool *pool, const Index *index, const Size *divisor) {
    if (size_is(divisor, 1) || size_is(divisor, 0))
        return index;
    const Index *high, *low;
    split(pool, index, divisor, &high, &low);

    const Index *middle, *rest;
    const Size *factor = split_by_factor(pool, low, divisor, &middle, &rest);
    if (factor) {
        middle = index_divide(pool, middle, size_exact_quotient(pool->sizes, divisor, factor));
        return index_add(pool, high, middle, constant(pool, 1));
    }
    const IndexAtom *inner = lone_digit(low);
    const Size *modulus =
        inner && inner->modulus ? size_exact_quotient(pool->sizes, inner->modulus, divisor) : NULL;
    if (inner && (modulus || !inner->modulus))
        low =
            digit(pool, inner->base, size_multiply(pool->sizes, inner->divisor, divisor), modulus);
    else
        low = digit(pool, low, divisor, NULL);
    return index_add(pool, high, low, constant(pool, 1));
}

const Index *index_remainder(IndexPool *pool, const Index *index, const Size *modulus) {
    if (size_is(modulus, 1) || size_is(modulus, 0))
        return index_of_constant(pool, 0);
    const Index *high, *low;
    split(pool, index, modulus, &high, &low);

    const Index *middle, *rest;
    const Size *factor = split_by_factor(pool, low, modulus, &middle, &rest);
    if (factor) {
        middle = index_remainder(pool, middle, size_exact_quotient(pool->sizes, modulus, factor));
        return index_add(pool, rest, middle, factor);
    }
    const IndexAtom *inner = lone_digit(low);
    if (inner && (!inner->modulus || size_exact_quotient(pool->sizes, inner->modulus, modulus)))
        return digit(pool, inner->base, inner->divisor, modulus);
    return digit(pool, low, constant(pool, 1), modulus);
}

/* ---- Tensors ------------------------------------------------------------------------------ */

const Index *index_flatten(IndexPool *pool, const Coordinates *coordinates, const Shape *shape) {
    Sum sum;
    sum_begin(&sum, constant(pool, 0));
    const Size *stride = constant(pool, 1);
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        add_index(pool, &sum, coordinates->at[axis], stride);
        stride = size_multiply(pool->sizes, stride, shape->sizes[axis]);
    }
    return simplify(pool, &sum);
}

Coordinates index_unflatten(IndexPool *pool, const Index *position, const Shape *shape) {
    int leading = 0;
    while (leading < shape->rank && size_is(shape->sizes[leading], 1))
        leading++;
    Coordinates coordinates = {0};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        const Size *size = shape->sizes[axis];
        coordinates.at[axis] = axis == leading ? position : index_remainder(pool, position, size);
        if (axis > leading)
            position = index_divide(pool, position, size);
    }
    return coordinates;
}

const Size *index_stride(const IndexPool *pool, const Index *index, const Index *variable) {
    const Size *stride = constant(pool, 0);
    for (int i = 0; i < index->count && variable->count; i++) {
        const IndexAtom *atom = index->terms[i].atom;
        if (atom == variable->terms->atom)
            stride = index->terms[i].stride;
        else if (atom->variance & variable->variance)
            return NULL;
    }
    return stride;
}

const Condition *index_require_inside(IndexPool *pool, const Condition *rest, const Index *index,
                                      const Size *extent) {
    /* A variable's own extent may be 0, and then it proves nothing. */
    if (stays_non_negative(pool, index) && size_range(extent).low > 0 &&
        stays_below(pool, index, extent))
        return rest;
    Condition key = {index, extent, rest};
    Condition *condition = map_get(&pool->conditions, &key, sizeof key);
    if (!condition) {
        condition = arena_copy(pool->arena, &key, sizeof key);
        map_put(&pool->conditions, &key, sizeof key, condition);
    }
    return condition;
}

bool condition_never_holds(const IndexPool *pool, const Condition *condition) {
    for (; condition; condition = condition->rest) {
        const Size *lowest = bound_of(pool, condition->index, size_minimum);
        if (stays_below(pool, condition->index, constant(pool, 0)) ||
            never_negative(size_subtract(pool->sizes, lowest, condition->extent)))
            return true;
    }
    return false;
}
