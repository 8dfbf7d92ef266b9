/* Withdraws the fixes that do not work, by making their edits and checking the graph again. */
#ifndef ANALYZER_FIXES_H
#define ANALYZER_FIXES_H

#include "analyzer/survey.h"

/* A fix with edits stays only if it removes its diagnostic, and brings no error in its place. */
void verify_fixes(const Survey *survey, Diagnostics *diagnostics);

#endif
