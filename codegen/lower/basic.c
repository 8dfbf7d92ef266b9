/* Sources, elementwise ops, views, concatenation and padding. */
#include "codegen/lower/lowering.h"

/* ---- Sources ------------------------------------------------------------------------------ */

/* A narrow float keeps only the bits that it can hold, so that it is never rounded up to 1. */
static Value *lower_uniform(Lowering *lowering) {
    IrProgram *program = lowering->program;
    const Node *node = lowering->node;
    Value draft = {VALUE_RANDOM, compute_dtype(node->dtype), node->shape, .op = OP_RAND,
                   .draw = lowering->draws++};
    Value *x = value_create(program, draft, NULL, 0);
    if (x->dtype == node->dtype)
        return x;
    double steps = 1 << dtype_traits(node->dtype)->precision;
    x = value_binary(program, OP_MUL, x, value_real(program, x->dtype, steps));
    return value_binary(program, OP_MUL, value_unary(program, OP_FLOOR, x),
                        value_real(program, x->dtype, 1 / steps));
}

Value *lower_source(Lowering *lowering) {
    const Node *node = lowering->node;
    IrProgram *program = lowering->program;
    Value *element;
    switch (node->op) {
    case OP_ARANGE: return value_iota(program, 1, 0, node->shape.sizes[0]);
    case OP_RAND: return lower_uniform(lowering);
    case OP_RANDN: {
        Value draft = {VALUE_RANDOM, DT_F32, node->shape, .op = OP_RANDN,
                       .draw = lowering->draws++};
        return value_create(program, draft, NULL, 0);
    }
    case OP_CONSTANT:
        if (!size_is(shape_count(program->sizes, &node->shape), 1))
            return value_create(program, (Value){VALUE_SOURCE, node->dtype, node->shape}, NULL, 0);
        return value_literal(program, node->dtype, node->attributes.data);
    case OP_FULL: element = value_literal(program, node->dtype, node->attributes.data); break;
    case OP_SIZE: element = value_size(program, node->attributes.value); break;
    default: return lower_named_source(lowering);
    }
    return value_expand(program, value_cast(program, element, node->dtype), &node->shape);
}

/* ---- Elementwise -------------------------------------------------------------------------- */

static bool is_literal(const Value *value, double number) {
    return value->kind == VALUE_LITERAL && dtype_load_real(value->dtype, &value->bits) == number;
}

/* The powers that PyTorch also works out without pow(). A root differs from pow() at -0 and -inf,
 * and PyTorch takes one only if the exponent is a Python number, not a tensor. */
static Value *lower_power(Lowering *lowering, Value *base, Value *exponent) {
    IrProgram *program = lowering->program;
    const Node *given = lowering->node->operands[1];
    bool is_number = given->op == OP_FULL && given->implicit;
    if (is_number && (is_literal(exponent, 0.5) || is_literal(exponent, -0.5)))
        return value_unary(program, is_literal(exponent, 0.5) ? OP_SQRT : OP_RSQRT, base);
    bool inverts =
        dtype_is_float(base->dtype) && (is_literal(exponent, -1) || is_literal(exponent, -2));
    if (!inverts && !is_literal(exponent, 2) && !is_literal(exponent, 3))
        return value_binary(program, OP_POW, base, exponent);
    base = widen(program, base);
    Value *power = is_literal(exponent, -1) ? base : value_binary(program, OP_MUL, base, base);
    if (inverts)
        return value_unary(program, OP_RECIPROCAL, power);
    return is_literal(exponent, 2) ? power : value_binary(program, OP_MUL, power, base);
}

Value *lower_map(Lowering *lowering) {
    IrProgram *program = lowering->program;
    Op op = lowering->node->op;
    Value *operands[] = {operand_value(lowering, 0), operand_value(lowering, 1),
                         operand_value(lowering, 2)};
    if (!operands[1])
        return value_unary(program, op, operands[0]);
    if (op == OP_POW)
        return lower_power(lowering, operands[0], operands[1]);

    Value *divisor = operands[1];
    bool proved_safe = divisor->kind == VALUE_LITERAL && divisor->bits;
    if (op_traits(op)->divides && !dtype_is_float(divisor->dtype) && !proved_safe) {
        divisor = widen(program, divisor);
        Value draft = {VALUE_CHECK_NONZERO, divisor->dtype, divisor->shape};
        operands[0] = widen(program, operands[0]);
        operands[1] = value_create(program, draft, &divisor, 1);
    }
    return value_map(program, op, operands, operands[2] ? 3 : 2);
}

static Value *lower_bitcast(IrProgram *program, const Node *node, Value *x) {
    if (dtype_bytes(x->dtype) == dtype_bytes(node->dtype))
        return value_create(program, (Value){VALUE_BITCAST, node->dtype, x->shape}, &x, 1);
    x = value_store(program, x);
    return value_create(program, (Value){VALUE_REINTERPRET, node->dtype, node->shape}, &x, 1);
}

/* The f32 that an f64 node is exactly, or NULL. */
static Value *narrowed(const Lowering *lowering, const Node *node) {
    Value *x = lowering->values[node->id];
    if (x->kind == VALUE_LITERAL) {
        Value *narrow = value_cast(lowering->program, x, DT_F32);
        return is_literal(narrow, dtype_load_real(x->dtype, &x->bits)) ? narrow : NULL;
    }
    bool is_widened = node->op == OP_CAST && compute_dtype(node->operands[0]->dtype) == DT_F32;
    return is_widened ? widen(lowering->program, lowering->values[node->operands[0]->id]) : NULL;
}

/* A model spells a fused multiply-add as f32(f64(a) * f64(b) + f64(c)), in which the product is
 * exact. Returns NULL for any other cast. */
static Value *lower_fused_multiply_add(const Lowering *lowering) {
    const Node *cast = lowering->node, *sum = cast->operands[0];
    if (cast->dtype != DT_F32 || sum->dtype != DT_F64 || sum->op != OP_ADD ||
        sum->operands[0]->op != OP_MUL)
        return NULL;
    const Node *product = sum->operands[0];
    Value *operands[] = {narrowed(lowering, product->operands[0]),
                         narrowed(lowering, product->operands[1]),
                         narrowed(lowering, sum->operands[1])};
    if (!operands[0] || !operands[1] || !operands[2])
        return NULL;
    Value draft = {VALUE_FMA, DT_F32, operand_value(lowering, 0)->shape};
    return value_elementwise(lowering->program, draft, operands, COUNT_OF(operands));
}

Value *lower_elementwise(Lowering *lowering) {
    const Node *node = lowering->node;
    IrProgram *program = lowering->program;
    Value *x = operand_value(lowering, 0), *second = operand_value(lowering, 1),
          *third = operand_value(lowering, 2);
    switch (node->op) {
    case OP_BITCAST: return lower_bitcast(program, node, x);
    case OP_CLAMP:
        x = second ? value_binary(program, OP_MAXIMUM, x, second) : x;
        return third ? value_binary(program, OP_MINIMUM, x, third) : x;
    case OP_MASKED_FILL: return value_where(program, second, third, x);
    case OP_IN_PLACE: return value_expand(program, second, &node->shape);
    default: break;
    }
    Value *fused = node->op == OP_CAST ? lower_fused_multiply_add(lowering) : NULL;
    return fused ? fused : x; /* a cast, which the caller makes */
}

/* ---- Layout ------------------------------------------------------------------------------- */

Value *lower_view(Lowering *lowering) {
    const Node *node = lowering->node;
    const Attributes *attributes = &node->attributes;
    IrProgram *program = lowering->program;
    Value *x = operand_value(lowering, 0);
    int order[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    switch (node->op) {
    case OP_EXPAND: return value_expand(program, x, &node->shape);
    case OP_PERMUTE:
        for (int axis = 0; axis < attributes->axes.count; axis++)
            order[axis] = (int)attributes->axes.items[axis];
        return value_permute(program, x, order);
    case OP_TRANSPOSE:
        for (int i = 0; i < attributes->axes.count; i++)
            order[attributes->axes.items[i]] = (int)attributes->axes.items[1 - i];
        return value_permute(program, x, order);
    case OP_SLICE:
        return value_slice(program, x, attributes->axis, node_slice_start(program->sizes, node),
                           node->shape.sizes[attributes->axis], attributes->step);
    default: break;
    }
    if (!is_in_place(lowering) || shape_identical(&x->shape, &node->shape))
        return x; /* a reshape, which the caller makes */
    Value draft = {VALUE_REINTERPRET, x->dtype, node->shape, .overwrites = value_owner(x)};
    return value_create(program, draft, &x, 1);
}

/* Negative padding crops. */
static Value *lower_pad(IrProgram *program, const Node *node, Value *x) {
    const Attributes *pad = &node->attributes;
    SizePool *sizes = program->sizes;
    const Size *zero = size_constant(sizes, 0);
    const Size *front = size_minimum(sizes, pad->before, zero);
    const Size *change = size_add(sizes, front, size_minimum(sizes, pad->after, zero));
    x = value_slice(program, x, pad->axis, size_subtract(sizes, zero, front),
                    size_add(sizes, x->shape.sizes[pad->axis], change), 1);
    return value_pad(program, x, pad->axis, size_maximum(sizes, pad->before, zero),
                     size_maximum(sizes, pad->after, zero),
                     value_literal(program, node->dtype, pad->data));
}

Value *lower_assembly(Lowering *lowering) {
    const Node *node = lowering->node;
    IrProgram *program = lowering->program;
    if (node->op == OP_PAD)
        return lower_pad(program, node, operand_value(lowering, 0));
    Value **parts = NEW_ARRAY(program->arena, Value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        parts[i] = operand_value(lowering, i);
    return value_concat(program, parts, node->operand_count, node->attributes.axis);
}
