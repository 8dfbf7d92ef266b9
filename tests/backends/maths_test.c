/* The CPU's own exp, log, tanh and erf in f32, against libm's in f64. */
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
static void expect_two_ulp(const char *name, double (*exact)(double)) {
    dtypec_session *session;
    const Graph *graph = graph_of(test_arena(), "x: f32[n]; output(%s(x))", name);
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
    cr_expect_leq(worst, 2, "%s is %g ulp out at %a", name, worst, worst_at);
}

Test(maths, exp) {
    expect_two_ulp("exp", exp);
}

Test(maths, log) {
    expect_two_ulp("log", log);
}

Test(maths, tanh) {
    expect_two_ulp("tanh", tanh);
}

Test(maths, erf) {
    expect_two_ulp("erf", erf);
}
