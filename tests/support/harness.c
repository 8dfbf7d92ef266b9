#include "tests/support/harness.h"

#include <errno.h>
#include <ftw.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void give_up(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vformat(test_arena(), format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "%s\n", message);
    abort();
}

static Arena process_arena;

Arena *test_arena(void) {
    return &process_arena;
}

__attribute__((destructor)) static void free_process_arena(void) {
    arena_free(&process_arena);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts;
    (void)kind;
    (void)place;
    (void)remove(path);
    return 0;
}

static void remove_folder(void *path) {
    enum { OPEN_FOLDERS = 16 };
    (void)nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

const char *temporary_folder(Arena *arena) {
    const char *parent = getenv("TMPDIR");
    char *path = arena_format(arena, "%s/dtypec-test-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(path))
        give_up("cannot create %s: %s", path, strerror(errno));
    arena_defer(arena, remove_folder, path);
    return path;
}

const char *put_file(Arena *arena, const char *folder, const char *name, Bytes content) {
    const char *path = arena_format(arena, "%s/%s", folder, name);
    const char *parent = arena_string(arena, path, (size_t)(strrchr(path, '/') - path));
    Error error;
    if (file_make_folders(arena, parent, &error) || file_write(arena, path, &content, 1, &error))
        give_up("%s", error.message);
    return path;
}

const char *put_text(Arena *arena, const char *folder, const char *name, const char *text) {
    return put_file(arena, folder, name, (Bytes){text, strlen(text)});
}

Bytes get_file(Arena *arena, const char *path) {
    Bytes content;
    Error error;
    if (file_read(arena, path, PTRDIFF_MAX, &content, &error))
        give_up("%s", error.message);
    return content;
}
