/* Words a finding's cast in Python, at the place where a person would make it. */
#ifndef ANALYZER_CAUSES_HELP_H
#define ANALYZER_CAUSES_HELP_H

#include "analyzer/causes/blame.h"

typedef struct {
    const Model *model;
    const Hints *hints;
    Finding *finding; /* which has a cast, and gets the fixes */
    const Blame *blame;
    const Finding *const *spoiled; /* all the findings of its cause */
    int spoiled_count;
} HelpRequest;

void write_help(const HelpRequest *request);

#endif
