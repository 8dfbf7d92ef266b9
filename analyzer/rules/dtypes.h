/* Sets of dtypes, written as `FLOATS | I32 | I64`. */
#ifndef ANALYZER_RULES_DTYPES_H
#define ANALYZER_RULES_DTYPES_H

#include "graph/dtype.h"

typedef uint32_t DTypes;

enum {
    BOOL = 1 << DT_BOOL,
    U8 = 1 << DT_U8,
    U16 = 1 << DT_U16,
    U32 = 1 << DT_U32,
    U64 = 1 << DT_U64,
    I8 = 1 << DT_I8,
    I16 = 1 << DT_I16,
    I32 = 1 << DT_I32,
    I64 = 1 << DT_I64,
    F8E4M3 = 1 << DT_F8E4M3,
    F8E5M2 = 1 << DT_F8E5M2,
    F16 = 1 << DT_F16,
    BF16 = 1 << DT_BF16,
    F32 = 1 << DT_F32,
    F64 = 1 << DT_F64,
    C64 = 1 << DT_C64,
    C128 = 1 << DT_C128,

    SIGNED = I8 | I16 | I32 | I64,
    WIDE_UNSIGNED = U16 | U32 | U64,
    UNSIGNED = U8 | WIDE_UNSIGNED,
    INTEGERS = SIGNED | UNSIGNED,
    FP8 = F8E4M3 | F8E5M2,
    HALVES = F16 | BF16,
    FLOATS = HALVES | F32 | F64, /* without fp8, which few kernels take */
    COMPLEX = C64 | C128,
    EXACT = BOOL | INTEGERS,
    INEXACT = FP8 | FLOATS | COMPLEX,
    REAL = EXACT | FP8 | FLOATS,
    ANY = EXACT | INEXACT,
};

bool among(DType dtype, DTypes set);

/* "i32 or i64", "a float": the largest part of `set` that has a short name, or NULL. */
const char *dtypes_describe(DTypes set);

/* 0 for bool, 1 for integers, 2 for floats and 3 for complex numbers. */
int dtype_category(DType dtype);

/* The dtypes that have every value of `dtype`. */
DTypes holders_of(DType dtype);

/* The one with the fewest bytes, an integer before a float; DT_NO_DTYPE if there is none. */
DType narrowest_of(DTypes set);

/* The promotion table of PyTorch, and of Paddle after it: an integer yields to any float or
 * complex dtype, and otherwise the result holds both. It has no fp8, u16, u32 or u64. */
DType promote_by_category(DType a, DType b);

#endif
