/* Compiles a model's attention kernel in parallel with its other kernels, rather than at its first
 * launch. The sizes are not known yet, so this is a guess, and it only fills the cache. */
#ifndef RUNTIME_CUDA_PRECOMPILE_H
#define RUNTIME_CUDA_PRECOMPILE_H

#include "runtime/cuda/device.h"

/* Starts a thread, if there is anything to gain. Freeing the arena waits for it. */
void cuda_compile_ahead(Cuda *cuda, Arena *arena, const Plan *plan);

#endif
