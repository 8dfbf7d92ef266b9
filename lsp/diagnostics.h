/* The analyzer's diagnostics and fixes as the protocol has them, in objects of arrays by URI.
 *
 * A finding in a header is shown there if the header is open, and always in the model, on the
 * call that led to it. */
#ifndef LSP_DIAGNOSTICS_H
#define LSP_DIAGNOSTICS_H

#include "lsp/check_job.h"

json_t *diagnostics_of_model(CheckJob *job, const Diagnostics *diagnostics);

/* Each is shown in the file in which it stands, open or not. `job->model` is the script: it shows
 * the failure, unless that is NULL, and what has no place. It always has a list. */
json_t *diagnostics_of_script(CheckJob *job, const Diagnostics *diagnostics, const char *failure);

/* C errors are clangd's to report. This is one quiet line that says why nothing was checked. */
json_t *diagnostics_of_c_error(CheckJob *job, const Diagnostic *first);

json_t *diagnostics_of_failure(Arena *arena, const Document *model, const char *reason);

/* A quick fix for each fix that has edits, wherever its diagnostic is shown. */
json_t *actions_of(CheckJob *job, const Diagnostics *diagnostics);

#endif
