/* What each dtype is, and its values on the host. */
#ifndef GRAPH_DTYPE_H
#define GRAPH_DTYPE_H

#include <stdbool.h>
#include <stdint.h>

#include <dtypec/dtype.h>

typedef dt_dtype DType;

enum { DTYPE_COUNT = DT_C128 + 1, DTYPE_MAX_BYTES = 16 };

typedef enum { KIND_NONE, KIND_BOOL, KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT, KIND_COMPLEX } Kind;

typedef struct {
    const char *name;        /* "bf16" */
    const char *enumerator;  /* "DT_BF16" */
    const char *safetensors; /* "BF16", or NULL */
    Kind kind;
    int bytes;
    int precision;          /* significant bits, the hidden one included; of a part, if complex */
    int min_exponent;       /* floats: the smallest normal value is 2 to this power */
    double lowest, highest; /* finite */
} DTypeTraits;

/* Any value outside the enumeration gets the traits of DT_NO_DTYPE. */
const DTypeTraits *dtype_traits(DType dtype);

const char *dtype_name(DType dtype);
int dtype_bytes(DType dtype);
bool dtype_is_integer(DType dtype); /* not bool */
bool dtype_is_float(DType dtype);   /* not complex */
bool dtype_is_complex(DType dtype);
DType dtype_real_part(DType dtype); /* f32 for c64, f64 for c128, else the dtype itself */

/* Takes names as people type them, in any case: bf16, bfloat16, torch.bfloat16, DT_BF16, half.
 * DT_NO_DTYPE if it is none of those. */
DType dtype_parse(const char *name);

/* One element, at any alignment. Stores convert as dt_cast does, which is as PyTorch does:
 *   to a float, to nearest even, and by way of f32 if the float is narrower than that;
 *   a real to an integer, toward zero into i64 (u64 for u64), saturating and with NaN as 0;
 *   then, and from an integer, by wrapping;
 *   to bool, whether it differs from 0.
 * A complex element is read as its real part, and stored with no imaginary one. */
void dtype_store_real(DType dtype, void *element, double value);
void dtype_store_integer(DType dtype, void *element, int64_t value);
double dtype_load_real(DType dtype, const void *element);
int64_t dtype_load_integer(DType dtype, const void *element); /* u64 as its bits */

/* One element from one dtype to another, by the same rules. It knows a u64 from an i64, keeps an
 * imaginary part where there is room for one, and copies the bits if the dtypes are the same. */
void dtype_convert(DType to, void *target, DType from, const void *source);

/* A store and then a load. */
double dtype_round(DType dtype, double value);

#endif
