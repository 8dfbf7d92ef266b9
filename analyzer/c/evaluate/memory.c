#include "analyzer/c/evaluate/memory.h"

#include <string.h>

#include "analyzer/c/evaluate/bytes.h"
#include "analyzer/c/evaluate/conflict.h"
#include "analyzer/c/evaluate/layout.h"
#include "analyzer/c/evaluate/ranks.h"

static Cell pointer_to(Object *object, int cells) {
    return (Cell){CELL_POINTER, .end = cells, .object = object};
}

Cell new_temporary(Machine *machine, const Type *type, int cells) {
    Object *object = NEW(machine->arena, Object);
    *object = (Object){.type = type,
                       .cells = NEW_ARRAY(machine->arena, Cell, cells),
                       .cell_count = cells,
                       .born = machine->clock};
    return pointer_to(object, cells);
}

Cell new_string(Machine *machine, const char *text, int cells) {
    Object *object = NEW(machine->arena, Object);
    *object = (Object){.text = text, .cell_count = cells};
    return pointer_to(object, cells);
}

const Type *array_type(Machine *machine, const Type *element, int length) {
    Type type = {TYPE_ARRAY, length * element->cells, .length = length, .element = element,
                 .bytes = length * element->bytes};
    return arena_copy(machine->arena, &type, sizeof type);
}

/* It is set up as if that had happened before the run, so no checkpoint takes it back. */
static void create_static(Machine *machine, const Variable *variable, Cell pointer) {
    int watched = machine->watched, clock = machine->clock;
    machine->watched = machine->clock = 0;
    pointer.object->born = 0;
    pointer.object->is_zeroed = true;
    store_zeros(machine, pointer, variable->type);
    if (variable->initializer)
        store(machine, variable->initializer, pointer, variable->type,
              evaluate(machine, variable->initializer));
    machine->watched = watched;
    machine->clock = clock;
}

/* A variable has one object however often its declaration is reached, as old as its frame. That
 * way a name means the same object on every run-time path. */
Cell address_of_variable(Machine *machine, const Variable *variable) {
    const Frame *frame = machine->frame;
    Object **slot = &(variable->is_static ? machine->statics : frame->variables)[variable->index];
    int cells = variable->type->cells ? variable->type->cells : 1;
    if (*slot)
        return pointer_to(*slot, cells);
    Cell pointer = new_temporary(machine, variable->type, cells);
    Object *object = *slot = pointer.object;
    object->name = variable->name;
    if (variable->is_static) {
        create_static(machine, variable, pointer);
    } else {
        object->born = frame->born;
        object->frame = frame;
        object->index = variable->index;
    }
    return pointer;
}

Cell address_of_result(Machine *machine) {
    Frame *frame = machine->frame;
    const Type *type = frame->function->result;
    if (!frame->result) {
        frame->result = new_temporary(machine, type, type->cells).object;
        frame->result->name = "return";
        frame->result->born = frame->born;
    }
    return pointer_to(frame->result, type->cells);
}

/* ---- Loads and stores --------------------------------------------------------------------- */

Cell cell_at(const Object *object, int offset) {
    if (!object->text)
        return object->cells[offset];
    const Type *type = object->type ? object->type->element : &char_type;
    char character = object->text[offset];
    return integer_cell(type->is_signed ? (signed char)character : (unsigned char)character);
}

void set_cell(Machine *machine, Object *object, int offset, Cell value) {
    if (object->born < machine->watched)
        PUSH(machine->arena, &machine->journal, (Change){object, offset, object->cells[offset]});
    object->cells[offset] = value;
}

int extent_at(Cell pointer, const Type *type) {
    if (type->kind == TYPE_VOID)
        return 1;
    return pointer.kind == CELL_BYTE_POINTER && type->cells ? (int)type->bytes : type->cells;
}

void require_access(Machine *machine, const Tree *tree, Cell pointer, int count) {
    if (pointer.kind != CELL_POINTER && pointer.kind != CELL_BYTE_POINTER)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "this pointer does not point to any data");
    if (!pointer.object)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "this pointer is null");
    if (pointer.offset >= pointer.begin && count <= pointer.end - pointer.offset)
        return;
    if (pointer.offset == pointer.begin && pointer.end > pointer.begin)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "this points to less than its type says");
    if (pointer.kind == CELL_BYTE_POINTER && count > 1)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree,
             "bytes %d to %d are not all in an object of %d", pointer.offset,
             pointer.offset + count - 1, pointer.end);
    int width = count ? count : 1;
    halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "element %d is outside an array of %d",
         (pointer.offset - pointer.begin) / width, (pointer.end - pointer.begin) / width);
}

void require_writable(Machine *machine, const Tree *tree, const Object *object) {
    if (object->text)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "this writes to a constant string");
}

Cell use(Machine *machine, const Tree *tree, Cell cell) {
    if (cell.kind == CELL_CONFLICT)
        return conflict_use(machine, cell.conflict, tree);
    if (cell.kind == CELL_BYTES)
        return use_bytes(machine, tree, cell);
    if (cell.kind != CELL_UNSET)
        return cell;
    if (!machine->lost_track)
        complain(machine, CODE_UNDEFINED_BEHAVIOR, tree, "this value is used before it is set");
    return POISON;
}

static bool suits(Cell cell, const Type *type) {
    if (cell.kind == CELL_POISON)
        return true;
    if (!is_number(cell))
        return type->kind == TYPE_POINTER;
    bool is_real =
        cell.kind == CELL_REAL || (cell.kind == CELL_SCALAR && cell.edge->dtype == DT_F64);
    return is_real ? type->kind == TYPE_REAL
                   : type->kind == TYPE_INTEGER || type->kind == TYPE_BOOL;
}

static bool is_passed_by_address(const Type *type) {
    return type->kind == TYPE_ARRAY || (type->kind == TYPE_RECORD && type->cells != 1);
}

Cell load(Machine *machine, const Tree *tree, Cell pointer, const Type *type) {
    if (pointer.kind == CELL_POISON)
        return POISON;
    if (pointer.kind == CELL_BYTE_POINTER) {
        if (type->kind == TYPE_ARRAY || !type->cells)
            return pointer;
        Cell value = load_bytes(machine, tree, pointer, type);
        return type->kind == TYPE_RECORD ? value : use(machine, tree, value);
    }
    if (is_passed_by_address(type)) {
        if (type->cells) {
            pointer.begin = pointer.offset;
            pointer.end = pointer.offset + type->cells;
        }
        return pointer;
    }
    Cell cell = cell_at(pointer.object, pointer.offset);
    if (type->kind == TYPE_RECORD || type->kind == TYPE_VOID)
        return cell;
    cell = use(machine, tree, cell);
    if (!suits(cell, type))
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "this reads a value of another type");
    return cell;
}

void store(Machine *machine, const Tree *tree, Cell pointer, const Type *type, Cell value) {
    if (pointer.kind == CELL_POISON) {
        machine->lost_track = true;
        return;
    }
    if (pointer.kind == CELL_BYTE_POINTER) {
        store_bytes(machine, tree, pointer, type, value);
        return;
    }
    require_writable(machine, tree, pointer.object);
    if (!is_passed_by_address(type)) {
        set_cell(machine, pointer.object, pointer.offset, value);
        return;
    }
    spend(machine, tree, type->cells);
    bool is_known = value.kind == CELL_POINTER;
    for (int i = 0; i < type->cells; i++) {
        /* A string may be shorter than the array that it initializes. */
        Cell cell = !is_known                      ? value
                    : i < value.end - value.offset ? cell_at(value.object, value.offset + i)
                                                   : integer_cell(0);
        set_cell(machine, pointer.object, pointer.offset + i, cell);
    }
}

void store_zeros(Machine *machine, Cell pointer, const Type *type) {
    if (!is_aggregate(type)) {
        Cell zero = type->kind == TYPE_REAL      ? real_cell(0)
                    : type->kind == TYPE_POINTER ? NULL_POINTER
                                                 : integer_cell(0);
        set_cell(machine, pointer.object, pointer.offset, zero);
        return;
    }
    int count = type->is_union ? type->cells : type->length;
    for (int i = 0; i < count && type->cells; i++) {
        const Type *member = type->is_union             ? &byte_type
                             : type->kind == TYPE_ARRAY ? type->element
                                                        : type->fields[i].type;
        store_zeros(machine, pointer, member);
        pointer.offset += member->cells;
    }
}

const char *load_string(Machine *machine, const Tree *tree, Cell pointer, int most) {
    if (pointer.kind == CELL_POISON)
        return NULL;
    if (!most)
        return "";
    require_access(machine, tree, pointer, 1);
    if (pointer.object->text)
        return pointer.object->text + pointer.offset;
    Text text = {machine->arena};
    for (; pointer.offset < pointer.end; pointer.offset++) {
        Cell cell = pin(machine, load(machine, tree, pointer, &char_type));
        if (cell.kind == CELL_POISON)
            return NULL;
        if (cell.kind != CELL_INTEGER)
            halt(machine, CODE_RUN_TIME_VALUE, tree, "this string is not known until run time");
        if (!cell.integer)
            return text_string(&text);
        text_append(&text, &(char){(char)cell.integer}, 1);
        machine->steps++;
        if (text.length == (size_t)most)
            return text_string(&text);
    }
    halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "this string has no terminating NUL");
}

bool same_value(Cell a, Cell b) {
    if (a.kind != b.kind)
        return false;
    if (a.kind == CELL_UNSET || a.kind == CELL_POISON)
        return true;
    /* The integer has the bits of whichever member is in use. */
    return a.integer == b.integer && a.offset == b.offset && a.end == b.end;
}

bool interchangeable(Cell a, Cell b) {
    if (same_value(a, b))
        return true;
    if (a.kind != CELL_POINTER || b.kind != CELL_POINTER || !a.object || !b.object ||
        a.object->name || b.object->name || a.end - a.offset != b.end - b.offset ||
        a.offset < a.begin || b.offset < b.begin)
        return false;
    for (int i = 0; i < a.end - a.offset; i++) {
        Cell cell = cell_at(a.object, a.offset + i);
        if (!is_number(cell) || !same_value(cell, cell_at(b.object, b.offset + i)))
            return false;
    }
    return true;
}

const char *path_of(Arena *arena, const Object *object, int offset, const Type **leaf) {
    Text path = {arena};
    text_put(&path, object->name ? object->name : "(literal)");
    const Type *type = object->type;
    while (type && !type->is_handle && is_aggregate(type)) {
        if (type->is_union) {
            type = NULL;
            break;
        }
        if (type->kind == TYPE_ARRAY) {
            type = type->element->cells ? type->element : NULL;
            text_format(&path, "[%d]", type ? offset / type->cells : 0);
            offset = type ? offset % type->cells : 0;
            continue;
        }
        const Field *field = NULL;
        for (int i = 0; i < type->length && type->fields[i].offset <= offset; i++)
            field = type->fields[i].type->cells ? &type->fields[i] : field;
        if (field && field->name)
            text_format(&path, ".%s", field->name);
        offset -= field ? field->offset : 0;
        type = field ? field->type : NULL;
    }
    if (leaf)
        *leaf = type;
    return text_string(&path);
}

/* ---- Checkpoints -------------------------------------------------------------------------- */

Checkpoint checkpoint_take(Machine *machine) {
    Checkpoint checkpoint = {
        .builder = builder_mark(&machine->builder),
        .journal = machine->journal.count,
        .used_conflicts = machine->used_conflicts.count,
        .pending_types = machine->pending_types.count,
        .born = ++machine->clock,
        .outer_watched = machine->watched,
    };
    machine->watched = checkpoint.born;
    return checkpoint;
}

void checkpoint_release(Machine *machine, const Checkpoint *checkpoint) {
    machine->watched = checkpoint->outer_watched;
    if (!machine->watched)
        machine->journal.count = 0;
}

static void undo_stores(Machine *machine, const Checkpoint *checkpoint) {
    while (machine->journal.count > checkpoint->journal) {
        const Change *change = &machine->journal.items[--machine->journal.count];
        change->object->cells[change->offset] = change->value;
    }
}

Changes checkpoint_undo(Machine *machine, const Checkpoint *checkpoint, int first_dead) {
    Changes changes = {0};
    Map seen = {machine->arena};
    for (int i = checkpoint->journal; i < machine->journal.count; i++) {
        Change change = machine->journal.items[i];
        const Object *object = change.object;
        const Cell *cell = &object->cells[change.offset];
        bool is_dead = object->born >= checkpoint->born ||
                       (object->frame == machine->frame && object->index >= first_dead);
        if (is_dead || map_get(&seen, &cell, sizeof cell))
            continue;
        map_put(&seen, &cell, sizeof cell, machine);
        if (!same_value(change.value, *cell))
            PUSH(machine->arena, &changes, (Change){change.object, change.offset, *cell});
    }
    undo_stores(machine, checkpoint);
    return changes;
}

void checkpoint_rewind(Machine *machine, const Checkpoint *checkpoint) {
    undo_stores(machine, checkpoint);
    builder_rewind(&machine->builder, &checkpoint->builder);
    machine->used_conflicts.count = checkpoint->used_conflicts;
    machine->pending_types.count = checkpoint->pending_types;
}
