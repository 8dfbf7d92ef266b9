/* Makes one diagnostic of what was found at one place in many layers, ranks or configurations. */
#ifndef ANALYZER_MERGE_H
#define ANALYZER_MERGE_H

#include "analyzer/c/sweep.h"

/* In the order of the source, as the calls reach it. Silenced warnings are left out. */
Diagnostics merge_findings(const Survey *survey);

#endif
