#include "tests/support/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "graph/random.h"
#include "tests/support/harness.h"

uint64_t random_bits(Random *random) {
    random->state += RANDOM_STEP;
    return random_mix(random->state);
}

int64_t random_between(Random *random, int64_t low, int64_t high) {
    uint64_t span = (uint64_t)high - (uint64_t)low + 1;
    uint64_t bits = random_bits(random);
    return (int64_t)((uint64_t)low + (span ? bits % span : bits));
}

double random_uniform(Random *random, double low, double high) {
    return low + (high - low) * (double)(random_bits(random) >> 11) * 0x1p-53;
}

double random_normal(Random *random) {
    double radius = sqrt(-2 * log(1 - random_uniform(random, 0, 1)));
    return radius * cos(random_uniform(random, 0, 2 * M_PI));
}

/* ---- Tensors ------------------------------------------------------------------------------ */

static bool is_integral(DType dtype) {
    return dtype == DT_BOOL || dtype_is_integer(dtype);
}

void fill_uniform(const Tensor *tensor, Random *random, double low, double high) {
    low = fmax(low, dtype_traits(tensor->dtype)->lowest);
    high = fmin(high, dtype_traits(tensor->dtype)->highest);
    bool whole = is_integral(tensor->dtype);
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        double value = random_uniform(random, low, high + whole);
        dtype_store_real(tensor->dtype, tensor_element(tensor, i), whole ? floor(value) : value);
    }
}

void fill_typical(const Tensor *tensor, Random *random) {
    if (is_integral(tensor->dtype)) {
        fill_uniform(tensor, random, -100, 100);
        return;
    }
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++)
        dtype_store_real(tensor->dtype, tensor_element(tensor, i), random_normal(random));
}

void fill_awkward(const Tensor *tensor, Random *random) {
    const DTypeTraits *traits = dtype_traits(tensor->dtype);
    double normal = ldexp(1, traits->min_exponent);
    double subnormal = ldexp(normal, 1 - traits->precision);
    const double awkward[] = {0,
                              -0.0,
                              1,
                              -1,
                              0.5,
                              -1.5,
                              2.5,
                              normal,
                              subnormal,
                              -subnormal,
                              INFINITY,
                              -INFINITY,
                              NAN,
                              traits->lowest,
                              traits->highest};
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        uint64_t bits[] = {random_bits(random), random_bits(random)};
        int64_t choice = random_between(random, 0, 2 * COUNT_OF(awkward) - 1);
        if (tensor->dtype == DT_BOOL)
            dtype_store_integer(DT_BOOL, tensor_element(tensor, i), choice & 1);
        else if (choice < COUNT_OF(awkward))
            dtype_store_real(tensor->dtype, tensor_element(tensor, i), awkward[choice]);
        else
            memcpy(tensor_element(tensor, i), bits, (size_t)traits->bytes);
    }
}

/* ---- The inputs of a graph ---------------------------------------------------------------- */

typedef struct {
    const Graph *graph;
    const char *sizes;
    int64_t *values; /* by Symbol.index */
    bool *given;
} Bindings;

static Bindings bind_sizes(Arena *arena, const Graph *graph, const char *sizes) {
    int count = size_symbol_count(graph->sizes);
    Bindings bindings = {graph, sizes, NEW_ARRAY(arena, int64_t, count),
                         NEW_ARRAY(arena, bool, count)};
    for (const char *next = sizes; *(next += strspn(next, ", "));) {
        const char *name = arena_string(arena, next, strcspn(next, "= "));
        const char *equals = strchr(next, '=');
        if (!equals)
            give_up("\"%s\" is no list of NAME=VALUE", sizes);
        char *end;
        int64_t value = strtoll(equals + 1, &end, 10);
        const Symbol *symbol = size_find_symbol(graph->sizes, name);
        if (symbol) {
            bindings.values[symbol->index] = value;
            bindings.given[symbol->index] = true;
        }
        next = end;
    }
    return bindings;
}

static int64_t evaluate(const Bindings *bindings, const Size *size) {
    const SizePool *pool = bindings->graph->sizes;
    for (int i = 0; i < size_symbol_count(pool); i++) {
        const Symbol *symbol = size_symbol_at(pool, i);
        if (!bindings->given[i] && symbol->kind != SYMBOL_TRIP && size_mentions(size, symbol))
            give_up("\"%s\" gives no value for %s", bindings->sizes, symbol->name);
    }
    int64_t value;
    if (!size_evaluate(size, bindings->values, &value))
        give_up("a size overflows or divides by zero with \"%s\"", bindings->sizes);
    return value;
}

static double axis_length(const Bindings *bindings, const Node *user, int operand) {
    return (double)evaluate(bindings, user->operands[operand]->shape.sizes[user->attributes.axis]);
}

/* Fills the tensor again if `user` is particular about this operand. */
static void suit(const Bindings *bindings, const Node *user, int operand, const Tensor *tensor,
                 Random *random) {
    Op op = user->op;
    Family family = op_traits(op)->family;
    bool is_index = operand == 1 && dtype_is_integer(tensor->dtype);
    if (is_index && op == OP_UPDATE_SLICE)
        fill_uniform(tensor, random, 0,
                     axis_length(bindings, user, 0) - axis_length(bindings, user, 2));
    else if (is_index &&
             (family == FAMILY_GATHER || family == FAMILY_SCATTER || op == OP_CROSS_ENTROPY))
        fill_uniform(tensor, random, 0, axis_length(bindings, user, 0) - 1);
    else if (operand == 1 && is_integral(tensor->dtype) && op_traits(op)->divides)
        fill_uniform(tensor, random, 1, 20);
    else if (operand == 2 && op == OP_BATCH_NORM)
        fill_uniform(tensor, random, 0.5, 2);
    else if (op == OP_BINARY_CROSS_ENTROPY || (operand == 1 && op == OP_CROSS_ENTROPY))
        fill_uniform(tensor, random, 0.0625, 0.9375);
}

static Tensor random_input(Arena *arena, const Bindings *bindings, const Node *node,
                           Random *random) {
    Tensor tensor = {node->attributes.name, node->dtype, node->shape.rank};
    for (int i = 0; i < tensor.rank; i++)
        tensor.shape[i] = evaluate(bindings, node->shape.sizes[i]);
    tensor = tensor_allocate(arena, tensor);
    fill_typical(&tensor, random);
    for (int id = node->id + 1; id < bindings->graph->nodes.count; id++) {
        const Node *user = bindings->graph->nodes.items[id];
        for (int i = 0; i < user->operand_count; i++)
            if (user->operands[i] == node)
                suit(bindings, user, i, &tensor, random);
    }
    return tensor;
}

Tensors random_inputs(Arena *arena, const Graph *graph, const char *sizes, uint64_t seed) {
    Bindings bindings = bind_sizes(arena, graph, sizes ? sizes : "");
    Random random = {seed};
    Tensors tensors = {0};
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        if ((node->op == OP_INPUT || node->op == OP_PARAM) &&
            !tensors_find(&tensors, node->attributes.name))
            PUSH(arena, &tensors, random_input(arena, &bindings, node, &random));
    }
    return tensors;
}
