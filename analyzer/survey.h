/* Runs one graph in every configuration, against every checkpoint and on every rank. */
#ifndef ANALYZER_SURVEY_H
#define ANALYZER_SURVEY_H

#include "analyzer/analyzer.h"
#include "analyzer/finding.h"

/* What was found in one configuration. */
typedef struct {
    Configuration configuration;
    Findings findings;
} Outcome;

typedef struct {
    Arena *arena;
    const CheckOptions *options;
    const Program *program;
    const GraphEntry *entry;
    bool *setting_was_used; /* for each of options->settings */

    ARRAY(Outcome) outcomes;
    ARRAY(Variant) variants;
} Survey;

void survey_graph(Survey *survey);

#endif
