/* Scatters single elements, with no float atomics and no scattered access to global memory.
 *
 * The result is cut into windows that fit in shared memory, and the updates come in the order of
 * their windows: either they lie so already, or they have been sorted. A block takes a window. Each
 * of its warps collects a share of the updates in a table of its own, where lanes with one target
 * combine by a fixed tree. The tables are combined in order, and the window is written once.
 *
 * One window may get most of the updates, as a histogram's only one does. So the list is also cut
 * into chunks. A block of collect_chunks takes the updates at the start of one, as far as they
 * share a window, and leaves a table in `partials`. That leaves a window's own block only what
 * comes before the first chunk boundary. With chunks of 4:
 *
 *     window of each update   0 0 1 1 | 1 1 1 1 | 1 2 2
 *     collected by            c c w w | c c c c | c w w
 *
 * Settings: Element; ADDS; and if it does, Sum, WIDEN and NARROW. */

#if ADDS
typedef Sum Cell;

FUNCTION Cell empty_cell() {
    return -(Sum)0; /* which changes nothing that it is added to, not even -0 */
}

FUNCTION Cell cell_of(Element update, u32) {
    return WIDEN(update);
}

FUNCTION Cell combine(Cell a, Cell b) {
    return a + b;
}

FUNCTION Element apply(Element x, Cell cell) {
    return NARROW(WIDEN(x) + cell);
}
#else
/* `turn` is the update's position, counted from 1. The last one wins. */
struct alignas(2 * sizeof(Sum)) Cell {
    Sum update, turn;
};

FUNCTION Cell empty_cell() {
    return {};
}

FUNCTION Cell cell_of(Element update, u32 position) {
    return {update, position + 1};
}

FUNCTION Cell combine(Cell a, Cell b) {
    return b.turn > a.turn ? b : a;
}

FUNCTION Element apply(Element x, Cell cell) {
    return cell.turn ? (Element)cell.update : x;
}
#endif

constexpr u32 LARGEST_WINDOW = 4096 / sizeof(Cell), DEPTH = 4, NO_TARGET = ~0u;

typedef Cell Tables[WARPS][LARGEST_WINDOW];

struct Updates {
    const u32 *targets;
    const Element *source;
    i64 stride;
    const u32 *starts; /* of each window's updates; or NULL, if each window has `per_window` */
    u32 per_window, count;
    u32 window, chunk; /* their lengths */
};

FUNCTION u32 start_of(const Updates &updates, u32 window) {
    if (updates.starts)
        return updates.starts[window];
    return smaller((u64)window * updates.per_window, (u64)updates.count);
}

/* Each lane has a cell for some slot of the warp's table. Lanes with the same slot combine by a
 * tree: in every round, each lane of even rank among them absorbs the next, and those of odd rank
 * drop out. */
FUNCTION void update_table(Cell *table, u32 slot, Cell cell) {
    const u32 lane = threadIdx.x % 32, peers = __match_any_sync(ALL_LANES, slot);
    u32 rank = __popc(peers & ((1u << lane) - 1)), later = peers & (~1u << lane);
    const bool is_first = !rank;
    while (__any_sync(ALL_LANES, later)) {
        const Cell next = from_lane(cell, later ? __ffs(later) - 1 : lane);
        cell = later ? combine(cell, next) : cell;
        const u32 staying = __ballot_sync(ALL_LANES, rank % 2 == 0);
        later = rank % 2 ? 0 : later & staying;
        rank /= 2;
    }
    if (is_first && slot != NO_TARGET)
        table[slot] = combine(table[slot], cell);
    __syncwarp();
}

/* Fills this warp's table from its share of the updates in [begin, end). */
FUNCTION void collect(Cell *table, const Updates &updates, u32 window, u32 begin, u32 end) {
    const u32 lane = threadIdx.x % 32;
    for (u32 slot = lane; slot < updates.window; slot += 32)
        table[slot] = empty_cell();
    __syncwarp();
    for (u32 first = begin - begin % 32 + threadIdx.x - lane; first < end;
         first += DEPTH * THREADS) {
        u32 slots[DEPTH];
        Cell cells[DEPTH];
#pragma unroll
        for (u32 step = 0; step < DEPTH; step++) {
            const u32 i = first + step * THREADS + lane;
            const bool is_inside = i >= begin && i < end;
            slots[step] = is_inside ? updates.targets[i] - window * updates.window : NO_TARGET;
            cells[step] = is_inside ? cell_of(updates.source[i * updates.stride], i) : empty_cell();
        }
#pragma unroll
        for (u32 step = 0; step < DEPTH; step++)
            if (first + step * THREADS < end)
                update_table(table, slots[step], cells[step]);
    }
}

FUNCTION Cell combine_tables(const Tables &tables, u32 slot) {
    Cell cell = tables[0][slot];
#pragma unroll
    for (u32 warp = 1; warp < WARPS; warp++)
        cell = combine(cell, tables[warp][slot]);
    return cell;
}

/* A partial table starts on a sector. */
FUNCTION i64 partial_at(const Updates &updates, u32 chunk) {
    return (i64)chunk * ((updates.window + 7) / 8 * 8);
}

KERNEL collect_chunks(Updates updates, Cell *partials) {
    __shared__ Tables tables;
    const u32 begin = blockIdx.x * updates.chunk, window = updates.targets[begin] / updates.window;
    const u32 end = smaller(begin + updates.chunk, start_of(updates, window + 1));
    collect(tables[threadIdx.x / 32], updates, window, begin, end);
    __syncthreads();
    for (u32 slot = threadIdx.x; slot < updates.window; slot += THREADS)
        partials[partial_at(updates, blockIdx.x) + slot] = combine_tables(tables, slot);
}

/* Adds this warp's share of the partial tables from `first` up to `end`. */
FUNCTION void take_partials(Cell *table, const Updates &updates, const Cell *partials, u32 first,
                            u32 end) {
    first += threadIdx.x / 32;
    for (u32 slot = threadIdx.x % 32; first < end && slot < updates.window; slot += 32) {
        Cell cell = table[slot];
#pragma unroll 16
        for (u32 chunk = first; chunk < end; chunk += WARPS)
            cell = combine(cell, partials[partial_at(updates, chunk) + slot]);
        table[slot] = cell;
    }
}

/* `x` is NULL for zeros, and may be the result. Without `partials`, there are no chunks. */
KERNEL write_windows(Updates updates, const Cell *partials, const Element *x, Element *result,
                     u32 size, const Fault *fault) {
    __shared__ Tables tables;
    const u32 begin = start_of(updates, blockIdx.x), end = start_of(updates, blockIdx.x + 1);
    if ((fault && fault->site) || (x == result && begin == end))
        return;
    Cell *table = tables[threadIdx.x / 32];
    const u32 first_chunk = (begin + updates.chunk - 1) / updates.chunk;
    collect(table, updates, blockIdx.x, begin,
            partials ? smaller(first_chunk * updates.chunk, end) : end);
    if (partials)
        take_partials(table, updates, partials, first_chunk,
                      (end + updates.chunk - 1) / updates.chunk);
    __syncthreads();

    const u32 first = blockIdx.x * updates.window;
    along_sectors(result + first, smaller(size - first, updates.window), threadIdx.x, THREADS,
                  [&](u32 slot) {
                      const Element old = x ? x[first + slot] : 0;
                      result[first + slot] = apply(old, combine_tables(tables, slot));
                  });
}
