#include "tests/reference/step.h"

#include <math.h>
#include <string.h>

void step_fail(const Step *step, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *reason = arena_vformat(step->scratch, format, arguments);
    va_end(arguments);
    bail(DTYPEC_BAD_INPUT, "%s %s", op_name(step->node->op), reason);
}

const Tensor *step_operand(const Step *step, int index) {
    return index < step->node->operand_count ? step->operands[index] : NULL;
}

int64_t step_size(const Step *step, const Size *size) {
    int64_t value;
    if (!size_evaluate(size, step->symbols, &value))
        step_fail(step, "has a size, %s, that overflows or divides by zero",
                  size_string(step->scratch, size));
    return value;
}

/* ---- Positions ---------------------------------------------------------------------------- */

Position position_of(const Tensor *tensor, int64_t index) {
    Position position = {tensor->rank};
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        position.at[axis] = index % tensor->shape[axis];
        index /= tensor->shape[axis];
    }
    return position;
}

int64_t index_of(const Tensor *tensor, const Position *position) {
    const int64_t *at = position->at + position->rank - tensor->rank;
    int64_t index = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        index = index * tensor->shape[axis] + (tensor->shape[axis] == 1 ? 0 : at[axis]);
    return index;
}

Lines lines_along(const Tensor *tensor, int axis) {
    Lines lines = {1, 1, 1};
    for (int i = 0; i < tensor->rank; i++)
        *(i < axis ? &lines.outer : i == axis ? &lines.length : &lines.inner) *= tensor->shape[i];
    return lines;
}

int64_t line_index(Lines lines, int64_t line, int64_t place) {
    return (line / lines.inner * lines.length + place) * lines.inner + line % lines.inner;
}

void copy_element(const Tensor *to, int64_t to_index, const Tensor *from, int64_t from_index) {
    memcpy(tensor_element(to, to_index), tensor_element(from, from_index),
           (size_t)dtype_bytes(to->dtype));
}

void copy_elements(const Tensor *to, const Tensor *from) {
    size_t bytes = (size_t)(tensor_count(to) * dtype_bytes(to->dtype));
    if (bytes)
        memcpy(tensor_element(to, 0), from->data, bytes);
}

/* ---- Arithmetic in any dtype -------------------------------------------------------------- */

Wide wide_load(const Tensor *tensor, int64_t index) {
    if (dtype_is_float(tensor->dtype))
        return (Wide){.real = tensor_real(tensor, index)};
    return (Wide){.bits = (uint64_t)tensor_integer(tensor, index)};
}

Wide *wide_load_all(Arena *arena, const Tensor *tensor) {
    int64_t count = tensor_count(tensor);
    Wide *values = NEW_ARRAY(arena, Wide, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = wide_load(tensor, i);
    return values;
}

Wide wide_add(Wide a, Wide b) {
    return (Wide){a.real + b.real, a.bits + b.bits};
}

Wide wide_multiply(Wide a, Wide b) {
    return (Wide){a.real * b.real, a.bits * b.bits};
}

bool wide_less(DType dtype, Wide a, Wide b) {
    if (dtype_is_float(dtype))
        return a.real < b.real;
    return dtype == DT_U64 ? a.bits < b.bits : (int64_t)a.bits < (int64_t)b.bits;
}

Wide wide_maximum(DType dtype, Wide a, Wide b) {
    return isnan(a.real) || wide_less(dtype, b, a) ? a : b;
}

Wide wide_minimum(DType dtype, Wide a, Wide b) {
    return isnan(a.real) || wide_less(dtype, a, b) ? a : b;
}

void wide_store(const Tensor *tensor, int64_t index, DType from, Wide value) {
    if (dtype_is_float(from))
        store_real(tensor, index, value.real);
    else
        dtype_convert(tensor->dtype, tensor_element(tensor, index),
                      from == DT_U64 ? DT_U64 : DT_I64, &value.bits);
}

void store_real(const Tensor *tensor, int64_t index, double value) {
    dtype_store_real(tensor->dtype, tensor_element(tensor, index), value);
}

void store_integer(const Tensor *tensor, int64_t index, int64_t value) {
    dtype_store_integer(tensor->dtype, tensor_element(tensor, index), value);
}
