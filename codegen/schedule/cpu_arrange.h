/* Rearranges a kernel's rows and columns where those that suit memory would not vectorise on the
 * CPU. */
#ifndef CODEGEN_SCHEDULE_CPU_ARRANGE_H
#define CODEGEN_SCHEDULE_CPU_ARRANGE_H

#include "codegen/fuse/kernel.h"

/* Takes a kernel from kernel_build, and returns it or an equivalent one. */
Kernel *kernel_arrange_for_cpu(Kernel *kernel);

#endif
