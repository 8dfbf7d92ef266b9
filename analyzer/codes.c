#include "analyzer/codes.h"

#include <string.h>

#include "base/suggest.h"

static const CodeTraits codes[] = {
#define CODE(enumerator, severity, name, summary) {SEVERITY_##severity, name, summary},
#include "analyzer/codes.def"
};

const CodeTraits *code_traits(Code code) {
    return &codes[code];
}

bool code_find(const char *name, Code *code) {
    for (int i = 0; i < CODE_COUNT; i++) {
        if (strcmp(codes[i].name, name) == 0) {
            *code = (Code)i;
            return true;
        }
    }
    return false;
}

const char *code_suggest(Arena *arena, const char *typed) {
    Suggestion suggestion = {typed};
    for (int code = 0; code < CODE_COUNT; code++)
        suggestion_consider(&suggestion, code_traits((Code)code)->name);
    return suggestion_phrase(arena, &suggestion, "; dtypec explain lists them");
}

Status code_check_spelling(const char *name, Error *error) {
    if (!name || !*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
        return FAIL(error, DTYPEC_BAD_INPUT, "a code must be lower-case letters, digits, - and _");
    return DTYPEC_OK;
}
