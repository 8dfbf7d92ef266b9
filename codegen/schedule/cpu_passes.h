/* The passes of a row kernel on the CPU. */
#ifndef CODEGEN_SCHEDULE_CPU_PASSES_H
#define CODEGEN_SCHEDULE_CPU_PASSES_H

#include "codegen/schedule/passes.h"

/* They carry what later passes need, unless it is as cheap to load again: an input is in cache just
 * as a copy of it would be. So a norm carries neither x nor x - mean. */
Passes cpu_passes(const Kernel *kernel);

#endif
