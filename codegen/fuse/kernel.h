/* One kernel as a program for a single element, at (row, column). It knows nothing of threads or
 * vectors: each emitter wraps it in the loops that suit its target.
 *
 * Columns are what lies side by side in memory. A kernel usually reduces or scans along them. Where
 * it must go across them instead, as a column sum does, it is an outer reduction: each (row,
 * column) has a result of its own, which it reaches in steps. */
#ifndef CODEGEN_FUSE_KERNEL_H
#define CODEGEN_FUSE_KERNEL_H

#include "codegen/fuse/fuse.h"

typedef enum {
    INSTRUCTION_LITERAL,  /* `bits` */
    INSTRUCTION_INDEX,    /* `index`, as an i64 */
    INSTRUCTION_DIGIT,    /* `atom` */
    INSTRUCTION_INSIDE,   /* whether 0 <= `index` < `extent` */
    INSTRUCTION_NO_FAULT, /* whether every check so far has passed */
    INSTRUCTION_LOAD,     /* `value` at `index` */
    INSTRUCTION_RANDOM,   /* likewise */
    INSTRUCTION_MAP,      /* `op`; but for a choice, its operands are in a dtype to compute in.
                        If it has `bits`, they are the 16-bit dtype that it need only be good for */
    INSTRUCTION_CAST,
    INSTRUCTION_BITCAST,
    INSTRUCTION_CHECK_INDEX, /* against `extent`; `value` is what a fault blames */
    INSTRUCTION_CHECK_NONZERO,
    INSTRUCTION_REDUCE, /* by `op`, over the row, or an outer reduction's steps */
    INSTRUCTION_SCAN,   /* the sum up to here, likewise */
    INSTRUCTION_STORE,  /* the operand into `value` at `index`; it adds, if `op` is OP_ADD.
                      With OP_TOPK it ranks the `extent` elements from its operand, a load, on */
} InstructionKind;

typedef struct Instruction {
    InstructionKind kind;
    DType dtype;
    Op op;
    int operand_count;
    struct Instruction *operands[3];
    struct Instruction *guard; /* unless it is true, the instruction is 0, and touches nothing */
    uint64_t bits;
    const Index *index;
    const IndexAtom *atom;
    const Size *extent;
    const Value *value;

    /* The rest follows from the above. */
    ARRAY(struct Instruction *) inputs; /* its operands, its guard, and what its index is made of */
    int id;
    unsigned variance;
    int level;          /* how many reductions, one after another, it waits for */
    bool nan_fits_bf16; /* it cannot be a NaN from a float that is not bf16: see bf16_from_tidy_f32
                         */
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

    const Size *across; /* as in its Arrangement; the variable is then `step` */
} Kernel;

/* With the rows, columns and steps that suit the memory that it goes through. */
Kernel *kernel_build(Arena *arena, SizePool *sizes, const FusionGroup *group);

typedef struct {
    const Size *rows, *columns;
    const Size *steps; /* NULL unless it is to be an outer reduction */

    /* If more than 1, each row is this many runs of `columns`, and the program for one column does
     * the element of every run. Only for an elementwise group. */
    int parts;
    bool interleaved; /* the parts are not runs, but take turns: element i is of part i % parts */

    /* If set, each row is this many lines of `columns`. Only for an elementwise group. */
    const Size *across;
} Arrangement;

Kernel *kernel_build_as(Arena *arena, SizePool *sizes, const FusionGroup *group,
                        Arrangement arrangement);

/* The program for one element of `value`, with no rows or stores, for a hand-written kernel to
 * include. `coordinates` has the name and variance of each axis's variable. */
Kernel *kernel_build_element(Arena *arena, SizePool *sizes, const Value *value,
                             const IndexAtom *coordinates, Instruction **result);

/* NULL for the row, the column and the step. */
Instruction *kernel_atom(const Kernel *kernel, const IndexAtom *atom);

/* Whether a load or store moves through memory one element for each column. */
bool kernel_is_sequential(const Kernel *kernel, const Instruction *access);

/* The distinct names of the ops that a kernel does the work of, in order. */
const char *kernel_ops(const Kernel *kernel, const char *separator, int most);

#endif
