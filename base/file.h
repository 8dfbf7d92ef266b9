/* Whole files. Messages name the path and the system's reason. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include <stdbool.h>

#include "base/arena.h"

typedef struct {
    const char *bytes;
    size_t length;
} Bytes;

/* Reads a regular file of at most `limit` bytes, and adds a NUL. */
Status file_read(Arena *arena, const char *path, size_t limit, Bytes *content, Error *error);

/* Maps a regular file read-only, until the arena is freed. */
Status file_map(Arena *arena, const char *path, Bytes *content, Error *error);

/* Lets the system take back the memory of a part of a mapping. It can still be read. */
void file_drop_pages(Bytes part);

/* Writes the parts one after another. The file is replaced whole or left as it was; a symbolic
 * link is followed, and a device or pipe is written to directly. */
Status file_write(Arena *arena, const char *path, const Bytes *parts, int count, Error *error);

/* Writes all of it, waiting if need be. Returns an errno value. */
int file_put(int descriptor, Bytes content);

/* The names in a folder, sorted, without hidden ones such as the ._ twins that macOS leaves. */
Status file_list_folder(Arena *arena, const char *path, Strings *names, Error *error);

/* Like `mkdir -p`. New folders are private to the user. */
Status file_make_folders(Arena *arena, const char *path, Error *error);

/* The path of `name` in the folder that holds `path`. */
const char *file_beside(Arena *arena, const char *path, const char *name);

bool file_is_folder(const char *path);

#endif
