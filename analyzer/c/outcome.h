/* Runs one configuration of a graph, on every rank. */
#ifndef ANALYZER_C_OUTCOME_H
#define ANALYZER_C_OUTCOME_H

#include "analyzer/c/settings.h"
#include "analyzer/finding.h"

/* What is checked: one graph, against one checkpoint. */
typedef struct {
    const CheckOptions *options;
    const TranslationUnit *program;
    const GraphEntry *entry;
    const TensorFile *weights; /* or NULL */
    int64_t max_steps;         /* after which no further rank is run */
} Subject;

typedef struct {
    Configuration configuration;
    Findings findings;
    ARRAY(Variant) variants;
    bool met_limit;
    int64_t steps;
    size_t peak_bytes; /* that a run took */
} Outcome;

/* Writes to nothing but `arena`, `settings` and their arena, so several configurations may run at
 * once. A run that takes `max_bytes` meets a limit. */
Outcome run_configuration(Arena *arena, const Subject *subject, Settings *settings,
                          size_t max_bytes);

#endif
