/* One run stands for many ranks, its peers, of which the lowest is the leader. dt_rank stays a
 * symbol until a value is needed, as in `if (dt_rank() % 2)`. The formula is then pinned: the run
 * takes the leader's value, and the peers with another value leave it for a run of their own. */
#ifndef ANALYZER_C_EVALUATE_RANKS_H
#define ANALYZER_C_EVALUATE_RANKS_H

#include "analyzer/c/evaluate/machine.h"
#include "analyzer/control/branch.h"
#include "analyzer/ranks/record.h"

Cell rank_value(Machine *machine, const Site *site);

/* The value as the leading rank has it. Only the peers that agree stay. */
const Size *pin_size(Machine *machine, const Size *size);
Cell pin(Machine *machine, Cell cell);

/* The group with these members and this root, which may be NULL, if it is a valid one on every
 * peer. The peers then stay together, whichever groups they are in. Otherwise NULL. */
GroupFormula *group_of_peers(Machine *machine, const Tree *tree, const Size *const *members,
                             int count, const Size *root);

bool mentions_rank(const Machine *machine, const Size *size);

/* What lets ranks disagree on a run-time condition, or NULL. */
const Site *disagreement_on(const Machine *machine, Cell condition);

/* A truth value, as a run-time branch or loop takes it. */
Condition condition_of(Machine *machine, const Tree *tree, Cell cell);

#endif
