/* Loads the shards of parameters that a rank uses (see codegen/lower/shard.c). Nothing outside a
 * shard is read.
 *
 * A shard is copied as runs of contiguous bytes. Of w[8, 6], the shard w[4:8] is one run of 24
 * elements, which can be used where it lies. w[:, 3:6] is 8 runs of 3, which are gathered. */
#include <string.h>

#include "runtime/executable.h"

typedef struct {
    const Tensor *type;
    const Shard *shard;
    int axes; /* the leading ones, which tell the runs apart */
    size_t count, bytes;
} Runs;

static Runs runs_of(const Tensor *type, const Shard *shard) {
    Runs runs = {type, shard, type->rank, .count = 1};
    int64_t length = 1;
    while (runs.axes &&
           (type->shape[runs.axes - 1] == 1 || shard->strides[runs.axes - 1] == length))
        length *= type->shape[--runs.axes];
    runs.bytes = (size_t)length * (size_t)dtype_bytes(type->dtype);
    for (int axis = 0; axis < runs.axes; axis++)
        runs.count *= (size_t)type->shape[axis];
    return runs;
}

static const char *run_start(const Runs *runs, size_t number) {
    int64_t offset = 0, rest = (int64_t)number;
    for (int axis = runs->axes - 1; axis >= 0; rest /= runs->type->shape[axis--])
        offset += rest % runs->type->shape[axis] * runs->shard->strides[axis];
    return (const char *)runs->type->data + offset * dtype_bytes(runs->type->dtype);
}

static Status gather_on_device(Executable *executable, const Buffer *buffer, const Runs *runs,
                               Error *error) {
    size_t bytes;
    TRY(buffer_reserve(executable, buffer, &bytes, error));
    for (size_t i = 0; i < runs->count; i++)
        TRY(executable->backend->copy(executable->backend, WITHIN_DEVICE,
                                      buffer_address(executable, buffer) + i * runs->bytes,
                                      run_start(runs, i), runs->bytes, error));
    return DTYPEC_OK;
}

static Status gather_on_host(Executable *executable, const Buffer *buffer, const Runs *runs,
                             Error *error) {
    Arena *scratch = arena_child(executable->temporary);
    char *packed = arena_allocate(scratch, runs->count, runs->bytes);
    for (size_t i = 0; i < runs->count; i++)
        memcpy(packed + i * runs->bytes, run_start(runs, i), runs->bytes);
    Tensor dense = *runs->type;
    dense.data = packed;
    Status status = buffer_fill(executable, buffer, &dense, COPY_FROM_HOST, error);
    arena_free(scratch);
    return status;
}

static Status load_shard(Executable *executable, const Buffer *buffer, const Binding *param,
                         Error *error) {
    const Value *source = buffer->value;
    Tensor type = {param->tensor->name, source->dtype, source->shape.rank};
    for (int axis = 0; axis < type.rank; axis++)
        type.shape[axis] = source->shape.sizes[axis]->constant;
    type.data = (const char *)param->tensor->data + source->shard->offset * dtype_bytes(type.dtype);

    Runs runs = runs_of(&type, source->shard);
    Filling filling = filling_for(executable, !param->is_from_file);
    if (runs.count == 1)
        return buffer_fill(executable, buffer, &type, filling, error);
    return (filling == BORROW ? gather_on_device : gather_on_host)(executable, buffer, &runs,
                                                                   error);
}

Status shards_load(Executable *executable, Error *error) {
    Map params = {executable->temporary};
    for (int i = 0; i < executable->params.count; i++)
        map_put_string(&params, executable->params.items[i].node->attributes.name,
                       &executable->params.items[i]);
    for (int i = 0; i < executable->plan->buffers.count; i++) {
        const Buffer *buffer = executable->plan->buffers.items[i];
        if (buffer->value->shard)
            TRY(load_shard(executable, buffer,
                           map_get_string(&params, buffer->value->node->attributes.name), error));
    }
    return DTYPEC_OK;
}
