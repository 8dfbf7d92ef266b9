/* Turns the findings of a model file into diagnostics. causes/causes.h does so for the builder.
 *
 * Findings of one code at one place become one diagnostic, however many layers, ranks and
 * configurations have them. It says in which configurations it holds, by as few settings as will
 * do. Each setting is left out in turn, and stays out if the rest still predict the finding:
 *
 *     dtype=f32,  causal=false    fine
 *     dtype=f32,  causal=true     fine          when dtype=bf16, unless dtype=f32
 *     dtype=bf16, causal=false    fails
 *     dtype=bf16, causal=true     fails */
#ifndef ANALYZER_C_MERGE_H
#define ANALYZER_C_MERGE_H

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
