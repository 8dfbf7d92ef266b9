/* NVIDIA's maths library, as its compilers inline it, against the host's in long double. */
#include "kernels/maths.h"
#include "harness.h"

#include <fenv.h>
#include <float.h>
#include <tgmath.h>

enum { BLOCK = 128, COUNT = 8 * BLOCK, OPERANDS = 3, MAX_VALUES = 4 };

/* f32 values are held as doubles, which is exact. */
struct sample {
    bool is_f32;
    double inputs[COUNT][OPERANDS];
    CUdeviceptr on_device;
    double results[COUNT * MAX_VALUES];
};

static const double special_values[] = {
    0,   -0.0,  1,        -1,      0.5,          -2.5,    3,        88.7,      -103,
    1e9, -1e22, 0x1p-149, FLT_MAX, DBL_TRUE_MIN, DBL_MAX, INFINITY, -INFINITY, NAN,
};

static double choose_input(size_t i, size_t operand) {
    size_t specials = COUNT_OF(special_values);
    if (i < specials * specials && operand < 2)
        return special_values[operand ? i / specials : i % specials];
    double exponent = i % 4 ? random_between(-3, 6) : random_between(-140, 128);
    return random_between(-1, 1) * exp2(exponent);
}

static void make_sample(struct sample *sample, bool is_f32) {
    float narrow[COUNT][OPERANDS];
    for (size_t i = 0; i < COUNT; i++) {
        for (size_t operand = 0; operand < OPERANDS; operand++) {
            double value = choose_input(i, operand);
            narrow[i][operand] = (float)value;
            sample->inputs[i][operand] = is_f32 ? narrow[i][operand] : value;
        }
    }
    sample->is_f32 = is_f32;
    sample->on_device =
        is_f32 ? upload(narrow, sizeof narrow) : upload(sample->inputs, sizeof sample->inputs);
}

static void run(struct sample *sample, const char *kernel, size_t results_each) {
    float narrow[COUNT * MAX_VALUES] = {0};
    size_t count = COUNT * results_each;
    size_t size = count * (sample->is_f32 ? sizeof(float) : sizeof(double));
    CUdeviceptr out = allocate(size);
    SUCCEEDS(LAUNCH(kernel, COUNT / BLOCK, BLOCK, &sample->on_device, &out));
    download(sample->is_f32 ? (void *)narrow : sample->results, out, size);
    for (size_t i = 0; sample->is_f32 && i < count; i++)
        sample->results[i] = narrow[i];
}

static double step_toward(const struct sample *sample, double from, double to) {
    return sample->is_f32 ? nextafter((float)from, (float)to) : nextafter(from, to);
}

static void expect_near(const struct sample *sample, const char *kernel, size_t i, double found,
                        double wanted, int ulps) {
    double moved = found;
    for (int step = 0; step < ulps && moved != wanted; step++)
        moved = step_toward(sample, moved, wanted);
    bool agrees = isnan(found) || isnan(wanted)
                      ? isnan(found) && isnan(wanted)
                      : moved == wanted && !signbit(found) == !signbit(wanted);
    if (!agrees)
        cr_assert_fail("%s(%a, %a, %a) is %a, not %a", kernel, sample->inputs[i][0],
                       sample->inputs[i][1], sample->inputs[i][2], found, wanted);
}

#define TRUTH(name, arguments, f32_ulps, f64_ulps)                 \
    static long double true_##name(long double a, long double b) { \
        (void)b;                                                   \
        return name##l arguments;                                  \
    }
MATHS_FUNCTIONS(TRUTH)

#define FUNCTION(name, arguments, f32_ulps, f64_ulps) \
    {{#name "_f64", #name "_f32"}, {f64_ulps, f32_ulps}, true_##name},

static const struct function {
    const char *kernels[2]; /* indexed by is_f32, like the next */
    int ulps[2];
    long double (*truth)(long double a, long double b);
} functions[] = {MATHS_FUNCTIONS(FUNCTION)};

static void check_function(struct sample *sample, const struct function *function) {
    const char *kernel = function->kernels[sample->is_f32];
    run(sample, kernel, 1);
    for (size_t i = 0; i < COUNT; i++) {
        long double truth = function->truth(sample->inputs[i][0], sample->inputs[i][1]);
        expect_near(sample, kernel, i, sample->results[i],
                    sample->is_f32 ? (float)truth : (double)truth, function->ulps[sample->is_f32]);
    }
}

#define ON_HOST(stem, type, expression)                                        \
    static double host_##stem(const volatile double *inputs) {                 \
        __attribute__((unused)) type a = (type)inputs[0], b = (type)inputs[1], \
                                     c = (type)inputs[2];                      \
        volatile type result = (expression);                                   \
        return result;                                                         \
    }
#define BOTH_ON_HOST(f32_stem, f64_stem, arguments, expression) \
    ON_HOST(f32_stem, float, expression) ON_HOST(f64_stem, double, expression)
ROUNDED_OPERATIONS(BOTH_ON_HOST)

#define OPERATION(f32_stem, f64_stem, arguments, expression) \
    {{#f64_stem "_rounded", #f32_stem "_rounded"}, {host_##f64_stem, host_##f32_stem}},

static const struct operation {
    const char *kernels[2];
    double (*on_host[2])(const volatile double *inputs);
} operations[] = {ROUNDED_OPERATIONS(OPERATION)};

static void check_rounding(struct sample *sample, const struct operation *operation) {
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    const char *kernel = operation->kernels[sample->is_f32];
    run(sample, kernel, COUNT_OF(modes));
    for (size_t i = 0; i < COUNT; i++) {
        for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
            fesetround(modes[mode]);
            double wanted = operation->on_host[sample->is_f32](sample->inputs[i]);
            fesetround(FE_TONEAREST);
            expect_near(sample, kernel, i, sample->results[4 * i + mode], wanted, 0);
        }
    }
}

static void check_order(struct sample *sample) {
    run(sample, sample->is_f32 ? "order_f32" : "order_f64", 4);
    for (size_t i = 0; i < COUNT; i++) {
        double a = sample->inputs[i][0];
        double b = sample->inputs[i][1];
        const double *found = &sample->results[4 * i];
        int bits = (a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | !(a < b) << 4 |
                   (a > b) << 5 | !!isnan(a) << 6 | !!isinf(a) << 7;
        bool are_opposite_zeros = a == b && !signbit(a) != !signbit(b);
        expect_near(sample, "comparisons", i, found[0], bits, 0);
        expect_near(sample, "fmin", i, found[1], are_opposite_zeros ? -0.0 : fmin(a, b), 0);
        expect_near(sample, "fmax", i, found[2], are_opposite_zeros ? 0.0 : fmax(a, b), 0);
        expect_near(sample, "saturate", i, found[3], a > 0 ? (float)fmin(a, 1) : 0, 0);
    }
}

TOOLCHAIN_TEST(maths, matches_the_host) {
    static struct sample sample;
    load_kernels("maths.cu", toolchain);
    for (int is_f32 = 0; is_f32 < 2; is_f32++) {
        make_sample(&sample, is_f32);
        for (size_t i = 0; i < COUNT_OF(functions); i++)
            check_function(&sample, &functions[i]);
        for (size_t i = 0; i < COUNT_OF(operations); i++)
            check_rounding(&sample, &operations[i]);
        check_order(&sample);
    }
}
