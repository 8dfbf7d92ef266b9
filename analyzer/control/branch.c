#include "analyzer/control/branch.h"

#include "analyzer/ranks/record.h"
#include "analyzer/rules/rules.h"
#include "analyzer/typing/call.h"
#include "analyzer/typing/lineage.h"
#include "analyzer/warnings/warnings.h"

/* NULL after an error. */
static const Edge *scalar_truth(Builder *builder, const Site *site, const char *name,
                                const Edge *edge) {
    bool is_constant = edge_is_literal(edge) && !edge->literal.scalar && !edge->literal.size;
    if (edge->poisoned || (!is_constant && !check_condition(builder, site, name, edge)))
        return NULL;
    const Edge *truth = builder_convert(builder, site, edge, DT_BOOL);
    if (!edge_shape(truth)->rank)
        return truth;
    Node draft = {OP_RESHAPE, DT_BOOL, .operand_count = 1, .implicit = true};
    if (!(truth = builder_try(builder, site, &draft, &truth, NULL)))
        report(builder->findings, CODE_SHAPE_MISMATCH, site,
               "%s needs a condition of one element, not %s", name,
               edge_type(builder->arena, edge));
    return truth;
}

Condition condition_from_tensor(Builder *builder, const Site *site, const char *name,
                                const Edge *edge) {
    const Edge *truth = scalar_truth(builder, site, name, edge);
    if (!truth)
        return (Condition){builder_number(builder, site, (Number){.integer = 1}, DT_BOOL, NULL)};
    return (Condition){truth, edge->wire ? NULL : edge->literal.size, truth->varies};
}

bool is_weak_at_join(const Builder *builder, const Edge *edge) {
    return rules_are_jax(builder->rules) && (edge->wire ? edge->weak : edge->dtype != DT_BOOL);
}

const Edge *incoming_node(Builder *builder, const Site *site, Incoming value, DType dtype,
                          const Shape *shape) {
    return value.tensor ? builder_convert(builder, site, value.tensor, dtype)
                        : builder_number(builder, site, value.number, dtype, shape);
}

/* That side's tensor, or else the other's. */
static const Edge *tensor_of(const Merge *merge, int side) {
    return merge->sides[side].tensor ? merge->sides[side].tensor : merge->sides[!side].tensor;
}

bool merge_plan(const Builder *builder, Merge *merge) {
    const Edge *a = tensor_of(merge, 0), *b = tensor_of(merge, 1);
    merge->is_literal = !a->wire && !b->wire;
    merge->dtype = merge->is_literal ? a->dtype : settled_dtype(builder, a);
    merge->shape = *edge_shape(a);
    return settled_dtype(builder, a) == settled_dtype(builder, b) &&
           shapes_may_agree(builder->sizes, edge_shape(a), edge_shape(b));
}

OpenBranch branch_open(Builder *builder, const Site *site, Condition condition) {
    (void)ADD_NODE(builder, site, OP_IF, DT_NO_DTYPE, condition.predicate);
    (void)record_event(builder, (Event){EVENT_IF, site, condition.disagreement, condition.formula});
    builder->open_brackets++;
    return (OpenBranch){site, condition};
}

void branch_else(Builder *builder, OpenBranch *branch) {
    branch->middle = builder->wires.count;
    (void)builder_add(builder, branch->site, OP_ELSE, DT_NO_DTYPE, 0, NULL);
    (void)record_event(builder, (Event){EVENT_ELSE});
}

/* ---- Closing ------------------------------------------------------------------------------ */

static bool has_node(Incoming value, DType dtype) {
    const Edge *edge = value.tensor ? value.tensor : value.number.scalar;
    return edge && edge->wire && edge->dtype == dtype;
}

static const Edge **arm_results(Builder *builder, const Site *site, Merge *const *merges, int count,
                                int side) {
    const Edge **nodes = NEW_ARRAY(builder->arena, const Edge *, count);
    for (int i = 0; i < count; i++)
        nodes[i] = incoming_node(builder, site, merges[i]->sides[side], merges[i]->dtype,
                                 &merges[i]->shape);
    return nodes;
}

/* The result keeps only the facts that hold for both sides. */
static const Edge *add_merge(Builder *builder, const OpenBranch *branch, const Merge *merge,
                             const Edge *if_true, const Edge *if_false) {
    Edge *edge = ADD_NODE(builder, branch->site, OP_MERGE, merge->dtype, if_true, if_false);
    if (!edge->varies)
        edge->varies = branch->condition.predicate->varies;
    const Edge *a = tensor_of(merge, 0), *b = tensor_of(merge, 1);
    if (!a)
        return edge;
    if (merge->is_literal)
        edge = builder_literal(builder, branch->site, merge->dtype,
                               (Number){.scalar = edge, .varies = edge->varies});
    else
        edge->weak = is_weak_at_join(builder, a) && is_weak_at_join(builder, b);
    edge->lineage = lineage_join(a->lineage, b->lineage);
    edge->range = range_either(a->range, b->range);
    edge->square = a->square ? a->square : b->square;
    edge->accumulator = accumulator_join(a->accumulator, b->accumulator);
    return edge;
}

int branch_close(Builder *builder, const OpenBranch *branch, Merge *const *merges, int count) {
    /* The first arm has ended, so a node that it lacks must be inserted before the ELSE. */
    bool lacks_nodes = false;
    for (int i = 0; i < count; i++)
        lacks_nodes |= !has_node(merges[i]->sides[0], merges[i]->dtype);
    Lifted lifted = builder_lift(builder, lacks_nodes ? branch->middle : builder->wires.count);
    const Edge **if_true = arm_results(builder, branch->site, merges, count, 0);
    builder_put_back(builder, &lifted);
    const Edge **if_false = arm_results(builder, branch->site, merges, count, 1);

    (void)builder_add(builder, branch->site, OP_END_IF, DT_NO_DTYPE, 0, NULL);
    (void)record_event(builder, (Event){EVENT_END});
    builder->open_brackets--;
    for (int i = 0; i < count; i++)
        merges[i]->result = add_merge(builder, branch, merges[i], if_true[i], if_false[i]);
    return lifted.count;
}
