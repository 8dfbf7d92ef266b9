/* Loads, stores and atomics: where every address is checked and counted. */
#include "machine/arithmetic.h"
#include "machine/warp.h"
#include "ptx/opcode.h"

#include <inttypes.h>
#include <stdio.h>

/* A generic address of shared, local or parameter memory has its space in the top byte.
 * Global and constant addresses are generic as they stand. */
enum { WINDOW_SHIFT = 56, SECTOR_SIZE = 32 };

static uint64_t window_of(enum space space) {
    return space <= SPACE_PARAMETER ? (uint64_t)space << WINDOW_SHIFT : 0;
}

static enum space space_of(uint64_t generic_address) {
    uint64_t window = generic_address >> WINDOW_SHIFT;
    return window >= SPACE_SHARED && window <= SPACE_PARAMETER ? (enum space)window : SPACE_GLOBAL;
}

/* One instruction's accesses, for all its lanes. */
struct request {
    struct warp *warp;
    enum access access;
    size_t size;
    uint8_t *bytes[WARP_SIZE];

    struct allocation *allocation; /* of the last lane, and so most likely of the next */
    unsigned global_count;
    uint64_t sectors[WARP_SIZE];
    unsigned sector_count;
    uint64_t highest_sector;
    struct refusal refusal;
};

static bool is_new_sector(struct request *request, uint64_t sector) {
    if (sector > request->highest_sector)
        request->highest_sector = sector;
    else
        for (unsigned i = request->sector_count; i-- > 0;)
            if (request->sectors[i] == sector)
                return false;
    request->sectors[request->sector_count++] = sector;
    return true;
}

static void count_global(struct request *request, uint64_t address) {
    struct traffic *traffic = &request->allocation->traffic;
    bool is_new = is_new_sector(request, address / SECTOR_SIZE);
    request->global_count++;
    if (request->access & ACCESS_READ) {
        traffic->bytes_read += request->size;
        traffic->sectors_read += is_new;
    }
    if (request->access & ACCESS_WRITE) {
        traffic->bytes_written += request->size;
        traffic->sectors_written += is_new;
    }
}

static uint8_t *refuse(struct request *request, CUresult status, const char *problem,
                       const char *place, uint64_t address) {
    request->refusal.status = status;
    snprintf(request->refusal.text, sizeof request->refusal.text,
             "%s: %zu-byte %s at %s address 0x%" PRIx64, problem, request->size,
             access_name(request->access), place, address);
    return NULL;
}

static uint8_t *locate_global(struct request *request, uint64_t address) {
    struct allocation *allocation = request->allocation;
    if (!allocation || !memory_try_access(allocation, address, request->size, request->access)) {
        allocation = memory_access(address, request->size, request->access, &request->refusal);
        if (!allocation)
            return NULL;
        if (allocation->device != request->warp->launch->kernel->device)
            return refuse(request, CUDA_ERROR_ILLEGAL_ADDRESS, "another device's memory", "global",
                          address);
        request->allocation = allocation;
        if (allocation->kind != ALLOCATION_CONSTANT)
            tally_touch(&request->warp->launch->tally, allocation);
    }
    if (allocation->kind != ALLOCATION_CONSTANT)
        count_global(request, address);
    else if (request->access != ACCESS_READ)
        return refuse(request, CUDA_ERROR_ILLEGAL_ADDRESS, "read-only memory", "constant", address);
    return memory_bytes(allocation, address);
}

static uint8_t *locate_within(struct request *request, uint8_t *bytes, size_t size,
                              const char *place, uint64_t address) {
    if (address >= size || request->size > size - address)
        return refuse(request, CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds", place, address);
    return bytes + address;
}

/* Only local memory must be written before it is read: an argument may carry a struct's padding. */
static uint8_t *locate_in_frame(struct request *request, enum space space, uint64_t address,
                                unsigned lane) {
    struct warp *warp = request->warp;
    size_t frame_size = warp->launch->kernel->frame_size;
    uint8_t *bytes = locate_within(request, warp->frames + lane * frame_size, frame_size,
                                   space == SPACE_LOCAL ? "local" : "argument", address);
    if (!bytes)
        return NULL;
    bool *written = warp->frames_written + (bytes - warp->frames);
    for (size_t i = 0; i < request->size; i++) {
        if (request->access == ACCESS_WRITE)
            written[i] = true;
        else if (space == SPACE_LOCAL && !written[i])
            return refuse(request, CUDA_ERROR_ILLEGAL_ADDRESS, "unwritten local memory", "local",
                          address);
    }
    return bytes;
}

static uint8_t *locate(struct request *request, enum space space, uint64_t address, unsigned lane) {
    struct warp *warp = request->warp;
    struct launch *launch = warp->launch;
    if (address & (request->size - 1))
        return refuse(request, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned", "the", address);
    if (space == SPACE_GENERIC) {
        space = space_of(address);
        address -= window_of(space);
    }
    switch (space) {
    case SPACE_SHARED:
        launch->tally.counters.shared_bytes += request->size;
        return shared_memory_access(launch->shared, warp->index * WARP_SIZE + lane,
                                    (uint32_t)address, request->size, request->access,
                                    &request->refusal);
    case SPACE_LOCAL:
        launch->tally.counters.local_bytes += request->size;
        return locate_in_frame(request, space, address, lane);
    case SPACE_ARGUMENT: return locate_in_frame(request, space, address, lane);
    case SPACE_PARAMETER:
        if (request->access != ACCESS_READ)
            return refuse(request, CUDA_ERROR_ILLEGAL_ADDRESS, "read-only memory", "parameter",
                          address);
        return locate_within(request, launch->parameters, launch->kernel->parameter_size,
                             "parameter", address);
    default: return locate_global(request, address);
    }
}

/* Finds each lane's bytes, or fails the launch. */
static bool resolve(struct request *request, struct warp *warp,
                    const struct instruction *instruction, lane_mask lanes, enum access access) {
    /* Field by field, because zeroing the arrays would cost as much as the accesses. */
    request->warp = warp;
    request->access = access;
    request->size = instruction->vector * instruction->type->bits / 8;
    request->allocation = NULL;
    request->global_count = request->sector_count = 0;
    request->highest_sector = 0;
    request->refusal.status = CUDA_SUCCESS;

    const uint64_t *bases = warp->rows[instruction->address];
    FOR_EACH_LANE(lane, lanes) {
        request->bytes[lane] =
            locate(request, instruction->space, bases[lane] + instruction->offset, lane);
        if (!request->bytes[lane]) {
            warp_fault(warp, lane, instruction, request->refusal.status, "%s",
                       request->refusal.text);
            return false;
        }
    }
    gpusim_counters *counters = &warp->launch->tally.counters;
    int width = __builtin_ctzll(request->size);
    if (access & ACCESS_READ)
        counters->loads_by_width[width] += request->global_count;
    if (access & ACCESS_WRITE)
        counters->stores_by_width[width] += request->global_count;
    return true;
}

/* Each memcpy has a constant size, so that it is one move. The host is little-endian too. */
static inline uint64_t read_bits(const uint8_t *bytes, unsigned bits) {
    uint16_t narrow;
    uint32_t word;
    uint64_t wide;
    switch (bits) {
    case 8: return *bytes;
    case 16: memcpy(&narrow, bytes, sizeof narrow); return narrow;
    case 32: memcpy(&word, bytes, sizeof word); return word;
    default: memcpy(&wide, bytes, sizeof wide); return wide;
    }
}

static inline void write_bits(uint8_t *bytes, unsigned bits, uint64_t value) {
    switch (bits) {
    case 8: memcpy(bytes, &value, 1); break;
    case 16: memcpy(bytes, &value, 2); break;
    case 32: memcpy(bytes, &value, 4); break;
    default: memcpy(bytes, &value, 8); break;
    }
}

static void load(struct warp *warp, const struct instruction *instruction, lane_mask lanes) {
    /* Where every lane names the same parameter, one check serves them all. */
    bool is_uniform = instruction->space == SPACE_PARAMETER && instruction->address < 0;
    unsigned leader = first_lane(lanes);
    struct request request;
    if (!resolve(&request, warp, instruction, is_uniform ? lane_bit(leader) : lanes, ACCESS_READ))
        return;
    const struct type type = *instruction->type;
    for (size_t i = 0; i < instruction->vector; i++) {
        uint64_t *result = warp->rows[instruction->results[i]];
        FOR_EACH_LANE(lane, lanes) {
            const uint8_t *bytes = request.bytes[is_uniform ? leader : lane];
            result[lane] = extend(&type, read_bits(bytes + i * type.bits / 8, type.bits));
        }
    }
}

static void store(struct warp *warp, const struct instruction *instruction, lane_mask lanes) {
    struct request request;
    if (!resolve(&request, warp, instruction, lanes, ACCESS_WRITE))
        return;
    unsigned bits = instruction->type->bits;
    for (size_t i = 0; i < instruction->vector; i++) {
        const uint64_t *source = warp->rows[instruction->sources[i]];
        FOR_EACH_LANE(lane, lanes) {
            write_bits(request.bytes[lane] + i * bits / 8, bits, source[lane]);
        }
    }
}

/* What an atomic leaves in memory. */
typedef uint64_t update_function(const struct instruction *instruction, uint64_t old, uint64_t a,
                                 uint64_t b);

static void update(struct warp *warp, const struct instruction *instruction, lane_mask lanes,
                   update_function *function) {
    struct request request;
    if (!resolve(&request, warp, instruction, lanes, ACCESS_ATOMIC))
        return;
    unsigned bits = instruction->type->bits;
    FOR_EACH_LANE(lane, lanes) {
        uint64_t old = read_bits(request.bytes[lane], bits);
        write_bits(request.bytes[lane], bits,
                   function(instruction, old, warp->rows[instruction->sources[0]][lane],
                            warp->rows[instruction->sources[1]][lane]));
        warp->rows[instruction->results[0]][lane] = old;
    }
}

/* Defines the executor `name`. The body that follows is its update_function. */
#define ATOMIC(name)                                                                               \
    static update_function name##_update;                                                          \
    static void name(struct warp *warp, const struct instruction *instruction, lane_mask lanes) {  \
        update(warp, instruction, lanes, name##_update);                                           \
    }                                                                                              \
    static uint64_t name##_update(const struct instruction *instruction, uint64_t old, uint64_t a, \
                                  MAYBE_UNUSED uint64_t b)

ATOMIC(atomic_combine) {
    return combine_integers(instruction, old, a);
}

ATOMIC(atomic_swap_if_equal) {
    return old == (a & instruction->type->mask) ? b : old;
}

/* An f32 atomic flushes subnormal numbers, except in shared memory. */
ATOMIC(atomic_add_floats) {
    const struct type *type = instruction->type;
    bool flushes = type->class == CLASS_F32 && instruction->space != SPACE_SHARED;
    uint64_t result = 0;
    for (unsigned part = 0; part < part_count(type); part++) {
        double left = decode_part(type, old, part);
        double right = decode_part(type, a, part);
        double sum = flushes
                         ? flush_subnormal(type->format, flush_subnormal(type->format, left) +
                                                             flush_subnormal(type->format, right))
                         : left + right;
        result |= float_encode(type->format, sum, ROUND_NEAREST_EVEN) << (part * part_bits(type));
    }
    return result;
}

LANEWISE(to_generic) {
    return a + window_of(instruction->space);
}

LANEWISE(from_generic) {
    return a - window_of(instruction->space);
}

LANEWISE(is_in_space) {
    return space_of(a) == instruction->space;
}

const struct opcode memory_opcodes[] = {
    {"ld", "Ra", load, CLASS_STORABLE, HAS_SPACE | HAS_VECTOR | HAS_HINT},
    {"ldu", "Ra", load, CLASS_STORABLE, HAS_SPACE | HAS_VECTOR},
    {"st", "aS", store, CLASS_STORABLE, HAS_SPACE | HAS_VECTOR | HAS_HINT},
    {"atom", "ras", atomic_combine, CLASS_INTEGER, HAS_SPACE | HAS_HINT, HAS_COMBINER},
    {"atom", "ras", atomic_add_floats, CLASS_FLOAT, HAS_SPACE | HAS_HINT, HAS_COMBINER},
    {"atom.cas", "rass", atomic_swap_if_equal, CLASS_INTEGER, HAS_SPACE | HAS_HINT},
    {"red", "as", atomic_combine, CLASS_INTEGER, HAS_SPACE | HAS_HINT, HAS_COMBINER},
    {"red", "as", atomic_add_floats, CLASS_FLOAT, HAS_SPACE | HAS_HINT, HAS_COMBINER},
    {"cvta", "rs", to_generic, CLASS_INTEGER, .required = HAS_SPACE},
    {"cvta.to", "rs", from_generic, CLASS_INTEGER, .required = HAS_SPACE},
    {"isspacep", "rs", is_in_space, 0, .required = HAS_SPACE},
    {0},
};
