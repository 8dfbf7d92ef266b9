/* "Did you mean ...?" */
#ifndef DRIVER_SUGGEST_H
#define DRIVER_SUGGEST_H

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

/* To follow a message about a diagnostic's code that does not exist. */
const char *suggest_code(Arena *arena, const char *typed);

#endif
