/* What kernels are built from on the CPU. It is all plain C without branches, so that clang can
 * vectorise the loops that it is inlined into. */

#define FUNCTION static inline __attribute__((always_inline, overloadable))
#define INFINITY __builtin_inff()

typedef i64 Index;

typedef union {
    void *pointer;
    i64 number;
} Argument;

/* The share of a kernel's work that one call does. */
typedef struct {
    Index first_row, end_row, first_column, end_column;
    char *scratch;
    _Bool streams;
} Tile;

/* Rows of scratch lie one after another; `offset` counts the earlier ones' bytes per column. */
FUNCTION void *scratch_row(const Tile *tile, int offset) {
    return tile->scratch + offset * ((tile->end_column + 63) / 64 * 64);
}

FUNCTION void prefetch(const void *first, Index bytes) {
    for (Index offset = 0; offset < bytes; offset += 64)
        __builtin_prefetch((const char *)first + offset, 0, 2);
}

/* How many elements of this width lie between the start of a cache line and `address`. */
FUNCTION Index past_line(const void *address, int width) {
    return (Index)((u64)address % 64 / width);
}

/* Copies past the cache, which saves reading each line only to overwrite it. */
FUNCTION void stream(void *to, const void *from, Index bytes) {
    typedef i32 Line __attribute__((vector_size(64)));
    Index done = (Index)(-(u64)to % 64);
    if (done)
        __builtin_memcpy(to, from, done < bytes ? done : bytes);
    for (; done + 64 <= bytes; done += 64) {
        Line line;
        __builtin_memcpy(&line, (const char *)from + done, 64);
        __builtin_nontemporal_store(line, (Line *)((char *)to + done));
    }
    if (done < bytes)
        __builtin_memcpy((char *)to + done, (const char *)from + done, bytes - done);
}

/* Such stores are not ordered with the unlocking that tells other threads of them. */
FUNCTION void finish_streams(const Tile *tile) {
    if (tile->streams)
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

FUNCTION void report_fault(Fault *fault, u64 site, i64 index, i64 extent) {
    if (__sync_bool_compare_and_swap(&fault->site, 0, site)) {
        fault->index = index;
        fault->extent = extent;
    }
}

/* ---- Bits and reductions ------------------------------------------------------------------ */

/* Keys are ordered as their floats are, with NaN above all. */
#define REAL_BITS(T, Signed, Unsigned, highest, nan)            \
    FUNCTION Unsigned bits_of(T x) {                            \
        return __builtin_bit_cast(Unsigned, x);                 \
    }                                                           \
    FUNCTION T T##_from_bits(Unsigned bits) {                   \
        return __builtin_bit_cast(T, bits);                     \
    }                                                           \
    FUNCTION Signed order_key(T x) {                            \
        Signed bits = (Signed)bits_of(x);                       \
        return x != x ? nan : bits < 0 ? bits ^ highest : bits; \
    }                                                           \
    FUNCTION T from_order_key(Signed key) {                     \
        return T##_from_bits(key < 0 ? key ^ highest : key);    \
    }                                                           \
    FUNCTION Signed larger(Signed a, Signed b) {                \
        return a > b ? a : b;                                   \
    }                                                           \
    FUNCTION T add_in_any_order(T sum, T x) {                   \
        _Pragma("clang fp reassociate(on)") return sum + x;     \
    }

REAL_BITS(f32, i32, u32, 0x7fffffff, 0x7fc00000)
REAL_BITS(f64, i64, u64, 0x7fffffffffffffff, 0x7ff8000000000000)

#if defined(__F16C__) || defined(__aarch64__)
#define NATIVE_F16
FUNCTION f16 f16_from_f32(f32 x) {
    return __builtin_bit_cast(f16, (_Float16)x);
}

FUNCTION f32 f32_from_f16(f16 x) {
    return (f32) __builtin_bit_cast(_Float16, x);
}
#endif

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
BOTH(UNARY, fabs) BOTH(UNARY, floor) BOTH(UNARY, rint) BOTH(UNARY, sqrt)
BOTH(UNARY, sin) BOTH(UNARY, cos) BOTH(UNARY, log1p)
BOTH(BINARY, pow) BOTH(BINARY, fmod) BOTH(BINARY, copysign)
UNARY(f64, exp, __builtin_exp) UNARY(f64, log, __builtin_log)
UNARY(f64, tanh, __builtin_tanh) UNARY(f64, erf, __builtin_erf)

/* ---- Maths that models lean on, in f32: minimax polynomials, good to 2 ulp ---------------- */

FUNCTION f32 multiply_add(f32 a, f32 b, f32 c) {
#pragma clang fp contract(on)
    return a * b + c;
}
// clang-format on

FUNCTION f32 horner(f32 x, const f32 *coefficients, int count) {
    f32 sum = coefficients[0];
#pragma clang loop unroll(full)
    for (int i = 1; i < count; i++)
        sum = multiply_add(sum, x, coefficients[i]);
    return sum;
}

/* From the highest power down. */
#define POLYNOMIAL(x, ...) \
    horner(x, (const f32[]){__VA_ARGS__}, sizeof((f32[]){__VA_ARGS__}) / sizeof(f32))

/* ln 2 in two parts. The first is short enough that its multiples are exact. */
#define LN2_HIGH 0.693359375f
#define LN2_LOW (-2.12194440e-4f)

/* exp(x) = 2^n exp(r), where x = n ln 2 + r. */
FUNCTION f32 exp(f32 x) {
    /* Masked scores are kept from underflowing, which some processors do very slowly. */
    int vanishes = x < -104;
    x = vanishes ? 0 : x > 89 ? 89 : x;

    /* Adding this leaves n in the low bits, with the biases of two exponents. */
    const f32 rounder = 0x1.8p23f + 254;
    f32 shifted = multiply_add(x, 1.44269504f, rounder);
    f32 n = shifted - rounder;
    f32 r = multiply_add(n, -LN2_LOW, multiply_add(n, -LN2_HIGH, x));
    f32 tail =
        POLYNOMIAL(r, 0.00138146023f, 0.00836871564f, 0.041668389f, 0.166665211f, 0.49999994f);

    /* In two factors, since 2^n itself may be out of range where the result is not. */
    u32 half = bits_of(shifted) << 22 & 0x7f800000, rest = (bits_of(shifted) << 23) - half;
    f32 y = multiply_add(multiply_add(r * r, tail, r), f32_from_bits(half), f32_from_bits(half));
    return vanishes ? 0 : y * f32_from_bits(rest);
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
    f32 further = 1 - 2 / (exp(a > 10 ? 20 : 2 * a) + 1);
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
    const f32 rounder = 0x1.8p23f;
    f32 shifted = power + rounder;
    f32 fraction = POLYNOMIAL(power - (shifted - rounder), 0.00132647424f, 0.00967152224f,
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
