#include "tests/reference/sizes.h"

#include <inttypes.h>

Sizes sizes_new(Arena *arena, const SizePool *pool) {
    int count = size_symbol_count(pool);
    Sizes sizes = {pool, NEW_ARRAY(arena, int64_t, count), NEW_ARRAY(arena, bool, count)};
    for (int i = 0; i < count; i++)
        sizes.known[i] = size_symbol_at(pool, i)->kind == SYMBOL_TRIP;
    return sizes;
}

Sizes sizes_copy(Arena *arena, const Sizes *sizes) {
    size_t count = (size_t)size_symbol_count(sizes->pool);
    return (Sizes){sizes->pool, arena_copy(arena, sizes->values, count * sizeof *sizes->values),
                   arena_copy(arena, sizes->known, count * sizeof *sizes->known)};
}

void sizes_set(Sizes *sizes, const Symbol *symbol, int64_t value) {
    if (value < symbol->range.low || value > symbol->range.high)
        bail(DTYPEC_BAD_INPUT, "the size %s cannot be %" PRId64, symbol->name, value);
    sizes->values[symbol->index] = value;
    sizes->known[symbol->index] = true;
}

/* The first unknown symbol of `size` whose index is `from` or more, or NULL. */
static const Symbol *find_unknown(const Sizes *sizes, const Size *size, int from) {
    for (int i = from; size && i < size_symbol_count(sizes->pool); i++)
        if (!sizes->known[i] && size_mentions(size, size_symbol_at(sizes->pool, i)))
            return size_symbol_at(sizes->pool, i);
    return NULL;
}

static bool evaluate_at(Sizes *sizes, const Size *size, const Symbol *symbol, int64_t value,
                        int64_t *result) {
    sizes->values[symbol->index] = value;
    return size_evaluate(size, sizes->values, result);
}

/* Draws a line through the size's values at 0 and 1, and tries where that meets `actual`. */
static bool solve(Sizes *sizes, const Size *size, int64_t actual) {
    const Symbol *symbol = find_unknown(sizes, size, 0);
    int64_t at_zero;
    int64_t at_one;
    if (!symbol || find_unknown(sizes, size, symbol->index + 1) ||
        !evaluate_at(sizes, size, symbol, 0, &at_zero) ||
        !evaluate_at(sizes, size, symbol, 1, &at_one) || at_one == at_zero)
        return false;
    int64_t guess = (actual - at_zero) / (at_one - at_zero);
    int64_t reached;
    if (!evaluate_at(sizes, size, symbol, guess, &reached) || reached != actual)
        return false;
    sizes_set(sizes, symbol, guess);
    return true;
}

/* In min(n, 8) or (n + 1) / 2, a value that fits need not be the right one. */
static bool is_polynomial(const Size *size) {
    for (int i = 0; i < size->term_count; i++)
        for (int j = 0; j < size->terms[i].factor_count; j++)
            if (size->terms[i].factors[j]->kind != ATOM_SYMBOL)
                return false;
    return true;
}

bool sizes_learn(Sizes *sizes, const Shape *shape, const Tensor *tensor) {
    bool learnt = false;
    for (int i = 0; i < shape->rank && i < tensor->rank; i++)
        learnt |= is_polynomial(shape->sizes[i]) && solve(sizes, shape->sizes[i], tensor->shape[i]);
    return learnt;
}

static void check_known(const Sizes *sizes, const Size *size) {
    const Symbol *symbol = find_unknown(sizes, size, 0);
    if (symbol)
        bail(DTYPEC_BAD_INPUT, "no tensor's shape gives the size %s", symbol->name);
}

void sizes_check_known(const Sizes *sizes, const Node *node) {
    const Attributes *given = &node->attributes;
    const Size *attributes[] = {given->value, given->start, given->stop, given->before,
                                given->after};
    for (int i = 0; i < COUNT_OF(attributes); i++)
        check_known(sizes, attributes[i]);
    for (int i = 0; i < node->shape.rank; i++)
        check_known(sizes, node->shape.sizes[i]);
    for (const Requirement *wanted = node->requirements; wanted; wanted = wanted->next) {
        check_known(sizes, wanted->left);
        check_known(sizes, wanted->right);
    }
}
