/* Runs a call's epilogue, the generated kernel that follows it, on each part of the call's result
 * while that is in cache. */
#ifndef RUNTIME_CPU_EPILOGUE_H
#define RUNTIME_CPU_EPILOGUE_H

#include "runtime/cpu/device.h"

/* For a finished rectangle of the result, whose columns are its last axis in memory and whose rows
 * are all the others. Any thread may call it, and every element must be covered exactly once. It
 * may overwrite the rectangle. It does nothing if the call has no epilogue. */
void cpu_run_epilogue(const Cpu *cpu, const BoundCall *bound, int64_t first_row, int64_t end_row,
                      int64_t first_column, int64_t end_column);

#endif
