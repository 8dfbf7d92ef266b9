/* Histograms. */
#include <math.h>

#include "tests/reference/step.h"

/* PyTorch finds a bin in f32, unless the elements are f64 or integers. */
static double rounded(DType dtype, double value) {
    return dtype_is_float(dtype) && dtype != DT_F64 ? (float)value : value;
}

static void find_range(const Step *step, double *low, double *high) {
    const Tensor *x = step->operands[0];
    bool is_float = dtype_is_float(x->dtype);
    *low = is_float ? rounded(x->dtype, step->attributes->low) : trunc(step->attributes->low);
    *high = is_float ? rounded(x->dtype, step->attributes->high) : trunc(step->attributes->high);
    if (*low < *high)
        return;
    Wide least = {INFINITY}, most = {-INFINITY};
    for (int64_t i = 0; i < tensor_count(x); i++) {
        least = wide_minimum(DT_F64, least, (Wide){tensor_real(x, i)});
        most = wide_maximum(DT_F64, most, (Wide){tensor_real(x, i)});
    }
    *low = rounded(x->dtype, least.real - (least.real == most.real));
    *high = rounded(x->dtype, most.real + (least.real == most.real));
}

void run_histc(const Step *step) {
    const Tensor *x = step->operands[0];
    int64_t bins = step->result->shape[0], *counts = NEW_ARRAY(step->scratch, int64_t, bins);
    double low, high;
    find_range(step, &low, &high);
    for (int64_t i = 0; i < tensor_count(x); i++) {
        double value = tensor_real(x, i);
        double scaled = rounded(x->dtype, rounded(x->dtype, value - low) * (double)bins);
        double place = rounded(x->dtype, scaled / rounded(x->dtype, high - low));
        if (value >= low && value <= high)
            counts[(int64_t)fmin(fmax(place, 0), (double)bins - 1)]++;
    }
    for (int64_t bin = 0; bin < bins; bin++)
        store_integer(step->result, bin, counts[bin]);
}

void run_bincount(const Step *step) {
    const Tensor *x = step->operands[0], *weights = step_operand(step, 1);
    int64_t bins = step->result->shape[0];
    Wide *totals = NEW_ARRAY(step->scratch, Wide, bins);
    for (int64_t i = 0; i < tensor_count(x); i++) {
        int64_t bin = tensor_integer(x, i);
        if (bin < 0 || bin >= bins)
            step_fail(step, "failed: each value must be the number of a bin");
        Wide term = weights ? wide_load(weights, i) : (Wide){.bits = 1};
        term.real = weights ? tensor_real(weights, i) : 1;
        totals[bin] = wide_add(totals[bin], term);
    }
    for (int64_t bin = 0; bin < bins; bin++)
        if (dtype_is_float(step->result->dtype))
            store_real(step->result, bin, totals[bin].real);
        else
            store_integer(step->result, bin, (int64_t)totals[bin].bits);
}
