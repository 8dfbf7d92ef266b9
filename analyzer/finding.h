/* What one run of a graph finds, before equal findings are merged into diagnostics. */
#ifndef ANALYZER_FINDING_H
#define ANALYZER_FINDING_H

#include "analyzer/codes.h"
#include "analyzer/site.h"

enum { MOST_CAUSES = 5 }; /* of cause and origin notes together */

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
void finding_note(Finding *finding, NoteKind kind, const Site *site, const char *format, ...)
    PRINTF_LIKE(4, 5);
void finding_label(Finding *finding, const Spelling *operand,
                   const char *text); /* NULL is ignored */
Fix *finding_fix(Finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);
void finding_remark(Finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
