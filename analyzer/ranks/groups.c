#include "analyzer/ranks/groups.h"

#include <stdlib.h>

#include "base/hash.h"

/* Member i is bases[base_of[i]] + offsets[i]. Most lists have one base, such as rank % 8, so a
 * rank's group is found from one number, however many members it has. */
struct GroupFormula {
    Groups *groups;
    int count;
    int *base_of; /* -1 for a constant */
    int64_t *offsets;
    ARRAY(const Size *) bases;
    const Size *root;

    int rank_index;              /* among the symbols */
    int64_t *symbols, *values;   /* room for the rank, and for what the bases come to */
    Map by_rank, by_base_values; /* to a Group */
};

Groups groups_new(Arena *arena, int world_size) {
    return (Groups){arena, world_size, .formulas = {arena}, .groups = {arena}};
}

/* ---- Formulas ----------------------------------------------------------------------------- */

static bool is_other_symbol(const Symbol *symbol, const void *rank) {
    return symbol != rank;
}

static void find_bases(GroupFormula *formula, SizePool *sizes, const Size *const *members) {
    Arena *arena = formula->groups->arena;
    Map places = {arena};
    for (int i = 0; i < formula->count; i++) {
        formula->offsets[i] = members[i]->constant;
        formula->base_of[i] = -1;
        if (size_is_constant(members[i]))
            continue;
        const Size *base = size_variable_part(sizes, members[i]);
        const int *place = map_get(&places, &base, sizeof base);
        formula->base_of[i] = place ? *place : formula->bases.count;
        if (!place) {
            map_put(&places, &base, sizeof base, &formula->base_of[i]);
            PUSH(arena, &formula->bases, base);
        }
    }
}

GroupFormula *group_formula(Groups *groups, SizePool *sizes, const Symbol *rank,
                            const Size *const *members, int count, const Size *root) {
    Digest digest = hash_digest(members, (size_t)count * sizeof *members);
    char key[sizeof digest + sizeof root];
    memcpy(key, &digest, sizeof digest);
    memcpy(key + sizeof digest, &root, sizeof root);
    GroupFormula *formula = map_get(&groups->formulas, key, sizeof key);
    if (formula)
        return formula;
    for (int i = 0; i < count + (root != NULL); i++)
        if (size_search(i < count ? members[i] : root, is_other_symbol, rank))
            return NULL;

    Arena *arena = groups->arena;
    formula = NEW(arena, GroupFormula);
    *formula = (GroupFormula){groups,
                              count,
                              NEW_ARRAY(arena, int, count),
                              NEW_ARRAY(arena, int64_t, count),
                              .root = root,
                              .rank_index = rank ? rank->index : 0,
                              .by_rank = {arena},
                              .by_base_values = {arena}};
    find_bases(formula, sizes, members);
    formula->symbols = NEW_ARRAY(arena, int64_t, formula->rank_index + 1);
    formula->values = NEW_ARRAY(arena, int64_t, formula->bases.count);
    map_put(&groups->formulas, key, sizeof key, formula);
    return formula;
}

GroupFormula *group_of_ranks(Groups *groups, SizePool *sizes, Ints members, int root) {
    Arena *scratch = arena_child(groups->arena);
    const Size **constants = NEW_ARRAY(scratch, const Size *, members.count);
    for (int i = 0; i < members.count; i++)
        constants[i] = size_constant(sizes, members.items[i]);
    GroupFormula *formula = group_formula(groups, sizes, NULL, constants, members.count,
                                          root == NO_ROOT ? NULL : size_constant(sizes, root));
    arena_free(scratch);
    return formula;
}

int group_formula_cost(const GroupFormula *formula) {
    return formula->bases.count + (formula->root && !size_is_constant(formula->root));
}

/* ---- Groups ------------------------------------------------------------------------------- */

static int compare_ranks(const void *a, const void *b) {
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

static Group *intern(Groups *groups, int64_t *ranks, int count) {
    qsort(ranks, (size_t)count, sizeof *ranks, compare_ranks);
    for (int i = 0; i < count; i++)
        if (ranks[i] < 0 || ranks[i] >= groups->world_size || (i && ranks[i] == ranks[i - 1]))
            return NULL;
    if (!count || count == groups->world_size)
        return &groups->everyone;
    size_t length = (size_t)count * sizeof *ranks;
    Group *group = map_get(&groups->groups, ranks, length);
    if (!group) {
        group = NEW(groups->arena, Group);
        group->ranks = (Ints){count, arena_copy(groups->arena, ranks, length)};
        map_put(&groups->groups, ranks, length, group);
    }
    return group;
}

static Group *from_base_values(const GroupFormula *formula) {
    Arena *scratch = arena_child(formula->groups->arena);
    int64_t *ranks = NEW_ARRAY(scratch, int64_t, formula->count);
    bool overflows = false;
    for (int i = 0; i < formula->count; i++) {
        int64_t base = formula->base_of[i] < 0 ? 0 : formula->values[formula->base_of[i]];
        overflows |= __builtin_add_overflow(base, formula->offsets[i], &ranks[i]);
    }
    Group *group = overflows ? NULL : intern(formula->groups, ranks, formula->count);
    arena_free(scratch);
    return group;
}

int group_root_on_rank(GroupFormula *formula, int rank) {
    int64_t root = 0;
    formula->symbols[formula->rank_index] = rank;
    bool is_number = !formula->root || size_evaluate(formula->root, formula->symbols, &root);
    return is_number && root >= 0 && root < formula->groups->world_size ? (int)root : -1;
}

Group *group_on_rank(GroupFormula *formula, int rank) {
    rank = group_formula_cost(formula) ? rank : 0;
    Group *group = map_get(&formula->by_rank, &rank, sizeof rank);
    if (group)
        return group;
    formula->symbols[formula->rank_index] = rank;
    for (int i = 0; i < formula->bases.count; i++)
        if (!size_evaluate(formula->bases.items[i], formula->symbols, &formula->values[i]))
            return NULL;
    Digest key = hash_digest(formula->values, (size_t)formula->bases.count * sizeof(int64_t));
    if (!(group = map_get_string(&formula->by_base_values, key.hex)))
        map_put_string(&formula->by_base_values, key.hex, group = from_base_values(formula));
    int root = group_root_on_rank(formula, rank);
    if (!group || (formula->root && (root < 0 || !group_has(group, root))))
        return NULL;
    map_put(&formula->by_rank, &rank, sizeof rank, group);
    return group;
}

bool group_has(const Group *group, int64_t rank) {
    return !group->ranks.count || bsearch(&rank, group->ranks.items, (size_t)group->ranks.count,
                                          sizeof rank, compare_ranks);
}
