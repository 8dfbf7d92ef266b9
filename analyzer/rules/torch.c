/* PyTorch 2.10 on CUDA, with CUDA's autocast. */
#include "analyzer/rules/framework.h"

/* Most kernels leave out u16, u32, u64 and fp8, which are mainly for storage. */
enum { INTS = U8 | SIGNED, NUMBERS = INTS | FLOATS, USUAL = BOOL | NUMBERS | COMPLEX };

/* ---- Promotion ---------------------------------------------------------- */

/* torch.promote_types */
static DType promote_types(DType a, DType b) {
    if (a == b)
        return a;
    if (among(a, FP8) || among(b, FP8))
        return DT_NO_DTYPE;
    if (dtype_category(a) < dtype_category(b))
        return promote_types(b, a);
    if (among(a, WIDE_UNSIGNED) || among(b, WIDE_UNSIGNED))
        return among(a, FLOATS) ? a : DT_NO_DTYPE;
    if (among(a, INEXACT) && among(b, EXACT))
        return a;
    return narrowest_holding(a, b, USUAL);
}

/* An operand of lower standing counts only if it is of a higher category. */
static DType combine_categories(DType higher, DType lower) {
    if (!higher || !lower)
        return higher ? higher : lower;
    if (among(higher, COMPLEX))
        return higher;
    if (among(lower, COMPLEX)) {
        /* f16 would give complex32, which the model language does not have. */
        if (among(higher, FP8 | F16))
            return DT_NO_DTYPE;
        return among(higher, EXACT) ? lower : narrowest_holding(higher, higher, COMPLEX);
    }
    if (dtype_category(lower) > dtype_category(higher))
        return promote_types(higher, lower);
    return higher;
}

/* torch.result_type: tensors stand above 0-d tensors, and those above literals. */
static bool result_type(Trial *trial) {
    DType dtypes[FORM_LITERAL + 1] = {0};
    int leaders[FORM_LITERAL + 1] = {0};
    for (int i = first_value(trial); i >= 0; i = next_value(trial, i)) {
        Form form = operand(trial, i).form;
        DType dtype = own_dtype(trial, operand(trial, i));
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
        if (!combined)
            return refuse(trial, REFUSAL_NO_PROMOTION, leaders[form], leader);
        if (combined != common)
            leader = leaders[form];
        common = combined;
    }
    trial->common.dtype = common;
    return true;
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

/* torch.can_cast: never to a lower category. */
static bool can_cast_to_target(Trial *trial) {
    if (dtype_category(operand(trial, 1).dtype) > dtype_category(operand(trial, 0).dtype))
        return refuse(trial, REFUSAL_IN_PLACE, 1, 0);
    return first_decides(trial);
}

/* The statistics and weights have one dtype: the input's, or f32 beside a half-precision input. */
static bool f32_parameters_too(Trial *trial) {
    first_decides(trial);
    int first = next_value(trial, 0);
    if (first < 0)
        return true;
    DType dtype = operand(trial, first).dtype;
    if (dtype != trial->common.dtype && !(dtype == DT_F32 && among(trial->common.dtype, HALVES)))
        return refuse(trial, REFUSAL_MISMATCH, 0, first);
    for (int i = first; i >= 0; i = next_value(trial, i))
        if (operand(trial, i).dtype != dtype)
            return refuse(trial, REFUSAL_MISMATCH, first, i);
    return true;
}

static bool attention_mask(Trial *trial) {
    OperandType mask = operand(trial, 3);
    if (mask.form == FORM_ABSENT || among(mask.dtype, BOOL | F32) ||
        mask.dtype == trial->common.dtype)
        return true;
    refuse(trial, REFUSAL_INDEX, 3, 0);
    trial->verdict.wanted = "bool, f32 or the query's dtype";
    return false;
}

/* ---- The ops ------------------------------------------------------------ */

// clang-format off
static const Rule defaults[SIGNATURE_COUNT] = {
    [SIGNATURE_NONE]      = {ANY},
    [SIGNATURE_SAME]      = {USUAL},
    [SIGNATURE_FLOATING]  = {FLOATS | COMPLEX, .lift = to_float},
    [SIGNATURE_BITWISE]   = {BOOL | INTS},
    [SIGNATURE_PREDICATE] = {BOOL | NUMBERS},
    [SIGNATURE_CHOICE]    = {ANY, .indices = BOOL | U8},
};

static const Rule rules[OP_COUNT] = {
    [OP_NEG]          = {NUMBERS | COMPLEX},
    [OP_FLOOR]        = {NUMBERS},
    [OP_ROUND]        = {NUMBERS},
    [OP_RELU]         = {NUMBERS},
    [OP_EXP]          = {FLOATS | COMPLEX, .lift = to_float, .autocast = AUTOCAST_TO_F32},
    [OP_LOG]          = {FLOATS | COMPLEX, .lift = to_float, .autocast = AUTOCAST_TO_F32},
    [OP_RECIPROCAL]   = {FLOATS | COMPLEX, .lift = to_float, .autocast = AUTOCAST_TO_F32},
    [OP_RSQRT]        = {FLOATS | COMPLEX, .lift = to_float, .autocast = AUTOCAST_TO_F32},
    [OP_ERF]          = {FLOATS, .lift = to_float},
    [OP_SILU]         = {FLOATS | COMPLEX},
    [OP_GELU]         = {FLOATS},
    [OP_GELU_TANH]    = {FLOATS},
    [OP_SOFTPLUS]     = {FLOATS, .autocast = AUTOCAST_TO_F32},
    [OP_ISNAN]        = {ANY},
    [OP_ISINF]        = {ANY},
    [OP_SUB]          = {NUMBERS | COMPLEX, .never = BOOL},
    [OP_MUL]          = {USUAL, .then = literal_in_f32},
    [OP_DIV]          = {FLOATS | COMPLEX, .lift = to_float, .then = literal_in_f32},
    [OP_FLOOR_DIV]    = {NUMBERS},
    [OP_MOD]          = {NUMBERS},
    [OP_POW]          = {NUMBERS | COMPLEX, .autocast = AUTOCAST_TO_F32},
    [OP_MAXIMUM]      = {BOOL | NUMBERS},
    [OP_MINIMUM]      = {BOOL | NUMBERS},
    [OP_EQ]           = {ANY},
    [OP_NE]           = {ANY},
    [OP_SELECT]       = {ANY, one_dtype, .indices = BOOL},
    [OP_LERP]         = {FLOATS | COMPLEX, one_dtype},
    [OP_CLAMP]        = {NUMBERS},
    [OP_MASKED_FILL]  = {USUAL, first_decides, .indices = BOOL},
    [OP_IN_PLACE]     = {ANY, can_cast_to_target},

    [OP_SUM]          = {USUAL, .lift = to_i64, .autocast = AUTOCAST_TO_F32},
    [OP_MEAN]         = {FLOATS | COMPLEX},
    [OP_MAX]          = {BOOL | NUMBERS},
    [OP_MIN]          = {BOOL | NUMBERS},
    [OP_NORM]         = {FLOATS | COMPLEX, .autocast = AUTOCAST_TO_F32},
    [OP_ARGMAX]       = {NUMBERS},
    [OP_CUMSUM]       = {USUAL, .lift = to_i64, .autocast = AUTOCAST_TO_F32},
    [OP_TOPK]         = {NUMBERS},
    [OP_TOPK_INDICES] = {NUMBERS},
    [OP_SOFTMAX]      = {FLOATS, .autocast = AUTOCAST_TO_F32},
    [OP_LOG_SOFTMAX]  = {FLOATS, .autocast = AUTOCAST_TO_F32},
    [OP_LAYER_NORM]   = {FLOATS, one_dtype, .autocast = AUTOCAST_TO_F32},
    [OP_RMS_NORM]     = {FLOATS, first_decides},
    [OP_GROUP_NORM]   = {FLOATS, one_dtype, .autocast = AUTOCAST_TO_F32},
    [OP_BATCH_NORM]   = {FLOATS, f32_parameters_too},

    [OP_LINEAR]       = {FLOATS | COMPLEX, one_dtype, .autocast = AUTOCAST_LOWERS},
    [OP_MATMUL]       = {FLOATS | COMPLEX, one_dtype, .autocast = AUTOCAST_LOWERS},
    [OP_CONV]         = {FLOATS | COMPLEX, one_dtype, .autocast = AUTOCAST_LOWERS},
    [OP_ATTENTION]    = {FLOATS, one_dtype, .autocast = AUTOCAST_LOWERS, .then = attention_mask},
    [OP_POOL]         = {FLOATS},
    [OP_CROSS_ENTROPY] = {FLOATS, .autocast = AUTOCAST_TO_F32, .indices = I64 | U8},
    [OP_MSE_LOSS]     = {FLOATS, .autocast = AUTOCAST_TO_F32},
    [OP_BINARY_CROSS_ENTROPY] = {FLOATS, one_dtype, .autocast = AUTOCAST_FORBIDS},

    [OP_EMBEDDING]    = {ANY, .indices = I32 | I64},
    [OP_INDEX_SELECT] = {ANY, .indices = I32 | I64},
    [OP_GATHER]       = {USUAL, .indices = I32 | I64},
    [OP_SCATTER]      = {USUAL, one_dtype_any_literal, .indices = I32 | I64},
    [OP_SCATTER_ADD]  = {USUAL, one_dtype_any_literal, .indices = I32 | I64},
    [OP_INDEX_ADD]    = {USUAL, one_dtype_any_literal, .indices = I32 | I64},
    [OP_INDEX_PUT]    = {ANY, one_dtype_any_literal, .indices = BOOL | I32 | I64},
    [OP_UPDATE_SLICE] = {ANY, one_dtype_any_literal, .indices = INTEGERS},
};

static const Complaint complaints[] = {
    {OP_LINEAR, REFUSAL_MISMATCH, "mat1 and mat2 must have the same dtype"},
    {OP_MATMUL, REFUSAL_MISMATCH, "expected mat1 and mat2 to have the same dtype"},
    {OP_CONV, REFUSAL_MISMATCH, "Input type and weight type should be the same"},
    {OP_ATTENTION, REFUSAL_MISMATCH, "Expected query, key, and value to have the same dtype"},
    {0},
};
// clang-format on

const Framework torch_framework = {
    .name = "PyTorch",
    .enumerator = "DT_TORCH",
    .dtypes = ANY,
    .default_int = DT_I64,
    .default_float = DT_F32,
    .position = DT_I64,
    .promote = result_type,
    .rules = rules,
    .defaults = defaults,
    .complaints = complaints,
};
