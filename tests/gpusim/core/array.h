/* Growable arrays. One that is all zeros is empty; free(array.items) releases it. */
#ifndef GPUSIM_CORE_ARRAY_H
#define GPUSIM_CORE_ARRAY_H

#include <stdbool.h>
#include <stdlib.h>

#define COUNT_OF(table) (sizeof(table) / sizeof *(table))

#define ARRAY_OF(type)   \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* Returns false, and leaves the array as it was, when memory runs out. */
#define ARRAY_PUSH(array, item)                                                              \
    ((array).items =                                                                         \
         array_grow((array).items, (array).count, &(array).capacity, sizeof *(array).items), \
     (array).count < (array).capacity &&                                                     \
         ((array).items[(array).count] = (item), (array).count += 1))

void *array_grow(void *items, size_t count, size_t *capacity, size_t item_size);

/* `alignment` is a power of two. */
static inline size_t align_up(size_t size, size_t alignment) {
    return (size + alignment - 1) & ~(alignment - 1);
}

#endif
