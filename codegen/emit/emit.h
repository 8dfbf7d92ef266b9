/* The emitters: a kernel as C or CUDA source text. */
#ifndef CODEGEN_EMIT_EMIT_H
#define CODEGEN_EMIT_EMIT_H

#include "codegen/emit/print.h"
#include "codegen/schedule/cuda.h"

/* A placeholder for the function's name. The plan fills it in after it has merged functions with
 * equal text. */
#define NAME_MARK "@"

/* One compiled form of a kernel. The CPU has one for each kernel, and CUDA one for each
 * schedule. */
typedef struct {
    const char *text;
    KernelArguments arguments;
    struct GeneratedFunction *function; /* set by the plan */

    Schedule schedule; /* on CUDA */

    /* On the CPU. */
    int scratch_per_column; /* bytes that each thread needs */
    bool splits_rows;       /* a tile may hold part of a row */
    int row_grain;          /* if not 0, a tile should have a multiple of this many rows */
} KernelVariant;

/* The part of a CPU kernel's work that one call does. It must match Tile in kernels/cpu.h. */
typedef struct {
    int64_t first_row, end_row, first_column, end_column;
    void *scratch;
    bool streams; /* use non-temporal stores: the results are too large to cache */
} Tile;

enum { STREAMED_BYTES = 24 << 20 }; /* the size of a result from which a kernel streams */

/* Scratch is laid out for a row length rounded up to this. */
enum { SCRATCH_COLUMNS = 64 };

typedef void CpuFunction(const uint64_t *arguments, const Tile *tile);

KernelVariant emit_c(const Kernel *kernel);

/* `schedule` is one of those for the kernel. */
KernelVariant emit_cuda(const Kernel *kernel, const Schedule *schedule);

#endif
