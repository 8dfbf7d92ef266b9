/* Checks a Python script, by having `python -m dtypec.script` run it. */
#ifndef DRIVER_SCRIPT_H
#define DRIVER_SCRIPT_H

#include "base/map.h"
#include "driver/options.h"

/* One run of a script, and what came of it. */
typedef struct {
    Script script;   /* with the options and the project's defaults applied */
    Project project; /* with the overrides applied */

    Diagnostics diagnostics; /* those left after -Werror and -Wno-CODE */
    const char *failure;     /* why it was not checked to its end, or NULL */
    const char *last_output; /* the last lines that it printed before a failure, or NULL */
    Strings summary;         /* lines that say how far it got, and what was taken on trust */
    const char *coverage;    /* the same as a JSON object, or NULL if it did not start */
} ScriptCheck;

typedef ARRAY(ScriptCheck) ScriptChecks;

/* Whether the name ends in .py, or the file starts with a #! line that names Python. */
bool is_script_path(Arena *arena, const char *path);

/* "train.py" or "package.train". With its arguments, it is as a shell would take it. */
const char *script_name(const Script *script);
const char *script_command(Arena *arena, const Script *script);

/* Fills in the second half of `check`. A failure is one of the results. `sources` is as for
 * source_find: it is given the text of the files that the diagnostics quote, and its arena holds
 * the results. */
void script_check(const DriverOptions *options, ScriptCheck *check, Map *sources);

#endif
