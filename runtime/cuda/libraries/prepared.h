/* A cache of what a library has prepared for each set of sizes: descriptors, and a choice of
 * algorithm. Layers of one shape share an entry. When it is full it is emptied, which bounds its
 * memory. Work that is already queued or captured does not need the entries. */
#ifndef RUNTIME_CUDA_LIBRARIES_PREPARED_H
#define RUNTIME_CUDA_LIBRARIES_PREPARED_H

#include "base/map.h"

enum { MAX_PREPARED = 1024 };

/* The map has an arena of its own, to which an entry's descriptors are handed. NULL if the key is
 * absent, and then there is room to put it. */
static inline void *prepared_find(Map *prepared, const void *key, size_t length) {
    void *found = map_get(prepared, key, length);
    if (!found && prepared->count >= MAX_PREPARED) {
        arena_free(prepared->arena);
        *prepared = (Map){prepared->arena};
    }
    return found;
}

#endif
