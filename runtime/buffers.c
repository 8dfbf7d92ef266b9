/* Where each buffer lies, and filling, clearing and copying whole buffers. */
#include "runtime/executable.h"

void memory_release(Executable *executable, Memory *memory) {
    if (memory->is_allocated)
        executable->backend->release(executable->backend, memory->reserved);
    *memory = (Memory){0};
}

static void set_address(Executable *executable, Memory *memory, char *address) {
    executable->address_changes += memory->address != address;
    memory->address = address;
}

Status memory_reserve(Executable *executable, Memory *memory, size_t bytes, Error *error) {
    if (memory->bound && bytes <= memory->bound_capacity) {
        set_address(executable, memory, memory->bound);
        return DTYPEC_OK;
    }
    if (bytes > memory->capacity && is_dry_run(executable->backend)) {
        *memory = (Memory){.reserved = DRY_RUN_ADDRESS, .capacity = bytes};
    } else if (bytes > memory->capacity) {
        if (executable->backend->capture)
            return FAIL(error, DTYPEC_BAD_INPUT, NOT_WARMED_UP);
        memory_release(executable, memory);
        char *reserved;
        TRY(executable->backend->allocate(executable->backend, bytes, &reserved, error));
        *memory = (Memory){.reserved = reserved, .capacity = bytes, .is_allocated = true};
    }
    set_address(executable, memory, memory->reserved);
    return DTYPEC_OK;
}

char *buffer_address(const Executable *executable, const Buffer *buffer) {
    return executable->memories[buffer->index].address;
}

Status buffer_reserve(Executable *executable, const Buffer *buffer, size_t *bytes, Error *error) {
    int64_t size;
    TRY(symbols_evaluate(&executable->symbols, buffer->bytes, &size, error));
    if (size < 0)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s comes to a negative size with these inputs",
                    node_label(executable->temporary, buffer->value->node));
    *bytes = (size_t)size;
    return memory_reserve(executable, &executable->memories[buffer->index], *bytes, error);
}

Filling filling_for(const Executable *executable, bool is_callers) {
    bool is_on_device = is_callers ? executable->shares_memory : !executable->backend->target.cuda;
    return is_on_device ? BORROW : COPY_FROM_HOST;
}

bool buffer_can_use(const Executable *executable, const Buffer *buffer, const void *data) {
    int alignment = executable->backend->target.cuda ? VECTOR_BYTES : buffer->alignment;
    return (uintptr_t)data % (uintptr_t)alignment == 0;
}

Status buffer_fill(Executable *executable, const Buffer *buffer, const Tensor *tensor,
                   Filling filling, Error *error) {
    Backend *backend = executable->backend;
    Memory *memory = &executable->memories[buffer->index];
    if (filling == BORROW && buffer_can_use(executable, buffer, tensor->data)) {
        set_address(executable, memory, (char *)tensor->data);
        return DTYPEC_OK;
    }
    size_t bytes;
    if (!tensor_bytes(tensor, &bytes) || !bytes)
        return DTYPEC_OK;
    TRY(memory_reserve(executable, memory, bytes, error));
    return backend->copy(backend, filling == COPY_FROM_HOST ? TO_DEVICE : WITHIN_DEVICE,
                         memory->address, tensor->data, bytes, error);
}

Status buffer_copy(Executable *executable, const Buffer *to, const Buffer *from, Error *error) {
    size_t bytes;
    TRY(buffer_reserve(executable, to, &bytes, error));
    if (!bytes || to == from)
        return DTYPEC_OK;
    return executable->backend->copy(executable->backend, WITHIN_DEVICE,
                                     buffer_address(executable, to),
                                     buffer_address(executable, from), bytes, error);
}

Status buffer_clear(Executable *executable, const Buffer *buffer, Error *error) {
    size_t bytes;
    TRY(buffer_reserve(executable, buffer, &bytes, error));
    Backend *backend = executable->backend;
    return bytes ? backend->clear(backend, buffer_address(executable, buffer), bytes, error)
                 : DTYPEC_OK;
}
