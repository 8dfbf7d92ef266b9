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

static OperandType least_upper_bound(const Trial *trial, OperandType a, OperandType b) {
    (void)trial;
    if (point_of(a) == point_of(b))
        return type_at(point_of(a));
    DTypes shared = upper_bounds(point_of(a)) & upper_bounds(point_of(b));
    for (int point = 0; point < POINT_COUNT; point++)
        if ((shared >> point & 1) && upper_bounds(point) == shared)
            return type_at(point);
    return (OperandType){0};
}

/* jnp.result_type. Rank plays no part. */
static bool result_type(Trial *trial) {
    return fold(trial, least_upper_bound);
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
    [OP_NEG]          = {ANY & ~BOOL},
    [OP_SUB]          = {ANY & ~BOOL},
    [OP_FLOOR_DIV]    = {REAL, .lift = to_numeric},
    [OP_MOD]          = {REAL, .lift = to_numeric},
    [OP_POW]          = {ANY, .lift = to_numeric},
    [OP_SELECT]       = {ANY, one_dtype, .indices = BOOL},
    [OP_CAST]         = {ANY, .strong = true},
    [OP_BITCAST]      = {ANY, .strong = true},
    [OP_MASKED_FILL]  = {ANY, .indices = ANY},

    [OP_SUM]          = {ANY, .lift = to_widest_integer, .strong = true},
    [OP_MEAN]         = {ANY, .lift = to_inexact, .strong = true},
    [OP_NORM]         = {ANY, .lift = to_inexact, .strong = true},
    [OP_ARGMAX]       = {REAL, .strong = true},
    [OP_TOPK_INDICES] = {REAL, .strong = true},
    [OP_SOFTMAX]      = {REAL, .lift = to_inexact},
    [OP_LOG_SOFTMAX]  = {REAL, .lift = to_inexact},
    [OP_LAYER_NORM]   = {REAL, .lift = to_inexact},
    [OP_RMS_NORM]     = {REAL, .lift = to_inexact},
    [OP_GROUP_NORM]   = {REAL, .lift = to_inexact},
    [OP_BATCH_NORM]   = {REAL, .lift = to_inexact},

    [OP_CONV]         = {ANY, one_dtype},
    [OP_ATTENTION]    = {FLOATS, one_dtype},
    [OP_CROSS_ENTROPY] = {REAL, .lift = to_inexact, .indices = INTEGERS},
    [OP_MSE_LOSS]     = {REAL, .lift = to_inexact},
    [OP_BINARY_CROSS_ENTROPY] = {REAL, .lift = to_inexact},

    [OP_EMBEDDING]    = {ANY, .indices = INTEGERS},
    [OP_INDEX_SELECT] = {ANY, .indices = INTEGERS},
    [OP_GATHER]       = {ANY, .indices = INTEGERS},
    [OP_SCATTER]      = {ANY, first_decides, .indices = INTEGERS},
    [OP_SCATTER_ADD]  = {ANY, first_decides, .indices = INTEGERS},
    [OP_INDEX_ADD]    = {ANY, first_decides, .indices = INTEGERS},
    [OP_INDEX_PUT]    = {ANY, first_decides, .indices = EXACT},
    [OP_UPDATE_SLICE] = {ANY, one_dtype, .indices = INTEGERS},
};

static const Complaint complaints[] = {
    {OP_UPDATE_SLICE, REFUSAL_MISMATCH, "lax.dynamic_update_slice requires arguments to have the same dtypes"},
    {0},
};
// clang-format on

const Framework jax_framework = {
    .name = "JAX",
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
