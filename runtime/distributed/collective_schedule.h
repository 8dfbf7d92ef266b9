/* A graph's collective schedule: its collectives in order, with the branches and loops that decide
 * how often each is reached. */
#ifndef RUNTIME_DISTRIBUTED_COLLECTIVE_SCHEDULE_H
#define RUNTIME_DISTRIBUTED_COLLECTIVE_SCHEDULE_H

#include "graph/graph.h"

typedef struct {
    const Node *node;      /* a collective, or a control-flow node around some */
    int opening;           /* the item that opens its branch or loop, or -1 */
    int middle, closing;   /* of an opening: its ELSE or WHILE, and its end */
    const Size *condition; /* of an opening; NULL if it depends on data */
} ScheduleItem;

typedef ARRAY(ScheduleItem) CollectiveSchedule;

CollectiveSchedule collective_schedule_of(Arena *arena, const Graph *graph);

bool is_collective(const Node *node);
bool collective_includes(const Node *collective, int rank);

/* "all_reduce (sum) of f32[2, 8] among ranks 0, 1". Ranks that issue the same collective get the
 * same words. Sizes are given by their formulas if `symbols` is NULL. */
const char *collective_string(Arena *arena, const Graph *graph, const Node *collective,
                              const int64_t *symbols);

const char *collective_place(Arena *arena, const Node *collective); /* "model.c:12:9", or NULL */

/* An item as collective_string gives it, followed by its context: ", in a loop while trip#0 <
 * steps". */
const char *collective_schedule_item_string(Arena *arena, const Graph *graph,
                                            const CollectiveSchedule *schedule, int item);

bool collective_schedule_mentions(const CollectiveSchedule *schedule, const Symbol *symbol);

/* Steps through a schedule under given sizes, and lists the collectives without running them. Where
 * a branch depends on data, it takes each path once. */
typedef struct {
    const CollectiveSchedule *schedule;
    int64_t *symbols; /* in which it counts the trips of loops */
    int next;
    int64_t steps;
    bool gave_up; /* at a size that overflows, or after very many steps */
} ScheduleCursor;

/* NULL at the end. */
const Node *schedule_cursor_next(ScheduleCursor *cursor);

#endif
