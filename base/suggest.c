#include "base/suggest.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/integer.h"

enum { LONGEST_WORD = 40 };

/* Levenshtein's, with a swap of neighbours as one edit: it is the commonest slip. */
static size_t edit_distance(const char *a, const char *b) {
    size_t rows = strlen(a), columns = strlen(b);
    if (rows > LONGEST_WORD || columns > LONGEST_WORD)
        return SIZE_MAX;
    int64_t edits[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (!i || !j) {
                edits[i][j] = (int64_t)(i + j);
                continue;
            }
            int64_t best = smaller(edits[i - 1][j], edits[i][j - 1]) + 1;
            best = smaller(best, edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = smaller(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    }
    return (size_t)edits[rows][columns];
}

void suggestion_consider(Suggestion *suggestion, const char *candidate) {
    const char *typed = suggestion->typed;
    size_t length = strlen(typed);
    bool abbreviates = length >= 4 && strncmp(typed, candidate, length) == 0;
    size_t distance = abbreviates ? 1 : edit_distance(typed, candidate);
    if (distance <= length / 3 && (!suggestion->best || distance < suggestion->distance))
        *suggestion = (Suggestion){typed, candidate, distance};
}

const char *suggestion_phrase(Arena *arena, const Suggestion *suggestion, const char *otherwise) {
    return suggestion->best ? arena_format(arena, "; did you mean %s?", suggestion->best)
                            : otherwise;
}
