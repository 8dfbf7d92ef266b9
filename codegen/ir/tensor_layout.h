/* How a caller's tensors lie in memory, where that is not dense and row-major.
 *
 * A layout holds for any sizes. It gives the order of the axes, and says how each stride follows
 * from the dense one, which is the next inner axis's stride times its size. For x[:, :, :k] with
 * its first two axes exchanged, whose shape is [a, b, k]:
 *
 *     axis 2   STRIDE_DENSE    1
 *     axis 0   STRIDE_PADDED   k + symbol
 *     axis 1   STRIDE_DENSE    (k + symbol) * a
 *
 * Writing padding as a sum lets the code generator prove that rows do not overlap, as BLAS needs.
 */
#ifndef CODEGEN_IR_TENSOR_LAYOUT_H
#define CODEGEN_IR_TENSOR_LAYOUT_H

#include "base/map.h"
#include "graph/graph.h"

typedef enum {
    STRIDE_DENSE,
    STRIDE_ZERO,   /* the axis is broadcast, and takes no room */
    STRIDE_PADDED, /* the dense stride, plus a symbol */
    STRIDE_ANY,    /* a symbol */
} StrideKind;

typedef struct {
    int order[MAX_RANK]; /* the axes, from the outermost in */
    StrideKind kinds[MAX_RANK];
    const Symbol *symbols[MAX_RANK]; /* never negative; NULL where the kind has none */
} TensorLayout;

/* From names to a TensorLayout. A tensor that has none is dense and row-major. A parameter that has
 * one may change from run to run. That of an output or a state has only dense strides. */
typedef struct {
    Map inputs, params, states, outputs;
} Layouts;

#endif
