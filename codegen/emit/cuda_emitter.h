/* Shared by the cuda*.c files here. cuda_elements.c prints the work on one element or vector, and
 * each of the others wraps that in a layout. schedule/cuda.h defines the terms. */
#ifndef CODEGEN_EMIT_CUDA_EMITTER_H
#define CODEGEN_EMIT_CUDA_EMITTER_H

#include "codegen/emit/emit.h"
#include "codegen/schedule/cuda_internal.h"

typedef struct {
    Printer printer;
    Arena *arena;
    const Kernel *kernel;
    const Schedule *schedule;
    bool has_base; /* `first` is `base`, which a thread's slots share, plus `offset` */

    /* By instruction id. */
    const char **substitutes; /* an expression to use instead of computing it, or NULL */
    const char **preloaded;   /* for a load, the vector that already holds it, or NULL */
    DType *fast_for;          /* the 16-bit dtype whose cheaper formula it uses, if any */
} Emitter;

Emitter emitter_new(const Schedule *schedule);

/* Division of a non-negative `dividend`. A run-time divisor becomes a multiplication. */
const char *quotient_text(Emitter *emitter, const char *dividend, const Size *divisor);
const char *remainder_text(Emitter *emitter, const char *dividend, const Size *divisor);

/* The expression that combines two partial results of a reduction. */
const char *combination_text(Emitter *emitter, const Instruction *reduction, const char *a,
                             const char *b);

/* The expression that loads a vector: with `function` from `address`, or as the schedule says from
 * column `first`. */
const char *guarded_load_text(Emitter *emitter, const Instruction *load, const char *function,
                              const Lanes *lanes, const char *address);
const char *vector_load_text(Emitter *emitter, const Instruction *load);

void emit_instruction(Emitter *emitter, const Instruction *instruction);
void emit_instructions(Emitter *emitter, const Instructions *instructions);

/* A pass's body for the element at `column`. `place` is its index in the arrays of carried
 * values. */
void emit_element(Emitter *emitter, const Pass *pass, const char *place);

/* The same for the vector that starts at column `first`, which is the thread's `slot`. */
void emit_vector(Emitter *emitter, const Pass *pass, const char *slot);

/* Declares `peeled`, which says where a row's vectors and ends are. */
void emit_peeling(Emitter *emitter);

/* A pass's body for all the slots of one `member` of a `team`, and for the peeled ends. Unless the
 * schedule is persistent, the team's vectors start at `start`, and only the first team does the
 * ends. */
void emit_member_work(Emitter *emitter, const Pass *pass);

/* All the work of a thread that has no team: on the vector at `row` and `first`, through any steps;
 * or in a peeled row, on the vectors for its `place`. */
void emit_own_vector(Emitter *emitter);

void emit_vectors_layout(Emitter *emitter);
void emit_serial_layout(Emitter *emitter);
void emit_rows_layout(Emitter *emitter);
void emit_tiles_layout(Emitter *emitter);
void emit_slabs_layout(Emitter *emitter);

#endif
