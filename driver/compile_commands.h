/* A build's compilation database, for the flags with which a model file is preprocessed. */
#ifndef DRIVER_COMPILE_COMMANDS_H
#define DRIVER_COMPILE_COMMANDS_H

#include "base/arena.h"

/* `database` is a compile_commands.json or its folder. This is the file. */
const char *compile_commands_path(Arena *arena, const char *database);

/* Appends the -I, -D, -U, -isystem, -iquote, -idirafter and -include flags of the first entry
 * for `source`, with paths that work from here. With no database or no entry, there are none. */
Status compile_commands_flags(Arena *arena, const char *database, const char *source,
                              Strings *flags, Error *error);

/* Fails unless the database is there, and has an entry for `source` if that is not NULL. */
Status compile_commands_require(Arena *arena, const char *database, const char *source,
                                Error *error);

#endif
