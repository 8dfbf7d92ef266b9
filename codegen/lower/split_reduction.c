/* Split reductions. A reduction with few results would keep few threads busy, and would lose
 * accuracy by adding long runs in order. So it is done in two stages: the first reduces chunks in
 * parallel, and the second reduces their partial results. split_reduce chooses among these:
 *
 *     x[100000, 64], axis 0        chunks of 128 rows: [782, 128, 64] -> [782, 64], and again
 *     x[4, 100000], axis 1         chunks of 8192 along each row: [4, 13, 8192] -> [13, 4] -> [4]
 *     x[64, 4, 1000], axes 0, 2    the contiguous axis first: [64, 4] -> [4]
 *
 * The last chunk is padded with the op's identity. The second case is for the CPU only, because a
 * CUDA schedule splits long rows itself. Anything short, or with enough results, is a single
 * reduction. */
#include "codegen/lower/lowering.h"

enum {
    COLUMN_CHUNK = 128, /* so that the partial results add 3% to the traffic of a bf16 sum */
    SHORT_COLUMN_CHUNK = 32,
    BUSY_PARTIALS = 1 << 18, /* a GPU's thread makes up to 8, and it needs some 30,000 threads */
    ROW_CHUNK = 8192,
    FEW_COLUMNS = 1 << 18,
    FEW_ROWS = 64,
    MIN_COLUMNS = 8, /* fewer would not fill a vector */
    LONG_ROW = 256,
};

static const Size *count_along(SizePool *sizes, const Shape *shape, unsigned axes) {
    const Size *count = size_constant(sizes, 1);
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes & axis_bit(axis))
            count = size_multiply(sizes, count, shape->sizes[axis]);
    return count;
}

static const Size *count_chunks(SizePool *sizes, const Size *length, int64_t chunk) {
    const Size *each = size_constant(sizes, chunk),
               *exact = size_exact_quotient(sizes, length, each);
    return exact
               ? exact
               : size_divide(sizes, size_add(sizes, length, size_constant(sizes, chunk - 1)), each);
}

/* On a GPU a smaller tensor gets shorter chunks, so that there are enough threads to hide the
 * latency of memory. The added partial results are few enough to stay in its L2 cache. */
static int64_t column_chunk(const IrProgram *program, const Value *x) {
    int64_t elements = size_range(shape_count(program->sizes, &x->shape)).high;
    int64_t chunk = COLUMN_CHUNK;
    while (program->target.cuda && chunk > SHORT_COLUMN_CHUNK && elements / chunk < BUSY_PARTIALS)
        chunk /= 2;
    return chunk;
}

static Value *identity_of(IrProgram *program, Op op, const Value *x) {
    uint64_t identity = reduction_identity(op, x->dtype);
    return value_literal(program, x->dtype, &identity);
}

/* x[results, length] to [chunks, results]. The last chunk is filled up with the op's identity. */
static Value *reduce_chunks(IrProgram *program, Op op, Value *x, int64_t chunk) {
    SizePool *sizes = program->sizes;
    const Size *results = x->shape.sizes[0], *length = x->shape.sizes[1];
    const Size *each = size_constant(sizes, chunk);
    const Size *chunks = count_chunks(sizes, length, chunk);
    const Size *spare = size_subtract(sizes, size_multiply(sizes, chunks, each), length);
    x = value_pad(program, x, 1, size_constant(sizes, 0), spare, identity_of(program, op, x));
    x = value_reshape(program, x, &(Shape){3, {results, chunks, each}});
    x = value_reduce(program, op, value_move_axis(program, x, 1, 0), axis_bit(2));
    return value_reshape(program, x, &(Shape){2, {chunks, results}});
}

Value *split_reduce_columns(IrProgram *program, Op op, Value *x) {
    int last = x->shape.rank - 1;
    Shape result = x->shape, rows = shape_merge(program->sizes, &x->shape, 0, last);
    int64_t chunk = column_chunk(program, x);
    if (size_range(rows.sizes[0]).low >= FEW_COLUMNS || size_range(rows.sizes[1]).high <= 2 * chunk)
        return value_reduce(program, op, x, axis_bit(last));

    x = reduce_chunks(program, op, value_reshape(program, x, &rows), chunk);
    x = value_move_axis(program, x, 0, 1);
    x = size_is_constant(rows.sizes[1]) ? split_reduce_columns(program, op, x)
                                        : value_reduce(program, op, x, axis_bit(1));
    result.sizes[last] = size_constant(program->sizes, 1);
    return value_reshape(program, x, &result);
}

/* Reduces x[length, columns] over axis 0, where rows that are not whole sectors would make a GPU
 * fetch more than it uses. Sixteen rows together always are, so the first stage treats each sixteen
 * as one row. */
static Value *reduce_uneven_columns(IrProgram *program, Op op, Value *x) {
    SizePool *sizes = program->sizes;
    const Size *length = x->shape.sizes[0], *columns = x->shape.sizes[1];
    const Size *zero = size_constant(sizes, 0), *each = size_constant(sizes, COLUMN_CHUNK);
    const Size *joined = size_multiply(sizes, columns, size_constant(sizes, SECTOR_ELEMENTS));
    const Size *chunks = count_chunks(sizes, length, (int64_t)COLUMN_CHUNK * SECTOR_ELEMENTS);
    Shape padded = {3, {chunks, each, joined}}, flat = shape_merge(sizes, &x->shape, 0, 2);
    const Size *spare = size_subtract(sizes, shape_count(sizes, &padded), flat.sizes[0]);
    x = value_pad(program, value_reshape(program, x, &flat), 0, zero, spare,
                  identity_of(program, op, x));
    x = value_reduce(program, op, value_reshape(program, x, &padded), axis_bit(1));
    Shape rows = {2,
                  {size_multiply(sizes, chunks, size_constant(sizes, SECTOR_ELEMENTS)), columns}};
    return value_reduce(program, op, value_reshape(program, x, &rows), axis_bit(0));
}

static bool has_uneven_rows(const IrProgram *program, const Size *length, const Size *columns) {
    return program->target.cuda && size_is_constant(columns) &&
           columns->constant % SECTOR_ELEMENTS && columns->constant < FEW_COLUMNS &&
           size_range(length).high >= (int64_t)COLUMN_CHUNK * SECTOR_ELEMENTS / 2;
}

Value *split_reduce(IrProgram *program, Op op, Value *x, unsigned axes) {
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
    /* `inner` is the contiguous axis. If it is not reduced, this is an outer reduction. */
    bool by_columns = !reduces_inner && inner_length >= MIN_COLUMNS;
    if (!by_columns &&
        (size_range(results).high > FEW_ROWS || size_range(length).high <= 4 * (int64_t)ROW_CHUNK))
        return value_reduce(program, op, x, axes);
    /* Several axes, of which the contiguous one is long: reduce that one first. */
    if (reduces_inner && length != x->shape.sizes[inner] && inner_length >= LONG_ROW)
        return value_reduce(program, op, value_reduce(program, op, x, axis_bit(inner)), axes);
    if (!by_columns && program->target.cuda)
        return value_reduce(program, op, x, axes);

    Shape result = x->shape;
    for (int axis = 0; axis < result.rank; axis++)
        result.sizes[axis] = axes & axis_bit(axis) ? size_constant(sizes, 1) : result.sizes[axis];
    bool reduces_leading = !(axes & (axes + 1));
    if (by_columns && reduces_leading && has_uneven_rows(program, length, results)) {
        x = value_reshape(program, x, &(Shape){2, {length, results}});
        return value_reshape(program, reduce_uneven_columns(program, op, x), &result);
    }
    x = value_reshape(program, value_move_to_end(program, x, axes), &(Shape){2, {results, length}});
    if (by_columns)
        x = split_reduce_columns(program, op, x);
    else
        x = value_reduce(program, op, reduce_chunks(program, op, x, ROW_CHUNK), axis_bit(0));
    return value_reshape(program, x, &result);
}
