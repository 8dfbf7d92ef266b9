#include "base/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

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
    enum { HUGE_PAGE = 2 << 20, STEP = 16 << 20 };
    (void)mallopt(M_MMAP_THRESHOLD, 2 * STEP);
    (void)mallopt(M_TRIM_THRESHOLD, 256 << 20);
    (void)mallopt(M_TOP_PAD, STEP);
    (void)mallopt(M_ARENA_MAX, 1); /* threads take few and large blocks, so they may share a heap */

    /* What is freed here is what the next blocks are cut from. */
    void *room = aligned_alloc(HUGE_PAGE, STEP);
    if (room)
        (void)madvise(room, STEP, MADV_HUGEPAGE);
    free(room);
#endif
}

long memory_fail_after(long count) {
    long left = countdown;
    countdown = count;
    return left;
}
