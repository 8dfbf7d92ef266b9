/* Memory that is freed all at once, and arrays that grow in it.
 *
 * Nothing here returns NULL: when memory runs out, it bails to the innermost guard. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <stdarg.h>
#include <stddef.h>

#include "base/error.h"

/* All zeros is an empty arena. */
typedef struct {
    struct ArenaBlock *blocks;
    struct ArenaCleanup *cleanups;
    char *free_space;
    size_t free_bytes;
    size_t total_bytes; /* taken from the system so far */
} Arena;

/* Runs the cleanups, newest first, and leaves the arena empty and usable. */
void arena_free(Arena *arena);

/* Zeroed room for `count` items, aligned for any type. */
void *arena_allocate(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
void *arena_copy(Arena *arena, const void *source, size_t size);
char *arena_string(Arena *arena, const char *text, size_t length); /* adds the NUL */
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
char *arena_vformat(Arena *arena, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* Hands a resource to the arena. If that fails, `release` runs before the bail. */
void arena_defer(Arena *arena, void (*release)(void *resource), void *resource);

/* An arena that may be freed early, and is freed with `parent` at the latest. */
Arena *arena_child(Arena *parent);

#define NEW(arena, Type) ((Type *)arena_allocate(arena, 1, sizeof(Type)))
#define NEW_ARRAY(arena, Type, count) ((Type *)arena_allocate(arena, (size_t)(count), sizeof(Type)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* All zeros is an empty array. Growing moves the items. */
#define ARRAY(Type)          \
    struct {                 \
        Type *items;         \
        int count, capacity; \
    }

typedef ARRAY(const char *) Strings;

/* PUSH(arena, &array, item). The item must not itself push to the same array. */
#define PUSH(arena, array, ...)                                                             \
    ((array)->items = arena_grow(arena, (array)->items, (array)->count, &(array)->capacity, \
                                 sizeof *(array)->items),                                   \
     (array)->items[(array)->count] = (__VA_ARGS__), (void)(array)->count++)

/* Returns `items`, or a copy of them, with room for one more. */
void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size)
    __attribute__((returns_nonnull));

#endif
