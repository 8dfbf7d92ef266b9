/* What a CUDA back end has found, for probes and for `dtypec doctor`. It needs none of NVIDIA's
 * headers. Strings last as long as the arena. */
#ifndef RUNTIME_CUDA_INVENTORY_H
#define RUNTIME_CUDA_INVENTORY_H

#include "runtime/backend.h"
#include "runtime/cuda/nvidia.h"

typedef struct {
    LibraryFacts library;
    CudaVersions versions; /* that it and its first GPU can run */
    int gpus;
} DriverFacts;

Status cuda_describe_driver(Arena *arena, DriverFacts *facts, Error *error);

/* Loads the library, which is not NCCL, and needs no GPU. */
Status cuda_describe_library(Arena *arena, NvidiaLibrary library, CudaVersions versions,
                             LibraryFacts *facts, Error *error);

/* Appends all that decides whether the feature works: the GPU, the driver, the compiler, our
 * kernels and any library of its own. DTYPEC_UNAVAILABLE if that library is missing. */
Status cuda_identify(Backend *backend, Feature feature, Text *identity, Error *error);

/* From then on, results start out as NaN, and a convolution that cuDNN refuses is an error. */
void cuda_start_probing(Backend *backend);

/* As dtypec_executable_options.device_asserts. It must come before anything is compiled. */
void cuda_use_asserts(Backend *backend);

/* Whether a kernel has faulted, after which the context is of no more use. */
bool cuda_has_faulted(Backend *backend);

#endif
