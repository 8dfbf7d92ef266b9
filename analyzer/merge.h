/* Makes one diagnostic of what was found at one place in many layers, ranks or configurations. */
#ifndef ANALYZER_MERGE_H
#define ANALYZER_MERGE_H

#include "analyzer/finding.h"

/* What was found in one configuration, on all its ranks. */
typedef struct {
    Configuration configuration;
    const Findings *findings;
} ConfigurationFindings;

/* What was found in one graph. */
typedef struct {
    Arena *arena; /* for the diagnostics */
    const char *name;
    const Source *sources;
    ARRAY(ConfigurationFindings) outcomes;
} GraphFindings;

/* In the order of the source, as the calls reach it. Silenced warnings are left out. */
Diagnostics merge_findings(const GraphFindings *graph);

#endif
