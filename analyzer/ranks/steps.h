/* Turns one rank's trace into a flat list of its collectives, which match.h then compares.
 *
 * A branch whose arms issue the same collectives makes no difference, and one copy of them is kept.
 * Any other branch or loop is an error if ranks may disagree on its condition. If they cannot, its
 * collectives are labelled with the condition, and meet only those that have the same label:
 *
 *     if (n > 1) all_reduce(x); barrier();     all_reduce under "then(1<n)", barrier
 */
#ifndef ANALYZER_RANKS_STEPS_H
#define ANALYZER_RANKS_STEPS_H

#include "analyzer/ranks/trace.h"

/* One path of a run-time branch, or the body of a run-time loop. */
typedef struct ControlRegion {
    const struct ControlRegion *outer;
    int index;
    const Event *control;
    const char *label; /* "then(1<n)"; NULL if the region makes no difference to what is issued */

    /* Set by find_contexts. Regions have one context if the labels round them are the same. */
    const void *context;
    const Event *outermost; /* the control of the first of those labels, or NULL */
} ControlRegion;

/* A collective as one rank issues it. */
typedef struct {
    const Event *event;
    const ControlRegion *region;
    Group *group;
    int root;
} Step;

typedef ARRAY(Step) Steps;

/* The state of one call of match_collectives. */
typedef struct {
    Findings *findings;
    Arena *arena;
    SizePool *sizes;
    Groups *groups;
    int world_size;
    Text site_key;
    Map contexts;              /* by the outer context and the label */
    ARRAY(const Size *) trips; /* of the loops that are open, outermost first */
    const Site *rank_query;    /* the first of the traces', or NULL */
    bool gave_up; /* after ranks fall out of step, nothing that follows means anything */
} Comparison;

Steps steps_of(Comparison *comparison, const Trace *trace, int rank);

const char *event_describe(Arena *arena, const Event *event); /* "all_reduce of f32[8]" */

/* What two collectives disagree on, or NULL. */
const char *steps_difference(const Comparison *comparison, const Step *first, const Step *second);
bool steps_share_context(const Step *a, const Step *b);
bool steps_agree(const Comparison *comparison, const Step *a, const Step *b); /* in both */

#endif
