/* A kernel as straight-line SSA code for the single element at (row, column). It knows nothing of
 * threads or vectors: each emitter wraps it in the loops that suit its target.
 *
 * Columns are the direction in which memory is contiguous. A kernel usually reduces or scans along
 * them. One that reduces across them, as a column sum does, is an "outer reduction". It has a third
 * loop variable, the step, which is unrelated to a plan's steps. Each (row, column) then has its
 * own accumulator:
 *
 *     sum(x[100, 64], axis 1)    rows = 100, columns = 64
 *     sum(x[100, 64], axis 0)    rows = 1, columns = 64, steps = 100
 */
#ifndef CODEGEN_FUSE_KERNEL_H
#define CODEGEN_FUSE_KERNEL_H

#include "codegen/fuse/fuse.h"

typedef enum {
    INSTRUCTION_LITERAL,  /* `bits` */
    INSTRUCTION_INDEX,    /* `index`, as an i64 */
    INSTRUCTION_DIGIT,    /* the division and remainder that `atom` stands for */
    INSTRUCTION_INSIDE,   /* whether 0 <= `index` < `extent` */
    INSTRUCTION_NO_FAULT, /* whether every check so far has passed */
    INSTRUCTION_LOAD,     /* `value` at `index` */
    INSTRUCTION_RANDOM,   /* the random number of `value` at `index` */

    /* `op`. Its operands are in a compute dtype, unless it only selects. If `bits` is set, it is a
     * 16-bit dtype, and the result need only be accurate to that. */
    INSTRUCTION_MAP,
    INSTRUCTION_FMA,
    INSTRUCTION_CAST,
    INSTRUCTION_BITCAST,
    INSTRUCTION_CHECK_INDEX, /* against `extent`. A fault names `value` */
    INSTRUCTION_CHECK_NONZERO,
    INSTRUCTION_REDUCE, /* by `op`, over the row, or over an outer reduction's steps */
    INSTRUCTION_SCAN,   /* the prefix sum, over the same */

    /* The operand into `value` at `index`. `op` is OP_COUNT for a plain store, OP_ADD to add, or
     * OP_TOPK for the top-k of the `extent` elements that start at its operand, a load. */
    INSTRUCTION_STORE,
} InstructionKind;

typedef struct Instruction {
    InstructionKind kind;
    DType dtype;
    Op op;
    int operand_count;
    struct Instruction *operands[3];

    /* A predicate: where it is false, the result is 0 and memory is not touched. */
    struct Instruction *guard;
    uint64_t bits;
    const Index *index;
    const IndexAtom *atom;
    const Size *extent;
    const Value *value;

    /* The rest follows from the above. */
    ARRAY(struct Instruction *) inputs; /* its operands, its guard, and what its index is made of */
    int id;
    unsigned variance;
    int level;          /* the length of the longest chain of reductions that it depends on */
    bool nan_fits_bf16; /* any NaN that it holds is exact in bf16: see bf16_from_f32_unchecked */
} Instruction;

typedef ARRAY(Instruction *) Instructions;

static inline bool instruction_is_literal(const Instruction *instruction, uint64_t bits) {
    return instruction->kind == INSTRUCTION_LITERAL && instruction->bits == bits;
}

bool instructions_contain(const Instructions *instructions, const Instruction *instruction);

typedef struct {
    Arena *arena;
    const FusionGroup *group;
    const Size *rows, *columns, *steps; /* only an outer reduction has steps */
    IndexPool *indices;
    const Index *row, *column, *step;
    Instructions instructions; /* each after its inputs */
    Map digits;                /* from an atom to its instruction */
    bool reduces;              /* along its rows */

    const Size *across; /* see Arrangement. Its loop variable is `step` */
} Kernel;

/* Chooses the rows, columns and steps that suit the kernel's memory accesses. */
Kernel *kernel_build(Arena *arena, SizePool *sizes, const FusionGroup *group);

/* A choice of loop variables for a group. */
typedef struct {
    const Size *rows, *columns;
    const Size *steps; /* NULL unless it is to be an outer reduction */

    /* If more than 1, the kernel is unrolled: each row is this many runs of `columns` elements, and
     * the code for one column does that element of every run. Only for an elementwise group. */
    int parts;
    bool interleaved; /* instead of runs, element i belongs to part i % parts */

    /* If set, each row is a matrix of [across, columns], for a transposition. Only for an
     * elementwise group. */
    const Size *across;
} Arrangement;

Kernel *kernel_build_as(Arena *arena, SizePool *sizes, const FusionGroup *group,
                        Arrangement arrangement);

/* The code for one element of `value`, with no rows or stores, for a hand-written kernel to
 * include. `coordinates` gives the name and variance of each axis's variable. */
Kernel *kernel_build_element(Arena *arena, SizePool *sizes, const Value *value,
                             const IndexAtom *coordinates, Instruction **result);

/* The instruction that computes an atom. NULL for the row, the column and the step. */
Instruction *kernel_atom(const Kernel *kernel, const IndexAtom *atom);

/* Whether it is a plain load or store with stride 1 along the columns. */
bool kernel_is_sequential(const Kernel *kernel, const Instruction *access);

/* The distinct names of the ops that a kernel does the work of, in order. */
const char *kernel_ops(const Kernel *kernel, const char *separator, int most);

#endif
