/* the strict rule set. */
#include "analyzer/rules/framework.h"

static const Rule defaults[SIGNATURE_COUNT] = {
    [SIGNATURE_NONE] = {ANY},         [SIGNATURE_SAME] = {ANY},
    [SIGNATURE_FLOATING] = {INEXACT}, [SIGNATURE_BITWISE] = {EXACT},
    [SIGNATURE_PREDICATE] = {ANY},    [SIGNATURE_CHOICE] = {ANY, .indices = BOOL},
};

static const Rule rules[OP_COUNT] = {
    [OP_SELECT] = {ANY, one_dtype, .indices = BOOL},
    [OP_MASKED_FILL] = {ANY, first_decides, .indices = BOOL},
    [OP_IN_PLACE] = {ANY, one_dtype},
    [OP_MEAN] = {FLOATS, one_dtype},
    [OP_NORM] = {FLOATS, one_dtype},
    [OP_SOFTMAX] = {FLOATS, one_dtype},
    [OP_LOG_SOFTMAX] = {FLOATS, one_dtype},
    [OP_LAYER_NORM] = {FLOATS, one_dtype},
    [OP_RMS_NORM] = {FLOATS, one_dtype},
    [OP_GROUP_NORM] = {FLOATS, one_dtype},
    [OP_BATCH_NORM] = {FLOATS, one_dtype},
    [OP_ATTENTION] = {FLOATS, one_dtype},
    [OP_MSE_LOSS] = {FLOATS, one_dtype},
    [OP_BINARY_CROSS_ENTROPY] = {FLOATS, one_dtype},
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

const Framework strict_framework = {
    .name = "the strict rule set",
    .enumerator = "DT_STRICT",
    .dtypes = ANY,
    .default_int = DT_I64,
    .default_float = DT_F32,
    .position = DT_I64,
    .promote = one_dtype,
    .rules = rules,
    .defaults = defaults,
    .complaints = complaints,
};
