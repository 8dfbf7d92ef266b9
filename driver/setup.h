/* The analyzer, as the command line and the project file set it up for one model file. */
#ifndef DRIVER_SETUP_H
#define DRIVER_SETUP_H

#include "driver/project.h"

typedef struct {
    Project project; /* with the command line laid over it */
    CheckOptions options;
} Setup;

/* Reads the project file that the command line names or that lies nearest, unless told not to. */
Status setup_find_project(Arena *arena, const Arguments *arguments, const char *path,
                          Project *project, Error *error);

/* Opens the checkpoints. With -p, a file that the user `named` must be in the database. */
Status setup_make(Arena *arena, const Arguments *arguments, const char *path, bool named,
                  Setup *setup, Error *error);

/* The diagnostics are those left after -Werror and -Wno-CODE, and the files include the project
 * file, the compilation database and the checkpoints. */
Status setup_analyze(Arena *arena, const Setup *setup, Analysis *analysis, Error *error);

#endif
