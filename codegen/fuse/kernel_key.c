#include "codegen/fuse/kernel_key.h"

/* Sizes are interned, so their addresses stand for them. */
#define NOTE(likeness, ...) \
    text_append(&(likeness)->key, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}))

int likeness_place(const Likeness *likeness, const Value *value) {
    const int *place = map_get(&likeness->places, &value, sizeof value);
    return place ? *place : -1;
}

static void note_value(Likeness *likeness, const Group *group, const Value *value) {
    Arena *arena = likeness->key.arena;
    int place = likeness_place(likeness, value);
    NOTE(likeness, place);
    if (place >= 0)
        return;
    map_put(&likeness->places, &value, sizeof value,
            arena_copy(arena, &likeness->values.count, sizeof(int)));
    PUSH(arena, &likeness->values, value);

    bool is_loaded = value->stored && value->home != group;
    bool is_overwritten = value->successor && value->successor->home == group;
    NOTE(likeness, is_loaded, is_overwritten, value->dtype, value->shape.rank);
    for (int axis = 0; axis < value->shape.rank; axis++)
        NOTE(likeness, (intptr_t)value->shape.sizes[axis]);
    if (is_overwritten)
        note_value(likeness, group, value->successor);
    if (is_loaded)
        return;

    NOTE(likeness, value->kind, value->op, value->axis, (int64_t)value->bits, (intptr_t)value->size,
         value->accumulate, value->from_end, value->heeds_faults, value->state != NULL,
         value->operand_count, value->view != NULL);
    for (int axis = 0; value->view && axis < MAX_RANK; axis++)
        NOTE(likeness, value->view->axis[axis], value->view->stride[axis],
             (intptr_t)value->view->offsets[axis]);
    for (int i = 0; i < value->operand_count; i++)
        note_value(likeness, group, value->operands[i]);
}

Likeness likeness_of(Arena *arena, const Group *group) {
    Likeness likeness = {{arena}, .places = {arena}};
    NOTE(&likeness, (intptr_t)group->rows, (intptr_t)group->columns, (intptr_t)group->count,
         group->serial, group->follows, group->stores.count);
    for (int i = 0; i < group->stores.count; i++) {
        NOTE(&likeness, group->stores.items[i].per_row);
        note_value(&likeness, group, group->stores.items[i].value);
    }
    return likeness;
}
