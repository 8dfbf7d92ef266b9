/* Makes one state of the two that the paths of a run-time branch leave, cell by cell. */
#include "analyzer/c/evaluate/conflict.h"
#include "analyzer/c/evaluate/control.h"
#include "analyzer/c/evaluate/numbers.h"
#include "analyzer/c/evaluate/ranks.h"
#include "analyzer/rules/rules.h"
#include "analyzer/typing/lineage.h"
#include "analyzer/warnings/warnings.h"

typedef struct {
    Object *object;
    int offset;
    Cell sides[2];
    Cell joined;

    /* If it takes a MERGE. */
    DType dtype;
    Shape shape;
    bool is_literal;
    const Edge *operands[2];
} Leaf;

typedef ARRAY(Leaf *) Leaves;

DType dtype_at_join(const Machine *machine, const Edge *edge) {
    return edge->wire ? edge->dtype : rules_literal_dtype(machine->builder.rules, edge->dtype);
}

static bool tensors_agree(const Machine *machine, const Edge *a, const Edge *b) {
    return dtype_at_join(machine, a) == dtype_at_join(machine, b) &&
           shapes_may_agree(machine->sizes, edge_shape(a), edge_shape(b));
}

const Edge *node_for(Machine *machine, const Tree *tree, Cell cell, DType dtype,
                     const Shape *shape) {
    const Site *site = site_at(machine, tree);
    if (cell.kind == CELL_TENSOR)
        return builder_convert(&machine->builder, site, cell.edge, dtype);
    return builder_number(&machine->builder, site, number_of(machine, cell), dtype, shape);
}

void check_regions(Machine *machine, const Tree *tree, const Region *a, const Region *b) {
    while (a && b && a != b && a->dtype == b->dtype) {
        a = a->outer;
        b = b->outer;
    }
    if (a == b)
        return;
    bool is_loop = tree->kind == TREE_WHILE || tree->kind == TREE_DO;
    Finding *finding = complain(machine, is_loop ? CODE_LOOP_MISMATCH : CODE_BRANCH_MISMATCH, tree,
                                "whether autocast is on after this depends on the run");
    finding_note(finding, NOTE_CAUSE, (a ? a : b)->site, "this region ends on one path only");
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
    if (leaf->object->may_wait && (a.kind == CELL_UNSET || b.kind == CELL_UNSET)) {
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

/* Fills in the type of the MERGE. False if there is none that suits both sides. */
static bool plan_merge(const Machine *machine, Leaf *leaf) {
    bool may_wait = leaf->object->may_wait;
    Cell a = leaf->sides[may_wait && leaf->sides[0].kind == CELL_UNSET];
    Cell b = leaf->sides[!may_wait || leaf->sides[1].kind != CELL_UNSET];
    if (is_number(a) && is_number(b)) {
        leaf->dtype = scalar_dtype(a) > scalar_dtype(b) ? scalar_dtype(a) : scalar_dtype(b);
        return true;
    }
    if (a.kind != CELL_TENSOR || b.kind != CELL_TENSOR || !tensors_agree(machine, a.edge, b.edge))
        return false;
    leaf->is_literal = !a.edge->wire && !b.edge->wire;
    leaf->dtype = leaf->is_literal ? a.edge->dtype : dtype_at_join(machine, a.edge);
    leaf->shape = *edge_shape(a.edge);
    return true;
}

static bool has_node(Cell cell, DType dtype) {
    return (cell.kind == CELL_TENSOR || cell.kind == CELL_SCALAR) && cell.edge->wire &&
           cell.edge->dtype == dtype;
}

static void make_operands(Machine *machine, const Tree *tree, Leaves merges, int side) {
    for (int i = 0; i < merges.count; i++) {
        Leaf *leaf = merges.items[i];
        leaf->operands[side] =
            node_for(machine, tree, leaf->sides[side], leaf->dtype, &leaf->shape);
    }
}

/* The first path has ended, so any node that it lacks must be put in before the ELSE. */
static void make_first_operands(Machine *machine, const Tree *tree, Leaves merges, int middle) {
    bool lacks_nodes = false;
    for (int i = 0; i < merges.count; i++)
        lacks_nodes |= !has_node(merges.items[i]->sides[0], merges.items[i]->dtype);
    Builder *builder = &machine->builder;
    Lifted lifted = builder_lift(builder, lacks_nodes ? middle : builder->wires.count);
    make_operands(machine, tree, merges, 0);
    builder_put_back(builder, &lifted);
    spend(machine, tree, lifted.count);
}

static bool is_weak(const Machine *machine, const Edge *edge) {
    dt_rules rules = machine->builder.rules;
    return edge->wire ? edge->weak
                      : edge->dtype != DT_BOOL && (rules == DT_JAX || rules == DT_JAX_X64);
}

static Cell merge(Machine *machine, const Branch *branch, const Leaf *leaf) {
    const Site *site = site_at(machine, branch->tree);
    Edge *edge = ADD_NODE(&machine->builder, site, OP_MERGE, leaf->dtype, leaf->operands[0],
                          leaf->operands[1]);
    if (!edge->varies)
        edge->varies = number_of(machine, branch->condition).varies;
    if (leaf->sides[0].kind != CELL_TENSOR && leaf->sides[1].kind != CELL_TENSOR)
        return scalar_cell(edge);
    const Edge *a = leaf->sides[leaf->sides[0].kind != CELL_TENSOR].edge;
    const Edge *b = leaf->sides[leaf->sides[1].kind == CELL_TENSOR].edge;
    if (leaf->is_literal)
        edge = builder_literal(&machine->builder, site, leaf->dtype,
                               (Number){.scalar = edge, .varies = edge->varies});
    else
        edge->weak = is_weak(machine, a) && is_weak(machine, b);
    edge->lineage = lineage_join(a->lineage, b->lineage);
    edge->range = range_either(a->range, b->range);
    edge->square = a->square ? a->square : b->square;
    edge->accumulator = accumulator_join(a->accumulator, b->accumulator);
    return tensor_cell(edge);
}

void join_paths(Machine *machine, const Branch *branch, int middle, const Changes paths[2]) {
    Leaves leaves = pair_up(machine, paths), merges = {0};
    const Site *site = site_at(machine, branch->tree);
    for (int i = 0; i < leaves.count; i++) {
        Leaf *leaf = leaves.items[i];
        if (join_without_nodes(machine, branch->condition, leaf))
            continue;
        if (plan_merge(machine, leaf))
            PUSH(machine->arena, &merges, leaf);
        else
            leaf->joined = conflict_new(machine, site, branch->tree->kind, leaf->object,
                                        leaf->offset, leaf->sides);
    }
    make_first_operands(machine, branch->tree, merges, middle);
    make_operands(machine, branch->tree, merges, 1);
    (void)builder_add(&machine->builder, site, OP_END_IF, DT_NO_DTYPE, 0, NULL);
    for (int i = 0; i < merges.count; i++)
        merges.items[i]->joined = merge(machine, branch, merges.items[i]);
    for (int i = 0; i < leaves.count; i++)
        set_cell(machine, leaves.items[i]->object, leaves.items[i]->offset,
                 leaves.items[i]->joined);
}
