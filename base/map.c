#include "base/map.h"

#include <string.h>

#include "base/hash.h"

typedef struct MapEntry {
    const void *key; /* NULL in an empty slot */
    size_t length;
    uint64_t hash;
    void *value;
} MapEntry;

/* The key's slot, or the empty one where it belongs. */
static MapEntry *probe(const Map *map, const void *key, size_t length, uint64_t hash) {
    for (size_t i = hash;; i++) {
        MapEntry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key)
            return entry;
        if (entry->hash == hash && entry->length == length &&
            (!length || !memcmp(entry->key, key, length)))
            return entry;
    }
}

static void grow(Map *map) {
    Map larger = *map;
    larger.capacity = map->capacity ? 2 * map->capacity : 16;
    larger.entries = NEW_ARRAY(map->arena, MapEntry, larger.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const MapEntry *entry = &map->entries[i];
        if (entry->key)
            *probe(&larger, entry->key, entry->length, entry->hash) = *entry;
    }
    *map = larger;
}

void *map_get(const Map *map, const void *key, size_t length) {
    return map->count ? probe(map, key, length, hash_bytes(key, length))->value : NULL;
}

void map_put(Map *map, const void *key, size_t length, void *value) {
    if (4 * (map->count + 1) > 3 * map->capacity)
        grow(map);
    uint64_t hash = hash_bytes(key, length);
    MapEntry *entry = probe(map, key, length, hash);
    if (!entry->key) {
        *entry = (MapEntry){arena_copy(map->arena, key, length), length, hash};
        map->count++;
    }
    entry->value = value;
}

void *map_get_string(const Map *map, const char *key) {
    return map_get(map, key, strlen(key));
}

void map_put_string(Map *map, const char *key, void *value) {
    map_put(map, key, strlen(key), value);
}
