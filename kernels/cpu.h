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
