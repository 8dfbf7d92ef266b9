/* JAX 0.10, with 64-bit types off (DT_JAX) and on (DT_JAX_X64). */
#include "analyzer/rules/framework.h"

/* ---- Promotion ---------------------------------------------------------- */

/* The promotion lattice has the dtypes, and three more points for what is weakly typed. */
enum { POINT_WEAK_INT = DTYPE_COUNT, POINT_WEAK_FLOAT, POINT_WEAK_COMPLEX, POINT_COUNT };
enum {
    WEAK_INT = 1 << POINT_WEAK_INT,
    WEAK_FLOAT = 1 << POINT_WEAK_FLOAT,
    WEAK_COMPLEX = 1 << POINT_WEAK_COMPLEX,
};

// clang-format off
static const DTypes next_above[POINT_COUNT] = {
    [DT_BOOL]            = WEAK_INT,
    [POINT_WEAK_INT]     = U8 | I8,
    [DT_U8]              = U16 | I16,
    [DT_U16]             = U32 | I32,
    [DT_U32]             = U64 | I64,
    [DT_U64]             = WEAK_FLOAT,
    [DT_I8]              = I16,
    [DT_I16]             = I32,
    [DT_I32]             = I64,
    [DT_I64]             = WEAK_FLOAT,
    [POINT_WEAK_FLOAT]   = FP8 | HALVES | WEAK_COMPLEX,
    [DT_F16]             = F32,
    [DT_BF16]            = F32,
    [DT_F32]             = F64 | C64,
    [DT_F64]             = C128,
    [POINT_WEAK_COMPLEX] = C64,
    [DT_C64]             = C128,
};
// clang-format on

static DTypes upper_bounds(int point) {
    DTypes bounds = (DTypes)1 << point;
    for (DTypes rest = next_above[point]; rest; rest &= rest - 1)
        bounds |= upper_bounds(__builtin_ctz(rest));
    return bounds;
}

static int point_of(OperandType type) {
    return type.weak ? POINT_WEAK_INT + dtype_category(type.dtype) - 1 : (int)type.dtype;
}

static OperandType type_at(int point) {
    switch (point) {
    case POINT_WEAK_INT: return (OperandType){FORM_TENSOR, DT_I64, .weak = true};
    case POINT_WEAK_FLOAT: return (OperandType){FORM_TENSOR, DT_F64, .weak = true};
    case POINT_WEAK_COMPLEX: return (OperandType){FORM_TENSOR, DT_C128, .weak = true};
    default: return (OperandType){FORM_TENSOR, (DType)point};
    }
}

static OperandType least_upper_bound(int a, int b) {
    if (a == b)
        return type_at(a);
    DTypes shared = upper_bounds(a) & upper_bounds(b);
    for (int point = 0; point < POINT_COUNT; point++)
        if ((shared >> point & 1) && upper_bounds(point) == shared)
            return type_at(point);
    return (OperandType){0};
}

/* Two weak types meet as their dtypes would, and stay weak. */
static OperandType join(const Trial *trial, OperandType a, OperandType b) {
    (void)trial;
    if (!a.weak || !b.weak)
        return least_upper_bound(point_of(a), point_of(b));
    return (OperandType){FORM_TENSOR, least_upper_bound(a.dtype, b.dtype).dtype, .weak = true};
}

/* jnp.result_type. Rank plays no part. */
static bool result_type(Trial *trial) {
    return fold(trial, join);
}

static DType to_32_bits(DType dtype) {
    switch (dtype) {
    case DT_U64: return DT_U32;
    case DT_I64: return DT_I32;
    case DT_F64: return DT_F32;
    case DT_C128: return DT_C64;
    default: return dtype;
    }
}

static DType to_inexact(DType dtype) {
    return among(dtype, I64 | U64) ? DT_F64 : among(dtype, EXACT) ? DT_F32 : dtype;
}

static DType to_numeric(DType dtype) {
    return dtype == DT_BOOL ? DT_I32 : dtype;
}

static DType to_widest_integer(DType dtype) {
    return among(dtype, UNSIGNED) ? DT_U64 : among(dtype, EXACT) ? DT_I64 : dtype;
}

static DType bool_to_default_int(DType dtype) {
    return dtype == DT_BOOL ? DT_I64 : dtype;
}

/* ---- What is peculiar to some ops --------------------------------------- */

/* relu is maximum(x, 0), and softplus is logaddexp(x, 0). */
static bool with_zero(Trial *trial) {
    return conclude(trial, combine(trial, OP_MAXIMUM, part(trial, 0), literal_part(DT_I64)));
}

/* An integer exponent is not promoted if it is a literal, or if the base is inexact. Any other
 * power of integers is worked out in a loop, which drops a weak type. */
static bool power_dtypes(Trial *trial) {
    OperandType base = operand(trial, 0);
    OperandType exponent = operand(trial, 1);
    if (exponent.form == FORM_LITERAL && among(exponent.dtype, EXACT))
        return first_decides(trial);
    if (among(base.dtype, INEXACT) && among(exponent.dtype, INTEGERS)) {
        first_decides(trial);
        trial->common.weak = base.weak && exponent.weak;
        return true;
    }
    if (!result_type(trial))
        return false;
    if (among(trial->common.dtype, EXACT))
        trial->common.weak = false;
    return true;
}

/* A view in the same dtype is the array itself. */
static bool weak_if_unchanged(Trial *trial) {
    trial->verdict.weak = trial->common.weak && trial->verdict.result == trial->common.dtype;
    return true;
}

/* lax.top_k does so even with 64-bit types on. */
static bool positions_in_i32(Trial *trial) {
    trial->verdict.computed = trial->verdict.result = DT_I32;
    return true;
}

/* With `preferred_element_type` the sides need no promotion path, so fp8 may meet any float. */
static bool matmul_dtypes(Trial *trial) {
    if (!trial->question->requested)
        return result_type(trial);
    OperandType a = operand(trial, 0);
    OperandType b = operand(trial, 1);
    DType common = join(trial, a, b).dtype;
    trial->common.dtype = common ? common : narrowest_of(holders_of(a.dtype) & holders_of(b.dtype));
    return true;
}

static int bits_of(DType dtype) {
    return dtype == DT_BOOL ? 1 : 8 * dtype_bytes(dtype_real_part(dtype));
}

/* Unless the higher side is a float, the result may not be narrower than it. */
static bool matmul_result(Trial *trial) {
    DType sides[2] = {own_dtype(trial, operand(trial, 0)), own_dtype(trial, operand(trial, 1))};
    for (int i = 0; i < 2; i++) {
        bool highest = dtype_category(sides[i]) >= dtype_category(sides[1 - i]);
        if (highest && !dtype_is_float(sides[i]) &&
            bits_of(sides[i]) > bits_of(trial->verdict.result)) {
            refuse(trial, REFUSAL_UNSUPPORTED, i, -1);
            trial->verdict.framework_says =
                "`preferred_element_type` must not be narrower than the original type";
            return false;
        }
    }
    return true;
}

static bool conv_then_add(Trial *trial) {
    if (!one_dtype_below(trial, 2))
        return false;
    return conclude(trial, combine(trial, OP_ADD, (Part){trial->common, 0}, part(trial, 2)));
}

/* The mask is added to scores of at least f32, which fp8 has no promotion path to. */
static bool attention_mask(Trial *trial) {
    return refuse_unless_among(trial, 3, ANY & ~FP8, REFUSAL_INDEX);
}

/* x.at[index].set() casts what it writes, but only if the two have a promotion path. */
static bool scatter_dtypes(Trial *trial) {
    OperandType destination = {FORM_TENSOR, own_dtype(trial, operand(trial, 0))};
    if (!join(trial, destination, operand(trial, 2)).dtype)
        return refuse(trial, REFUSAL_NO_PROMOTION, 0, 2);
    return first_decides(trial);
}

/* .add() adds in the promoted dtype, which must not be bool. */
static bool scatter_add_dtypes(Trial *trial) {
    return result_type(trial) && refuse_unless_kernel(trial, ANY & ~BOOL) && scatter_dtypes(trial);
}

/* psum, pmean, pmax and pmin */
static bool reduce_ranks(Trial *trial) {
    dt_reduction reduction = trial->question->reduction;
    first_decides(trial);
    if (reduction == DT_MAX || reduction == DT_MIN)
        return refuse_unless_kernel(trial, REAL);
    trial->common.dtype = (reduction == DT_MEAN ? to_inexact : to_numeric)(trial->common.dtype);
    return true;
}

/* Dropout and many activations scale their input by a float literal. */
static bool times_literal(Trial *trial) {
    return conclude(trial, combine(trial, OP_MUL, part(trial, 0), literal_part(DT_F64)));
}

static bool bincount_result(Trial *trial) {
    return counts_or_weights(trial) &&
           refuse_unless_among(trial, 1, ANY & ~BOOL, REFUSAL_UNSUPPORTED);
}

/* ---- The ops ------------------------------------------------------------ */

// clang-format off
static const Rule defaults[SIGNATURE_COUNT] = {
    [SIGNATURE_NONE]      = {ANY},
    [SIGNATURE_SAME]      = {ANY},
    [SIGNATURE_FLOATING]  = {INEXACT, .lift = to_inexact},
    [SIGNATURE_BITWISE]   = {EXACT},
    [SIGNATURE_PREDICATE] = {ANY},
    [SIGNATURE_CHOICE]    = {ANY, .indices = ANY},
};

static const Rule rules[OP_COUNT] = {
    [OP_ARANGE]       = {ANY & ~BOOL},
    [OP_RANDN]        = {INEXACT},
    [OP_RAND]         = {FP8 | FLOATS},
    [OP_DROPOUT]      = {INEXACT, times_literal},

    [OP_CAST]         = {ANY, .strong = true},
    [OP_BITCAST]      = {ANY, .then = weak_if_unchanged},
    [OP_NEG]          = {ANY & ~BOOL},
    [OP_FLOOR]        = {REAL},
    [OP_ROUND]        = {ANY & ~BOOL},
    [OP_SIGN]         = {ANY & ~BOOL},
    [OP_RELU]         = {ANY, with_zero},
    [OP_LOG2]         = {INEXACT, .lift = to_inexact, .strong = true},
    [OP_RSQRT]        = {INEXACT},
    [OP_ERF]          = {FP8 | FLOATS, .lift = to_inexact},
    [OP_ERFC]         = {FLOATS, .lift = to_inexact},
    [OP_SIGMOID]      = {INEXACT},
    [OP_SILU]         = {INEXACT},
    [OP_GELU]         = {FLOATS, .lift = to_inexact, .strong = true},
    [OP_GELU_TANH]    = {INEXACT, .lift = to_inexact, .strong = true},
    [OP_SOFTPLUS]     = {INEXACT, with_zero, .lift = to_inexact},
    [OP_ELU]          = {INEXACT, times_literal},
    [OP_LOG_SIGMOID]  = {INEXACT, with_zero, .lift = to_inexact, .never = BOOL},
    [OP_SUB]          = {ANY & ~BOOL},
    [OP_FLOOR_DIV]    = {REAL, .lift = to_numeric},
    [OP_MOD]          = {REAL, .lift = to_numeric},
    [OP_SHIFT_LEFT]   = {INTEGERS, .lift = to_numeric},
    [OP_POW]          = {ANY, power_dtypes, .lift = to_numeric},
    [OP_SELECT]       = {ANY, one_dtype, .indices = EXACT},
    [OP_LERP]         = {INEXACT, .lift = to_inexact, .strong = true},
    [OP_CLAMP]        = {REAL},
    [OP_MASKED_FILL]  = {ANY, .indices = ANY},
    [OP_IN_PLACE]     = {ANY, last_decides},

    [OP_SUM]          = {ANY, .lift = to_widest_integer, .strong = true},
    [OP_MEAN]         = {INEXACT, .lift = to_inexact, .strong = true},
    [OP_MAX]          = {ANY, .strong = true},
    [OP_MIN]          = {ANY, .strong = true},
    [OP_NORM]         = {INEXACT, .lift = to_inexact, .strong = true},
    [OP_ARGMAX]       = {REAL, .strong = true},
    [OP_CUMSUM]       = {ANY, .lift = bool_to_default_int, .strong = true},
    [OP_TOPK]         = {REAL},
    [OP_TOPK_INDICES] = {REAL, .then = positions_in_i32},
    [OP_SORT]         = {ANY},
    [OP_SORT_INDICES] = {ANY, .strong = true},
    [OP_HISTC]        = {INEXACT, .lift = to_inexact, .strong = true},
    [OP_BINCOUNT]     = {EXACT, .strong = true, .then = bincount_result},
    [OP_SOFTMAX]      = {INEXACT, .lift = to_inexact, .never = BOOL, .strong = true},
    [OP_LAYER_NORM]   = {INEXACT, .lift = to_inexact, .strong = true},
    [OP_BATCH_NORM]   = {INEXACT, .lift = to_inexact, .strong = true},

    [OP_LINEAR]       = {ANY, matmul_then_add},
    [OP_MATMUL]       = {ANY, matmul_dtypes, .then = matmul_result},
    [OP_CONV]         = {ANY, conv_then_add},
    [OP_ATTENTION]    = {ANY & ~(FP8 | I64 | U64), one_dtype, .strong = true,
                         .then = attention_mask},
    [OP_POOL]         = {ANY, reduce_windows},
    [OP_INTERPOLATE]  = {ANY, nearest_or_mean},
    [OP_CROSS_ENTROPY] = {INEXACT, .lift = to_inexact, .indices = INTEGERS, .strong = true},
    [OP_MSE_LOSS]     = {INEXACT, .lift = to_inexact, .strong = true},
    [OP_BINARY_CROSS_ENTROPY] = {INEXACT, .lift = to_inexact, .strong = true},

    [OP_EMBEDDING]    = {ANY, .indices = EXACT},
    [OP_INDEX_SELECT] = {ANY, .indices = EXACT},
    [OP_GATHER]       = {ANY, .indices = INTEGERS},
    [OP_SCATTER]      = {ANY, scatter_dtypes, .indices = INTEGERS},
    [OP_SCATTER_ADD]  = {ANY, scatter_add_dtypes, .indices = INTEGERS},
    [OP_INDEX_ADD]    = {ANY, scatter_add_dtypes, .indices = EXACT},
    [OP_INDEX_PUT]    = {ANY, scatter_dtypes, .indices = EXACT},
    [OP_UPDATE_SLICE] = {ANY, one_dtype, .indices = INTEGERS, .strong = true},

    [OP_ALL_REDUCE]     = {ANY, reduce_ranks},
    [OP_REDUCE_SCATTER] = {ANY, reduce_ranks, .never = BOOL},
    [OP_ALL_TO_ALL]     = {ANY, .strong = true},
};

static const Complaint complaints[] = {
    {OP_SELECT, REFUSAL_MISMATCH, ANY, "lax.select requires arguments to have the same dtypes"},
    {OP_CONV, REFUSAL_MISMATCH, ANY,
     "lax.conv_general_dilated requires arguments to have the same dtypes"},
    {OP_ATTENTION, REFUSAL_MISMATCH, ANY, "query and value dtype should be that of the key"},
    {OP_UPDATE_SLICE, REFUSAL_MISMATCH, ANY,
     "lax.dynamic_update_slice requires arguments to have the same dtypes"},
    {EVERY_OP, REFUSAL_NO_PROMOTION, ANY,
     "Input dtypes have no available implicit dtype promotion path"},
    {OP_SELECT, REFUSAL_INDEX, ANY, "select `which` must be boolean or integer type"},
    {OP_EMBEDDING, REFUSAL_INDEX, ANY, "indices must have an integer type"},
    {OP_INDEX_SELECT, REFUSAL_INDEX, ANY, "indices must have an integer type"},
    {OP_GATHER, REFUSAL_INDEX, ANY, "take_along_axis indices must be of integer type"},
    {OP_INDEX_PUT, REFUSAL_INDEX, ANY, "Indexer must have integer or boolean type"},
    {OP_UPDATE_SLICE, REFUSAL_INDEX, ANY,
     "index arguments to dynamic_update_slice must be integers"},
    {0},
};
// clang-format on

const Framework jax_framework = {
    .name = "JAX",
    .id = FRAMEWORK_JAX,
    .enumerator = "DT_JAX",
    .dtypes = ANY,
    .narrow = to_32_bits,
    .default_int = DT_I32,
    .default_float = DT_F32,
    .position = DT_I32,
    .weak_types = true,
    .promote = result_type,
    .rules = rules,
    .defaults = defaults,
    .complaints = complaints,
};

const Framework jax_x64_framework = {
    .name = "JAX",
    .id = FRAMEWORK_JAX,
    .enumerator = "DT_JAX_X64",
    .dtypes = ANY,
    .default_int = DT_I64,
    .default_float = DT_F64,
    .position = DT_I64,
    .weak_types = true,
    .promote = result_type,
    .rules = rules,
    .defaults = defaults,
    .complaints = complaints,
};
