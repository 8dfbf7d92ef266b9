/* What the templates for scans, top-k and scatters share. A block has THREADS threads along x,
 * unless its kernel says otherwise. */

constexpr u32 THREADS = 256, WARPS = THREADS / 32, ALL_LANES = ~0u;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)

template <typename T> FUNCTION T smaller(T a, T b) {
    return b > a ? a : b;
}

template <typename T> FUNCTION T larger(T a, T b) {
    return b > a ? b : a;
}

/* ---- Memory ------------------------------------------------------------------------------- */

/* How many elements lie between the last 32-byte sector boundary and `address`. */
template <typename T> FUNCTION u32 lead_of(const T *address) {
    return (u64)address % 32 / sizeof(T);
}

/* N elements, in whole registers as a load leaves them. A Vector of narrow ones would be taken
 * apart at once, which waits for the load, and so for one load at a time. */
template <typename T, int N> struct Packed {
    u32 words[(N * sizeof(T) + 3) / 4];

    __device__ __forceinline__ T operator[](u32 i) const {
        T element;
        const u32 shifted = words[i * sizeof(T) / 4] >> (i * sizeof(T) % 4 * 8);
        memcpy(&element, sizeof(T) < 4 ? &shifted : &words[i * sizeof(T) / 4], sizeof element);
        return element;
    }

    /* For an element that is still 0. */
    __device__ __forceinline__ void set(u32 i, T element) {
        if constexpr (sizeof(T) < 4)
            words[i * sizeof(T) / 4] |= (u32)element % (1 << 8 * sizeof(T))
                                        << (i * sizeof(T) % 4 * 8);
        else
            memcpy(&words[i * sizeof(T) / 4], &element, sizeof element);
    }
};

template <int N, typename T> FUNCTION auto load_some(T *address) {
    Packed<typename Plain<T>::Type, N> packed = {};
    if constexpr (N == 1) {
        packed.set(0, *address);
    } else if constexpr (N * sizeof(T) == 2) {
        packed.words[0] = load_word<u16>(address, 0);
    } else {
        const auto word = load_word<typename Access<sizeof packed>::Word>(address, 0);
        memcpy(&packed, &word, sizeof word);
    }
    return packed;
}

/* To global memory. The compiler may split a plain store of a vector, but not this one. */
template <int N, typename T> FUNCTION void store_some(T *address, Vector<T, N> vector) {
    if constexpr (N == 1) {
        *address = vector.at[0];
    } else {
        typename Access<sizeof vector>::Word word;
        memcpy(&word, &vector, sizeof word);
        __stwb((decltype(word) *)address, word);
    }
}

/* The aligned vector at x[first]. What lies outside [begin, end) is not read, and comes out 0. */
template <int N, typename T>
FUNCTION Packed<T, N> load_inside(const T *x, u32 first, u32 begin, u32 end) {
    if (first >= begin && first + N <= end)
        return load_some<N>(x + first);
    Packed<T, N> vector = {};
    if (first < end) {
#pragma unroll
        for (u32 i = 0; i < N; i++)
            if (first + i >= begin && first + i < end)
                vector.set(i, x[first + i]);
    }
    return vector;
}

template <int N, typename T>
FUNCTION void store_inside(T *x, u32 first, u32 begin, u32 end, Vector<T, N> vector) {
    if (first >= begin && first + N <= end) {
        store_some(x + first, vector);
    } else if (first < end) {
#pragma unroll
        for (u32 i = 0; i < N; i++)
            if (first + i >= begin && first + i < end)
                x[first + i] = vector.at[i];
    }
}

/* Calls visit(i) for each i below `count`, divided so that each warp accesses x[i] in whole
 * sectors. */
template <typename T, typename Visit>
FUNCTION void along_sectors(const T *x, u32 count, u32 thread, u32 threads, Visit visit) {
    for (int i = (int)thread - (int)lead_of(x); i < (int)count; i += threads)
        if (i >= 0)
            visit((u32)i);
}

/* ---- Across threads ----------------------------------------------------------------------- */

/* The `x` of another lane, for any type that is made of 32-bit words. */
template <typename T> FUNCTION T from_lane(T x, u32 lane) {
    u32 words[sizeof x / 4];
    memcpy(words, &x, sizeof x);
#pragma unroll
    for (u32 &word : words)
        word = __shfl_sync(ALL_LANES, word, lane);
    memcpy(&x, words, sizeof x);
    return x;
}

/* The sum of `x` over the threads up to and including this one. The block must pass a barrier
 * between two calls. */
template <typename T> FUNCTION T sum_up_to_thread(T x) {
    __shared__ T by_warp[WARPS];
    const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
#pragma unroll
    for (u32 distance = 1; distance < 32; distance *= 2) {
        T earlier = __shfl_up_sync(ALL_LANES, x, distance);
        x += lane >= distance ? earlier : 0;
    }
    if (lane == 31)
        by_warp[warp] = x;
    __syncthreads();
    for (u32 earlier = 0; earlier < warp; earlier++)
        x += by_warp[earlier];
    return x;
}
