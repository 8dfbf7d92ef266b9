/* Kernels as source text. */
#ifndef CODEGEN_EMIT_EMIT_H
#define CODEGEN_EMIT_EMIT_H

#include "codegen/emit/print.h"
#include "codegen/schedule/cuda.h"

/* Stands for the function's name in its text, until equal functions have been found. */
#define NAME_MARK "@"

/* One way to run a kernel. */
typedef struct {
    const char *text;
    KernelArguments arguments;
    struct GeneratedFunction *function; /* set by the plan */

    Schedule schedule; /* on CUDA */

    /* On the CPU. */
    int scratch_per_column; /* bytes that each thread needs */
    bool splits_rows;       /* a tile may hold part of a row */
    int row_grain;          /* if not 0, tiles are best made of so many rows at a time */
} KernelVariant;

/* The share of a CPU kernel's work that one call does. kernels/cpu.h has the other side. */
typedef struct {
    int64_t first_row, end_row, first_column, end_column;
    void *scratch;
    bool streams; /* its results are too large to be worth caching */
} Tile;

enum { STREAMED_BYTES = 24 << 20 }; /* of one result, from which that is so */

/* Scratch is laid out for a row length rounded up to this. */
enum { SCRATCH_COLUMNS = 64 };

typedef void CpuFunction(const uint64_t *arguments, const Tile *tile);

KernelVariant emit_c(const Kernel *kernel);

/* `schedule` is one of those for the kernel. */
KernelVariant emit_cuda(const Kernel *kernel, const Schedule *schedule);

#endif
