/* Writes a rank's trace as its graph is built. */
#ifndef ANALYZER_RANKS_RECORD_H
#define ANALYZER_RANKS_RECORD_H

#include "analyzer/typing/apply.h"

/* Gives the event's place in the trace. Its sites are copied. */
int record_event(Builder *builder, Event event);

/* Gives the event its operand's shape, and the origin of its dtype. */
void describe_operand(Builder *builder, const Edge *operand, Event *event);

/* Adds notes on those origins, if the two events differ in dtype. */
void explain_origins(Finding *finding, const Event *a, const Event *b);

/* Applies a collective and records it. `group` is NULL unless the members or the root are formulas
 * of the rank. `cause` is the reading of the rank that last decided a branch, or NULL. */
const Edge *apply_collective(Builder *builder, Application *application, GroupFormula *group,
                             const Site *cause);

/* The declaration of a per-rank size that this one mentions, or NULL. */
const Site *per_rank_site(const Builder *builder, const Size *size);

#endif
