/* The passes of a row kernel on the CPU. */
#ifndef CODEGEN_SCHEDULE_CPU_PASSES_H
#define CODEGEN_SCHEDULE_CPU_PASSES_H

#include "codegen/schedule/passes.h"

/* They hold what later sweeps need, unless it is as cheap to read again: an input is in the cache
 * as much as a copy of it would be. So a norm holds neither x nor x - mean. */
Passes cpu_passes(const Kernel *kernel);

#endif
