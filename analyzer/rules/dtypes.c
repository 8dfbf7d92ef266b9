#include "analyzer/rules/dtypes.h"

#include "base/arena.h"

bool among(DType dtype, DTypes set) {
    return (unsigned)dtype < DTYPE_COUNT && (set >> dtype & 1);
}

const char *dtypes_describe(DTypes set) {
    static const struct {
        DTypes set;
        const char *name;
    } names[] = {
        {BOOL, "bool"},
        {BOOL | U8, "bool"},
        {I64, "i64"},
        {I64 | U8, "i64"},
        {I32 | I64, "i32 or i64"},
        {BOOL | I32 | I64, "i32, i64 or bool"},
        {BOOL | U8 | I32 | I64, "i32, i64 or bool"},
        {INTEGERS, "an integer"},
        {EXACT, "an integer or bool"},
        {BOOL | U8 | SIGNED, "an integer or bool"},
        {F32 | F64, "f32 or f64"},
        {FLOATS, "f16, bf16, f32 or f64"},
        {FP8 | FLOATS, "a float"},
        {FLOATS | COMPLEX, "f16, bf16, f32, f64 or a complex number"},
        {INEXACT, "a float or a complex number"},
        {REAL, "a real number"},
    };
    for (int i = 0; i < COUNT_OF(names); i++)
        if (names[i].set == set)
            return names[i].name;
    return NULL;
}

int dtype_category(DType dtype) {
    return among(dtype, COMPLEX) ? 3 : among(dtype, INEXACT) ? 2 : among(dtype, INTEGERS);
}

static bool holds(DType wide, DType narrow) {
    const DTypeTraits *outer = dtype_traits(wide);
    const DTypeTraits *inner = dtype_traits(narrow);
    return dtype_category(wide) >= dtype_category(narrow) && outer->precision >= inner->precision &&
           outer->lowest <= inner->lowest && outer->highest >= inner->highest;
}

DType narrowest_holding(DType a, DType b, DTypes set) {
    DType best = DT_NO_DTYPE;
    for (DType dtype = DT_BOOL; dtype <= DT_C128; dtype++) {
        bool fits = among(dtype, set) && holds(dtype, a) && holds(dtype, b);
        if (fits && (!best || dtype_bytes(dtype) < dtype_bytes(best)))
            best = dtype;
    }
    return best;
}
