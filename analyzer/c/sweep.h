/* Runs one graph in every configuration, against every checkpoint.
 *
 * Configurations may run side by side, but are taken in one order, so the result does not depend
 * on the number of threads. */
#ifndef ANALYZER_C_SWEEP_H
#define ANALYZER_C_SWEEP_H

#include "analyzer/c/outcome.h"

typedef struct {
    Arena *arena;
    const CheckOptions *options;
    const TranslationUnit *program;
    const GraphEntry *entry;
    bool *setting_was_used; /* for each of options->settings, or NULL */

    ARRAY(Outcome) outcomes;
    int64_t steps; /* of them all */
} Sweep;

void sweep_graph(Sweep *sweep);

/* The findings of all its outcomes, merged. */
Diagnostics sweep_diagnostics(const Sweep *sweep);

#endif
