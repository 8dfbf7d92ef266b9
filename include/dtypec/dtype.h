/* Element types, shared by the model language and the runtime. */
#ifndef DTYPEC_DTYPE_H
#define DTYPEC_DTYPE_H

/* The enumeration only ever grows at the end. DT_F8E4M3 is the `e4m3fn` variant. */
// clang-format off
typedef enum {
    DT_NO_DTYPE,
    DT_BOOL,
    DT_U8, DT_U16, DT_U32, DT_U64,
    DT_I8, DT_I16, DT_I32, DT_I64,
    DT_F8E4M3, DT_F8E5M2, DT_F16, DT_BF16, DT_F32, DT_F64,
    DT_C64, DT_C128,
} dt_dtype;
// clang-format on

#endif
