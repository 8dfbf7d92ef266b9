/* Layer, RMS, batch and group norms. */
#include "codegen/lower/lowering.h"

static Value *inverse_deviation(IrProgram *program, Value *variance, double eps) {
    variance = value_binary(program, OP_ADD, variance, value_real(program, variance->dtype, eps));
    return value_unary(program, OP_RSQRT, variance);
}

/* Along the last axis. Without `centre` it is an RMS norm. The variance is taken from the centred
 * values, because mean(x * x) - mean(x) * mean(x) would lose digits by cancellation. */
static Value *normalize(IrProgram *program, Value *x, bool centre, double eps) {
    unsigned last = axis_bit(x->shape.rank - 1);
    if (centre)
        x = value_binary(program, OP_SUB, x, mean_by(program, value_reduce, x, last));
    Value *variance = mean_by(program, value_reduce, value_binary(program, OP_MUL, x, x), last);
    return value_binary(program, OP_MUL, x, inverse_deviation(program, variance, eps));
}

static Value *normalize_groups(IrProgram *program, Value *x, int groups, double eps) {
    SizePool *sizes = program->sizes;
    Shape rows = x->shape;
    rows.sizes[1] = size_divide(sizes, rows.sizes[1], size_constant(sizes, groups));
    rows = shape_merge(sizes, &rows, 1, rows.rank);
    rows = shape_insert(&rows, 1, size_constant(sizes, groups));
    Value *normal = normalize(program, value_reshape(program, x, &rows), true, eps);
    return value_reshape(program, normal, &x->shape);
}

/* x[images, places, channels] to the mean of each channel's group, as [images, 1, channels]. Each
 * channel is summed first, which goes along memory. */
static Value *group_means(IrProgram *program, Value *x, int groups) {
    SizePool *sizes = program->sizes;
    const Size *count = size_constant(sizes, groups);
    Value *sums = split_reduce(program, OP_ADD, x, axis_bit(1));
    Shape by_channel = sums->shape;
    Shape by_group = {3, {x->shape.sizes[0], count, size_divide(sizes, x->shape.sizes[2], count)}};
    sums = value_reduce(program, OP_ADD, value_reshape(program, sums, &by_group), axis_bit(2));
    Value *terms = value_size(program, size_multiply(sizes, x->shape.sizes[1], by_group.sizes[2]));
    Value *means = value_binary(program, OP_DIV, sums, value_cast(program, terms, x->dtype));
    return value_reshape(program, value_expand(program, means, &by_group), &by_channel);
}

/* It takes three passes over x. The centred values are computed in two of them, not stored. */
static Value *normalize_groups_channels_last(IrProgram *program, Value *x, int groups, double eps) {
    Shape shape = x->shape, flat = shape_merge(program->sizes, &shape, 1, shape.rank - 1);
    value_materialize(program, x);
    x = widen(program, value_reshape(program, x, &flat));
    Value *mean = value_pin(program, group_means(program, x, groups));
    Value *centred = value_binary(program, OP_SUB, x, mean);
    Value *variance = group_means(program, value_binary(program, OP_MUL, centred, centred), groups);
    Value *scale = value_pin(program, inverse_deviation(program, variance, eps));
    x = value_binary(program, OP_MUL, value_binary(program, OP_SUB, x, mean), scale);
    return value_reshape(program, x, &shape);
}

/* A norm's vector operand, broadcast to `x` along `axis`. NULL if it is absent. */
static Value *vector_along(const Lowering *lowering, int index, const Value *x, int axis) {
    IrProgram *program = lowering->program;
    Value *vector = operand_value(lowering, index);
    if (!vector)
        return NULL;
    Shape shape = vector->shape;
    while (shape.rank < x->shape.rank - axis)
        shape.sizes[shape.rank++] = size_constant(program->sizes, 1);
    return value_reshape(program, value_cast(program, vector, x->dtype), &shape);
}

/* Each channel's scale is computed once, not for each of its elements. */
Value *lower_batch_norm(Lowering *lowering) {
    IrProgram *program = lowering->program;
    Value *x = widen(program, operand_value(lowering, 0)),
          *weight = vector_along(lowering, 3, x, 1);
    Value *scale =
        inverse_deviation(program, vector_along(lowering, 2, x, 1), lowering->node->attributes.eps);
    scale = weight ? value_binary(program, OP_MUL, scale, weight) : scale;
    scale = scale->invariant ? value_pin(program, scale) : scale;
    x = value_binary(program, OP_SUB, x, vector_along(lowering, 1, x, 1));
    x = value_binary(program, OP_MUL, x, scale);
    return add_bias(program, x, vector_along(lowering, 4, x, 1));
}

Value *lower_norm(Lowering *lowering) {
    const Node *node = lowering->node;
    IrProgram *program = lowering->program;
    Value *x = operand_value(lowering, 0);
    double eps = node->attributes.eps;
    int axis = x->shape.rank - 1;
    bool channels_last = node->op == OP_GROUP_NORM && is_channels_last(lowering, x);
    if (channels_last) {
        x = normalize_groups_channels_last(program, channels_to_end(program, x),
                                           node->attributes.groups, eps);
    } else if (node->op == OP_GROUP_NORM) {
        x = normalize_groups(program, widen(program, x), node->attributes.groups, eps);
        axis = 1;
    } else {
        x = normalize(program, widen(program, x), node->op == OP_LAYER_NORM, eps);
    }
    Value *weight = vector_along(lowering, 1, x, axis);
    x = weight ? value_binary(program, OP_MUL, x, weight) : x;
    x = add_bias(program, x, vector_along(lowering, 2, x, axis));
    return channels_last ? channels_from_end(program, value_cast(program, x, node->dtype)) : x;
}
