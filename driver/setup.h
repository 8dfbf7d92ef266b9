/* Sets the analyzer up for one model file, from the driver's options and the project file. */
#ifndef DRIVER_SETUP_H
#define DRIVER_SETUP_H

#include "driver/options.h"

typedef struct {
    Project project; /* with the overrides applied */
    CheckOptions options;
} Setup;

/* Reads the project file that the options name, or else the nearest one, unless they say not to. */
Status setup_find_project(Arena *arena, const DriverOptions *options, const char *path,
                          Project *project, Error *error);

/* The overrides take precedence: the first -I wins, and the last -D. */
void setup_apply_overrides(Arena *arena, const Project *overrides, Project *project);

/* Opens the checkpoints. If the overrides name a compilation database, a file that the user `named`
 * must be in it. */
Status setup_make(Arena *arena, const DriverOptions *options, const char *path, bool named,
                  Setup *setup, Error *error);

/* The diagnostics are those left after -Werror and -Wno-CODE, and the files include the project
 * file, the compilation database and the checkpoints. */
Status setup_analyze(Arena *arena, const Setup *setup, Analysis *analysis, Error *error);

#endif
