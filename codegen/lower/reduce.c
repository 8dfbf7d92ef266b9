/* Reductions, and the ops built from them: softmax and cross-entropy. Norms are in norm.c. */
#include "codegen/lower/lowering.h"

static unsigned all_axes(const Value *x) {
    return axis_bit(x->shape.rank) - 1;
}

/* A 0-d tensor takes axis 0, which it does not have. */
static unsigned one_axis(const Value *x, int axis) {
    return axis_bit(axis) & all_axes(x);
}

static Value *square(IrProgram *program, Value *x) {
    return value_binary(program, OP_MUL, x, x);
}

Value *mean_by(IrProgram *program, Reducer *reduce, Value *x, unsigned axes) {
    const Size *count = size_constant(program->sizes, 1);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes & axis_bit(axis))
            count = size_multiply(program->sizes, count, x->shape.sizes[axis]);
    Value *sum = reduce(program, OP_ADD, x, axes);
    Value *divisor = value_cast(program, value_size(program, count), x->dtype);
    return value_binary(program, OP_DIV, sum, divisor);
}

/* The first index of the maximum. A NaN is the maximum. */
static Value *argmax(IrProgram *program, Value *x, int axis) {
    if (!x->shape.rank)
        return value_integer(program, DT_I64, 0);
    Value *top = value_reduce(program, OP_MAXIMUM, x, axis_bit(axis));
    Value *is_top = value_binary(program, OP_EQ, x, top);
    is_top = value_binary(program, OP_OR, is_top, value_unary(program, OP_ISNAN, x));
    Value *places = value_iota(program, x->shape.rank, axis, x->shape.sizes[axis]);
    bool is_short = size_range(x->shape.sizes[axis]).high <= INT32_MAX; /* and so half the work */
    DType dtype = is_short ? DT_I32 : DT_I64;
    Value *nowhere = value_integer(program, dtype, is_short ? INT32_MAX : INT64_MAX);
    places = value_where(program, is_top, value_cast(program, places, dtype), nowhere);
    return value_cast(program, value_reduce(program, OP_MINIMUM, places, axis_bit(axis)), DT_I64);
}

Value *lower_reduction(Lowering *lowering) {
    const Node *node = lowering->node;
    IrProgram *program = lowering->program;
    unsigned axes = 0;
    for (int i = 0; i < node->attributes.axes.count; i++)
        axes |= axis_bit((int)node->attributes.axes.items[i]);
    Value *x = operand_value(lowering, 0);
    if (node->op == OP_ANY || node->op == OP_ALL)
        x = value_cast(program, x, DT_BOOL);
    x = widen(program, x);

    switch (node->op) {
    case OP_MEAN: return mean_by(program, split_reduce, x, axes);
    case OP_PROD: return split_reduce(program, OP_MUL, x, axes);
    case OP_MAX: return split_reduce(program, OP_MAXIMUM, x, axes);
    case OP_MIN: return split_reduce(program, OP_MINIMUM, x, axes);
    case OP_ANY: return split_reduce(program, OP_OR, x, axes);
    case OP_ALL: return split_reduce(program, OP_AND, x, axes);
    case OP_ARGMAX: return argmax(program, x, node->attributes.axis);
    case OP_NORM:
        x = split_reduce(program, OP_ADD, square(program, x), axes);
        return value_unary(program, OP_SQRT, x);
    default: return split_reduce(program, OP_ADD, x, axes);
    }
}

/* ---- Along an axis ------------------------------------------------------------------------ */

/* The parts of a softmax, which is `weights` over `total`. */
typedef struct {
    Value *x, *top, *shifted, *weights, *total;
} Exponentials;

static Exponentials exponentials(IrProgram *program, Value *x, unsigned axes) {
    Value *top = value_reduce(program, OP_MAXIMUM, x, axes);
    Value *shifted = value_binary(program, OP_SUB, x, top);
    Value *weights = value_unary(program, OP_EXP, shifted);
    /* On a GPU, the exact function would take most of a 16-bit softmax's instructions. */
    const Node *node = program->node;
    if (program->target.cuda && node->op == OP_SOFTMAX && dtype_bytes(node->dtype) == 2)
        weights->bits = node->dtype;
    return (Exponentials){x, top, shifted, weights, value_reduce(program, OP_ADD, weights, axes)};
}

static Value *softmax(IrProgram *program, Value *x, unsigned axes, bool logarithm) {
    Exponentials parts = exponentials(program, x, axes);
    if (logarithm)
        return value_binary(program, OP_SUB, parts.shifted,
                            value_unary(program, OP_LOG, parts.total));
    return value_binary(program, OP_MUL, parts.weights,
                        value_unary(program, OP_RECIPROCAL, parts.total));
}

Value *lower_cumsum(Lowering *lowering) {
    Value *x = widen(lowering->program, operand_value(lowering, 0));
    return running_sum(lowering->program, x, lowering->node->attributes.axis);
}

Value *lower_softmax(Lowering *lowering) {
    const Node *node = lowering->node;
    IrProgram *program = lowering->program;
    Value *x = widen(program, operand_value(lowering, 0));
    return softmax(program, x, one_axis(x, node->attributes.axis), node->op == OP_LOG_SOFTMAX);
}

/* ---- Losses ------------------------------------------------------------------------------- */

static Value *reduce_losses(IrProgram *program, Reducer *reduce, Value *losses,
                            dt_reduction reduction) {
    if (reduction == DT_MEAN)
        return mean_by(program, reduce, losses, all_axes(losses));
    return reduction == DT_SUM ? reduce(program, OP_ADD, losses, all_axes(losses)) : losses;
}

static bool is_in_memory(const Value *x) {
    while (x->kind == VALUE_CAST || x->kind == VALUE_RESHAPE || x->kind == VALUE_VIEW)
        x = x->operands[0];
    return !value_is_fusible(x);
}

/* Each row's shifted logit for its class. Logits that are computed in the loss's own kernel are
 * picked by a comparison, since a gather could force them to be stored. */
static Value *pick_class(IrProgram *program, const Exponentials *parts, Value *classes, int axis) {
    Value *x = parts->x;
    if (is_in_memory(x))
        return value_binary(program, OP_SUB, value_gather(program, x, axis, classes), parts->top);
    const Size *count = x->shape.sizes[axis];
    DType dtype = size_range(count).high <= INT32_MAX ? DT_I32 : DT_I64;
    Value *places = value_cast(program, value_iota(program, x->shape.rank, axis, count), dtype);
    Value *is_class = value_binary(program, OP_EQ, places, value_cast(program, classes, dtype));
    Value *picked =
        value_where(program, is_class, parts->shifted, value_real(program, x->dtype, 0));
    return value_reduce(program, OP_ADD, picked, axis_bit(axis));
}

static Value *class_loss(IrProgram *program, const Attributes *loss, Value *x, Value *classes) {
    const Size *class_count = x->shape.sizes[loss->axis];
    Shape shape = shape_insert(&classes->shape, loss->axis, size_constant(program->sizes, 1));
    classes = value_reshape(program, value_cast(program, classes, DT_I64), &shape);
    Value *is_counted = value_binary(program, OP_NE, classes, value_size(program, loss->value));
    classes = value_where(program, is_counted, classes, value_integer(program, DT_I64, 0));
    classes = value_check_index(program, classes, class_count, false);

    Exponentials parts = exponentials(program, x, axis_bit(loss->axis));
    Value *losses = value_unary(program, OP_LOG, parts.total);
    losses =
        value_binary(program, OP_SUB, losses, pick_class(program, &parts, classes, loss->axis));
    losses = value_where(program, is_counted, losses, value_real(program, x->dtype, 0));
    if (loss->reduction != DT_MEAN)
        return reduce_losses(program, value_reduce, losses, loss->reduction);

    Value *counted =
        reduce_losses(program, value_reduce, value_cast(program, is_counted, DT_I64), DT_SUM);
    Value *total = reduce_losses(program, value_reduce, losses, DT_SUM);
    return value_binary(program, OP_DIV, total, value_cast(program, counted, total->dtype));
}

Value *lower_cross_entropy(Lowering *lowering) {
    const Attributes *loss = &lowering->node->attributes;
    IrProgram *program = lowering->program;
    Value *x = widen(program, operand_value(lowering, 0));
    Value *target = widen(program, operand_value(lowering, 1));
    if (!dtype_is_float(target->dtype))
        return class_loss(program, loss, x, target);
    x = value_binary(program, OP_MUL, softmax(program, x, axis_bit(loss->axis), true), target);
    x = value_unary(program, OP_NEG, value_reduce(program, OP_ADD, x, axis_bit(loss->axis)));
    return reduce_losses(program, split_reduce, x, loss->reduction);
}
