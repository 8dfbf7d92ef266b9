/* Lowers libclang's types to the Types of program.h, with their layouts in cells and in bytes. */
#include <limits.h>
#include <string.h>

#include "analyzer/c/parse/lowering.h"

static Type *new_type(Lowering *lowering, Type type) {
    Type *kept = IMAGE_NEW(lowering, Type);
    *kept = type;
    return kept;
}

static Type unsupported_type(Lowering *lowering, const char *problem) {
    return (Type){TYPE_UNSUPPORTED, .problem = image_string(lowering, problem)};
}

const Type *integer_type(Lowering *lowering) {
    Type *type = map_get_string(&lowering->types, "int");
    if (!type) {
        type = new_type(lowering,
                        (Type){TYPE_INTEGER, 1, 32, .is_signed = true, .bytes = sizeof(int32_t)});
        map_put_string(&lowering->types, "int", type);
    }
    return type;
}

const Type *decayed(Lowering *lowering, const Type *type) {
    if (type->kind != TYPE_ARRAY && type->kind != TYPE_FUNCTION)
        return type;
    const Type *element = type->kind == TYPE_ARRAY ? type->element : type;
    return new_type(lowering, (Type){TYPE_POINTER, 1, .element = element, .bytes = sizeof(void *)});
}

const Field *field_toward(const Type *record, const Field *wanted) {
    for (int i = 0; record->kind == TYPE_RECORD && i < record->length; i++) {
        const Field *field = &record->fields[i];
        if (field == wanted || (!field->name && field_toward(field->type, wanted)))
            return field;
    }
    return NULL;
}

static const Type *translate(Lowering *lowering, CXType type);

typedef struct {
    Arena *arena;
    Cursors cursors;
} FieldList;

static enum CXVisitorResult list_field(CXCursor cursor, CXClientData data) {
    FieldList *list = data;
    PUSH(list->arena, &list->cursors, cursor);
    return CXVisit_Continue;
}

static Type describe_record(Lowering *lowering, CXType type, CXCursor declaration) {
    const Libclang *clang = lowering->clang;
    bool is_union = declaration.kind == CXCursor_UnionDecl;
    int64_t bytes = clang->Type_getSizeOf(type);
    if (bytes > (is_union ? MAX_CELLS : MAX_BYTES))
        return unsupported_type(lowering, "so large a struct");
    FieldList list = {lowering->scratch};
    clang->Type_visitFields(type, list_field, &list);
    Field *fields = image_allocate(lowering, (size_t)list.cursors.count, sizeof(Field));
    int cells = 0;
    for (int i = 0; i < list.cursors.count; i++) {
        CXCursor cursor = list.cursors.items[i];
        CXType declared = clang->getCursorType(cursor);
        fields[i] = (Field){.type = translate(lowering, declared),
                            .offset = cells,
                            .byte_offset = clang->Cursor_getOffsetOfField(cursor) / CHAR_BIT};
        if (!clang->Cursor_isAnonymousRecordDecl(clang->getTypeDeclaration(declared)))
            fields[i].name = take_string(lowering, clang->getCursorSpelling(cursor));
        if (clang->Cursor_isBitField(cursor))
            return unsupported_type(lowering, "a struct with a bit-field");
        if (fields[i].type->kind == TYPE_UNSUPPORTED)
            return *fields[i].type;
        cells += is_union ? 0 : fields[i].type->cells;
        if (cells > MAX_CELLS)
            return unsupported_type(lowering, "so large a struct");
        remember(lowering, cursor, &fields[i]);
    }
    const char *name = take_string(lowering, clang->getCursorSpelling(declaration));
    return (Type){TYPE_RECORD,
                  is_union && bytes > 0 ? (int)bytes : cells,
                  .is_union = is_union,
                  .length = list.cursors.count,
                  .fields = fields,
                  .bytes = bytes,
                  .is_handle = strcmp(name, "dt_tensor") == 0 || strcmp(name, "dt_ints") == 0};
}

/* One Type for each struct, however it is qualified. */
static const Type *translate_record(Lowering *lowering, CXType type) {
    CXCursor declaration = lowering->clang->getTypeDeclaration(type);
    Type *record = recall(lowering, declaration);
    if (!record) {
        record = new_type(lowering, describe_record(lowering, type, declaration));
        remember(lowering, declaration, record);
    }
    return record;
}

static Type describe_array(Lowering *lowering, CXType type) {
    const Libclang *clang = lowering->clang;
    CXType declared = clang->getArrayElementType(type);
    const Type *element = translate(lowering, declared);
    long long length = type.kind == CXType_ConstantArray ? clang->getArraySize(type) : 0;
    if (element->kind == TYPE_UNSUPPORTED)
        return *element;
    if (element->kind == TYPE_ARRAY && !element->length)
        return unsupported_type(lowering, "an array of variable-length arrays");
    if (length > MAX_CELLS || length * element->cells > MAX_CELLS)
        return unsupported_type(lowering, "so large an array");
    return (Type){TYPE_ARRAY, (int)length * element->cells, .length = (int)length,
                  .element = element};
}

static Type describe(Lowering *lowering, CXType type) {
    const Libclang *clang = lowering->clang;
    enum CXTypeKind kind = type.kind;
    bool is_signed = kind >= CXType_Char_S && kind <= CXType_LongLong;
    if (is_signed || (kind >= CXType_Char_U && kind <= CXType_ULongLong))
        return (Type){TYPE_INTEGER, 1, 8 * (int)clang->Type_getSizeOf(type), is_signed};
    switch (kind) {
    case CXType_Void: return (Type){TYPE_VOID};
    case CXType_Bool: return (Type){TYPE_BOOL, 1, 1};
    case CXType_Float: return (Type){TYPE_REAL, 1, 32};
    case CXType_Double: return (Type){TYPE_REAL, 1, 64};
    case CXType_Pointer: return (Type){TYPE_POINTER, 1};
    case CXType_NullPtr:
        return (Type){TYPE_POINTER, 1, .element = new_type(lowering, (Type){TYPE_VOID})};
    case CXType_FunctionProto:
    case CXType_FunctionNoProto: return (Type){TYPE_FUNCTION};
    case CXType_ConstantArray:
    case CXType_IncompleteArray:
    case CXType_VariableArray: return describe_array(lowering, type);
    case CXType_Enum:
        return *translate(lowering, clang->getEnumDeclIntegerType(clang->getTypeDeclaration(type)));
    default: break;
    }
    const char *name = take_string(lowering, clang->getTypeSpelling(type));
    if (strcmp(name, "<builtin fn type>") == 0)
        return (Type){TYPE_FUNCTION};
    return unsupported_type(lowering, arena_format(lowering->scratch, "the type `%s`", name));
}

static const Type *translate(Lowering *lowering, CXType type) {
    type = lowering->clang->getCanonicalType(type);
    const Type *known = map_get(&lowering->types, &type.data[0], sizeof type.data[0]);
    if (known)
        return known;
    if (type.kind == CXType_Record) {
        known = translate_record(lowering, type);
    } else {
        Type *made = new_type(lowering, describe(lowering, type));
        if (made->cells)
            made->bytes = lowering->clang->Type_getSizeOf(type);
        /* Later, since it may point to a struct that is still being measured. */
        if (type.kind == CXType_Pointer)
            PUSH(lowering->scratch, &lowering->pending_pointers,
                 (PendingPointer){made, lowering->clang->getPointeeType(type)});
        known = made;
    }
    map_put(&lowering->types, &type.data[0], sizeof type.data[0], (void *)known);
    return known;
}

const Type *lower_type(Lowering *lowering, CXType type) {
    const Type *lowered = translate(lowering, type);
    while (lowering->pending_pointers.count) {
        PendingPointer pending =
            lowering->pending_pointers.items[--lowering->pending_pointers.count];
        pending.pointer->element = translate(lowering, pending.target);
    }
    return lowered;
}
