/* What one run of a graph finds, before equal findings are merged into diagnostics. */
#ifndef ANALYZER_FINDING_H
#define ANALYZER_FINDING_H

#include "analyzer/c/parse/program.h"
#include "analyzer/codes.h"

enum { MOST_CAUSES = 5 }; /* of cause and origin notes together */

/* A place in the source, and the calls by which it was reached. */
typedef struct Site {
    const Tree *tree;
    const Function *function;
    const struct Site *caller;
} Site;

const Site *site_copy(Arena *arena, const Site *site);

/* 0 if they are the same; otherwise which comes first in the source, as strcmp has it. */
int site_compare(const Site *a, const Site *b);

typedef struct {
    Arena *arena;
    Code code;
    Diagnostic diagnostic; /* without `when`, `unless` and the call stack */
    const Site *site;
    const char *subject; /* the tensor that it is about, if one line may fail for many */
} Finding;

typedef struct {
    Arena *arena;
    ARRAY(Finding *) all;
    int muted; /* while it is above 0, findings are dropped */
} Findings;

Finding *report(Findings *findings, Code code, const Site *site, const char *format, ...)
    PRINTF_LIKE(4, 5);
Finding *vreport(Findings *findings, Code code, const Site *site, const char *format,
                 va_list arguments) PRINTF_LIKE(4, 0);

/* The first cause or origin that is added becomes the cause. One that would be the sixth, or that
 * repeats another, is dropped. */
void finding_note(Finding *finding, NoteKind kind, const Tree *tree, const char *format, ...)
    PRINTF_LIKE(4, 5);
void finding_label(Finding *finding, const Tree *tree, const char *text); /* `tree` may be NULL */
Fix *finding_fix(Finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);
void finding_remark(Finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);

/* Whether an argument's text is its own: not made by a macro, and inside the call. */
bool is_verbatim(const Tree *argument, const Tree *call);

/* That text, or NULL if it is not verbatim or is too long for a message. */
const char *quote(Arena *arena, const Program *program, const Tree *argument, const Tree *call);

#endif
