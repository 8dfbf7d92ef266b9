/* What both back ends read off a CALL_ATTENTION. */
#ifndef RUNTIME_ATTENTION_H
#define RUNTIME_ATTENTION_H

#include <math.h>

#include "codegen/ir/attention.h"
#include "runtime/backend.h"

/* These two must match the structs in kernels/mask.h. */
typedef struct {
    const void *tensors[MAX_MASK_TENSORS];
    int64_t sizes[MAX_MASK_SIZES];
} MaskArguments;

typedef struct {
    int64_t low, high;
} MaskRange;

static inline MaskArguments attention_mask_arguments(const BoundCall *bound) {
    MaskArguments arguments = {0};
    for (int i = 0; i < MAX_MASK_TENSORS; i++)
        arguments.tensors[i] = bound->operands[ATTENTION_MASK_TENSORS + i].address;
    for (int i = 0; i < bound->call->size_count; i++)
        arguments.sizes[i] = bound->sizes[i];
    return arguments;
}

static inline float attention_scale(const BoundCall *bound) {
    const Attention *attention = bound->call->attributes;
    int64_t depth = bound->operands[ATTENTION_Q].sizes[AXIS_DEPTH];
    return (float)(attention->scale != 0 ? attention->scale : depth ? 1 / sqrt((double)depth) : 1);
}

/* How many heads of queries share one of keys. */
static inline int64_t attention_group(const BoundCall *bound) {
    return bound->result.sizes[AXIS_HEADS] / bound->operands[ATTENTION_K].sizes[AXIS_HEADS];
}

#endif
