/* The top few of many short rows, as in the router of a mixture of experts.
 *
 * A block copies its rows to shared memory, as one flat run of vectors. A team of blockDim.x lanes
 * then takes each row. A lane keeps the BEST largest that it has seen in registers, in order: it
 * sorts the next BEST elements with a bitonic network, and merges them in. The team's lanes then
 * merge with each other.
 *
 * Settings: those of top_k_entry.cuh, and BEST, a power of two that is at least k. */

constexpr u32 STAGED_BYTES = 24576, WIDTH = 16 / BYTES, DEPTH = 3;

/* Rows are short enough for 16-bit places, so a narrow key and its place fit one register. */
#if BYTES <= 2
typedef u32 Candidate;

FUNCTION Candidate candidate_of(Key key, u32 place) {
    return key << 16 | (place ^ 0xffff);
}

FUNCTION u32 place_of(Candidate candidate) {
    return ~candidate & 0xffff;
}
#else
typedef Entry Candidate;

FUNCTION Candidate candidate_of(Key key, u32 place) {
    return entry_of(key, place);
}
#endif

/* Orders each candidate with the one whose number differs from its own in `bits`. */
FUNCTION void order_pairs(Candidate (&list)[BEST], u32 bits) {
#pragma unroll
    for (u32 i = 0; i < BEST; i++) {
        if (i < (i ^ bits)) {
            const Candidate a = list[i], b = list[i ^ bits];
            list[i] = larger(a, b);
            list[i ^ bits] = smaller(a, b);
        }
    }
}

/* Sorts each bitonic run of SIZE. */
template <u32 SIZE> FUNCTION void sort_bitonic(Candidate (&list)[BEST]) {
    if constexpr (SIZE > 1) {
        order_pairs(list, SIZE / 2);
        sort_bitonic<SIZE / 2>(list);
    }
}

template <u32 SIZE> FUNCTION void sort(Candidate (&list)[BEST]) {
    if constexpr (SIZE > 1) {
        sort<SIZE / 2>(list);
        order_pairs(list, SIZE - 1);
        sort_bitonic<SIZE / 2>(list);
    }
}

/* Of a sorted list and another reversed, the larger of each pair are the better half of both. */
FUNCTION void merge(Candidate (&best)[BEST], const Candidate (&others)[BEST]) {
#pragma unroll
    for (u32 i = 0; i < BEST; i++)
        best[i] = larger(best[i], others[BEST - 1 - i]);
    sort_bitonic<BEST>(best);
}

/* Leaves the row's best in every lane of its team. A spare team has a `length` of 0. */
FUNCTION void rank_in_team(const Bits *row, u32 length, Candidate (&best)[BEST]) {
    /* Each team starts at another column, so that a warp's lanes read from different banks. */
    const u32 skew = threadIdx.y * (blockDim.x - length) % 64 % larger(length, 1u);
    Candidate next[BEST];
    for (u32 first = threadIdx.x; first < length; first += BEST * blockDim.x) {
#pragma unroll
        for (u32 i = 0; i < BEST; i++) {
            const u32 turn = first + i * blockDim.x;
            const u32 place = smaller(turn + skew, turn + skew - length);
            next[i] = turn < length ? candidate_of(key_of(row[place]), place) : Candidate{};
        }
        sort<BEST>(next);
        merge(best, next);
    }
    const u32 lane = (threadIdx.y * blockDim.x + threadIdx.x) % 32;
    for (u32 distance = 1; distance < blockDim.x; distance *= 2) {
#pragma unroll
        for (u32 i = 0; i < BEST; i++)
            next[i] = from_lane(best[i], lane ^ distance);
        merge(best, next);
    }
}

/* Copies x[begin] to x[end - 1], with DEPTH loads in flight for each thread. */
FUNCTION void stage(Bits *staged, const Bits *x, u32 begin, u32 end, u32 thread, u32 threads) {
    const u32 stride = threads * WIDTH;
    for (u32 first = thread * WIDTH; first < end; first += DEPTH * stride) {
        Packed<Bits, WIDTH> vectors[DEPTH];
#pragma unroll
        for (u32 i = 0; i < DEPTH; i++)
            vectors[i] = load_inside<WIDTH>(x, first + i * stride, begin, end);
#pragma unroll
        for (u32 i = 0; i < DEPTH; i++) {
            const u32 *words = vectors[i].words;
            if (first + i * stride < end)
                *(uint4 *)(staged + first + i * stride) = {words[0], words[1], words[2], words[3]};
        }
    }
}

KERNEL rank_short_rows(const Bits *x, i64 *places, Bits *values, i64 rows, u32 length, u32 k) {
    __shared__ alignas(16) Bits staged[(STAGED_BYTES + 32) / BYTES];
    __shared__ u32 winners[THREADS * BEST]; /* where each is staged, and below that its place */
    const u32 thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;
    const i64 first_row = (i64)blockIdx.x * blockDim.y;
    const u32 own_rows = smaller(rows - first_row, (i64)blockDim.y);

    x += first_row * length;
    const u32 lead = lead_of(x);
    stage(staged, x - lead, lead, lead + own_rows * length, thread, threads);
    __syncthreads();

    const bool has_row = threadIdx.y < own_rows;
    const u32 start = has_row ? lead + threadIdx.y * length : 0;
    Candidate best[BEST] = {};
    rank_in_team(staged + start, has_row ? length : 0, best);
#pragma unroll
    for (u32 i = 0; i < BEST; i++)
        if (has_row && threadIdx.x == 0 && i < k)
            winners[threadIdx.y * k + i] = (start + place_of(best[i])) << 16 | place_of(best[i]);
    __syncthreads();

    for (u32 i = thread; i < own_rows * k; i += threads) {
        places[first_row * k + i] = winners[i] & 0xffff;
        if (values)
            values[first_row * k + i] = staged[winners[i] >> 16];
    }
}
