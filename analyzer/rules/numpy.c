/* NumPy 2.4. An op that it lacks is typed as its formula is; docs/rule-sets.md lists those. */
#include "analyzer/rules/framework.h"

enum { DTYPES = ANY & ~(FP8 | BF16) };

/* ---- Promotion ---------------------------------------------------------- */

/* np.can_cast(dtype, ..., "safe"), which takes f64 to hold the 64-bit integers. */
static DTypes safe_casts(DType dtype) {
    return (holders_of(dtype) | (among(dtype, INTEGERS) ? F64 | C128 : 0)) & DTYPES;
}

/* np.result_type. Rank plays no part, and a literal counts only if it is of a higher category
 * than every tensor. */
static bool result_type(Trial *trial) {
    DTypes candidates = DTYPES;
    DType literal = DT_BOOL;
    for (int i = first_value(trial); i >= 0; i = next_value(trial, i)) {
        OperandType type = operand(trial, i);
        if (type.form != FORM_LITERAL)
            candidates &= safe_casts(type.dtype);
        else if (dtype_category(type.dtype) > dtype_category(literal))
            literal = type.dtype;
    }
    DType common = narrowest_of(candidates);
    trial->common.dtype = dtype_category(literal) > dtype_category(common) ? literal : common;
    return true;
}

/* A ufunc takes its first loop that is safe: exp of i8 is f16. */
static DType to_safe_float(DType dtype) {
    return narrowest_of(safe_casts(dtype) & INEXACT);
}

static DType to_f64(DType dtype) {
    return among(dtype, EXACT) ? DT_F64 : dtype;
}

/* SciPy's functions have no loop for f16. */
static DType to_scipy_float(DType dtype) {
    return among(dtype, EXACT | F16) ? DT_F64 : dtype;
}

static DType to_safe_f32_or_f64(DType dtype) {
    return narrowest_of(safe_casts(dtype) & INEXACT & ~F16);
}

static DType to_widest_integer(DType dtype) {
    return among(dtype, UNSIGNED) ? DT_U64 : among(dtype, EXACT) ? DT_I64 : dtype;
}

static DType bool_to_i8(DType dtype) {
    return dtype == DT_BOOL ? DT_I8 : dtype;
}

static DType bool_to_i64(DType dtype) {
    return dtype == DT_BOOL ? DT_I64 : dtype;
}

static DType bool_to_f16(DType dtype) {
    return dtype == DT_BOOL ? DT_F16 : dtype;
}

/* ---- What is peculiar to some ops --------------------------------------- */

/* np.can_cast(from, to, "same_kind") */
static bool same_kind(DType from, DType to) {
    return dtype_traits(from)->kind <= dtype_traits(to)->kind;
}

static bool same_kind_to_target(Trial *trial) {
    OperandType value = operand(trial, 1);
    DType target = operand(trial, 0).dtype;
    bool fits = value.form == FORM_LITERAL ? dtype_category(value.dtype) <= dtype_category(target)
                                           : same_kind(value.dtype, target);
    return fits ? first_decides(trial) : refuse(trial, REFUSAL_IN_PLACE, 1, 0);
}

/* A ufunc whose loops are all of floats takes the first that is safe for every tensor. Literals
 * alone are f64. */
static bool each_to_safe_float(Trial *trial) {
    result_type(trial);
    DTypes loops = INEXACT;
    for (int i = first_value(trial); i >= 0; i = next_value(trial, i))
        loops &= safe_casts(operand(trial, i).form == FORM_LITERAL ? trial->common.dtype
                                                                   : operand(trial, i).dtype);
    trial->common.dtype = narrowest_of(loops);
    return true;
}

/* np.putmask */
static bool safe_value(Trial *trial) {
    OperandType value = operand(trial, 2);
    first_decides(trial);
    return value.form == FORM_LITERAL || among(trial->common.dtype, safe_casts(value.dtype)) ||
           refuse(trial, REFUSAL_MISMATCH, 0, 2);
}

/* With `dtype=`, each side is cast to it. */
static bool matmul_result(Trial *trial) {
    DType result = trial->verdict.result;
    for (int i = 0; i < 2; i++)
        if (!same_kind(operand(trial, i).dtype, result))
            return refuse(trial, REFUSAL_UNSUPPORTED, i, -1);
    compute_in(trial, result);
    return true;
}

static bool attention(Trial *trial) {
    return attend(trial, part(trial, 0));
}

/* Weights are summed in f64. */
static bool bincount_result(Trial *trial) {
    return refuse_unless_among(trial, 1, REAL, REFUSAL_UNSUPPORTED) &&
           give_dtype(trial, operand(trial, 1).form == FORM_ABSENT ? DT_I64 : DT_F64);
}

/* ---- The ops ------------------------------------------------------------ */

// clang-format off
static const Rule defaults[SIGNATURE_COUNT] = {
    [SIGNATURE_NONE]      = {ANY},
    [SIGNATURE_SAME]      = {ANY},
    [SIGNATURE_FLOATING]  = {INEXACT, .lift = to_safe_float},
    [SIGNATURE_BITWISE]   = {EXACT},
    [SIGNATURE_PREDICATE] = {ANY},
    [SIGNATURE_CHOICE]    = {ANY, .indices = ANY},
};

static const Rule rules[OP_COUNT] = {
    [OP_RANDN]        = {F32 | F64},
    [OP_DROPOUT]      = {INEXACT, .lift = to_f64},

    [OP_NEG]          = {ANY & ~BOOL},
    [OP_FLOOR]        = {REAL},
    [OP_ROUND]        = {ANY, .lift = bool_to_f16},
    [OP_SIGN]         = {ANY & ~BOOL},
    [OP_RELU]         = {ANY, .lift = bool_to_i64},
    [OP_RECIPROCAL]   = {INEXACT, .lift = to_f64},
    [OP_ERF]          = {INEXACT, .lift = to_scipy_float},
    [OP_ERFINV]       = {FLOATS, .lift = to_safe_f32_or_f64},
    [OP_SUB]          = {ANY & ~BOOL},
    [OP_DIV]          = {INEXACT, .lift = to_f64},
    [OP_FLOOR_DIV]    = {REAL, .lift = bool_to_i8},
    [OP_MOD]          = {REAL, .lift = bool_to_i8},
    [OP_ATAN2]        = {FLOATS, each_to_safe_float},
    [OP_SHIFT_LEFT]   = {INTEGERS, .lift = bool_to_i8},
    [OP_POW]          = {ANY, .lift = bool_to_i8},
    [OP_GELU]         = {INEXACT, .lift = to_scipy_float},
    [OP_SELECT]       = {ANY, one_dtype, .indices = BOOL},
    [OP_LERP]         = {INEXACT, .lift = to_f64},
    [OP_CLAMP]        = {ANY, .method = true},
    [OP_MASKED_FILL]  = {ANY, safe_value, .indices = ANY},
    [OP_IN_PLACE]     = {ANY, same_kind_to_target},

    [OP_SUM]          = {ANY, .lift = to_widest_integer},
    [OP_MEAN]         = {INEXACT, .lift = to_f64},
    [OP_NORM]         = {INEXACT, .lift = to_f64},
    [OP_CUMSUM]       = {ANY, .lift = to_widest_integer},
    [OP_HISTC]        = {ANY, .then = counts_in_i64},
    [OP_BINCOUNT]     = {EXACT, .then = bincount_result},
    [OP_SOFTMAX]      = {INEXACT, .lift = to_safe_float},
    [OP_LAYER_NORM]   = {INEXACT, .lift = to_f64},
    [OP_BATCH_NORM]   = {INEXACT, .lift = to_f64},

    [OP_LINEAR]       = {ANY, matmul_then_add},
    [OP_MATMUL]       = {ANY, .then = matmul_result},
    [OP_CONV]         = {ANY, matmul_then_add},
    [OP_ATTENTION]    = {INEXACT, attention},
    [OP_POOL]         = {ANY, reduce_windows},
    [OP_INTERPOLATE]  = {ANY, nearest_or_mean},
    [OP_CROSS_ENTROPY] = {INEXACT, .lift = to_f64, .indices = INTEGERS},
    [OP_MSE_LOSS]     = {INEXACT, .lift = to_f64},
    [OP_BINARY_CROSS_ENTROPY] = {INEXACT, .lift = to_f64},

    [OP_EMBEDDING]    = {ANY, .indices = EXACT},
    [OP_INDEX_SELECT] = {ANY, .indices = EXACT},
    [OP_GATHER]       = {ANY, .indices = INTEGERS},
    [OP_SCATTER]      = {ANY, first_decides, .indices = INTEGERS},
    [OP_SCATTER_ADD]  = {ANY, first_decides, .indices = INTEGERS},
    [OP_INDEX_ADD]    = {ANY, first_decides, .indices = EXACT},
    [OP_INDEX_PUT]    = {ANY, first_decides, .indices = EXACT},
    [OP_UPDATE_SLICE] = {ANY, first_decides, .indices = INTEGERS},
};

static const Complaint complaints[] = {
    {OP_NEG, REFUSAL_UNSUPPORTED, BOOL,
     "The numpy boolean negative, the `-` operator, is not supported"},
    {OP_SUB, REFUSAL_UNSUPPORTED, BOOL,
     "numpy boolean subtract, the `-` operator, is not supported"},
    {OP_MASKED_FILL, REFUSAL_MISMATCH, ANY, "Cannot cast according to the rule 'safe'"},
    {OP_IN_PLACE, REFUSAL_IN_PLACE, ANY, "Cannot cast according to the rule 'same_kind'"},
    {OP_GATHER, REFUSAL_INDEX, ANY, "`indices` must be an integer array"},
    {OP_INDEX_PUT, REFUSAL_INDEX, ANY,
     "arrays used as indices must be of integer (or boolean) type"},
    {0},
};
// clang-format on

const Framework numpy_framework = {
    .name = "NumPy",
    .id = FRAMEWORK_NUMPY,
    .enumerator = "DT_NUMPY",
    .dtypes = DTYPES,
    .default_int = DT_I64,
    .default_float = DT_F64,
    .position = DT_I64,
    .promote = result_type,
    .rules = rules,
    .defaults = defaults,
    .complaints = complaints,
};
