/* An entry is the digest of a program, and then the program. */
#include "runtime/cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

enum { DIGEST_LENGTH = sizeof(Digest) - 1, LARGEST_ENTRY = 1 << 30 };

static const char *setting(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

Cache cache_at(Arena *arena, const char *chosen) {
    chosen = chosen ? chosen : secure_getenv("DTYPEC_CACHE_DIR");
    if (chosen)
        return (Cache){*chosen ? chosen : NULL};
    const char *caches = setting("XDG_CACHE_HOME"), *home = setting("HOME");
    if (caches)
        return (Cache){arena_format(arena, "%s/dtypec", caches)};
    return (Cache){home ? arena_format(arena, "%s/.cache/dtypec", home) : NULL};
}

static bool read_entry(Arena *arena, const char *path, Bytes *program) {
    Bytes entry;
    if (file_read(arena, path, LARGEST_ENTRY, &entry, NULL) || entry.length <= DIGEST_LENGTH)
        return false;
    *program = (Bytes){entry.bytes + DIGEST_LENGTH, entry.length - DIGEST_LENGTH};
    Digest digest = hash_digest(program->bytes, program->length);
    return memcmp(entry.bytes, digest.hex, DIGEST_LENGTH) == 0;
}

static void write_entry(Arena *arena, const char *folder, const char *path, Bytes program) {
    Digest digest = hash_digest(program.bytes, program.length);
    Bytes parts[] = {{digest.hex, DIGEST_LENGTH}, program};
    if (file_make_folders(arena, folder, NULL) == DTYPEC_OK)
        (void)file_write(arena, path, parts, COUNT_OF(parts), NULL);
}

Status cache_compile(Cache *cache, Arena *arena, const Compiler *compiler, const char *source,
                     Bytes *program, Error *error) {
    const char *key = arena_format(arena, "%s\n%s", compiler->identity, source);
    Digest name = hash_digest(key, strlen(key));
    const char *path = cache->folder ? arena_format(arena, "%s/%s", cache->folder, name.hex) : NULL;
    if (path && read_entry(arena, path, program))
        return DTYPEC_OK;

    cache->missed = true;
    TRY(compiler->compile(compiler->context, arena, source, program, error));
    if (path)
        write_entry(arena, cache->folder, path, *program);
    return DTYPEC_OK;
}
