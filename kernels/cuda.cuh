/* The prelude of generated CUDA kernels. The maths functions are CUDA's own. */

#define FUNCTION static __device__ __forceinline__
#define INFINITY __int_as_float(0x7f800000)

FUNCTION u32 bits_of(f32 x) {
    return __float_as_uint(x);
}

FUNCTION u64 bits_of(f64 x) {
    return (u64)__double_as_longlong(x);
}

FUNCTION f32 f32_from_bits(u32 bits) {
    return __uint_as_float(bits);
}

FUNCTION f64 f64_from_bits(u64 bits) {
    return __longlong_as_double((i64)bits);
}

#define NATIVE_F16
FUNCTION f16 f16_from_f32(f32 x) {
    f16 half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
}

FUNCTION f32 f32_from_f16(f16 half) {
    f32 x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
    return x;
}

#if __CUDA_ARCH__ >= 800
#define NATIVE_BF16
/* Converted as the upper half of a pair, the result is also its own value as an f32, so rounding
 * an edge inside a kernel takes one instruction. */
FUNCTION bf16 bf16_from_f32(f32 x) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(x), "f"(0.0f));
    __builtin_assume((pair & 0xffff) == 0);
    return (bf16)(pair >> 16);
}
#endif
#define NANS_NEED_CHECK /* a GPU's own NaN has every bit set */

template <typename T> FUNCTION T normal_cdf(T x) {
    return (1 + erf(x * (T)0.70710678118654752)) / 2;
}

/* cos(2 pi turn), without the large-angle code that gives cosf a stack frame. */
FUNCTION f32 cos_of_turn(f32 turn) {
    return cospif(2 * turn);
}

FUNCTION void report_fault(Fault *fault, u64 site, i64 index, i64 extent) {
#ifdef DEVICE_ASSERTS
    assert(!"dtypec: an index is out of range, or an assertion is false");
#else
    if (atomicCAS(&fault->site, (u64)0, site) == 0) {
        fault->index = index;
        fault->extent = extent;
    }
#endif
}

/* For reductions, which keep a NaN but not its bits. */
#if __CUDA_ARCH__ >= 800
FUNCTION f32 maximum_or_nan(f32 a, f32 b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

FUNCTION f32 minimum_or_nan(f32 a, f32 b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
#else
FUNCTION f32 maximum_or_nan(f32 a, f32 b) {
    return a > b || a != a ? a : b;
}

FUNCTION f32 minimum_or_nan(f32 a, f32 b) {
    return a < b || a != a ? a : b;
}
#endif

/* ---- Activations from a 16-bit float to the same ------------------------------------------ */

/* Each is within one unit of the exact result for all 65,536 inputs, and equal to it for all but a
 * few. The hardware's exp2 and reciprocal are within 2 and 1 units of an f32's last place.
 * `digits` are those of the dtype's significand. */

/* x / (1 + 2^-t). The power is taken in two halves, so that neither overflows or is subnormal. */
FUNCTION f32 times_logistic(f32 x, f32 t) {
    f32 root, share;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(-0.5f * fabs(t)));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(share) : "f"(fma(root, root, 1.0f)));
    return t < 0 ? x * share * root * root : x * share;
}

/* For a softmax. */
template <int digits> FUNCTION f32 fast_exp(f32 x) {
    f32 root;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(x * 0.721347520f));
    return root * root;
}

template <int digits> FUNCTION f32 fast_sigmoid(f32 x) {
    return times_logistic(1, x * 1.44269504f);
}

template <int digits> FUNCTION f32 fast_silu(f32 x) {
    return times_logistic(x, x * 1.44269504f);
}

template <int digits> FUNCTION f32 fast_gelu_tanh(f32 x) {
    return times_logistic(x, x * fma(x * x, 0.102943240f, 2.30220819f));
}

/* The polynomials are fits to log2 of the normal distribution's tail, as far out as the dtype can
 * tell it from 0, and closest where it has most inputs. Further out they keep falling. */
template <int digits> FUNCTION f32 fast_gelu(f32 x) {
    const f32 for_f16[] = {-4.45596442e-7f, 7.41367421e-6f,  -1.51398017e-5f, -6.04638946e-4f,
                           7.75495544e-3f,  -5.30327149e-2f, -0.459015429f,   -1.15112793f};
    const f32 for_bf16[] = {-4.28680536e-10f, 2.3192591e-8f,   -4.6507401e-7f, 3.24455027e-6f,
                            2.74489576e-5f,   -7.87010649e-4f, 8.14586319e-3f, -5.34523241e-2f,
                            -0.458813906f,    -1.15115869f};
    const f32 *coefficients = digits > 8 ? for_f16 : for_bf16;
    const f32 scale = digits > 8 ? 1 : 0.5f; /* a bf16's tail may be subnormal, but not its root */
    f32 power = scale * coefficients[0], tail;
#pragma unroll
    for (int i = 1; i < (digits > 8 ? 8 : 10); i++)
        power = fma(power, fabs(x), scale * coefficients[i]);
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(tail) : "f"(fma(power, fabs(x), -scale)));
    tail *= digits > 8 ? 1 : tail;
    return x * (x < 0 ? tail : 1 - tail);
}

/* ---- Indices ------------------------------------------------------------------------------ */

/* The index type of a kernel whose run-time sizes may overflow 32 bits. If they ever do, it is
 * compiled again with i64. */
#define LAUNCH_INDEX i32

/* Where `n` is negative, a guard keeps the result from being used. */
template <typename T, typename Divisor> FUNCTION T quotient_of(T n, Divisor d) {
    return sizeof(T) == 4 ? (T)((u32)n / d) : (T)((u64)n / d);
}

template <typename T, typename Divisor> FUNCTION T remainder_of(T n, Divisor d) {
    return sizeof(T) == 4 ? (T)((u32)n % d) : (T)((u64)n % d);
}

/* By a run-time size, whose `inverse` is 2^63 / d + 1. The product is n / d too large by less than
 * n / 2^63: too little to matter for 32 bits, and at most one too many for 64. */
template <typename T> FUNCTION T quotient_of(T n, T d, u64 inverse) {
    if (sizeof(T) == 4)
        return (T)__umul64hi(2 * (u32)n, inverse);
    const u64 estimate = __umul64hi(2 * (u64)n, inverse);
    return (T)(estimate - (estimate * d > (u64)n));
}

template <typename T> FUNCTION T remainder_of(T n, T d, u64 inverse) {
    return (T)((u64)n - (u64)quotient_of(n, d, inverse) * d);
}

/* Forces `x` into a register. The compiler would otherwise recompute it in each branch that uses
 * it. */
FUNCTION int computed_once(int x) {
    asm volatile("" : "+r"(x));
    return x;
}

/* A row as `head` elements up to the start of a sector, then whole `vectors`, and then a tail. The
 * head and the tail are its `ends`, of which there are fewer than 32. */
template <int width, typename T> struct Peeled {
    T head, vectors, ends;
    __device__ T end_column(T end) const {
        return end < head ? end : end + vectors * width;
    }
};

/* `start` is where the row is in its tensor. The tail has at least `spare` elements. */
template <int width, int spare, typename T> FUNCTION Peeled<width, T> peel(T start, T columns) {
    const T head = -start & 15, vectors = quotient_of<T>(max(columns - head - spare, (T)0), width);
    return {head, vectors, columns - vectors * width};
}

/* The padded index in shared memory of a tile's element `i`. One word is skipped after every 128
 * bytes and two more after every 4,096, so that a warp has no bank conflicts in either
 * direction. */
template <typename T> FUNCTION constexpr u32 banked(u32 i) {
    const u32 word = sizeof(T) < 4 ? 4 / sizeof(T) : 1, line = 128 / sizeof(T);
    return i + i / line * word + i / (32 * line) * 2 * word;
}

/* The parameter of a multi-tensor launch. It must match codegen/emit/multi_tensor.h. */
template <typename Row> struct TensorTable {
    i64 rows, chunk;
    Row at[510 * 8 / sizeof(Row)];
};

/* The last row that starts at or before this block. */
template <typename Row> FUNCTION int row_of_block(const TensorTable<Row> &table) {
    int low = 0, high = (int)table.rows - 1;
    while (low < high) {
        const int middle = (low + high + 1) / 2;
        if (table.at[middle].first_block <= blockIdx.x)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* ---- Vectors ------------------------------------------------------------------------------ */

template <typename T, int N> struct Vector {
    T at[N];
};

/* The widest access, up to 16 bytes, for a vector of this many bytes. */
template <int bytes> struct Access {
    typedef uint4 Word;
};
template <> struct Access<8> {
    typedef uint2 Word;
};
template <> struct Access<4> {
    typedef u32 Word;
};
template <> struct Access<2> {
    typedef u16 Word;
};

/* What the kernel does not write comes through the read-only cache. */
template <typename Word, typename T> FUNCTION Word load_word(const T *address, int i) {
    return __ldg((const Word *)address + i);
}

template <typename Word, typename T> FUNCTION Word load_word(T *address, int i) {
    return ((const Word *)address)[i];
}

template <typename T> struct Plain {
    typedef T Type;
};
template <typename T> struct Plain<const T> : Plain<T> {};

template <int N, typename T> FUNCTION Vector<typename Plain<T>::Type, N> load(T *address) {
    Vector<typename Plain<T>::Type, N> vector;
    typedef typename Access<sizeof vector>::Word Word;
    Word words[sizeof vector / sizeof(Word)];
#pragma unroll
    for (int i = 0; i < sizeof words / sizeof(Word); i++)
        words[i] = load_word<Word>(address, i);
    memcpy(&vector, words, sizeof words);
    return vector;
}

template <int N, typename T> FUNCTION void store(T *address, Vector<T, N> vector) {
    typedef typename Access<N * sizeof(T)>::Word Word;
    Word words[N * sizeof(T) / sizeof(Word)];
    memcpy(words, &vector, sizeof words);
#pragma unroll
    for (int i = 0; i < sizeof words / sizeof(Word); i++)
        ((Word *)address)[i] = words[i];
}

/* The lanes for which `index` plus the lane is inside `extent`. The others are 0, and not read. */
template <int N, typename T, typename Index>
FUNCTION Vector<typename Plain<T>::Type, N> load_inside(T *address, Index index, Index extent) {
    if (index >= 0 && index + N <= extent)
        return load<N>(address);
    Vector<typename Plain<T>::Type, N> vector = {};
    if (index + N > 0 && index < extent) {
#pragma unroll
        for (int lane = 0; lane < N; lane++)
            if (index + lane >= 0 && index + lane < extent)
                vector.at[lane] = address[lane];
    }
    return vector;
}

/* A cooperative copy by a block of `threads`, between aligned addresses, of at most `most`
 * elements. */
template <int threads, int most, typename T>
FUNCTION void copy_run(T *to, const T *from, u32 count) {
    enum { WIDTH = 16 / sizeof(T), SLOTS = (most / WIDTH + threads - 1) / threads };
    uint4 vectors[SLOTS];
#pragma unroll
    for (int slot = 0; slot < SLOTS; slot++)
        if (slot * threads + threadIdx.x < count / WIDTH)
            vectors[slot] = ((const uint4 *)from + threadIdx.x)[slot * threads];
    const u32 last = count / WIDTH * WIDTH + threadIdx.x;
    if (last < count)
        to[last] = from[last];
#pragma unroll
    for (int slot = 0; slot < SLOTS; slot++)
        if (slot * threads + threadIdx.x < count / WIDTH)
            ((uint4 *)to + threadIdx.x)[slot * threads] = vectors[slot];
}

/* The part of a tensor from element `first` on, which is indexed as the whole is. */
template <typename T, typename Index> struct Excerpt {
    T *elements;
    Index first;
    __device__ T &operator[](Index i) const {
        return elements[i - first];
    }
};

template <int dropped, int count> FUNCTION void drop_words(u32 (&words)[count], bool whether) {
#pragma unroll
    for (int i = 0; i + dropped < count; i++) {
        const u32 own = words[i], later = words[i + dropped]; /* values, to stay in registers */
        words[i] = whether ? later : own;
    }
}

/* The vector that starts `shift` bytes into `words`, which go on for 1, 2 or 4 more than it. */
template <int N, typename T, int count>
FUNCTION Vector<T, N> shift_down(u32 (&words)[count], u32 shift) {
    const int spare = count - N * sizeof(T) / 4;
    if (spare > 2)
        drop_words<2>(words, shift & 8);
    if (spare > 1)
        drop_words<1>(words, shift & 4);
#pragma unroll
    for (int i = 0; sizeof(T) < 4 && i + 1 < count; i++)
        words[i] = __funnelshift_r(words[i], words[i + 1], 8 * shift);
    Vector<T, N> vector;
    memcpy(&vector, words, sizeof vector);
    return vector;
}

/* An unaligned vector, assembled from the aligned ones around it. So it reads up to one vector too
 * far. */
template <int N, bool once = false, typename T>
FUNCTION Vector<T, N> load_unaligned(const T *address) {
    enum { WORDS = N * sizeof(T) / 4, PIECE = WORDS < 4 ? WORDS : 4 };
    const u32 shift = (u32)(u64)address % (4 * PIECE);
    const u32 *aligned = (const u32 *)((const char *)address - shift);
    const Vector<u32, WORDS> most = load<WORDS>(aligned);
    Vector<u32, PIECE> rest;
    bool is_given = false;
    if (once) {
        /* The next thread has the rest, if it is here and has taken the next vector. */
        const u32 present = __activemask();
        u32 lane;
        asm("mov.u32 %0, %%laneid;" : "=r"(lane));
        const u32 next = lane + (present >> lane >> 1 & 1);
        is_given = __shfl_sync(present, (u64)aligned, next) == (u64)(aligned + WORDS);
#pragma unroll
        for (int i = 0; i < PIECE; i++)
            rest.at[i] = __shfl_sync(present, most.at[i], next);
    }
    if (!is_given)
        rest = load<PIECE>(aligned + WORDS);
    u32 words[WORDS + PIECE];
    memcpy(words, &most, sizeof most);
    memcpy(words + WORDS, &rest, sizeof rest);
    return shift_down<N, T>(words, shift);
}

/* For a tensor that is too large for the cache: lanes share their loads, so that few bytes are read
 * twice. */
template <int N, typename T> FUNCTION Vector<T, N> load_unaligned_once(const T *address) {
    return load_unaligned<N, true>(address);
}

/* Taken from its word, a lane is widened by one instruction. */
template <int N> FUNCTION f32 f32_from_bf16(const Vector<bf16, N> &vector, int lane) {
    u32 word;
    memcpy(&word, &vector.at[lane & ~1], sizeof word);
    return f32_from_bits(lane % 2 ? word & 0xffff0000 : word << 16);
}

FUNCTION bf16 bf16_from_f32(f32 x);

/* From sm_80 on, one instruction rounds two lanes and packs them. */
#if __CUDA_ARCH__ >= 800
#define ROUND_PAIR(T, pair, low, high) \
    asm("cvt.rn." #T "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low))
#else
#define ROUND_PAIR(T, pair, low, high) pair = T##_from_f32(low) | (u32)T##_from_f32(high) << 16
#endif
#define ROUND_VECTOR(T)                                                        \
    template <int N> FUNCTION Vector<T, N> T##_from_f32(Vector<f32, N> wide) { \
        u32 pairs[N / 2];                                                      \
        _Pragma("unroll") for (int i = 0; i < N / 2; i++)                      \
            ROUND_PAIR(T, pairs[i], wide.at[2 * i], wide.at[2 * i + 1]);       \
        Vector<T, N> narrow;                                                   \
        memcpy(&narrow, pairs, sizeof pairs);                                  \
        return narrow;                                                         \
    }
ROUND_VECTOR(f16)
ROUND_VECTOR(bf16)

/* ---- Reductions --------------------------------------------------------------------------- */

/* Kahan's sum, whose error does not grow with the number of terms. */
template <typename T> struct Compensated {
    T total, excess;
};

/* Returns what a plain sum of further terms should start from: 0, or the total after the last. */
template <typename T> FUNCTION T add_compensated(Compensated<T> &sum, T term, bool is_last) {
    const T corrected = term - sum.excess, total = sum.total + corrected;
    const T excess = total - sum.total - corrected;
    sum = {total, fabs(excess) < INFINITY ? excess : 0};
    return is_last ? total : 0;
}

/* Combines `x` over the threads that share threadIdx.y, whose number is a power of two, and gives
 * each the result. The order is fixed, so a run repeats bit for bit. */
template <typename T, typename Combine> FUNCTION T reduce_team(T x, int team, Combine combine) {
    /* Small teams share a warp, and the last block's spare ones have already returned. */
    const int lanes = team < 32 ? team : 32;
    const u32 mask = ~0u >> (32 - lanes) << (threadIdx.y * lanes % 32);
#pragma unroll
    for (int distance = 16; distance; distance /= 2)
        if (distance < lanes)
            x = combine(x, __shfl_xor_sync(mask, x, distance));
    if (team <= 32)
        return x;

    /* Each call has its own Combine, and so its own array: one barrier is enough. */
    __shared__ T by_warp[32];
    if (threadIdx.x % 32 == 0)
        by_warp[threadIdx.x / 32] = x;
    __syncthreads();
    const int warps = team / 32;
    x = by_warp[threadIdx.x & (warps - 1)];
#pragma unroll
    for (int distance = 16; distance; distance /= 2)
        if (distance < warps)
            x = combine(x, __shfl_xor_sync(~0u, x, distance));
    return x;
}

/* For a row that is split among the blocks along the grid's x: where `block` stores its partial
 * result of the kernel's reduction `number`. */
template <typename T> FUNCTION T *partial_result(u64 *partials, int number, u32 block) {
    return (T *)&partials[(number * gridDim.y + blockIdx.y) * gridDim.x + block];
}

template <typename T, typename Combine>
FUNCTION T leave_partial(T x, int team, u64 *partials, int number, Combine combine) {
    x = reduce_team(x, team, combine);
    if (threadIdx.x == 0)
        *partial_result<T>(partials, number, blockIdx.x) = x;
    return x;
}

/* Combines those partial results, in a later launch. There are no more blocks than a team has
 * threads. */
template <typename T, typename Combine>
FUNCTION T reduce_partials(T identity, int team, u64 *partials, int number, Combine combine) {
    const bool has_one = threadIdx.x < gridDim.x;
    return reduce_team(has_one ? *partial_result<T>(partials, number, threadIdx.x) : identity, team,
                       combine);
}
