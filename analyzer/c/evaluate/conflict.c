#include "analyzer/c/evaluate/conflict.h"

#include <string.h>

#include "analyzer/c/evaluate/memory.h"
#include "analyzer/control/mismatch.h"

typedef ARRAY(const Conflict *) Conflicts;

Cell conflict_new(Machine *machine, const Site *join, TreeKind join_kind, const Object *object,
                  int offset, const Cell sides[2]) {
    Conflict *conflict = NEW(machine->arena, Conflict);
    *conflict =
        (Conflict){join, join_kind, object, offset, {sides[0], sides[1]}, .fallback = POISON};
    return (Cell){CELL_CONFLICT, .conflict = conflict};
}

Cell conflict_use(Machine *machine, Conflict *conflict, const Tree *tree) {
    if (conflict->place < machine->used_conflicts.count &&
        machine->used_conflicts.items[conflict->place] == conflict)
        return conflict->fallback;
    conflict->first_use = tree;
    conflict->place = machine->used_conflicts.count;
    PUSH(machine->arena, &machine->used_conflicts, conflict);
    descend_into(machine, tree);
    for (int side = 0; side < 2; side++)
        if (conflict->sides[side].kind == CELL_CONFLICT)
            (void)conflict_use(machine, conflict->sides[side].conflict, tree);
    ascend(machine);
    return conflict->fallback;
}

/* ---- Words -------------------------------------------------------------------------------- */

/* For a side that is no tensor. */
static const char *describe_side(const Conflict *conflict, int side) {
    Cell cell = conflict->sides[side], other = conflict->sides[!side];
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

static Mismatch mismatch_of(Arena *arena, const Conflict *conflict) {
    Mismatch mismatch = {describe_place(arena, conflict)};
    for (int side = 0; side < 2; side++) {
        if (conflict->sides[side].kind == CELL_TENSOR)
            mismatch.tensors[side] = conflict->sides[side].edge;
        else
            mismatch.others[side] = describe_side(conflict, side);
    }
    return mismatch;
}

static void report_join(Machine *machine, Conflicts conflicts) {
    const Conflict *first = conflicts.items[0];
    Mismatch *mismatches = NEW_ARRAY(machine->arena, Mismatch, conflicts.count);
    for (int i = 0; i < conflicts.count; i++)
        mismatches[i] = mismatch_of(machine->arena, conflicts.items[i]);
    bool has_arms = first->join_kind == TREE_IF || first->join_kind == TREE_CONDITIONAL;
    JoinKind kind = first->is_carried ? JOIN_OF_TRIPS : has_arms ? JOIN_OF_ARMS : JOIN_OF_PATHS;
    Finding *finding =
        report_mismatches(&machine->builder, first->join, kind, mismatches, conflicts.count);
    finding_note(finding, NOTE_RELATED, &(Site){&first->first_use->span}, "%s is used here",
                 mismatches[0].subject);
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
