#include "core/float_format.h"

#include <math.h>

const struct float_format format_e4m3 = {4, 3, .lacks_infinity = true};
const struct float_format format_e5m2 = {5, 2};
const struct float_format format_f16 = {5, 10};
const struct float_format format_bf16 = {8, 7};
const struct float_format format_tf32 = {8, 10};
const struct float_format format_f32 = {8, 23};
const struct float_format format_f64 = {11, 52};

static uint64_t sign_bit(const struct float_format *format) {
    return UINT64_C(1) << (format->exponent_bits + format->fraction_bits);
}

static int lowest_exponent(const struct float_format *format) {
    return 2 - (1 << (format->exponent_bits - 1));
}

/* The pattern after the largest finite one: infinity, or NaN where there is none. */
static uint64_t overflow_bits(const struct float_format *format) {
    return sign_bit(format) - (format->lacks_infinity ? 1 : UINT64_C(1) << format->fraction_bits);
}

static double power_of_two(int exponent) {
    return f64_from_bits((uint64_t)(exponent + 1023) << 52);
}

double float_decode(const struct float_format *format, uint64_t bits) {
    if (format == &format_f32)
        return f32_from_bits(bits);
    if (format == &format_bf16)
        return f32_from_bits(bits << 16);
    if (format == &format_f64)
        return f64_from_bits(bits);

    uint64_t magnitude = bits & (sign_bit(format) - 1);
    double value;
    if (magnitude >= overflow_bits(format)) {
        value = magnitude == overflow_bits(format) && !format->lacks_infinity ? INFINITY : NAN;
    } else {
        uint64_t field = magnitude >> format->fraction_bits;
        uint64_t binade = field ? field - 1 : 0;
        int64_t significand = (int64_t)(magnitude - (binade << format->fraction_bits));
        value = (double)significand *
                power_of_two(lowest_exponent(format) + (int)binade - format->fraction_bits);
    }
    return f64_from_bits(f64_to_bits(value) | (uint64_t)((bits & sign_bit(format)) != 0) << 63);
}

/* `rest` is what was cut off, as a fraction of the last place times 2^64. */
static bool rounds_outward(enum rounding rounding, bool negative, bool odd, uint64_t rest) {
    const uint64_t half = UINT64_C(1) << 63;
    switch (rounding) {
    case ROUND_NEAREST_EVEN: return rest > half - odd;
    case ROUND_NEAREST_AWAY: return rest >= half;
    case ROUND_DOWN: return rest && negative;
    case ROUND_UP: return rest && !negative;
    default: return false;
    }
}

/* Rounds significand * 2^scale. */
static uint64_t encode(const struct float_format *format, bool negative, uint64_t significand,
                       int scale, enum rounding rounding) {
    uint64_t sign = sign_bit(format) * negative;
    if (!significand)
        return sign;
    int leading_zeros = __builtin_clzll(significand);
    significand <<= leading_zeros;
    int binade = scale + 63 - leading_zeros - lowest_exponent(format);
    int cut = 63 - format->fraction_bits;
    if (binade < 0) {
        cut -= binade;
        binade = 0;
    }
    uint64_t kept = cut < 64 ? significand >> cut : 0;
    uint64_t rest = cut <= 64 ? significand << (64 - cut) : 1;
    kept += rounds_outward(rounding, negative, kept & 1, rest);

    /* The hidden bit, and a carry out of the fraction, each add one to the exponent field. */
    uint64_t bits = ((uint64_t)binade << format->fraction_bits) + kept;
    if (bits >= overflow_bits(format))
        bits = overflow_bits(format) - !rounds_outward(rounding, negative, true, UINT64_MAX);
    return sign | bits;
}

uint64_t float_encode(const struct float_format *format, double value, enum rounding rounding) {
    if (isnan(value))
        return sign_bit(format) - 1;
    uint64_t bits = f64_to_bits(value);
    bool negative = bits >> 63;
    if (isinf(value))
        return sign_bit(format) * negative | overflow_bits(format);
    uint64_t magnitude = bits << 1 >> 1;
    uint64_t binade = magnitude >> 52 ? (magnitude >> 52) - 1 : 0;
    return encode(format, negative, magnitude - (binade << 52), (int)binade - 1074, rounding);
}

uint64_t float_encode_integer(const struct float_format *format, bool negative, uint64_t magnitude,
                              enum rounding rounding) {
    return encode(format, negative, magnitude, 0, rounding);
}

double float_largest(const struct float_format *format) {
    return float_decode(format, overflow_bits(format) - 1);
}

double float_smallest_normal(const struct float_format *format) {
    return power_of_two(lowest_exponent(format));
}
