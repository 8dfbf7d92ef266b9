#include "analyzer/c/evaluate/bytes.h"

#include <limits.h>
#include <string.h>

#include "analyzer/c/evaluate/layout.h"
#include "analyzer/c/evaluate/numbers.h"
#include "base/integer.h"

enum { MAX_SCALAR_BYTES = 8 };

/* One of the bytes of a value, counted from the least significant, which lies first. */
struct Byte {
    Cell value;
    const Type *type; /* NULL for padding that nothing has set, and after a CELL_BYTES' last */
    int index;
};

/* ---- Pointers ----------------------------------------------------------------------------- */

static const Type *type_of(Machine *machine, Object *object) {
    if (!object->type) /* a string or a shape that a built-in function made */
        object->type =
            array_type(machine, object->text ? &char_type : &size_type, object->cell_count);
    return object->type;
}

/* A struct that ends in a flexible array member, with room in that for `bytes` in all. */
static const Type *flexible_type(Machine *machine, const Type *record, int64_t bytes) {
    const Field *last = &record->fields[record->length - 1];
    int length = (int)((bytes - last->byte_offset) / last->type->element->bytes);
    const Type *items = array_type(machine, last->type->element, length);
    const Field fields[] = {{NULL, record}, {last->name, items, record->cells, last->byte_offset}};
    Type type = {TYPE_RECORD, record->cells + items->cells, .length = COUNT_OF(fields),
                 .fields = arena_copy(machine->arena, fields, sizeof fields), .bytes = bytes};
    return arena_copy(machine->arena, &type, sizeof type);
}

static const Type *flexible_element(const Type *type) {
    if (type->kind != TYPE_RECORD || type->is_union)
        return NULL;
    const Type *last = type->fields[type->length - 1].type;
    return last->kind == TYPE_ARRAY && !last->length && last->element->cells ? last->element : NULL;
}

/* Gives memory from malloc its type and cells. No checkpoint takes that back. */
static void give_cells(Machine *machine, const Tree *tree, Object *object, const Type *element) {
    int64_t bytes = object->heap_bytes;
    const Type *flexible = bytes >= element->bytes ? flexible_element(element) : NULL;
    const Type *unit = flexible ? flexible : element;
    if (bytes > MAX_BYTES || bytes / unit->bytes > MAX_CELLS / unit->cells)
        halt(machine, CODE_UNSUPPORTED_C, tree, "a model cannot use so large an array");
    const Type *type = flexible ? flexible_type(machine, element, bytes)
                                : array_type(machine, element, (int)(bytes / element->bytes));
    spend(machine, tree, type->cells);
    Cell cells = new_temporary(machine, type, type->cells);
    if (object->is_zeroed)
        store_zeros(machine, cells, type);
    object->type = type;
    object->cells = cells.object->cells;
    object->cell_count = type->cells;
}

static bool is_untyped(const Object *object) {
    return object->is_allocated && !object->type;
}

Cell as_byte_pointer(Machine *machine, const Tree *tree, Cell pointer, const Type *element) {
    if (pointer.kind != CELL_POINTER || !pointer.object)
        return pointer;
    Object *object = pointer.object;
    const Type *whole = type_of(machine, object);
    /* It may point past the end of its array, where the next cell is not the next byte. */
    int64_t byte = byte_of_cell(whole, element->cells ? pointer.begin : pointer.offset);
    if (element->cells)
        byte += (pointer.offset - pointer.begin) / element->cells * element->bytes;
    int64_t end = object->is_allocated ? object->heap_bytes : whole->bytes;
    if (end > MAX_BYTES)
        halt(machine, CODE_UNSUPPORTED_C, tree, "a model cannot use so large an array");
    if (byte < -MAX_BYTES || byte > MAX_BYTES)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "this pointer is far outside its array");
    return (Cell){CELL_BYTE_POINTER, (int)byte, 0, (int)end, .object = object};
}

static bool find_cells(Cell *pointer, const Type *element) {
    Elements found;
    if (pointer->offset < 0 || pointer->offset >= pointer->end ||
        !elements_at_byte(pointer->object->type, pointer->offset, element, &found))
        return false;
    *pointer = (Cell){CELL_POINTER, found.at, found.begin, found.end, .object = pointer->object};
    return true;
}

Cell convert_pointer(Machine *machine, const Tree *tree, Cell pointer, const Type *from,
                     const Type *to) {
    if (!points_to_data(pointer) || same_representation(from, to))
        return pointer;
    pointer = as_byte_pointer(machine, tree, pointer, from);
    if (!to->cells)
        return pointer;
    if (is_untyped(pointer.object))
        give_cells(machine, tree, pointer.object, to);
    /* A cell pointer is quicker, and stays within its own array. But a pointer to characters may
     * walk through a whole struct, and so may one to its first member that a cast has made. */
    Cell exact = pointer;
    bool may_walk = to->bytes == 1 || from->kind == TYPE_RECORD;
    if (!find_cells(&exact, to))
        return pointer;
    return may_walk && exact.end - exact.begin < exact.object->cell_count ? pointer : exact;
}

/* ---- Values as bytes ---------------------------------------------------------------------- */

static void take_apart(Cell value, const Type *type, Byte *bytes) {
    for (int i = 0; i < type->bytes; i++)
        bytes[i] = value.kind == CELL_BYTES ? value.bytes[i] : (Byte){value, type, i};
}

static bool has_bits(const Byte *byte) {
    Cell value = byte->value;
    return byte->type && (value.kind == CELL_INTEGER || value.kind == CELL_REAL || is_null(value));
}

static uint8_t bits_of(const Byte *byte) {
    uint64_t bits = (uint64_t)byte->value.integer; /* which a double and a null pointer share */
    if (byte->value.kind == CELL_REAL && byte->type->bits == 32) {
        float narrow = (float)byte->value.real;
        uint32_t word;
        memcpy(&word, &narrow, sizeof word);
        bits = word;
    }
    return (uint8_t)(bits >> CHAR_BIT * byte->index);
}

/* False if the type has no value with these bits. */
static bool from_bits(uint64_t bits, const Type *type, Cell *value) {
    *value = integer_cell((int64_t)bits);
    switch (type->kind) {
    case TYPE_INTEGER: value->integer = wrap_integer(bits, type); return true;
    case TYPE_BOOL: return bits <= 1;
    case TYPE_REAL: {
        float narrow;
        memcpy(&narrow, &(uint32_t){(uint32_t)bits}, sizeof narrow);
        *value = real_cell(type->bits == 32 ? narrow : value->real);
        return true;
    }
    default: *value = NULL_POINTER; return !bits;
    }
}

/* Whether the bytes are those of one value, in order, and `type` is the same kind of thing. */
static bool are_whole(const Byte *bytes, const Type *type) {
    for (int i = 0; i < type->bytes; i++)
        if (!bytes[i].type || bytes[i].type->kind != type->kind ||
            bytes[i].type->bytes != type->bytes || bytes[i].index != i ||
            !same_value(bytes[i].value, bytes->value))
            return false;
    return true;
}

static Cell put_together(Machine *machine, const Tree *tree, const Byte *bytes, const Type *type) {
    int count = (int)type->bytes, unset = 0, known = 0;
    uint64_t bits = 0;
    const Site *rank = NULL;
    for (int i = 0; i < count; i++) {
        if (bytes[i].value.kind == CELL_POISON)
            return POISON;
        unset += bytes[i].type && bytes[i].value.kind == CELL_UNSET;
        rank = rank ? rank : bytes[i].value.rank;
        if (has_bits(&bytes[i])) {
            bits |= (uint64_t)bits_of(&bytes[i]) << CHAR_BIT * i;
            known++;
        }
    }
    Cell value = bytes->value;
    if (unset == count)
        return value;
    if (known == count && from_bits(bits, type, &value)) {
        value.rank = rank;
        return value;
    }
    if (bytes->type && are_whole(bytes, type)) {
        value = bytes->value;
        if (same_representation(bytes->type, type))
            return value;
        if (type->kind == TYPE_POINTER && value.kind != CELL_CONFLICT)
            return convert_pointer(machine, tree, value, bytes->type->element, type->element);
        if (is_number(value))
            return convert(machine, tree, value, bytes->type, type);
    }
    Byte *kept = NEW_ARRAY(machine->arena, Byte, count);
    memcpy(kept, bytes, (size_t)count * sizeof *kept);
    return (Cell){CELL_BYTES, .end = count, .bytes = kept};
}

Cell use_bytes(Machine *machine, const Tree *tree, Cell cell) {
    const Byte *byte = cell.bytes, *last = byte + cell.end - 1;
    while (byte < last && has_bits(byte))
        byte++;
    if (!byte->type)
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree,
             "this reads the padding of a struct, which nothing has set: memset it first");
    if (byte->value.kind == CELL_UNSET || byte->value.kind == CELL_CONFLICT)
        return use(machine, tree, byte->value);
    if (has_bits(byte))
        halt(machine, CODE_UNDEFINED_BEHAVIOR, tree, "these bytes are no value of their type");
    if (is_number(byte->value))
        halt(machine, CODE_RUN_TIME_VALUE, tree,
             "this needs the bytes of a number that is known only at run time");
    halt(machine, CODE_UNSUPPORTED_C, tree,
         "a model cannot read the bytes of a pointer or a tensor: copy it whole, or with memcpy");
}

/* ---- Objects as bytes --------------------------------------------------------------------- */

static Scalar scalar_at(Machine *machine, const Tree *tree, Object *object, int byte) {
    if (is_untyped(object))
        give_cells(machine, tree, object, &byte_type);
    return scalar_at_byte(object->type, byte);
}

static Byte padding_at(const Object *object, int byte) {
    Cell value = object->padding     ? object->padding->cells[byte]
                 : object->is_zeroed ? integer_cell(0)
                                     : (Cell){CELL_UNSET};
    if (value.kind == CELL_BYTES)
        return *value.bytes;
    return (Byte){value, value.kind == CELL_UNSET ? NULL : &byte_type};
}

/* Padding has no cells of its own until something is stored in it, which is rare. */
static void set_padding(Machine *machine, const Tree *tree, Cell pointer, const Byte *byte) {
    Object *object = pointer.object;
    Cell value = byte->type ? put_together(machine, tree, byte, &byte_type) : (Cell){CELL_UNSET};
    if (!object->padding) {
        if (same_value(value, padding_at(object, pointer.offset).value))
            return;
        spend(machine, tree, pointer.end);
        const Type *type = array_type(machine, &byte_type, pointer.end);
        Cell cells = new_temporary(machine, type, type->cells);
        if (object->is_zeroed)
            store_zeros(machine, cells, type);
        object->padding = cells.object;
        object->padding->born = object->born;
        object->padding->name = "(padding)";
    }
    set_cell(machine, object->padding, pointer.offset, value);
}

static void read_bytes(Machine *machine, const Tree *tree, Cell pointer, int count, Byte *bytes) {
    for (int i = 0; i < count;) {
        int at = pointer.offset + i;
        Scalar scalar = scalar_at(machine, tree, pointer.object, at);
        if (!scalar.type) {
            bytes[i++] = padding_at(pointer.object, at);
            continue;
        }
        Byte whole[MAX_SCALAR_BYTES];
        take_apart(cell_at(pointer.object, scalar.cell), scalar.type, whole);
        for (int64_t j = at - scalar.first_byte; j < scalar.type->bytes && i < count; j++)
            bytes[i++] = whole[j];
    }
}

static void write_bytes(Machine *machine, const Tree *tree, Cell pointer, int count,
                        const Byte *bytes) {
    Object *object = pointer.object;
    require_writable(machine, tree, object);
    for (const Byte *end = bytes + count; bytes < end;) {
        Scalar scalar = scalar_at(machine, tree, object, pointer.offset);
        if (!scalar.type) {
            set_padding(machine, tree, pointer, bytes++);
            pointer.offset++;
            continue;
        }
        Byte whole[MAX_SCALAR_BYTES] = {0};
        take_apart(cell_at(object, scalar.cell), scalar.type, whole);
        for (; pointer.offset < scalar.first_byte + scalar.type->bytes && bytes < end;
             pointer.offset++)
            whole[pointer.offset - scalar.first_byte] = *bytes++;
        set_cell(machine, object, scalar.cell, put_together(machine, tree, whole, scalar.type));
    }
}

/* C lets a variable be read and written only as its own type or as characters (6.5), and optimizers
 * rely on that. Memory from malloc has no type of its own, and a union's is characters here. */
static void check_aliasing(Machine *machine, const Tree *tree, Cell pointer, const Type *type) {
    if (type->bytes == 1 || pointer.object->is_allocated)
        return;
    Scalar scalar = scalar_at(machine, tree, pointer.object, pointer.offset);
    if (!scalar.type || scalar.type->bytes == 1 ||
        (scalar.first_byte == pointer.offset && scalar.type->kind == type->kind &&
         scalar.type->bytes == type->bytes))
        return;
    halt(
        machine, CODE_UNDEFINED_BEHAVIOR, tree,
        "this takes a value of another type, %s, for %s: convert it, or copy its bytes with memcpy",
        scalar_type_name(machine->arena, scalar.type), scalar_type_name(machine->arena, type));
}

static Cell gather(Machine *machine, const Tree *tree, Cell pointer, const Type *type) {
    if (is_aggregate(type)) {
        Cell copy = new_temporary(machine, type, type->cells);
        move_bytes(machine, tree, as_byte_pointer(machine, tree, copy, type), pointer,
                   (int)type->bytes);
        return load(machine, tree, copy, type);
    }
    Byte bytes[MAX_SCALAR_BYTES] = {0};
    read_bytes(machine, tree, pointer, (int)type->bytes, bytes);
    return put_together(machine, tree, bytes, type);
}

Cell load_bytes(Machine *machine, const Tree *tree, Cell pointer, const Type *type) {
    if (!is_aggregate(type))
        check_aliasing(machine, tree, pointer, type);
    return gather(machine, tree, pointer, type);
}

void store_bytes(Machine *machine, const Tree *tree, Cell pointer, const Type *type, Cell value) {
    if (is_aggregate(type)) {
        Cell copy = new_temporary(machine, type, type->cells);
        store(machine, tree, copy, type, value);
        move_bytes(machine, tree, pointer, as_byte_pointer(machine, tree, copy, type),
                   (int)type->bytes);
        return;
    }
    check_aliasing(machine, tree, pointer, type);
    Byte bytes[MAX_SCALAR_BYTES] = {0};
    take_apart(value, type, bytes);
    write_bytes(machine, tree, pointer, (int)type->bytes, bytes);
}

/* The bytes from `at` to the end of the scalar that it is in, or back to the start of it. */
static int rest_of_scalar(Machine *machine, const Tree *tree, Object *object, int at,
                          bool backward) {
    Scalar scalar = scalar_at(machine, tree, object, at);
    if (!scalar.type)
        return 1;
    return (int)(backward ? at + 1 - scalar.first_byte
                          : scalar.first_byte + scalar.type->bytes - at);
}

void move_bytes(Machine *machine, const Tree *tree, Cell target, Cell source, int count) {
    /* As in C, untyped memory takes the type of what is copied into it. */
    const Type *model = source.object->type;
    if (is_untyped(target.object) && model && model->cells && !target.offset && !source.offset)
        give_cells(machine, tree, target.object,
                   model->kind == TYPE_ARRAY ? model->element : model);

    bool backward = target.object == source.object && target.offset > source.offset;
    for (int done = 0, length; done < count; done += length) {
        int at = target.offset + (backward ? count - 1 - done : done);
        length =
            (int)smaller(rest_of_scalar(machine, tree, target.object, at, backward), count - done);
        Cell to = target, from = source;
        to.offset = backward ? at + 1 - length : at;
        from.offset += to.offset - target.offset;
        Byte bytes[MAX_SCALAR_BYTES] = {0};
        read_bytes(machine, tree, from, length, bytes);
        write_bytes(machine, tree, to, length, bytes);
        spend(machine, tree, 1);
    }
}

void fill_bytes(Machine *machine, const Tree *tree, Cell target, Cell byte, int count) {
    /* Fresh memory that is cleared is as if from calloc, and can still be given any type. */
    Object *object = target.object;
    if (is_untyped(object) && count == target.end && same_value(byte, integer_cell(0)) &&
        object->born >= machine->watched) {
        object->is_zeroed = true;
        return;
    }
    Byte bytes[MAX_SCALAR_BYTES];
    for (int i = 0; i < MAX_SCALAR_BYTES; i++)
        bytes[i] = (Byte){byte, &byte_type};
    for (int end = target.offset + count, length; target.offset < end; target.offset += length) {
        length = (int)smaller(rest_of_scalar(machine, tree, object, target.offset, false),
                              end - target.offset);
        write_bytes(machine, tree, target, length, bytes);
        spend(machine, tree, 1);
    }
}

Cell as_elements(Machine *machine, const Tree *tree, Cell pointer, const Type *element) {
    if (pointer.kind != CELL_BYTE_POINTER)
        return pointer;
    require_access(machine, tree, pointer, 0);
    int count = (int)((pointer.end - pointer.offset) / element->bytes);
    if (count && !is_aggregate(element))
        check_aliasing(machine, tree, pointer, element);
    const Type *type = array_type(machine, element, count);
    return gather(machine, tree, pointer, type);
}
