/* How each of a kernel's instructions differs among the lanes of a vector: among `width` elements
 * that follow one another along a variable, and that one thread takes together. */
#ifndef CODEGEN_SCHEDULE_CUDA_LANES_H
#define CODEGEN_SCHEDULE_CUDA_LANES_H

#include "codegen/fuse/kernel.h"

/* The middle two describe a digit's values, or the addresses of a load or store. */
typedef enum {
    LANES_UNIFORM,   /* it is worked out once for them all */
    LANES_ALIGNED,   /* they count up from a multiple of the width */
    LANES_UNALIGNED, /* they count up from anywhere */
    LANES_VARYING,   /* each lane is on its own */
} LanePattern;

typedef struct {
    const Kernel *kernel;
    int width;
    const Index *along;  /* the variable */
    const Index *anchor; /* a multiple of the width in the first lane: `along`, or an address */

    /* If so, a run-time size is taken for a multiple of the width where that helps. */
    bool may_assume;
    ARRAY(const Size *) assumed;

    LanePattern *patterns; /* by instruction id */
} Lanes;

/* Fills in the spreads, from a draft that has all before `assumed`. */
Lanes *lanes_find(Lanes draft);

/* Whether `size` is a multiple of the width, or is from now on assumed to be. */
bool lanes_divide(Lanes *lanes, const Size *size);

bool lanes_have_unaligned_access(const Lanes *lanes);

#endif
