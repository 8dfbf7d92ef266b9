/* Runs one configuration of a graph, on every rank. */
#ifndef ANALYZER_OUTCOME_H
#define ANALYZER_OUTCOME_H

#include "analyzer/finding.h"
#include "analyzer/settings.h"

typedef struct {
    const CheckOptions *options;
    const Program *program;
    const GraphEntry *entry;
    const TensorFile *weights; /* or NULL */
    int64_t most_steps;        /* after which no further rank is run */
} Subject;

typedef struct {
    Configuration configuration;
    Findings findings;
    ARRAY(Variant) variants;
    bool met_limit;
    int64_t steps;
    size_t peak_bytes; /* that a run took, which also tells roughly how long it took */
} Outcome;

/* Writes to nothing but `settings` and their arena, which the outcome is in. So several
 * configurations may run at once. */
Outcome run_configuration(const Subject *subject, Settings *settings);

#endif
