/* A GEMM of one to eight rows, at the speed of reading its weight. See
 * codegen/schedule/cuda_decoding.h.
 *
 * A block takes a tile of 16 columns of the result, which is 16 rows of the weight, and its warps
 * divide the length of those rows. A lane loads 16 bytes from each of two rows, straight into the
 * registers of an mma, whose other operand has a column for each row of x. The mma then pairs
 * elements in a different order from memory's, but in the same order on both sides, so the sum has
 * the same terms. Each register is reloaded as soon as it has been used, even for the next tile, so
 * that a block always has 32 KB of loads in flight.
 *
 * From sm_90 on, a kernel starts while the previous one still runs, and loads its first weights
 * before it waits for x. */

typedef i64 Index;

enum { MAX_ROWS = 8, HALF_TILE = 8, WARPS = 8, AHEAD = 4 };

extern __shared__ uint4 dynamic_shared[];

FUNCTION void start_next_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

FUNCTION void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* ---- Prologues ---------------------------------------------------------------------------- */

/* The whole warps that compute one row of a prologue. A spare team repeats the last row, since all
 * must reach the barriers, and stores nothing. */
struct RowTeam {
    int size, member, row;
    bool has_row, stores;

    __device__ RowTeam(int rows) {
        size = WARPS * 32 / (rows > 4 ? 8 : rows > 2 ? 4 : rows);
        member = threadIdx.x & (size - 1);
        has_row = threadIdx.x < rows * size;
        row = has_row ? threadIdx.x / size : rows - 1;
        stores = has_row && blockIdx.x == 0;
    }

    /* Each call has its own Combine, and so its own array: one barrier is enough. */
    template <typename T, typename Combine> __device__ T reduce(T x, Combine combine) const {
#pragma unroll
        for (int distance = 16; distance; distance /= 2)
            x = combine(x, __shfl_xor_sync(~0u, x, distance));
        __shared__ T by_warp[WARPS];
        if (threadIdx.x % 32 == 0)
            by_warp[threadIdx.x / 32] = x;
        __syncthreads();
        const T *own = &by_warp[(threadIdx.x - member) / 32];
        x = own[0];
        for (int warp = 1; warp < size / 32; warp++)
            x = combine(x, own[warp]);
        return x;
    }
};

/* ---- Sums --------------------------------------------------------------------------------- */

template <typename T> struct Lines {
    const T *first;
    i64 stride;
};

/* What a warp has summed, by half of the tile, row of x, and column. */
typedef f32 WarpSums[2][MAX_ROWS][HALF_TILE];

template <bool is_bf16> struct TensorCoreSums {
    typedef u16 Type;
    f32 sums[4] = {};

    static __device__ f32 widen(u16 x) {
        return is_bf16 ? f32_from_bf16(x) : f32_from_f16(x);
    }

    static __device__ u16 round(f32 x) {
        return is_bf16 ? bf16_from_f32(x) : f16_from_f32(x);
    }

#define MMA(type)                                                         \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "    \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])      \
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))

    __device__ void mma(u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
        if (is_bf16)
            MMA("bf16");
        else
            MMA("f16");
    }

    __device__ void add(const uint4 (&w)[2], Lines<u16> x, int rows, int place, bool is_inside) {
        const int row = threadIdx.x % 32 / 4;
        uint4 b = {};
        if (is_inside && row < rows)
            b = *(const uint4 *)(x.first + row * x.stride + place);
        mma(w[0].x, w[1].x, w[0].y, w[1].y, b.x, b.y);
        mma(w[0].z, w[1].z, w[0].w, w[1].w, b.z, b.w);
    }

    __device__ void share(WarpSums &shared) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            shared[i / 2][threadIdx.x % 4 * 2 + i % 2][threadIdx.x % 32 / 4] = sums[i];
    }
};

typedef TensorCoreSums<false> F16Sums;
typedef TensorCoreSums<true> BF16Sums;

/* Tensor cores would round f32 to TF32. */
struct F32Sums {
    typedef f32 Type;
    f32 sums[2][MAX_ROWS] = {};

    static __device__ f32 widen(f32 x) {
        return x;
    }

    static __device__ f32 round(f32 x) {
        return x;
    }

    __device__ void add(const uint4 (&w)[2], Lines<f32> x, int rows, int place, bool is_inside) {
#pragma unroll
        for (int row = 0; row < MAX_ROWS; row++) {
            if (row >= rows || !is_inside)
                break;
            const float4 b = *(const float4 *)(x.first + row * x.stride + place);
#pragma unroll
            for (int half = 0; half < 2; half++) {
                f32 &sum = sums[half][row];
                sum = fmaf(f32_from_bits(w[half].x), b.x, sum);
                sum = fmaf(f32_from_bits(w[half].y), b.y, sum);
                sum = fmaf(f32_from_bits(w[half].z), b.z, sum);
                sum = fmaf(f32_from_bits(w[half].w), b.w, sum);
            }
        }
    }

    __device__ void share(WarpSums &shared) {
#pragma unroll
        for (int i = 0; i < 2 * MAX_ROWS; i++) {
            f32 sum = sums[i % 2][i / 2];
            sum += __shfl_xor_sync(~0u, sum, 1);
            sum += __shfl_xor_sync(~0u, sum, 2);
            if (threadIdx.x % 4 == 0)
                shared[i % 2][i / 2][threadIdx.x % 32 / 4] = sum;
        }
    }
};

/* ---- The GEMM ----------------------------------------------------------------------------- */

/* Half a tile: a GEMM's columns from `first` on, as far as they are below `end`. */
template <typename T, typename R> struct Columns {
    Lines<T> weights;
    const R *bias; /* or null */
    R *result;
    int result_stride, first, end;
};

/* A weight is read once, so it is kept out of the first-level cache, which holds x. */
FUNCTION uint4 load_weights(const void *address) {
    uint4 x;
    asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
                 : "l"(address));
    return x;
}

/* Adds up the warps' sums and the bias, stores the result, and runs the epilogue. Each thread has
 * one row and one column of each half. */
template <typename Result, bool is_paired, typename Locate, typename Finish>
FUNCTION void finish_tile(const WarpSums *by_warp, int tile, Locate locate, Finish finish) {
    const int row = threadIdx.x / HALF_TILE, place = threadIdx.x % HALF_TILE;
    typename Result::Type results[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const auto columns = locate(tile, half);
        const int column = columns.first + place;
        if (column >= columns.end)
            return;
        f32 sum = by_warp[0][half][row][place];
#pragma unroll
        for (int warp = 1; warp < WARPS; warp++)
            sum += by_warp[warp][half][row][place];
        if (columns.bias)
            sum += Result::widen(columns.bias[column]);
        results[half] = Result::round(sum);
        columns.result[(i64)row * columns.result_stride + column] = results[half];
        if (!is_paired)
            finish(row, column, results[half], results[half]);
    }
    if (is_paired)
        finish(row, tile * HALF_TILE + place, results[0], results[1]);
}

/* prepare() gives the Lines of x, each of `length` elements. locate(tile, half) gives Columns.
 * finish(row, column, first, second) gets each result, or if `is_paired`, one from each half. */
template <typename Sums, typename Result, int length, bool is_paired, bool is_constant,
          typename Prepare, typename Locate, typename Finish>
FUNCTION void multiply_few_rows(int rows, int tiles, Prepare prepare, Locate locate,
                                Finish finish) {
    typedef typename Sums::Type T;
    enum { VECTOR = 16 / sizeof(T), STEP = 4 * VECTOR, ROUND = WARPS * AHEAD * STEP };
    const int warp_place = threadIdx.x / 32 * AHEAD * STEP, lane_place = threadIdx.x % 4 * VECTOR;

    const T *lines[2]; /* this lane's rows of the weight; null past their end */
    auto find_lines = [&](int tile) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const auto columns = locate(tile, half);
            const int line = columns.first + threadIdx.x % 32 / 4;
            const bool exists = tile < tiles && line < columns.end;
            lines[half] = exists ? columns.weights.first + line * columns.weights.stride : nullptr;
        }
    };
    uint4 weights[AHEAD][2];
    auto fetch = [&](int i, int start) {
        const int place = start + warp_place + i * STEP + lane_place;
#pragma unroll
        for (int half = 0; half < 2; half++)
            weights[i][half] =
                lines[half] && place < length ? load_weights(lines[half] + place) : uint4{};
    };

    start_next_kernel();
    if (!is_constant)
        wait_for_earlier_kernels();
    find_lines(blockIdx.x);
#pragma unroll
    for (int i = 0; i < AHEAD; i++)
        fetch(i, 0);
    if (is_constant)
        wait_for_earlier_kernels();
    const Lines<T> x = prepare();

    __shared__ WarpSums by_warp[WARPS];
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        Sums sums;
#pragma unroll 1
        for (int start = 0; start < length; start += ROUND) {
            const bool is_last = start + ROUND >= length;
            if (is_last)
                find_lines(tile + gridDim.x);
#pragma unroll
            for (int i = 0; i < AHEAD; i++) {
                const int place = start + warp_place + i * STEP;
                if (place < length)
                    sums.add(weights[i], x, rows, place + lane_place, place + lane_place < length);
                fetch(i, is_last ? 0 : start + ROUND);
            }
        }
        sums.share(by_warp[threadIdx.x / 32]);
        __syncthreads();
        if (threadIdx.x < rows * HALF_TILE)
            finish_tile<Result, is_paired>(by_warp, tile, locate, finish);
        __syncthreads();
    }
}
