#include "analyzer/causes/weight_groups.h"

#include <limits.h>
#include <stdlib.h>

/* A dtype must have this many more groups than the narrowest to be taken for the model's own. */
enum { MARGIN = 2 };

typedef struct {
    int count;
    DTypeSet dtypes;
} Tally;

WeightTree weight_tree_new(Arena *arena) {
    return (WeightTree){arena, .by_path = {arena}, .by_last_step = {arena}};
}

/* The length of the path that is one step longer than the first `length` bytes of the name, or 0 if
 * that was all of it. */
static size_t next_path(const char *name, size_t length) {
    return name[length] ? length + 1 + strcspn(name + length + 1, ".") : 0;
}

static const char *last_step(const char *path, size_t length) {
    const char *dot = memrchr(path, '.', length);
    return dot ? dot + 1 : path;
}

static void count_in(Map *tallies, const char *key, size_t length, DType dtype) {
    Tally *tally = map_get(tallies, key, length);
    if (!tally)
        map_put(tallies, key, length, tally = NEW(tallies->arena, Tally));
    tally->count++;
    tally->dtypes |= dtype_set_of(dtype);
}

void weight_tree_add(WeightTree *tree, const Weight *weight) {
    PUSH(tree->arena, &tree->weights, weight);
    tree->dtypes |= dtype_set_of(weight->dtype);
    for (int i = 0; i < weight->names.count; i++) {
        const char *name = weight->names.items[i];
        for (size_t length = 0; (length = next_path(name, length));) {
            const char *step = last_step(name, length);
            count_in(&tree->by_path, name, length, weight->dtype);
            count_in(&tree->by_last_step, step, (size_t)(name + length - step), weight->dtype);
        }
    }
}

/* How many weights are under the key if all have this dtype, and otherwise 0. */
static int count_if_uniform(const Map *tallies, const char *key, size_t length, DType dtype) {
    const Tally *tally = map_get(tallies, key, length);
    return tally && tally->dtypes == dtype_set_of(dtype) ? tally->count : 0;
}

const char *weight_submodule(const WeightTree *tree, const Weight *weight) {
    const char *best = weight->names.items[0];
    size_t best_length = strlen(best);
    for (int i = 0, most = 0; i < weight->names.count; i++) {
        const char *name = weight->names.items[i];
        for (size_t length = 0; (length = next_path(name, length));) {
            int count = count_if_uniform(&tree->by_path, name, length, weight->dtype);
            if (count > most) {
                most = count;
                best = name;
                best_length = length;
            }
        }
    }
    return arena_string(tree->arena, best, best_length);
}

/* The last step that is a number, as a layer's is; or NULL. */
static const char *find_layer(const char *path) {
    const char *layer = NULL;
    for (size_t length = 0; (length = next_path(path, length));) {
        const char *step = last_step(path, length);
        if (step < path + length && step + strspn(step, "0123456789") == path + length)
            layer = step;
    }
    return layer;
}

const char *weight_group(const WeightTree *tree, const Weight *weight) {
    const char *path = weight_submodule(tree, weight), *layer = find_layer(path);
    if (!layer)
        return path;
    const char *last = last_step(path, strlen(path));
    if (last != layer && count_if_uniform(&tree->by_last_step, last, strlen(last), weight->dtype))
        return last;

    /* A run of neighbouring layers goes by the first of them. */
    const char *first = path;
    char *rest;
    for (long number = strtol(layer, &rest, 10); number > 0; number--) {
        const char *before =
            arena_format(tree->arena, "%.*s%ld%s", (int)(layer - path), path, number - 1, rest);
        if (!count_if_uniform(&tree->by_path, before, strlen(before), weight->dtype))
            break;
        first = before;
    }
    return first;
}

/* No whole model works in fp8, so that ranks after all other floats. */
static int working_bytes(DType dtype) {
    return dtype_bytes(dtype) > 1 ? dtype_bytes(dtype) : INT_MAX;
}

/* Of each dtype, in the order in which they were first met. */
typedef struct {
    ARRAY(DType) dtypes;
    int weights[DTYPE_COUNT], groups[DTYPE_COUNT];
} Counts;

static Counts count_groups(const WeightTree *tree, int least_rank) {
    Counts counts = {0};
    Map seen = {tree->arena};
    for (int i = 0; i < tree->weights.count; i++) {
        const Weight *weight = tree->weights.items[i];
        if (weight->rank < least_rank)
            continue;
        if (!counts.weights[weight->dtype]++)
            PUSH(tree->arena, &counts.dtypes, weight->dtype);
        const char *key =
            arena_format(tree->arena, "%d %s", weight->dtype, weight_group(tree, weight));
        counts.groups[weight->dtype] += !map_get_string(&seen, key);
        map_put_string(&seen, key, &seen);
    }
    return counts;
}

/* Weights do not become 16-bit by accident, so this is the narrowest dtype, unless another is in
 * MARGIN more groups. Vectors are left out, as norms are often kept in f32 on purpose. */
DType weight_tree_prevailing(const WeightTree *tree, DTypeSet inputs) {
    Counts counts = count_groups(tree, 2);
    if (!counts.dtypes.count)
        counts = count_groups(tree, 0);
    if (!counts.dtypes.count)
        return DT_F32;
    DType narrowest = counts.dtypes.items[0], scattered = narrowest;
    for (int i = 0; i < counts.dtypes.count; i++) {
        DType dtype = counts.dtypes.items[i];
        counts.groups[dtype] += (inputs & dtype_set_of(dtype)) != 0;
        if (working_bytes(dtype) < working_bytes(narrowest) ||
            (working_bytes(dtype) == working_bytes(narrowest) &&
             counts.weights[dtype] > counts.weights[narrowest]))
            narrowest = dtype;
        if (counts.groups[dtype] > counts.groups[scattered])
            scattered = dtype;
    }
    return counts.groups[scattered] >= counts.groups[narrowest] + MARGIN ? scattered : narrowest;
}
