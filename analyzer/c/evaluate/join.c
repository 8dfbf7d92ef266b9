/* Makes one state of the two that the paths of a run-time branch leave, cell by cell.
 *
 * After `if (c) { x = f(x); n = 2; p = &a; } else { n = 3; p = &b; }`, the tensor x takes a MERGE.
 * So does n, unless c is a formula of sizes: then it is the formula 3 - c. No node can hold p, so
 * it becomes a conflict, which is an error only if p is used. */
#include "analyzer/c/evaluate/conflict.h"
#include "analyzer/c/evaluate/control.h"
#include "analyzer/c/evaluate/numbers.h"

/* A cell that either path changed. */
typedef struct {
    Object *object;
    int offset;
    Cell sides[2];
    Cell joined;
    Merge merge; /* if it takes one */
} Leaf;

typedef ARRAY(Leaf *) Leaves;

Incoming incoming_of(const Machine *machine, Cell cell) {
    return cell.kind == CELL_TENSOR ? (Incoming){cell.edge}
                                    : (Incoming){.number = number_of(machine, cell)};
}

static Leaves pair_up(Machine *machine, const Changes paths[2]) {
    Leaves leaves = {0};
    Map known = {machine->arena};
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < paths[side].count; i++) {
            Change change = paths[side].items[i];
            const Cell *cell = &change.object->cells[change.offset];
            Leaf *leaf = map_get(&known, &cell, sizeof cell);
            if (!leaf) {
                leaf = NEW(machine->arena, Leaf);
                *leaf = (Leaf){change.object, change.offset, {*cell, *cell}};
                map_put(&known, &cell, sizeof cell, leaf);
                PUSH(machine->arena, &leaves, leaf);
            }
            leaf->sides[side] = change.value;
        }
    }
    return leaves;
}

/* ---- What needs no node ------------------------------------------------------------------- */

/* `condition ? a : b` as a formula, or NULL. */
static const Size *choose_size(SizePool *sizes, const Size *condition, const Size *a,
                               const Size *b) {
    (void)size_pool_take_fault(sizes);
    const Size *opposite = size_subtract(sizes, size_constant(sizes, 1), condition);
    const Size *a_is_less = size_less(sizes, a, b), *b_is_less = size_less(sizes, b, a);
    const Size *chosen;
    if (condition == a_is_less || opposite == b_is_less)
        chosen = size_minimum(sizes, a, b);
    else if (condition == b_is_less || opposite == a_is_less)
        chosen = size_maximum(sizes, a, b);
    else
        chosen = size_add(sizes, b, size_multiply(sizes, condition, size_subtract(sizes, a, b)));
    return size_pool_take_fault(sizes) ? NULL : chosen;
}

static bool join_without_nodes(Machine *machine, Cell condition, Leaf *leaf) {
    Cell a = leaf->sides[0], b = leaf->sides[1];
    leaf->joined = a;
    if (interchangeable(a, b))
        return true;
    if (condition.kind == CELL_POISON || a.kind == CELL_POISON || b.kind == CELL_POISON) {
        leaf->joined = POISON;
        return true;
    }
    if (leaf->object->may_be_set_later && (a.kind == CELL_UNSET || b.kind == CELL_UNSET)) {
        leaf->joined = a.kind == CELL_UNSET ? b : a;
        return leaf->joined.kind != CELL_TENSOR && leaf->joined.kind != CELL_SCALAR;
    }
    const Size *first = size_of_cell(machine, a), *second = size_of_cell(machine, b);
    const Size *chosen = first && second && condition.kind == CELL_SIZE
                             ? choose_size(machine->sizes, condition.size, first, second)
                             : NULL;
    if (chosen) {
        leaf->joined = size_cell(chosen);
        leaf->joined.rank = a.rank ? a.rank : b.rank ? b.rank : condition.rank;
    }
    return chosen;
}

/* ---- Merges ------------------------------------------------------------------------------- */

/* False if no type suits both sides. */
static bool plan_merge(const Machine *machine, Leaf *leaf) {
    bool may_be_set_later = leaf->object->may_be_set_later;
    Cell a = leaf->sides[may_be_set_later && leaf->sides[0].kind == CELL_UNSET];
    Cell b = leaf->sides[!may_be_set_later || leaf->sides[1].kind != CELL_UNSET];
    Merge *merge = &leaf->merge;
    for (int side = 0; side < 2; side++)
        merge->sides[side] = incoming_of(machine, leaf->sides[side]);
    if (is_number(a) && is_number(b)) {
        merge->dtype = scalar_dtype(a) > scalar_dtype(b) ? scalar_dtype(a) : scalar_dtype(b);
        return true;
    }
    return a.kind == CELL_TENSOR && b.kind == CELL_TENSOR && merge_plan(&machine->builder, merge);
}

static Cell merged_value(const Merge *merge) {
    return merge->sides[0].tensor || merge->sides[1].tensor ? tensor_cell(merge->result)
                                                            : scalar_cell(merge->result);
}

void join_paths(Machine *machine, const Branch *branch, const OpenBranch *open,
                const Changes paths[2]) {
    Leaves leaves = pair_up(machine, paths);
    ARRAY(Merge *) merges = {0};
    for (int i = 0; i < leaves.count; i++) {
        Leaf *leaf = leaves.items[i];
        if (join_without_nodes(machine, branch->condition, leaf))
            continue;
        if (plan_merge(machine, leaf))
            PUSH(machine->arena, &merges, &leaf->merge);
        else
            leaf->joined = conflict_new(machine, open->site, branch->tree->kind, leaf->object,
                                        leaf->offset, leaf->sides);
    }
    spend(machine, branch->tree, branch_close(&machine->builder, open, merges.items, merges.count));
    for (int i = 0; i < leaves.count; i++) {
        const Leaf *leaf = leaves.items[i];
        set_cell(machine, leaf->object, leaf->offset,
                 leaf->merge.result ? merged_value(&leaf->merge) : leaf->joined);
    }
}
