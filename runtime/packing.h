/* Gives buffers their offsets in one allocation, so that those alive together do not overlap. */
#ifndef RUNTIME_PACKING_H
#define RUNTIME_PACKING_H

#include "base/arena.h"

enum { PACKING_ALIGNMENT = 256 }; /* what cuBLAS prefers */

static inline size_t padded_for_packing(size_t bytes) {
    return (bytes + PACKING_ALIGNMENT - 1) / PACKING_ALIGNMENT * PACKING_ALIGNMENT;
}

typedef struct {
    int buffer;
    int first_step, last_step; /* its live range, inclusive */
    size_t bytes, offset;
} Placement;

/* Sets the offsets, and returns the bytes that all take. The placements are left in another order.
 */
size_t pack_buffers(Arena *scratch, Placement *placements, int count);

#endif
