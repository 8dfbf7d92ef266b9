#include "analyzer/rules/dtypes.h"

#include "base/arena.h"

/* As a mask: where it can inline `set >> dtype & 1`, gcc 12 miscompiles promote_by_category. */
bool among(DType dtype, DTypes set) {
    return (unsigned)dtype < DTYPE_COUNT && (set & (DTypes)1 << dtype) != 0;
}

const char *dtypes_describe(DTypes set) {
    static const struct {
        DTypes set;
        const char *name;
    } names[] = {
        {ANY & ~BOOL, "a number"},
        {REAL, "a real number"},
        {INTEGERS | FP8 | FLOATS, "an integer or a float"},
        {EXACT | FLOATS, "bool, an integer, f16, bf16, f32 or f64"},
        {U8 | SIGNED | FLOATS, "u8, a signed integer, f16, bf16, f32 or f64"},
        {I32 | I64 | FLOATS, "i32, i64, f16, bf16, f32 or f64"},
        {INEXACT, "a float or a complex number"},
        {FLOATS | COMPLEX, "f16, bf16, f32, f64 or a complex number"},
        {FP8 | FLOATS, "a float"},
        {FLOATS, "f16, bf16, f32 or f64"},
        {F32 | F64, "f32 or f64"},
        {EXACT, "an integer or bool"},
        {INTEGERS, "an integer"},
        {BOOL | U8 | SIGNED, "bool, u8 or a signed integer"},
        {BOOL | I32 | I64, "i32, i64 or bool"},
        {I32 | I64, "i32 or i64"},
        {I64, "i64"},
        {BOOL, "bool"},
    };
    for (int i = 0; i < COUNT_OF(names); i++)
        if ((names[i].set & set) == names[i].set)
            return names[i].name;
    return NULL;
}

int dtype_category(DType dtype) {
    return among(dtype, COMPLEX) ? 3 : among(dtype, INEXACT) ? 2 : among(dtype, INTEGERS);
}

DTypes holders_of(DType dtype) {
    const DTypeTraits *inner = dtype_traits(dtype);
    DTypes holders = 0;
    for (DType holder = DT_BOOL; holder <= DT_C128; holder++) {
        const DTypeTraits *outer = dtype_traits(holder);
        if (dtype_category(holder) >= dtype_category(dtype) &&
            outer->precision >= inner->precision && outer->lowest <= inner->lowest &&
            outer->highest >= inner->highest)
            holders |= (DTypes)1 << holder;
    }
    return holders;
}

DType narrowest_of(DTypes set) {
    DType best = DT_NO_DTYPE;
    for (DType dtype = DT_BOOL; dtype <= DT_C128; dtype++)
        if (among(dtype, set) && (!best || dtype_bytes(dtype) < dtype_bytes(best)))
            best = dtype;
    return best;
}

DType promote_by_category(DType a, DType b) {
    if (among(a, FP8 | WIDE_UNSIGNED) || among(b, FP8 | WIDE_UNSIGNED))
        return DT_NO_DTYPE;
    if (among(a, INEXACT) != among(b, INEXACT))
        return among(a, INEXACT) ? a : b;
    return narrowest_of(holders_of(a) & holders_of(b) & ~(FP8 | WIDE_UNSIGNED));
}
