/* No framework's rules, but ONNX's way: values have one dtype, which the result keeps, and a
 * literal takes it unless the literal is of a higher category. */
#include "analyzer/rules/framework.h"

enum { NUMBERS = ANY & ~BOOL, ORDERED = REAL & ~BOOL, ANY_FLOAT = FP8 | FLOATS };
enum { WORDS = I32 | I64 };

static bool attention_mask(Trial *trial) {
    OperandType mask = operand(trial, 3);
    return mask.form == FORM_ABSENT || mask.dtype == DT_BOOL || mask.dtype == trial->common.dtype ||
           refuse(trial, REFUSAL_MISMATCH, 0, 3);
}

// clang-format off
static const Rule defaults[SIGNATURE_COUNT] = {
    [SIGNATURE_NONE]      = {ANY, .indices = WORDS},
    [SIGNATURE_SAME]      = {ORDERED},
    [SIGNATURE_FLOATING]  = {INEXACT},
    [SIGNATURE_BITWISE]   = {EXACT},
    [SIGNATURE_PREDICATE] = {ORDERED},
    [SIGNATURE_CHOICE]    = {ANY, .indices = BOOL},
};

static const Rule rules[OP_COUNT] = {
    [OP_ARANGE]       = {ORDERED},
    [OP_RANDN]        = {INEXACT},

    [OP_NEG]          = {NUMBERS},
    [OP_ABS]          = {NUMBERS},
    [OP_ISNAN]        = {NUMBERS},
    [OP_ISINF]        = {NUMBERS},
    [OP_ADD]          = {NUMBERS},
    [OP_SUB]          = {NUMBERS},
    [OP_MUL]          = {NUMBERS},
    [OP_POW]          = {NUMBERS},
    [OP_SHIFT_LEFT]   = {INTEGERS},
    [OP_EQ]           = {ANY},
    [OP_NE]           = {ANY},
    [OP_CLAMP]        = {ORDERED},
    [OP_MASKED_FILL]  = {ANY, .indices = BOOL},

    [OP_SUM]          = {NUMBERS},
    [OP_MEAN]         = {INEXACT},
    [OP_MAX]          = {REAL},
    [OP_MIN]          = {REAL},
    [OP_NORM]         = {INEXACT},
    [OP_ARGMAX]       = {ORDERED},
    [OP_CUMSUM]       = {NUMBERS},
    [OP_TOPK]         = {ORDERED},
    [OP_HISTC]        = {ORDERED},
    [OP_BINCOUNT]     = {INTEGERS, .then = counts_or_weights},
    [OP_SOFTMAX]      = {ANY_FLOAT},
    [OP_LAYER_NORM]   = {ANY_FLOAT},
    [OP_BATCH_NORM]   = {ANY_FLOAT},

    [OP_LINEAR]       = {NUMBERS},
    [OP_MATMUL]       = {NUMBERS},
    [OP_CONV]         = {NUMBERS},
    [OP_ATTENTION]    = {ANY_FLOAT, .then = attention_mask},
    [OP_POOL]         = {ANY_FLOAT},
    [OP_INTERPOLATE]  = {ANY, .then = blends_only_floats},
    [OP_CROSS_ENTROPY] = {ANY_FLOAT, .indices = WORDS},
    [OP_MSE_LOSS]     = {ANY_FLOAT},
    [OP_BINARY_CROSS_ENTROPY] = {ANY_FLOAT},

    [OP_INDEX_PUT]    = {ANY, .indices = BOOL | WORDS},
};
// clang-format on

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
