/* Fusion: decides which values are stored, and which kernel stores each. A value that is not stored
 * is computed inside the kernels that read it. fuse.c has the algorithm. */
#ifndef CODEGEN_FUSE_FUSE_H
#define CODEGEN_FUSE_FUSE_H

#include "codegen/ir/index.h"
#include "codegen/ir/value.h"

typedef struct {
    Value *value;
    bool per_row; /* it has one element for each row, as a reduction's result does */
} Store;

/* The values that become one kernel. It runs at its root's position in the program. */
typedef struct FusionGroup {
    Value *root;
    ARRAY(Store) stores; /* the root is the first */

    /* Set if it reduces or scans its rows. Otherwise it is elementwise, and its elements may be
     * divided into rows in any way. */
    const Size *rows, *columns;
    bool serial; /* a top-k, scan or scatter, which takes a row's elements in order */

    bool is_epilogue;                       /* a call runs it on each tile of the call's result */
    const struct MultiTensorLaunch *launch; /* that it is a member of, if any. Set by the plan */

    /* The iteration space: `position` runs over `count` elements, and is row * columns + column. */
    const Index *position, *row, *column;
    const Size *count;
    int operand_count;
    bool has_checks;
} FusionGroup;

/* Sets `stored` and `group` on every value. Dead values get neither. */
void fuse(IrProgram *program);

/* After fusion: whether a run does any work where this value stands in the program. */
bool value_is_step(const Value *value);

#endif
