/* Other rows and columns for a kernel, where those that suit memory do not suit the CPU's vectors.
 */
#ifndef CODEGEN_SCHEDULE_CPU_ARRANGE_H
#define CODEGEN_SCHEDULE_CPU_ARRANGE_H

#include "codegen/fuse/kernel.h"

/* The same work as a kernel from kernel_build does. It may be that kernel. */
Kernel *kernel_arrange_for_cpu(Kernel *kernel);

#endif
