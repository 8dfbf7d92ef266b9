#include "codegen/ir/call.h"

#include "codegen/ir/access.h"

static const int own_order[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};

const char *call_name(CallKind kind) {
    static const char *const names[CALL_KINDS] = {
        "gemm", "convolution", "weight gradient", "attention", "top-k", "scan", "scatter"};
    return names[kind];
}

bool find_strides(IrProgram *program, Value *x, Strided *found) {
    Arena *scratch = arena_child(program->arena);
    IndexPool *pool = index_pool_new(scratch, program->sizes);
    *found = (Strided){.shape = x->shape};
    Access access = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        IndexAtom draft = {.variance = 1U << axis, .extent = x->shape.sizes[axis]};
        access.coordinates.at[axis] = index_variable(pool, draft);
    }
    Coordinates variables = access.coordinates;
    for (; x->kind == VALUE_RESHAPE || x->kind == VALUE_VIEW; x = x->operands[0])
        access = access_operand(pool, x, &access, 0, NULL);

    const Index *position = access_position(pool, x, &access);
    found->value = x;
    found->offset = position->offset;
    bool is_plain = !value_is_free(x);
    for (int axis = 0; is_plain && axis < found->shape.rank; axis++) {
        found->strides[axis] = index_stride(pool, position, variables.at[axis]);
        is_plain = found->strides[axis] && size_range(found->strides[axis]).low >= 0;
    }
    arena_free(scratch);
    return is_plain;
}

static Strided dense(SizePool *sizes, Value *value, const Shape *shape, const int *order) {
    Strided strided = {value, *shape, size_constant(sizes, 0)};
    const Size *stride = size_constant(sizes, 1);
    for (int place = shape->rank - 1; place >= 0; place--) {
        strided.strides[order[place]] = stride;
        stride = size_multiply(sizes, stride, shape->sizes[order[place]]);
    }
    return strided;
}

Strided dense_operand(IrProgram *program, Value *x, const int *order) {
    order = order ? order : own_order;
    Strided found, wanted = dense(program->sizes, NULL, &x->shape, order);
    bool is_dense = find_strides(program, x, &found);
    for (int axis = 0; is_dense && axis < x->shape.rank; axis++)
        is_dense = size_is(x->shape.sizes[axis], 1) || found.strides[axis] == wanted.strides[axis];
    wanted.value = is_dense ? found.value : value_copy(program, value_permute(program, x, order));
    wanted.offset = is_dense ? found.offset : wanted.offset;
    return wanted;
}

Strided strided_operand(IrProgram *program, Value *x, int axis) {
    Strided found;
    if (find_strides(program, x, &found) &&
        (axis < 0 || size_is(x->shape.sizes[axis], 1) || size_is(found.strides[axis], 1))) {
        if (axis >= 0)
            found.strides[axis] = size_constant(program->sizes, 1);
        return found;
    }
    int order[MAX_RANK] = {0}, last = x->shape.rank - 1;
    for (int place = 0; place <= last; place++)
        order[place] = axis < 0 || place < axis ? place : place < last ? place + 1 : axis;
    return dense_operand(program, x, order);
}

Value *value_call(IrProgram *program, const Call *draft, DType dtype, const Shape *shape,
                  const int *order) {
    order = order ? order : own_order;
    Call *call = arena_copy(program->arena, draft, sizeof *draft);
    Value *operands[MAX_CALL_OPERANDS + 1];
    int count = 0, places[MAX_RANK] = {0};
    for (int i = 0; i < MAX_CALL_OPERANDS; i++)
        if (call->operands[i].value)
            operands[count++] = call->operands[i].value;
    if (call->alternative)
        operands[count++] = call->alternative;

    Value stored = {VALUE_CALL, dtype, {shape->rank}, .call = call};
    for (int place = 0; place < shape->rank; place++) {
        stored.shape.sizes[place] = shape->sizes[order[place]];
        places[order[place]] = place;
    }
    Value *result = value_create(program, stored, operands, count);
    if (call->alternative)
        result->when = size_subtract(program->sizes, size_constant(program->sizes, 1),
                                     call->alternative->when);
    call->result = dense(program->sizes, result, shape, order);
    return value_permute(program, result, places);
}

Value *value_second_result(IrProgram *program, Value *result, DType dtype) {
    Value *second = value_create(program, (Value){VALUE_SECOND, dtype, result->shape}, &result, 1);
    result->call->second = dense(program->sizes, second, &second->shape, own_order);
    return second;
}

Value *call_second_result(const Call *call) {
    return call->second.value && call->second.value->stored ? call->second.value : NULL;
}
