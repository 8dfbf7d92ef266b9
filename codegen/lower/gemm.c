/* Matrix multiplication. It goes in three steps.
 *
 * 1. Cast the operands to dtypes that the target's GEMM takes (as_gemm_operand).
 * 2. Reshape them to [outer, inner, rows, columns], choosing the two batch axes so that strides can
 *    express the operands without a copy (best_split).
 * 3. Choose a method (multiply_batches). A compute-bound GEMM becomes a CALL_GEMM. One that is
 *    tiny, has integers, or multiplies by a vector becomes a broadcast multiply and a sum, which
 *    fuse with their neighbours.
 *
 * For example, attention's q is stored as [batch, length, heads, depth] and viewed as [batch,
 * heads, length, depth]. No single stride steps through both batch and heads, so they become the
 * outer and the inner batch axis, and q is not copied. */
#include "codegen/ir/gemm.h"
#include "base/integer.h"
#include "codegen/lower/lowering.h"

/* On a GPU, one matmul may take this many launches, or any number if each matrix needs LARGE_GEMM
 * multiplications. */
enum { MAX_LAUNCHES = 16, LARGE_GEMM = 1 << 24 };

/* A GEMM with fewer multiplications than this is bound by memory, or by the overhead of a call. */
enum { SMALL_GEMM = 1024 };

enum { MIN_BATCHED_ROWS = 32 };

/* From this many elements on, a matrix is worth a kernel of its own for single rows. */
enum { LARGE_MATRIX = 16384 };

/* The dtype of an operand, unless the result is f64, which makes both f64:
 *
 *     operand     CUDA                      CPU, left                 CPU, right
 *     f32         f32                       f32                       f32
 *     bf16        bf16 (f32 before sm_80)   bf16 (f32 without         bf16
 *                                           FEATURE_BF16_GEMM)
 *     f16, fp8    f16                       f32                       f16
 *     integers    i64                       i64                       i64
 *
 * Every fp8 value is exact in f16. The CPU widens the right operand, which is the weight, a panel
 * at a time. So a cast of a 16-bit weight to f32 is dropped there, and the f32 copy never
 * exists. */
Value *as_gemm_operand(const Lowering *lowering, Value *x, Side side, DType result) {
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
    else if ((target.cuda || side == LEFT) &&
             !(dtype == DT_BF16 ? target_has(target, FEATURE_BF16_GEMM) : target.cuda))
        dtype = compute_dtype(dtype);
    return value_cast(lowering->program, x, dtype);
}

static const Size *from_end(const Value *value, int count) {
    return value->shape.sizes[value->shape.rank - count];
}

static Value *expand_batch(IrProgram *program, Value *x, const Shape *leading) {
    Shape full = shape_insert(leading, leading->rank, from_end(x, 2));
    full = shape_insert(&full, full.rank, from_end(x, 1));
    return value_expand(program, x, &full);
}

/* `x` as [outer, inner, rows, columns], where the inner batch is its axes from `split` on. */
static Value *as_batch(IrProgram *program, Value *x, int split) {
    Shape shape = shape_merge(program->sizes, &x->shape, split, x->shape.rank - 2);
    shape = shape_merge(program->sizes, &shape, 0, split);
    return value_reshape(program, x, &shape);
}

/* [outer, inner, m, n, k], to be summed over k. */
static Value *all_terms(IrProgram *program, Value *a, Value *b) {
    const Size *one = size_constant(program->sizes, 1);
    b = transpose(program, b);
    Shape left = shape_insert(&a->shape, COLUMNS, one), right = shape_insert(&b->shape, ROWS, one);
    a = value_reshape(program, widen(program, a), &left);
    b = value_reshape(program, widen(program, b), &right);
    return value_binary(program, OP_MUL, a, b);
}

static Value *sum_terms(IrProgram *program, Value *terms) {
    return value_reduce(program, OP_ADD, terms, axis_bit(terms->shape.rank - 1));
}

/* ---- Operands ----------------------------------------------------------------------------- */

/* Whether the matrix has stride 1 along this axis, and its lines do not overlap, as BLAS requires.
 * If so, the stride of an axis of size 1 is normalised to match. */
static bool has_lines(SizePool *sizes, Strided *x, int along) {
    int across = ROWS + COLUMNS - along;
    const Size *length = x->shape.sizes[along];
    const Size *leading = size_is(x->shape.sizes[across], 1) ? length : x->strides[across];
    if (!(size_is(length, 1) || size_is(x->strides[along], 1)) ||
        !size_proves_at_most(sizes, length, leading))
        return false;
    x->strides[along] = size_constant(sizes, 1);
    x->strides[across] = leading;
    return true;
}

/* Whether BLAS can read the batch `x` without a copy. */
static bool find_matrices(IrProgram *program, Value *x, Strided *found) {
    return find_strides(program, x, found) &&
           (has_lines(program->sizes, found, COLUMNS) || has_lines(program->sizes, found, ROWS));
}

/* If it cannot, `*x` becomes a dense copy. */
static Strided place_matrices(IrProgram *program, Value **x) {
    Strided found;
    if (find_matrices(program, *x, &found))
        return found;
    *x = value_copy(program, *x);
    return dense_operand(program, *x, NULL);
}

Value *store_gemm_operand(IrProgram *program, Value *x) {
    if (!find_matrices(program, as_batch(program, x, 0), &(Strided){0}))
        return value_pin(program, x);
    value_materialize(program, x);
    return x;
}

/* The batch axis at which to split outer from inner, so that the most operands need no copy. A GPU
 * launches once for each index of the shorter batch axis, so there that axis must be short, or the
 * matrices large. */
static int best_split(IrProgram *program, Value *a, Value *b) {
    SizePool *sizes = program->sizes;
    const Size *work = size_multiply(sizes, from_end(a, 2), from_end(a, 1));
    bool is_large = size_range(size_multiply(sizes, work, from_end(b, 1))).low >= LARGE_GEMM;
    int best = 0, most = 0;
    for (int split = 0; split < a->shape.rank - 2 && most < 2; split++) {
        Value *left = as_batch(program, a, split);
        int64_t launches =
            smaller(size_range(left->shape.sizes[0]).high, size_range(left->shape.sizes[1]).high);
        int in_place = find_matrices(program, left, &(Strided){0}) +
                       find_matrices(program, as_batch(program, b, split), &(Strided){0});
        if (in_place > most && (!program->target.cuda || is_large || launches <= MAX_LAUNCHES)) {
            best = split;
            most = in_place;
        }
    }
    return best;
}

/* ---- Methods ------------------------------------------------------------------------------ */

/* What is done to the sums: a bias, which may be NULL, and a rounding, unless `dtype` is none. */
typedef struct {
    Value *bias;
    DType dtype;
} Epilogue;

static Value *finish(IrProgram *program, Value *sums, Epilogue epilogue) {
    Shape shape = sums->shape;
    shape.rank = COLUMNS + 1; /* without the axis that was summed */
    sums = add_bias(program, value_reshape(program, sums, &shape), epilogue.bias);
    return epilogue.dtype == DT_NO_DTYPE ? sums : value_cast(program, sums, epilogue.dtype);
}

/* Where m or n is 1, each element of the matrix is used once, so this is bound by memory. The sum
 * is arranged to read the matrix in the order in which it is stored. */
static Value *multiply_by_vector(IrProgram *program, Value *a, Value *b) {
    bool is_left = size_is(from_end(a, 2), 1);
    Strided layout;
    bool is_plain = find_matrices(program, is_left ? b : a, &layout);
    Value *terms = all_terms(program, a, b);
    if (is_plain && size_is(layout.strides[COLUMNS], 1) == is_left)
        return split_reduce_columns(program, OP_ADD, terms);
    return sum_terms(program, terms);
}

/* A decoder's graph serves both prompts and single tokens. This is a generated kernel that replaces
 * the call when there is one row at run time. It reads the call's operands, and writes to the
 * call's buffer. */
static Value *single_row_alternative(IrProgram *program, Value *a, Value *b, Epilogue epilogue) {
    SizePool *sizes = program->sizes;
    const Size *one = size_constant(sizes, 1);
    int region = program->region;
    program->region = ++program->regions;
    program->when = size_equal(sizes, from_end(a, 2), one);
    a = value_slice(program, a, ROWS, size_constant(sizes, 0), one, 1);
    Value *row = value_copy(program, finish(program, multiply_by_vector(program, a, b), epilogue));
    program->region = region;
    program->when = NULL;
    return row;
}

/* Whether the call can apply the epilogue itself. A GEMM with k = 0 is skipped, so it could not add
 * a bias. */
static bool call_can_finish(const IrProgram *program, const Value *a, Epilogue epilogue) {
    return target_has(program->target, FEATURE_GEMM_EPILOGUE) &&
           (epilogue.dtype == a->dtype || epilogue.dtype == compute_dtype(a->dtype)) &&
           (!epilogue.bias ||
            (epilogue.bias->dtype == epilogue.dtype && size_range(from_end(a, 1)).low > 0));
}

static bool suits_decoding(IrProgram *program, Value *b) {
    Strided weight;
    return find_matrices(program, b, &weight) && weight_suits_decoding(program->target, &weight);
}

static Value *call_gemm(IrProgram *program, Value *a, Value *b, Epilogue epilogue) {
    SizePool *sizes = program->sizes;
    Shape shape = a->shape;
    shape.sizes[COLUMNS] = from_end(b, 1);
    bool finishes = call_can_finish(program, a, epilogue);
    Epilogue own = finishes ? epilogue : (Epilogue){NULL, compute_dtype(a->dtype)};

    Call call = {CALL_GEMM, {place_matrices(program, &a)}};
    call.operands[1] = place_matrices(program, &b);
    if (own.bias)
        call.operands[2] = dense_operand(
            program, value_expand(program, own.bias, &(Shape){1, {from_end(b, 1)}}), NULL);
    if (size_is(shape_merge(sizes, &shape, 0, ROWS).sizes[0], 1) &&
        size_range(from_end(a, 2)).low <= 1 && !suits_decoding(program, b) &&
        size_range(shape_count(sizes, &b->shape)).low >= LARGE_MATRIX)
        call.alternative = single_row_alternative(program, a, b, own);
    Value *result = value_call(program, &call, own.dtype, &shape, NULL);
    return finishes ? result : finish(program, result, epilogue);
}

static Value *multiply_batches(IrProgram *program, Value *a, Value *b, Epilogue epilogue) {
    SizePool *sizes = program->sizes;
    const Size *m = from_end(a, 2), *n = from_end(b, 1), *k = from_end(a, 1);
    const Size *work = size_multiply(sizes, m, size_multiply(sizes, n, k));
    Value *sums;
    if (!dtype_is_float(a->dtype) || size_range(work).high < SMALL_GEMM)
        sums = sum_terms(program, all_terms(program, a, b));
    else if (size_is(m, 1) && !suits_decoding(program, b))
        sums = multiply_by_vector(program, value_pin(program, a), b);
    else if (size_is(n, 1))
        sums = multiply_by_vector(program, a, value_pin(program, b));
    else
        return call_gemm(program, a, b, epilogue);
    return finish(program, sums, epilogue);
}

static Value *as_tall_matrix(IrProgram *program, Value *x) {
    Shape tall = shape_merge(program->sizes, &x->shape, 0, x->shape.rank - 1);
    return value_reshape(program, x, &tall);
}

/* With one matrix on the right, the whole batch on the left can be one tall matrix. It stays a
 * batch only where that saves a copy, and each of its matrices has rows enough to be efficient. */
static bool should_merge_batch(IrProgram *program, Value *a) {
    return size_range(from_end(a, 2)).high < MIN_BATCHED_ROWS ||
           find_matrices(program, as_batch(program, as_tall_matrix(program, a), 0),
                         &(Strided){0}) ||
           !find_matrices(program, as_batch(program, a, 0), &(Strided){0});
}

/* A gradient g is the left operand of both g @ w and transpose(g) @ x. So a matrix is cast or
 * copied beneath its transposition, and only once. */
static Value *left_matrix(Lowering *lowering, Value *x, DType result) {
    IrProgram *program = lowering->program;
    if (x->kind == VALUE_VIEW && x->view->permutes)
        return transpose(program, left_matrix(lowering, x->operands[0], result));
    const Value *elements = x->kind == VALUE_RESHAPE ? x->operands[0] : x;
    Value **matrix = memo_slot(lowering, OP_MATMUL, elements, from_end(x, 1), dtype_traits(result));
    if (!*matrix) {
        *matrix = as_gemm_operand(lowering, x, LEFT, result);
        if (!find_strides(program, *matrix, &(Strided){0}))
            *matrix = value_copy(program, *matrix);
    }
    return *matrix;
}

static Value *multiply(Lowering *lowering, Value *a, Value *b, DType result, Epilogue epilogue) {
    IrProgram *program = lowering->program;
    bool is_matrix = a->shape.rank == 2 && !size_is(shape_count(program->sizes, &a->shape), 0);
    a = is_matrix ? left_matrix(lowering, a, result) : as_gemm_operand(lowering, a, LEFT, result);
    b = as_gemm_operand(lowering, b, RIGHT, result);

    Shape left = a->shape, right = b->shape;
    left.rank -= 2;
    right.rank -= 2;
    Shape leading = shape_broadcast(&left, &right);
    Shape shape = shape_insert(&leading, leading.rank, from_end(a, 2));
    shape = shape_insert(&shape, shape.rank, from_end(b, 1));

    if (size_is(shape_count(program->sizes, &right), 1) && should_merge_batch(program, a)) {
        a = as_tall_matrix(program, a);
        b = value_reshape(program, b, &(Shape){2, {from_end(b, 2), from_end(b, 1)}});
        leading.rank = 0;
    }
    a = expand_batch(program, a, &leading);
    b = expand_batch(program, b, &leading);
    int split = best_split(program, a, b);
    a = as_batch(program, a, split);
    b = as_batch(program, b, split);
    return value_reshape(program, multiply_batches(program, a, b, epilogue), &shape);
}

Value *matmul_unrounded(Lowering *lowering, Value *a, Value *b, DType result) {
    return multiply(lowering, a, b, result, (Epilogue){NULL, DT_NO_DTYPE});
}

Value *matmul_rounded(Lowering *lowering, Value *a, Value *b, Value *bias, DType result) {
    return multiply(lowering, a, b, result, (Epilogue){bias, result});
}
