/* Views, concatenation and padding. Here they all copy. */
#include "tests/reference/step.h"

void run_reshape(const Step *step) {
    copy_elements(step->result, step->operands[0]);
}

static void copy_from(const Step *step, int64_t index, const Position *source) {
    copy_element(step->result, index, step->operands[0], index_of(step->operands[0], source));
}

void run_expand(const Step *step) {
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        Position position = position_of(step->result, i);
        copy_from(step, i, &position);
    }
}

void run_permute(const Step *step) {
    Ints axes = step->attributes->axes;
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        Position position = position_of(step->result, i);
        Position source = position;
        for (int j = 0; j < axes.count; j++)
            source.at[axes.items[j]] =
                position.at[step->node->op == OP_TRANSPOSE ? axes.items[1 - j] : j];
        copy_from(step, i, &source);
    }
}

void run_slice(const Step *step) {
    const Attributes *slice = step->attributes;
    int64_t length = step->operands[0]->shape[slice->axis];
    int64_t start = step_size(step, slice->start);
    if (start < 0)
        start += length;
    /* A start beyond the end that the slice moves toward leaves nothing to copy. */
    start = start < 0 ? 0 : start < length ? start : length - 1;
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        Position position = position_of(step->result, i);
        position.at[slice->axis] = start + position.at[slice->axis] * slice->step;
        copy_from(step, i, &position);
    }
}

void run_concat(const Step *step) {
    int axis = step->attributes->axis;
    int64_t offset = 0;
    for (int operand = 0; operand < step->node->operand_count; operand++) {
        const Tensor *part = step->operands[operand];
        for (int64_t i = 0; i < tensor_count(part); i++) {
            Position position = position_of(part, i);
            position.at[axis] += offset;
            copy_element(step->result, index_of(step->result, &position), part, i);
        }
        offset += part->shape[axis];
    }
}

void run_pad(const Step *step) {
    int axis = step->attributes->axis;
    int64_t before = step_size(step, step->attributes->before);
    Tensor filler = {.dtype = step->result->dtype, .data = step->attributes->data};
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        Position position = position_of(step->result, i);
        position.at[axis] -= before;
        if (position.at[axis] >= 0 && position.at[axis] < step->operands[0]->shape[axis])
            copy_from(step, i, &position);
        else
            copy_element(step->result, i, &filler, 0);
    }
}
