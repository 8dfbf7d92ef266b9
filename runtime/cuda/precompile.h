/* Compiles a model's attention kernel while its other kernels are compiled, rather than afterwards
 * at its first launch. The sizes are not known yet, so this is a guess, which only fills the cache.
 */
#ifndef RUNTIME_CUDA_PRECOMPILE_H
#define RUNTIME_CUDA_PRECOMPILE_H

#include "runtime/cuda/device.h"

/* Starts a thread, if there is anything to gain. Freeing the arena waits for it. */
void cuda_compile_ahead(Cuda *cuda, Arena *arena, const Plan *plan);

#endif
