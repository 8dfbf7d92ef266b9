#include "integers.h"

#define KERNEL(name, expression)                                                  \
    extern "C" __global__ void name(const u64 *in, u64 *out, unsigned count) {    \
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;                       \
        if (i >= count)                                                           \
            return;                                                               \
        [[maybe_unused]] u64 a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2]; \
        out[i] = (u64)(expression);                                               \
    }

INTEGER_EXPRESSIONS(KERNEL)
