/* Matrix products: for BLAS where they are bound by arithmetic, and otherwise as a multiply and a
 * sum, which fuse with what is around them. */
#include "codegen/access.h"
#include "codegen/lowering.h"

/* A product with fewer multiplications than this is bound by memory, or by the call to BLAS. */
enum { SMALL_PRODUCT = 1024 };

/* From this many elements on, a matrix is worth a kernel of its own for single rows. */
enum { LARGE_MATRIX = 16384 };

/* cuBLAS takes 16-bit floats. OpenBLAS does not, but the CPU back end widens the right factor,
 * which is the weight, a panel at a time, unless it has bf16 products of its own. Every fp8 value
 * is also an f16 one. */
Value *as_factor(const Lowering *lowering, Value *x, Side side, DType result) {
    Target target = lowering->target;
    bool is_widened = x->kind == VALUE_CAST && x->dtype == DT_F32 &&
                      dtype_is_float(x->operands[0]->dtype) &&
                      dtype_bytes(x->operands[0]->dtype) == 2;
    if (is_widened && !target.cuda && side == RIGHT && result != DT_F64)
        return x->operands[0];
    DType dtype = dtype_bytes(x->dtype) == 1 ? DT_F16 : x->dtype;
    if (!dtype_is_float(x->dtype))
        dtype = DT_I64;
    else if (result == DT_F64)
        dtype = DT_F64;
    else if (target.cuda ? dtype == DT_BF16 && target.arch < 80
                         : side == LEFT && !(dtype == DT_BF16 && target.has_bf16_products))
        dtype = compute_dtype(dtype);
    return value_cast(lowering->program, x, dtype);
}

static const Size *from_end(const Value *value, int count) {
    return value->shape.sizes[value->shape.rank - count];
}

/* `x` as [batch, rows, columns]. */
static Value *as_batch(Program *program, Value *x, const Shape *leading) {
    Shape full = *leading;
    full.sizes[full.rank++] = from_end(x, 2);
    full.sizes[full.rank++] = from_end(x, 1);
    Shape merged = shape_merge(program->sizes, &full, 0, leading->rank);
    return value_reshape(program, value_expand(program, x, &full), &merged);
}

/* [batch, m, n, k], to be summed over k. */
static Value *all_terms(Program *program, Value *a, Value *b) {
    const Size *one = size_constant(program->sizes, 1);
    b = value_move_axis(program, b, 1, 2);
    Shape left = shape_insert(&a->shape, 2, one), right = shape_insert(&b->shape, 1, one);
    a = value_reshape(program, widen(program, a), &left);
    b = value_reshape(program, widen(program, b), &right);
    return value_binary(program, OP_MUL, a, b);
}

/* Follows `*x` down through views to a value with memory, and gives each axis's stride in it.
 * False if the views do not come to plain strides. */
static bool find_strides(Program *program, Value **x, const Size **offset, const Size **strides) {
    IndexPool *pool = index_pool_new(program->arena, program->sizes);
    Access access = {0};
    for (int axis = 0; axis < 3; axis++) {
        IndexAtom draft = {.variance = axis_bit(axis), .extent = (*x)->shape.sizes[axis]};
        access.coordinates.at[axis] = index_variable(pool, draft);
    }
    Coordinates variables = access.coordinates;
    for (; (*x)->kind == VALUE_RESHAPE || (*x)->kind == VALUE_VIEW; *x = (*x)->operands[0])
        access = access_operand(pool, *x, &access, 0, NULL);

    const Index *position = access_position(pool, *x, &access);
    *offset = position->offset;
    for (int axis = 0; axis < 3; axis++)
        if (!(strides[axis] = index_stride(pool, position, variables.at[axis])))
            return false;
    return !value_is_free(*x);
}

/* Whether the elements of a line lie side by side, and lines do not overlap. */
static bool find_leading(SizePool *sizes, const Value *x, const Size *const *strides, int along,
                         const Size **leading) {
    int across = 3 - along;
    const Size *length = x->shape.sizes[along];
    *leading = size_is(x->shape.sizes[across], 1) ? length : strides[across];
    return (size_is(length, 1) || size_is(strides[along], 1)) &&
           size_proves_at_most(sizes, length, *leading);
}

/* The value in which BLAS finds the batch `x`, which is a view of it; or NULL. */
static Value *find_matrices(Program *program, Value *x, Matrix *matrix) {
    SizePool *sizes = program->sizes;
    Value *base = x;
    const Size *strides[3];
    if (!find_strides(program, &base, &matrix->offset, strides) || size_range(strides[0]).low < 0)
        return NULL;
    matrix->batch_stride = strides[0];
    matrix->transposed = !find_leading(sizes, x, strides, 2, &matrix->leading);
    return !matrix->transposed || find_leading(sizes, x, strides, 1, &matrix->leading) ? base
                                                                                       : NULL;
}

/* Likewise, but where there is none, `*x` becomes a dense copy, which is one. */
static Value *place_matrices(Program *program, Value **x, Matrix *matrix) {
    Value *base = find_matrices(program, *x, matrix);
    if (base)
        return base;
    const Size *count = size_multiply(program->sizes, from_end(*x, 2), from_end(*x, 1));
    *matrix = (Matrix){size_constant(program->sizes, 0), count, from_end(*x, 1)};
    return *x = value_copy(program, *x);
}

Value *settle_factor(Program *program, Value *x) {
    Shape leading = x->shape;
    leading.rank -= 2;
    if (!find_matrices(program, as_batch(program, x, &leading), &(Matrix){0}))
        return value_pin(program, x);
    value_materialize(program, x);
    return x;
}

/* Where m or n is 1, each element of the other factor is used once, and memory sets the pace. */
static Value *multiply_by_vector(Program *program, Value *a, Value *b) {
    bool is_left = size_is(from_end(a, 2), 1);
    Matrix layout;
    bool is_plain = find_matrices(program, is_left ? b : a, &layout);
    Value *terms = all_terms(program, a, b);
    if (is_plain && layout.transposed != is_left)
        return reduce_down_columns(program, OP_ADD, terms);
    return value_reduce(program, OP_ADD, terms, axis_bit(3));
}

/* A decoder's graph serves prompts and single tokens alike. This is its product for one token: the
 * factors are in memory for BLAS anyway, and the result goes where BLAS would have put it. */
static Value *single_row_alternative(Program *program, Value *a, Value *b) {
    SizePool *sizes = program->sizes;
    const Size *one = size_constant(sizes, 1);
    int stretch = program->stretch;
    program->stretch = ++program->stretches;
    program->when = size_equal(sizes, from_end(a, 2), one);
    a = value_slice(program, a, 1, size_constant(sizes, 0), one, 1);
    Value *row = value_copy(program, multiply_by_vector(program, a, b));
    program->stretch = stretch;
    program->when = NULL;
    return row;
}

static Value *multiply_batches(Program *program, Value *a, Value *b) {
    SizePool *sizes = program->sizes;
    Product *product = NEW(program->arena, Product);
    *product = (Product){a->shape.sizes[0], from_end(a, 2), from_end(b, 1), from_end(a, 1)};
    const Size *weights = size_multiply(sizes, product->n, product->k);
    if (!dtype_is_float(a->dtype) ||
        size_range(size_multiply(sizes, product->m, weights)).high < SMALL_PRODUCT)
        return value_reduce(program, OP_ADD, all_terms(program, a, b), axis_bit(3));
    if (size_is(product->m, 1))
        return multiply_by_vector(program, value_pin(program, a), b);
    if (size_is(product->n, 1))
        return multiply_by_vector(program, a, value_pin(program, b));

    Value *operands[3] = {place_matrices(program, &a, &product->a)};
    operands[1] = place_matrices(program, &b, &product->b);
    if (size_is(product->batch, 1) && size_range(product->m).low <= 1 &&
        size_range(weights).low >= LARGE_MATRIX)
        operands[2] = single_row_alternative(program, a, b);
    Shape shape = {3, {product->batch, product->m, product->n}};
    Value draft = {VALUE_PRODUCT, compute_dtype(a->dtype), shape, .product = product};
    Value *result = value_add(program, draft, operands, operands[2] ? 3 : 2);
    if (operands[2])
        result->when = size_subtract(sizes, size_constant(sizes, 1), operands[2]->when);
    return result;
}

Value *matrix_product(Lowering *lowering, Value *a, Value *b, DType result) {
    Program *program = lowering->program;
    a = as_factor(lowering, a, LEFT, result);
    b = as_factor(lowering, b, RIGHT, result);

    Shape left = a->shape, right = b->shape;
    left.rank -= 2;
    right.rank -= 2;
    Shape leading = shape_broadcast(&left, &right);
    Shape shape = shape_insert(&leading, leading.rank, from_end(a, 2));
    shape = shape_insert(&shape, shape.rank, from_end(b, 1));

    /* With one matrix on the right, the whole batch on the left is one tall matrix. */
    if (size_is(shape_count(program->sizes, &right), 1)) {
        left = shape_merge(program->sizes, &a->shape, 0, a->shape.rank - 1);
        a = value_reshape(program, a, &left);
        b = value_reshape(program, b, &(Shape){2, {from_end(b, 2), from_end(b, 1)}});
        leading.rank = 0;
    }
    a = as_batch(program, a, &leading);
    b = as_batch(program, b, &leading);
    return value_reshape(program, multiply_batches(program, a, b), &shape);
}
