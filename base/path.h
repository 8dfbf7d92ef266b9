/* Paths, as people expect to read them. */
#ifndef BASE_PATH_H
#define BASE_PATH_H

#include <stdbool.h>

#include "base/arena.h"

/* `path` if it is absolute, else where it leads from `folder`. */
const char *path_join(Arena *arena, const char *folder, const char *path);

/* Absolute, with no "." or ".." and no slash at its end. The path need not exist, and a link is
 * followed only where ".." comes after it. */
const char *path_absolute(Arena *arena, const char *path);

/* Absolute, with the links in its folder followed, if that folder exists. */
const char *path_resolve_folder(Arena *arena, const char *path);

/* The folder that holds an absolute path. That of "/" is "/". */
const char *path_parent(Arena *arena, const char *absolute);

/* The rest of `absolute` after `folder`, or NULL if it does not lie beneath it. */
const char *path_beneath(const char *folder, const char *absolute);

/* Relative if it lies beneath the working folder, and absolute otherwise. */
const char *path_from_here(Arena *arena, const char *path);

/* `extension` has its dot. Case does not matter. */
bool path_has_extension(const char *path, const char *extension);

/* Whether both name one regular file. Either may be NULL. */
bool path_is_same_file(const char *a, const char *b);

#endif
