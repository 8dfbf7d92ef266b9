/* The top k of a long row, for k up to TILE / 2, reading each element once.
 *
 * A block goes along its row a tile at a time, and collects each element that reaches a threshold.
 * When it has enough, a radix select keeps the best k and raises the threshold to them. Fewer and
 * fewer elements pass: the top 50 of 50,000 in random order take about three selections. What is
 * left at the end is sorted.
 *
 * If there are few rows, each is cut into parts. The kernel then runs again on the parts' results,
 * with their indices as `origins`. Those are in the order of the parts, so ties still go to the
 * lower index.
 *
 * Settings: those of top_k_entry.cuh, and real_of, from a float's bits to its value. */

constexpr u32 WIDTH = BYTES == 1 ? 8 : 16 / BYTES, DEPTH = TILE / THREADS / WIDTH;

struct Candidates {
    Entry entries[2 * TILE];
    u32 count;
};

/* An entry's digits are its bytes. Those of its key start at a shift of 32. */
FUNCTION u32 digit_of(Entry entry, int shift) {
    return (shift >= 32 ? entry.key >> (shift - 32) : entry.earliness >> shift) & 255;
}

FUNCTION void flip_digit(Entry &entry, int shift, Key bits) {
    entry.key ^= shift >= 32 ? bits << (shift - 32) : 0;
    entry.earliness ^= shift >= 32 ? 0 : bits << shift;
}

/* Radix select: a threshold that between k and k + spare of the entries reach. Each round makes a
 * histogram of the next digit of those between `low` and `high`, and narrows both to the digit of
 * the kth best. */
FUNCTION Entry find_threshold(const Entry *entries, u32 count, u32 k, u32 spare) {
    __shared__ u32 bins[THREADS], digit, still_wanted, in_bin;
    Entry low = {}, high = entry_of(HIGHEST_KEY, 0);
    for (int shift = 24 + 8 * BYTES;; shift -= 8) {
        bins[threadIdx.x] = 0;
        __syncthreads();
        for (u32 i = threadIdx.x; i < count; i += THREADS)
            if (!(low > entries[i]) && !(entries[i] > high))
                atomicAdd(&bins[255 - digit_of(entries[i], shift)], 1);
        __syncthreads();
        const u32 own = bins[threadIdx.x], better = sum_up_to_thread(own) - own;
        if (better < k && k <= better + own) {
            digit = 255 - threadIdx.x;
            still_wanted = k - better;
            in_bin = own;
        }
        __syncthreads();
        flip_digit(low, shift, digit);
        flip_digit(high, shift, 255 - digit);
        k = still_wanted;
        if (in_bin - k <= spare)
            return low;
    }
}

/* Leaves the best k and up to `spare` more, in any order, and returns their threshold. Ends with a
 * barrier. */
FUNCTION Entry keep_best(Candidates &candidates, u32 k, u32 spare) {
    const u32 count = candidates.count;
    const Entry threshold = find_threshold(candidates.entries, count, k, spare);
    if (threadIdx.x == 0)
        candidates.count = 0;
    /* An entry moves only to a slot that has been read by then. */
    for (u32 first = 0; first < count; first += THREADS) {
        const u32 i = first + threadIdx.x;
        const Entry entry = i < count ? candidates.entries[i] : Entry{};
        __syncthreads();
        if (i < count && !(threshold > entry))
            candidates.entries[atomicAdd(&candidates.count, 1)] = entry;
    }
    __syncthreads();
    return threshold;
}

/* A bit for each element that may reach the threshold. A float is compared as it is, which is
 * quicker than making its key, and lets every NaN through. */
FUNCTION u32 screen(Packed<Bits, WIDTH> vector, Key threshold) {
    u32 passed = 0;
#pragma unroll
    for (u32 i = 0; i < WIDTH; i++)
        if (IS_FLOAT ? !(real_of(vector[i]) < real_of(bits_of_key(threshold)))
                     : key_of(vector[i]) >= threshold)
            passed |= 1 << i;
    return passed;
}

/* Indexing the vector itself would move it from registers to local memory. */
FUNCTION Bits element_at(Packed<Bits, WIDTH> vector, u32 i) {
    u64 halves[2] = {};
    memcpy(halves, &vector, sizeof vector);
    return (i * BYTES < 8 ? halves[0] : halves[1]) >> (i * BYTES % 8 * 8);
}

/* Leaves the best k of row[first] to row[first + size - 1] among the candidates. */
FUNCTION void select(Candidates &candidates, const Bits *row, u32 first, u32 size, u32 k,
                     u32 spare) {
    const u32 lead = lead_of(row + first), end = lead + size;
    const u32 enough = larger(2 * k, TILE / 4);
    Packed<Bits, WIDTH> vectors[DEPTH], next[DEPTH];
    auto place_in_tile = [](u32 step) { return (step * THREADS + threadIdx.x) * WIDTH; };
    auto fetch = [&](u32 tile) {
#pragma unroll
        for (u32 step = 0; step < DEPTH; step++)
            next[step] =
                load_inside<WIDTH>(row + first - lead, tile + place_in_tile(step), lead, end);
    };
    fetch(0);
    Entry threshold = {};
    for (u32 tile = 0; tile < end; tile += TILE) {
        memcpy(vectors, next, sizeof next);
        fetch(tile + TILE);
        bool is_full = tile + TILE >= end;
#pragma unroll
        for (u32 step = 0; step < DEPTH; step++) {
            for (u32 passed = screen(vectors[step], threshold.key); passed; passed &= passed - 1) {
                const u32 i = __ffs(passed) - 1, column = tile + place_in_tile(step) + i - lead;
                const Entry entry = entry_of(key_of(element_at(vectors[step], i)), first + column);
                if (column < size && !(threshold > entry)) {
                    const u32 slot = atomicAdd(&candidates.count, 1);
                    candidates.entries[slot] = entry;
                    is_full |= slot >= enough;
                }
            }
        }
        if (__syncthreads_or(is_full))
            threshold = keep_best(candidates, k, spare);
    }
}

/* Each part has at least k elements. `width` is a power of two above k. The slack between them lets
 * a selection stop after fewer digits. */
KERNEL select_best(const Bits *x, const i64 *origins, i64 *places, Bits *values, i64 length,
                   u32 parts, u32 k, u32 width) {
    __shared__ Candidates candidates;
    const i64 row = blockIdx.x / parts * length, part = blockIdx.x % parts;
    const u32 first = length * part / parts, end = length * (part + 1) / parts;
    if (threadIdx.x == 0)
        candidates.count = 0;
    __syncthreads();
    select(candidates, x + row, first, end - first, k, smaller(width - k, k / 2 + 16));

    for (u32 i = candidates.count + threadIdx.x; i < width; i += THREADS)
        candidates.entries[i] = {};
    sort_runs(candidates.entries, width, width);
    for (u32 i = threadIdx.x; i < k; i += THREADS) {
        const Entry entry = candidates.entries[i];
        places[(i64)blockIdx.x * k + i] =
            origins ? origins[row + place_of(entry)] : place_of(entry);
        if (values)
            values[(i64)blockIdx.x * k + i] = element_of(entry, x + row);
    }
}
