/* Classifies how each instruction differs among the lanes of a vector: `width` consecutive elements
 * along one loop variable, which one thread takes together. This tells the emitter what to compute
 * once, what to load as a vector, and what to do lane by lane. */
#ifndef CODEGEN_SCHEDULE_CUDA_LANES_H
#define CODEGEN_SCHEDULE_CUDA_LANES_H

#include "codegen/fuse/kernel.h"

/* Best first. The middle two describe a digit's values, or the addresses of a load or store. */
typedef enum {
    LANES_UNIFORM,   /* the same in every lane */
    LANES_ALIGNED,   /* consecutive, from a multiple of the width */
    LANES_UNALIGNED, /* consecutive, from anywhere */
    LANES_VARYING,   /* anything else */
} LanePattern;

typedef struct {
    const Kernel *kernel;
    int width;
    const Index *along;  /* the variable */
    const Index *anchor; /* a multiple of the width in the first lane: `along`, or an address */

    /* If set, a run-time size is assumed to be a multiple of the width where that helps. The
     * schedule then guards on `assumed`. */
    bool may_assume;
    ARRAY(const Size *) assumed;

    LanePattern *patterns; /* by instruction id */
} Lanes;

/* Fills in `patterns` and `assumed`, given the fields before them. */
Lanes *lanes_find(Lanes draft);

/* Whether `size` is a multiple of the width, or is from now on assumed to be. */
bool lanes_divide(Lanes *lanes, const Size *size);

bool lanes_have_unaligned_access(const Lanes *lanes);

#endif
