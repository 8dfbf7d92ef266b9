/* The process groups of collectives.
 *
 * A model writes a group as a list of formulas of dt_rank, such as rank / 8 * 8 + i. The list is
 * kept that way, so that ranks in different groups can still share a run, and is worked out for
 * each rank afterwards. Both lists and groups are interned: equal ones have equal pointers. */
#ifndef ANALYZER_RANKS_GROUPS_H
#define ANALYZER_RANKS_GROUPS_H

#include "base/map.h"
#include "graph/graph.h"

typedef struct {
    Ints ranks;  /* sorted; empty for all */
    int waiting; /* match.c's count of the members that are at one of its collectives */
} Group;

typedef struct {
    Arena *arena;
    int world_size;
    Group everyone;
    Map formulas, groups;
} Groups;

typedef struct GroupFormula GroupFormula;

Groups groups_new(Arena *arena, int world_size);

/* `root` is a broadcast's, or NULL. Gives NULL if a size mentions any symbol but `rank`, which may
 * itself be NULL. */
GroupFormula *group_formula(Groups *groups, SizePool *sizes, const Symbol *rank,
                            const Size *const *members, int count, const Size *root);

enum { NO_ROOT = -1 };

/* The same for members and a root that are plain numbers. */
GroupFormula *group_of_ranks(Groups *groups, SizePool *sizes, Ints members, int root);

/* How many sizes must be evaluated for each rank: 0 if all is the same on all. */
int group_formula_cost(const GroupFormula *formula);

/* NULL if a member is repeated or is no rank, or if the root is no member. */
Group *group_on_rank(GroupFormula *formula, int rank);

/* 0 if it has no root, and -1 if that is no rank. */
int group_root_on_rank(GroupFormula *formula, int rank);

bool group_has(const Group *group, int64_t rank);

#endif
