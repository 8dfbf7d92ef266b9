/* The C library's functions that allocate, copy and fill memory. */
#include <string.h>

#include "analyzer/c/evaluate/builtins.h"
#include "analyzer/c/evaluate/bytes.h"
#include "base/integer.h"

/* It has no cells until its pointer is given a type. */
static Cell new_allocation(Machine *machine, int64_t bytes) {
    Object *object = new_temporary(machine, NULL, 0).object;
    object->name = "(allocated)";
    object->is_allocated = true;
    object->heap_bytes = bytes < 0 ? INT64_MAX : bytes;
    return (Cell){CELL_BYTE_POINTER, .end = (int)smaller(object->heap_bytes, MAX_BYTES),
                  .object = object};
}

static Cell allocate(Call *call) {
    return new_allocation(call->machine, read_integer(call, call->arguments[call->count - 1]));
}

static Cell allocate_zeros(Call *call) {
    int64_t bytes = read_integer(call, call->arguments[0]);
    bool overflows = __builtin_mul_overflow(bytes, read_integer(call, call->arguments[1]), &bytes);
    Cell pointer = new_allocation(call->machine, overflows ? INT64_MAX : bytes);
    pointer.object->is_zeroed = true;
    return pointer;
}

/* A `void *` argument, at which `count` bytes must lie. */
static Cell read_memory(Call *call, Argument argument, int64_t count) {
    Machine *machine = call->machine;
    const Tree *tree = call->tree;
    Cell pointer = read_value(call, argument);
    machine->lost_track |= call->failed;
    if (call->failed)
        return POISON;
    if (!argument.text || !argument.text->type->element)
        misdeclared(call);
    pointer = as_byte_pointer(machine, tree, pointer, argument.text->type->element);
    if (!count)
        return pointer;
    require_access(machine, tree, pointer, 0);
    if ((uint64_t)count > (uint64_t)(pointer.end - pointer.offset))
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "`%s` goes past the end of its array",
             call->name);
    return pointer;
}

static Cell read_allocation(Call *call) {
    Cell pointer = read_memory(call, call->arguments[0], 0);
    if (!call->failed && !is_null(pointer) &&
        (!points_to_data(pointer) || !pointer.object->is_allocated || pointer.offset))
        halt(call->machine, CODE_UNDEFINED_BEHAVIOR, call->tree,
             "`%s` needs a pointer that malloc gave", call->name);
    return pointer;
}

static Cell reallocate(Call *call) {
    Cell pointer = new_allocation(call->machine, read_integer(call, call->arguments[1]));
    Cell old = read_allocation(call);
    if (points_to_data(old))
        move_bytes(call->machine, call->tree, pointer, old, (int)smaller(old.end, pointer.end));
    return pointer;
}

static Cell release(Call *call) {
    (void)call;
    return POISON;
}

static Cell fill(Call *call) {
    int64_t count = read_integer(call, call->arguments[2]);
    Cell byte = integer_cell((uint8_t)read_integer(call, call->arguments[1]));
    byte.rank = call->arguments[1].value.rank;
    Cell target = read_memory(call, call->arguments[0], count);
    if (count && !call->failed)
        fill_bytes(call->machine, call->tree, target, byte, (int)count);
    return target;
}

static Cell copy(Call *call) {
    int64_t count = read_integer(call, call->arguments[2]);
    Cell target = read_memory(call, call->arguments[0], count);
    Cell source = read_memory(call, call->arguments[1], count);
    if (count && !call->failed)
        move_bytes(call->machine, call->tree, target, source, (int)count);
    return target;
}

const Builtin *find_bytes_function(const char *name) {
    static const Builtin functions[] = {
        {"malloc", 1, allocate},    {"aligned_alloc", 2, allocate}, {"calloc", 2, allocate_zeros},
        {"realloc", 2, reallocate}, {"free", 1, release},           {"memset", 3, fill},
        {"memcpy", 3, copy},        {"memmove", 3, copy},
    };
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}
