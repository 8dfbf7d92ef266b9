/* What the executables of dtypec_executable_create_all share on each GPU, besides the generated
 * kernels of runtime/kernel_store.h. It all lasts as long as the process. Any thread may ask. */
#ifndef RUNTIME_CUDA_SHARED_H
#define RUNTIME_CUDA_SHARED_H

#include "runtime/cuda/device.h"

/* For their work at start-up. */
Status cuda_shared_stream(Cuda *cuda, CUstream *stream, Error *error);

/* As cuda_load_module, but it also works while the caller captures a stream. */
Status cuda_shared_module(Cuda *cuda, const char *source, CUmodule *module, Error *error);

#endif
