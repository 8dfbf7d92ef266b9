/* What fusion knows of each value's readers. */
#ifndef CODEGEN_FUSE_USES_H
#define CODEGEN_FUSE_USES_H

#include "codegen/fuse/fuse.h"
#include "codegen/ir/access.h"

/* One read of a value, by a kernel. */
typedef struct {
    FusionGroup *group;
    Access access;
    const Index *position;
    bool repeated; /* it is read through a broadcast, so one element may be needed many times */
} Use;

typedef struct {
    ARRAY(Use) reads;
    int first_memory_use, last_memory_use; /* ids of the steps that need it stored, or 0 */
} Uses;

typedef struct {
    IrProgram *program;
    IndexPool *indices;
    Uses *uses;      /* by value id */
    Map use_indices; /* each use's index in `reads`, since a value may have thousands */
    const int *readers;
    ARRAY(FusionGroup *) reducing; /* the kernels whose roots are their rows' results */
} Fusion;

static inline Uses *uses_of(const Fusion *fusion, const Value *value) {
    return &fusion->uses[value->id];
}

static inline const Size *count_of(const Fusion *fusion, const Value *value) {
    return shape_count(fusion->program->sizes, &value->shape);
}

static inline bool is_read_by(const Fusion *fusion, const Value *value, const FusionGroup *group) {
    const Uses *uses = uses_of(fusion, value);
    for (int i = 0; i < uses->reads.count; i++)
        if (uses->reads.items[i].group == group)
            return true;
    return false;
}

/* Once every value has its kernel: finds the states and the calls' results that a kernel may write
 * over, and the kernels that run as epilogues. */
void plan_overwrites(const Fusion *fusion);

#endif
