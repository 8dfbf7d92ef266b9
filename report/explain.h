/* The explanations in docs/codes.md, which is built in. */
#ifndef REPORT_EXPLAIN_H
#define REPORT_EXPLAIN_H

#include "analyzer/codes.h"

/* A section of that page is a heading, some words, and one example as a diff: without its added
 * lines the example is broken, and without its removed lines it is fixed. */
typedef struct {
    const char *words;
    const char *diff; /* NULL if the code has no section */
} Explanation;

Explanation explain_code(Arena *arena, Code code);

#endif
