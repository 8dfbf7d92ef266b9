/* An error or warning about one op, as it is first reported.
 *
 * A user never sees these. c/merge.h or causes/causes.h merges them into Diagnostics, so the public
 * dtypec_finding stands for a Diagnostic, and for any number of Findings. */
#ifndef ANALYZER_FINDING_H
#define ANALYZER_FINDING_H

#include "analyzer/codes.h"
#include "analyzer/site.h"

enum { MAX_CAUSES = 5 }; /* of cause and origin notes together */

/* An operand whose dtype a finding explains. */
typedef struct {
    const struct Edge *edge;
    const struct Origin *origin;
    int note; /* the index of the note about that origin, or -1 */
} Suspect;

typedef struct Finding {
    Arena *arena;
    Code code;             /* CODE_COUNT for one of a client's own */
    Diagnostic diagnostic; /* without `when`, `unless` and the call stack */
    const Site *site;
    const char *subject; /* a tensor's name, to list the others for which the line fails */

    /* For analyzer/causes/. The edges in these last only as long as the builder does. */
    ARRAY(Suspect) suspects; /* the likeliest first */
    const struct Cast *cast; /* a fix that is yet to be worded, or NULL */
    bool ends_in_formula;    /* of a round trip: the site that widens `is_formula` */
    bool is_of_model_dtype;  /* it follows from the user's choice, even inside a library */
} Finding;

typedef struct {
    Arena *arena;
    ARRAY(Finding *) all;
    int muted;           /* while it is above 0, findings are dropped */
    struct Hints *hints; /* NULL for a model file */
} Findings;

Finding *report(Findings *findings, Code code, const Site *site, const char *format, ...)
    PRINTF_LIKE(4, 5);
Finding *vreport(Findings *findings, Code code, const Site *site, const char *format,
                 va_list arguments) PRINTF_LIKE(4, 0);

/* The first cause or origin that is added becomes the cause. One that would be the sixth, or that
 * repeats another, is dropped. */
void finding_note(Finding *finding, NoteKind kind, const Site *site, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Does nothing if the operand is NULL or has no span. */
void finding_label(Finding *finding, const Spelling *operand, const char *text);

Fix *finding_fix(Finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);
void finding_remark(Finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);

/* Remarks that rank 0 lacks the finding, unless `rank` is 0. That holds because, of equal findings,
 * only the lowest rank's is shown. */
void finding_remark_rank(Finding *finding, int rank);

#endif
