/* The CPU's own maths functions in f32, against libm's in f64. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/backends/devices.h"
#include "tests/backends/sessions.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

enum { CHUNK = 1 << 20 };

/* In units of the last place of the true value. */
static double error_of(float actual, double exact) {
    if (isnan(exact) || isinf((float)exact))
        return actual == (float)exact || (isnan(exact) && isnan(actual)) ? 0 : INFINITY;
    double error = fabs(actual - exact) / ldexp(FLT_EPSILON, ilogb(fmax(fabs(exact), FLT_MIN)));
    return isnan(error) ? INFINITY : error;
}

/* Every 1021st float; or all of them, which takes minutes, if DTYPEC_EVERY_FLOAT is set. */
static void expect_ulp(const char *name, double (*exact)(double), double most) {
    dtypec_session *session;
    const Graph *graph = graph_of(test_arena(), "x: f32[n]; output(%s)", name);
    cr_assert(!session_open(test_arena(), graph, (dtypec_options){.device = DTYPEC_DEVICE_CPU},
                            &session, NULL));
    uint64_t stride = getenv("DTYPEC_EVERY_FLOAT") ? 1 : 1021;
    float *x = NEW_ARRAY(test_arena(), float, CHUNK), worst_at = 0;
    double worst = 0;
    for (uint64_t bits = 0; bits <= UINT32_MAX;) {
        for (int i = 0; i < CHUNK; i++, bits += stride)
            memcpy(&x[i], &(uint32_t){(uint32_t)bits}, sizeof *x);
        Tensor y;
        cr_assert(!dtypec_session_run(session, &(Tensor){"x", DT_F32, 1, {CHUNK}, x}, 1, NULL));
        cr_assert(!dtypec_session_output(session, "out", &y, NULL));
        for (int i = 0; i < CHUNK; i++) {
            double error = error_of(((const float *)y.data)[i], exact(x[i]));
            worst_at = error > worst ? x[i] : worst_at;
            worst = fmax(worst, error);
        }
    }
    cr_log_info("%s: %.2f ulp at %a", name, worst, worst_at);
    cr_expect_leq(worst, most, "%s is %g ulp out at %a", name, worst, worst_at);
}

Test(maths, exp) {
    expect_ulp("exp(x)", exp, 2);
}

Test(maths, log) {
    expect_ulp("log(x)", log, 2);
}

Test(maths, tanh) {
    expect_ulp("tanh(x)", tanh, 2);
}

Test(maths, erf) {
    expect_ulp("erf(x)", erf, 2);
}

Test(maths, sin_and_cos) {
    expect_ulp("sin(x)", sin, 2);
    expect_ulp("cos(x)", cos, 2);
}

static double odd_power(double x) {
    return pow(x, -37);
}

static double own_power(double x) {
    return pow(x, x);
}

static double power_of_nearly_one(double x) {
    return pow(1.0078125, x);
}

Test(maths, pow) {
    expect_ulp("pow(x, -37)", odd_power, 2);
    expect_ulp("pow(x, x)", own_power, 2);
    expect_ulp("pow(1.0078125, x)", power_of_nearly_one, 2);
}

static double angle_to_the_left(double y) {
    return atan2(y, -3);
}

Test(maths, logarithms_and_exponentials) {
    expect_ulp("exp2(x)", exp2, 2);
    expect_ulp("expm1(x)", expm1, 2);
    expect_ulp("log2(x)", log2, 2);
    expect_ulp("log10(x)", log10, 2);
    expect_ulp("log1p(x)", log1p, 2);
    expect_ulp("erfc(x)", erfc, 2);
}

Test(maths, angles) {
    expect_ulp("tan(x)", tan, 3);
    expect_ulp("asin(x)", asin, 2);
    expect_ulp("acos(x)", acos, 2);
    expect_ulp("atan2(x, -3)", angle_to_the_left, 2);
}

Test(maths, hyperbolic) {
    expect_ulp("sinh(x)", sinh, 2);
    expect_ulp("cosh(x)", cosh, 2);
    expect_ulp("asinh(x)", asinh, 3);
    expect_ulp("acosh(x)", acosh, 3);
    expect_ulp("atanh(x)", atanh, 3);
}

static double softplus(double x) {
    return x > 20 ? x : log1p(exp(x));
}

/* It is two functions, each with its own error. */
Test(maths, softplus) {
    expect_ulp("softplus(x)", softplus, 4);
}
