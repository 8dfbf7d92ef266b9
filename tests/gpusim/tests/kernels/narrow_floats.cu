/* f16, bf16 and fp8 through NVIDIA's headers, which use instructions where the target has them. */
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

typedef unsigned short bits;

static __device__ unsigned thread_index() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

#define WIDEN(name, expression)                           \
    extern "C" __global__ void widen_##name(float *out) { \
        bits pattern = thread_index();                    \
        out[pattern] = expression;                        \
    }

WIDEN(f16, __half2float(__ushort_as_half(pattern)))
WIDEN(bf16, __bfloat162float(__ushort_as_bfloat16(pattern)))
WIDEN(e4m3, __half2float(__nv_cvt_fp8_to_halfraw(pattern, __NV_E4M3)))
WIDEN(e5m2, __half2float(__nv_cvt_fp8_to_halfraw(pattern, __NV_E5M2)))

/* `a` is the value to round; `b` is there for the other half of a pair, or a second operand. */
#define NARROW(name, expression)                                                    \
    extern "C" __global__ void name(const double2 *in, bits *out) {                 \
        [[maybe_unused]] double a = in[thread_index()].x, b = in[thread_index()].y; \
        out[thread_index()] = expression;                                           \
    }

#define F16(name, expression) NARROW(f16_##name, __half_as_ushort(expression))
#define BF16(name, expression) NARROW(bf16_##name, __bfloat16_as_ushort(expression))

F16(from_f32, __float2half_rn(a))
F16(from_f64, __double2half(a))
F16(from_pair, __floats2half2_rn(b, a).y)
F16(toward_zero, __float2half_rz(a))
F16(upward, __float2half_ru(a))
F16(downward, __float2half_rd(a))
F16(sum, __hadd(__double2half(a), __double2half(b)))
F16(product, __hmul2(__floats2half2_rn(b, a), __floats2half2_rn(a + 1, b)).y)

BF16(from_f32, __float2bfloat16_rn(a))
BF16(from_f64, __double2bfloat16(a))
BF16(from_pair, __floats2bfloat162_rn(b, a).y)
BF16(toward_zero, __float2bfloat16_rz(a))
BF16(upward, __float2bfloat16_ru(a))
BF16(downward, __float2bfloat16_rd(a))
BF16(sum, __hadd(__double2bfloat16(a), __double2bfloat16(b)))
BF16(product, __hmul2(__floats2bfloat162_rn(b, a), __floats2bfloat162_rn(a + 1, b)).y)

#define FP8(name, kind)                                                     \
    NARROW(name##_from_f32, __nv_cvt_float_to_fp8(a, __NV_SATFINITE, kind)) \
    NARROW(name##_from_pair, __nv_cvt_float2_to_fp8x2(make_float2(b, a), __NV_SATFINITE, kind) >> 8)

FP8(e4m3, __NV_E4M3)
FP8(e5m2, __NV_E5M2)
