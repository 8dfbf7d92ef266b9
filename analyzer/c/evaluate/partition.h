/* Sorts the ranks into classes that behave alike, by partition refinement.
 *
 * All ranks start in one class. Whenever a formula of dt_rank decides something, the class that is
 * being run is split by the formula's value. Its lowest rank keeps the run, and the other parts
 * wait for runs of their own, which then look only at their own members. */
#ifndef ANALYZER_C_EVALUATE_PARTITION_H
#define ANALYZER_C_EVALUATE_PARTITION_H

#include <stdbool.h>

#include "base/map.h"

/* Ascending, so the first leads. A class stays in its segment of one array of all the ranks. */
typedef struct {
    int *items;
    int count;
} Ranks;

typedef struct {
    Arena *arena;
    Ranks *classes; /* by leader; empty for a rank that leads none */
    Map uniform;    /* by formula: Ranks on which it is known to have one value */
} Partition;

Partition partition_new(Arena *arena, int world_size);

/* Takes the leader out of its class. The rest stay together. */
void partition_isolate(Partition *partition, int leader);

/* Splits the leader's class. Formulas, and their values, are compared by address. */
typedef const void *ValueOnRank(void *context, const void *formula, int rank);
void partition_refine(Partition *partition, int leader, const void *formula, ValueOnRank *value_on,
                      void *context);

#endif
