/* Tells when two groups would become the same kernel, as those of a model's layers do, so that it
 * is built only once. */
#ifndef CODEGEN_FUSE_KERNEL_KEY_H
#define CODEGEN_FUSE_KERNEL_KEY_H

#include "codegen/fuse/fuse.h"

typedef struct {
    Text key; /* all that the kernel depends on */

    /* What the group reads, works out and stores. Under equal keys, like values have like places.
     */
    ARRAY(const Value *) values;
    Map places;
} Likeness;

Likeness likeness_of(Arena *arena, const Group *group);

/* The place in `values` of one of them. */
int likeness_place(const Likeness *likeness, const Value *value);

#endif
