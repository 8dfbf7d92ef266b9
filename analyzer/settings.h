/* Walks through the configurations of a graph.
 *
 * Which choices and flags a graph has is learned by running it, and a later one may exist only
 * for some values of an earlier one. So each run repeats the decisions of the run before, up to
 * the last that has an untried value. */
#ifndef ANALYZER_SETTINGS_H
#define ANALYZER_SETTINGS_H

#include "analyzer/analyzer.h"
#include "analyzer/front/program.h"

enum {
    MOST_CONFIGURATIONS = 4096, /* of one graph */
    MOST_OPEN_SETTINGS = 24,    /* in one configuration; it spares counting up to the above */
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
    bool *fixed_was_used; /* for each of those */
    ARRAY(Decision *) decisions;
    Map by_name;
} Settings;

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

/* Moves to the next configuration. False if that was the last. */
bool settings_advance(Settings *settings);

#endif
