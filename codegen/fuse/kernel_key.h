/* Tells when two groups would become the same kernel, as those of a model's layers do, so that it
 * is built only once. */
#ifndef CODEGEN_FUSE_KERNEL_KEY_H
#define CODEGEN_FUSE_KERNEL_KEY_H

#include "codegen/fuse/fuse.h"

typedef struct {
    Text text; /* all that the kernel depends on */

    /* What the group reads, works out and stores. Under equal keys, like values have like places.
     */
    ARRAY(const Value *) values;
    Map positions;
} KernelKey;

KernelKey kernel_key_of(Arena *arena, const FusionGroup *group);

/* The place in `values` of one of them. */
int kernel_key_position(const KernelKey *key, const Value *value);

#endif
