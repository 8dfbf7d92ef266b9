/* The project file, dtypec.json, which the command and the language server read alike.
 * docs/build-integration.md has its format. */
#ifndef DRIVER_PROJECT_H
#define DRIVER_PROJECT_H

#include "analyzer/analyzer.h"

#define PROJECT_FILE_NAME "dtypec.json"

enum { LARGEST_WORLD_SIZE = 1 << 20, MOST_STEPS = 1 << 30 };

/* A Python script, and how to run it. What is NULL or 0 has its default. */
typedef struct {
    const char *file, *module; /* one of them is set */
    Strings arguments;
    const char *folder; /* to run it in, or NULL for the working directory */
    const char *gpu;
    int world_size, steps;
    int timeout; /* in seconds */
} Script;

/* The project file's settings for one model file or script. All zeros is the default. Paths are
 * relative to the working directory. */
typedef struct {
    const char *path; /* of the project file */
    bool excluded;    /* a search of a folder skips the model */

    Strings include_folders, macros;
    const char *build_folder; /* its compilation database, if there is one, may know the model */
    Configuration settings;   /* no name twice; the model need not have them all */
    Strings weights;
    const char *weights_prefix;
    int world_size;

    bool warnings_are_errors;
    Strings silenced_codes;
    const char *baseline;
    Strings signatures; /* files that describe a script's own kernels */

    ARRAY(Script) scripts; /* all that it lists, whichever file it is read for */
} Project;

/* Reads the nearest project file in the model's folder or above it. Having none is no failure,
 * and the model need not exist. `project->path` is set even if the file is refused. */
Status project_find(Arena *arena, const char *model, Project *project, Error *error);

/* The same, for a project file that the user named. */
Status project_read(Arena *arena, const char *path, const char *model, Project *project,
                    Error *error);

/* Sets up a check of the model, from nothing: it reads the database and opens the checkpoints. */
Status project_check_options(Arena *arena, const Project *project, const char *model,
                             CheckOptions *check, Error *error);

/* Drops the warnings that the project silences, and makes errors of the rest if it says so. A
 * library's warning stays one. */
void project_admit(const Project *project, Diagnostics *diagnostics);

#endif
