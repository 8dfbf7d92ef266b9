/* f16, bf16 and fp8. The host rounds by searching a format's values, not as the simulator does. */
#include "harness.h"

#include <math.h>
#include <stdio.h>

enum { BLOCK = 256, COUNT = 16 * BLOCK };

static const struct format {
    const char *name;
    int bits;
    int fraction_bits;
    unsigned largest; /* the pattern of the largest finite value */
    bool has_infinity;
} formats[] = {
    {"f16", 16, 10, 0x7bff, true},
    {"bf16", 16, 7, 0x7f7f, true},
    {"e4m3", 8, 3, 0x7e, false},
    {"e5m2", 8, 2, 0x7b, true},
};

/* As if the exponents never ended. */
static double magnitude_of(const struct format *format, unsigned pattern) {
    int bias = (1 << (format->bits - format->fraction_bits - 2)) - 1;
    int exponent = (int)(pattern >> format->fraction_bits);
    double fraction = ldexp(pattern % (1U << format->fraction_bits), -format->fraction_bits);
    return exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
}

static double value_of(const struct format *format, unsigned pattern) {
    unsigned sign = 1U << (format->bits - 1);
    double magnitude = magnitude_of(format, pattern % sign);
    if (pattern % sign > format->largest)
        magnitude = format->has_infinity && pattern % sign == format->largest + 1 ? INFINITY : NAN;
    return pattern & sign ? -magnitude : magnitude;
}

enum direction { NEAREST, TOWARD_ZERO, UPWARD, DOWNWARD };

/* The fp8 conversions under test saturate. */
static double round_to(const struct format *format, double value, enum direction direction) {
    bool saturates = format->bits == 8;
    if (isnan(value) || (isinf(value) && !saturates))
        return value;
    unsigned below = 0;
    for (unsigned step = 1U << format->bits; step; step /= 2)
        if (below + step <= format->largest && magnitude_of(format, below + step) <= fabs(value))
            below += step;
    double low = magnitude_of(format, below);
    double middle = (low + magnitude_of(format, below + 1)) / 2;
    bool goes_outward = direction == NEAREST
                            ? fabs(value) > middle || (fabs(value) == middle && below % 2)
                            : fabs(value) > low && direction == (value > 0 ? UPWARD : DOWNWARD);
    if (saturates && below == format->largest)
        goes_outward = false;
    return copysign(value_of(format, below + goes_outward), value);
}

static bool are_same(double left, double right) {
    return isnan(left) ? isnan(right) : left == right && !signbit(left) == !signbit(right);
}

static void check_widening(const struct format *format) {
    static float results[1 << 16];
    unsigned count = 1U << format->bits;
    char kernel[32];
    snprintf(kernel, sizeof kernel, "widen_%s", format->name);
    CUdeviceptr out = allocate(count * sizeof(float));
    SUCCEEDS(LAUNCH(kernel, count / BLOCK, BLOCK, &out));
    download(results, out, count * sizeof(float));
    for (unsigned pattern = 0; pattern < count; pattern++)
        if (!are_same(results[pattern], value_of(format, pattern)))
            cr_assert_fail("%s(%#x) is %a", kernel, pattern, results[pattern]);
}

/* A value of the format or a tie between two, often at an end of the range, perhaps nudged. */
static double choose_input(const struct format *format) {
    static const double specials[] = {0, -0.0, INFINITY, -INFINITY, NAN, 3e38, -1e-45};
    static const double nudges[] = {0, 0, 0x1p-20, -0x1p-20, 0x1p-40, -0x1p-40};
    uint64_t bits = random_bits();
    if (bits % 64 == 0)
        return specials[bits / 64 % COUNT_OF(specials)];
    unsigned pattern = (unsigned)(random_bits() % (bits & 64 ? format->largest + 1 : 20));
    if (bits & 128)
        pattern = format->largest - pattern;
    double value = (magnitude_of(format, pattern) + magnitude_of(format, pattern + (bits & 1))) / 2;
    return value * (bits & 2 ? -1 : 1) * (1 + nudges[random_bits() % COUNT_OF(nudges)]);
}

/* Each gives the exact value that the kernel has to round. */
static double as_f32(const struct format *format, const double *operands) {
    (void)format;
    return (float)operands[0];
}

static double as_f64(const struct format *format, const double *operands) {
    (void)format;
    return operands[0];
}

static double sum(const struct format *format, const double *operands) {
    return round_to(format, operands[0], NEAREST) + round_to(format, operands[1], NEAREST);
}

static double product(const struct format *format, const double *operands) {
    return round_to(format, (float)operands[0], NEAREST) *
           round_to(format, (float)operands[1], NEAREST);
}

static const struct narrowing {
    const char *name;
    double (*exact)(const struct format *format, const double *operands);
    enum direction direction;
    bool includes_fp8;
} narrowings[] = {
    {"from_f32", as_f32, NEAREST, true},
    {"from_pair", as_f32, NEAREST, true},
    {"from_f64", as_f64, NEAREST},
    {"toward_zero", as_f32, TOWARD_ZERO},
    {"upward", as_f32, UPWARD},
    {"downward", as_f32, DOWNWARD},
    {"sum", sum, NEAREST},
    {"product", product, NEAREST},
};

static void check_narrowing(const struct format *format, const struct narrowing *narrowing) {
    static double inputs[COUNT][2];
    uint16_t results[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        inputs[i][0] = choose_input(format);
        inputs[i][1] = i % 2 ? choose_input(format) : inputs[i][0] * random_between(-2, 2);
    }
    char kernel[32];
    snprintf(kernel, sizeof kernel, "%s_%s", format->name, narrowing->name);
    CUdeviceptr in = upload(inputs, sizeof inputs);
    CUdeviceptr out = allocate(sizeof results);
    SUCCEEDS(LAUNCH(kernel, COUNT / BLOCK, BLOCK, &in, &out));
    download(results, out, sizeof results);
    for (size_t i = 0; i < COUNT; i++) {
        double wanted = round_to(format, narrowing->exact(format, inputs[i]), narrowing->direction);
        if (!are_same(value_of(format, results[i]), wanted))
            cr_assert_fail("%s(%a, %a) is %a, not %a", kernel, inputs[i][0], inputs[i][1],
                           value_of(format, results[i]), wanted);
    }
}

TOOLCHAIN_TEST(narrow_floats, round_as_specified) {
    load_kernels("narrow_floats.cu", toolchain);
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++) {
        check_widening(format);
        for (size_t i = 0; i < COUNT_OF(narrowings); i++)
            if (format->bits == 16 || narrowings[i].includes_fp8)
                check_narrowing(format, &narrowings[i]);
    }
}
