#include "graph/dtype.h"

#include <float.h>
#include <string.h>
#include <strings.h>

#include "base/arena.h"

static const DTypeTraits traits[DTYPE_COUNT] = {
    [DT_NO_DTYPE] = {"?", "DT_NO_DTYPE", NULL, KIND_NONE},
    [DT_BOOL] = {"bool", "DT_BOOL", "BOOL", KIND_BOOL, 1, 1, 0, 0, 1},
    [DT_U8] = {"u8", "DT_U8", "U8", KIND_UNSIGNED, 1, 8, 0, 0, UINT8_MAX},
    [DT_U16] = {"u16", "DT_U16", "U16", KIND_UNSIGNED, 2, 16, 0, 0, UINT16_MAX},
    [DT_U32] = {"u32", "DT_U32", "U32", KIND_UNSIGNED, 4, 32, 0, 0, UINT32_MAX},
    [DT_U64] = {"u64", "DT_U64", "U64", KIND_UNSIGNED, 8, 64, 0, 0, (double)UINT64_MAX},
    [DT_I8] = {"i8", "DT_I8", "I8", KIND_SIGNED, 1, 7, 0, INT8_MIN, INT8_MAX},
    [DT_I16] = {"i16", "DT_I16", "I16", KIND_SIGNED, 2, 15, 0, INT16_MIN, INT16_MAX},
    [DT_I32] = {"i32", "DT_I32", "I32", KIND_SIGNED, 4, 31, 0, INT32_MIN, INT32_MAX},
    [DT_I64] = {"i64", "DT_I64", "I64", KIND_SIGNED, 8, 63, 0, -0x1p63, (double)INT64_MAX},
    [DT_F8E4M3] = {"f8e4m3", "DT_F8E4M3", "F8_E4M3", KIND_FLOAT, 1, 4, -6, -448, 448},
    [DT_F8E5M2] = {"f8e5m2", "DT_F8E5M2", "F8_E5M2", KIND_FLOAT, 1, 3, -14, -57344, 57344},
    [DT_F16] = {"f16", "DT_F16", "F16", KIND_FLOAT, 2, 11, -14, -65504, 65504},
    [DT_BF16] = {"bf16", "DT_BF16", "BF16", KIND_FLOAT, 2, 8, -126, -0x1.fep127, 0x1.fep127},
    [DT_F32] = {"f32", "DT_F32", "F32", KIND_FLOAT, 4, 24, -126, -FLT_MAX, FLT_MAX},
    [DT_F64] = {"f64", "DT_F64", "F64", KIND_FLOAT, 8, 53, -1022, -DBL_MAX, DBL_MAX},
    [DT_C64] = {"c64", "DT_C64", "C64", KIND_COMPLEX, 8, 24, -126, -FLT_MAX, FLT_MAX},
    [DT_C128] = {"c128", "DT_C128", NULL, KIND_COMPLEX, 16, 53, -1022, -DBL_MAX, DBL_MAX},
};

/* The frameworks' names. `int` and `float` mean what they do in PyTorch and in C. */
static const struct {
    const char *name;
    DType dtype;
} aliases[] = {
    {"bool_", DT_BOOL},
    {"uint8", DT_U8},
    {"uint16", DT_U16},
    {"uint32", DT_U32},
    {"uint64", DT_U64},
    {"int8", DT_I8},
    {"int16", DT_I16},
    {"short", DT_I16},
    {"int32", DT_I32},
    {"int", DT_I32},
    {"int64", DT_I64},
    {"long", DT_I64},
    {"float8_e4m3fn", DT_F8E4M3},
    {"fp8_e4m3", DT_F8E4M3},
    {"e4m3", DT_F8E4M3},
    {"float8_e5m2", DT_F8E5M2},
    {"fp8_e5m2", DT_F8E5M2},
    {"e5m2", DT_F8E5M2},
    {"float16", DT_F16},
    {"fp16", DT_F16},
    {"half", DT_F16},
    {"bfloat16", DT_BF16},
    {"float32", DT_F32},
    {"fp32", DT_F32},
    {"float", DT_F32},
    {"single", DT_F32},
    {"float64", DT_F64},
    {"fp64", DT_F64},
    {"double", DT_F64},
    {"complex64", DT_C64},
    {"cfloat", DT_C64},
    {"complex128", DT_C128},
    {"cdouble", DT_C128},
};

const DTypeTraits *dtype_traits(DType dtype) {
    return &traits[(unsigned)dtype < DTYPE_COUNT ? dtype : DT_NO_DTYPE];
}

const char *dtype_name(DType dtype) {
    return dtype_traits(dtype)->name;
}

int dtype_bytes(DType dtype) {
    return dtype_traits(dtype)->bytes;
}

bool dtype_is_integer(DType dtype) {
    Kind kind = dtype_traits(dtype)->kind;
    return kind == KIND_UNSIGNED || kind == KIND_SIGNED;
}

bool dtype_is_float(DType dtype) {
    return dtype_traits(dtype)->kind == KIND_FLOAT;
}

bool dtype_is_complex(DType dtype) {
    return dtype_traits(dtype)->kind == KIND_COMPLEX;
}

DType dtype_real_part(DType dtype) {
    return dtype == DT_C64 ? DT_F32 : dtype == DT_C128 ? DT_F64 : dtype;
}

static const char *skip_namespace(const char *name) {
    static const char *const prefixes[] = {"dt_",  "torch.",     "np.",    "numpy.",
                                           "jnp.", "jax.numpy.", "paddle."};
    for (int i = 0; i < COUNT_OF(prefixes); i++)
        if (!strncasecmp(name, prefixes[i], strlen(prefixes[i])))
            return name + strlen(prefixes[i]);
    return name;
}

DType dtype_parse(const char *name) {
    name = skip_namespace(name);
    for (int i = DT_BOOL; i < DTYPE_COUNT; i++)
        if (!strcasecmp(name, traits[i].name) ||
            (traits[i].safetensors && !strcasecmp(name, traits[i].safetensors)))
            return (DType)i;
    for (int i = 0; i < COUNT_OF(aliases); i++)
        if (!strcasecmp(name, aliases[i].name))
            return aliases[i].dtype;
    return DT_NO_DTYPE;
}
