/* NVRTC and the driver, as a KernelStore uses them. */
#ifndef RUNTIME_CUDA_TOOLCHAIN_H
#define RUNTIME_CUDA_TOOLCHAIN_H

#include "runtime/cuda/device.h"

/* A Backend's `find_toolchain`. */
Status cuda_find_toolchain(Backend *backend, const Toolchain **toolchain, Error *error);

#endif
