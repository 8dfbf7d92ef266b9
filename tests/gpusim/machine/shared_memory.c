#include "machine/shared_memory.h"

#include "machine/warp.h"

#include <stdio.h>

enum { NO_THREAD = UINT16_MAX };

/* Who has made one kind of access to a cell since the last block barrier. Only a block barrier
 * orders two warps, so one witness from a second warp stands for all the rest. */
struct accessors {
    uint64_t time;
    lane_mask lanes;
    uint16_t warp;
    uint16_t outsider;
};

struct cell {
    struct accessors by_access[ACCESS_ATOMIC]; /* indexed by access - 1 */
};

/* Entry [a][b]: whatever lane b did before this time, lane a is sure to see. */
typedef uint64_t lane_clocks[WARP_SIZE][WARP_SIZE];

struct shared_memory {
    const struct kernel *kernel;
    struct extent dynamic;
    uint8_t *bytes;

    /* A cell is as wide as the kernel's narrowest access, so none is ever touched in part. */
    struct cell *cells;
    unsigned cell_shift;

    /* Time ticks at each barrier and each new block, so nothing has to be cleared for either. */
    uint64_t now;
    uint64_t block_start;
    uint64_t last_block_barrier;
    lane_clocks *clocks;
};

struct shared_memory *shared_memory_create(const struct kernel *kernel, size_t dynamic_size,
                                           unsigned warp_count) {
    struct shared_memory *shared = malloc(sizeof *shared);
    if (!shared)
        return NULL;
    *shared = (struct shared_memory){kernel, {kernel->dynamic_shared_address, dynamic_size}};
    size_t size = kernel->dynamic_shared_address + dynamic_size;
    if (size == 0)
        return shared;
    shared->cell_shift = (unsigned)__builtin_ctz(kernel->narrowest_shared_access);
    shared->bytes = malloc(size);
    shared->cells = calloc((size >> shared->cell_shift) + 1, sizeof *shared->cells);
    shared->clocks = calloc(warp_count, sizeof *shared->clocks);
    if (shared->bytes && shared->cells && shared->clocks)
        return shared;
    shared_memory_free(shared);
    return NULL;
}

void shared_memory_free(struct shared_memory *shared) {
    free(shared->bytes);
    free(shared->cells);
    free(shared->clocks);
    free(shared);
}

void shared_memory_start_block(struct shared_memory *shared) {
    shared->block_start = shared->last_block_barrier = ++shared->now;
}

void shared_memory_block_barrier(struct shared_memory *shared) {
    shared->last_block_barrier = ++shared->now;
}

void shared_memory_warp_barrier(struct shared_memory *shared, unsigned warp, lane_mask lanes) {
    if (!shared->clocks)
        return;
    shared->now++;
    uint64_t merged[WARP_SIZE] = {0};
    FOR_EACH_LANE(lane, lanes) {
        merged[lane] = shared->now;
        FOR_EACH_LANE(absent, ~lanes) {
            if (shared->clocks[warp][lane][absent] > merged[absent])
                merged[absent] = shared->clocks[warp][lane][absent];
        }
    }
    FOR_EACH_LANE(lane, lanes) {
        memcpy(shared->clocks[warp][lane], merged, sizeof merged);
    }
}

/* Those among the accessors' lanes that no warp barrier has put before `lane` of the same warp. */
static lane_mask unordered_lanes(const struct shared_memory *shared,
                                 const struct accessors *accessors, unsigned lane) {
    lane_mask unordered = 0;
    FOR_EACH_LANE(other, accessors->lanes & ~lane_bit(lane)) {
        if (shared->clocks[accessors->warp][lane][other] <= accessors->time)
            unordered |= lane_bit(other);
    }
    return unordered;
}

static unsigned find_rival(const struct shared_memory *shared, const struct accessors *accessors,
                           unsigned thread) {
    if (accessors->time < shared->last_block_barrier)
        return NO_THREAD;
    lane_mask rivals = accessors->warp == thread / WARP_SIZE
                           ? unordered_lanes(shared, accessors, thread % WARP_SIZE)
                           : accessors->lanes;
    return rivals ? accessors->warp * WARP_SIZE + first_lane(rivals) : accessors->outsider;
}

static void record(const struct shared_memory *shared, struct accessors *accessors,
                   unsigned thread) {
    unsigned lane = thread % WARP_SIZE;
    uint16_t warp = (uint16_t)(thread / WARP_SIZE);
    if (accessors->time < shared->last_block_barrier) {
        *accessors = (struct accessors){shared->now, lane_bit(lane), warp, NO_THREAD};
    } else if (accessors->warp != warp) {
        accessors->outsider = (uint16_t)thread;
    } else {
        /* Whoever is ordered after this access is ordered after those it follows: drop them. */
        if (accessors->time != shared->now)
            accessors->lanes = unordered_lanes(shared, accessors, lane);
        accessors->lanes |= lane_bit(lane);
        accessors->time = shared->now;
    }
}

static bool contains(struct extent extent, size_t address, size_t size) {
    return address >= extent.offset && address + size <= extent.offset + extent.size;
}

static bool is_in_bounds(const struct shared_memory *shared, size_t address, size_t size) {
    for (size_t i = 0; i < shared->kernel->shared_variables.count; i++)
        if (contains(shared->kernel->shared_variables.items[i], address, size))
            return true;
    return contains(shared->dynamic, address, size);
}

static bool access_cell(struct shared_memory *shared, size_t index, unsigned thread,
                        enum access access, struct refusal *refusal) {
    struct accessors *by_access = shared->cells[index].by_access;
    for (enum access earlier = ACCESS_READ; earlier <= ACCESS_ATOMIC; earlier++) {
        if (earlier == access && access != ACCESS_WRITE)
            continue;
        unsigned rival = find_rival(shared, &by_access[earlier - 1], thread);
        if (rival != NO_THREAD) {
            snprintf(refusal->text, sizeof refusal->text,
                     "shared-memory race: no barrier between this %s and the %s by thread %u",
                     access_name(access), access_name(earlier), rival);
            return false;
        }
    }
    if (access & ACCESS_READ && by_access[ACCESS_WRITE - 1].time < shared->block_start) {
        snprintf(refusal->text, sizeof refusal->text,
                 "unwritten shared memory: %s at 0x%zx, with no write or no barrier before it",
                 access_name(access), index << shared->cell_shift);
        return false;
    }
    record(shared, &by_access[access - 1], thread);
    return true;
}

uint8_t *shared_memory_access(struct shared_memory *shared, unsigned thread, size_t address,
                              size_t size, enum access access, struct refusal *refusal) {
    if (!is_in_bounds(shared, address, size)) {
        refusal->status = CUDA_ERROR_ILLEGAL_ADDRESS;
        snprintf(refusal->text, sizeof refusal->text,
                 "out of bounds: %zu-byte %s at 0x%zx, which is in no shared variable", size,
                 access_name(access), address);
        return NULL;
    }
    refusal->status = CUDA_ERROR_LAUNCH_FAILED;
    for (size_t i = address >> shared->cell_shift; i < (address + size) >> shared->cell_shift; i++)
        if (!access_cell(shared, i, thread, access, refusal))
            return NULL;
    return shared->bytes + address;
}
