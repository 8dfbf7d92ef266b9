/* Makes one diagnostic for each cause of the findings that the public builder collects. causes.c
 * has the method. c/merge.h does this job for a model file. */
#ifndef ANALYZER_CAUSES_CAUSES_H
#define ANALYZER_CAUSES_CAUSES_H

#include "analyzer/finding.h"

/* What was found in one configuration. */
typedef struct {
    const char *graph;
    Configuration configuration;
    ARRAY(const Findings *) ranks; /* each has its hints, and its builder is still alive */
    const Findings *between_ranks; /* or NULL */
} BuilderRun;

typedef struct {
    Diagnostics diagnostics; /* in the order of the first ops that they spoil */
    int silenced;            /* how many causes were silenced by comments */
} Causes;

/* Leaves the findings as they are. The diagnostics point into the builders' memory. */
Causes group_by_cause(Arena *arena, const BuilderRun *runs, int count);

#endif
