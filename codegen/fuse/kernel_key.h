/* Kernel keys. Two fusion groups with equal keys become the same kernel, as those of a model's
 * repeated layers do, so that kernel is built only once. */
#ifndef CODEGEN_FUSE_KERNEL_KEY_H
#define CODEGEN_FUSE_KERNEL_KEY_H

#include "codegen/fuse/fuse.h"

typedef struct {
    Text text; /* everything that the kernel's code depends on */

    /* The values that the group loads, computes and stores. Under equal keys, corresponding values
     * have the same position here. */
    ARRAY(const Value *) values;
    Map positions;
} KernelKey;

KernelKey kernel_key_of(Arena *arena, const FusionGroup *group);

/* The value's position in `values`, or -1. */
int kernel_key_position(const KernelKey *key, const Value *value);

#endif
