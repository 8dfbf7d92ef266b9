/* NumPy. */
#include "analyzer/rules/framework.h"

static OperandType join(const Trial *trial, OperandType a, OperandType b) {
    if (a.form == FORM_LITERAL || b.form == FORM_LITERAL) {
        OperandType tensor = a.form == FORM_LITERAL ? b : a;
        OperandType literal = a.form == FORM_LITERAL ? a : b;
        if (dtype_category(literal.dtype) > dtype_category(tensor.dtype))
            tensor.dtype = own_dtype(trial, literal);
        return tensor;
    }
    DType dtype = narrowest_holding(a.dtype, b.dtype, trial->framework->dtypes);
    return (OperandType){FORM_TENSOR, dtype ? dtype : DT_F64};
}

static bool promote(Trial *trial) {
    return fold(trial, join);
}

static DType to_float(DType dtype) {
    return among(dtype, EXACT) ? DT_F64 : dtype;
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
    [OP_MEAN] = {FLOATS, .lift = to_float},
    [OP_NORM] = {FLOATS, .lift = to_float},
    [OP_SOFTMAX] = {FLOATS, .lift = to_float},
    [OP_LOG_SOFTMAX] = {FLOATS, .lift = to_float},
    [OP_LAYER_NORM] = {FLOATS, .lift = to_float},
    [OP_RMS_NORM] = {FLOATS, .lift = to_float},
    [OP_GROUP_NORM] = {FLOATS, .lift = to_float},
    [OP_BATCH_NORM] = {FLOATS, .lift = to_float},
    [OP_ATTENTION] = {FLOATS, .lift = to_float},
    [OP_MSE_LOSS] = {FLOATS, .lift = to_float},
    [OP_BINARY_CROSS_ENTROPY] = {FLOATS, .lift = to_float},
    [OP_LINEAR] = {ANY},
    [OP_MATMUL] = {ANY},
    [OP_CONV] = {ANY},
    [OP_CONCAT] = {ANY},
    [OP_CROSS_ENTROPY] = {FLOATS, .indices = INTEGERS},
    [OP_EMBEDDING] = {ANY, one_dtype, .indices = INTEGERS},
    [OP_INDEX_SELECT] = {ANY, one_dtype, .indices = INTEGERS},
    [OP_GATHER] = {ANY, one_dtype, .indices = INTEGERS},
    [OP_SCATTER] = {ANY, one_dtype, .indices = INTEGERS},
    [OP_SCATTER_ADD] = {ANY, one_dtype, .indices = INTEGERS},
    [OP_INDEX_ADD] = {ANY, one_dtype, .indices = INTEGERS},
    [OP_UPDATE_SLICE] = {ANY, one_dtype, .indices = INTEGERS},
    [OP_INDEX_PUT] = {ANY, one_dtype, .indices = BOOL | INTEGERS},
};

static const Complaint complaints[] = {{0}};

const Framework numpy_framework = {
    .name = "NumPy",
    .enumerator = "DT_NUMPY",
    .dtypes = ANY & ~(FP8 | BF16),
    .default_int = DT_I64,
    .default_float = DT_F64,
    .position = DT_I64,
    .promote = promote,
    .rules = rules,
    .defaults = defaults,
    .complaints = complaints,
};
