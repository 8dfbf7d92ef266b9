/* Paddle. */
#include "analyzer/rules/framework.h"

static OperandType join(const Trial *trial, OperandType a, OperandType b) {
    if (a.form == FORM_LITERAL || b.form == FORM_LITERAL) {
        OperandType tensor = a.form == FORM_LITERAL ? b : a;
        OperandType literal = a.form == FORM_LITERAL ? a : b;
        if (dtype_category(literal.dtype) > dtype_category(tensor.dtype))
            tensor.dtype = own_dtype(trial, literal);
        return tensor;
    }
    if (a.dtype != b.dtype && (among(a.dtype, EXACT) || among(b.dtype, EXACT)))
        return (OperandType){0};
    return (OperandType){FORM_TENSOR, narrowest_holding(a.dtype, b.dtype, ANY)};
}

static bool promote(Trial *trial) {
    return fold(trial, join);
}

static DType to_float(DType dtype) {
    return among(dtype, EXACT) ? DT_F32 : dtype;
}

static const Rule defaults[SIGNATURE_COUNT] = {
    [SIGNATURE_NONE] = {ANY},
    [SIGNATURE_SAME] = {ANY},
    [SIGNATURE_FLOATING] = {INEXACT, .lift = to_float},
    [SIGNATURE_BITWISE] = {EXACT},
    [SIGNATURE_PREDICATE] = {ANY},
    [SIGNATURE_CHOICE] = {ANY, .indices = BOOL},
};

static const Rule rules[OP_COUNT] = {
    [OP_SELECT] = {ANY, one_dtype, .indices = BOOL},
    [OP_MASKED_FILL] = {ANY, first_decides, .indices = BOOL},
    [OP_IN_PLACE] = {ANY, one_dtype},
    [OP_MEAN] = {FLOATS, one_dtype, .lift = to_float},
    [OP_NORM] = {FLOATS, one_dtype, .lift = to_float},
    [OP_SOFTMAX] = {FLOATS, one_dtype, .lift = to_float},
    [OP_LOG_SOFTMAX] = {FLOATS, one_dtype, .lift = to_float},
    [OP_LAYER_NORM] = {FLOATS, one_dtype, .lift = to_float},
    [OP_RMS_NORM] = {FLOATS, one_dtype, .lift = to_float},
    [OP_GROUP_NORM] = {FLOATS, one_dtype, .lift = to_float},
    [OP_BATCH_NORM] = {FLOATS, one_dtype, .lift = to_float},
    [OP_ATTENTION] = {FLOATS, one_dtype, .lift = to_float},
    [OP_MSE_LOSS] = {FLOATS, one_dtype, .lift = to_float},
    [OP_BINARY_CROSS_ENTROPY] = {FLOATS, one_dtype, .lift = to_float},
    [OP_LINEAR] = {ANY, one_dtype},
    [OP_MATMUL] = {ANY, one_dtype},
    [OP_CONV] = {ANY, one_dtype},
    [OP_CONCAT] = {ANY, one_dtype},
    [OP_CROSS_ENTROPY] = {FLOATS, one_dtype, .indices = I32 | I64},
    [OP_EMBEDDING] = {ANY, one_dtype, .indices = I32 | I64},
    [OP_INDEX_SELECT] = {ANY, one_dtype, .indices = I32 | I64},
    [OP_GATHER] = {ANY, one_dtype, .indices = I32 | I64},
    [OP_SCATTER] = {ANY, one_dtype, .indices = I32 | I64},
    [OP_SCATTER_ADD] = {ANY, one_dtype, .indices = I32 | I64},
    [OP_INDEX_ADD] = {ANY, one_dtype, .indices = I32 | I64},
    [OP_UPDATE_SLICE] = {ANY, one_dtype, .indices = I32 | I64},
    [OP_INDEX_PUT] = {ANY, one_dtype, .indices = BOOL | I32 | I64},
};

static const Complaint complaints[] = {{0}};

const Framework paddle_framework = {
    .name = "Paddle",
    .enumerator = "DT_PADDLE",
    .dtypes = ANY & ~WIDE_UNSIGNED,
    .default_int = DT_I64,
    .default_float = DT_F32,
    .position = DT_I64,
    .promote = promote,
    .rules = rules,
    .defaults = defaults,
    .complaints = complaints,
};
