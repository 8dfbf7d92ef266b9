/* Finds NVIDIA's libraries, of CUDA 12 or 13, wherever they were installed. It runs nothing.
 *
 * One that the process has loaded is taken first. Then come the loader's search, the toolkits, and
 * the `nvidia` packages that pip puts beside PyTorch. */
#ifndef RUNTIME_CUDA_NVIDIA_H
#define RUNTIME_CUDA_NVIDIA_H

#include "base/arena.h"
#include "base/library.h"

enum { OLDEST_CUDA = 12, NEWEST_CUDA = 13 };

typedef enum {
    NVIDIA_NVRTC,
    NVIDIA_CUBLAS,
    NVIDIA_CUBLASLT,
    NVIDIA_CUDNN,
    NVIDIA_NCCL
} NvidiaLibrary;

/* Major versions of CUDA. */
typedef struct {
    int oldest, newest;
} CudaVersions;

/* Those that have code for a GPU, where `arch` is 90 for sm_90, or 0 for any. */
CudaVersions cuda_versions_for(int arch);

/* As library_load. A failure says how to install the library. */
Status nvidia_load(Arena *arena, NvidiaLibrary which, CudaVersions versions,
                   const LibraryFunction *functions, int count, void *table, Error *error);

/* What has been loaded, for people and for the keys of caches. */
typedef struct {
    const char *version, *path;
} LibraryFacts;

#endif
