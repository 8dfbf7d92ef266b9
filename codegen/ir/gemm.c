#include "codegen/ir/gemm.h"

#include "codegen/ir/index.h"

enum { LARGEST_WEIGHT_SIDE = 1 << 28 }; /* so that an index along it fits an int */

bool matrix_has_whole_vectors(const Strided *x, int axis) {
    int width = VECTOR_BYTES / dtype_bytes(x->value->dtype);
    const Size *length = x->shape.sizes[axis];
    return size_is(x->shape.sizes[0], 1) && size_is(x->shape.sizes[1], 1) &&
           size_is(x->strides[axis], 1) && size_is_constant(length) && length->constant &&
           length->constant <= LARGEST_WEIGHT_SIDE && is_multiple(length, width) &&
           is_multiple(x->offset, width) && is_multiple(x->strides[ROWS + COLUMNS - axis], width);
}

bool weight_suits_decoding(Target target, const Strided *weight) {
    const Size *columns = weight->shape.sizes[COLUMNS];
    return target_has(target, FEATURE_DECODING) && weight->value->dtype != DT_F64 &&
           size_is_constant(columns) && columns->constant &&
           columns->constant <= LARGEST_WEIGHT_SIDE && matrix_has_whole_vectors(weight, ROWS);
}
