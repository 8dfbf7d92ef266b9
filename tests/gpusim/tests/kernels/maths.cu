#include "maths.h"

#define KERNEL(name, type, body)                                                   \
    extern "C" __global__ void name(const type *in, type *out) {                   \
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;                        \
        [[maybe_unused]] type a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2]; \
        body;                                                                      \
    }

#define FUNCTION(name, arguments, f32_ulps, f64_ulps)     \
    KERNEL(name##_f32, float, out[i] = name##f arguments) \
    KERNEL(name##_f64, double, out[i] = name arguments)

MATHS_FUNCTIONS(FUNCTION)

#define FOUR_WAYS(stem, arguments)            \
    out[4 * i] = __##stem##_rn arguments;     \
    out[4 * i + 1] = __##stem##_rz arguments; \
    out[4 * i + 2] = __##stem##_rd arguments; \
    out[4 * i + 3] = __##stem##_ru arguments

#define ROUNDED(f32_stem, f64_stem, arguments, host)                  \
    KERNEL(f32_stem##_rounded, float, FOUR_WAYS(f32_stem, arguments)) \
    KERNEL(f64_stem##_rounded, double, FOUR_WAYS(f64_stem, arguments))

ROUNDED_OPERATIONS(ROUNDED)

/* A bit for each way to compare, then the least, the greatest and the clamp to [0, 1]. */
template <typename Real> __device__ void order(Real a, Real b, Real *out) {
    out[0] = (a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | !(a < b) << 4 |
             (a > b) << 5 | isnan(a) << 6 | isinf(a) << 7;
    out[1] = fmin(a, b);
    out[2] = fmax(a, b);
    out[3] = __saturatef(a);
}

KERNEL(order_f32, float, order(a, b, out + 4 * i))
KERNEL(order_f64, double, order(a, b, out + 4 * i))
