/* Dependency files for Make or Ninja, so that a build checks a model again only when it must. */
#ifndef DRIVER_DEPFILE_H
#define DRIVER_DEPFILE_H

#include "base/arena.h"

/* Writes a rule to `path` that says that `target` depends on all the `inputs`. */
Status depfile_write(Arena *arena, const char *path, const char *target, Strings inputs,
                     Error *error);

#endif
