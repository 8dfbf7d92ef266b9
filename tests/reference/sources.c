#include <math.h>

#include "graph/random.h"
#include "tests/reference/step.h"

void run_full(const Step *step) {
    Tensor element = {.dtype = step->result->dtype, .data = step->attributes->data};
    for (int64_t i = 0; i < tensor_count(step->result); i++)
        copy_element(step->result, i, &element, 0);
}

void run_constant(const Step *step) {
    copy_elements(step->result, &(Tensor){.data = step->attributes->data});
}

void run_size(const Step *step) {
    int64_t value = step_size(step, step->attributes->value);
    for (int64_t i = 0; i < tensor_count(step->result); i++)
        store_integer(step->result, i, value);
}

void run_arange(const Step *step) {
    for (int64_t i = 0; i < tensor_count(step->result); i++)
        store_integer(step->result, i, i);
}

void run_randn(const Step *step) {
    uint64_t state = step->random_key;
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        state += RANDOM_STEP;
        uint64_t bits = random_mix(state);
        float u = (float)((bits >> 40) + 1) * 0x1p-24F;
        float v = (float)(bits & 0xffffff) * 0x1p-24F;
        store_real(step->result, i, sqrtf(-2 * logf(u)) * cosf((float)(2 * M_PI) * v));
    }
}

static double uniform(const Step *step, int64_t index, DType dtype) {
    int bits = dtype_traits(dtype)->precision;
    uint64_t word = random_mix(step->random_key + (uint64_t)(index + 1) * RANDOM_STEP);
    return ldexp((double)(word >> (64 - bits)), -bits);
}

void run_rand(const Step *step) {
    for (int64_t i = 0; i < tensor_count(step->result); i++)
        store_real(step->result, i, uniform(step, i, step->result->dtype));
}

void run_dropout(const Step *step) {
    double p = step->attributes->probability;
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        double scale = uniform(step, i, DT_F32) >= (float)p ? 1 / (1 - p) : 0;
        store_real(step->result, i, tensor_real(step->operands[0], i) * scale);
    }
}
