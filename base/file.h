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

/* A mapping shows what is later written into its file, and reading past a new end raises SIGBUS.
 * This fails if a file that is mapped in the arena has been written to. One that was only deleted,
 * or replaced by a rename, still has its old content. */
Status file_check_mappings(const Arena *arena, Error *error);

#define FILE_CHANGED \
    " changed while it was in use: use a copy, or save new versions under another name"

/* For a handler of SIGBUS, after cleanup_run: the file that is mapped there, or NULL. */
const char *file_mapped_at(const void *address);

/* Lets the system take back the memory of a part of a mapping. It can still be read. */
void file_drop_pages(Bytes part);

/* Writes the parts one after another. The file is replaced whole or left as it was; a symbolic
 * link is followed, and a device or pipe is written to directly. */
Status file_write(Arena *arena, const char *path, const Bytes *parts, int count, Error *error);

/* Until the arena is freed, cleanup_run removes this file. */
void file_remove_if_interrupted(Arena *arena, const char *path);

/* Gives the descriptor a number of at least `lowest`, and close-on-exec if it must move. A new one
 * takes the place of a standard stream that the host has closed. Returns an errno value. */
int file_raise_descriptor(int *descriptor, int lowest);

/* Writes all of it, waiting if need be. Returns an errno value. */
int file_put(int descriptor, Bytes content);

/* The names in a folder, sorted, without hidden ones such as the ._ files that macOS leaves. */
Status file_list_folder(Arena *arena, const char *path, Strings *names, Error *error);

/* Like `mkdir -p`. New folders are private to the user. */
Status file_make_folders(Arena *arena, const char *path, Error *error);

/* The path of `name` in the folder that holds `path`. */
const char *file_beside(Arena *arena, const char *path, const char *name);

bool file_is_folder(const char *path);

#endif
