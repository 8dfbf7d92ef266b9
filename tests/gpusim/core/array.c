#include "core/array.h"

void *array_grow(void *items, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity)
        return items;
    size_t larger = *capacity ? 2 * *capacity : 16;
    void *grown = reallocarray(items, larger, item_size);
    if (!grown)
        return items;
    *capacity = larger;
    return grown;
}
