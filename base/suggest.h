/* "Did you mean ...?" */
#ifndef BASE_SUGGEST_H
#define BASE_SUGGEST_H

#include "base/arena.h"

/* Start with (Suggestion){typed}, and offer it each word that would have been right. */
typedef struct {
    const char *typed;
    const char *best; /* NULL while nothing is close enough */
    size_t distance;
} Suggestion;

void suggestion_consider(Suggestion *suggestion, const char *candidate);

/* "; did you mean --format?", or `otherwise`. */
const char *suggestion_phrase(Arena *arena, const Suggestion *suggestion, const char *otherwise);

#endif
