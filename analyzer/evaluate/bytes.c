/* The C library's functions that count in bytes. Memory here is counted in cells, so each takes its
 * unit from the type that a pointer has before it becomes `void *`, or gets after. */
#include <string.h>

#include "analyzer/evaluate/builtins.h"

/* ---- The heap ----------------------------------------------------------------------------- */

/* It has no cells until retype_pointer gives it a type. */
static Cell allocate(Call *call) {
    int64_t bytes = read_integer(call, call->arguments[0]);
    bool is_zeroed = call->builtin->arity == 2;
    bool overflows =
        is_zeroed && __builtin_mul_overflow(bytes, read_integer(call, call->arguments[1]), &bytes);
    Cell pointer = new_temporary(call->machine, NULL, 0);
    pointer.object->name = "(allocated)";
    pointer.object->untyped_bytes = overflows || bytes < 0 ? INT64_MAX : bytes;
    pointer.object->is_zeroed = is_zeroed;
    return pointer;
}

static Cell release(Call *call) {
    (void)call;
    return POISON;
}

/* ---- <string.h> --------------------------------------------------------------------------- */

typedef struct {
    Cell start;
    Type type; /* an array of all its elements */
} Stretch;

static const Type *unit_of(const Tree *pointer) {
    while (pointer->kind == TREE_CONVERT && pointer->type->element &&
           pointer->type->element->kind == TYPE_VOID)
        pointer = pointer->children[0];
    return pointer->type->element;
}

static Stretch read_stretch(Call *call, Argument argument) {
    Machine *machine = call->machine;
    const Tree *tree = call->site->tree;
    Stretch stretch = {read_value(call, argument)};
    int64_t bytes = read_integer(call, call->arguments[2]);
    machine->lost_track |= call->failed;
    if (call->failed)
        return stretch;
    const Type *unit = argument.text ? unit_of(argument.text) : NULL;
    if (!unit || !unit->cells || unit->bytes <= 0 || bytes % unit->bytes)
        halt(machine, CODE_UNSUPPORTED_C, tree,
             "a model can use `%s` only on whole elements, through a pointer to their type",
             call->name);
    uint64_t count = (uint64_t)bytes / (uint64_t)unit->bytes;
    if (count > (uint64_t)(MOST_CELLS / unit->cells))
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "this length is far outside its array");
    stretch.type =
        (Type){TYPE_ARRAY, (int)count * unit->cells, .length = (int)count, .element = unit};
    require_access(machine, tree, stretch.start, 0);
    if (stretch.type.cells > stretch.start.end - stretch.start.offset)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "`%s` goes past the end of its array",
             call->name);
    return stretch;
}

static Cell write_stretch(Call *call, const Stretch *target, Cell cells) {
    store(call->machine, call->site->tree, target->start, &target->type, cells);
    return target->start;
}

static Cell clear(Call *call) {
    Stretch target = read_stretch(call, call->arguments[0]);
    if (read_integer(call, call->arguments[1]))
        halt(call->machine, CODE_UNSUPPORTED_C, call->site->tree,
             "a model can use `memset` only to set zeros");
    if (call->failed)
        return POISON;
    Cell zeros = new_temporary(call->machine, NULL, target.type.cells);
    store_zeros(call->machine, zeros, &target.type);
    return write_stretch(call, &target, zeros);
}

static const Type *innermost_element(const Type *type) {
    while (type->kind == TYPE_ARRAY)
        type = type->element;
    return type;
}

static bool are_alike(const Type *a, const Type *b) {
    a = innermost_element(a);
    b = innermost_element(b);
    return a->kind == b->kind && a->bits == b->bits && a->is_signed == b->is_signed &&
           a->fields == b->fields;
}

/* By way of a copy, since the two may overlap. */
static Cell copy(Call *call) {
    Stretch target = read_stretch(call, call->arguments[0]);
    Stretch source = read_stretch(call, call->arguments[1]);
    if (call->failed)
        return POISON;
    if (!are_alike(&target.type, &source.type))
        halt(call->machine, CODE_UNSUPPORTED_C, call->site->tree,
             "a model can use `%s` only between elements of one type", call->name);
    Cell held = new_temporary(call->machine, NULL, source.type.cells);
    store(call->machine, call->site->tree, held, &source.type, source.start);
    return write_stretch(call, &target, held);
}

const Builtin *find_bytes_function(const char *name) {
    static const Builtin functions[] = {{"malloc", 1, allocate}, {"calloc", 2, allocate},
                                        {"free", 1, release},    {"memset", 3, clear},
                                        {"memcpy", 3, copy},     {"memmove", 3, copy}};
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}
