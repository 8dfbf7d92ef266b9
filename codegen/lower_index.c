/* Reads and writes through an index. */
#include "codegen/lowering.h"

/* A list of indices into `axis` of x, checked, and repeated across x's other axes. */
static Value *index_of_slices(Program *program, const Value *x, int axis, Value *list) {
    Shape alone = {x->shape.rank}, slices = x->shape;
    slices.sizes[axis] = shape_count(program->sizes, &list->shape);
    for (int i = 0; i < alone.rank; i++)
        alone.sizes[i] = i == axis ? slices.sizes[i] : size_constant(program->sizes, 1);
    list = value_check_index(program, list, x->shape.sizes[axis], true);
    return value_expand(program, value_reshape(program, list, &alone), &slices);
}

Value *lower_gather(Lowering *lowering) {
    Program *program = lowering->program;
    int axis = lowering->node->attributes.axis;
    Value *x = operand(lowering, 0), *index = operand(lowering, 1);
    if (lowering->node->op == OP_GATHER)
        index = value_check_index(program, index, x->shape.sizes[axis], true);
    else
        index = index_of_slices(program, x, axis, index);
    return value_gather(program, x, axis, index);
}

/* ---- Writes ------------------------------------------------------------------------------- */

/* The corner of `source` that a scatter's index covers. */
static Value *crop(Program *program, Value *source, const Shape *shape) {
    const Size *zero = size_constant(program->sizes, 0);
    for (int axis = 0; axis < source->shape.rank; axis++)
        source = value_slice(program, source, axis, zero, shape->sizes[axis], 1);
    return value_expand(program, source, shape);
}

/* Each element looks for its place in the update, so this is no scatter, and fuses. */
static Value *update_slice(Program *program, Value *x, int axis, Value *start, Value *update) {
    SizePool *sizes = program->sizes;
    const Size *length = x->shape.sizes[axis], *taken = update->shape.sizes[axis];
    const Size *room = size_subtract(sizes, length, taken);
    Value *zero = value_integer(program, DT_I64, 0);

    /* A negative start counts from the end of x, and only then must the update fit. */
    start = value_reshape(program, start, &(Shape){0});
    if (dtype_traits(start->dtype)->kind == KIND_SIGNED) {
        start = value_cast(program, start, DT_I64);
        Value *wrapped = value_binary(program, OP_ADD, start, value_size(program, length));
        Value *wraps = value_binary(program, OP_AND, value_binary(program, OP_LT, start, zero),
                                    value_binary(program, OP_GE, wrapped, zero));
        start = value_where(program, wraps, wrapped, start);
    }
    start =
        value_check_index(program, start, size_add(sizes, room, size_constant(sizes, 1)), false);

    Value *place = value_count_along(program, x->shape.rank, axis, length);
    place = value_binary(program, OP_SUB, place, start);
    Value *inside = value_binary(program, OP_LT, place, value_size(program, taken));
    inside = value_binary(program, OP_AND, inside, value_binary(program, OP_GE, place, zero));
    place = value_expand(program, value_where(program, inside, place, zero), &x->shape);
    return value_where(program, inside, value_gather(program, update, axis, place), x);
}

/* The nth true element of the mask takes the nth row of `values`; the others read a spare row.
 * If the counts differ, every element asks for a row that is not there. */
static Value *deal_rows(Program *program, Value *mask, Value *values) {
    SizePool *sizes = program->sizes;
    const Size *rows = values->shape.sizes[0], *one = size_constant(sizes, 1);
    Value *ones = value_cast(program, mask, DT_I64);
    Value *row = running_sum(program, ones, 0);
    row = value_binary(program, OP_SUB, row, ones);
    Value *count = value_reduce(program, OP_ADD, ones, axis_bit(0));
    Value *agrees = value_binary(program, OP_EQ, count, value_size(program, rows));
    row = value_where(program, agrees, row, value_size(program, size_add(sizes, rows, one)));

    Value *zero = value_integer(program, values->dtype, 0);
    values = value_pad(program, values, 0, size_constant(sizes, 0), one, zero);
    return value_gather(program, values, 0, index_of_slices(program, values, 0, row));
}

static Value *put_by_mask(Program *program, Value *x, Value *mask, Value *values) {
    Shape rows = shape_merge(program->sizes, &x->shape, 0, mask->shape.rank);
    mask = value_reshape(program, mask, &(Shape){1, {rows.sizes[0]}});
    if (values->shape.rank == rows.rank && !size_is(values->shape.sizes[0], 1))
        values = deal_rows(program, mask, values);

    Shape column = mask->shape;
    while (column.rank < rows.rank)
        column.sizes[column.rank++] = size_constant(program->sizes, 1);
    mask = value_reshape(program, mask, &column);
    return value_where(program, mask, values, value_reshape(program, x, &rows));
}

static Value *put_rows(Program *program, Value *x, Value *index, Value *values) {
    Shape selection = index->shape;
    for (int axis = 1; axis < x->shape.rank; axis++)
        selection.sizes[selection.rank++] = x->shape.sizes[axis];
    index = index_of_slices(program, x, 0, index);
    values = value_reshape(program, value_expand(program, values, &selection), &index->shape);
    return value_scatter(program, x, 0, index, values, false);
}

Value *lower_scatter(Lowering *lowering) {
    Program *program = lowering->program;
    Op op = lowering->node->op;
    int axis = lowering->node->attributes.axis;
    Value *x = operand(lowering, 0), *index = operand(lowering, 1), *source = operand(lowering, 2);
    if (op == OP_UPDATE_SLICE)
        return update_slice(program, x, axis, index, source);
    if (op == OP_INDEX_PUT)
        return (index->dtype == DT_BOOL ? put_by_mask : put_rows)(program, x, index, source);

    if (op == OP_INDEX_ADD)
        index = index_of_slices(program, x, axis, index);
    else
        index = value_check_index(program, index, x->shape.sizes[axis], true);
    source = crop(program, source, &index->shape);
    if (op == OP_SCATTER)
        return value_scatter(program, x, axis, index, source, false);
    return value_scatter(program, widen(program, x), axis, index, widen(program, source), true);
}
