/* One check of an open model, translated to the protocol's terms. It runs in a worker process.
 *
 * It sends up to three reports, the most urgent first:
 *
 *   {"diagnostics": {URI: [Diagnostic]}, "hasGraph": bool, "isBlocked": bool, "read": [URI]}
 *   {"annotations": {URI: [annotation]}}   unless it is blocked; see annotations.h
 *   {"actions": {URI: [CodeAction]}}       if there are fixes, once they have been tried
 *
 * The keys are open documents. A check is blocked if it got no further than the parser. `read`
 * lists the files on which the results depend. */
#ifndef LSP_CHECK_JOB_H
#define LSP_CHECK_JOB_H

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

    /* NULL for a model. For a script, the files as Python read them, as for source_find. Each then
     * has a Document of its own, which holds that text. */
    Map *sources;
} CheckJob;

/* `context` is a CheckJob with its first three fields set. Nothing is freed, since the worker is
 * about to exit. */
void check_job_run(void *context, int descriptor);

const File *check_job_file(CheckJob *job, const char *path);

/* The file that holds a span, and the span's extent in it. NULL if it is in no file that can be
 * shown. */
const File *check_job_locate(CheckJob *job, const Span *span, Extent *extent);

#endif
