/* What a caller asks of the driver. The command fills it in from its arguments. */
#ifndef DRIVER_OPTIONS_H
#define DRIVER_OPTIONS_H

#include <stdatomic.h>

#include "driver/project.h"
#include "formats/tensor_file.h"

/* All zeros is a plain check, set up by the nearest project file. */
typedef struct {
    const char *project_file; /* to read instead of the nearest one, or NULL */
    bool no_project_file;
    Project overrides; /* these take precedence over the project file */
    const char *graph; /* the only DT_GRAPH to check, or NULL */

    const char *baseline; /* to use instead of the project's, or NULL */
    bool no_baseline, write_baseline;

    /* For Python scripts. The first four may be NULL or 0. */
    const char *python; /* an interpreter, or a virtual environment */
    const char *gpu;
    int steps, timeout;
    bool show_output; /* on standard error, as it comes */

    bool keep_graphs; /* to print or run them. Only the first checkpoint is then used */
    bool keep_located_types;
    int jobs; /* cores to use, or 0 for all */

    /* Files that the caller is going to write, or NULL. An input that is one of them is refused. */
    const char *outputs[2];

    /* Both may be NULL. Between the two calls, `*done` counts the files that have been checked. */
    void (*begin_progress)(const atomic_int *done, int total);
    void (*end_progress)(void);
} DriverOptions;

/* Fails if writing one of the outputs would replace `input`, which may be NULL. */
Status driver_protect(const DriverOptions *options, const char *input, Error *error);
Status driver_protect_tensors(const DriverOptions *options, const TensorFile *input, Error *error);

#endif
