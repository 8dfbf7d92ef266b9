/* Enumerates the configurations of a graph, as a depth-first search of its decision tree.
 *
 * The choices and flags of a graph are found by running it, and a later one may exist only for some
 * values of an earlier one. A run takes the first value of each decision that is new to it. Every
 * other value becomes a Turn, from which another run starts:
 *
 *     if (dt_flag("a")) dtype = dt_choice("b", DT_F32, DT_BF16);
 *
 * The first run has a=false, and leaves the turn a=true. That run meets b, takes f32, and leaves
 * the turn a=true, b=bf16. So there are three runs, and not four. */
#ifndef ANALYZER_C_SETTINGS_H
#define ANALYZER_C_SETTINGS_H

#include "analyzer/analyzer.h"
#include "analyzer/c/parse/program.h"

enum {
    MAX_CONFIGURATIONS = 4096, /* of one graph */
    MAX_OPEN_SETTINGS = 24,    /* in one configuration, to give up sooner than the above */
};

typedef enum { DECISION_CHOICE, DECISION_FLAG, DECISION_DIM, DECISION_PER_RANK } DecisionKind;

typedef struct {
    DecisionKind kind;
    const char *name;
    int count; /* 0 for a size */
    int values[DTYPE_COUNT];
    const Tree *tree;

    int taken;
    bool is_fixed;    /* by --set */
    const char *text; /* what it was fixed to */
} Decision;

typedef struct {
    Arena *arena;
    const Configuration *fixed;
    ARRAY(const Decision *) decisions;
    int inherited; /* how many of them came with the turn */
    Map by_name;
} Settings;

/* Repeats an earlier run's decisions up to one, which gets another value. All zeros is no turn. */
typedef struct {
    const Settings *from;
    int decision, taken;
} Turn;

/* The turn that repeats all of a run's decisions. */
Turn settings_again(const Settings *settings);

Settings settings_begin(Arena *arena, const Configuration *fixed, Turn turn);

/* The decision of that name in this configuration, which is made now if it is new. Bails if
 * --set gives it a value that it cannot have. */
const Decision *settings_decide(Settings *settings, const Decision *question);

bool decisions_are_alike(const Decision *a, const Decision *b);

/* Bails unless the value that --set gave is an integer in the range. */
int64_t settings_fixed_size(const Decision *decision, SizeRange range);

/* Adds the choices and flags of this configuration. */
void settings_describe(const Settings *settings, Configuration *configuration);

/* How many of this configuration's choices and flags could have been otherwise. */
int settings_count_open(const Settings *settings);

/* Sets `was_used[i]` for each of `fixed` that this configuration met. */
void settings_mark_used(const Settings *settings, bool *was_used);

#endif
