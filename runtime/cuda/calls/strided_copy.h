#ifndef RUNTIME_CUDA_CALLS_STRIDED_COPY_H
#define RUNTIME_CUDA_CALLS_STRIDED_COPY_H

#include "runtime/cuda/device.h"

Status cuda_copy_strided(Backend *backend, const StridedCopy *copy, Error *error);

#endif
