/* Sorts a scatter's targets, stably, with kernels/sort_targets.cu. */
#ifndef RUNTIME_CUDA_CALLS_SORT_TARGETS_H
#define RUNTIME_CUDA_CALLS_SORT_TARGETS_H

#include "runtime/cuda/calls/rows.h"

typedef struct {
    const char *targets; /* u32 */
    uint32_t count;

    /* One goes with each target. NULL stands for the targets' own positions, as u32. */
    const char *payloads;
    int64_t stride;
    int payload_bytes;

    /* Targets are ordered by their group, target >> shift, which is below `groups`. */
    uint32_t shift, groups;
    int digit_bits; /* at most 8. Fewer take more passes, but are written in longer runs */

    size_t spare_bytes; /* that the caller wants from the same workspace */
} Sorting;

typedef struct {
    const char *targets, *payloads;
    const char *starts; /* u32: where each group starts, and then the count */
    char *spare;
} Sorted;

Status sort_targets(Cuda *cuda, const Sorting *sorting, Sorted *sorted, Error *error);

#endif
