/* PaddlePaddle 3.3 in dynamic mode. The kernels are those of its CPU build, except that f16 and
 * bf16 are taken wherever f32 is, as they are on a GPU. */
#include "analyzer/rules/framework.h"

enum { INTS = U8 | SIGNED, WORDS = I32 | I64, USUAL = BOOL | INTS | FLOATS | COMPLEX };

/* ---- Promotion ---------------------------------------------------------- */

/* A literal takes the tensor's dtype, unless it is of a higher category. */
static OperandType with_literal(const Trial *trial, OperandType a, OperandType b) {
    OperandType tensor = a.form == FORM_LITERAL ? b : a;
    OperandType literal = a.form == FORM_LITERAL ? a : b;
    if (dtype_category(literal.dtype) > dtype_category(tensor.dtype))
        tensor.dtype = promote_by_category(tensor.dtype, own_dtype(trial, literal));
    return tensor;
}

/* "Only between floating-point numbers, and between complex and real numbers." */
static OperandType join_tensors(const Trial *trial, OperandType a, OperandType b) {
    a.dtype = own_dtype(trial, a);
    b.dtype = own_dtype(trial, b);
    if (a.dtype == b.dtype)
        return (OperandType){FORM_TENSOR, a.dtype};
    bool allowed = (among(a.dtype, FLOATS) && among(b.dtype, FLOATS)) || among(a.dtype, COMPLEX) ||
                   among(b.dtype, COMPLEX);
    return (OperandType){FORM_TENSOR,
                         allowed ? promote_by_category(a.dtype, b.dtype) : DT_NO_DTYPE};
}

/* Beside a 0-d tensor, any two dtypes of the table promote. */
static OperandType join_freely(const Trial *trial, OperandType a, OperandType b) {
    if (a.form == FORM_LITERAL || b.form == FORM_LITERAL)
        return with_literal(trial, a, b);
    if (a.dtype == b.dtype || (a.form == FORM_TENSOR && b.form == FORM_TENSOR))
        return join_tensors(trial, a, b);
    return (OperandType){FORM_TENSOR, promote_by_category(a.dtype, b.dtype)};
}

/* Likewise, but a 0-d tensor yields to a larger one of its own category. */
static OperandType join_by_rank(const Trial *trial, OperandType a, OperandType b) {
    OperandType joined = join_freely(trial, a, b);
    bool tensors = a.form != FORM_LITERAL && b.form != FORM_LITERAL;
    if (joined.dtype && tensors && a.form != b.form &&
        dtype_category(a.dtype) == dtype_category(b.dtype))
        return a.form == FORM_TENSOR ? a : b;
    return joined;
}

/* For a function that takes no literal: it is given as a 0-d tensor. */
static OperandType join_arguments(const Trial *trial, OperandType a, OperandType b) {
    bool literals = a.form == FORM_LITERAL && b.form == FORM_LITERAL;
    bool yields = (a.form == FORM_LITERAL && dtype_category(a.dtype) <= dtype_category(b.dtype)) ||
                  (b.form == FORM_LITERAL && dtype_category(b.dtype) <= dtype_category(a.dtype));
    return literals || yields ? with_literal(trial, a, b) : join_tensors(trial, a, b);
}

static bool as_operator(Trial *trial) {
    return fold(trial, join_by_rank);
}

static bool as_floor_divide(Trial *trial) {
    return fold(trial, join_freely);
}

static bool as_function(Trial *trial) {
    return fold(trial, join_arguments);
}

/* `where` makes a tensor of a literal without a look at the other side. */
static bool as_tensors(Trial *trial) {
    return fold(trial, join_tensors);
}

static DType to_f32(DType dtype) {
    return among(dtype, INTS) ? DT_F32 : dtype;
}

static DType words_to_f32(DType dtype) {
    return among(dtype, WORDS) ? DT_F32 : dtype;
}

static DType words_to_f64(DType dtype) {
    return among(dtype, WORDS) ? DT_F64 : dtype;
}

static DType to_i64(DType dtype) {
    return among(dtype, INTS) ? DT_I64 : dtype;
}

static DType to_sum(DType dtype) {
    return among(dtype, BOOL | I32) ? DT_I64 : dtype;
}

/* ---- What is peculiar to some ops --------------------------------------- */

/* With a number, - and * are a `scale`, which has more kernels than they do. */
static bool is_scale(const Trial *trial) {
    for (int i = 0; i < 2; i++)
        if (operand(trial, i).form == FORM_LITERAL && operand(trial, i).dtype != DT_BOOL)
            return true;
    return false;
}

static bool subtract_kernels(Trial *trial) {
    return is_scale(trial) || refuse_unless_kernel(trial, I16 | WORDS | FLOATS | COMPLEX);
}

static bool multiply_kernels(Trial *trial) {
    return is_scale(trial) || refuse_unless_kernel(trial, BOOL | WORDS | FLOATS | COMPLEX);
}

static bool view_kernels(Trial *trial) {
    return trial->verdict.result == trial->common.dtype || refuse_unless_kernel(trial, USUAL | FP8);
}

/* No promotion, but a complex kernel casts some real operands on their way in. */
static bool cast_only_to_complex(Trial *trial, int leader) {
    conclude(trial, part(trial, leader));
    for (int i = first_value(trial); i >= 0; i = next_value(trial, i)) {
        OperandType type = operand(trial, i);
        bool cast = among(trial->common.dtype, COMPLEX) && among(type.dtype, U8 | I16 | FLOATS);
        if (type.form != FORM_LITERAL && type.dtype != trial->common.dtype && !cast)
            return refuse(trial, REFUSAL_MISMATCH, leader, i);
    }
    return true;
}

static bool write_dtypes(Trial *trial) {
    return cast_only_to_complex(trial, 0);
}

/* An f32 matrix may also be multiplied by one of i32 or i64. */
static bool matmul_dtypes(Trial *trial) {
    DType a = operand(trial, 0).dtype;
    DType b = operand(trial, 1).dtype;
    if (a == DT_F32 && among(b, WORDS))
        return first_decides(trial);
    if ((a == DT_F64 && b == DT_C64) || (a == DT_C64 && b == DT_F64))
        return refuse(trial, REFUSAL_MISMATCH, 0, 1);
    return cast_only_to_complex(trial, among(b, COMPLEX) && !among(a, COMPLEX));
}

/* The mean and variance have the dtype of the weight and bias: the input's, or f32. */
static bool f32_statistics_too(Trial *trial) {
    for (int i = 2; i <= 4; i++)
        if (!refuse_unless_alike(trial, 1, i))
            return false;
    bool mixed = operand(trial, 1).dtype == DT_F32 && among(operand(trial, 0).dtype, HALVES);
    return (mixed || refuse_unless_alike(trial, 0, 1)) && first_decides(trial);
}

static bool conv_then_add(Trial *trial) {
    return refuse_unless_alike(trial, 0, 1) &&
           refuse_unless_among(trial, 0, FLOATS, REFUSAL_UNSUPPORTED) && matmul_then_add(trial);
}

/* A bool mask is first made 0 and -inf in the query's dtype. */
static bool attention(Trial *trial) {
    if (operand(trial, 3).dtype == DT_BOOL &&
        !refuse_unless_among(trial, 0, INEXACT, REFUSAL_UNSUPPORTED))
        return false;
    return attend(trial, combine(trial, OP_MUL, part(trial, 0), literal_part(DT_F64)));
}

/* `clip` reads its bounds as numbers, and a float among them makes an integer input f32. Larger
 * bounds go to maximum and minimum. */
static bool clip_dtypes(Trial *trial) {
    if (operand(trial, 1).form == FORM_TENSOR || operand(trial, 2).form == FORM_TENSOR) {
        Part raised = combine(trial, OP_MAXIMUM, part(trial, 0), part(trial, 1));
        return conclude(trial, combine(trial, OP_MINIMUM, raised, part(trial, 2)));
    }
    first_decides(trial);
    if (among(operand(trial, 1).dtype, FLOATS) || among(operand(trial, 2).dtype, FLOATS))
        trial->common.dtype = words_to_f32(trial->common.dtype);
    return true;
}

/* Bytes are blended as floats, and cast back. */
static bool interpolate_kernels(Trial *trial) {
    if (blends(trial) && trial->common.dtype == DT_U8)
        compute_in(trial, DT_F32);
    return !blends(trial) || refuse_unless_kernel(trial, U8 | FLOATS);
}

/* Integer weights are summed in f64. */
static bool bincount_result(Trial *trial) {
    return refuse_unless_among(trial, 1, WORDS | FLOATS, REFUSAL_UNSUPPORTED) &&
           (among(operand(trial, 1).dtype, WORDS) ? give_dtype(trial, DT_F64)
                                                  : counts_or_weights(trial));
}

/* ---- The ops ------------------------------------------------------------ */

// clang-format off
static const Rule defaults[SIGNATURE_COUNT] = {
    [SIGNATURE_NONE]      = {ANY},
    [SIGNATURE_SAME]      = {WORDS | FLOATS | COMPLEX},
    [SIGNATURE_FLOATING]  = {FLOATS | COMPLEX, .lift = to_f32},
    [SIGNATURE_BITWISE]   = {BOOL | INTS, one_dtype},
    [SIGNATURE_PREDICATE] = {USUAL},
    [SIGNATURE_CHOICE]    = {BOOL | WORDS | FLOATS | COMPLEX, as_tensors, .indices = BOOL},
};

static const Rule rules[OP_COUNT] = {
    [OP_FULL]         = {USUAL | FP8},
    [OP_ARANGE]       = {WORDS | FLOATS},
    [OP_RANDN]        = {FLOATS | COMPLEX},

    [OP_BITCAST]      = {ANY, .then = view_kernels},
    [OP_NEG]          = {USUAL},
    [OP_FLOOR]        = {INTS | FLOATS},
    [OP_TRUNC]        = {WORDS | FLOATS},
    [OP_SIGN]         = {INTS | FLOATS | COMPLEX},
    [OP_RELU]         = {FLOATS},
    [OP_EXP]          = {FLOATS | COMPLEX, .lift = words_to_f32},
    [OP_LOG]          = {FLOATS | COMPLEX, .lift = words_to_f32},
    [OP_RSQRT]        = {FLOATS, .lift = to_f32},
    [OP_ERF]          = {FLOATS, .lift = to_f32},
    [OP_SILU]         = {FLOATS | COMPLEX},
    [OP_GELU]         = {FLOATS},
    [OP_GELU_TANH]    = {FLOATS},
    [OP_SOFTPLUS]     = {FLOATS | COMPLEX},
    [OP_ISNAN]        = {WORDS | FLOATS | COMPLEX},
    [OP_ISINF]        = {INTS | FLOATS | COMPLEX},
    [OP_ADD]          = {USUAL},
    [OP_SUB]          = {USUAL, .then = subtract_kernels},
    [OP_MUL]          = {USUAL, .then = multiply_kernels},
    [OP_DIV]          = {BOOL | FLOATS | COMPLEX, .lift = to_f32},
    [OP_FLOOR_DIV]    = {INTS | FLOATS, as_floor_divide},
    [OP_ATAN2]        = {FLOATS, as_function, .lift = words_to_f64},
    [OP_SHIFT_LEFT]   = {INTS, one_dtype},
    [OP_MAXIMUM]      = {WORDS | FLOATS, as_function},
    [OP_MINIMUM]      = {WORDS | FLOATS, as_function},
    [OP_SELECT]       = {ANY, one_dtype, .indices = BOOL},
    [OP_LERP]         = {FLOATS, one_dtype},
    [OP_CLAMP]        = {WORDS | FLOATS, clip_dtypes, .never = FP8 | WIDE_UNSIGNED},
    [OP_MASKED_FILL]  = {USUAL, write_dtypes, .indices = ANY},
    [OP_IN_PLACE]     = {ANY, last_decides},

    [OP_SUM]          = {USUAL, .lift = to_sum},
    [OP_MEAN]         = {BOOL | WORDS | FLOATS | COMPLEX},
    [OP_PROD]         = {WORDS | FLOATS | COMPLEX},
    [OP_STD]          = {FLOATS, .lift = words_to_f32},
    [OP_MAX]          = {WORDS | FLOATS},
    [OP_MIN]          = {WORDS | FLOATS},
    [OP_ANY]          = {BOOL | WORDS | FLOATS | COMPLEX},
    [OP_ALL]          = {BOOL | WORDS | FLOATS | COMPLEX},
    [OP_NORM]         = {FLOATS | COMPLEX},
    [OP_ARGMAX]       = {U8 | I16 | WORDS | FLOATS},
    [OP_CUMSUM]       = {INTS | FLOATS | COMPLEX, .lift = to_i64},
    [OP_TOPK]         = {WORDS | FLOATS},
    [OP_SORT]         = {U8 | I16 | WORDS | FLOATS},
    [OP_HISTC]        = {WORDS | FLOATS, .then = counts_in_i64},
    [OP_BINCOUNT]     = {WORDS, .then = bincount_result},
    [OP_SOFTMAX]      = {FLOATS},
    [OP_LAYER_NORM]   = {FLOATS, f32_parameters_too},
    [OP_GROUP_NORM]   = {FLOATS, one_dtype},
    [OP_BATCH_NORM]   = {FLOATS, f32_statistics_too},

    [OP_LINEAR]       = {WORDS | FLOATS | COMPLEX, matmul_then_add},
    [OP_MATMUL]       = {WORDS | FLOATS | COMPLEX, matmul_dtypes},
    [OP_CONV]         = {FLOATS | COMPLEX, conv_then_add},
    [OP_ATTENTION]    = {FLOATS | COMPLEX, attention},
    [OP_POOL]         = {FLOATS},
    [OP_INTERPOLATE]  = {U8 | WORDS | FLOATS, .then = interpolate_kernels},
    [OP_CROSS_ENTROPY] = {FLOATS, one_dtype, .indices = BOOL | WORDS | COMPLEX},
    [OP_MSE_LOSS]     = {WORDS | FLOATS | COMPLEX},
    [OP_BINARY_CROSS_ENTROPY] = {FLOATS, one_dtype},

    [OP_RESHAPE]      = {USUAL | FP8},
    [OP_SLICE]        = {USUAL | FP8},
    [OP_EXPAND]       = {USUAL},
    [OP_PAD]          = {I16 | WORDS | FLOATS | COMPLEX},
    [OP_CONCAT]       = {USUAL | FP8, one_dtype},
    [OP_EMBEDDING]    = {I8 | FLOATS | COMPLEX, .indices = WORDS},
    [OP_INDEX_SELECT] = {BOOL | WORDS | FLOATS | COMPLEX, .indices = WORDS},
    [OP_GATHER]       = {U8 | I16 | WORDS | FLOATS, .indices = USUAL},
    [OP_SCATTER]      = {U8 | I16 | WORDS | FLOATS, write_dtypes, .indices = WORDS},
    [OP_SCATTER_ADD]  = {U8 | I16 | WORDS | FLOATS, write_dtypes, .indices = WORDS},
    [OP_INDEX_ADD]    = {WORDS | FLOATS, write_dtypes, .indices = WORDS},
    [OP_INDEX_PUT]    = {USUAL, write_dtypes, .indices = BOOL | WORDS},
    [OP_UPDATE_SLICE] = {USUAL, write_dtypes, .indices = BOOL | WORDS},
};

static const Complaint complaints[] = {
    {OP_CONCAT, REFUSAL_MISMATCH, ANY, "The data_type of input tensor in list isn't consistent"},
    {OP_WHERE, REFUSAL_INDEX, ANY, "The `condition` is expected to be a boolean Tensor"},
    {OP_EMBEDDING, REFUSAL_INDEX, ANY, "embedding input only support int32 and int64"},
    {EVERY_OP, REFUSAL_NO_PROMOTION, ANY,
     "Type promotion only support calculations between floating-point numbers and between "
     "complex and real numbers"},
    {0},
};
// clang-format on

const Framework paddle_framework = {
    .name = "Paddle",
    .id = FRAMEWORK_PADDLE,
    .enumerator = "DT_PADDLE",
    .dtypes = ANY & ~U16, /* paddle.uint16 is bf16 */
    .default_int = DT_I64,
    .default_float = DT_F32,
    .position = DT_I64,
    .promote = as_operator,
    .rules = rules,
    .defaults = defaults,
    .complaints = complaints,
};
