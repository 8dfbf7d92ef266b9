/* Shared by the emit_cuda*.c files: one writes the work on an element or a vector, and each of the
 * others wraps that in a layout. */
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
    const char **substitutes; /* an expression that has its value already, or NULL */
    const char **preloaded;   /* for a load, one that has its vector already, or NULL */
    DType *fast_for;          /* the 16-bit float whose cheaper formula it takes, if any */
} Emitter;

Emitter emitter_new(const Schedule *schedule);

/* `dividend`, which is not negative, over `divisor`; with no division if that is a run-time size.
 */
const char *quotient_text(Emitter *emitter, const char *dividend, const Size *divisor);
const char *remainder_text(Emitter *emitter, const char *dividend, const Size *divisor);

/* The expression that combines two partial results of a reduction. */
const char *combination_text(Emitter *emitter, const Instruction *reduction, const char *a,
                             const char *b);

/* The expression that reads a load's vector: by the `function` given, at an address; or as the
 * schedule has it, from column `first` on. */
const char *guarded_load_text(Emitter *emitter, const Instruction *load, const char *function,
                              const Lanes *lanes, const char *address);
const char *vector_load_text(Emitter *emitter, const Instruction *load);

void emit_instruction(Emitter *emitter, const Instruction *instruction);
void emit_instructions(Emitter *emitter, const Instructions *instructions);

/* A pass's work on the element at `column`. `place` is where it is in arrays that are held. */
void emit_element(Emitter *emitter, const Pass *pass, const char *place);

/* Likewise on the vector that begins at column `first`, which is a thread's `slot`. */
void emit_vector(Emitter *emitter, const Pass *pass, const char *slot);

/* Declares `peeled`, which says where a row's vectors and ends are. */
void emit_peeling(Emitter *emitter);

/* A pass's work on the slots of one `member` of a `team`, and on the row's ends. Unless the row is
 * held, the team's vectors are those from `start` on, and only the first team takes the ends. */
void emit_share(Emitter *emitter, const Pass *pass);

/* All the work of a thread that has no team: on the vector at `row` and `first`, through any steps;
 * or in a peeled row, on the vectors for its `place`. */
void emit_own_vector(Emitter *emitter);

void emit_vectors_layout(Emitter *emitter);
void emit_serial_layout(Emitter *emitter);
void emit_rows_layout(Emitter *emitter);
void emit_tiles_layout(Emitter *emitter);
void emit_slabs_layout(Emitter *emitter);

#endif
