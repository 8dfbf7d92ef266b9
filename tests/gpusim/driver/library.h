/* How the stand-in for a library such as cuBLAS reaches the simulated device.
 * libcuda.so.1 exports these for that purpose alone. */
#ifndef GPUSIM_DRIVER_LIBRARY_H
#define GPUSIM_DRIVER_LIBRARY_H

#include "core/memory.h"

/* Takes the driver's lock. Returns the current context's device, or -1 after a fault if there is
 * no current context. gpusim_call_end is due either way. */
int gpusim_call_begin(const char *name);

/* Counts and reports the call if it `did_work`, and gives up the lock. False after a fault. */
bool gpusim_call_end(bool did_work);

/* The rest are for use between those two. */

PRINTF_LIKE(1, 2) void gpusim_call_fault(const char *format, ...);

/* False after a fault, if the pointer is null or a device address. */
bool gpusim_call_check_host(const void *pointer);

/* False after a fault, if the stream is not one of the current context. */
bool gpusim_call_check_stream(CUstream stream);

/* If the stream is being captured, keeps a copy of the arguments and returns true. Each launch of
 * the graph then calls `work` on them, as a call of this name that did work if it returns true. */
bool gpusim_call_capture(CUstream stream, bool (*work)(const void *arguments),
                         const void *arguments, size_t size);

/* Checks and counts an access by `operand`, and returns the bytes; NULL after a fault. */
void *gpusim_call_access(const char *operand, uint64_t address, size_t size, enum access access);

#endif
