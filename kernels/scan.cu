/* Prefix sums along rows of any length, as one segmented scan of the flat tensor.
 *
 * A block takes a span: several whole rows, or a part of one. It goes through the span in tiles of
 * aligned vectors, wherever the rows begin. It scans within each vector, and then across a warp's
 * lanes, its DEPTH vectors, the block's warps, and the tiles. An element's column says how far back
 * its row reaches, so no segment flags are needed. With rows of 6 and vectors of 4:
 *
 *     column   0 1 2 3 | 4 5 0 1 | 2 3 4 5
 *
 * the second lane's first two elements add the first lane's total, and the third lane adds only the
 * sum of the two elements before it. If there are too few rows to fill the GPU, sum_parts runs
 * first, and each block starts from the sum of the parts before its own. No block waits for
 * another.
 *
 * Settings: the types In, Out, Sum and Carry; WIDEN, from In to Sum; NARROW, from Sum to Out; and
 * WIDTH, the elements in a vector. */

constexpr u32 DEPTH = 4, WARP_TILE = 32 * DEPTH * WIDTH, TILE = WARPS * WARP_TILE;

/* Its elements are [begin, end), counted from `base`, which is aligned in both tensors. */
struct Span {
    i64 base;
    u32 begin, end;
};

/* The tensor is cut into groups of whole rows, and each group into `parts`. */
FUNCTION Span span_of_block(i64 count, i64 group_length, u32 parts, u32 part_length) {
    const i64 group = blockIdx.x / parts * group_length;
    const i64 first = group + (i64)(blockIdx.x % parts) * part_length;
    const i64 end = smaller(first + part_length, smaller(group + group_length, count));
    const u32 lead = first % 32;
    return {first - lead, lead, (u32)(end - first) + lead};
}

/* Where this thread's `step`th vector starts in a tile. */
FUNCTION u32 place_in_tile(u32 step) {
    return threadIdx.x / 32 * WARP_TILE + (step * 32 + threadIdx.x % 32) * WIDTH;
}

FUNCTION void load_tile(const In *x, Span span, u32 tile, Sum (&sums)[DEPTH][WIDTH]) {
    Packed<In, WIDTH> vectors[DEPTH];
#pragma unroll
    for (u32 step = 0; step < DEPTH; step++)
        vectors[step] =
            load_inside<WIDTH>(x + span.base, tile + place_in_tile(step), span.begin, span.end);
#pragma unroll
    for (u32 i = 0; i < DEPTH * WIDTH; i++)
        sums[i / WIDTH][i % WIDTH] = WIDEN(vectors[i / WIDTH][i % WIDTH]);
}

KERNEL sum_parts(const In *x, Carry *totals, i64 count, i64 length, u32 parts, u32 part_length) {
    if (blockIdx.x % parts == parts - 1)
        return; /* no part follows it */
    const Span span = span_of_block(count, length, parts, part_length);
    Carry total = 0;
    for (u32 tile = 0; tile < span.end; tile += TILE) {
        Sum terms[DEPTH][WIDTH], sum = 0;
        load_tile(x, span, tile, terms);
#pragma unroll
        for (u32 i = 0; i < WIDTH; i++)
            sum += (terms[0][i] + terms[1][i]) + (terms[2][i] + terms[3][i]);
        total += sum;
    }
    total = sum_up_to_thread(total);
    if (threadIdx.x == THREADS - 1)
        totals[blockIdx.x] = total;
}

FUNCTION Carry sum_of_earlier_parts(const Carry *totals, u32 parts) {
    __shared__ Carry shared;
    const u32 part = blockIdx.x % parts;
    if (!part)
        return 0;
    Carry total = 0;
    for (u32 earlier = threadIdx.x; earlier < part; earlier += THREADS)
        total += totals[blockIdx.x - part + earlier];
    total = sum_up_to_thread(total);
    if (threadIdx.x == THREADS - 1)
        shared = total;
    __syncthreads();
    return shared;
}

/* For a range of elements: the sum of those in its last row, and whether that row began before the
 * range. */
struct Tail {
    Sum sum;
    bool is_open;
};

FUNCTION Tail join(Tail first, Tail second) {
    return {(second.is_open ? first.sum : 0) + second.sum, first.is_open && second.is_open};
}

/* Scans a vector in place. Joins the warp's 32 vectors to `run`, and returns what came before this
 * one in that run. */
FUNCTION Tail scan_across_warp(Sum (&sums)[WIDTH], u32 column, u32 length, Tail &run) {
    const u32 lane = threadIdx.x % 32;
    u32 reach = column + 1; /* of the row, back from the latest element */
#pragma unroll
    for (u32 i = 1; i < WIDTH; i++) {
        sums[i] += reach == length ? 0 : sums[i - 1];
        reach = reach == length ? 1 : reach + 1;
    }
    Sum total = sums[WIDTH - 1];
#pragma unroll
    for (u32 distance = 1; distance < 32; distance *= 2) {
        Sum earlier = __shfl_up_sync(ALL_LANES, total, distance);
        if (lane >= distance && reach > distance * WIDTH)
            total += earlier;
    }
    const Sum previous = __shfl_up_sync(ALL_LANES, total, 1);
    const Tail before = join(run, {lane && column ? previous : 0, column > lane * WIDTH});
    run = join(run,
               {__shfl_sync(ALL_LANES, total, 31), __shfl_sync(ALL_LANES, reach, 31) > 32 * WIDTH});
    return before;
}

/* Joins the tile's warps to `carry`, and returns what came before this warp. The shared arrays are
 * double-buffered, so that one barrier is enough. */
FUNCTION Sum scan_across_block(Tail own, u32 turn, Carry &carry) {
    __shared__ Sum sums[2][WARPS];
    __shared__ bool are_open[2][WARPS];
    if (threadIdx.x % 32 == 0) {
        sums[turn][threadIdx.x / 32] = own.sum;
        are_open[turn][threadIdx.x / 32] = own.is_open;
    }
    __syncthreads();
    Tail run = {0, true}, before = run;
#pragma unroll
    for (u32 warp = 0; warp < WARPS; warp++) {
        before = warp == threadIdx.x / 32 ? run : before;
        run = join(run, {sums[turn][warp], are_open[turn][warp]});
    }
    const Sum start = join({(Sum)carry}, before).sum;
    carry = (run.is_open ? carry : 0) + run.sum;
    return start;
}

FUNCTION u32 advance(u32 column, u32 by, u32 length) {
    return column + by >= length ? column + by - length : column + by;
}

KERNEL scan(const In *x, Out *result, const Carry *totals, i64 count, i64 row_length,
            i64 group_length, u32 parts, u32 part_length) {
    const Span span = span_of_block(count, group_length, parts, part_length);
    Carry carry = sum_of_earlier_parts(totals, parts);

    /* A part counts as lying within a row that begins before it and ends after it. */
    const u32 length = parts > 1 ? 1u << 31 : (u32)row_length;
    const u32 first_column = parts > 1 ? 1 : length - span.begin % length;
    const u32 tile_step = TILE % length;
    u32 columns[DEPTH];
#pragma unroll
    for (u32 step = 0; step < DEPTH; step++)
        columns[step] = (first_column + place_in_tile(step)) % length;

    for (u32 tile = 0; tile < span.end; tile += TILE) {
        Sum sums[DEPTH][WIDTH];
        load_tile(x, span, tile, sums);
        Tail run = {0, true}, before[DEPTH];
#pragma unroll
        for (u32 step = 0; step < DEPTH; step++)
            before[step] = scan_across_warp(sums[step], columns[step], length, run);
        const Tail start = {scan_across_block(run, tile / TILE % 2, carry)};
#pragma unroll
        for (u32 step = 0; step < DEPTH; step++) {
            const Sum earlier = join(start, before[step]).sum;
            Vector<Out, WIDTH> vector;
#pragma unroll
            for (u32 i = 0; i < WIDTH; i++)
                vector.at[i] = NARROW((i < length - columns[step] ? earlier : 0) + sums[step][i]);
            store_inside(result + span.base, tile + place_in_tile(step), span.begin, span.end,
                         vector);
            columns[step] = advance(columns[step], tile_step, length);
        }
    }
}
