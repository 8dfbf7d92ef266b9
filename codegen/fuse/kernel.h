/* One kernel as a program for a single element, at (row, column). It knows nothing of threads or
 * vectors: each emitter wraps it in the loops that suit its target.
 *
 * Columns are what lies side by side in memory. A kernel usually reduces or scans along them. Where
 * it must go across them instead, as a column sum does, it is a fold: each (row, column) has a
 * result of its own, which it reaches in steps. */
#ifndef CODEGEN_FUSE_KERNEL_H
#define CODEGEN_FUSE_KERNEL_H

#include "codegen/fuse/fuse.h"

typedef enum {
    SCALAR_LITERAL,  /* `bits` */
    SCALAR_INDEX,    /* `index`, as an i64 */
    SCALAR_DIGIT,    /* `atom` */
    SCALAR_INSIDE,   /* whether 0 <= `index` < `extent` */
    SCALAR_NO_FAULT, /* whether every check so far has passed */
    SCALAR_LOAD,     /* `value` at `index` */
    SCALAR_RANDOM,   /* likewise */
    SCALAR_MAP,      /* `op`; but for a choice, its operands are in a dtype to compute in.
                        If it has `bits`, they are the 16-bit dtype that it need only be good for */
    SCALAR_CAST,
    SCALAR_BITCAST,
    SCALAR_CHECK_INDEX, /* against `extent`; `value` is what a fault blames */
    SCALAR_CHECK_NONZERO,
    SCALAR_REDUCE, /* by `op`, over the row, or a fold's steps */
    SCALAR_SCAN,   /* the sum up to here, likewise */
    SCALAR_STORE,  /* the operand into `value` at `index`; it adds, if `op` is OP_ADD.
                      With OP_TOPK it ranks the `extent` elements from its operand, a load, on */
} ScalarKind;

typedef struct Scalar {
    ScalarKind kind;
    DType dtype;
    Op op;
    int operand_count;
    struct Scalar *operands[3];
    struct Scalar *guard; /* unless it is true, the scalar is 0, and touches nothing */
    uint64_t bits;
    const Index *index;
    const IndexAtom *atom;
    const Size *extent;
    const Value *value;

    /* The rest follows from the above. */
    ARRAY(struct Scalar *) inputs; /* its operands, its guard, and what its index is made of */
    int id;
    unsigned variance;
    int level; /* how many reductions, one after another, it waits for */
    bool tidy; /* it cannot be a NaN from a float that is not bf16: see bf16_from_tidy_f32 */
} Scalar;

typedef ARRAY(Scalar *) Scalars;

typedef struct {
    Arena *arena;
    const Group *group;
    const Size *rows, *columns, *steps; /* only a fold has steps */
    IndexPool *indices;
    const Index *row, *column, *step;
    Scalars scalars; /* each after its inputs */
    Map digits;      /* from an atom to its scalar */
    bool reduces;    /* along its rows */

    const Size *across; /* as in its Arrangement; the variable is then `step` */
} Kernel;

/* With the rows, columns and steps that suit the memory that it goes through. */
Kernel *kernel_build(Arena *arena, SizePool *sizes, const Group *group);

typedef struct {
    const Size *rows, *columns;
    const Size *steps; /* NULL unless it is to be a fold */

    /* If more than 1, each row is this many runs of `columns`, and the program for one column does
     * the element of every run. Only for an elementwise group. */
    int parts;
    bool interleaved; /* the parts are not runs, but take turns: element i is of part i % parts */

    /* If set, each row is this many lines of `columns`. Only for an elementwise group. */
    const Size *across;
} Arrangement;

Kernel *kernel_build_as(Arena *arena, SizePool *sizes, const Group *group, Arrangement arrangement);

/* The program for one element of `value`, with no rows or stores, for a hand-written kernel to
 * include. `coordinates` has the name and variance of each axis's variable. */
Kernel *kernel_build_element(Arena *arena, SizePool *sizes, const Value *value,
                             const IndexAtom *coordinates, Scalar **result);

/* NULL for the row, the column and the step. */
Scalar *kernel_atom(const Kernel *kernel, const IndexAtom *atom);

/* Whether a load or store moves through memory one element for each column. */
bool kernel_is_sequential(const Kernel *kernel, const Scalar *access);

/* ---- Passes ------------------------------------------------------------------------------- */

/* Whether it must be worked out though nothing uses it. */
bool scalar_has_effect(const Scalar *scalar);

/* Work done once for the row, and then one sweep along it. */
typedef struct {
    Scalars before;
    Scalars sweep;      /* may be empty */
    Scalars reductions; /* that the sweep feeds */
    Scalars recalled;   /* made by earlier sweeps, and needed again */
    Scalars kept;       /* made by this one, for later ones */

    /* A fold sweeps the row at each step, after the work that the step's columns share. */
    bool has_steps;
    Scalars each_step;
} Pass;

typedef struct {
    ARRAY(Pass) passes;
    Scalars held; /* all that any pass keeps */
} Passes;

/* With `hold`, each element is read and worked on once, and what later sweeps need is held for
 * the whole row. Without it, each sweep starts again from memory. */
Passes kernel_passes(const Kernel *kernel, bool hold);

/* A fold holds only its reductions and scans, each for every column. */
Passes fold_passes(const Kernel *kernel);

#endif
