/* The comment that silences a warning: `// dtypec: allow(code, code)`. */
#ifndef ANALYZER_SILENCE_H
#define ANALYZER_SILENCE_H

#include "analyzer/finding.h"

/* Whether one names the finding's code, on its line or on that of a call that led to it. */
bool is_silenced(const Source *sources, const Finding *finding);

#endif
