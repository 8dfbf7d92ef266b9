#include "base/memory.h"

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

long memory_fail_after(long count) {
    long left = countdown;
    countdown = count;
    return left;
}
