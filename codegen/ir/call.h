/* Calls: work that a library or a hand-written kernel does, between the generated kernels.
 *
 * A call reads its operands through strides. So `linear(transpose(x), w)` is one call on the memory
 * of x and w, and a view is copied first only if strides cannot express it. The target's features
 * say which calls exist. Lowering decomposes the others into primitives.
 *
 * This is unrelated to a dtypec_call, which is a whole run.
 *
 * "Dense" means contiguous, and an image's "places" are its spatial positions. */
#ifndef CODEGEN_IR_CALL_H
#define CODEGEN_IR_CALL_H

#include "codegen/ir/value.h"

enum { MAX_CALL_OPERANDS = 8, MAX_CALL_SIZES = 16, MAX_WINDOW_AXES = 3, MAX_PLANAR_PATCH = 256 };

/* Up to so many pixels of its result, a convolution on the CPU is bound by moving its weight. */
enum { FEW_PIXELS = 256 };

/* The kinds of call, each with its operands. A call whose result is empty is skipped. */
typedef enum {
    /* a[outer, inner, m, k] b[outer, inner, k, n] + bias[n]?, to a dense [outer, inner, m, n].
     * A matrix has stride 1 along one axis, and a batch axis may have stride 0. The two have one
     * dtype, except that on the CPU a 16-bit b may meet an f32 a. The result has the dtype of the
     * sums; with FEATURE_GEMM_EPILOGUE it may have a's instead, and a bias of its own dtype. */
    CALL_GEMM,

    /* x[images, channels, places...] by weight[filters, channels / groups, window...], with an
     * optional bias[filters] in the result's dtype. x and the result are dense and channels-last.
     *
     * - On CUDA the weight is channels-last too, and all have the same dtype.
     * - On the CPU the weight is dense in the order above, x and the weight are both f32 or both
     *   bf16, and the result is f32. Without groups, a 16-bit weight may also meet an f32 x.
     * - A CPU call may be transposed, with weight[channels, filters / groups, window...]. If it has
     *   a stride too, x is f32.
     * - A CPU call may instead be `in_planes`, which is channels-first. Then all are f32, there are
     *   one or two spatial axes, and a filter has at most MAX_PLANAR_PATCH weights. */
    CALL_CONVOLUTION,

    /* On the CPU: the gradient of a convolution's weight, from x and the gradient of its result.
     * Both are dense and channels-last, and both f32 or, without groups, both bf16. `sizes` has the
     * window. The result is f32, and is the weight's elements along one axis. */
    CALL_WEIGHT_GRADIENT,

    /* See attention.h and row_calls.h. */
    CALL_ATTENTION,
    CALL_TOP_K,
    CALL_SCAN,
    CALL_SCATTER,
    CALL_KINDS
} CallKind;

/* A strided view of a stored value. The offset and strides count elements. */
typedef struct {
    Value *value; /* NULL for an operand that is absent */
    Shape shape;
    const Size *offset, *strides[MAX_RANK];
} Strided;

typedef struct Call {
    CallKind kind;
    Strided operands[MAX_CALL_OPERANDS], result;
    Strided second; /* another result, which is made only if something reads it */
    bool in_place;  /* the result overwrites operand 0, which is dense and has no other reader */

    struct {
        int64_t stride[MAX_WINDOW_AXES], padding[MAX_WINDOW_AXES], dilation[MAX_WINDOW_AXES];
        int groups;
        bool in_planes, is_transposed;
    } window;

    /* For the other kinds: their own attributes, and any sizes beyond their operands'. */
    const void *attributes;
    const Size *sizes[MAX_CALL_SIZES];
    int size_count;

    /* On the CPU, the source of a generated function that the call uses; or NULL. */
    const char *text;
    const struct GeneratedFunction *function; /* set by the plan */

    Value *alternative; /* computes the result instead, when its `when` is not 0; or NULL */
    struct FusionGroup *epilogue; /* the next kernel, if it reads the result element by element */
    int index;                    /* among the plan's calls */
} Call;

const char *call_name(CallKind kind);

/* Looks through the views of `x` to a value that can be stored. False if the views cannot be
 * expressed by non-negative strides. */
bool find_strides(IrProgram *program, Value *x, Strided *found);

/* `x` without a copy, if it has stride 1 along `axis` or `axis` is -1. Otherwise a dense copy with
 * that axis last. */
Strided strided_operand(IrProgram *program, Value *x, int axis);

/* `x` as a dense tensor whose axes are in `order`, or in their own order if that is NULL. It is
 * copied only if necessary. */
Strided dense_operand(IrProgram *program, Value *x, const int *order);

/* Adds the call, and fills in its `result`. That has `shape`, and is laid out with its axes in
 * `order`, or in their own order if that is NULL. */
Value *value_call(IrProgram *program, const Call *draft, DType dtype, const Shape *shape,
                  const int *order);

/* Adds a second result with the same shape as the first, whose `order` must have been NULL. */
Value *value_second_result(IrProgram *program, Value *result, DType dtype);

/* The second result, or NULL if there is none or nothing reads it. */
Value *call_second_result(const Call *call);

#endif
