#include "tests/support/compare.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

/* How far apart two elements are, in some unit. */
typedef double Distance(const Tensor *actual, const Tensor *expected, int64_t index);

static double bit_distance(const Tensor *actual, const Tensor *expected, int64_t index) {
    if (!memcmp(tensor_element(actual, index), tensor_element(expected, index),
                (size_t)dtype_bytes(actual->dtype)))
        return 0;
    return !isnan(tensor_real(actual, index)) || !isnan(tensor_real(expected, index));
}

static double real_distance(const Tensor *actual, const Tensor *expected, int64_t index) {
    double a = tensor_real(actual, index);
    double b = tensor_real(expected, index);
    if (a == b || (isnan(a) && isnan(b)))
        return 0;
    return isfinite(a) && isfinite(b) ? fabs(a - b) : INFINITY;
}

/* A float's place among the values of its dtype, counted from zero. */
static int64_t ordinal(const Tensor *tensor, int64_t index) {
    int bytes = dtype_bytes(tensor->dtype);
    uint64_t sign = UINT64_C(1) << ((8 * bytes - 1) & 63);
    uint64_t bits = 0;
    memcpy(&bits, tensor_element(tensor, index), (size_t)bytes);
    return bits & sign ? -(int64_t)(bits ^ sign) : (int64_t)bits;
}

static double step_distance(const Tensor *actual, const Tensor *expected, int64_t index) {
    if (isnan(tensor_real(actual, index)) || isnan(tensor_real(expected, index)))
        return real_distance(actual, expected, index);
    int64_t a = ordinal(actual, index);
    int64_t b = ordinal(expected, index);
    return (double)(a > b ? (uint64_t)a - (uint64_t)b : (uint64_t)b - (uint64_t)a);
}

typedef struct {
    double distance;
    int64_t index;
    int64_t beyond_limit; /* how many elements are */
} Worst;

static Worst find_worst(Distance *distance, const Tensor *actual, const Tensor *expected,
                        double limit) {
    Worst worst = {0};
    for (int64_t i = 0, count = tensor_count(expected); i < count; i++) {
        double found = distance(actual, expected, i);
        worst.beyond_limit += found > limit;
        if (found > worst.distance)
            worst = (Worst){found, i, worst.beyond_limit};
    }
    return worst;
}

static bool same_shape(const Tensor *a, const Tensor *b) {
    return a->rank == b->rank && !memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape);
}

static double largest_magnitude(const Tensor *tensor) {
    double largest = 0;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        double magnitude = fabs(tensor_real(tensor, i));
        if (isfinite(magnitude) && magnitude > largest)
            largest = magnitude;
    }
    return largest;
}

static void print_position(Text *text, const Tensor *tensor, int64_t index) {
    int64_t stride = tensor_count(tensor);
    text_put(text, "[");
    for (int i = 0; i < tensor->rank; i++) {
        stride /= tensor->shape[i];
        text_format(text, "%s%" PRId64, i ? ", " : "", index / stride % tensor->shape[i]);
    }
    text_put(text, "]");
}

static const char *compare(Arena *arena, const Tensor *actual, const Tensor *expected,
                           Distance *distance, double limit) {
    const char *name = expected->name ? expected->name : "the tensor";
    if (actual->dtype != expected->dtype || !same_shape(actual, expected))
        return arena_format(arena, "%s is %s, not %s", name, tensor_type_string(arena, actual),
                            tensor_type_string(arena, expected));
    bool exact = !dtype_is_float(expected->dtype);
    Worst worst = find_worst(exact ? bit_distance : distance, actual, expected, exact ? 0 : limit);
    if (!worst.beyond_limit)
        return NULL;
    Text text = {arena};
    text_format(&text, "%s, %s, is wrong in %" PRId64 " of %" PRId64 " elements: at ", name,
                tensor_type_string(arena, expected), worst.beyond_limit, tensor_count(expected));
    print_position(&text, expected, worst.index);
    text_format(&text, " it is %s, not %s (relative error %.3g)",
                tensor_element_string(arena, actual, worst.index),
                tensor_element_string(arena, expected, worst.index),
                relative_error(actual, expected));
    return text_string(&text);
}

const char *compare_bits(Arena *arena, const Tensor *actual, const Tensor *expected) {
    return compare(arena, actual, expected, bit_distance, 0);
}

const char *compare_steps(Arena *arena, const Tensor *actual, const Tensor *expected, int steps) {
    return compare(arena, actual, expected, step_distance, steps);
}

const char *compare_relative(Arena *arena, const Tensor *actual, const Tensor *expected,
                             double tolerance) {
    return compare(arena, actual, expected, real_distance, tolerance * largest_magnitude(expected));
}

double relative_error(const Tensor *actual, const Tensor *expected) {
    if (!same_shape(actual, expected))
        return INFINITY;
    double largest = find_worst(real_distance, actual, expected, 0).distance;
    return largest == 0 ? 0 : largest / largest_magnitude(expected);
}

double dtype_epsilon(DType dtype) {
    return dtype_is_float(dtype) ? ldexp(1, 1 - dtype_traits(dtype)->precision) : 0;
}
