/* An entry is the digest of its content, and then the content. One that has several keys is one
 * file with several links. */
#include "runtime/cache.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"

enum { DIGEST_LENGTH = sizeof(Digest) - 1, LARGEST_ENTRY = 1 << 30, DEFAULT_MEGABYTES = 512 };

/* A trim looks at every entry, so there is one only each time that about this share of the cache
 * has been written. */
enum { TRIMS_PER_CAPACITY = 128 };

#define SUFFIX ".kernels"

static const char *setting(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

Cache cache_at(Arena *arena, const char *chosen) {
    chosen = chosen ? chosen : secure_getenv("DTYPEC_CACHE_DIR");
    if (chosen)
        return (Cache){*chosen ? arena_format(arena, "%s", chosen) : NULL};
    const char *caches = setting("XDG_CACHE_HOME"), *home = setting("HOME");
    if (caches)
        return (Cache){arena_format(arena, "%s/dtypec", caches)};
    return (Cache){home ? arena_format(arena, "%s/.cache/dtypec", home) : NULL};
}

/* An entry is code that will run, so nobody else may have been able to write it. */
static bool is_private(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && facts.st_uid == geteuid() &&
           !(facts.st_mode & (S_IWGRP | S_IWOTH));
}

static bool read_entry(Arena *arena, const char *path, Bytes *program) {
    Bytes entry;
    if (file_read(arena, path, LARGEST_ENTRY, &entry, NULL) || entry.length <= DIGEST_LENGTH)
        return false;
    *program = (Bytes){entry.bytes + DIGEST_LENGTH, entry.length - DIGEST_LENGTH};
    Digest digest = hash_digest(program->bytes, program->length);
    return memcmp(entry.bytes, digest.hex, DIGEST_LENGTH) == 0;
}

/* ---- Keeping it small --------------------------------------------------------------------- */

typedef struct {
    const char *path;
    struct stat facts;
} Entry;

static int newest_first(const void *left, const void *right) {
    struct timespec a = ((const Entry *)left)->facts.st_mtim,
                    b = ((const Entry *)right)->facts.st_mtim;
    return a.tv_sec != b.tv_sec ? (a.tv_sec < b.tv_sec) - (a.tv_sec > b.tv_sec)
                                : (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

static bool is_entry_name(const char *name) {
    return strspn(name, "0123456789abcdef") == DIGEST_LENGTH &&
           !strcmp(name + DIGEST_LENGTH, SUFFIX);
}

static double capacity(void) {
    const char *limit = setting("DTYPEC_CACHE_MB");
    return 1e6 * (limit ? (double)strtoull(limit, NULL, 10) : DEFAULT_MEGABYTES);
}

/* Processes share no count of what they have written, so the new entry's hash draws lots. */
static bool is_trim_due(Bytes written) {
    double lot = (double)hash_bytes(written.bytes, written.length) / 0x1p64;
    return lot * capacity() <= (double)written.length * TRIMS_PER_CAPACITY;
}

/* Removes the entries that have gone unused for longest, and nothing else that is there. */
static void trim(Arena *arena, const char *folder) {
    double room = capacity();
    Strings names;
    if (file_list_folder(arena, folder, &names, NULL))
        return;
    ARRAY(Entry) entries = {0};
    for (int i = 0; i < names.count; i++) {
        Entry entry = {arena_format(arena, "%s/%s", folder, names.items[i])};
        if (is_entry_name(names.items[i]) && stat(entry.path, &entry.facts) == 0)
            PUSH(arena, &entries, entry);
    }
    if (entries.count)
        qsort(entries.items, (size_t)entries.count, sizeof(Entry), newest_first);
    for (int i = 0; i < entries.count; i++) {
        const struct stat *facts = &entries.items[i].facts;
        room -= (double)facts->st_size / (double)(facts->st_nlink ? facts->st_nlink : 1);
        if (room < 0 && facts->st_ino != entries.items[0].facts.st_ino)
            (void)unlink(entries.items[i].path);
    }
}

/* ---- Entries ------------------------------------------------------------------------------ */

bool cache_is_usable(const Cache *cache, Arena *arena) {
    return cache->folder && file_make_folders(arena, cache->folder, NULL) == DTYPEC_OK &&
           is_private(cache->folder);
}

/* NULL if there is no cache to use. */
static const char *entry_path(const Cache *cache, Arena *arena, const char *key) {
    if (!cache_is_usable(cache, arena))
        return NULL;
    return arena_format(arena, "%s/%s" SUFFIX, cache->folder, hash_digest(key, strlen(key)).hex);
}

bool cache_get(const Cache *cache, Arena *arena, const char *key, Bytes *content) {
    const char *path = entry_path(cache, arena, key);
    if (!path || !is_private(path) || !read_entry(arena, path, content))
        return false;
    (void)utimensat(AT_FDCWD, path, NULL, 0);
    return true;
}

static bool write_entry(Arena *arena, const char *path, Bytes content) {
    Digest digest = hash_digest(content.bytes, content.length);
    Bytes parts[] = {{digest.hex, DIGEST_LENGTH}, content};
    return file_write(arena, path, parts, COUNT_OF(parts), NULL) == DTYPEC_OK &&
           chmod(path, S_IRUSR | S_IWUSR) == 0;
}

/* A link fails if the name is taken, as by a damaged entry, or if the file system has none. */
void cache_put_under_all(const Cache *cache, Arena *arena, const Strings *keys, Bytes content) {
    const char *written = NULL;
    for (int i = 0; i < keys->count; i++) {
        const char *path = entry_path(cache, arena, keys->items[i]);
        if (path && (!written || link(written, path) != 0) && write_entry(arena, path, content))
            written = path;
    }
    if (written && is_trim_due(content))
        trim(arena, cache->folder);
}

void cache_put(const Cache *cache, Arena *arena, const char *key, Bytes content) {
    cache_put_under_all(cache, arena, &(Strings){&key, 1}, content);
}

static const char *program_key(Arena *arena, const char *identity, const char *source) {
    return arena_format(arena, "%s\n%s", identity, source);
}

bool cache_has_program(const Cache *cache, Arena *arena, const char *identity, const char *source) {
    const char *path = entry_path(cache, arena, program_key(arena, identity, source));
    return path && is_private(path);
}

Status cache_compile(Cache *cache, Arena *arena, const Compiler *compiler, const char *source,
                     Bytes *program, Error *error) {
    const char *key = program_key(arena, compiler->identity, source);
    if (cache_get(cache, arena, key, program))
        return DTYPEC_OK;
    cache->missed = true;
    TRY(compiler->compile(compiler->context, arena, source, program, error));
    cache_put(cache, arena, key, *program);
    return DTYPEC_OK;
}
