/* Compiled programs on disk, named by their source and by whatever else shapes the result.
 * A cache that is missing, damaged, full or open to other users costs a compilation, and is never
 * an error. */
#ifndef RUNTIME_CACHE_H
#define RUNTIME_CACHE_H

#include "base/file.h"

typedef struct {
    const char *folder; /* NULL if there is no cache */
    bool missed;        /* cache_compile has had to compile something */
    int compiled;       /* how many kernels store_load has had to compile */
} Cache;

/* `chosen` is dtypec_options.cache_dir. */
Cache cache_at(Arena *arena, const char *chosen);

/* Whether entries can be kept. It makes the folder. */
bool cache_is_usable(const Cache *cache, Arena *arena);

/* An entry by its key, aligned for any type. False if there is none. */
bool cache_get(const Cache *cache, Arena *arena, const char *key, Bytes *content);
void cache_put(const Cache *cache, Arena *arena, const char *key, Bytes content);

/* One entry with several keys. */
void cache_put_under_all(const Cache *cache, Arena *arena, const Strings *keys, Bytes content);

typedef struct {
    const char *identity; /* the compiler, its flags and its target */
    Status (*compile)(const void *context, Arena *arena, const char *source, Bytes *program,
                      Error *error);
    const void *context;
} Compiler;

/* The program is aligned for any type. */
Status cache_compile(Cache *cache, Arena *arena, const Compiler *compiler, const char *source,
                     Bytes *program, Error *error);

/* Whether it has an entry for that, which may yet prove to be damaged. */
bool cache_has_program(const Cache *cache, Arena *arena, const char *identity, const char *source);

#endif
