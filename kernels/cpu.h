/* The prelude of generated CPU kernels. It is all branch-free C, so that clang can vectorise the
 * loops that it is inlined into. */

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
        __builtin_prefetch((const char *)first + offset, 0, 3);
}

/* Prefetches only into L2, for lines that would evict each other from L1. */
FUNCTION void prefetch_outer(const void *first, Index bytes) {
    for (Index offset = 0; offset < bytes; offset += 64)
        __builtin_prefetch((const char *)first + offset, 0, 2);
}

/* How many elements of this width there are between the start of a cache line and `address`. It
 * matters only to a tile that streams. */
FUNCTION Index past_line(Tile tile, const void *address, int width) {
    return tile.streams ? (Index)((u64)address % 64 / width) : 0;
}

/* Copies with non-temporal stores, which saves reading each line only to overwrite it. */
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
    if (done < bytes) {
        /* Part of a line must be read, and the next run as long as this will end in one too. */
        prefetch_outer((char *)to + 2 * bytes, 1);
        __builtin_memcpy((char *)to + done, (const char *)from + done, bytes - done);
    }
}

/* Non-temporal stores need a fence before the unlock that publishes them to other threads. */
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

/* ---- Loops -------------------------------------------------------------------------------- */

#define PRAGMA(words) _Pragma(#words)
#define LOOP(hints) PRAGMA(clang loop hints)
#define UNROLL LOOP(unroll(full))

/* The pragmas of hot loops: see codegen/emit/cpu_loop.c. AVX2 has too few registers for 64
 * lanes. */
#define VECTORISE_BY(lanes) LOOP(vectorize_width(lanes) interleave_count(1) unroll(disable))
#define VECTORISE VECTORISE_BY(32)
#define VECTORISE_UNROLLED LOOP(vectorize_width(16) interleave_count(1))
#ifdef __AVX512BW__
#define VECTORISE_WIDELY VECTORISE_BY(64)
#else
#define VECTORISE_WIDELY VECTORISE
#endif

FUNCTION Index smaller(Index a, Index b) {
    return a < b ? a : b;
}

/* Where the tail takes over from the main loop. A segment that is too short for a tail stays in the
 * main loop. */
FUNCTION Index end_of_vectors(Index first, Index end, Index lanes, Index tail_lanes) {
    return end - first < tail_lanes ? end : first + ((end - first) & -lanes);
}

/* A block absorbs the next one if that is the last, and too short for vectors. */
FUNCTION Index end_of_block(Index wanted, Index end) {
    return wanted + 32 > end ? end : wanted;
}

/* Each until_ function says how far its first argument can rise before something changes. */
#define NEVER (~(u64)0)

/* The end of a segment that covers at most that `distance`, at `slope` for each column. */
FUNCTION Index cut(Index first, Index end, u64 distance, u64 slope) {
    u64 columns = (distance - 1) / slope + 1;
    return columns < (u64)(end - first) ? first + (Index)columns : end;
}

/* Until `index` enters or leaves [0, extent). */
FUNCTION u64 until_edge(Index index, Index extent) {
    return index < 0 ? -index : index < extent ? extent - index : NEVER;
}

/* Until its quotient by `period` changes. */
FUNCTION u64 until_carry(Index index, Index period) {
    period = period > 0 ? period : 1;
    return index < 0 ? 1 - index % period : period - index % period;
}

/* Until `a` changes between below, equal to and above `b`, or wraps at the top. */
FUNCTION u64 until_order_changes(i64 a, i64 b) {
    return a < b ? (u64)b - (u64)a : a == b ? 1 : ((u64)1 << 63) - (u64)a;
}

/* What a guarded load reads where its guard is false. It covers the longest segment of the widest
 * elements, at the longest stride in either direction. It is not const, so that it takes no space
 * in the file. */
__attribute__((visibility("hidden"))) u64 zeros[2][8192 * 4];
#define ZEROS ((const void *)zeros[1])

/* ---- Transposition ------------------------------------------------------------------------ */

#define AHEAD 32 /* columns: more would push each other out of the cache, at a stride of 2^n */

/* to[row][column] = from[column][row], in blocks that are 16 bytes high and 32 wide. Vector i
 * starts with the block's columns i and i + n, a half each. A round interleaves each vector i with
 * vector i + n / 2, within halves, and after log2(n) rounds vector i is row i. A last block that
 * would not fit overlaps the one before it. */
#define TRANSPOSE(bits, n, ZIP)                                                                    \
    static __attribute__((noinline)) void transpose_##bits(void *target, Index to_stride,          \
                                                           const void *source, Index from_stride,  \
                                                           Index rows, Index columns) {            \
        typedef u##bits Vector __attribute__((vector_size(32)));                                   \
        typedef u64 Half __attribute__((vector_size(16), aligned(1), may_alias));                  \
        u##bits *to = target;                                                                      \
        const u##bits *from = source;                                                              \
        if (rows < n || columns < 2 * n) {                                                         \
            for (Index row = 0; row < rows; row++)                                                 \
                LOOP(vectorize(disable))                                                           \
            for (Index column = 0; column < columns; column++)                                     \
                __builtin_memcpy(&to[row * to_stride + column], &from[column * from_stride + row], \
                                 bits / 8);                                                        \
            return;                                                                                \
        }                                                                                          \
        for (Index column = 0; column < columns; column += 2 * n) {                                \
            for (Index ahead = column + AHEAD; ahead < column + AHEAD + 2 * n; ahead++)            \
                prefetch_outer(&from[ahead * from_stride], (rows + n) * (bits / 8));               \
            for (Index row = 0; row < rows; row += n) {                                            \
                Index left = smaller(column, columns - 2 * n), top = smaller(row, rows - n);       \
                Vector v[n], w[n];                                                                 \
                UNROLL for (int i = 0; i < n; i++) v[i] = (Vector)__builtin_shufflevector(         \
                    *(const Half *)&from[(left + i) * from_stride + top],                          \
                    *(const Half *)&from[(left + i + n) * from_stride + top], 0, 1, 2, 3);         \
                UNROLL for (int round = 1; round < n; round *= 2) {                                \
                    UNROLL for (int i = 0; i < n / 2; i++) {                                       \
                        w[2 * i] = __builtin_shufflevector(v[i], v[i + n / 2], ZIP(0, 2 * n),      \
                                                           ZIP(n, 2 * n));                         \
                        w[2 * i + 1] = __builtin_shufflevector(                                    \
                            v[i], v[i + n / 2], ZIP(n / 2, 2 * n), ZIP(n + n / 2, 2 * n));         \
                    }                                                                              \
                    UNROLL for (int i = 0; i < n; i++) v[i] = w[i];                                \
                }                                                                                  \
                UNROLL for (int i = 0; i < n; i++)                                                 \
                    __builtin_memcpy(&to[(top + i) * to_stride + left], &v[i], sizeof(Vector));    \
            }                                                                                      \
        }                                                                                          \
    }

/* So many lanes from `first` on, each followed by its like in the other vector. */
#define ZIP_1(first, other) first, first + other
#define ZIP_2(first, other) ZIP_1(first, other), ZIP_1(first + 1, other)
#define ZIP_4(first, other) ZIP_2(first, other), ZIP_2(first + 2, other)
#define ZIP_8(first, other) ZIP_4(first, other), ZIP_4(first + 4, other)

TRANSPOSE(8, 16, ZIP_8)
TRANSPOSE(16, 8, ZIP_4)
TRANSPOSE(32, 4, ZIP_2)
TRANSPOSE(64, 2, ZIP_1)

/* ---- Bits and reductions ------------------------------------------------------------------ */

/* Keys are ordered as their floats are, with NaN above all. Flipping a negative number's magnitude
 * leaves NaNs at both ends, and taking away their count wraps the lower ones round to the top. */
#define REAL_BITS(T, Signed, Unsigned, highest, nans)                                           \
    FUNCTION Unsigned bits_of(T x) {                                                            \
        return __builtin_bit_cast(Unsigned, x);                                                 \
    }                                                                                           \
    FUNCTION T T##_from_bits(Unsigned bits) {                                                   \
        return __builtin_bit_cast(T, bits);                                                     \
    }                                                                                           \
    FUNCTION Signed order_key(T x) {                                                            \
        Signed bits = (Signed)bits_of(x);                                                       \
        return (Signed)((Unsigned)(bits ^ (bits >> (8 * sizeof x - 1) & highest)) - nans);      \
    }                                                                                           \
    FUNCTION T from_order_key(Signed key) {                                                     \
        key = (Signed)((Unsigned)key + nans);                                                   \
        T x = T##_from_bits(key < 0 ? key ^ highest : key);                                     \
        return x != x ? (T)__builtin_nanf("") : x;                                              \
    }                                                                                           \
    FUNCTION Signed larger(Signed a, Signed b) {                                                \
        return a > b ? a : b;                                                                   \
    }                                                                                           \
    FUNCTION void add_to_totals(f64 *totals, T *sums, Index count, int is_first, int is_last) { \
        VECTORISE_BY(4) for (Index i = 0; i < count; i++) {                                     \
            totals[i] = (is_first ? 0 : totals[i]) + sums[i];                                   \
            sums[i] = is_last ? (T)totals[i] : 0;                                               \
        }                                                                                       \
    }                                                                                           \
    FUNCTION T add_in_any_order(T sum, T x) {                                                   \
        _Pragma("clang fp reassociate(on)") return sum + x;                                     \
    }

REAL_BITS(f32, i32, u32, 0x7fffffff, 0x7fffff)
REAL_BITS(f64, i64, u64, 0x7fffffffffffffff, 0xfffffffffffff)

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
BOTH(BINARY, fmod) BOTH(BINARY, copysign)
UNARY(f64, exp, __builtin_exp) UNARY(f64, log, __builtin_log)
UNARY(f64, tanh, __builtin_tanh) UNARY(f64, erf, __builtin_erf)
UNARY(f64, sin, __builtin_sin) UNARY(f64, cos, __builtin_cos)
UNARY(f64, log1p, __builtin_log1p) BINARY(f64, pow, __builtin_pow)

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
