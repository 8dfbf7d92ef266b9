#include "base/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>

static _Thread_local long countdown;

void *memory_allocate(size_t size) {
    if (countdown > 0) {
        countdown--;
        if (!countdown)
            return NULL;
    }
    void *memory = NULL;
    if (size > PTRDIFF_MAX || posix_memalign(&memory, MEMORY_ALIGNMENT, size ? size : 1))
        return NULL;
    return memory;
}

void memory_free(void *memory) {
    free(memory);
}

void memory_keep_freed(void) {
#ifdef __GLIBC__
    (void)mallopt(M_MMAP_THRESHOLD, 16 << 20);
    (void)mallopt(M_TRIM_THRESHOLD, 256 << 20);
    (void)mallopt(M_TOP_PAD, 16 << 20);
#endif
}

long memory_fail_after(long count) {
    long left = countdown;
    countdown = count;
    return left;
}
