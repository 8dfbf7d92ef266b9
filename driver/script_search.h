/* Decides which Python scripts to run. Checking one runs it, so that is only ever a script that the
 * user has named, or that a project file lists. */
#ifndef DRIVER_SCRIPT_SEARCH_H
#define DRIVER_SCRIPT_SEARCH_H

#include "driver/script.h"

/* Each of these appends checks that are ready for script_check, but none that is there already. */

/* A script that the user named. If its project file lists it, it runs as each entry says. With
 * `has_arguments`, it runs once, here, and the entries are not looked at. */
Status search_named_script(Arena *arena, const DriverOptions *options, Script script,
                           bool has_arguments, ScriptChecks *checks, Error *error);

/* Those of the project's scripts that lie beneath the folder. `*found` is increased by their
 * number. */
Status search_listed_scripts(Arena *arena, const DriverOptions *options, const Project *project,
                             const char *folder, ScriptChecks *checks, int *found, Error *error);

/* The file of a script. For a module, where that would be if it is not an installed one. */
const char *script_place(Arena *arena, const Script *script);

#endif
