/* Work that a library or a hand-written kernel does, between the generated kernels.
 *
 * A call reads its operands where they lie, through strides. So `linear(transpose(x), w)` is one
 * call on the memory of x and w, and only a view that strides cannot express is copied first. The
 * target's features say which calls there are; lowering spells out the others in primitives. */
#ifndef CODEGEN_IR_CALL_H
#define CODEGEN_IR_CALL_H

#include "codegen/ir/value.h"

enum { MAX_CALL_OPERANDS = 8, MAX_CALL_SIZES = 16, MAX_WINDOW_AXES = 3, MAX_PLANAR_PATCH = 256 };

/* Each with its operands. The result is never empty: such a call is passed over. */
typedef enum {
    /* a[outer, inner, m, k] b[outer, inner, k, n] + bias[n]?, to a dense [outer, inner, m, n].
     * A matrix has stride 1 along one axis, and a batch axis may have stride 0. The two have one
     * dtype, except that on the CPU a 16-bit b may meet an f32 a. The result has the dtype of the
     * sums; with FEATURE_GEMM_EPILOGUE it may have a's instead, and a bias of its own dtype. */
    CALL_GEMM,

    /* x[images, channels, places...] by weight[filters, channels / groups, window...], and
     * bias[filters]? in the result's dtype. The x and the result are dense with their channels
     * last. On CUDA so is the weight, and all have one dtype. On the CPU the weight is dense as it
     * stands, it and x are both f32 or both bf16, and the result is f32. There a call may
     * instead be `in_planes`: all are f32 and dense as they stand, with one or two axes of places,
     * and a filter has at most MAX_PLANAR_PATCH weights. */
    CALL_CONVOLUTION,

    /* The files that lower these say what they take. */
    CALL_ATTENTION,
    CALL_TOP_K,
    CALL_SCAN,
    CALL_SCATTER,
    CALL_KINDS
} CallKind;

/* Where a tensor lies in the memory of a stored value. Everything counts elements. */
typedef struct {
    Value *value; /* NULL for an operand that is absent */
    Shape shape;
    const Size *offset, *strides[MAX_RANK];
} Strided;

typedef struct Call {
    CallKind kind;
    Strided operands[MAX_CALL_OPERANDS], result;
    Strided second; /* another result, which is made only if something reads it */
    bool in_place; /* the result is written over operand 0, which is dense and nothing else reads */

    struct {
        int64_t stride[MAX_WINDOW_AXES], padding[MAX_WINDOW_AXES], dilation[MAX_WINDOW_AXES];
        int groups;
        bool in_planes;
    } window;

    /* For the other kinds: their own attributes, and any sizes beyond their operands'. */
    const void *attributes;
    const Size *sizes[MAX_CALL_SIZES];
    int size_count;

    /* On the CPU, a generated function for the call to use, as a KernelVariant has it; or NULL. */
    const char *text;
    const struct GeneratedFunction *function; /* set by the plan */

    Value *alternative; /* what makes the result instead, where its `when` holds; or NULL */
    struct FusionGroup
        *epilogue; /* the next kernel, if that reads each element only in its own place */
    int index;     /* among the plan's calls */
} Call;

const char *call_name(CallKind kind);

/* Follows `x` down through views to a value that can have memory. False if they do not come to
 * strides that are never negative. */
bool find_strides(IrProgram *program, Value *x, Strided *found);

/* `x` where it lies, if that is with stride 1 along `axis`, or anywhere if `axis` is -1. Else a
 * dense copy, with that axis last. */
Strided strided_operand(IrProgram *program, Value *x, int axis);

/* `x`, dense with its axes in this order, which is NULL for their own. Copied only if need be. */
Strided dense_operand(IrProgram *program, Value *x, const int *order);

/* Adds the call. Its result has this shape, and lies in memory with its axes in `order`, or NULL.
 * `draft->result` is filled in here. */
Value *value_call(IrProgram *program, const Call *draft, DType dtype, const Shape *shape,
                  const int *order);

/* Gives a call whose result lies in its own order a second one, with the same shape. */
Value *value_second_result(IrProgram *program, Value *result, DType dtype);

/* That value, or NULL if the call does not make one. */
Value *call_second_result(const Call *call);

#endif
