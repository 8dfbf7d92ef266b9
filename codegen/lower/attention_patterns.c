/* Recognises two patterns that the fused attention call has cheaper forms of: causality that is
 * written into the mask, and key heads that are copied for each query head. Models that take a
 * padding mask tend to have both. */
#include "codegen/lower/attention_patterns.h"

#include "codegen/ir/attention.h"

enum { DEEPEST_CONJUNCTION = 6 };

/* ---- Repeated heads ----------------------------------------------------------------------- */

/* The [batch, heads, 1, length, depth] whose heads `node` repeats, or NULL. */
static const Node *before_repeating_heads(SizePool *sizes, const Node *node) {
    if (node->op != OP_RESHAPE || node->operands[0]->op != OP_EXPAND)
        return NULL;
    const Node *copies = node->operands[0], *original = copies->operands[0];
    if (copies->shape.rank != node->shape.rank + 1)
        return NULL;
    Shape joined = shape_merge(sizes, &copies->shape, AXIS_HEADS, AXIS_HEADS + 2);
    Shape one_copy = copies->shape;
    one_copy.sizes[AXIS_HEADS + 1] = size_constant(sizes, 1);
    bool repeats =
        shape_identical(&joined, &node->shape) && shape_identical(&one_copy, &original->shape);
    return repeats ? original : NULL;
}

void share_repeated_heads(const Lowering *lowering, Value **k, Value **v) {
    IrProgram *program = lowering->program;
    const Node *keys = before_repeating_heads(program->sizes, lowering->node->operands[1]);
    const Node *values = before_repeating_heads(program->sizes, lowering->node->operands[2]);
    if (!keys || !values || keys->shape.sizes[AXIS_HEADS] != values->shape.sizes[AXIS_HEADS])
        return;
    Shape key_shape = (*k)->shape, value_shape = (*v)->shape;
    key_shape.sizes[AXIS_HEADS] = value_shape.sizes[AXIS_HEADS] = keys->shape.sizes[AXIS_HEADS];
    *k = value_reshape(program, lowering->values[keys->id], &key_shape);
    *v = value_reshape(program, lowering->values[values->id], &value_shape);
}

/* ---- Causality in a mask ------------------------------------------------------------------ */

static bool is_scalar(const Node *node, double number) {
    return node->op == OP_FULL && !node->shape.rank &&
           dtype_load_real(node->dtype, node->attributes.data) == number;
}

/* Whether it is an iota along the axis that is `from_end` from the end, with size 1 on every other
 * axis. */
static bool counts_along(SizePool *sizes, const Node *node, int from_end, const Size *extent) {
    const Shape *shape = &node->shape;
    if (node->dtype != DT_I64 || shape->rank < from_end ||
        shape->sizes[shape->rank - from_end] != extent || shape_count(sizes, shape) != extent)
        return false;
    while (node->op == OP_RESHAPE || (node->op == OP_ADD && is_scalar(node->operands[1], 0)))
        node = node->operands[0];
    return node->op == OP_ARANGE;
}

/* key <= query */
static bool is_causality(const Lowering *lowering, const Node *node) {
    if (node->op != OP_LE && node->op != OP_GE)
        return false;
    SizePool *sizes = lowering->program->sizes;
    const Node *q = lowering->node->operands[0], *k = lowering->node->operands[1];
    return counts_along(sizes, node->operands[node->op == OP_GE], 1, k->shape.sizes[AXIS_LENGTH]) &&
           counts_along(sizes, node->operands[node->op == OP_LE], 2, q->shape.sizes[AXIS_LENGTH]);
}

/* The other terms of a conjunction, or NULL if there are none. */
static Value *without_causality(const Lowering *lowering, const Node *node, int depth,
                                bool *found) {
    while (node->op == OP_EXPAND)
        node = node->operands[0];
    if (is_causality(lowering, node)) {
        *found = true;
        return NULL;
    }
    if (node->op != OP_AND || !depth)
        return is_scalar(node, 1) ? NULL : lowering->values[node->id];
    Value *a = without_causality(lowering, node->operands[0], depth - 1, found);
    Value *b = without_causality(lowering, node->operands[1], depth - 1, found);
    return a && b ? value_binary(lowering->program, OP_AND, a, b) : a ? a : b;
}

bool take_causality(const Lowering *lowering, Value **mask) {
    if (!*mask || (*mask)->dtype != DT_BOOL)
        return false;
    bool found = false;
    Value *rest =
        without_causality(lowering, lowering->node->operands[3], DEEPEST_CONJUNCTION, &found);
    *mask = found ? rest : *mask;
    return found;
}
