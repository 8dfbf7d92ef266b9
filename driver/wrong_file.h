/* Clear errors for a file that was given as a model but is not C source. */
#ifndef DRIVER_WRONG_FILE_H
#define DRIVER_WRONG_FILE_H

#include "base/arena.h"

/* Fails if the file is plainly not C: a checkpoint, a built graph, an archive or a program. */
Status refuse_binary_model(Arena *arena, const char *path, Error *error);

/* For a file that did not parse as C. Fails if its name or its content gives a better reason. */
Status refuse_other_language(Arena *arena, const char *path, Error *error);

#endif
