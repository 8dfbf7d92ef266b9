/* Splits a loop along a row into segments, so that the CPU's inner loop has no test or division.
 * Compilers call this index-set splitting.
 *
 * A boundary is a column at which a guard, a comparison with a position, or a digit of the column
 * changes. Between two boundaries all of those are invariant, and so is whatever is computed from
 * them. That is hoisted into the segment's "head", which also finds the next boundary. A guarded
 * load becomes a pointer, to its elements or to zeros, and a select between loads becomes a select
 * between pointers. So one loop serves every segment, however many there are. For concat(x[100],
 * y[28]):
 *
 *     for (Index first = 0, end; first < 128; first = end) {
 *         end = 128;
 *         b8 v0 = IS_INSIDE(first, 100);
 *         end = cut(first, end, until_edge(first, 100), 1);
 *         const f32 *v1_from = v0 ? &x[first] : ZEROS;
 *         ...
 *         const f32 *v4_from = v0 ? v1_from : v3_from;
 *         for (Index column = first; column < end; column++)
 *             out[column] = v4_from[column - first];
 *     }
 */
#ifndef CODEGEN_SCHEDULE_CPU_SEGMENTS_H
#define CODEGEN_SCHEDULE_CPU_SEGMENTS_H

#include "codegen/schedule/passes.h"

enum {
    LONGEST_SEGMENT = 8192,    /* if it reads ZEROS, which has this length in kernels/cpu.h */
    LONGEST_VECTOR_STRIDE = 4, /* at which a few vectors and shuffles still beat single loads */
};

typedef struct {
    const Instruction *test;
    bool outcome;
} Precondition;

typedef struct {
    const Kernel *kernel;
    Instructions head, body;           /* for the segment's first column, and for each column */
    ARRAY(Precondition) preconditions; /* the segment is skipped unless all hold */
    bool has_boundaries;               /* if not, the head is valid for the whole row */
    bool reads_zeros;

    /* By instruction id. A slope is how much a value grows from one column to the next, within a
     * segment. It is NULL if that is not the same for every column. */
    const Size **slopes;
    const Size **pointer_strides; /* set if it is read through a pointer that the head chooses */
} Segments;

Segments segments_of(const Kernel *kernel, const Pass *pass);

/* The stride of a load or store within a segment, in elements, or NULL. */
const Size *segments_stride(const Segments *segments, const Instruction *access);

bool segments_is_invariant(const Segments *segments, const Instruction *instruction);

/* Whether a load or store can be done a vector at a time, with no mask. */
bool segments_allow_vectors(const Segments *segments, const Instruction *access);

/* The slope of an instruction, which may be NULL and then has slope 0, and that of an index. */
const Size *segments_slope(const Segments *segments, const Instruction *instruction);
const Size *segments_index_slope(const Segments *segments, const Index *index);

/* The slope if it is a constant, and 0 otherwise. */
int64_t constant_slope(const Size *slope);

/* Whether the instruction's slope holds only up to some column, which then ends the segment. */
bool segments_has_boundary(const Segments *segments, const Instruction *instruction);

/* Whether the body derives it from a pointer or a first value that the head computes. */
bool segments_from_head(const Segments *segments, const Instruction *instruction);

#endif
