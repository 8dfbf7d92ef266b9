#include "codegen/fuse/kernel_key.h"

/* Sizes are interned, so their addresses stand for them. */
#define NOTE(key, ...) \
    text_append(&(key)->bytes, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}))

int kernel_key_position(const KernelKey *key, const Value *value) {
    const int *place = map_get(&key->places, &value, sizeof value);
    return place ? *place : -1;
}

static void note_value(KernelKey *key, const Group *group, const Value *value) {
    Arena *arena = key->bytes.arena;
    int place = kernel_key_position(key, value);
    NOTE(key, place);
    if (place >= 0)
        return;
    map_put(&key->places, &value, sizeof value, arena_copy(arena, &key->values.count, sizeof(int)));
    PUSH(arena, &key->values, value);

    bool is_loaded = value->stored && value->home != group;
    bool is_overwritten = value->successor && value->successor->home == group;
    NOTE(key, is_loaded, is_overwritten, value->dtype, value->shape.rank);
    for (int axis = 0; axis < value->shape.rank; axis++)
        NOTE(key, (intptr_t)value->shape.sizes[axis]);
    if (is_overwritten)
        note_value(key, group, value->successor);
    if (is_loaded)
        return;

    NOTE(key, value->kind, value->op, value->axis, (int64_t)value->bits, (intptr_t)value->size,
         value->accumulate, value->from_end, value->heeds_faults, value->state != NULL,
         value->operand_count, value->view != NULL);
    for (int axis = 0; value->view && axis < MAX_RANK; axis++)
        NOTE(key, value->view->axis[axis], value->view->stride[axis],
             (intptr_t)value->view->offsets[axis]);
    for (int i = 0; i < value->operand_count; i++)
        note_value(key, group, value->operands[i]);
}

KernelKey kernel_key_of(Arena *arena, const Group *group) {
    KernelKey key = {{arena}, .places = {arena}};
    NOTE(&key, (intptr_t)group->rows, (intptr_t)group->columns, (intptr_t)group->count,
         group->serial, group->is_epilogue, group->stores.count);
    for (int i = 0; i < group->stores.count; i++) {
        NOTE(&key, group->stores.items[i].per_row);
        note_value(&key, group, group->stores.items[i].value);
    }
    return key;
}
