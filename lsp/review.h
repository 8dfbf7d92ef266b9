/* One check of an open model, put into the protocol's terms. It runs in a worker.
 *
 * It sends up to three reports, so that what is soonest wanted waits for nothing else:
 *
 *   {"diagnostics": {URI: [Diagnostic]}, "hasGraph": bool, "isBlocked": bool, "read": [URI]}
 *   {"marks": {URI: [mark]}}            unless it is blocked; marks.h has a mark's form
 *   {"actions": {URI: [CodeAction]}}    if there are fixes, once they have been tried
 *
 * The keys are open documents. `read` is the files on which the findings depend. */
#ifndef LSP_REVIEW_H
#define LSP_REVIEW_H

#include "analyzer/analyzer.h"
#include "base/map.h"
#include "lsp/document.h"

/* A file as the check saw it. */
typedef struct {
    const char *uri, *path;
    const Document *document; /* NULL if it is not open */
    Lines lines;
    size_t skipped; /* bytes before `lines`: a byte order mark, which editors do not count */
} File;

typedef struct {
    const Client *client;
    Document *documents;
    const Document *model;

    Arena *arena;
    Map files; /* by the analyzer's path */
} Review;

/* `context` is a Review with its first three fields set. Nothing is freed: the worker will end. */
void review_run(void *context, int descriptor);

/* The file in which a span lies, and where in it. NULL if it lies in none that can be shown. */
const File *review_locate(Review *review, const Span *span, Extent *extent);

#endif
