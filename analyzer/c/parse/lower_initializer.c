/* Initializer lists come from libclang as they were written. This follows designators and elided
 * braces (C11 6.7.9), and leaves a flat list of values, each with its offset. */
#include <string.h>

#include "analyzer/c/parse/lowering.h"

typedef struct {
    const Type *type;
    int offset;
    bool is_in_union; /* where cells are bytes */
} Part;

/* An array or struct that is being filled, and its member that comes next. */
typedef struct {
    Part whole;
    int64_t next;
} Level;

typedef struct {
    Trees trees;
    int cells;       /* of the whole object */
    bool *has_entry; /* whether one has begun at each cell; NULL until that is asked */
    int noted;       /* how many of the trees `has_entry` knows of */
} Entries;

typedef struct {
    Lowering *lowering;
    Entries *entries;
    ARRAY(Level) levels; /* the first has the braces; the others' were left out */
} Filler;

static int cells_of(Part part) {
    return part.is_in_union && part.type->cells ? (int)part.type->bytes : part.type->cells;
}

static Level *innermost(Filler *filler) {
    return &filler->levels.items[filler->levels.count - 1];
}

static Part next_part(Filler *filler) {
    const Level *level = innermost(filler);
    const Type *type = level->whole.type;
    Part part = {type->element, level->whole.offset, level->whole.is_in_union || type->is_union};
    if (type->kind == TYPE_ARRAY) {
        part.offset += (int)level->next * cells_of(part);
        return part;
    }
    const Field *field = &type->fields[level->next];
    part.type = field->type;
    part.offset += part.is_in_union ? (int)field->byte_offset : field->offset;
    return part;
}

static bool enter(Filler *filler, Part part) {
    PUSH(filler->lowering->scratch, &filler->levels, (Level){part});
    return is_aggregate(part.type) && part.type->length;
}

static bool is_full(const Level *level) {
    const Type *type = level->whole.type;
    return level->next >= type->length || (type->is_union && level->next);
}

static bool skip_full_levels(Filler *filler) {
    while (is_full(innermost(filler))) {
        if (filler->levels.count == 1)
            return false;
        filler->levels.count--;
        innermost(filler)->next++;
    }
    return true;
}

static bool designate_field(Filler *filler, CXCursor reference) {
    Lowering *lowering = filler->lowering;
    const Field *wanted = recall(lowering, lowering->clang->getCursorReferenced(reference));
    for (;;) {
        const Type *record = innermost(filler)->whole.type;
        const Field *field = field_toward(record, wanted);
        if (!field)
            return false;
        innermost(filler)->next = field - record->fields;
        if (field == wanted)
            return true;
        enter(filler, next_part(filler));
    }
}

static bool designate_element(Filler *filler, CXCursor index) {
    const Libclang *clang = filler->lowering->clang;
    CXEvalResult result = clang->Cursor_Evaluate(index);
    if (!result)
        return false;
    Level *level = innermost(filler);
    level->next = clang->EvalResult_getAsLongLong(result);
    clang->EvalResult_dispose(result);
    return level->whole.type->kind == TYPE_ARRAY && level->next >= 0 &&
           level->next < level->whole.type->length;
}

/* `steps` ends with the value. */
static bool designate(Filler *filler, Cursors steps) {
    filler->levels.count = 1;
    for (int i = 0; i < steps.count - 1; i++) {
        CXCursor step = steps.items[i];
        if (i && !enter(filler, next_part(filler)))
            return false;
        if (!(step.kind == CXCursor_MemberRef ? designate_field : designate_element)(filler, step))
            return false;
    }
    return steps.count > 1;
}

static void add_entry(Lowering *lowering, Entries *entries, Part part, const Tree *value) {
    Tree *entry =
        TREE(lowering, part.is_in_union ? TREE_UNION_ENTRY : TREE_ENTRY, value->span, part.type,
             is_aggregate(part.type) ? value : convert_tree(lowering, value, part.type));
    entry->integer = part.offset;
    PUSH(lowering->scratch, &entries->trees, entry);
}

/* Whether the value is for all of the part, and not only for its first member. */
static bool fills(const Tree *value, const Type *type) {
    if (!is_aggregate(type) || value->kind == TREE_UNSUPPORTED)
        return true;
    if (type->kind == TYPE_ARRAY)
        return value->kind == TREE_STRING && type->element->kind == TYPE_INTEGER;
    return value->type == type;
}

static bool may_have_entries(Arena *arena, Entries *entries, Part part) {
    if (!entries->has_entry)
        entries->has_entry = NEW_ARRAY(arena, bool, entries->cells + 1);
    while (entries->noted < entries->trees.count)
        entries->has_entry[entries->trees.items[entries->noted++]->integer] = true;
    return memchr(entries->has_entry + part.offset, true, (size_t)cells_of(part));
}

/* Braces start a part afresh, whatever an earlier designator put in it. */
static void forget_entries(Arena *arena, Entries *entries, Part part) {
    if (!may_have_entries(arena, entries, part))
        return;
    Trees *trees = &entries->trees;
    int kept = 0;
    for (int i = 0; i < trees->count; i++) {
        const Tree *tree = trees->items[i];
        Part entry = {tree->type, (int)tree->integer, tree->kind == TREE_UNION_ENTRY};
        if (entry.offset < part.offset ||
            entry.offset + cells_of(entry) > part.offset + cells_of(part))
            trees->items[kept++] = tree;
    }
    entries->noted = trees->count = kept;
}

static bool fill(Lowering *lowering, Entries *entries, Part whole, CXCursor list);

static bool place(Filler *filler, CXCursor item) {
    Lowering *lowering = filler->lowering;
    if (item.kind == CXCursor_InitListExpr)
        return fill(lowering, filler->entries, next_part(filler), item);
    const Tree *value = lower_expression(lowering, item);
    while (!fills(value, next_part(filler).type))
        if (!enter(filler, next_part(filler)))
            return false;
    add_entry(lowering, filler->entries, next_part(filler), value);
    return true;
}

static bool is_designator(Lowering *lowering, CXCursor item) {
    return item.kind == CXCursor_UnexposedExpr &&
           lowering->clang->getCursorType(item).kind == CXType_Void;
}

/* `{1}` for a number, or `{"text"}` for an array of characters. */
static bool fill_with_one(Lowering *lowering, Entries *entries, Part whole, CXCursor item) {
    if (item.kind == CXCursor_InitListExpr)
        return fill(lowering, entries, whole, item);
    add_entry(lowering, entries, whole, lower_expression(lowering, item));
    return true;
}

static bool fill(Lowering *lowering, Entries *entries, Part whole, CXCursor list) {
    Cursors items = operands_of(lowering, list);
    if (!items.count)
        return true;
    if (!is_aggregate(whole.type) ||
        (items.items[0].kind == CXCursor_StringLiteral && whole.type->kind == TYPE_ARRAY &&
         whole.type->element->kind == TYPE_INTEGER))
        return fill_with_one(lowering, entries, whole, items.items[0]);

    Filler filler = {lowering, entries};
    enter(&filler, whole);
    for (int i = 0; i < items.count; i++) {
        CXCursor item = items.items[i];
        if (is_designator(lowering, item)) {
            Cursors steps = children_of(lowering, item);
            if (!designate(&filler, steps))
                return false;
            item = steps.items[steps.count - 1];
            if (item.kind == CXCursor_InitListExpr)
                forget_entries(lowering->scratch, entries, next_part(&filler));
        } else if (!skip_full_levels(&filler)) {
            return false;
        }
        if (!place(&filler, item))
            return false;
        innermost(&filler)->next++;
    }
    return true;
}

const Tree *lower_initializer(Lowering *lowering, CXCursor cursor, const Type *type) {
    if (cursor.kind != CXCursor_InitListExpr && type->kind != TYPE_ARRAY)
        return convert_tree(lowering, lower_expression(lowering, cursor), type);
    Span span = span_of(lowering, cursor);
    if (type->kind == TYPE_UNSUPPORTED)
        return unsupported(lowering, span, type->problem);
    Entries entries = {.cells = type->cells};
    if (!fill_with_one(lowering, &entries, (Part){type}, cursor))
        return unsupported(lowering, span, "this form of initializer");
    return new_tree(lowering, TREE_INITIALIZER, span, type, entries.trees.count,
                    entries.trees.items);
}
