/* One run stands for many ranks. dt_rank is a symbol for as long as it decides nothing; once it
 * does, the ranks for which it decides otherwise leave the run, and get one of their own. */
#ifndef ANALYZER_C_EVALUATE_RANKS_H
#define ANALYZER_C_EVALUATE_RANKS_H

#include "analyzer/c/evaluate/machine.h"

Cell rank_value(Machine *machine, const Site *site);

/* The value as the leading rank has it. Only the peers that agree stay. */
const Size *pin_size(Machine *machine, const Size *size);
Cell pin(Machine *machine, Cell cell);

/* The group with these members and this root, which may be NULL, if it is a valid one on every
 * peer. The peers then stay together, whichever groups they are in. Otherwise NULL. */
GroupFormula *group_of_peers(Machine *machine, const Tree *tree, const Size *const *members,
                             int count, const Size *root);

bool mentions_rank(const Machine *machine, const Size *size);

/* The dt_per_rank call whose count the size mentions, or NULL. */
const Site *per_rank_site(const Machine *machine, const Size *size);

/* What lets ranks disagree on a run-time condition, or NULL. */
const Site *disagreement_on(const Machine *machine, Cell condition);

/* Adds to the rank's trace, and gives the event's place in it. Sites are copied. */
int record_event(Machine *machine, Event event);

#endif
