#include "runtime/cpu/gemm/weights.h"

#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "runtime/cpu/calls.h"

typedef struct PackedWeight {
    struct PackedWeight *next; /* in the call's list */
    Packer *pack;
    const Call *call; /* that met it first */
    Array source;
    Bytes in_file; /* empty unless its pages can be released */
    char *memory;
    int64_t bytes;
    bool is_filled;
} PackedWeight;

static Bytes find_in_file(const Backend *backend, const Array *dense) {
    Bytes part = {dense->address, (size_t)dtype_bytes(dense->dtype)};
    for (int axis = 0; axis < dense->rank; axis++)
        part.length *= (size_t)dense->sizes[axis];
    for (int i = 0; i < backend->mapped_weights.count; i++) {
        Bytes mapped = backend->mapped_weights.items[i];
        size_t offset = (uintptr_t)part.bytes - (uintptr_t)mapped.bytes;
        if (offset < mapped.length && part.length <= mapped.length - offset)
            return part;
    }
    return (Bytes){0};
}

/* Calls that read one weight in the same way share its packed form. */
static bool is_packed_for(const PackedWeight *weight, const BoundCall *bound, Packer *pack) {
    const Array *kept = &weight->source, *wanted = &bound->operands[1];
    const Call *first = weight->call, *call = bound->call;
    return kept->address == wanted->address && weight->pack == pack &&
           !memcmp(kept->sizes, wanted->sizes, sizeof kept->sizes) &&
           !memcmp(kept->strides, wanted->strides, sizeof kept->strides) &&
           !memcmp(first->window.stride, call->window.stride, sizeof call->window.stride) &&
           !memcmp(first->window.dilation, call->window.dilation, sizeof call->window.dilation) &&
           first->window.groups == call->window.groups;
}

static void free_packed(void *weight) {
    memory_free(((PackedWeight *)weight)->memory);
}

static PackedWeight *new_weight(Cpu *cpu) {
    PackedWeight *weight = NEW(cpu->arena, PackedWeight);
    arena_defer(cpu->arena, free_packed, weight);
    return weight;
}

static PackedWeight *find_or_add(Cpu *cpu, const BoundCall *bound, Packer *pack) {
    const Array *source = &bound->operands[1];
    PackedWeight **list = &cpu->calls->kept[(uintptr_t)source->address % WEIGHT_LISTS];
    for (PackedWeight *weight = *list; weight; weight = weight->next)
        if (is_packed_for(weight, bound, pack))
            return weight;
    PackedWeight *weight = new_weight(cpu);
    *weight =
        (PackedWeight){*list, pack, bound->call, *source, find_in_file(&cpu->backend, source)};
    return *list = weight;
}

/* A call whose operands are all constant runs once, and they may be freed afterwards. */
static bool can_keep(const BoundCall *bound) {
    return bound->operands[1].is_constant && !bound->call->operands[0].value->invariant;
}

static Status reserve(Cpu *cpu, PackedWeight *weight, int64_t bytes, Error *error) {
    if (weight->bytes >= bytes)
        return DTYPEC_OK;
    memory_free(weight->memory);
    weight->bytes = 0;
    TRY(cpu->backend.allocate(&cpu->backend, (size_t)bytes, &weight->memory, error));
    weight->bytes = bytes;
    return DTYPEC_OK;
}

Status passing_memory(Cpu *cpu, int64_t bytes, char **memory, Error *error) {
    if (cpu->backend.scratch)
        return scratch_take(cpu->backend.scratch, SCRATCH_WEIGHT, (size_t)bytes, memory, error);
    if (!cpu->calls->passing)
        cpu->calls->passing = new_weight(cpu);
    TRY(reserve(cpu, cpu->calls->passing, bytes, error));
    *memory = cpu->calls->passing->memory;
    return DTYPEC_OK;
}

Status packed_weight(Cpu *cpu, const BoundCall *bound, Packer *pack, const void *context,
                     int64_t bytes, const char **packed, Error *error) {
    if (!can_keep(bound)) {
        char *memory;
        TRY(passing_memory(cpu, bytes, &memory, error));
        *packed = memory;
        return pack(cpu, context, memory, error);
    }
    PackedWeight *weight = find_or_add(cpu, bound, pack);
    TRY(reserve(cpu, weight, bytes, error));
    if (!weight->is_filled) {
        TRY(pack(cpu, context, weight->memory, error));
        weight->is_filled = !is_dry_run(&cpu->backend);
        if (weight->is_filled && weight->in_file.length)
            file_drop_pages(weight->in_file);
    }
    *packed = weight->memory;
    return DTYPEC_OK;
}

/* The system can evict a file's pages when it is short of memory, but not those of a copy. */
static bool has_room_to_replace(const Cpu *cpu, int64_t bytes) {
    int64_t memory = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return cpu->calls->replaced_bytes + bytes <= memory / 4;
}

Status replaced_weight(Cpu *cpu, const BoundCall *bound, Packer *pack, const void *context,
                       int64_t bytes, const char **packed, Error *error) {
    *packed = NULL;
    if (!can_keep(bound) || !cpu->backend.mapped_weights.count)
        return DTYPEC_OK;
    PackedWeight *weight = find_or_add(cpu, bound, pack);
    if (weight->memory)
        return packed_weight(cpu, bound, pack, context, bytes, packed, error);
    if (!weight->in_file.length || !has_room_to_replace(cpu, bytes)) {
        weight->in_file = (Bytes){0};
        return DTYPEC_OK;
    }
    /* Now, so that no later run allocates. It takes no pages until it is filled. */
    cpu->calls->replaced_bytes += bytes;
    TRY(reserve(cpu, weight, bytes, error));
    if (is_dry_run(&cpu->backend)) /* which must take the path that the run after it will */
        *packed = weight->memory;
    return DTYPEC_OK;
}
