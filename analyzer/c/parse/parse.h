/* From a model file to its TranslationUnit. Some inputs crash or hang libclang, so it runs in a
 * child process with a memory limit and a deadline. */
#ifndef ANALYZER_C_PARSE_PARSE_H
#define ANALYZER_C_PARSE_PARSE_H

#include "analyzer/analyzer.h"
#include "analyzer/c/parse/program.h"

/* The program lasts as long as the arena. C errors are part of it, not a failure. */
Status parse(Arena *arena, const CheckOptions *options, const TranslationUnit **program,
             Error *error);

#endif
