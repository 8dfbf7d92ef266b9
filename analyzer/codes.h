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

/* Fails unless a client may use this as a code of its own. One is printed as it is in every format,
 * so it may hold nothing that any of them would escape. */
Status code_check_spelling(const char *name, Error *error);

/* To follow a message about a code that does not exist: "; did you mean ...?" */
const char *code_suggest(Arena *arena, const char *typed);

#endif
