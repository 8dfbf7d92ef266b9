/* A reduction with few results would keep few threads busy, and sum long runs in order. So it goes
 * in stages: the first reduces chunks, side by side, and the second their results. */
#include "codegen/lowering.h"

enum {
    COLUMN_CHUNK = 128, /* so that the partial results add 3% to the traffic of a bf16 sum */
    ROW_CHUNK = 8192,   /* what the largest team of CUDA threads takes in one go */
    FEW_COLUMNS = 1 << 18,
    FEW_ROWS = 64,
    FEWEST_COLUMNS = 8, /* that are worth going along */
    LONG_ROW = 256,
};

static const Size *count_along(SizePool *sizes, const Shape *shape, unsigned axes) {
    const Size *count = size_constant(sizes, 1);
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes & axis_bit(axis))
            count = size_multiply(sizes, count, shape->sizes[axis]);
    return count;
}

/* x[results, length] to [chunks, results]. The last chunk is filled up with the op's identity. */
static Value *reduce_chunks(Program *program, Op op, Value *x, int64_t chunk) {
    SizePool *sizes = program->sizes;
    const Size *results = x->shape.sizes[0], *length = x->shape.sizes[1];
    const Size *each = size_constant(sizes, chunk);
    const Size *chunks = size_exact_quotient(sizes, length, each);
    if (!chunks) {
        chunks = size_divide(sizes, size_add(sizes, length, size_constant(sizes, chunk - 1)), each);
        const Size *spare = size_subtract(sizes, size_multiply(sizes, chunks, each), length);
        uint64_t identity = reduction_identity(op, x->dtype);
        x = value_pad(program, x, 1, size_constant(sizes, 0), spare,
                      value_literal(program, x->dtype, &identity));
    }
    x = value_reshape(program, x, &(Shape){3, {results, chunks, each}});
    x = value_reduce(program, op, value_move_axis(program, x, 1, 0), axis_bit(2));
    return value_reshape(program, x, &(Shape){2, {chunks, results}});
}

Value *reduce_down_columns(Program *program, Op op, Value *x) {
    int last = x->shape.rank - 1;
    Shape result = x->shape, rows = shape_merge(program->sizes, &x->shape, 0, last);
    if (size_range(rows.sizes[0]).low >= FEW_COLUMNS ||
        size_range(rows.sizes[1]).high <= 2 * (int64_t)COLUMN_CHUNK)
        return value_reduce(program, op, x, axis_bit(last));

    x = reduce_chunks(program, op, value_reshape(program, x, &rows), COLUMN_CHUNK);
    x = value_move_axis(program, x, 0, 1);
    x = size_is_constant(rows.sizes[1]) ? reduce_down_columns(program, op, x)
                                        : value_reduce(program, op, x, axis_bit(1));
    result.sizes[last] = size_constant(program->sizes, 1);
    return value_reshape(program, x, &result);
}

Value *reduce_in_stages(Program *program, Op op, Value *x, unsigned axes) {
    SizePool *sizes = program->sizes;
    int inner = x->shape.rank - 1;
    while (inner > 0 && size_is(x->shape.sizes[inner], 1))
        inner--;
    const Size *results = count_along(sizes, &x->shape, ~axes);
    const Size *length = count_along(sizes, &x->shape, axes);
    if (inner < 0 || size_range(length).high <= 2 * (int64_t)COLUMN_CHUNK)
        return value_reduce(program, op, x, axes);

    int64_t inner_length = size_range(x->shape.sizes[inner]).high;
    bool reduces_inner = axes & axis_bit(inner);
    bool by_columns = !reduces_inner && inner_length >= FEWEST_COLUMNS;
    if (!by_columns &&
        (size_range(results).high > FEW_ROWS || size_range(length).high <= 4 * (int64_t)ROW_CHUNK))
        return value_reduce(program, op, x, axes);
    if (reduces_inner && length != x->shape.sizes[inner] && inner_length >= LONG_ROW)
        return value_reduce(program, op, value_reduce(program, op, x, axis_bit(inner)), axes);

    Shape result = x->shape;
    for (int axis = 0; axis < result.rank; axis++)
        result.sizes[axis] = axes & axis_bit(axis) ? size_constant(sizes, 1) : result.sizes[axis];
    x = value_reshape(program, value_move_to_end(program, x, axes), &(Shape){2, {results, length}});
    if (by_columns)
        x = reduce_down_columns(program, op, x);
    else
        x = value_reduce(program, op, reduce_chunks(program, op, x, ROW_CHUNK), axis_bit(0));
    return value_reshape(program, x, &result);
}
