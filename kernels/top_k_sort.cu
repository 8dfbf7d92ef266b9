/* Top-k for a large k, by a merge sort that drops whatever falls below the kth.
 *
 * sort_tiles sorts runs of up to TILE elements in shared memory, and several short rows at once.
 * Each launch of merge_runs then halves the number of runs in a row. One of its blocks makes one
 * tile of a merged run. A binary search finds how much of each half comes before that tile, and
 * each entry finds its rank by another search. A run keeps its offset in the row, even after it has
 * been truncated.
 *
 * The last launch is given no `runs` to write, and writes the results instead.
 *
 * Settings: those of top_k_entry.cuh. */

/* entry_at(i) is the ith entry from the result's `first` on, and row_at(i) its row. */
template <typename EntryAt, typename RowAt>
FUNCTION void write_results(i64 *places, Bits *values, i64 first, u32 count, EntryAt entry_at,
                            RowAt row_at) {
    along_sectors(places + first, count, threadIdx.x, THREADS,
                  [&](u32 i) { places[first + i] = place_of(entry_at(i)); });
    if (values)
        along_sectors(values + first, count, threadIdx.x, THREADS,
                      [&](u32 i) { values[first + i] = element_of(entry_at(i), row_at(i)); });
}

/* `width` is a power of two: the least that holds a row, or else TILE. */
KERNEL sort_tiles(const Bits *x, Entry *runs, i64 *places, Bits *values, i64 rows, u32 length,
                  u32 k, u32 width) {
    __shared__ Entry entries[TILE];
    const u32 tiles = (length - 1) / width + 1, first = blockIdx.x % tiles * width;
    const i64 first_row = (i64)(blockIdx.x / tiles) * (TILE / width);
    const u32 own_rows = smaller(rows - first_row, (i64)(TILE / width));
    const u32 size = smaller(length - first, width);
    const i64 start = first_row * length + first;

    for (u32 i = threadIdx.x; i < own_rows * width; i += THREADS)
        if ((i & (width - 1)) >= size)
            entries[i] = {};
    along_sectors(x + start, own_rows * size, threadIdx.x, THREADS, [&](u32 i) {
        entries[i / size * width + i % size] = entry_of(key_of(x[start + i]), first + i % size);
    });
    sort_runs(entries, own_rows * width, width);

    if (runs)
        along_sectors(runs + start, smaller(size, k), threadIdx.x, THREADS,
                      [&](u32 i) { runs[start + i] = entries[i]; });
    else
        write_results(
            places, values, first_row * k, own_rows * k,
            [&](u32 i) { return entries[i / k * width + i % k]; },
            [&](u32 i) { return x + start + i / k * length; });
}

struct Run {
    const Entry *entries;
    u32 count;
};

/* How many of the best `count` of both runs come from the first. */
FUNCTION u32 share_of_first(Run first, Run second, u32 count) {
    u32 low = count - smaller(count, second.count), high = smaller(count, first.count);
    while (low < high) {
        const u32 middle = (low + high) / 2;
        if (first.entries[middle] > second.entries[count - 1 - middle])
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

FUNCTION u32 count_better(Run run, Entry entry) {
    u32 low = 0, high = run.count;
    while (low < high) {
        const u32 middle = (low + high) / 2;
        if (run.entries[middle] > entry)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Puts `count` entries of the two runs' merger in `merged`, from its `start` on. */
FUNCTION void merge_tile(Run first, Run second, u32 start, u32 count, Entry *merged) {
    __shared__ Entry halves[TILE];
    __shared__ u32 shares[2];
    if (threadIdx.x < 2)
        shares[threadIdx.x] = share_of_first(first, second, start + threadIdx.x * count);
    __syncthreads();
    const u32 split = shares[1] - shares[0];
    const Entry *a = first.entries + shares[0], *b = second.entries + (start - shares[0]);
    along_sectors(a, split, threadIdx.x, THREADS, [&](u32 i) { halves[i] = a[i]; });
    along_sectors(b, count - split, threadIdx.x, THREADS, [&](u32 i) { halves[split + i] = b[i]; });
    __syncthreads();
    for (u32 i = threadIdx.x; i < count; i += THREADS) {
        const Run other = i < split ? Run{halves + split, count - split} : Run{halves, split};
        merged[(i < split ? i : i - split) + count_better(other, halves[i])] = halves[i];
    }
    __syncthreads();
}

/* The runs in `from` start `width` apart. Each of a row's `pairs` has so many `tiles`. */
KERNEL merge_runs(const Bits *x, const Entry *from, Entry *runs, i64 *places, Bits *values,
                  u32 length, u32 k, u32 width, u32 pairs, u32 tiles) {
    __shared__ Entry merged[TILE];
    const i64 row = blockIdx.x / tiles / pairs;
    const u32 column = blockIdx.x / tiles % pairs * 2 * width, start = blockIdx.x % tiles * TILE;
    const i64 pair = row * length + column;
    const u32 rest = length - column, longest = smaller(width, k);
    const Run first = {from + pair, smaller(rest, longest)};
    const Run second = {from + pair + width, smaller(rest - smaller(rest, width), longest)};
    const u32 total = smaller(first.count + second.count, k);
    if (start >= total)
        return;
    const u32 count = smaller(total - start, TILE);
    merge_tile(first, second, start, count, merged);

    if (runs)
        along_sectors(runs + pair + start, count, threadIdx.x, THREADS,
                      [&](u32 i) { runs[pair + start + i] = merged[i]; });
    else
        write_results(
            places, values, row * k + start, count, [&](u32 i) { return merged[i]; },
            [&](u32) { return x + row * length; });
}
