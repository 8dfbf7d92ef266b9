/* Loading, storing and converting single elements: the second half of dtype.h. */
#include "graph/dtype.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are little-endian");

enum { F32_FRACTION_BITS = 23, F32_BIAS = 127 };

/* The encodings of the floats that are narrower than f32, without their sign bits. f8e4m3 has no
 * infinity, and overflows to NaN. */
static const struct {
    uint32_t overflow, nan;
} special_codes[DTYPE_COUNT] = {
    [DT_F8E4M3] = {0x7f, 0x7f},
    [DT_F8E5M2] = {0x7c, 0x7f},
    [DT_F16] = {0x7c00, 0x7e00},
    [DT_BF16] = {0x7f80, 0x7fc0},
};

static uint64_t load_bits(const void *element, int bytes) {
    uint64_t bits = 0;
    memcpy(&bits, element, (size_t)bytes);
    return bits;
}

static void store_bits(void *element, int bytes, uint64_t bits) {
    memcpy(element, &bits, (size_t)bytes);
}

static uint64_t sign_bit(DType dtype) {
    return UINT64_C(1) << ((8 * dtype_bytes(dtype) - 1) & 63);
}

static uint32_t shift_to_nearest_even(uint32_t bits, int shift) {
    if (shift > F32_FRACTION_BITS + 1)
        return 0;
    uint32_t is_odd = (bits >> shift) & 1;
    return (bits + (UINT32_C(1) << shift) / 2 - 1 + is_odd) >> shift;
}

static uint64_t encode_narrow(DType dtype, float value) {
    const DTypeTraits *format = dtype_traits(dtype);
    uint64_t sign = signbit(value) ? sign_bit(dtype) : 0;
    if (isnan(value))
        return sign | special_codes[dtype].nan;

    uint32_t bits = (uint32_t)load_bits(&value, sizeof value);
    uint32_t hidden_bit = UINT32_C(1) << F32_FRACTION_BITS;
    int field = (int)(bits >> F32_FRACTION_BITS & 0xff);
    uint32_t significand = (bits & (hidden_bit - 1)) | (field ? hidden_bit : 0);
    int binade = (field ? field : 1) - F32_BIAS - format->min_exponent;
    int fraction_bits = format->precision - 1;
    int shift = F32_FRACTION_BITS - fraction_bits + (binade < 0 ? -binade : 0);

    /* The hidden bit, and any carry from rounding, run on into the exponent field. */
    uint32_t code = shift_to_nearest_even(significand, shift);
    code += binade > 0 ? (uint32_t)binade << fraction_bits : 0;
    return sign | (code < special_codes[dtype].overflow ? code : special_codes[dtype].overflow);
}

static double decode_narrow(DType dtype, uint64_t bits) {
    const DTypeTraits *format = dtype_traits(dtype);
    double sign = bits & sign_bit(dtype) ? -1 : 1;
    uint64_t code = bits & (sign_bit(dtype) - 1);
    if (code == special_codes[dtype].nan || code > special_codes[dtype].overflow)
        return copysign(NAN, sign);
    if (code == special_codes[dtype].overflow)
        return sign * INFINITY;

    int fraction_bits = format->precision - 1;
    uint64_t field = code >> fraction_bits;
    uint64_t binade = field ? field - 1 : 0;
    uint64_t significand = code - (binade << fraction_bits);
    return sign * ldexp((double)significand, (int)binade + format->min_exponent - fraction_bits);
}

static int64_t truncate_signed(double value) {
    if (isnan(value))
        return 0;
    return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

static uint64_t truncate_unsigned(double value) {
    return value >= 0x1p64 ? UINT64_MAX : value > 0 ? (uint64_t)value : 0;
}

static bool is_floating(DType dtype) {
    return dtype_is_float(dtype) || dtype_is_complex(dtype);
}

/* The caller rounds to both widths, since reaching f32 by way of f64 would round an i64 twice. */
static void store_floating(DType dtype, void *element, double wide, float single) {
    memset(element, 0, (size_t)dtype_bytes(dtype));
    if (dtype_real_part(dtype) == DT_F64)
        memcpy(element, &wide, sizeof wide);
    else if (dtype_real_part(dtype) == DT_F32)
        memcpy(element, &single, sizeof single);
    else
        store_bits(element, dtype_bytes(dtype), encode_narrow(dtype, single));
}

void dtype_store_real(DType dtype, void *element, double value) {
    if (is_floating(dtype))
        store_floating(dtype, element, value, (float)value);
    else if (dtype == DT_BOOL)
        store_bits(element, 1, value != 0);
    else if (dtype == DT_U64)
        store_bits(element, sizeof(uint64_t), truncate_unsigned(value));
    else
        store_bits(element, dtype_bytes(dtype), (uint64_t)truncate_signed(value));
}

void dtype_store_integer(DType dtype, void *element, int64_t value) {
    if (is_floating(dtype))
        store_floating(dtype, element, (double)value, (float)value);
    else
        store_bits(element, dtype_bytes(dtype), dtype == DT_BOOL ? value != 0 : (uint64_t)value);
}

static int64_t load_integral(DType dtype, const void *element) {
    uint64_t bits = load_bits(element, dtype_bytes(dtype));
    if (dtype_traits(dtype)->kind == KIND_SIGNED)
        return (int64_t)((bits ^ sign_bit(dtype)) - sign_bit(dtype));
    return dtype == DT_BOOL ? bits != 0 : (int64_t)bits;
}

double dtype_load_real(DType dtype, const void *element) {
    DType part = dtype_real_part(dtype);
    if (part == DT_F32) {
        float single;
        memcpy(&single, element, sizeof single);
        return single;
    }
    if (part == DT_F64) {
        double wide;
        memcpy(&wide, element, sizeof wide);
        return wide;
    }
    if (dtype_is_float(dtype))
        return decode_narrow(dtype, load_bits(element, dtype_bytes(dtype)));
    int64_t value = load_integral(dtype, element);
    return dtype == DT_U64 ? (double)(uint64_t)value : (double)value;
}

int64_t dtype_load_integer(DType dtype, const void *element) {
    return is_floating(dtype) ? truncate_signed(dtype_load_real(dtype, element))
                              : load_integral(dtype, element);
}

static void convert_complex(DType to, char *target, DType from, const char *source) {
    double real = dtype_load_real(from, source);
    double imaginary = dtype_load_real(from, source + dtype_bytes(from) / 2);
    dtype_store_real(to, target, to == DT_BOOL ? real != 0 || imaginary != 0 : real);
    if (dtype_is_complex(to))
        dtype_store_real(dtype_real_part(to), target + dtype_bytes(to) / 2, imaginary);
}

void dtype_convert(DType to, void *target, DType from, const void *source) {
    if (to == from) {
        memmove(target, source, (size_t)dtype_bytes(to));
    } else if (dtype_is_complex(from)) {
        convert_complex(to, target, from, source);
    } else if (dtype_is_float(from)) {
        dtype_store_real(to, target, dtype_load_real(from, source));
    } else if (from == DT_U64 && is_floating(to)) {
        uint64_t value = load_bits(source, sizeof value);
        store_floating(to, target, (double)value, (float)value);
    } else {
        dtype_store_integer(to, target, load_integral(from, source));
    }
}

double dtype_round(DType dtype, double value) {
    char element[DTYPE_MAX_BYTES];
    dtype_store_real(dtype, element, value);
    return dtype_load_real(dtype, element);
}
