#include "analyzer/c/evaluate/layout.h"

#include <limits.h>

const Type byte_type = {TYPE_INTEGER, 1, CHAR_BIT, false, .bytes = 1};
const Type char_type = {TYPE_INTEGER, 1, CHAR_BIT, CHAR_MIN < 0, .bytes = 1};
const Type size_type = {TYPE_INTEGER, 1, 64, true, .bytes = sizeof(int64_t)};

bool same_representation(const Type *a, const Type *b) {
    for (; a != b; a = a->element, b = b->element) {
        if (a->kind != b->kind || a->kind == TYPE_RECORD || a->bits != b->bits ||
            a->is_signed != b->is_signed || a->length != b->length)
            return false;
        if (!a->element)
            break;
    }
    return true;
}

/* A part of a whole, on the way down to a scalar. */
typedef Scalar Part;

/* The element or field of `part` that holds the byte. Its type is NULL if none does. */
static Part inner_part(Part part, int64_t byte) {
    const Type *type = part.type;
    int64_t offset = byte - part.first_byte;
    if (type->kind == TYPE_ARRAY || type->is_union) {
        const Type *element = type->is_union ? &byte_type : type->element;
        if (!element->cells || offset / element->bytes >= type->cells / element->cells)
            return (Part){0};
        int index = (int)(offset / element->bytes);
        return (Part){element, part.cell + index * element->cells,
                      part.first_byte + index * element->bytes};
    }
    for (int i = type->length - 1; i >= 0; i--) {
        const Field *field = &type->fields[i];
        if (field->type->cells && offset >= field->byte_offset &&
            offset - field->byte_offset < field->type->bytes)
            return (Part){field->type, part.cell + field->offset,
                          part.first_byte + field->byte_offset};
    }
    return (Part){0};
}

Scalar scalar_at_byte(const Type *whole, int64_t byte) {
    Part part = {whole};
    while (part.type && is_aggregate(part.type))
        part = inner_part(part, byte);
    return part;
}

int64_t byte_of_cell(const Type *whole, int cell) {
    if (!is_aggregate(whole) || whole->is_union || !whole->cells)
        return cell;
    if (whole->kind == TYPE_ARRAY) {
        const Type *element = whole->element;
        return cell / element->cells * element->bytes +
               byte_of_cell(element, cell % element->cells);
    }
    for (const Field *field = whole->fields; field < whole->fields + whole->length; field++)
        if (cell < field->offset + field->type->cells)
            return field->byte_offset + byte_of_cell(field->type, cell - field->offset);
    return whole->bytes;
}

/* The rows of an array of arrays count as one run of elements. */
bool elements_at_byte(const Type *whole, int64_t byte, const Type *element, Elements *found) {
    Part part = {whole}, run = part;
    while (part.first_byte != byte || !same_representation(part.type, element)) {
        if (!is_aggregate(part.type) || part.type->is_union)
            return false;
        bool is_field = part.type->kind == TYPE_RECORD;
        part = inner_part(part, byte);
        if (!part.type)
            return false;
        run = is_field ? part : run;
    }
    *found = (Elements){run.cell, part.cell, run.cell + run.type->cells};
    return true;
}

const char *scalar_type_name(Arena *arena, const Type *type) {
    switch (type->kind) {
    case TYPE_BOOL: return "bool";
    case TYPE_INTEGER:
        return arena_format(arena, "%sint%d_t", type->is_signed ? "" : "u", type->bits);
    case TYPE_REAL: return type->bits == 32 ? "float" : "double";
    default: return "a pointer";
    }
}
