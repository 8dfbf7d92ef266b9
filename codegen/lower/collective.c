/* Collectives. MPI and NCCL move any dtype, but we have them reduce only f32, f64, i32 and i64, and
 * on CUDA also sum f16 and bf16. Generated kernels before and after do the conversions. */
#include "codegen/lower/lowering.h"

/* The collective itself. The other ranks wait for it, so it runs even if nothing on this rank reads
 * its result. */
static Value *exchange(Lowering *lowering, Value *x) {
    IrProgram *program = lowering->program;
    Value draft = {VALUE_COLLECTIVE, x->dtype, lowering->node->shape};
    Value *stored = value_store(program, x);
    Value *result = value_create(program, draft, &stored, 1);
    value_create(program, (Value){VALUE_KEEP}, &result, 1);
    return result;
}

static Value *bitcast(IrProgram *program, Value *x, DType dtype) {
    if (x->dtype == dtype)
        return x;
    return value_create(program, (Value){VALUE_BITCAST, dtype, x->shape}, &x, 1);
}

static Value *as_signed(IrProgram *program, Value *x) {
    return bitcast(program, x, dtype_bytes(x->dtype) == 8 ? DT_I64 : DT_I32);
}

static Value *is_negative(IrProgram *program, Value *x) {
    return value_binary(program, OP_LT, x, value_integer(program, x->dtype, 0));
}

/* The largest or the smallest value of an i32 or an i64. */
static Value *limit(IrProgram *program, DType dtype, dt_reduction which) {
    int64_t largest = dtype == DT_I64 ? INT64_MAX : INT32_MAX;
    return value_integer(program, dtype, which == DT_MAX ? largest : -largest - 1);
}

/* ---- Sums and means ----------------------------------------------------------------------- */

static Value *sum(Lowering *lowering, Value *x) {
    IrProgram *program = lowering->program;
    x = widen(program, x);
    if (dtype_is_float(x->dtype))
        return exchange(lowering, x);
    return bitcast(program, exchange(lowering, as_signed(program, x)), x->dtype);
}

/* A mean of integers is rounded toward zero, as NCCL's is. */
static Value *mean(Lowering *lowering, Value *x, int members) {
    IrProgram *program = lowering->program;
    if (dtype_is_float(x->dtype)) {
        x = sum(lowering, x);
        return value_binary(program, OP_DIV, x, value_real(program, x->dtype, members));
    }
    x = sum(lowering, value_cast(program, x, x->dtype == DT_U64 ? DT_U64 : DT_I64));
    Value *raised = value_binary(program, OP_ADD, x, value_integer(program, x->dtype, members - 1));
    x = value_where(program, is_negative(program, x), raised, x);
    return value_binary(program, OP_FLOOR_DIV, x, value_integer(program, x->dtype, members));
}

/* ---- Maxima and minima -------------------------------------------------------------------- */

/* Maps the bits of a `dtype` to signed integers that sort the same way. It is its own inverse. */
static Value *reorder(IrProgram *program, Value *bits, DType dtype) {
    if (dtype_is_float(dtype)) {
        Value *mirrored = value_binary(program, OP_XOR, bits, limit(program, bits->dtype, DT_MAX));
        return value_where(program, is_negative(program, bits), mirrored, bits);
    }
    if (dtype_traits(dtype)->kind == KIND_UNSIGNED)
        return value_binary(program, OP_XOR, bits, limit(program, bits->dtype, DT_MIN));
    return bits;
}

/* MPI's own maximum keeps or drops a NaN by the order of its operands, and so differently on each
 * rank. Here a NaN becomes the integer that always wins, whose bits are a NaN again. */
static Value *extreme(Lowering *lowering, Value *x, dt_reduction which) {
    IrProgram *program = lowering->program;
    x = widen(program, x);
    Value *key = reorder(program, as_signed(program, x), x->dtype);
    if (dtype_is_float(x->dtype))
        key = value_where(program, value_unary(program, OP_ISNAN, x),
                          limit(program, key->dtype, which), key);
    return bitcast(program, reorder(program, exchange(lowering, key), x->dtype), x->dtype);
}

/* ---- All of them -------------------------------------------------------------------------- */

void lower_barrier(Lowering *lowering) {
    if (lowering->graph->world_size > 1)
        value_create(lowering->program, (Value){VALUE_BARRIER}, NULL, 0);
}

Value *lower_collective(Lowering *lowering) {
    const Node *node = lowering->node;
    Value *x = operand_value(lowering, 0);
    int members = node->attributes.group.count;
    members = members ? members : lowering->graph->world_size;
    if (members == 1)
        return x;
    if (node->op != OP_ALL_REDUCE && node->op != OP_REDUCE_SCATTER)
        return exchange(lowering, x);

    dt_reduction reduction = node->attributes.reduction;
    if (reduction == DT_MEAN)
        return mean(lowering, x, members);
    if (reduction != DT_SUM)
        return extreme(lowering, x, reduction);
    bool is_half = x->dtype == DT_F16 || x->dtype == DT_BF16;
    return is_half && lowering->target.cuda ? exchange(lowering, x) : sum(lowering, x);
}
