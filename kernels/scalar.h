/* Functions on single elements that are the same on every device. */

/* ---- Floats narrower than f32 ------------------------------------------------------------- */

/* `overflow` is the code that too large a value becomes: infinity, or NaN if there is none. */
FUNCTION u32 narrow(f32 x, int bits, int fraction, int min_exponent, u32 overflow, u32 nan) {
    u32 magnitude = bits_of(x) & 0x7fffffff;
    int dropped = 23 - fraction;
    u32 rebiased = magnitude - ((u32)(126 + min_exponent) << 23);
    u32 normal = (rebiased + (1u << (dropped - 1)) - 1 + (rebiased >> dropped & 1)) >> dropped;

    /* Adding a number whose last place is the smallest subnormal makes the hardware round. */
    u32 magic = (u32)(127 + min_exponent + dropped) << 23;
    u32 subnormal = bits_of(f32_from_bits(magnitude) + f32_from_bits(magic)) - magic;

    u32 code = magnitude < (u32)(127 + min_exponent) << 23 ? subnormal : normal;
    code = x != x ? nan : code < overflow ? code : overflow;
    return code | bits_of(x) >> 31 << (bits - 1);
}

FUNCTION f32 widen(u32 x, int bits, int fraction, int min_exponent, u32 overflow, u32 nan) {
    u32 code = x & ((1u << (bits - 1)) - 1);
    u32 normal = (code << (23 - fraction)) + ((u32)(126 + min_exponent) << 23);
    f32 last_place = f32_from_bits((u32)(127 + min_exponent - fraction) << 23);
    u32 magnitude = code >> fraction ? normal : bits_of((f32)(i32)code * last_place);
    if (code >= overflow)
        magnitude = code == overflow && code != nan ? 0x7f800000 : 0x7fc00000;
    return f32_from_bits(magnitude | x >> (bits - 1) << 31);
}

#define NARROW_FLOAT(T, ...)               \
    FUNCTION T T##_from_f32(f32 x) {       \
        return (T)narrow(x, __VA_ARGS__);  \
    }                                      \
    FUNCTION f32 f32_from_##T(T x) {       \
        return widen((u32)x, __VA_ARGS__); \
    }

NARROW_FLOAT(f8e4m3, 8, 3, -6, 0x7f, 0x7f)
NARROW_FLOAT(f8e5m2, 8, 2, -14, 0x7c, 0x7f)
#ifndef NATIVE_F16
NARROW_FLOAT(f16, 16, 10, -14, 0x7c00, 0x7e00)
#endif

#ifndef NATIVE_BF16
FUNCTION bf16 bf16_from_f32(f32 x) {
    u32 bits = bits_of(x);
    return (bf16)((x != x ? 0x7fc00000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
#endif

/* Rounds without a test for NaN, for a value that was computed from bf16 ones. A NaN is then one of
 * theirs or the processor's default, whose lower 16 bits are 0, so rounding leaves it unchanged. */
FUNCTION bf16 bf16_from_f32_unchecked(f32 x) {
#ifdef NANS_NEED_CHECK
    return bf16_from_f32(x);
#else
    return (bf16)(((bits_of(x) | (bits_of(x) >> 16 & 1)) + 0x7fff) >> 16);
#endif
}

FUNCTION f32 f32_from_bf16(bf16 x) {
    return f32_from_bits((u32)x << 16);
}

/* ---- Floats ------------------------------------------------------------------------------- */

/* Conversions to integers saturate, and take NaN to 0. Division rounds down, and the remainder
 * has the divisor's sign, as in Python. */
#define REAL_FUNCTIONS(T)                                                                  \
    FUNCTION i64 i64_from_##T(T x) {                                                       \
        const i64 highest = 0x7fffffffffffffff;                                            \
        return x != x ? 0 : x >= (T)0x1p63 ? highest : x < -(T)0x1p63 ? ~highest : (i64)x; \
    }                                                                                      \
    FUNCTION u64 u64_from_##T(T x) {                                                       \
        return x >= (T)0x1p64 ? ~(u64)0 : x > 0 ? (u64)x : 0;                              \
    }                                                                                      \
    FUNCTION T real_mod(T a, T b) {                                                        \
        T rest = fmod(a, b);                                                               \
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;                       \
    }                                                                                      \
    FUNCTION T real_floor_div(T a, T b) {                                                  \
        T rest = fmod(a, b);                                                               \
        T quotient = (a - rest) / b - (T)(rest != 0 && (rest < 0) != (b < 0));             \
        T whole = floor(quotient);                                                         \
        if (b == 0 || quotient == 0)                                                       \
            return b == 0 ? a / b : copysign((T)0, a / b);                                 \
        return quotient - whole > (T)0.5 ? whole + 1 : whole;                              \
    }

REAL_FUNCTIONS(f32)
REAL_FUNCTIONS(f64)

/* The denominator of a sigmoid. */
#ifndef NATIVE_ONE_PLUS_EXP
FUNCTION f32 one_plus_exp(f32 x) {
    return 1 + exp(x);
}
#endif

FUNCTION f64 one_plus_exp(f64 x) {
    return 1 + exp(x);
}

/* graph/random.h defines the stream. */
FUNCTION u64 random_bits(u64 key, i64 position) {
    u64 bits = key + ((u64)position + 1) * 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

FUNCTION f32 random_uniform_f32(u64 key, i64 position) {
    return (f32)(i32)(random_bits(key, position) >> 40) * 0x1p-24f;
}

FUNCTION f64 random_uniform_f64(u64 key, i64 position) {
    return (f64)(i64)(random_bits(key, position) >> 11) * 0x1p-53;
}

FUNCTION f32 random_normal(u64 key, i64 position) {
    u64 bits = random_bits(key, position);
    f32 radius = (f32)((i32)(bits >> 40) + 1) * 0x1p-24f;
    f32 turn = (f32)(i32)(bits & 0xffffff) * 0x1p-24f;
    return sqrt(-2 * log(radius)) * cos_of_turn(turn);
}

/* ---- Integers ----------------------------------------------------------------------------- */

/* A macro, so that it keeps to 32 bits where the kernel's indices do. */
#define IS_INSIDE(index, extent) ((index) >= 0 && (index) < (extent))

FUNCTION i64 check_index(i64 index, i64 extent, int from_end, Fault *fault, u64 site) {
    i64 wrapped = from_end && index < 0 ? index + extent : index;
    if (IS_INSIDE(wrapped, extent))
        return wrapped;
    report_fault(fault, site, index, extent);
    return 0;
}

#ifdef DEVICE_ASSERTS
#define check_divisor(x, fault, site) ((x) == 0 ? 1 : (x))
#else
#define check_divisor check_nonzero
#endif

/* Dividing the lowest value by -1 wraps, where C would trap. A negative power is the integer
 * part of its reciprocal. */
#define INTEGER_FUNCTIONS(T, U)                                       \
    FUNCTION T check_nonzero(T x, Fault *fault, u64 site) {           \
        if (x == 0)                                                   \
            report_fault(fault, site, 0, 0);                          \
        return x == 0 ? 1 : x;                                        \
    }                                                                 \
    FUNCTION T integer_floor_div(T a, T b) {                          \
        if (b < 0 && b == (T) - 1)                                    \
            return (T)(0 - (U)a);                                     \
        return a / b - (T)(a % b != 0 && (a < 0) != (b < 0));         \
    }                                                                 \
    FUNCTION T integer_mod(T a, T b) {                                \
        return (T)((U)a - (U)integer_floor_div(a, b) * (U)b);         \
    }                                                                 \
    FUNCTION T integer_fmod(T a, T b) {                               \
        return b < 0 && b == (T) - 1 ? 0 : a % b;                     \
    }                                                                 \
    FUNCTION T integer_pow(T base, T exponent) {                      \
        if (exponent < 0 && base != 1 && base != (T) - 1)             \
            return 0;                                                 \
        U result = 1, square = (U)base;                               \
        for (U rest = (U)exponent; rest; rest /= 2, square *= square) \
            result *= rest % 2 ? square : 1;                          \
        return (T)result;                                             \
    }

INTEGER_FUNCTIONS(i32, u32)
INTEGER_FUNCTIONS(u32, u32)
INTEGER_FUNCTIONS(i64, u64)
INTEGER_FUNCTIONS(u64, u64)

/* ---- Top-k -------------------------------------------------------------------------------- */

/* Puts the indices of a row's k largest elements in `best`, largest first. NaN counts as the
 * largest, and ties go to the lower index. While the row is read, `best` is a heap with the worst
 * on top. It is volatile because NVRTC 13.0 otherwise moves a load of the top above the store to
 * it. */
#define TOP_K_FUNCTIONS(T)                                                                      \
    FUNCTION int ranks_below(const T *row, i64 i, i64 j) {                                      \
        T a = row[i], b = row[j];                                                               \
        return a < b || (a == a && b != b) || (i > j && !(a > b) && (a == a || b != b));        \
    }                                                                                           \
    FUNCTION void sift_down(const T *row, volatile i64 *heap, i64 count, i64 hole, i64 place) { \
        for (i64 child; (child = 2 * hole + 1) < count; hole = child) {                         \
            child += child + 1 < count && ranks_below(row, heap[child + 1], heap[child]);       \
            if (!ranks_below(row, heap[child], place))                                          \
                break;                                                                          \
            heap[hole] = heap[child];                                                           \
        }                                                                                       \
        heap[hole] = place;                                                                     \
    }                                                                                           \
    FUNCTION void rank_row(const T *row, i64 length, volatile i64 *best, i64 k) {               \
        for (i64 i = k - 1; i >= 0; i--)                                                        \
            sift_down(row, best, k, i, i);                                                      \
        for (i64 i = k; i < length; i++)                                                        \
            if (ranks_below(row, best[0], i))                                                   \
                sift_down(row, best, k, 0, i);                                                  \
        for (i64 last = k - 1; last > 0; last--) {                                              \
            i64 worst = best[0];                                                                \
            sift_down(row, best, last, 0, best[last]);                                          \
            best[last] = worst;                                                                 \
        }                                                                                       \
    }

TOP_K_FUNCTIONS(f32)
TOP_K_FUNCTIONS(f64)
TOP_K_FUNCTIONS(i32)
TOP_K_FUNCTIONS(u32)
TOP_K_FUNCTIONS(i64)
TOP_K_FUNCTIONS(u64)
