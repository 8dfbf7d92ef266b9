/* What the scan, top-k and scatter calls share. A template is a hand-written kernel that is
 * specialised by its "settings": typedefs and constants that are printed before it. */
#ifndef RUNTIME_CUDA_CALLS_ROWS_H
#define RUNTIME_CUDA_CALLS_ROWS_H

#include "base/integer.h"
#include "codegen/ir/row_calls.h"
#include "runtime/cuda/calls.h"

enum {
    ROW_THREADS = 256, /* THREADS in kernels/rows.cuh */
    SECTOR_BYTES = 32,
    ROW_SETTINGS_BYTES = 8192,
};

/* A file of kernels/, and all that comes before it. */
typedef struct {
    const char *source;
    char settings[ROW_SETTINGS_BYTES];
} RowTemplate;

/* Starts the settings with kernels/rows.cuh. */
void row_template_start(RowTemplate *instance, const char *source);
void row_template_set(RowTemplate *instance, const char *format, ...) PRINTF_LIKE(2, 3);

/* Sets Sum, in which `to` is added up; WIDEN, from `from` to that; and NARROW, from that to `to`.
 */
void row_template_set_sums(RowTemplate *instance, DType from, DType to);

/* With ROW_THREADS threads in a block. `parameters` has a pointer to each. */
Status row_launch(Cuda *cuda, const RowTemplate *instance, const char *name, int64_t blocks,
                  void **parameters, Error *error);
Status row_launch_as(Cuda *cuda, const RowTemplate *instance, const char *name, CudaLaunch launch,
                     void **parameters, Error *error);

/* The unsigned dtype of this size. */
DType bits_dtype(int bytes);

/* Enough blocks to keep the whole GPU busy. */
static inline int64_t busy_blocks(const Cuda *cuda) {
    return 4 * (int64_t)cuda->multiprocessors;
}

/* The fewest bits that can count `count` things. */
static inline int bits_for(int64_t count) {
    return count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 0;
}

/* Lays out a workspace: returns the offset of so many more bytes, after the `*total` so far. */
static inline size_t take_room(size_t *total, int64_t bytes) {
    size_t offset = *total;
    *total += (size_t)divide_up(bytes, 256) * 256;
    return offset;
}

#endif
