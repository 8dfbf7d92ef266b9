/* Weights, in the layouts that the micro-kernels read. */
#ifndef RUNTIME_CPU_GEMM_WEIGHTS_H
#define RUNTIME_CPU_GEMM_WEIGHTS_H

#include "runtime/cpu/device.h"

/* Fills `packed`, which is aligned to 64 bytes, from the call's weight. In a dry run it only
 * asks for its scratch. */
typedef Status Packer(Cpu *cpu, const void *context, char *packed, Error *error);

/* Operand 1 of the call, as `pack` lays it out in so many bytes. A constant is packed once for the
 * session, and its pages in a weights file are released. Any other is packed now, and lasts until
 * the next call. */
Status packed_weight(Cpu *cpu, const BoundCall *bound, Packer *pack, const void *context,
                     int64_t bytes, const char **packed, Error *error);

/* The memory in which a weight that is not constant is packed. It lasts until the next call. */
Status passing_memory(Cpu *cpu, int64_t bytes, char **memory, Error *error);

/* For a call that can also work unpacked. The result is NULL unless the weight is a dense constant
 * whose pages can be released. It is also NULL the first time, so that a session's first result
 * does not wait for the packing. */
Status replaced_weight(Cpu *cpu, const BoundCall *bound, Packer *pack, const void *context,
                       int64_t bytes, const char **packed, Error *error);

#endif
