/* What the simulated libcuda.so.1 offers a test, beyond NVIDIA's driver API.
 * Link the target gpusim_cuda, or find these with dlsym. See docs/simulator.md. */
#ifndef GPUSIM_H
#define GPUSIM_H

#include <stdint.h>

/* Entry i of a table by width is for accesses of 1 << i bytes. */
enum { GPUSIM_WIDTH_COUNT = 6 };

/* Totals over all devices and threads. A launch or library call that fails adds nothing. */
typedef struct gpusim_counters {
    uint64_t launches;
    uint64_t dependent_launches; /* which count above too */
    uint64_t cublas_calls;       /* products, by cuBLAS or cuBLASLt */
    uint64_t cudnn_calls;        /* convolutions */
    uint64_t graph_launches;     /* whose kernels and library calls count above too */
    uint64_t modules_loaded;
    uint64_t allocations;
    uint64_t waits; /* for a stream or a context; a copy to or from the host is one too */

    /* As requested by kernels and libraries, with no cache. An atomic both reads and writes.
     * Copies and memsets are left out. */
    uint64_t global_bytes_read;
    uint64_t global_bytes_written;

    /* The rest is for kernels only. Global accesses, one for each thread that makes it: */
    uint64_t loads_by_width[GPUSIM_WIDTH_COUNT];
    uint64_t stores_by_width[GPUSIM_WIDTH_COUNT];

    /* Distinct 32-byte sectors of global memory, summed over warp instructions. */
    uint64_t sectors_read;
    uint64_t sectors_written;

    uint64_t shared_bytes; /* read plus written */
    uint64_t local_bytes;  /* read plus written; spills are made after PTX and do not show */
    uint64_t warp_instructions;
    uint64_t mma_instructions; /* mma and wmma.mma, one for each warp */
    uint64_t async_copy_bytes; /* put in shared memory by cp.async, which also counts above */
} gpusim_counters;

void gpusim_read_counters(gpusim_counters *counters);

/* Zeroes the counters and forgets the last fault. */
void gpusim_reset_counters(void);

/* Makes the `count`th call from now, to the driver or a library, fail; 0 cancels that. Calls that
 * only give something back are left out. Returns how many the previous countdown had to go. */
long gpusim_fail_after(long count);

/* Modules, functions, streams, graphs and the libraries' handles and descriptors, plus the bytes of
 * memory in use: for finding leaks. */
uint64_t gpusim_live_resources(void);

/* Where the host can reach these bytes of any device, until they are freed. It counts as writing or
 * reading them all, and gives NULL if that is a fault. */
void *gpusim_host_view(uint64_t address, uint64_t size, int is_written);

/* The latest fault as it went to standard error, or "" if there was none.
 * The next fault overwrites the text. */
const char *gpusim_last_fault(void);

#endif
