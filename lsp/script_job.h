/* The check of one project's Python scripts, in the protocol's terms. It runs in a worker process.
 * It sends the first of these reports, and then the second as each script ends:
 *
 *   {"scripts": [name]}
 *   {"script": name, "diagnostics": {URI: [Diagnostic]}, "summary": text}
 *
 * A project file that is refused is reported as if it were the one script. */
#ifndef LSP_SCRIPT_JOB_H
#define LSP_SCRIPT_JOB_H

#include "driver/project.h"
#include "lsp/check_job.h"

typedef struct {
    CheckJob files;    /* with its first two fields set */
    const char *saved; /* the file whose project this is. If it is a script, it is checked first */
    const char *python;
} ScriptJob;

/* `context` is a ScriptJob. Nothing is freed, since the worker is about to exit. */
void script_job_run(void *context, int descriptor);

#endif
