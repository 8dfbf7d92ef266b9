#include "analyzer/c/evaluate/conflict.h"

#include <string.h>

#include "analyzer/c/evaluate/control.h"
#include "analyzer/typing/lineage.h"

typedef ARRAY(const Conflict *) Conflicts;

Cell conflict_new(Machine *machine, const Site *join, TreeKind join_kind, const Object *object,
                  int offset, const Cell sides[2]) {
    Conflict *conflict = NEW(machine->arena, Conflict);
    *conflict =
        (Conflict){join, join_kind, object, offset, {sides[0], sides[1]}, .stand_in = POISON};
    return (Cell){CELL_CONFLICT, .conflict = conflict};
}

Cell conflict_use(Machine *machine, Conflict *conflict, const Tree *tree) {
    if (conflict->place < machine->used_conflicts.count &&
        machine->used_conflicts.items[conflict->place] == conflict)
        return conflict->stand_in;
    conflict->first_use = tree;
    conflict->place = machine->used_conflicts.count;
    PUSH(machine->arena, &machine->used_conflicts, conflict);
    descend_into(machine, tree);
    for (int side = 0; side < 2; side++)
        if (conflict->sides[side].kind == CELL_CONFLICT)
            (void)conflict_use(machine, conflict->sides[side].conflict, tree);
    ascend(machine);
    return conflict->stand_in;
}

/* ---- Words -------------------------------------------------------------------------------- */

static bool has_two_tensors(const Conflict *conflict) {
    return conflict->sides[0].kind == CELL_TENSOR && conflict->sides[1].kind == CELL_TENSOR;
}

static bool shapes_agree(const Machine *machine, const Conflict *conflict) {
    return has_two_tensors(conflict) &&
           shapes_may_agree(machine->sizes, edge_shape(conflict->sides[0].edge),
                            edge_shape(conflict->sides[1].edge));
}

static const char *describe_side(Machine *machine, const Conflict *conflict, int side) {
    Cell cell = conflict->sides[side], other = conflict->sides[!side];
    if (cell.kind == CELL_TENSOR) {
        DType dtype = dtype_at_join(machine, cell.edge);
        return shapes_agree(machine, conflict)
                   ? dtype_name(dtype)
                   : type_string(machine->arena, dtype, edge_shape(cell.edge));
    }
    if (cell.kind == CELL_UNSET)
        return "unset";
    if (is_null(cell))
        return other.kind == CELL_TENSOR ? "DT_NONE" : "null";
    if (is_number(cell))
        return "a number";
    if (cell.kind == CELL_BYTES)
        return side && other.kind == cell.kind ? "of another" : "the bytes of one value";
    return side && other.kind == cell.kind && !is_null(other) ? "another" : "one pointer";
}

static const char *describe_sides(Machine *machine, const Conflict *conflict) {
    TreeKind kind = conflict->join_kind;
    const char *format = conflict->is_carried ? "%s on entry, but %s after a trip"
                         : kind == TREE_IF || kind == TREE_CONDITIONAL
                             ? "%s if the condition holds, but %s if not"
                             : "%s on one path, but %s on another";
    return arena_format(machine->arena, format, describe_side(machine, conflict, 0),
                        describe_side(machine, conflict, 1));
}

static const char *describe_place(Arena *arena, const Conflict *conflict) {
    static const char *const results[] = {"return", "?:"};
    const char *path = path_of(arena, conflict->object, conflict->offset, NULL);
    for (int i = 0; conflict->object->name && i < COUNT_OF(results); i++) {
        if (strcmp(conflict->object->name, results[i]) != 0)
            continue;
        path += strlen(results[i]);
        return *path ? arena_format(arena, "the result's `%s`", path + 1) : "the result";
    }
    return arena_format(arena, "`%s`", path);
}

/* "`a` and `b` are f16 if the condition holds, but f32 if not; `c` is ..." */
static const char *list_leaves(Machine *machine, Conflicts conflicts) {
    Arena *arena = machine->arena;
    Map by_sides = {arena};
    ARRAY(Conflicts *) groups = {0};
    for (int i = 0; i < conflicts.count; i++) {
        const char *sides = describe_sides(machine, conflicts.items[i]);
        Conflicts *group = map_get_string(&by_sides, sides);
        if (!group) {
            group = NEW(arena, Conflicts);
            map_put_string(&by_sides, sides, group);
            PUSH(arena, &groups, group);
        }
        PUSH(arena, group, conflicts.items[i]);
    }
    Text text = {arena};
    for (int i = 0; i < groups.count; i++) {
        const Conflicts *group = groups.items[i];
        text_put(&text, i ? "; " : "");
        for (int j = 0; j < group->count; j++) {
            text_put(&text, !j ? "" : j + 1 < group->count ? ", " : " and ");
            text_put(&text, describe_place(arena, group->items[j]));
        }
        text_format(&text, " %s %s", group->count == 1 ? "is" : "are",
                    describe_sides(machine, group->items[0]));
    }
    return text_string(&text);
}

static void explain(Machine *machine, Finding *finding, Conflicts conflicts) {
    const Conflict *first = conflicts.items[0];
    for (int i = 0; i < conflicts.count; i++) {
        const Cell *sides = conflicts.items[i]->sides;
        if (has_two_tensors(conflicts.items[i]) && sides[0].edge->dtype != sides[1].edge->dtype)
            explain_dtypes(&machine->builder, finding,
                           (const Edge *[]){sides[1].edge, sides[0].edge}, 2);
    }
    finding_note(finding, NOTE_RELATED, &(Site){&first->first_use->span}, "%s is used here",
                 describe_place(machine->arena, first));
    if (shapes_agree(machine, first))
        finding_fix(finding, first->is_carried
                                 ? "end the body with the dtypes that it began with, or "
                                   "enter the loop with those that it ends with"
                                 : "give both paths the same dtypes");
    else if (has_two_tensors(first) && first->is_carried)
        finding_fix(finding,
                    "start with a tensor of the full size, and write to it with dt_update_slice");
}

static void report_join(Machine *machine, Conflicts conflicts) {
    const Conflict *first = conflicts.items[0];
    const char *leaves = list_leaves(machine, conflicts);
    Findings *findings = machine->run->findings;
    Finding *finding = first->is_carried
                           ? report(findings, CODE_LOOP_MISMATCH, first->join,
                                    "this run-time loop changes what it carries: %s", leaves)
                           : report(findings, CODE_BRANCH_MISMATCH, first->join,
                                    "the paths of this run-time branch disagree: %s", leaves);
    explain(machine, finding, conflicts);
}

void conflicts_report(Machine *machine) {
    Arena *arena = machine->arena;
    Map by_join = {arena}, listed = {arena};
    ARRAY(Conflicts *) joins = {0};
    for (int i = 0; i < machine->used_conflicts.count; i++) {
        const Conflict *conflict = machine->used_conflicts.items[i];
        /* One that only inherits a conflict is not where the fault lies. */
        if (conflict->sides[0].kind == CELL_CONFLICT || conflict->sides[1].kind == CELL_CONFLICT)
            continue;
        const void *key[] = {conflict->join, &conflict->object->cells[conflict->offset]};
        if (map_get(&listed, key, sizeof key))
            continue;
        map_put(&listed, key, sizeof key, machine);
        Conflicts *conflicts = map_get(&by_join, key, sizeof *key);
        if (!conflicts) {
            conflicts = NEW(arena, Conflicts);
            map_put(&by_join, key, sizeof *key, conflicts);
            PUSH(arena, &joins, conflicts);
        }
        PUSH(arena, conflicts, conflict);
    }
    for (int i = 0; i < joins.count; i++)
        report_join(machine, *joins.items[i]);
}
