/* The maths functions of CPU kernels. In f64 they are libm's. In f32 they are polynomials without
 * branches, so that clang can vectorise the loops that they are inlined into. */

/* ---- Maths from the instruction set, or from libm ----------------------------------------- */

#define UNARY(T, name, builtin) \
    FUNCTION T name(T x) {      \
        return builtin(x);      \
    }
#define BINARY(T, name, builtin) \
    FUNCTION T name(T x, T y) {  \
        return builtin(x, y);    \
    }
#define BOTH(KIND, name) KIND(f32, name, __builtin_##name##f) KIND(f64, name, __builtin_##name)

// clang-format off
BOTH(UNARY, fabs) BOTH(UNARY, floor) BOTH(UNARY, ceil) BOTH(UNARY, trunc) BOTH(UNARY, rint)
BOTH(UNARY, sqrt) BOTH(BINARY, fmod) BOTH(BINARY, copysign)
#define LIBM(name) UNARY(f64, name, __builtin_##name)
LIBM(exp) LIBM(exp2) LIBM(expm1) LIBM(log) LIBM(log2) LIBM(log10) LIBM(log1p) LIBM(erf) LIBM(erfc)
LIBM(sin) LIBM(cos) LIBM(tan) LIBM(asin) LIBM(acos) LIBM(atan)
LIBM(sinh) LIBM(cosh) LIBM(tanh) LIBM(asinh) LIBM(acosh) LIBM(atanh)
BINARY(f64, pow, __builtin_pow) BINARY(f64, atan2, __builtin_atan2)

FUNCTION f32 fmaf(f32 a, f32 b, f32 c) {
#if defined(__FMA__) || defined(__aarch64__)
    return __builtin_fmaf(a, b, c);
#else
    return (f32)((f64)a * b + c);
#endif
}

/* ---- Common maths in f32: minimax polynomials, good to 2 ulp ------------------------------ */

#define POLYNOMIALS(T)                                       \
    FUNCTION T multiply_add(T a, T b, T c) {                 \
        _Pragma("clang fp contract(on)") return a * b + c;   \
    }                                                        \
    FUNCTION T horner(T x, const T *coefficients, int count) { \
        T sum = coefficients[0];                             \
        UNROLL for (int i = 1; i < count; i++)               \
            sum = multiply_add(sum, x, coefficients[i]);     \
        return sum;                                          \
    }

POLYNOMIALS(f32)
POLYNOMIALS(f64)
// clang-format on

/* From the highest power down. */
#define POLYNOMIAL(x, ...) \
    horner(x, (const __typeof__(x)[]){__VA_ARGS__}, sizeof((f64[]){__VA_ARGS__}) / sizeof(f64))

/* ln 2 in two parts. The first is short enough that its multiples are exact. */
#define LN2_HIGH 0.693359375f
#define LN2_LOW (-2.12194440e-4f)

/* exp(x) = 2^n exp(r), where x = n ln 2 + r. Adding this leaves n in the low bits of a float. */
#define ROUNDER 0x1.8p23f
#define LOG2_E 1.44269504f

/* exp(r) - 1 */
FUNCTION f32 exp_of_rest(f32 x, f32 n) {
    f32 r = multiply_add(n, -LN2_LOW, multiply_add(n, -LN2_HIGH, x));
    f32 tail =
        POLYNOMIAL(r, 0.00138146023f, 0.00836871564f, 0.041668389f, 0.166665211f, 0.49999994f);
    return multiply_add(r * r, tail, r);
}

FUNCTION f32 exp(f32 x) {
    /* Masked scores are kept from underflowing, which some processors do very slowly. */
    int vanishes = x < -104;
    x = vanishes ? 0 : x > 89 ? 89 : x;

    /* In two factors, each with an exponent's bias, since 2^n itself may be out of range where the
     * result is not. */
    f32 shifted = multiply_add(x, LOG2_E, ROUNDER + 254);
    u32 half = bits_of(shifted) << 22 & 0x7f800000, rest = (bits_of(shifted) << 23) - half;
    f32 y = multiply_add(exp_of_rest(x, shifted - (ROUNDER + 254)), f32_from_bits(half),
                         f32_from_bits(half));
    return vanishes ? 0 : y * f32_from_bits(rest);
}

/* What is too small to change the sum need not be right, so one factor of 2^(n - 1) serves. */
#define NATIVE_ONE_PLUS_EXP
FUNCTION f32 one_plus_exp(f32 x) {
    x = x < -20 ? -20 : x;
    x = x > 89 ? 89 : x;
    f32 shifted = multiply_add(x, LOG2_E, ROUNDER + 126);
    f32 half = f32_from_bits(bits_of(shifted) << 23);
    f32 y = multiply_add(exp_of_rest(x, shifted - (ROUNDER + 126)), half, half);
    return multiply_add(y, 2.0f, 1.0f);
}

/* log(x) = n ln 2 + log(1 + f), where 1 + f is within a factor of sqrt(2) of 1, and
 * log(1 + f) = 2 atanh(s) for s = f / (2 + f). */
FUNCTION f32 log(f32 x) {
    int is_subnormal = x < 0x1p-126f;
    u32 bits = bits_of(x * (is_subnormal ? 0x1p23f : 1));
    i32 exponent = (i32)(bits - bits_of(0.707106781f)) >> 23;
    f32 f = f32_from_bits(bits - ((u32)exponent << 23)) - 1;
    f32 n = (f32)(exponent - (is_subnormal ? 23 : 0));

    f32 s = f / (2 + f);
    f32 tail = s * s * POLYNOMIAL(s * s, 0.298721522f, 0.399775267f, 0.666667759f);
    f32 y = multiply_add(n, LN2_HIGH, f + multiply_add(s, tail - f, n * LN2_LOW));
    return x == 0 ? -INFINITY : x < 0 ? __builtin_nanf("") : x < INFINITY ? y : x;
}

FUNCTION f32 tanh(f32 x) {
    f32 a = fabs(x), square = a * a;
    f32 tail = POLYNOMIAL(square, -0.0057170447f, 0.0206505861f, -0.0537434965f, 0.133314908f,
                          -0.333332837f);
    f32 near_zero = multiply_add(a * square, tail, a);
    f32 further = 1 - 2 / one_plus_exp(2 * a);
    return copysign(a < 0.625f ? near_zero : further, x);
}

/* Past 1, the polynomial is of log(1 - erf). Past 4, erf is 1. */
FUNCTION f32 erf(f32 x) {
    f32 a = fabs(x);
    f32 tail = POLYNOMIAL(a * a, 7.88912294e-05f, -0.000802084222f, 0.00518953567f, -0.0268544443f,
                          0.112836003f, -0.37612626f, 0.128379166f);
    f32 log_rest =
        POLYNOMIAL((a > 4 ? 4 : a) - 1, -1.94024287e-05f, 0.000277385581f, -0.00198831828f,
                   0.0100251464f, -0.0415543094f, -0.843108833f, -2.63896751f, -1.84960556f);
    return copysign(a < 1 ? multiply_add(a, tail, a) : 1 - exp(log_rest), x);
}

/* The smaller tail is 2 to the power of a polynomial, and so has an error of 1e-7 at most, which is
 * what 1 + erf has too. That takes half the work of erf. */
FUNCTION f32 normal_cdf(f32 x) {
    f32 a = fabs(x) < 6 ? fabs(x) : 6;
    f32 power = POLYNOMIAL(a, 4.88613856e-06f, -2.1417458e-05f, -0.000532264193f, 0.00756892497f,
                           -0.0528326042f, -0.459103259f, -1.15111709f, -0.999999782f);
    f32 shifted = power + ROUNDER;
    f32 fraction = POLYNOMIAL(power - (shifted - ROUNDER), 0.00132647424f, 0.00967152224f,
                              0.055507338f, 0.240222419f, 0.693146978f, 1);
    f32 tail = f32_from_bits(bits_of(fraction) + (bits_of(shifted) << 23));
    return x < -6 ? 0 : x < 0 ? tail : 1 - tail;
}

FUNCTION f64 normal_cdf(f64 x) {
    return (1 + erf(x * 0.70710678118654752)) / 2;
}

/* cos(2 pi turn) for a turn from 0 to 1, as the sine of at most a quarter turn. */
FUNCTION f32 cos_of_turn(f32 turn) {
    f32 t = fabs(turn - 0.5f) - 0.25f;
    return t * POLYNOMIAL(t * t, 39.7604972f, -76.5812564f, 81.6024796f, -41.3416807f, 6.28318528f);
}

FUNCTION f32 log1p(f32 x) {
    f32 sum = 1 + x, lost = x - (sum - 1);
    return x == 0 ? x : log(sum) + (sum > 0 && sum < 0x1p24f ? lost / sum : 0);
}

/* ---- Maths in f32 that needs f64 for its intermediate results ----------------------------- */

/* x / 2 pi, less the nearest whole number, for any x. 1 / 2 pi is in parts that are short enough
 * for their products to be exact, so whole turns drop out with no loss. */
FUNCTION f64 turns_of(f32 x) {
    const f64 parts[] = {0x1.45f306cp-3, 0x1.c9c882ap-31,  0x1.4fe13a8p-61,
                         0x1.f47d4dp-88, 0x1.bb81b6cp-115, 0x1.4acc9e21c821p-145};
    f64 turn = x * parts[0];
    UNROLL for (int i = 1; i < 6; i++) turn = multiply_add((f64)x, parts[i], turn - rint(turn));
    return turn;
}

/* sin(2 pi turn) for at most a quarter turn, by its Taylor series. */
FUNCTION f32 sin_of_turn(f64 turn) {
    return (f32)(turn * POLYNOMIAL(turn * turn, 3.8199525848482803, -15.094642576822984,
                                   42.058693944897634, -76.705859753061361, 81.605249276075043,
                                   -41.341702240399755, 6.2831853071795862));
}

FUNCTION f32 sin(f32 x) {
    f64 turn = turns_of(fabs(x)), halves = rint(2 * turn);
    f32 y = sin_of_turn(multiply_add(halves, -0.5, turn));
    u32 is_odd = (u32)(i32)halves << 31;
    return f32_from_bits(bits_of(y) ^ is_odd ^ (bits_of(x) & 0x80000000));
}

FUNCTION f32 cos(f32 x) {
    f64 turn = turns_of(x);
    return sin_of_turn(0.25 - fabs(turn - rint(turn)));
}

/* For a finite x above 0. As in log(), it is n + 2 atanh(s) / ln 2. */
FUNCTION f64 wide_log2(f32 x) {
    int is_subnormal = x < 0x1p-126f;
    u32 bits = bits_of(x * (is_subnormal ? 0x1p23f : 1));
    i32 exponent = (i32)(bits - bits_of(0.707106781f)) >> 23;
    f64 m = f32_from_bits(bits - ((u32)exponent << 23)), s = (m - 1) / (m + 1);
    f64 series = POLYNOMIAL(s * s, 1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1);
    return multiply_add(s * 2.8853900817779268, series, (f64)(exponent - (is_subnormal ? 23 : 0)));
}

/* 2^x, which comes out as 0 or infinity well before the bounds. */
FUNCTION f32 narrow_exp2(f64 x) {
    const f64 rounder = 0x1.8p52 + 1023;
    x = x < -200 ? -200 : x > 200 ? 200 : x;
    f64 shifted = x + rounder, r = (x - (shifted - rounder)) * 0.69314718055994531;
    f64 series = POLYNOMIAL(r, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1, 1);
    return (f32)(series * f64_from_bits(bits_of(shifted) << 52));
}

/* The special cases are those of C. */
FUNCTION f32 pow(f32 x, f32 y) {
    f32 a = fabs(x), size = narrow_exp2(y * wide_log2(a));
    size = a == 0 || a == INFINITY ? ((a == 0) == (y < 0) ? INFINITY : 0) : size;
    size = a == 1 ? 1 : size;
    int is_whole = rint(y) == y, is_odd = is_whole & (rint(y / 2) != y / 2);
    int has_no_value = (x != x) | (y != y) | ((x < 0) & (x > -INFINITY) & !is_whole);
    size = has_no_value ? __builtin_nanf("") : is_odd ? copysign(size, x) : size;
    return x == 1 || y == 0 ? 1 : size;
}

FUNCTION f32 exp2(f32 x) {
    return narrow_exp2(x);
}

FUNCTION f32 logarithm(f32 x, f64 log_of_2) {
    f32 y = (f32)(wide_log2(x) * log_of_2);
    return x == 0 ? -INFINITY : x < 0 ? __builtin_nanf("") : x < INFINITY ? y : x;
}

FUNCTION f32 log2(f32 x) {
    return logarithm(x, 1);
}

FUNCTION f32 log10(f32 x) {
    return logarithm(x, 0.30102999566398120);
}

FUNCTION f32 tan(f32 x) {
    return sin(x) / cos(x);
}

/* The angle is found in the first octant, by the Taylor series about 0 or about pi / 4. */
FUNCTION f32 angle_of(f64 y, f64 x) {
    const f64 pi = 3.1415926535897932;
    int is_steep = fabs(y) > fabs(x);
    f64 rise = is_steep ? fabs(x) : fabs(y), run = is_steep ? fabs(y) : fabs(x);
    rise = run == INFINITY ? (rise == INFINITY ? 1 : rise * 0) : rise;
    run = run == INFINITY || run == 0 ? 1 : run;
    int is_far = rise > 0.41421356 * run;
    f64 t = (is_far ? rise - run : rise) / (is_far ? rise + run : run);
    f64 angle = t * POLYNOMIAL(t * t, -1.0 / 19, 1.0 / 17, -1.0 / 15, 1.0 / 13, -1.0 / 11, 1.0 / 9,
                               -1.0 / 7, 1.0 / 5, -1.0 / 3, 1);
    angle = is_far ? pi / 4 + angle : angle;
    angle = is_steep ? pi / 2 - angle : angle;
    return (f32)copysign(bits_of(x) >> 63 ? pi - angle : angle, y);
}

FUNCTION f32 atan2(f32 y, f32 x) {
    return angle_of(y, x);
}

FUNCTION f32 atan(f32 x) {
    return angle_of(x, 1);
}

FUNCTION f32 asin(f32 x) {
    return angle_of(x, sqrt(1 - (f64)x * x));
}

FUNCTION f32 acos(f32 x) {
    return angle_of(sqrt(1 - (f64)x * x), x);
}

/* Near 0, where subtracting 1 would cancel, it is the Taylor series. */
FUNCTION f32 expm1(f32 x) {
    f32 series = POLYNOMIAL(x, 1.0f / 39916800, 1.0f / 3628800, 1.0f / 362880, 1.0f / 40320,
                            1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1);
    return fabs(x) < 1 ? x * series : exp(x) - 1;
}

/* exp(|x|) / 2, which is finite a little further out than exp(|x|). */
FUNCTION f32 half_exp(f32 x) {
    return narrow_exp2(fabs(x) * 1.4426950408889634 - 1);
}

FUNCTION f32 sinh(f32 x) {
    f32 half = half_exp(x);
    f32 series =
        POLYNOMIAL(x * x, 1.0f / 39916800, 1.0f / 362880, 1.0f / 5040, 1.0f / 120, 1.0f / 6, 1);
    return fabs(x) < 1 ? x * series : copysign(half - 0.25f / half, x);
}

FUNCTION f32 cosh(f32 x) {
    f32 half = half_exp(x);
    return half + 0.25f / half;
}

/* Both are log(|x| + a root), written as log1p so that nothing cancels. Far out the sum is 2 |x|,
 * which may overflow, so the 2 is taken out. */
FUNCTION f32 asinh(f32 x) {
    f64 a = fabs(x);
    f32 y = log1p((f32)(a > 0x1p30 ? a : a + a * a / (1 + sqrt(1 + a * a))));
    return copysign(a > 0x1p30 ? y + 0.693147181f : y, x);
}

FUNCTION f32 acosh(f32 x) {
    f64 t = (f64)x - 1;
    f32 y = log1p((f32)(t > 0x1p30 ? t : t + sqrt(t * (t + 2))));
    return t < 0 ? __builtin_nanf("") : t > 0x1p30 ? y + 0.693147181f : y;
}

FUNCTION f32 atanh(f32 x) {
    f64 a = fabs(x);
    return a > 1 ? __builtin_nanf("") : copysign(log1p((f32)(2 * a / (1 - a))) / 2, x);
}

/* With t = 2 / (2 + |x|), the polynomial is a fit to log2(erfc(|x|) exp(x^2) / t). */
FUNCTION f32 erfc(f32 x) {
    f64 a = fabs(x) > 11 ? 11 : fabs(x), t = 2 / (2 + a);
    f64 power =
        POLYNOMIAL(t, 0.27646672603, -2.03770993654, 6.5134779069, -11.6739620962, 12.6776454567,
                   -8.59361552876, 4.01159939259, -1.61658053343, 0.215206304491, 0.063710187996,
                   0.54720461448, 1.4422939675, -1.82573646077);
    f32 tail = (f32)(t * narrow_exp2(power - a * a * 1.4426950408889634));
    return x < 0 ? 2 - tail : tail;
}

/* libm has none. With r = sqrt(4 - log(1 - x^2)), the polynomial is a fit to erfinv(x) / (x r) that
 * has five digits. Each step of Newton's method doubles them. */
#define ERFINV(T, steps)                                                                         \
    FUNCTION T erfinv(T x) {                                                                     \
        T a = fabs(x), r = sqrt(4 - log((1 - a) * (1 + a)));                                     \
        T y = a * r *                                                                            \
              (T)POLYNOMIAL(4 / (f64)r - 1, -1.05687280933, 4.14700300209, -5.14081072872,       \
                            0.372899620294, 3.42441610441, -1.00117999691, -1.30772074721,       \
                            0.139139877683, 0.382702121273, 0.166907452475, 0.0271603002504,     \
                            -0.0221836061045, -0.175084079099, -0.338096033844, 0.824831705084); \
        UNROLL for (int i = 0; i < steps; i++) y -=                                              \
            (a < (T)0.5 ? erf(y) - a : 1 - a - erfc(y)) * exp(y * y) * (T)0.88622692545275801;   \
        return copysign(a == 1 ? (T)INFINITY : y, x);                                            \
    }

ERFINV(f32, 1)
ERFINV(f64, 2)
