/* Finds out whether the ranks' collectives meet, by simulating the ranks.
 *
 * Each rank waits at its next collective. Once every member of a group waits at one of that
 * group's, their calls are compared and they move on. If a rank still waits when none can move,
 * that is a deadlock. For example:
 *
 *     rank 0:  all_reduce f32[8]   all_reduce f32[8]   barrier
 *     rank 1:  all_reduce f32[8]   barrier
 *
 * The first calls meet. Then rank 0's all_reduce meets rank 1's barrier. Rank 0 is the one that is
 * blamed, because it comes to that barrier later, so its call is the extra one. */
#ifndef ANALYZER_RANKS_MATCH_H
#define ANALYZER_RANKS_MATCH_H

#include "analyzer/ranks/trace.h"

/* `traces` has one for each rank, which ranks that behave alike share. Their sizes are from one
 * pool. */
void match_collectives(Findings *findings, Arena *scratch, SizePool *sizes,
                       const Trace *const *traces, Groups *groups);

#endif
