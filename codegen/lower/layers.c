/* Linear layers and matrix multiplication. */
#include "codegen/lower/lowering.h"

static Value *gemm_operand(const Lowering *lowering, int index, Side side) {
    return as_gemm_operand(lowering, operand_value(lowering, index), side, lowering->node->dtype);
}

Value *with_unit_axis(IrProgram *program, Value *x, int axis) {
    Shape shape = shape_insert(&x->shape, axis, size_constant(program->sizes, 1));
    return value_reshape(program, x, &shape);
}

Value *transpose(IrProgram *program, Value *x) {
    return value_move_axis(program, x, x->shape.rank - 1, x->shape.rank - 2);
}

/* A vector is a row on the left, and a column on the right. */
static Value *multiply(Lowering *lowering, Value *a, Value *b) {
    IrProgram *program = lowering->program;
    a = a->shape.rank == 1 ? with_unit_axis(program, a, 0) : a;
    b = b->shape.rank == 1 ? with_unit_axis(program, b, 1) : b;
    Value *bias = operand_value(lowering, 2);
    DType dtype = lowering->node->dtype;
    if (!bias || (bias->shape.rank == 1 && bias->shape.sizes[0] == b->shape.sizes[1]))
        return matmul_rounded(lowering, a, b, bias, dtype);
    Value *sums = matmul_unrounded(lowering, a, b, dtype);
    return add_bias(program, value_reshape(program, sums, &lowering->node->shape), bias);
}

Value *add_bias(IrProgram *program, Value *x, Value *bias) {
    return bias ? value_binary(program, OP_ADD, x, value_cast(program, bias, x->dtype)) : x;
}

Value *lower_contraction(Lowering *lowering) {
    IrProgram *program = lowering->program;
    Op op = lowering->node->op;
    if (lowering->siblings[lowering->node->id])
        return lower_with_siblings(lowering);
    Value *a = gemm_operand(lowering, 0, LEFT), *b = gemm_operand(lowering, 1, RIGHT);
    return multiply(lowering, a, op == OP_LINEAR ? transpose(program, b) : b);
}
