#include "tests/fuzz/fuzz.h"

#include <stdio.h>

typedef struct {
    const FuzzTarget *target;
    Bytes input;
    Arena arena;
    bool taken;
} Trial;

static Status feed(void *context, Error *error) {
    (void)error;
    Trial *trial = context;
    const char *copy = arena_copy(&trial->arena, trial->input.bytes, trial->input.length);
    trial->taken = trial->target->feed(&trial->arena, (Bytes){copy, trial->input.length});
    return DTYPEC_OK;
}

bool fuzz_once(const FuzzTarget *target, Bytes input) {
    Trial trial = {target, input};
    Error error;
    if (guard(feed, &trial, &error))
        give_up("%s bailed: %s", target->name, error.message);
    arena_free(&trial.arena);
    return trial.taken;
}

/* Not put_file, which waits for the disk. */
const char *fuzz_file(Arena *arena, const char *name, Bytes content) {
    static const char *folder;
    if (!folder)
        folder = temporary_folder(test_arena());
    const char *path = arena_format(arena, "%s/%s", folder, name);
    (void)remove(path);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(content.bytes, 1, content.length, file) != content.length || fclose(file))
        give_up("cannot write %s", path);
    return path;
}

bool was_taken(Status status, const Error *error) {
    if (status && (status == DTYPEC_OUT_OF_MEMORY || error->status != status || !error->message[0]))
        give_up("a refusal with status %d says: %s", (int)status, error->message);
    return !status;
}
