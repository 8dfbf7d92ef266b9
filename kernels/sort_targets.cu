/* A stable sort of a scatter's targets, each with a payload: its element of the source, or where
 * none is given, its own position. Only the bits of a target from `shift` up count.
 *
 * It is a radix sort, lowest digit first, with two launches for each. count_digits says how many of
 * each digit a block has. From those, each block of `distribute` computes where its own go. It
 * orders a tile in shared memory, and writes each digit's run in whole sectors. A short list is
 * sorted by one launch of sort_few.
 *
 * Settings: Payload, and DEPTH, the targets that a thread takes from a tile. */

constexpr u32 TILE = THREADS * DEPTH, NO_DIGIT = THREADS, FEW = 2048;

FUNCTION Payload payload_at(const Payload *payloads, i64 stride, u32 i) {
    return payloads ? payloads[i * stride] : (Payload)i;
}

/* A thread counts the targets that must come before its own. */
KERNEL sort_few(const u32 *targets, const Payload *payloads, i64 stride, u32 *sorted_targets,
                Payload *sorted_payloads, u32 count, u32 shift) {
    __shared__ u32 keys[FEW];
    for (u32 i = threadIdx.x; i < count; i += THREADS)
        keys[i] = targets[i] >> shift;
    __syncthreads();
    const u32 own = blockIdx.x * THREADS + threadIdx.x;
    if (own >= count)
        return;
    u32 rank = 0;
    for (u32 i = 0; i < count; i++)
        rank += keys[i] < keys[own] + (i < own);
    sorted_targets[rank] = targets[own];
    sorted_payloads[rank] = payload_at(payloads, stride, own);
}

/* Each block has `share` targets. There are at most THREADS `digits`, a power of two. */
KERNEL count_digits(const u32 *targets, u32 *counts, u32 count, u32 share, u32 shift, u32 digits) {
    __shared__ u32 bins[THREADS];
    bins[threadIdx.x] = 0;
    __syncthreads();
    const u32 begin = blockIdx.x * share, end = smaller(count - begin, share) + begin;
#pragma unroll 8
    for (u32 i = begin + threadIdx.x; i < end; i += THREADS)
        atomicAdd(&bins[targets[i] >> shift & (digits - 1)], 1);
    __syncthreads();
    if (threadIdx.x < digits)
        counts[blockIdx.x * digits + threadIdx.x] = bins[threadIdx.x];
}

/* Where this block's first target goes whose digit is this thread's number. */
FUNCTION u32 first_destination(const u32 *counts, u32 digits) {
    __shared__ u32 in_all[THREADS], in_earlier[THREADS];
    in_all[threadIdx.x] = in_earlier[threadIdx.x] = 0;
    __syncthreads();
    u32 all = 0, earlier = 0;
#pragma unroll 8
    for (u32 i = threadIdx.x; i < gridDim.x * digits; i += THREADS) {
        all += counts[i];
        earlier += i < blockIdx.x * digits ? counts[i] : 0;
    }
    atomicAdd(&in_all[threadIdx.x & (digits - 1)], all);
    atomicAdd(&in_earlier[threadIdx.x & (digits - 1)], earlier);
    __syncthreads();
    return sum_up_to_thread(in_all[threadIdx.x]) - in_all[threadIdx.x] + in_earlier[threadIdx.x];
}

/* How many with this digit the warp has met before this lane's. Counts all 32 in `seen`. */
FUNCTION u32 rank_in_warp(u16 *seen, u32 digit) {
    const u32 peers = __match_any_sync(ALL_LANES, digit);
    const u32 ahead = __popc(peers & ((1u << threadIdx.x % 32) - 1));
    const u32 before = digit == NO_DIGIT ? 0 : seen[digit];
    __syncwarp();
    if (digit != NO_DIGIT && !ahead)
        seen[digit] = before + __popc(peers);
    __syncwarp();
    return before + ahead;
}

/* A digit's targets in the ordered tile. */
struct Run {
    u32 start, count, destination;
};

/* Turns the warps' counts of this thread's digit into where each warp's start in the tile. */
FUNCTION Run lay_out_digit(u16 (&seen)[WARPS][THREADS], u32 destination) {
    u32 count = 0;
    for (u32 warp = 0; warp < WARPS; warp++)
        count += seen[warp][threadIdx.x];
    const Run run = {sum_up_to_thread(count) - count, count, destination};
    for (u32 warp = 0, next = run.start; warp < WARPS; warp++) {
        const u32 own = seen[warp][threadIdx.x];
        seen[warp][threadIdx.x] = next;
        next += own;
    }
    return run;
}

template <typename T> FUNCTION void write_run(T *sorted, const T *tile, Run run) {
    along_sectors(sorted + run.destination, run.count, threadIdx.x % 32, 32,
                  [&](u32 i) { sorted[run.destination + i] = tile[run.start + i]; });
}

KERNEL distribute(const u32 *targets, const Payload *payloads, i64 stride, u32 *sorted_targets,
                  Payload *sorted_payloads, const u32 *counts, u32 count, u32 share, u32 shift,
                  u32 digits) {
    __shared__ u32 tile_targets[TILE];
    __shared__ Payload tile_payloads[TILE];
    __shared__ u16 seen[WARPS][THREADS];
    __shared__ Run runs[THREADS];
    const u32 warp = threadIdx.x / 32;
    const u32 begin = blockIdx.x * share, end = smaller(count - begin, share) + begin;
    u32 destination = first_destination(counts, digits);

    for (u32 tile = begin; tile < end; tile += TILE) {
        const u32 first = tile + warp * 32 * DEPTH + threadIdx.x % 32;
        u32 own[DEPTH], ranks[DEPTH];
        auto digit_at = [&](u32 i) {
            return first + 32 * i < end ? own[i] >> shift & (digits - 1) : NO_DIGIT;
        };
#pragma unroll
        for (u32 i = 0; i < DEPTH; i++)
            own[i] = first + 32 * i < end ? targets[first + 32 * i] : 0;
        for (u32 i = 0; i < WARPS; i++)
            seen[i][threadIdx.x] = 0;
        __syncthreads();
#pragma unroll
        for (u32 i = 0; i < DEPTH; i++)
            ranks[i] = rank_in_warp(seen[warp], digit_at(i));
        __syncthreads();
        runs[threadIdx.x] = lay_out_digit(seen, destination);
        destination += runs[threadIdx.x].count;
        __syncthreads();
#pragma unroll
        for (u32 i = 0; i < DEPTH; i++) {
            if (digit_at(i) != NO_DIGIT) {
                const u32 slot = seen[warp][digit_at(i)] + ranks[i];
                tile_targets[slot] = own[i];
                tile_payloads[slot] = payload_at(payloads, stride, first + 32 * i);
            }
        }
        __syncthreads();
        for (u32 digit = warp; digit < digits; digit += WARPS) {
            write_run(sorted_targets, tile_targets, runs[digit]);
            write_run(sorted_payloads, tile_payloads, runs[digit]);
        }
    }
}

/* starts[i] is how many sorted targets are below i << shift, for each i up to `groups`. */
KERNEL find_starts(const u32 *targets, u32 *starts, u32 count, u32 groups, u32 shift) {
    const u32 group = blockIdx.x * THREADS + threadIdx.x;
    if (group > groups)
        return;
    u32 low = 0, high = count;
    while (low < high) {
        const u32 middle = (low + high) / 2;
        if (targets[middle] >> shift < group)
            low = middle + 1;
        else
            high = middle;
    }
    starts[group] = low;
}
