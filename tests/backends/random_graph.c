/* Seeded random graphs of ops whose results are exact, so that any wrong index, lost store or
 * moved rounding shows. A statement is proposed as text, and kept if the graph takes it. */
#include "base/text.h"
#include "tests/backends/cases.h"
#include "tests/support/graph_text.h"
#include "tests/support/random.h"

enum { STATEMENTS = 24, MAX_ELEMENTS = 20000 };

#define INPUTS \
    "dim(n, 1, 8); dim(m, 1, 8); v0: f32[n, 6, 16]; v1: bf16[m, 16]; v2: i32[4, n, m]; v3: u8[96]"
#define RUNS "n=4, m=8 | n=3, m=5 | n=1, m=1"

typedef struct {
    Arena *arena;
    Random random;
    const char *text;
    ARRAY(const Node *) values; /* value i is called v<i> */
} Maker;

static int between(Maker *maker, int low, int high) {
    return (int)random_between(&maker->random, low, high);
}

#define ONE_OF(maker, ...) \
    ((const char *[]){     \
        __VA_ARGS__})[between(maker, 0, COUNT_OF(((const char *[]){__VA_ARGS__})) - 1)]

/* Mostly a recent one, which makes for long chains. */
static int any_value(Maker *maker) {
    int last = maker->values.count - 1;
    return between(maker, between(maker, 0, 2) && last > 3 ? last - 3 : 0, last);
}

typedef struct {
    const char *name, *dtype;
    const Shape *shape;
    int axis; /* any of its axes */
} Subject;

static const char *size_of(const Maker *maker, const Subject *x, int axis) {
    return size_string(maker->arena, x->shape->sizes[axis]);
}

/* ---- Proposals ---------------------------------------------------------------------------- */

static const char *unary(Maker *maker, const Subject *x) {
    const char *op = ONE_OF(maker, "neg", "abs", "sqrt", "f32", "bf16", "f16", "i32", "u8", "i64");
    return arena_format(maker->arena, "%s(%s)", op, x->name);
}

static const char *binary(Maker *maker, const Subject *x) {
    const char *op = ONE_OF(maker, "add", "sub", "mul", "div");
    return arena_format(maker->arena, "%s(%s, %s(v%d))", op, x->name, x->dtype, any_value(maker));
}

static const char *transpose(Maker *maker, const Subject *x) {
    return arena_format(maker->arena, "transpose(%s, axes=[%d, %d])", x->name, x->axis,
                        between(maker, 0, x->shape->rank - 1));
}

/* Splits an axis, merges it with the next, or adds one of size 1. */
static const char *reshape(Maker *maker, const Subject *x) {
    Text sizes = {maker->arena};
    const char *middle = ONE_OF(maker, "-1, 2", "-1, 3", "2, -1", "-1, 8", "-1, 1", "-1", "-1");
    int merged = between(maker, 0, 1);
    for (int axis = 0; axis < x->shape->rank; axis += axis == x->axis ? 1 + merged : 1)
        text_format(&sizes, "%s%s", axis ? ", " : "",
                    axis == x->axis ? middle : size_of(maker, x, axis));
    return arena_format(maker->arena, "reshape(%s, [%s])", x->name, text_string(&sizes));
}

static const char *slice(Maker *maker, const Subject *x) {
    const char *range =
        ONE_OF(maker, "start=1, stop=end", "start=0, stop=-1", "start=0, stop=end, step=2",
               "start=-1, stop=end, step=-1", "start=8, stop=end", "start=0, stop=1",
               "start=-2, stop=0, step=-3", "start=-1, stop=end, step=-2", "start=0, stop=n");
    return arena_format(maker->arena, "slice(%s, axis=%d, %s)", x->name, x->axis, range);
}

static const char *concat(Maker *maker, const Subject *x) {
    return arena_format(maker->arena, "concat(%s, %s(v%d), axis=%d)", x->name, x->dtype,
                        any_value(maker), x->axis);
}

static const char *pad(Maker *maker, const Subject *x) {
    const char *before = ONE_OF(maker, "0", "1", "8", "m");
    return arena_format(maker->arena, "pad(%s, axis=%d, before=%s, after=%d, data=3)", x->name,
                        x->axis, before, between(maker, 0, 2));
}

/* Sums are of integers, whose order does not matter. Adding 0 hides which zero is the larger. */
static const char *reduction(Maker *maker, const Subject *x, const char *keep) {
    if (between(maker, 0, 1))
        return arena_format(maker->arena, "%s(sum(i32(%s), axes=%d%s))", x->dtype, x->name, x->axis,
                            keep);
    return arena_format(maker->arena, "add(%s(%s, axes=%d%s), 0)", ONE_OF(maker, "max", "min"),
                        x->name, x->axis, keep);
}

static const char *reduce(Maker *maker, const Subject *x) {
    return reduction(maker, x, ONE_OF(maker, "", ", keep"));
}

static const char *centre(Maker *maker, const Subject *x) {
    return arena_format(maker->arena, "sub(%s, %s)", x->name, reduction(maker, x, ", keep"));
}

static const char *scan(Maker *maker, const Subject *x) {
    return arena_format(maker->arena, "cumsum(i32(%s), axis=%d)", x->name, x->axis);
}

static const char *indexed(Maker *maker, const Subject *x) {
    const char *index = arena_format(maker->arena, "mod(i64(%s), size(i64, value=%s))", x->name,
                                     size_of(maker, x, x->axis));
    if (between(maker, 0, 1))
        return arena_format(maker->arena, "gather(%s, %s, axis=%d)", x->name, index, x->axis);
    return arena_format(maker->arena, "scatter(%s, %s, neg(%s), axis=%d)", x->name, index, x->name,
                        x->axis);
}

static const char *(*const proposals[])(Maker *, const Subject *) = {
    unary, binary, binary, binary, binary, transpose, transpose, reshape, reshape,
    slice, concat, concat, pad,    reduce, centre,    centre,    scan,    indexed};

/* ---- Graphs ------------------------------------------------------------------------------- */

/* Never empty, never huge, and valid for all sizes. */
static bool is_usable(const Graph *graph) {
    for (int i = 0; i < graph->nodes.count; i++) {
        SizeRange count = size_range(shape_count(graph->sizes, &graph->nodes.items[i]->shape));
        if (graph->nodes.items[i]->requirements || count.low < 1 || count.high > MAX_ELEMENTS)
            return false;
    }
    return true;
}

static void propose(Maker *maker) {
    int chosen = any_value(maker);
    const Node *node = maker->values.items[chosen];
    Subject x = {arena_format(maker->arena, "v%d", chosen), dtype_name(node->dtype), &node->shape};
    if (!node->shape.rank || node->shape.rank > 5)
        return;
    x.axis = between(maker, 0, 1) ? node->shape.rank - 1 : between(maker, 0, node->shape.rank - 1);
    const char *expression = proposals[between(maker, 0, COUNT_OF(proposals) - 1)](maker, &x);
    const char *text =
        arena_format(maker->arena, "%s;\nv%d = %s", maker->text, maker->values.count, expression);
    Graph *graph;
    if (graph_parse(maker->arena, text, &graph, NULL) != DTYPEC_OK || !is_usable(graph))
        return;
    maker->text = text;
    PUSH(maker->arena, &maker->values, graph->nodes.items[graph->nodes.count - 1]);
}

const char *compare_random_graph(Arena *arena, uint64_t seed, dtypec_device device) {
    Maker maker = {arena, {seed}, INPUTS};
    const Graph *graph = graph_of(arena, INPUTS);
    for (int i = 0; i < graph->nodes.count; i++)
        PUSH(arena, &maker.values, graph->nodes.items[i]);
    while (maker.values.count < STATEMENTS)
        propose(&maker);
    for (int i = 0; i < STATEMENTS; i++)
        if (i >= STATEMENTS - 2 || between(&maker, 0, 5) == 0)
            maker.text = arena_format(arena, "%s; output(v%d)", maker.text, i);

    Comparison comparison = {graph_of(arena, "%s", maker.text), EXACT, TYPICAL, RUNS};
    const char *fault = compare_with_reference(arena, &comparison, device);
    return fault ? arena_format(arena, "the random graph of seed %llu:\n%s\n%s",
                                (unsigned long long)seed, maker.text, fault)
                 : NULL;
}
