/* The kinds of diagnostic, from the table in codes.def. */
#ifndef ANALYZER_CODES_H
#define ANALYZER_CODES_H

#include "analyzer/diagnostic.h"

typedef enum {
#define CODE(enumerator, ...) CODE_##enumerator,
#include "analyzer/codes.def"
    CODE_COUNT
} Code;

typedef struct {
    Severity severity;
    const char *name, *summary;
} CodeTraits;

const CodeTraits *code_traits(Code code);
bool code_find(const char *name, Code *code);

/* To follow a message about a code that does not exist: "; did you mean ...?" */
const char *code_suggest(Arena *arena, const char *typed);

#endif
