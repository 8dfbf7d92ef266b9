/* The one place where dtypec asks the system for memory. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <stddef.h>

enum { MEMORY_ALIGNMENT = 64 };

/* Uninitialised and aligned to MEMORY_ALIGNMENT, or NULL. */
void *memory_allocate(size_t size);
void memory_free(void *memory);

/* For a process that only checks models, never for the library: keeps freed memory for reuse. Each
 * configuration frees what the next one needs, and fresh pages are a quarter of a long check. */
void memory_keep_freed(void);

/* For tests: this thread's `count`th allocation from now fails. Zero cancels that. Returns how
 * many allocations the previous countdown still had to go. */
long memory_fail_after(long count);

#endif
