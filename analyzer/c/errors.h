/* The C compiler's errors, as diagnostics. */
#ifndef ANALYZER_C_ERRORS_H
#define ANALYZER_C_ERRORS_H

#include "analyzer/c/parse/program.h"

/* Appends them. One that lies in no file is put on `path`. */
void c_errors_report(Arena *arena, const TranslationUnit *program, const char *path,
                     Diagnostics *diagnostics);

#endif
