/* Decides which values are stored, and which kernel stores each. Whatever is not stored is worked
 * out inside the kernels that read it. */
#ifndef CODEGEN_FUSE_FUSE_H
#define CODEGEN_FUSE_FUSE_H

#include "codegen/ir/index.h"
#include "codegen/ir/value.h"

typedef struct {
    Value *value;
    bool per_row; /* it has an element for each row, not for each row and column */
} Store;

/* What becomes one kernel. It runs where its root stands in the program. */
typedef struct FusionGroup {
    Value *root;
    ARRAY(Store) stores; /* the root is the first */

    /* Set if it reduces or walks along rows. Otherwise it is elementwise, and any split of its
     * elements into rows will do. */
    const Size *rows, *columns;
    bool serial; /* a ranking, scan or scatter, which takes a row's elements in order */

    bool is_epilogue; /* a call, which may hand it any rectangle of its elements */

    /* Fusion's own records. */
    const Index *position, *row, *column;
    const Size *count;
    int operand_count;
    bool has_checks;
} FusionGroup;

/* Sets `stored` and `home` on every value. Values that nothing needs are left with neither. */
void fuse(IrProgram *program);

/* After fusion: whether a run does any work where this value stands in the program. */
bool value_is_step(const Value *value);

#endif
