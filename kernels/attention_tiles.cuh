/* The tiles of attention.cu: fetching them into shared memory, and a warp's two GEMMs on them,
 * scores = q k' and sums += weights v.
 *
 * Scores and sums have the layout of mma's accumulators: element i of a lane is in row lane / 4 + 8
 * * (i / 2 % 2) of 16, and column 8 * (i / 4) + 2 * (lane % 4) + i % 2. The GEMMs use tensor cores,
 * unless the queries are f32. */

struct F16 {
    f16 bits;
    F16() = default;
    __device__ F16(f32 x) : bits(f16_from_f32(x)) {
    }
    __device__ operator f32() const {
        return f32_from_f16(bits);
    }
};

struct BF16 {
    bf16 bits;
    BF16() = default;
    __device__ BF16(f32 x) : bits(bf16_from_f32(x)) {
    }
    __device__ operator f32() const {
        return f32_from_bf16(bits);
    }
};

/* Not through the read-only cache, as `load` from a pointer to const is. */
template <int N, typename T> FUNCTION Vector<T, N> read(const T *address) {
    return load<N>((T *)address);
}

FUNCTION constexpr int padded(int depth) {
    return depth ? (depth + 15) / 16 * 16 : 16;
}

/* A row in shared memory is an odd multiple of 16 bytes, so that eight rows have no bank
 * conflicts. */
template <typename T, int LENGTH> constexpr int pitch = padded(LENGTH) + 16 / sizeof(T);

enum {
    WARPS = 4,
    THREADS = 32 * WARPS,
    KEY_WARPS = WARPS / ROW_WARPS,
    ROWS = ROW_WARPS * TILES * 16,
    WARP_KEYS = KEYS / KEY_WARPS,
    COLUMNS = padded(VALUE_DEPTH),
    Q_PITCH = pitch<Query, DEPTH>,
    K_PITCH = pitch<Key, DEPTH>,
    V_PITCH = pitch<Key, VALUE_DEPTH>,
    ON_TENSOR_CORES = sizeof(Query) == 2,
};

typedef f32 Scores[TILES][WARP_KEYS / 2];
typedef f32 Sums[TILES][COLUMNS / 2];

/* ---- Fetching tiles ----------------------------------------------------------------------- */

FUNCTION u32 shared_address(const void *pointer) {
    return (u32)__cvta_generic_to_shared(pointer);
}

/* ALIGNMENT bytes. What is not present is not read, and becomes zeros. */
FUNCTION void start_copy(u8 *to, const u8 *from, bool is_present) {
    if constexpr (ALIGNMENT == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                     "l"(from), "r"(is_present ? 16 : 0)
                     : "memory");
    else if constexpr (ALIGNMENT >= 4)
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)),
                     "l"(from), "n"(ALIGNMENT), "r"(is_present ? ALIGNMENT : 0)
                     : "memory");
    else
        *(u16 *)to = is_present ? *(const u16 *)from : 0;
}

FUNCTION void await_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
}

enum {
    FETCHING_LANES = ALIGNMENT > 2 ? 128 / ALIGNMENT : 32, /* for one row */
    FETCHED_ROWS = THREADS / FETCHING_LANES,               /* at a time */
};

/* Starts to fill COUNT rows, the first `present` of them from the address that `find_row` gives.
 * Each thread calls that for rows FETCHED_ROWS apart, in order. */
template <int COUNT, int LENGTH, typename T, typename Find>
FUNCTION void fetch(T *tile, int present, Find find_row) {
    enum { LANES = FETCHING_LANES, WIDTH = padded(LENGTH) * sizeof(T) };
#pragma unroll(ALIGNMENT == 16 ? COUNT : 1)
    for (int top = 0; top < COUNT; top += FETCHED_ROWS) {
        const int row = top + threadIdx.x / LANES;
        const u8 *from = (const u8 *)find_row(row);
        u8 *to = (u8 *)&tile[row * pitch<T, LENGTH>];
#pragma unroll
        for (int left = 0; left < WIDTH; left += LANES * ALIGNMENT) {
            const int byte = left + threadIdx.x % LANES * ALIGNMENT;
            if (byte < WIDTH)
                start_copy(to + byte, from + byte, row < present && byte < LENGTH * (int)sizeof(T));
        }
    }
}

/* ---- GEMMs on tensor cores ---------------------------------------------------------------- */

#define TENSOR_CORE_FUNCTIONS(T, name)                                               \
    FUNCTION void mma(const T *, f32 *d, const u32 *a, const u32 *b) {               \
        asm("mma.sync.aligned.m16n8k16.row.col.f32." name "." name ".f32 "           \
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"        \
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                         \
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));     \
    }                                                                                \
    FUNCTION u32 round_pair(const T *, f32 low, f32 high) {                          \
        u32 pair;                                                                    \
        asm("cvt.rn." name "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low)); \
        return pair;                                                                 \
    }

TENSOR_CORE_FUNCTIONS(F16, "f16")
TENSOR_CORE_FUNCTIONS(BF16, "bf16")

/* Four matrices of 8 x 8, for which each lane gives the address of a row. */
#define LOAD_MATRICES(how, to, address)                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                      \
                 : "r"(address))

template <typename T> FUNCTION void score_on_tensor_cores(Scores &scores, const T *q, const T *k) {
    const int lane = threadIdx.x % 32;
    const u32 q_lane = shared_address(q + lane % 16 * Q_PITCH + lane / 16 * 8);
    const u32 k_lane = shared_address(k + (lane / 16 * 8 + lane % 8) * K_PITCH + (lane & 8));
#pragma unroll
    for (int depth = 0; depth < padded(DEPTH); depth += 16) {
        u32 a[TILES][4], b[4];
#pragma unroll
        for (int t = 0; t < TILES; t++)
            LOAD_MATRICES("", a[t], q_lane + 2 * (16 * t * Q_PITCH + depth));
#pragma unroll
        for (int key = 0; key < WARP_KEYS; key += 16) {
            LOAD_MATRICES("", b, k_lane + 2 * (key * K_PITCH + depth));
#pragma unroll
            for (int t = 0; t < TILES; t++) {
                mma(k, &scores[t][key / 2], a[t], b);
                mma(k, &scores[t][key / 2 + 4], a[t], b + 2);
            }
        }
    }
}

/* Rounded in pairs, two accumulators already have the layout of mma's left operand. */
template <typename T> FUNCTION void mix_on_tensor_cores(Sums &sums, Scores &weights, const T *v) {
    const int lane = threadIdx.x % 32;
    const u32 v_lane = shared_address(v + lane % 16 * V_PITCH + lane / 16 * 8);
#pragma unroll
    for (int key = 0; key < WARP_KEYS; key += 16) {
        u32 a[TILES][4], b[4];
#pragma unroll
        for (int i = 0; i < 4 * TILES; i++) {
            const f32 *pair = &weights[i / 4][key / 2 + i % 4 * 2];
            a[i / 4][i % 4] = round_pair(v, pair[0], pair[1]);
        }
#pragma unroll
        for (int column = 0; column < COLUMNS; column += 16) {
            LOAD_MATRICES(".trans", b, v_lane + 2 * (key * V_PITCH + column));
#pragma unroll
            for (int t = 0; t < TILES; t++) {
                mma(v, &sums[t][column / 2], a[t], b);
                mma(v, &sums[t][column / 2 + 4], a[t], b + 2);
            }
        }
    }
}

/* ---- GEMMs in f32, where TILES is 1 ------------------------------------------------------- */

template <typename T> FUNCTION void score_in_f32(Scores &scores, const f32 *q, const T *k) {
    q += threadIdx.x % 32 / 4 * Q_PITCH;
    k += threadIdx.x % 4 * 2 * K_PITCH;
#pragma unroll 2
    for (int depth = 0; depth < DEPTH; depth += 4) {
        const Vector<f32, 4> rows[] = {read<4>(q + depth), read<4>(q + 8 * Q_PITCH + depth)};
#pragma unroll
        for (int n = 0; n < WARP_KEYS / 4; n++) {
            const Vector<T, 4> key = read<4>(k + (n / 2 * 8 + n % 2) * K_PITCH + depth);
#pragma unroll
            for (int i = 0; i < 8; i++) {
                f32 &score = scores[0][n / 2 * 4 + i % 2 * 2 + n % 2];
                score = fmaf(rows[i % 2].at[i / 2], key.at[i / 2], score);
            }
        }
    }
}

/* Here a lane has four columns side by side out of each 16, to read them at once. */
template <typename T> FUNCTION void mix_in_f32(Sums &sums, Scores &weights, const T *v) {
    v += threadIdx.x % 4 * 4;
#pragma unroll 1
    for (int holder = 0; holder < 4; holder++, v += 2 * V_PITCH) {
#pragma unroll
        for (int n = 0; n < WARP_KEYS / 4; n++) {
            const f32 *own = &weights[0][n / 2 * 4 + n % 2];
            const f32 by_row[] = {__shfl_sync(~0u, own[0], holder, 4),
                                  __shfl_sync(~0u, own[2], holder, 4)};
#pragma unroll
            for (int column = 0; column < COLUMNS; column += 16) {
                const Vector<T, 4> value = read<4>(v + (n / 2 * 8 + n % 2) * V_PITCH + column);
#pragma unroll
                for (int i = 0; i < 8; i++) {
                    f32 &sum = sums[0][column / 2 + i];
                    sum = fmaf(by_row[i / 2 % 2], value.at[i / 4 * 2 + i % 2], sum);
                }
            }
        }
    }
}

template <typename Q, typename T> FUNCTION void score(Scores &scores, const Q *q, const T *k) {
    if constexpr (sizeof(Q) == 2)
        score_on_tensor_cores(scores, q, k);
    else
        score_in_f32(scores, q, k);
}

template <typename Q, typename T> FUNCTION void mix(Sums &sums, Scores &weights, const T *v) {
    if constexpr (sizeof(Q) == 2)
        mix_on_tensor_cores(sums, weights, v);
    else
        mix_in_f32(sums, weights, v);
}

/* The first of the two columns that a lane's sums i and i + 1 are in. */
FUNCTION int column_of_sum(int i) {
    const int quarter = threadIdx.x % 4;
    return ON_TENSOR_CORES ? i / 4 * 8 + 2 * quarter : i / 8 * 16 + 4 * quarter + i / 4 % 2 * 2;
}
