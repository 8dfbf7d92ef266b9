/* The key is a serialization of the group's expression DAG, from each store down to the loads. A
 * value that was seen before is written as its position, so sharing is part of the key. A load
 * contributes only its type: which tensor it reads is an argument of the kernel. */
#include "codegen/fuse/kernel_key.h"

/* Sizes are interned, so their addresses stand for them. */
#define NOTE(key, ...) \
    text_append(&(key)->text, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}))

#define NOTE_ATTRIBUTE(type, name) text_append(&key->text, &value->name, sizeof(type));

int kernel_key_position(const KernelKey *key, const Value *value) {
    const int *position = map_get(&key->positions, &value, sizeof value);
    return position ? *position : -1;
}

static void note_value(KernelKey *key, const FusionGroup *group, const Value *value) {
    Arena *arena = key->text.arena;
    int position = kernel_key_position(key, value);
    NOTE(key, position);
    if (position >= 0)
        return;
    map_put(&key->positions, &value, sizeof value,
            arena_copy(arena, &key->values.count, sizeof(int)));
    PUSH(arena, &key->values, value);

    bool is_loaded = value->stored && value->group != group;
    bool is_overwritten = value->overwritten_by && value->overwritten_by->group == group;
    NOTE(key, is_loaded, is_overwritten, value->dtype, value->shape.rank);
    for (int axis = 0; axis < value->shape.rank; axis++)
        NOTE(key, (intptr_t)value->shape.sizes[axis]);
    if (is_overwritten)
        note_value(key, group, value->overwritten_by);
    if (is_loaded)
        return;

    VALUE_ATTRIBUTES(NOTE_ATTRIBUTE)
    NOTE(key, value->kind, value->skips_after_fault, value->overwrites != NULL,
         value->operand_count, value->view != NULL);
    for (int axis = 0; value->view && axis < MAX_RANK; axis++)
        NOTE(key, value->view->axis[axis], value->view->stride[axis],
             (intptr_t)value->view->factors[axis], (intptr_t)value->view->offsets[axis]);
    for (int i = 0; i < value->operand_count; i++)
        note_value(key, group, value->operands[i]);
}

KernelKey kernel_key_of(Arena *arena, const FusionGroup *group) {
    KernelKey key = {{arena}, .positions = {arena}};
    NOTE(&key, (intptr_t)group->rows, (intptr_t)group->columns, (intptr_t)group->count,
         group->serial, group->is_epilogue, group->launch != NULL, group->stores.count);
    for (int i = 0; i < group->stores.count; i++) {
        NOTE(&key, group->stores.items[i].per_row);
        note_value(&key, group, group->stores.items[i].value);
    }
    return key;
}
