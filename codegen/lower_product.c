/* Matrix products: for BLAS where it can take them, and otherwise as a multiply and a sum. */
#include "codegen/access.h"
#include "codegen/lowering.h"

/* A product with fewer multiplications than this is bound by memory, or by the call to BLAS. */
enum { SMALL_PRODUCT = 1024 };

DType product_dtype(const Lowering *lowering, DType operands, DType result) {
    if (!dtype_is_float(operands))
        return DT_I64;
    if (result == DT_F64)
        return DT_F64;
    Target target = lowering->target;
    if (target.cuda && (operands == DT_F16 || (operands == DT_BF16 && target.arch >= 80)))
        return operands;
    return compute_dtype(operands);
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

static Value *multiply_and_sum(Program *program, Value *a, Value *b) {
    const Size *one = size_constant(program->sizes, 1);
    b = value_move_axis(program, b, 1, 2);
    Shape left = shape_insert(&a->shape, 2, one), right = shape_insert(&b->shape, 1, one);
    a = value_reshape(program, widen(program, a), &left);
    b = value_reshape(program, widen(program, b), &right);
    return value_reduce(program, OP_ADD, value_binary(program, OP_MUL, a, b), axis_bit(3));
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

/* The value in which BLAS finds the batch `x`: what `x` is a view of, or else a copy. */
static Value *find_matrices(Program *program, Value *x, Matrix *matrix) {
    SizePool *sizes = program->sizes;
    Value *base = x;
    const Size *strides[3];
    if (find_strides(program, &base, &matrix->offset, strides) && size_range(strides[0]).low >= 0) {
        matrix->batch_stride = strides[0];
        matrix->transposed = !find_leading(sizes, x, strides, 2, &matrix->leading);
        if (!matrix->transposed || find_leading(sizes, x, strides, 1, &matrix->leading))
            return base;
    }
    *matrix = (Matrix){size_constant(sizes, 0),
                       size_multiply(sizes, from_end(x, 2), from_end(x, 1)), from_end(x, 1)};
    return value_copy(program, x);
}

static Value *multiply_batches(Program *program, Value *a, Value *b) {
    SizePool *sizes = program->sizes;
    Product *product = NEW(program->arena, Product);
    *product = (Product){a->shape.sizes[0], from_end(a, 2), from_end(b, 1), from_end(a, 1)};
    const Size *work =
        size_multiply(sizes, size_multiply(sizes, product->m, product->n), product->k);
    if (!dtype_is_float(a->dtype) || size_range(work).high < SMALL_PRODUCT)
        return multiply_and_sum(program, a, b);

    Value *operands[2] = {find_matrices(program, a, &product->a)};
    operands[1] = find_matrices(program, b, &product->b);
    Shape shape = {3, {product->batch, product->m, product->n}};
    Value draft = {VALUE_PRODUCT, compute_dtype(a->dtype), shape, .product = product};
    return value_add(program, draft, operands, 2);
}

Value *matrix_product(Lowering *lowering, Value *a, Value *b, DType result) {
    Program *program = lowering->program;
    DType dtype = product_dtype(lowering, a->dtype, result);
    a = value_cast(program, a, dtype);
    b = value_cast(program, b, dtype);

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
