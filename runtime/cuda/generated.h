/* Launches the kernels that were generated for a model. */
#ifndef RUNTIME_CUDA_GENERATED_H
#define RUNTIME_CUDA_GENERATED_H

#include "runtime/cuda/device.h"

/* A Backend's `launch`. A function that was left out of the model's module is compiled first. */
Status cuda_launch_generated(Backend *backend, const Launch *launch, Error *error);
Status cuda_launch_multi_tensor(Backend *backend, const Launch *launch, Error *error);

#endif
