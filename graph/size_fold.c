/* Division, remainder, min, max and comparison, whose results need not be polynomials. Each folds
 * what it can prove, as (4 * n) / 2 is 2 * n, and otherwise makes an atom, as for n / 2. */
#include "graph/size_internal.h"

static uint64_t magnitude(int64_t value) {
    return value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
}

static uint64_t greatest_common_divisor(uint64_t a, uint64_t b) {
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

uint64_t size_common_factor(const Size *size, uint64_t start) {
    for (int i = 0; i < size->term_count; i++)
        start = greatest_common_divisor(start, magnitude(size->terms[i].coefficient));
    return start;
}

static bool never_negative(const Size *size) {
    return size_range(size).low >= 0;
}

/* ---- Proofs ------------------------------------------------------------------------------- */

/* NULL, and no fault, if it overflows. */
static const Size *try_subtract(SizePool *pool, const Size *a, const Size *b) {
    bool earlier = size_pool_take_fault(pool);
    const Size *difference = size_subtract(pool, a, b);
    return size_pool_restore_fault(pool, earlier) ? NULL : difference;
}

/* Whether a + gap <= b by the ranges, for a gap of 0 or 1. */
static bool ranges_order(SizePool *pool, const Size *a, const Size *b, int gap) {
    int64_t highest = size_range(a).high;
    int64_t lowest = size_range(b).low;
    if (highest < lowest || (!gap && highest == lowest))
        return true;
    if (size_is_constant(a) || size_is_constant(b))
        return false;
    const Size *difference = try_subtract(pool, b, a);
    return difference && size_range(difference).low >= gap;
}

/* Ranges forget that n / 2 and min(n, 512) are tied to n, so look inside a lone atom too. */
static bool proves_order(SizePool *pool, const Size *a, const Size *b, int gap) {
    if (ranges_order(pool, a, b, gap))
        return true;
    const Atom *low = size_as_atom(a);
    const Atom *high = size_as_atom(b);
    if (low && low->kind == ATOM_MINIMUM &&
        (ranges_order(pool, low->left, b, gap) || ranges_order(pool, low->right, b, gap)))
        return true;
    if (low && low->kind == ATOM_MAXIMUM && ranges_order(pool, low->left, b, gap) &&
        ranges_order(pool, low->right, b, gap))
        return true;
    if (low && low->kind == ATOM_DIVIDE && never_negative(low->left) &&
        ranges_order(pool, low->left, b, gap))
        return true;
    return high && high->kind == ATOM_MAXIMUM &&
           (ranges_order(pool, a, high->left, gap) || ranges_order(pool, a, high->right, gap));
}

bool size_proves_at_most(SizePool *pool, const Size *a, const Size *b) {
    return a == b || proves_order(pool, a, b, 0);
}

bool size_proves_different(SizePool *pool, const Size *a, const Size *b) {
    if (a == b)
        return false;
    if (proves_order(pool, a, b, 1) || proves_order(pool, b, a, 1))
        return true;
    /* 2 * n is never 7. */
    const Size *difference = try_subtract(pool, a, b);
    uint64_t factor = difference ? size_common_factor(difference, 0) : 0;
    return factor && magnitude(difference->constant) % factor;
}

/* ---- Division ----------------------------------------------------------------------------- */

static const Size *make_atom(SizePool *pool, AtomKind kind, const Size *a, const Size *b) {
    if (size_is_constant(a) && size_is_constant(b)) {
        int64_t value;
        return size_apply(kind, a->constant, b->constant, &value) ? size_constant(pool, value)
                                                                  : size_fault(pool);
    }
    Atom atom = {kind, NULL, a, b};
    SizeRange range = size_atom_range(&atom);
    return range.low == range.high ? size_constant(pool, range.low) : size_of_atom(pool, atom);
}

/* Writes `size` as whole * divisor + rest, with as little in the rest as can be. Division
 * truncates, so the parts can be divided separately only if neither it nor the rest is negative. */
static bool split(SizePool *pool, const Size *size, const Size *divisor, const Size **whole,
                  const Size **rest) {
    if (!size_is_constant(divisor) || divisor->constant <= 0 || !never_negative(size))
        return false;
    int64_t floor = size->constant / divisor->constant - (size->constant % divisor->constant < 0);
    bool earlier = size_pool_take_fault(pool);
    *whole = size_add(pool, size_divisible_terms(pool, size, divisor->constant),
                      size_constant(pool, floor));
    *rest = size_subtract(pool, size, size_multiply(pool, *whole, divisor));
    return !size_pool_restore_fault(pool, earlier) && *rest != size && never_negative(*rest);
}

/* (n / 2 + 1) / 4 is (n + 2) / 8, which keeps a stack of strided convolutions shallow. NULL if
 * `a` has another form. */
static const Size *divide_quotient(SizePool *pool, const Size *a, const Size *b) {
    if (a->term_count != 1 || a->terms->coefficient != 1 || a->terms->factor_count != 1)
        return NULL;
    const Atom *inner = a->terms->factors[0];
    if (inner->kind != ATOM_DIVIDE || !size_is_constant(inner->right) ||
        inner->right->constant <= 0 || a->constant < 0 ||
        (a->constant && !never_negative(inner->left)))
        return NULL;
    bool earlier = size_pool_take_fault(pool);
    const Size *offset = size_multiply(pool, size_constant(pool, a->constant), inner->right);
    const Size *numerator = size_add(pool, inner->left, offset);
    const Size *denominator = size_multiply(pool, inner->right, b);
    return size_pool_restore_fault(pool, earlier) ? NULL
                                                  : size_divide(pool, numerator, denominator);
}

/* NULL if nothing cancels. */
static const Size *divide_by_positive_constant(SizePool *pool, const Size *a, const Size *b) {
    uint64_t factor = size_common_factor(
        a, greatest_common_divisor((uint64_t)b->constant, magnitude(a->constant)));
    if (factor > 1) {
        const Size *reduced = size_exact_quotient(pool, a, size_constant(pool, (int64_t)factor));
        if (reduced)
            return size_divide(pool, reduced, size_constant(pool, b->constant / (int64_t)factor));
    }
    const Size *whole;
    const Size *rest;
    if (split(pool, a, b, &whole, &rest))
        return size_add(pool, whole, size_divide(pool, rest, b));
    return divide_quotient(pool, a, b);
}

static bool is_proper_fraction(SizePool *pool, const Size *a, const Size *b) {
    return never_negative(a) && proves_order(pool, a, b, 1);
}

const Size *size_divide(SizePool *pool, const Size *a, const Size *b) {
    if (size_is(b, 0))
        return size_fault(pool);
    if (size_is_constant(a) && size_is_constant(b))
        return make_atom(pool, ATOM_DIVIDE, a, b);
    const Size *folded = size_exact_quotient(pool, a, b);
    if (!folded && is_proper_fraction(pool, a, b))
        folded = size_constant(pool, 0);
    if (!folded && size_is_constant(b) && b->constant > 0)
        folded = divide_by_positive_constant(pool, a, b);
    return folded ? folded : make_atom(pool, ATOM_DIVIDE, a, b);
}

/* Equal to `size` modulo `divisor`, without its own remainders by that: padding a length to a
 * multiple of 8 gives n + (8 - n % 8) % 8, which comes to 8. */
static const Size *without_remainders(SizePool *pool, const Size *size, const Size *divisor) {
    const Size *sum = size;
    for (int i = 0; i < size->term_count; i++) {
        const Atom *atom = size->terms[i].factors[0];
        if (size->terms[i].factor_count != 1 || atom->kind != ATOM_REMAINDER ||
            !size_exact_quotient(pool, atom->right, divisor))
            continue;
        const Size *change = size_subtract(pool, without_remainders(pool, atom->left, divisor),
                                           size_of_atom(pool, *atom));
        sum =
            size_add(pool, sum,
                     size_multiply(pool, size_constant(pool, size->terms[i].coefficient), change));
    }
    return sum;
}

static bool is_multiple(SizePool *pool, const Size *a, const Size *b) {
    bool earlier = size_pool_take_fault(pool);
    const Size *congruent = without_remainders(pool, a, b);
    return size_exact_quotient(pool, size_pool_restore_fault(pool, earlier) ? a : congruent, b);
}

const Size *size_remainder(SizePool *pool, const Size *a, const Size *b) {
    if (size_is(b, 0))
        return size_fault(pool);
    if (size_is_constant(a) && size_is_constant(b))
        return make_atom(pool, ATOM_REMAINDER, a, b);
    if (is_multiple(pool, a, b))
        return size_constant(pool, 0);
    if (is_proper_fraction(pool, a, b))
        return a;
    const Size *whole;
    const Size *rest;
    if (split(pool, a, b, &whole, &rest))
        return size_remainder(pool, rest, b);
    return make_atom(pool, ATOM_REMAINDER, a, b);
}

/* ---- Comparison --------------------------------------------------------------------------- */

static const Size *extreme(SizePool *pool, AtomKind kind, const Size *a, const Size *b) {
    if (size_proves_at_most(pool, a, b))
        return kind == ATOM_MINIMUM ? a : b;
    if (size_proves_at_most(pool, b, a))
        return kind == ATOM_MINIMUM ? b : a;
    return size_compare(a, b) < 0 ? make_atom(pool, kind, a, b) : make_atom(pool, kind, b, a);
}

const Size *size_minimum(SizePool *pool, const Size *a, const Size *b) {
    return extreme(pool, ATOM_MINIMUM, a, b);
}

const Size *size_maximum(SizePool *pool, const Size *a, const Size *b) {
    return extreme(pool, ATOM_MAXIMUM, a, b);
}

const Size *size_less(SizePool *pool, const Size *a, const Size *b) {
    if (size_proves_at_most(pool, b, a))
        return size_constant(pool, 0);
    return proves_order(pool, a, b, 1) ? size_constant(pool, 1) : make_atom(pool, ATOM_LESS, a, b);
}

const Size *size_equal(SizePool *pool, const Size *a, const Size *b) {
    a = size_simplify(pool, a);
    b = size_simplify(pool, b);
    if (a == b || size_proves_different(pool, a, b))
        return size_constant(pool, a == b);
    const Size *unequal = size_less(pool, size_minimum(pool, a, b), size_maximum(pool, a, b));
    return size_subtract(pool, size_constant(pool, 1), unequal);
}

/* ---- Substitution ------------------------------------------------------------------------- */

const Size *size_combine(SizePool *pool, AtomKind kind, const Size *a, const Size *b) {
    static const Size *(*const operations[])(SizePool *, const Size *, const Size *) = {
        [ATOM_DIVIDE] = size_divide,   [ATOM_REMAINDER] = size_remainder,
        [ATOM_MINIMUM] = size_minimum, [ATOM_MAXIMUM] = size_maximum,
        [ATOM_LESS] = size_less,
    };
    return operations[kind](pool, a, b);
}

static const Size *substitute_atom(SizePool *pool, const Atom *atom, const Symbol *symbol,
                                   const Size *value) {
    if (atom->kind == ATOM_SYMBOL)
        return atom->symbol == symbol ? value : size_of_symbol(pool, atom->symbol);
    const Size *left = size_substitute(pool, atom->left, symbol, value);
    const Size *right = size_substitute(pool, atom->right, symbol, value);
    return size_combine(pool, atom->kind, left, right);
}

const Size *size_substitute(SizePool *pool, const Size *size, const Symbol *symbol,
                            const Size *value) {
    if (!size_mentions(size, symbol))
        return size;
    const Size *sum = size_constant(pool, size->constant);
    for (int i = 0; i < size->term_count; i++) {
        const Term *term = &size->terms[i];
        const Size *product = size_constant(pool, term->coefficient);
        for (int j = 0; j < term->factor_count; j++)
            product = size_multiply(pool, product,
                                    substitute_atom(pool, term->factors[j], symbol, value));
        sum = size_add(pool, sum, product);
    }
    return sum;
}

static const Size *copy_atom(SizePool *pool, const Atom *atom) {
    if (atom->kind != ATOM_SYMBOL) {
        const Size *left = size_copy(pool, atom->left);
        return size_combine(pool, atom->kind, left, size_copy(pool, atom->right));
    }
    const Symbol *symbol = atom->symbol, *own = size_find_symbol(pool, symbol->name);
    return size_of_symbol(
        pool, own ? own : size_declare(pool, symbol->name, symbol->kind, symbol->range));
}

const Size *size_copy(SizePool *pool, const Size *size) {
    const Size *sum = size_constant(pool, size->constant);
    for (int i = 0; i < size->term_count; i++) {
        const Term *term = &size->terms[i];
        const Size *product = size_constant(pool, term->coefficient);
        for (int j = 0; j < term->factor_count; j++)
            product = size_multiply(pool, product, copy_atom(pool, term->factors[j]));
        sum = size_add(pool, sum, product);
    }
    return sum;
}
