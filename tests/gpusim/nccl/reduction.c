#include "nccl/reduction.h"

#include "core/float_format.h"

#include <math.h>

static const struct element_type types[ncclNumTypes] = {
    [ncclInt8] = {"ncclInt8", 1, .is_signed = true},
    [ncclUint8] = {"ncclUint8", 1},
    [ncclInt32] = {"ncclInt32", 4, .is_signed = true},
    [ncclUint32] = {"ncclUint32", 4},
    [ncclInt64] = {"ncclInt64", 8, .is_signed = true},
    [ncclUint64] = {"ncclUint64", 8},
    [ncclFloat16] = {"ncclFloat16", 2, &format_f16},
    [ncclBfloat16] = {"ncclBfloat16", 2, &format_bf16},
    [ncclFloat32] = {"ncclFloat32", 4, &format_f32},
    [ncclFloat64] = {"ncclFloat64", 8, &format_f64},
};

const struct element_type *find_type(ncclDataType_t type) {
    return (unsigned)type < ncclNumTypes && types[type].name ? &types[type] : NULL;
}

const char *operator_name(ncclRedOp_t op) {
    return op == ncclSum ? "ncclSum" : op == ncclMax ? "ncclMax" : op == ncclMin ? "ncclMin" : NULL;
}

static uint64_t combine_floats(uint64_t a, uint64_t b, const struct float_format *format,
                               ncclRedOp_t op) {
    double x = float_decode(format, a), y = float_decode(format, b);
    double result = op == ncclSum ? x + y : op == ncclMax ? fmax(x, y) : fmin(x, y);
    return float_encode(format, result, ROUND_NEAREST_EVEN);
}

static uint64_t combine_integers(uint64_t a, uint64_t b, const struct element_type *type,
                                 ncclRedOp_t op) {
    if (op == ncclSum)
        return a + b;
    uint64_t sign = type->is_signed ? UINT64_C(1) << (8 * type->size - 1) : 0;
    return ((a ^ sign) > (b ^ sign)) == (op == ncclMax) ? a : b;
}

void reduce_into(void *total, const void *next, size_t count, const struct element_type *type,
                 ncclRedOp_t op) {
    for (size_t at = 0; at < count * type->size; at += type->size) {
        uint64_t a = 0, b = 0;
        memcpy(&a, (char *)total + at, type->size);
        memcpy(&b, (const char *)next + at, type->size);
        a = type->format ? combine_floats(a, b, type->format, op)
                         : combine_integers(a, b, type, op);
        memcpy((char *)total + at, &a, type->size);
    }
}
