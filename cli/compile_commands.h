/* A build's compilation database, for the flags with which a model file is preprocessed. */
#ifndef CLI_COMPILE_COMMANDS_H
#define CLI_COMPILE_COMMANDS_H

#include "cli/arguments.h"

/* Appends the -I, -D, -U, -isystem, -iquote, -idirafter and -include flags of the first entry
 * for `source`, with paths that work from here. `database` is a compile_commands.json or its
 * folder. Having no such entry is a failure. */
Status compile_commands_flags(Arena *arena, const char *database, const char *source,
                              Strings *flags, Error *error);

/* The same, but where there is no database or no entry, there are no flags. */
Status compile_commands_flags_if_any(Arena *arena, const char *database, const char *source,
                                     Strings *flags, Error *error);

#endif
