/* PyTorch 2.10 and 2.16 on CUDA, with CUDA's autocast. */
#include "analyzer/rules/framework.h"

/* Most kernels leave out u16, u32, u64 and fp8, which are mainly for storage. */
enum { INTS = U8 | SIGNED, NUMBERS = INTS | FLOATS, USUAL = BOOL | NUMBERS | COMPLEX };
enum { NCCL = ANY & ~(WIDE_UNSIGNED | I16) };

/* ---- Promotion ---------------------------------------------------------- */

/* torch.promote_types */
static DType promote_types(DType a, DType b) {
    if (a == b)
        return a;
    if ((among(a, WIDE_UNSIGNED) && among(b, FLOATS)) ||
        (among(b, WIDE_UNSIGNED) && among(a, FLOATS)))
        return among(a, FLOATS) ? a : b;
    return promote_by_category(a, b);
}

/* An operand of lower standing counts only if it is of a higher category. */
static DType combine_categories(DType higher, DType lower) {
    if (!higher || !lower)
        return higher ? higher : lower;
    if (among(higher, COMPLEX))
        return higher;
    if (among(lower, COMPLEX)) {
        if (among(higher, FP8))
            return DT_NO_DTYPE;
        return among(higher, EXACT) ? lower : narrowest_of(holders_of(higher) & COMPLEX);
    }
    if (dtype_category(lower) > dtype_category(higher))
        return promote_types(higher, lower);
    return higher;
}

static bool is_comparison(const Trial *trial) {
    return op_traits(trial->question->op)->signature == SIGNATURE_PREDICATE;
}

/* torch.result_type: tensors stand above 0-d tensors, and those above literals. */
static bool result_type_of(Trial *trial, OperandType (*type_of)(const Trial *, int)) {
    DType dtypes[FORM_LITERAL + 1] = {0};
    int leaders[FORM_LITERAL + 1] = {0};
    for (int i = first_value(trial); i >= 0; i = next_value(trial, i)) {
        Form form = type_of(trial, i).form;
        DType dtype = own_dtype(trial, type_of(trial, i));
        DType joined = dtypes[form] ? promote_types(dtypes[form], dtype) : dtype;
        if (!joined)
            return refuse(trial, REFUSAL_NO_PROMOTION, leaders[form], i);
        if (joined != dtypes[form])
            leaders[form] = i;
        dtypes[form] = joined;
    }
    DType common = DT_NO_DTYPE;
    int leader = -1;
    for (int form = FORM_LITERAL; form >= FORM_TENSOR; form--) {
        if (!dtypes[form])
            continue;
        DType combined = combine_categories(dtypes[form], common);
        /* The model language has no complex32, so only a comparison can make use of it. */
        bool complex32 =
            among(dtypes[form], trial->framework->half_complex) && among(common, COMPLEX);
        if (!combined || (complex32 && !is_comparison(trial)))
            return refuse(trial, REFUSAL_NO_PROMOTION, leaders[form], leader);
        if (combined != common)
            leader = leaders[form];
        common = combined;
    }
    trial->common.dtype = common;
    return true;
}

static bool result_type(Trial *trial) {
    return result_type_of(trial, operand);
}

static DType to_float(DType dtype) {
    return among(dtype, EXACT) ? DT_F32 : dtype;
}

static DType to_i64(DType dtype) {
    return among(dtype, EXACT) ? DT_I64 : dtype;
}

/* ---- What is peculiar to some ops --------------------------------------- */

/* A literal in * or / is not rounded to a half-precision dtype. */
static bool literal_in_f32(Trial *trial) {
    bool literal = operand(trial, 0).form == FORM_LITERAL || operand(trial, 1).form == FORM_LITERAL;
    if (literal && among(trial->common.dtype, HALVES))
        compute_in(trial, DT_F32);
    return true;
}

/* x ** True is a copy, which needs no kernel. */
static bool power_kernels(Trial *trial) {
    OperandType exponent = operand(trial, 1);
    if (exponent.form == FORM_LITERAL && exponent.dtype == DT_BOOL)
        return true;
    return refuse_unless_kernel(trial, NUMBERS | COMPLEX);
}

/* torch.can_cast: never to a lower category. */
static bool can_cast_to_target(Trial *trial) {
    if (dtype_category(operand(trial, 1).dtype) > dtype_category(operand(trial, 0).dtype))
        return refuse(trial, REFUSAL_IN_PLACE, 1, 0);
    return first_decides(trial);
}

/* A literal end is a 0-d tensor like the other end. A literal weight has no say. */
static OperandType lerp_operand(const Trial *trial, int index) {
    OperandType type = operand(trial, index);
    if (type.form != FORM_LITERAL)
        return type;
    return (OperandType){FORM_SCALAR, trial->common.dtype};
}

/* The ends have one dtype, and so has the weight unless it is 0-d or a literal. */
static bool lerp_dtypes(Trial *trial) {
    if (!one_dtype_below(trial, 2))
        return false;
    OperandType weight = operand(trial, 2);
    if (weight.form == FORM_TENSOR && weight.dtype != trial->common.dtype)
        return refuse(trial, REFUSAL_MISMATCH, operand(trial, 0).form == FORM_LITERAL, 2);
    return result_type_of(trial, lerp_operand);
}

/* A number and a tensor as bounds take two calls. One tensor bound alone goes to the kernel of
 * maximum or minimum, which has bool. */
static bool clamp_dtypes(Trial *trial) {
    Form low = operand(trial, 1).form;
    Form high = operand(trial, 2).form;
    if (low && high && (low == FORM_LITERAL) != (high == FORM_LITERAL)) {
        Part raised = combine(trial, OP_CLAMP, part(trial, 0), part(trial, 1));
        return conclude(trial, combine(trial, OP_CLAMP, raised, part(trial, 2)));
    }
    bool one_tensor = !low != !high && low != FORM_LITERAL && high != FORM_LITERAL;
    return result_type(trial) &&
           (one_tensor || refuse_unless_kernel(trial, trial->rule->kernels & ~BOOL));
}

static OperandType broadcast_operand(const Trial *trial, int index) {
    return (OperandType){FORM_TENSOR, own_dtype(trial, operand(trial, index))};
}

/* The operands are broadcast first, so that a 0-d tensor stands as high as any. */
static bool broadcast_and_promote(Trial *trial) {
    return result_type_of(trial, broadcast_operand);
}

/* The weight is multiplied in, and the product cast back. */
static bool rms_norm_dtypes(Trial *trial) {
    return result_type(trial) && first_decides(trial);
}

/* Of the statistics, only the variance goes to a kernel that minds its dtype. */
static bool float_variance(Trial *trial) {
    return refuse_unless_among(trial, 2, FLOATS, REFUSAL_UNSUPPORTED);
}

/* For the sake of old code, any and all of u8 give u8. A 0-d input needs no kernel. */
static bool any_and_all(Trial *trial) {
    if (trial->common.dtype == DT_U8)
        trial->verdict.result = DT_U8;
    return operand(trial, 0).form != FORM_TENSOR || refuse_unless_kernel(trial, USUAL);
}

static bool matmul_result(Trial *trial) {
    DType result = trial->verdict.result;
    if (result == trial->common.dtype || (result == DT_F32 && among(trial->common.dtype, HALVES)))
        return true;
    refuse(trial, REFUSAL_UNSUPPORTED, -1, -1);
    trial->verdict.framework_says =
        "out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs";
    return false;
}

/* An f32 mask passes the first check, but the fused half-precision kernel then refuses it. */
static bool attention_mask(Trial *trial) {
    OperandType mask = operand(trial, 3);
    if (mask.form == FORM_ABSENT || mask.dtype == DT_BOOL || mask.dtype == trial->common.dtype ||
        (mask.dtype == DT_F32 && trial->common.dtype == DT_F64))
        return true;
    refuse(trial, REFUSAL_INDEX, 3, 0);
    trial->verdict.wanted = "bool or the query's dtype";
    return false;
}

/* A u8 index is a mask. A literal under a mask is written by masked_fill. */
static bool index_put_mask(Trial *trial) {
    if (!among(operand(trial, 1).dtype, BOOL | U8))
        return true;
    trial->conversions[1].dtype = DT_BOOL;
    return operand(trial, 2).form != FORM_LITERAL ||
           (refuse_unless_among(trial, 1, BOOL, REFUSAL_INDEX) &&
            refuse_unless_kernel(trial, USUAL));
}

/* Only a tensor is scattered as plain bytes. */
static bool scatter_kernels(Trial *trial) {
    return operand(trial, 2).form != FORM_LITERAL || refuse_unless_kernel(trial, USUAL);
}

static bool scatter_kernels_with_fp8(Trial *trial) {
    return among(trial->common.dtype, FP8) || scatter_kernels(trial);
}

/* The norm of a 0-d tensor is its abs, which has one fp8 kernel. Autocast names a dtype for it. */
static bool norm_of_fp8(Trial *trial) {
    OperandType input = trial->question->operands[0];
    bool is_abs = input.form == FORM_SCALAR && !trial->question->autocast;
    return input.dtype != DT_F8E5M2 || is_abs || refuse(trial, REFUSAL_UNSUPPORTED, 0, -1);
}

static bool nccl_reduction(Trial *trial) {
    dt_reduction reduction = trial->question->reduction;
    if (reduction == DT_MAX || reduction == DT_MIN)
        return refuse_unless_kernel(trial, NCCL & ~COMPLEX);
    return reduction != DT_MEAN || refuse_unless_kernel(trial, NCCL & ~BOOL);
}

/* Weights are summed in f64, unless they are f32. */
static bool bincount_result(Trial *trial) {
    counts_or_weights(trial);
    bool keeps = operand(trial, 1).form == FORM_ABSENT || trial->verdict.result == DT_F32;
    return keeps || give_dtype(trial, DT_F64);
}

/* ---- The ops ------------------------------------------------------------ */

// clang-format off
static const Rule defaults[SIGNATURE_COUNT] = {
    [SIGNATURE_NONE]      = {ANY},
    [SIGNATURE_SAME]      = {USUAL},
    [SIGNATURE_FLOATING]  = {FLOATS | COMPLEX, .lift = to_float},
    [SIGNATURE_BITWISE]   = {BOOL | INTS},
    [SIGNATURE_PREDICATE] = {BOOL | NUMBERS},
    [SIGNATURE_CHOICE]    = {USUAL | FP8, .indices = BOOL | U8},
};

static const Rule rules[OP_COUNT] = {
    [OP_ARANGE]       = {NUMBERS},
    [OP_RANDN]        = {FLOATS | COMPLEX},
    [OP_DROPOUT]      = {FLOATS},

    [OP_NEG]          = {NUMBERS | COMPLEX},
    [OP_FLOOR]        = {INTEGERS | FLOATS},
    [OP_ROUND]        = {INTEGERS | FLOATS},
    [OP_SIGN]         = {BOOL | NUMBERS},
    [OP_RELU]         = {NUMBERS},
    [OP_EXP]          = {FLOATS | COMPLEX, .lift = to_float, .autocast = AUTOCAST_TO_F32},
    [OP_LOG]          = {FLOATS | COMPLEX, .lift = to_float, .autocast = AUTOCAST_TO_F32},
    [OP_RECIPROCAL]   = {FLOATS | COMPLEX, .lift = to_float, .autocast = AUTOCAST_TO_F32},
    [OP_RSQRT]        = {FLOATS | COMPLEX, .lift = to_float, .autocast = AUTOCAST_TO_F32},
    [OP_ERF]          = {FLOATS, .lift = to_float},
    [OP_ERFINV]       = {FLOATS, .lift = to_float, .autocast = AUTOCAST_TO_F32},
    [OP_SILU]         = {FLOATS | COMPLEX},
    [OP_GELU]         = {FLOATS},
    [OP_GELU_TANH]    = {FLOATS},
    [OP_SOFTPLUS]     = {FLOATS, .autocast = AUTOCAST_TO_F32},
    [OP_SOFTSIGN]     = {FLOATS | COMPLEX, .lift = to_float, .never = WIDE_UNSIGNED},
    [OP_PRELU]        = {FLOATS, one_dtype, .autocast = AUTOCAST_LOWERS},
    [OP_ISNAN]        = {ANY},
    [OP_ISINF]        = {ANY & ~FP8},
    [OP_SUB]          = {NUMBERS | COMPLEX, .never = BOOL},
    [OP_MUL]          = {USUAL, .then = literal_in_f32},
    [OP_DIV]          = {FLOATS | COMPLEX, .lift = to_float, .autocast = AUTOCAST_UNDER_LITERAL,
                         .then = literal_in_f32},
    [OP_FLOOR_DIV]    = {NUMBERS},
    [OP_MOD]          = {NUMBERS},
    [OP_ATAN2]        = {FLOATS, .lift = to_float, .autocast = AUTOCAST_WIDEST},
    [OP_SHIFT_LEFT]   = {INTS},
    [OP_POW]          = {ANY, .autocast = AUTOCAST_TO_F32, .then = power_kernels},
    [OP_MAXIMUM]      = {BOOL | NUMBERS, .never = COMPLEX},
    [OP_MINIMUM]      = {BOOL | NUMBERS, .never = COMPLEX},
    [OP_EQ]           = {ANY},
    [OP_NE]           = {ANY},
    [OP_SELECT]       = {ANY, one_dtype, .indices = BOOL},
    [OP_LERP]         = {FLOATS | COMPLEX, lerp_dtypes},
    [OP_CLAMP]        = {BOOL | NUMBERS, clamp_dtypes, .method = true},
    [OP_MASKED_FILL]  = {USUAL, first_decides, .indices = BOOL},
    [OP_IN_PLACE]     = {ANY, can_cast_to_target},

    [OP_SUM]          = {USUAL, .lift = to_i64, .autocast = AUTOCAST_TO_F32},
    [OP_MEAN]         = {FLOATS | COMPLEX},
    [OP_MAX]          = {BOOL | NUMBERS},
    [OP_MIN]          = {BOOL | NUMBERS},
    [OP_ANY]          = {ANY, .then = any_and_all},
    [OP_ALL]          = {ANY, .then = any_and_all},
    [OP_NORM]         = {FLOATS | COMPLEX, .autocast = AUTOCAST_TO_F32, .never = FP8},
    [OP_ARGMAX]       = {NUMBERS},
    [OP_CUMSUM]       = {USUAL, .lift = to_i64, .autocast = AUTOCAST_TO_F32},
    [OP_TOPK]         = {NUMBERS},
    [OP_SORT]         = {BOOL | NUMBERS},
    [OP_HISTC]        = {INTS | F32 | F64},
    [OP_BINCOUNT]     = {INTS, .then = bincount_result},
    [OP_SOFTMAX]      = {FLOATS, .autocast = AUTOCAST_TO_F32},
    [OP_LAYER_NORM]   = {FLOATS, one_dtype, .autocast = AUTOCAST_TO_F32},
    [OP_RMS_NORM]     = {FLOATS | COMPLEX, rms_norm_dtypes},
    [OP_INSTANCE_NORM] = {FLOATS, f32_parameters_too},
    [OP_BATCH_NORM]   = {FLOATS, f32_parameters_too, .then = float_variance},

    [OP_LINEAR]       = {FLOATS | COMPLEX, one_dtype, .autocast = AUTOCAST_LOWERS},
    [OP_MATMUL]       = {FLOATS | COMPLEX, one_dtype, .autocast = AUTOCAST_LOWERS,
                         .then = matmul_result},
    [OP_CONV]         = {FLOATS | COMPLEX, one_dtype, .autocast = AUTOCAST_LOWERS},
    [OP_ATTENTION]    = {FLOATS, one_dtype, .autocast = AUTOCAST_LOWERS, .then = attention_mask},
    [OP_POOL]         = {FLOATS},
    [OP_INTERPOLATE]  = {U8 | FLOATS, .autocast = AUTOCAST_TO_F32, .then = blends_only_floats},
    [OP_CROSS_ENTROPY] = {FLOATS, .autocast = AUTOCAST_TO_F32, .indices = I64 | U8,
                          .never = EXACT | FP8},
    [OP_MSE_LOSS]     = {FLOATS, broadcast_and_promote, .autocast = AUTOCAST_TO_F32},
    [OP_BINARY_CROSS_ENTROPY] = {FLOATS, one_dtype, .autocast = AUTOCAST_FORBIDS},

    [OP_EMBEDDING]    = {ANY, .indices = I32 | I64},
    [OP_INDEX_SELECT] = {ANY, .indices = I32 | I64},
    [OP_GATHER]       = {ANY, .indices = I32 | I64},
    [OP_SCATTER]      = {ANY, one_dtype_any_literal, .indices = I32 | I64, .then = scatter_kernels},
    [OP_SCATTER_ADD]  = {USUAL, one_dtype_any_literal, .indices = I32 | I64},
    [OP_INDEX_ADD]    = {USUAL, one_dtype_any_literal, .indices = I32 | I64},
    [OP_INDEX_PUT]    = {USUAL | FP8, one_dtype_any_literal, .indices = BOOL | U8 | I32 | I64,
                         .then = index_put_mask},
    [OP_UPDATE_SLICE] = {USUAL | FP8, one_dtype_any_literal, .indices = EXACT},

    [OP_ALL_REDUCE]     = {NCCL, .then = nccl_reduction},
    [OP_REDUCE_SCATTER] = {NCCL & ~COMPLEX, .then = nccl_reduction},
    [OP_ALL_GATHER]     = {NCCL},
    [OP_ALL_TO_ALL]     = {NCCL},
    [OP_BROADCAST]      = {NCCL},
};

/* What differs in 2.16. The change to rms_norm dates from 2.12. */
static const Rule rules_of_2_16[OP_COUNT] = {
    [OP_ARANGE]       = {NUMBERS | COMPLEX},
    [OP_DROPOUT]      = {FLOATS | COMPLEX},
    [OP_ABS]          = {USUAL | F8E5M2},
    [OP_RELU]         = {INTEGERS | FLOATS},
    [OP_ISINF]        = {ANY},
    [OP_MAXIMUM]      = {EXACT | FLOATS, .never = COMPLEX},
    [OP_MINIMUM]      = {EXACT | FLOATS, .never = COMPLEX},
    [OP_CLAMP]        = {EXACT | FLOATS, clamp_dtypes, .method = true},
    [OP_WHERE]        = {ANY, .indices = BOOL | U8},
    [OP_RMS_NORM]     = {FLOATS | COMPLEX, rms_norm_dtypes, .autocast = AUTOCAST_TO_F32},
    [OP_NORM]         = {FLOATS | COMPLEX | F8E5M2, .autocast = AUTOCAST_TO_F32, .never = F8E4M3,
                         .then = norm_of_fp8},
    [OP_SCATTER]      = {ANY, one_dtype_any_literal, .indices = I32 | I64,
                         .then = scatter_kernels_with_fp8},
};

static const Complaint complaints[] = {
    {OP_LINEAR, REFUSAL_MISMATCH, ANY, "mat1 and mat2 must have the same dtype"},
    {OP_MATMUL, REFUSAL_MISMATCH, ANY, "expected mat1 and mat2 to have the same dtype"},
    {OP_CONV, REFUSAL_MISMATCH, ANY, "Input type and weight or bias type should be the same"},
    {OP_CONV_TRANSPOSE, REFUSAL_MISMATCH, ANY,
     "Input type and weight or bias type should be the same"},
    {OP_ATTENTION, REFUSAL_MISMATCH, ANY, "Expected query, key, and value to have the same dtype"},
    {OP_ATTENTION, REFUSAL_INDEX, ANY, "invalid dtype for bias - should match query's dtype"},
    {OP_LERP, REFUSAL_MISMATCH, ANY, "expected one dtype but got another"},
    {OP_BINARY_CROSS_ENTROPY, REFUSAL_MISMATCH, ANY, "Found one dtype but expected another"},
    {OP_SCATTER, REFUSAL_MISMATCH, ANY, "Expected self.dtype to be equal to src.dtype"},
    {OP_SCATTER_ADD, REFUSAL_MISMATCH, ANY, "Expected self.dtype to be equal to src.dtype"},
    {OP_INDEX_ADD, REFUSAL_MISMATCH, ANY, "self and source must have the same scalar type"},
    {OP_INDEX_PUT, REFUSAL_MISMATCH, ANY,
     "Index put requires the source and destination dtypes match"},
    {OP_LAYER_NORM, REFUSAL_MISMATCH, ANY, "expected one scalar type but found another"},
    {OP_BATCH_NORM, REFUSAL_MISMATCH, ANY, "expected one scalar type but found another"},
    {EVERY_OP, REFUSAL_NO_PROMOTION, FP8, "Promotion for Float8 Types is not supported"},
    {EVERY_OP, REFUSAL_NO_PROMOTION, WIDE_UNSIGNED,
     "Promotion for uint16, uint32, uint64 types is not supported"},
    {OP_SUB, REFUSAL_UNSUPPORTED, BOOL,
     "Subtraction, the `-` operator, with a bool tensor is not supported"},
    {OP_NEG, REFUSAL_UNSUPPORTED, BOOL,
     "Negation, the `-` operator, on a bool tensor is not supported"},
    {OP_MEAN, REFUSAL_UNSUPPORTED, EXACT,
     "Input dtype must be either a floating point or complex dtype"},
    {OP_WHERE, REFUSAL_INDEX, ANY, "where expected condition to be a boolean tensor"},
    {OP_MASKED_FILL, REFUSAL_INDEX, ANY, "masked_fill only supports boolean masks"},
    {OP_CROSS_ENTROPY, REFUSAL_INDEX, ANY,
     "nll_loss_forward_reduce_cuda_kernel_2d_index not implemented for this type"},
    {OP_EMBEDDING, REFUSAL_INDEX, ANY,
     "Expected 'indices' to have one of the following scalar types: Long, Int"},
    {OP_GATHER, REFUSAL_INDEX, ANY, "Expected dtype int32/int64 for index"},
    {OP_SCATTER, REFUSAL_INDEX, ANY, "Expected dtype int32/int64 for index"},
    {OP_SCATTER_ADD, REFUSAL_INDEX, ANY, "Expected dtype int32/int64 for index"},
    {OP_INDEX_ADD, REFUSAL_INDEX, ANY, "Expected dtype int32/int64 for index"},
    {OP_INDEX_PUT, REFUSAL_INDEX, ANY,
     "tensors used as indices must be long, int, byte or bool tensors"},
    {OP_IN_PLACE, REFUSAL_IN_PLACE, ANY, "result type can't be cast to the desired output type"},
    {OP_BINARY_CROSS_ENTROPY, REFUSAL_AUTOCAST, ANY,
     "binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast"},
    {0},
};
// clang-format on

#define EVERY_RELEASE                                                                    \
    .name = "PyTorch", .id = FRAMEWORK_TORCH, .dtypes = ANY, .default_int = DT_I64,      \
    .default_float = DT_F32, .position = DT_I64, .promote = result_type, .rules = rules, \
    .defaults = defaults, .complaints = complaints

const Framework torch_framework = {
    EVERY_RELEASE,
    .enumerator = "DT_TORCH",
    .half_complex = F16,
};

const Framework torch_2_16_framework = {
    EVERY_RELEASE,
    .enumerator = "DT_TORCH_2_16",
    .half_complex = HALVES,
    .amended = rules_of_2_16,
};
