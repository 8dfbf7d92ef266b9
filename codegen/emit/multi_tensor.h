/* The function of a multi-tensor launch: an elementwise kernel whose text does not depend on its
 * shape. A launch gives it a table, which has a row for each member:
 *
 *     the variant's arguments, 64 bits each | the number of elements | where its work starts
 *
 * The back end fills in the last. It counts elements on the CPU, and blocks on CUDA. */
#ifndef CODEGEN_EMIT_MULTI_TENSOR_H
#define CODEGEN_EMIT_MULTI_TENSOR_H

#include "codegen/emit/emit.h"

/* A row's words after the arguments. */
enum { ROW_COUNT, ROW_START, ROW_EXTRA_WORDS };

static inline int table_row_words(const KernelVariant *variant) {
    return variant->arguments.count + ROW_EXTRA_WORDS;
}

/* On CUDA the table is the kernel's one parameter, so nothing is copied or waited for, and a CUDA
 * graph keeps it. Every driver allows 4 KiB. It must match TensorTable in kernels/cuda.cuh. */
enum { TABLE_WORDS = 510 };

typedef struct {
    int64_t rows;
    int64_t chunk; /* the elements that a block takes */
    uint64_t words[TABLE_WORDS];
} TensorTable;

/* Whether it is one loop that reads and writes each tensor in order, apart from single numbers. */
bool kernel_is_flat(const Kernel *kernel);

/* The kernel is flat. On CUDA, the schedule's `width` is 0 if each member is a single number. A
 * member then takes one thread, and not a block. */
KernelVariant emit_multi_tensor(const Kernel *kernel, Target target);

#endif
