/* The maths functions under test, for the kernels and for the host.
 * Each comes with the units in the last place that f32 and f64 may be from the rounded truth. */
#define MATHS_FUNCTIONS(X)     \
    X(exp, (a), 2, 1)          \
    X(exp2, (a), 2, 1)         \
    X(expm1, (a), 1, 1)        \
    X(log, (a), 1, 1)          \
    X(log2, (a), 1, 1)         \
    X(log1p, (a), 1, 1)        \
    X(sin, (a), 2, 2)          \
    X(cos, (a), 2, 2)          \
    X(tan, (a), 4, 2)          \
    X(asin, (a), 2, 2)         \
    X(atan2, (a, b), 3, 2)     \
    X(sinh, (a), 3, 2)         \
    X(tanh, (a), 2, 1)         \
    X(erf, (a), 2, 2)          \
    X(erfc, (a), 4, 5)         \
    X(cbrt, (a), 1, 1)         \
    X(hypot, (a, b), 3, 2)     \
    X(pow, (a, b), 4, 2)       \
    X(fmod, (a, b), 0, 0)      \
    X(remainder, (a, b), 0, 0) \
    X(floor, (a), 0, 0)        \
    X(ceil, (a), 0, 0)         \
    X(trunc, (a), 0, 0)        \
    X(rint, (a), 0, 0)         \
    X(round, (a), 0, 0)        \
    X(fabs, (a), 0, 0)         \
    X(copysign, (a, b), 0, 0)

/* Operations that round once, in any of four directions: the intrinsics' stems, and the host's way.
 */
#define ROUNDED_OPERATIONS(X)        \
    X(fadd, dadd, (a, b), a + b)     \
    X(fsub, dsub, (a, b), a - b)     \
    X(fmul, dmul, (a, b), (a) * (b)) \
    X(fdiv, ddiv, (a, b), a / b)     \
    X(frcp, drcp, (a), 1 / a)        \
    X(fsqrt, dsqrt, (a), sqrt(a))    \
    X(fmaf, fma, (a, b, c), fma(a, b, c))
