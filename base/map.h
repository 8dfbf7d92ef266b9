/* A hash table from runs of bytes to pointers, in an arena. Keys are copied. */
#ifndef BASE_MAP_H
#define BASE_MAP_H

#include "base/arena.h"

/* Start with (Map){arena}. */
typedef struct {
    Arena *arena;
    struct MapEntry *entries;
    size_t count, capacity;
} Map;

/* NULL if the key is absent. */
void *map_get(const Map *map, const void *key, size_t length);
void map_put(Map *map, const void *key, size_t length, void *value);

void *map_get_string(const Map *map, const char *key);
void map_put_string(Map *map, const char *key, void *value);

#endif
