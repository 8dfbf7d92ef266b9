/* Files of another kind than the command reads or writes. */
#ifndef DRIVER_FILE_KIND_H
#define DRIVER_FILE_KIND_H

#include "base/arena.h"

/* Fails if a model file is plainly no C: a checkpoint, a built graph, an archive, a program. */
Status refuse_binary_model(Arena *arena, const char *path, Error *error);

/* For a file that has errors as C. Fails if its name or its bytes give a better reason. */
Status refuse_other_language(Arena *arena, const char *path, Error *error);

/* The format that the path's extension promises, such as "a pickle"; NULL for one like ".out". */
const char *format_promised_by(const char *path);

#endif
