/* Without branches, so that the compiler vectorises it for any processor. */
#include "runtime/cpu/gemm/halves.h"

typedef union {
    uint32_t bits;
    float value;
} Word;

static float from_f16(uint32_t half) {
    const uint32_t rebias = (127 - 15) << 23, exponent_mask = 0x1f << 23;
    uint32_t shifted = (half & 0x7fff) << 13, exponent = shifted & exponent_mask;
    uint32_t is_special = -(uint32_t)(exponent == exponent_mask), is_small = -(uint32_t)!exponent;

    /* A subnormal is given a leading one, whose value is then taken away. */
    Word word = {shifted + rebias + (is_special & rebias) + (is_small & 1 << 23)};
    word.value -= (Word){is_small & (rebias + (1 << 23))}.value;
    word.bits |= (half & 0x8000) << 16;
    return word.value;
}

void widen_halves(DType dtype, float *restrict to, const uint16_t *restrict from, int64_t count) {
    if (dtype == DT_BF16) {
        for (int64_t i = 0; i < count; i++)
            to[i] = (Word){(uint32_t)from[i] << 16}.value;
    } else {
        for (int64_t i = 0; i < count; i++)
            to[i] = from_f16(from[i]);
    }
}
