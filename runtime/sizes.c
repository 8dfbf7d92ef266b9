/* Reads run-time sizes off tensors' shapes. An axis whose declared size is linear in one unknown
 * gives that unknown, which may unlock others, so the axes are gone through until nothing is new:
 *
 *     x: [n, n + m] is given [3, 10]      n = 3, and then m = 7
 *
 * An axis with no unknown left must match. */
#include "runtime/sizes.h"

#include <inttypes.h>
#include <string.h>

#include "codegen/ir/value.h"

Symbols symbols_new(Arena *arena, const SizePool *pool) {
    int count = size_symbol_count(pool);
    return (Symbols){pool, NEW_ARRAY(arena, int64_t, count), NEW_ARRAY(arena, bool, count)};
}

void symbols_copy(Symbols *to, const Symbols *from) {
    for (int i = 0; i < size_symbol_count(from->pool); i++) {
        to->values[i] = from->values[i];
        to->known[i] = from->known[i];
    }
}

bool symbols_equal(const Symbols *a, const Symbols *b) {
    return !memcmp(a->values, b->values, (size_t)size_symbol_count(a->pool) * sizeof *a->values);
}

static Status assign(Symbols *symbols, const Symbol *symbol, int64_t value, Error *error) {
    bool is_low = value < symbol->range.low;
    if (is_low || value > symbol->range.high)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "the size \"%s\" is %" PRId64 ", but must be at %s %" PRId64, symbol->name,
                    value, is_low ? "least" : "most",
                    is_low ? symbol->range.low : symbol->range.high);
    symbols->values[symbol->index] = value;
    symbols->known[symbol->index] = true;
    return DTYPEC_OK;
}

Status symbols_set(Symbols *symbols, const char *name, int64_t value, Error *error) {
    const Symbol *symbol = size_find_symbol(symbols->pool, name);
    if (!symbol || symbol->kind == SYMBOL_TRIP)
        return FAIL(error, DTYPEC_BAD_INPUT, "the model has no size \"%s\"", name);
    return assign(symbols, symbol, value, error);
}

const Symbol *symbols_find_unknown(const Symbols *symbols) {
    for (int i = 0; i < size_symbol_count(symbols->pool); i++) {
        const Symbol *symbol = size_symbol_at(symbols->pool, i);
        if (!symbols->known[i] && symbol->kind != SYMBOL_TRIP)
            return symbol;
    }
    return NULL;
}

Status symbols_require_all(const Symbols *symbols, Error *error) {
    const Symbol *unknown = symbols_find_unknown(symbols);
    if (!unknown)
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_BAD_INPUT,
                "no input's shape shows the size \"%s\": give it with --set %s=N, or with "
                "dtypec_session_set_size",
                unknown->name, unknown->name);
}

Status symbols_evaluate(const Symbols *symbols, const Size *size, int64_t *value, Error *error) {
    if (size_evaluate(size, symbols->values, value))
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_BAD_INPUT, "with these inputs a size overflows, or is divided by 0");
}

Status symbols_describe(const Symbols *symbols, const Node *node, Tensor *tensor, Error *error) {
    *tensor = (Tensor){node->attributes.name, node->dtype, node->shape.rank};
    for (int axis = 0; axis < tensor->rank; axis++)
        TRY(symbols_evaluate(symbols, node->shape.sizes[axis], &tensor->shape[axis], error));
    return DTYPEC_OK;
}

/* ---- Messages ----------------------------------------------------------------------------- */

/* ", where batch is 2 and length is 7", for the known symbols in some sizes. */
static const char *where_clause(const Symbols *symbols, const Size *const *sizes, int count,
                                Arena *arena) {
    Text text = {arena};
    for (int i = 0; i < size_symbol_count(symbols->pool); i++) {
        const Symbol *symbol = size_symbol_at(symbols->pool, i);
        bool mentioned = false;
        for (int j = 0; j < count; j++)
            mentioned |= size_mentions(sizes[j], symbol);
        if (mentioned && symbols->known[i])
            text_format(&text, "%s %s is %" PRId64, text.length ? " and" : ", where", symbol->name,
                        symbols->values[i]);
    }
    return text_string(&text);
}

static const char *role_of(const Node *node) {
    return node->op == OP_INPUT ? "input" : node->op == OP_STATE ? "state" : "parameter";
}

static Status refuse_type(const Symbols *symbols, const Binding *binding, Arena *arena,
                          Error *error) {
    const Node *node = binding->node;
    return FAIL(error, DTYPEC_BAD_INPUT, "the %s \"%s\" is %s, but must be %s%s", role_of(node),
                node->attributes.name, tensor_type_string(arena, binding->tensor),
                type_string(arena, node->dtype, &node->shape),
                where_clause(symbols, node->shape.sizes, node->shape.rank, arena));
}

Status symbols_check_requirements(const Symbols *symbols, const Node *node, Arena *arena,
                                  Error *error) {
    for (const Requirement *wanted = node->requirements; wanted; wanted = wanted->next) {
        int64_t left, right;
        TRY(symbols_evaluate(symbols, wanted->left, &left, error));
        TRY(symbols_evaluate(symbols, wanted->right, &right, error));
        bool must_equal = wanted->relation == REQUIRE_EQUAL;
        if (must_equal ? left == right : left <= right)
            continue;
        return FAIL(error, DTYPEC_BAD_INPUT, "%s needs %s %s %s, which is false here%s",
                    node_label(arena, node), size_string(arena, wanted->left),
                    must_equal ? "==" : "<=", size_string(arena, wanted->right),
                    where_clause(symbols, (const Size *[]){wanted->left, wanted->right}, 2, arena));
    }
    return DTYPEC_OK;
}

/* ---- Learning ----------------------------------------------------------------------------- */

typedef struct {
    const Symbols *symbols;
    const Symbol *except;
} Unknowns;

static bool is_unknown(const Symbol *symbol, const void *context) {
    const Unknowns *unknowns = context;
    return !unknowns->symbols->known[symbol->index] && symbol != unknowns->except;
}

/* How many symbols in `size` are unknown, up to 2, and one of them. */
static int find_unknown(const Symbols *symbols, const Size *size, const Symbol **unknown) {
    *unknown = size_search(size, is_unknown, &(Unknowns){symbols});
    return !*unknown ? 0 : size_search(size, is_unknown, &(Unknowns){symbols, *unknown}) ? 2 : 1;
}

/* Solves size == actual, if it is linear in the symbol: n, 2 * n or n + 1, but not n / 2. */
static bool solve(Symbols *symbols, const Size *size, const Symbol *symbol, int64_t actual,
                  int64_t *solution) {
    for (int i = 0; i < size->term_count; i++) {
        int degree = 0;
        for (int j = 0; j < size->terms[i].factor_count; j++) {
            const Atom *atom = size->terms[i].factors[j];
            if (atom->kind == ATOM_SYMBOL)
                degree += atom->symbol == symbol;
            else if (size_mentions(atom->left, symbol) || size_mentions(atom->right, symbol))
                return false;
        }
        if (degree > 1)
            return false;
    }
    int64_t at[2], slope, rise;
    for (int i = 0; i < 2; i++) {
        symbols->values[symbol->index] = i;
        if (!size_evaluate(size, symbols->values, &at[i]))
            return false;
    }
    if (__builtin_sub_overflow(at[1], at[0], &slope) || slope == 0 ||
        __builtin_sub_overflow(actual, at[0], &rise) || rise == INT64_MIN)
        return false;
    *solution = rise / slope;
    return true;
}

static Status learn_from(Symbols *symbols, const Binding *binding, bool *learnt, Arena *arena,
                         Error *error) {
    const Node *node = binding->node;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        const Size *size = node->shape.sizes[axis];
        const Symbol *symbol = NULL;
        int unknowns = find_unknown(symbols, size, &symbol);
        int64_t actual = binding->tensor->shape[axis], value;
        if (unknowns == 1 && solve(symbols, size, symbol, actual, &value)) {
            Status status = assign(symbols, symbol, value, error);
            if (status) {
                error_prefix(error, "the %s \"%s\" is %s, so ", role_of(node),
                             node->attributes.name, tensor_type_string(arena, binding->tensor));
                return status;
            }
            *learnt = true;
        } else if (!unknowns &&
                   (!size_evaluate(size, symbols->values, &value) || value != actual)) {
            return refuse_type(symbols, binding, arena, error);
        }
    }
    return DTYPEC_OK;
}

Status symbols_learn(Symbols *symbols, const Bindings *bindings, Arena *arena, Error *error) {
    for (int i = 0; i < bindings->count; i++) {
        const Node *node = bindings->items[i].node;
        const Tensor *tensor = bindings->items[i].tensor;
        size_t bytes;
        if (!tensor_bytes(tensor, &bytes) || (bytes && !tensor->data))
            return FAIL(error, DTYPEC_BAD_INPUT, "the %s \"%s\" has no valid dtype, shape or data",
                        role_of(node), node->attributes.name);
        if (tensor->dtype != node->dtype || tensor->rank != node->shape.rank)
            return refuse_type(symbols, &bindings->items[i], arena, error);
    }
    /* The last round learns nothing, and so checks every axis that can be checked. */
    for (bool learnt = true; learnt;) {
        learnt = false;
        for (int i = 0; i < bindings->count; i++)
            TRY(learn_from(symbols, &bindings->items[i], &learnt, arena, error));
    }
    return DTYPEC_OK;
}
