/* What the parts of the CPU back end share. */
#ifndef RUNTIME_CPU_DEVICE_H
#define RUNTIME_CPU_DEVICE_H

#include "runtime/backend.h"
#include "runtime/cpu/isa.h"
#include "runtime/cpu/pool.h"

typedef struct {
    Backend backend;
    Arena *arena;
    Isa isa;
    Pool *pool;
    const Toolchain *toolchain; /* NULL until a kernel needs it */
    CpuFunction **functions;
    struct CpuCalls *calls;
    char *scratch;
    size_t scratch_capacity;
} Cpu;

/* Memory for one step, aligned to 64 bytes: so many bytes for each thread, one after another. */
Status cpu_scratch(Cpu *cpu, size_t bytes_per_thread, char **scratch, Error *error);

/* Runs the tasks on the pool. A dry run (see backend.h) skips them, so a call must look for one
 * itself only if it touches a tensor or its scratch outside its tasks. */
void cpu_run(const Cpu *cpu, Task *task, const void *job, int count);

#endif
