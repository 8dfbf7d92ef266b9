/* The pool, and arithmetic on polynomials in canonical form.
 *
 * An operation expands its operands into a Sum, whose terms are kept sorted, with like terms
 * combined. The Sum is then interned (hash-consed). So (n + 1) * (n - 1) and n * n - 1 are the same
 * pointer. */
#include <string.h>

#include "base/map.h"
#include "graph/size_internal.h"

/* Sizes share their parts, but readers walk them as trees: the weight bounds how long that takes,
 * and the depth how much stack. */
enum { MAX_TERMS = 128, MAX_FACTORS = 16, MAX_WEIGHT = 4096, MAX_DEPTH = 64 };

/* The same few constants and products are asked for over and over. */
enum { RECENT = 256 };

typedef struct {
    const Size *a, *b, *product;
} RecentProduct;

struct SizePool {
    Arena *arena;
    Map sizes, atoms, symbols_by_name;
    ARRAY(Symbol *) symbols;
    bool faulted;
    const Size *recent_constants[RECENT];
    RecentProduct recent_products[RECENT];
};

typedef struct {
    Size size;
    int weight, depth;
} PooledSize;

/* A term that owns its factors, which are sorted. With none it is a constant. */
typedef struct {
    int64_t coefficient;
    int factor_count;
    const Atom *factors[MAX_FACTORS];
} Monomial;

/* A polynomial under construction. Its terms are in graded lexicographic order, the largest
 * first. */
typedef struct {
    bool failed;
    int64_t constant;
    int term_count;
    Monomial terms[MAX_TERMS];
} Sum;

SizePool *size_pool_new(Arena *arena) {
    SizePool *pool = NEW(arena, SizePool);
    *pool = (SizePool){arena, {arena}, {arena}, {arena}};
    return pool;
}

bool size_pool_take_fault(SizePool *pool) {
    return size_pool_restore_fault(pool, false);
}

bool size_pool_restore_fault(SizePool *pool, bool earlier) {
    bool faulted = pool->faulted;
    pool->faulted = earlier;
    return faulted;
}

const Size *size_fault(SizePool *pool) {
    pool->faulted = true;
    return size_constant(pool, 1);
}

/* ---- Symbols ------------------------------------------------------------------------------ */

int size_symbol_count(const SizePool *pool) {
    return pool->symbols.count;
}

const Symbol *size_symbol_at(const SizePool *pool, int index) {
    return pool->symbols.items[index];
}

const Symbol *size_find_symbol(const SizePool *pool, const char *name) {
    return map_get_string(&pool->symbols_by_name, name);
}

const Symbol *size_declare(SizePool *pool, const char *name, SymbolKind kind, SizeRange range) {
    Symbol *symbol = map_get_string(&pool->symbols_by_name, name);
    if (symbol && symbol->range.low > range.low)
        range.low = symbol->range.low;
    if (symbol && symbol->range.high < range.high)
        range.high = symbol->range.high;
    if (range.low > range.high)
        return NULL;
    if (!symbol) {
        symbol = NEW(pool->arena, Symbol);
        *symbol =
            (Symbol){arena_string(pool->arena, name, strlen(name)), kind, pool->symbols.count};
        PUSH(pool->arena, &pool->symbols, symbol);
        map_put_string(&pool->symbols_by_name, name, symbol);
    }
    symbol->range = range;
    return symbol;
}

/* ---- The canonical order ------------------------------------------------------------------ */

static int compare_integers(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int compare_atoms(const Atom *a, const Atom *b) {
    if (a == b)
        return 0;
    if (a->kind != b->kind)
        return compare_integers(a->kind, b->kind);
    if (a->kind == ATOM_SYMBOL)
        return compare_integers(a->symbol->index, b->symbol->index);
    return a->left != b->left ? size_compare(a->left, b->left) : size_compare(a->right, b->right);
}

static int compare_factors(Term a, Term b) {
    if (a.factor_count != b.factor_count)
        return compare_integers(b.factor_count, a.factor_count);
    for (int i = 0; i < a.factor_count; i++)
        if (a.factors[i] != b.factors[i])
            return compare_atoms(a.factors[i], b.factors[i]);
    return 0;
}

int size_compare(const Size *a, const Size *b) {
    if (a->term_count != b->term_count)
        return compare_integers(b->term_count, a->term_count);
    for (int i = 0; i < a->term_count; i++) {
        int order = compare_factors(a->terms[i], b->terms[i]);
        if (!order)
            order = compare_integers(a->terms[i].coefficient, b->terms[i].coefficient);
        if (order)
            return order;
    }
    return compare_integers(a->constant, b->constant);
}

/* ---- Building and interning --------------------------------------------------------------- */

static Term as_term(const Monomial *monomial) {
    return (Term){monomial->coefficient, monomial->factor_count, monomial->factors};
}

/* Counts the constant as the last term. */
static Term term_at(const Size *size, int index) {
    return index < size->term_count ? size->terms[index] : (Term){size->constant};
}

/* Not an initializer, which would clear all the terms too. */
static void sum_begin(Sum *sum) {
    sum->failed = false;
    sum->constant = 0;
    sum->term_count = 0;
}

static void sum_add(Sum *sum, const Monomial *term) {
    if (!term->factor_count) {
        sum->failed |= __builtin_add_overflow(sum->constant, term->coefficient, &sum->constant);
        return;
    }
    int place = 0;
    int order = 1;
    while (place < sum->term_count &&
           (order = compare_factors(as_term(term), as_term(&sum->terms[place]))) > 0)
        place++;
    Monomial *slot = &sum->terms[place];
    size_t later_bytes = (size_t)(sum->term_count - place) * sizeof *slot;
    if (!order) {
        sum->failed |=
            __builtin_add_overflow(slot->coefficient, term->coefficient, &slot->coefficient);
        if (!slot->coefficient) {
            memmove(slot, slot + 1, later_bytes - sizeof *slot);
            sum->term_count--;
        }
    } else if (sum->term_count < MAX_TERMS) {
        memmove(slot + 1, slot, later_bytes);
        *slot = *term;
        sum->term_count++;
    } else {
        sum->failed = true;
    }
}

static void sum_add_product(Sum *sum, Term a, Term b) {
    if (sum->failed || !a.coefficient || !b.coefficient)
        return;
    Monomial product = {.factor_count = a.factor_count + b.factor_count};
    sum->failed = product.factor_count > MAX_FACTORS ||
                  __builtin_mul_overflow(a.coefficient, b.coefficient, &product.coefficient);
    if (sum->failed)
        return;
    int count = 0;
    int from_b = 0;
    for (int from_a = 0; from_a < a.factor_count; from_a++) {
        while (from_b < b.factor_count && compare_atoms(b.factors[from_b], a.factors[from_a]) < 0)
            product.factors[count++] = b.factors[from_b++];
        product.factors[count++] = a.factors[from_a];
    }
    while (from_b < b.factor_count)
        product.factors[count++] = b.factors[from_b++];
    sum_add(sum, &product);
}

static void sum_add_multiple(Sum *sum, const Size *size, Term multiplier) {
    for (int i = 0; i <= size->term_count; i++)
        sum_add_product(sum, term_at(size, i), multiplier);
}

static void measure_atom(PooledSize *whole, const Atom *atom) {
    whole->weight++;
    if (atom->kind == ATOM_SYMBOL)
        return;
    const PooledSize *sides[] = {(const PooledSize *)atom->left, (const PooledSize *)atom->right};
    for (int i = 0; i < COUNT_OF(sides); i++) {
        whole->weight += sides[i]->weight;
        if (whole->depth <= sides[i]->depth)
            whole->depth = sides[i]->depth + 1;
    }
}

static const Size *keep(SizePool *pool, PooledSize draft, const int64_t *key, size_t key_length) {
    draft.size.id = (int)pool->sizes.count;
    PooledSize *kept = arena_copy(pool->arena, &draft, sizeof draft);
    map_put(&pool->sizes, key, key_length * sizeof *key, kept);
    return &kept->size;
}

static const Size *sum_end(SizePool *pool, const Sum *sum) {
    if (sum->failed)
        return size_fault(pool);
    PooledSize draft = {{.constant = sum->constant, .term_count = sum->term_count}};
    int64_t key[1 + MAX_TERMS * (2 + MAX_FACTORS)];
    size_t length = 0;
    key[length++] = sum->constant;
    for (int i = 0; i < sum->term_count; i++) {
        key[length++] = sum->terms[i].coefficient;
        key[length++] = sum->terms[i].factor_count;
        for (int j = 0; j < sum->terms[i].factor_count; j++) {
            key[length++] = (intptr_t)sum->terms[i].factors[j];
            measure_atom(&draft, sum->terms[i].factors[j]);
        }
    }
    const Size *known = map_get(&pool->sizes, key, length * sizeof *key);
    if (known)
        return known;
    if (draft.weight > MAX_WEIGHT || draft.depth > MAX_DEPTH)
        return size_fault(pool);

    Term *terms = NEW_ARRAY(pool->arena, Term, sum->term_count);
    for (int i = 0; i < sum->term_count; i++) {
        terms[i] = as_term(&sum->terms[i]);
        terms[i].factors = arena_copy(pool->arena, terms[i].factors,
                                      (size_t)terms[i].factor_count * sizeof(Atom *));
    }
    draft.size.terms = terms;
    return keep(pool, draft, key, length);
}

int size_weight(const Size *size) {
    return ((const PooledSize *)size)->weight;
}

const Size *size_constant(SizePool *pool, int64_t value) {
    const Size **recent = &pool->recent_constants[(uint64_t)value % (RECENT - 5)]; /* a prime */
    if (*recent && (*recent)->constant == value)
        return *recent;
    const Size *known = map_get(&pool->sizes, &value, sizeof value);
    return *recent = known ? known : keep(pool, (PooledSize){{.constant = value}}, &value, 1);
}

const Size *size_of_atom(SizePool *pool, Atom atom) {
    int64_t key[] = {atom.kind, (intptr_t)atom.symbol, (intptr_t)atom.left, (intptr_t)atom.right};
    Atom *kept = map_get(&pool->atoms, key, sizeof key);
    if (!kept) {
        kept = arena_copy(pool->arena, &atom, sizeof atom);
        map_put(&pool->atoms, key, sizeof key, kept);
    }
    Sum sum;
    sum_begin(&sum);
    sum_add(&sum, &(Monomial){1, 1, {kept}});
    return sum_end(pool, &sum);
}

const Size *size_of_symbol(SizePool *pool, const Symbol *symbol) {
    return size_of_atom(pool, (Atom){ATOM_SYMBOL, symbol});
}

/* ---- Arithmetic --------------------------------------------------------------------------- */

/* a + b * multiplier */
static const Size *add_multiple(SizePool *pool, const Size *a, const Size *b, Term multiplier) {
    Sum sum;
    sum_begin(&sum);
    sum_add_multiple(&sum, a, (Term){1});
    sum_add_multiple(&sum, b, multiplier);
    return sum_end(pool, &sum);
}

const Size *size_add(SizePool *pool, const Size *a, const Size *b) {
    if (size_is(a, 0) || size_is(b, 0))
        return size_is(a, 0) ? b : a;
    int64_t sum;
    if (!a->term_count && !b->term_count && !__builtin_add_overflow(a->constant, b->constant, &sum))
        return size_constant(pool, sum);
    return add_multiple(pool, a, b, (Term){1});
}

const Size *size_subtract(SizePool *pool, const Size *a, const Size *b) {
    int64_t difference;
    if (!a->term_count && !b->term_count &&
        !__builtin_sub_overflow(a->constant, b->constant, &difference))
        return size_constant(pool, difference);
    return add_multiple(pool, a, b, (Term){-1});
}

const Size *size_variable_part(SizePool *pool, const Size *size) {
    return size->constant ? size_divisible_terms(pool, size, 1) : size;
}

const Size *size_multiply(SizePool *pool, const Size *a, const Size *b) {
    if (size_is(a, 1) || size_is(b, 0))
        return b;
    if (size_is(b, 1) || size_is(a, 0))
        return a;
    int64_t product;
    if (!a->term_count && !b->term_count &&
        !__builtin_mul_overflow(a->constant, b->constant, &product))
        return size_constant(pool, product);
    RecentProduct *recent =
        &pool->recent_products[((unsigned)a->id * 31 + (unsigned)b->id) % RECENT];
    if (recent->a == a && recent->b == b)
        return recent->product;
    Sum sum;
    sum_begin(&sum);
    for (int i = 0; i <= b->term_count; i++)
        sum_add_multiple(&sum, a, term_at(b, i));
    const Size *result = sum_end(pool, &sum);
    if (!pool->faulted)
        *recent = (RecentProduct){a, b, result};
    return result;
}

static bool divide_term(Term a, Term b, Monomial *quotient) {
    if (!size_apply(ATOM_DIVIDE, a.coefficient, b.coefficient, &quotient->coefficient) ||
        quotient->coefficient * b.coefficient != a.coefficient)
        return false;
    int cancelled = 0;
    quotient->factor_count = 0;
    for (int i = 0; i < a.factor_count; i++) {
        if (cancelled < b.factor_count && a.factors[i] == b.factors[cancelled])
            cancelled++;
        else
            quotient->factors[quotient->factor_count++] = a.factors[i];
    }
    return cancelled == b.factor_count;
}

const Size *size_divisible_terms(SizePool *pool, const Size *size, int64_t divisor) {
    Sum sum;
    sum_begin(&sum);
    for (int i = 0; i < size->term_count; i++) {
        Monomial quotient;
        if (divide_term(size->terms[i], (Term){divisor}, &quotient))
            sum_add(&sum, &quotient);
    }
    return sum_end(pool, &sum);
}

/* Long division: each step cancels the leading term of what is left. */
static const Size *divide_polynomials(SizePool *pool, const Size *rest, const Size *divisor) {
    const Size *negated = size_subtract(pool, size_constant(pool, 0), divisor);
    Sum quotient;
    sum_begin(&quotient);
    while (!size_is(rest, 0) && !quotient.failed && !pool->faulted) {
        Monomial step;
        if (!divide_term(term_at(rest, 0), term_at(divisor, 0), &step))
            return NULL;
        sum_add(&quotient, &step);
        rest = add_multiple(pool, rest, negated, as_term(&step));
    }
    return sum_end(pool, &quotient);
}

const Size *size_exact_quotient(SizePool *pool, const Size *a, const Size *b) {
    if (size_is(b, 0))
        return NULL;
    bool earlier = size_pool_take_fault(pool);
    const Size *quotient = divide_polynomials(pool, a, b);
    return size_pool_restore_fault(pool, earlier) ? NULL : quotient;
}
