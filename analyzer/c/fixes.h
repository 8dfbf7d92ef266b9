/* Withdraws the fixes that do not work, by making their edits and checking the graph again. */
#ifndef ANALYZER_C_FIXES_H
#define ANALYZER_C_FIXES_H

#include "analyzer/c/sweep.h"

/* For the diagnostics of one file. A fix with edits stays if its graph has no error once all the
 * fixes are made; or if, made alone, it removes its diagnostic and brings no error in its place. */
void verify_fixes(Arena *arena, const CheckOptions *options, const TranslationUnit *program,
                  Diagnostics *diagnostics);

#endif
