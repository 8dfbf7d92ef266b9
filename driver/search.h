/* Expands the operands of a check to a list of model files and a list of scripts. */
#ifndef DRIVER_SEARCH_H
#define DRIVER_SEARCH_H

#include "driver/batch.h"
#include "driver/script.h"

typedef struct {
    Strings paths;                   /* of model files, scripts and folders */
    Strings modules;                 /* of Python */
    const Strings *script_arguments; /* for the script that is named; NULL if none were given */
} Operands;

typedef struct {
    ModelFiles models;
    ScriptChecks scripts;
    Strings failures; /* of project files whose scripts, if they list any, are unknown */
} Targets;

/* Lists each once: a file as it is, and for a folder the models beneath it, in order of name, and
 * the scripts beneath it that a project file lists. docs/build-integration.md says what counts as a
 * model. A folder with neither is a failure. */
Status search_targets(Arena *arena, const DriverOptions *options, const Operands *operands,
                      Targets *targets, Error *error);

#endif
