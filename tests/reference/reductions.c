/* Reductions, scans, norms and losses. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "tests/reference/step.h"

/* ---- Reductions --------------------------------------------------------------------------- */

static Wide accumulate(Op op, DType dtype, Wide total, Wide value, bool first) {
    bool is_zero = value.real == 0 && !value.bits;
    switch (op) {
    case OP_MAX: return first ? value : wide_maximum(dtype, total, value);
    case OP_MIN: return first ? value : wide_minimum(dtype, total, value);
    case OP_PROD: return first ? value : wide_multiply(total, value);
    case OP_ANY: return (Wide){.bits = total.bits + !is_zero};
    case OP_ALL: return (Wide){.bits = total.bits + is_zero};
    case OP_NORM: return wide_add(total, wide_multiply(value, value));
    default: return wide_add(total, value);
    }
}

void run_reduction(const Step *step) {
    Op op = step->node->op;
    const Tensor *x = step->operands[0];
    const Tensor *result = step->result;
    Tensor kept = *x;
    for (int i = 0; i < step->attributes->axes.count; i++)
        kept.shape[step->attributes->axes.items[i]] = 1;

    Wide *totals = NEW_ARRAY(step->scratch, Wide, tensor_count(result));
    int64_t *counts = NEW_ARRAY(step->scratch, int64_t, tensor_count(result));
    for (int64_t i = 0; i < tensor_count(x); i++) {
        Position position = position_of(x, i);
        int64_t slot = index_of(&kept, &position);
        totals[slot] = accumulate(op, x->dtype, totals[slot], wide_load(x, i), !counts[slot]++);
    }
    for (int64_t i = 0; i < tensor_count(result); i++) {
        switch (op) {
        case OP_MEAN: store_real(result, i, totals[i].real / (double)counts[i]); break;
        case OP_NORM: store_real(result, i, sqrt(totals[i].real)); break;
        case OP_ANY: store_integer(result, i, totals[i].bits != 0); break;
        case OP_ALL: store_integer(result, i, totals[i].bits == 0); break;
        case OP_PROD: wide_store(result, i, x->dtype, counts[i] ? totals[i] : (Wide){1, 1}); break;
        default: wide_store(result, i, x->dtype, totals[i]); break;
        }
    }
}

typedef ARRAY(double) Sample;

static double variance(Sample sample, double correction) {
    double mean = 0, squares = 0;
    for (int i = 0; i < sample.count; i++)
        mean += sample.items[i];
    mean /= sample.count;
    for (int i = 0; i < sample.count; i++)
        squares += (sample.items[i] - mean) * (sample.items[i] - mean);
    return squares / fmax(sample.count - correction, 0);
}

static double log_sum_exp(Sample sample) {
    double top = -INFINITY, total = 0;
    for (int i = 0; i < sample.count; i++)
        top = fmax(top, sample.items[i]);
    top = isinf(top) ? 0 : top;
    for (int i = 0; i < sample.count; i++)
        total += exp(sample.items[i] - top);
    return top + log(total);
}

void run_statistic(const Step *step) {
    Op op = step->node->op;
    const Tensor *x = step->operands[0];
    Tensor kept = *x;
    for (int i = 0; i < step->attributes->axes.count; i++)
        kept.shape[step->attributes->axes.items[i]] = 1;
    Sample *samples = NEW_ARRAY(step->scratch, Sample, tensor_count(step->result));
    for (int64_t i = 0; i < tensor_count(x); i++) {
        Position position = position_of(x, i);
        Sample *sample = &samples[index_of(&kept, &position)];
        PUSH(step->scratch, sample, wide_load(x, i).real);
    }
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        double value = op == OP_LOGSUMEXP ? log_sum_exp(samples[i])
                                          : variance(samples[i], step->attributes->correction);
        store_real(step->result, i, op == OP_STD ? sqrt(value) : value);
    }
}

void run_cumsum(const Step *step) {
    const Tensor *x = step->operands[0];
    Lines lines = lines_along(x, step->attributes->axis);
    for (int64_t line = 0; line < lines.outer * lines.inner; line++) {
        Wide total = {0};
        for (int64_t place = 0; place < lines.length; place++) {
            int64_t index = line_index(lines, line, place);
            total = wide_add(total, wide_load(x, index));
            wide_store(step->result, index, x->dtype, total);
        }
    }
}

/* ---- Ranking ------------------------------------------------------------------------------ */

typedef struct {
    DType dtype;
    Wide value;
    int64_t place;
} Candidate;

/* NaN first, then from the largest down. */
static int compare_values(const Candidate *a, const Candidate *b) {
    if (!isnan(a->value.real) != !isnan(b->value.real))
        return isnan(a->value.real) ? -1 : 1;
    if (wide_less(a->dtype, b->value, a->value))
        return -1;
    return wide_less(a->dtype, a->value, b->value);
}

/* In either direction, equals keep their own order. */
static int descending(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    int order = compare_values(a, b);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

static int ascending(const void *left, const void *right) {
    int order = compare_values(right, left);
    return order ? order : descending(left, right);
}

static int nan_then_ascending(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    return (isnan(a->value.real) || isnan(b->value.real) ? descending : ascending)(left, right);
}

typedef int Order(const void *, const void *);

/* Keeps `k` elements of each sorted line, after passing over `skipped`. A NaN that sorts first is
 * never passed over. */
static void keep_ranked(const Step *step, int64_t skipped, int64_t k, Order *compare) {
    const Tensor *x = step->operands[0];
    Lines lines = lines_along(x, step->attributes->axis);
    Lines kept = {lines.outer, k, lines.inner};
    Candidate *ranking = NEW_ARRAY(step->scratch, Candidate, lines.length);
    for (int64_t line = 0; line < lines.outer * lines.inner; line++) {
        for (int64_t place = 0; place < lines.length; place++)
            ranking[place] =
                (Candidate){x->dtype, wide_load(x, line_index(lines, line, place)), place};
        qsort(ranking, (size_t)lines.length, sizeof *ranking, compare);
        bool skips = skipped && !(dtype_is_float(x->dtype) && isnan(ranking[0].value.real));
        const Candidate *chosen = ranking + (skips ? skipped : 0);
        for (int64_t i = 0; i < k; i++) {
            int64_t index = line_index(kept, line, i);
            if (op_traits(step->node->op)->results[step->result_index].rule == RESULT_SAME)
                copy_element(step->result, index, x, line_index(lines, line, chosen[i].place));
            else
                store_integer(step->result, index, chosen[i].place);
        }
    }
}

void run_argmax(const Step *step) {
    keep_ranked(step, 0, 1, step->node->op == OP_ARGMIN ? nan_then_ascending : descending);
}

void run_topk(const Step *step) {
    keep_ranked(step, 0, lines_along(step->result, step->attributes->axis).length, descending);
}

void run_sort(const Step *step) {
    keep_ranked(step, 0, lines_along(step->result, step->attributes->axis).length,
                step->attributes->descending ? descending : ascending);
}

void run_median(const Step *step) {
    const Tensor *x = step->operands[0];
    keep_ranked(step, (lines_along(x, step->attributes->axis).length - 1) / 2, 1,
                dtype_is_float(x->dtype) ? nan_then_ascending : ascending);
}

/* ---- Softmax ------------------------------------------------------------------------------ */

static double *log_softmax(const Step *step) {
    const Tensor *x = step->operands[0];
    Lines lines = lines_along(x, step->attributes->axis);
    double *logs = NEW_ARRAY(step->scratch, double, tensor_count(x));
    for (int64_t line = 0; line < lines.outer * lines.inner; line++) {
        double largest = -INFINITY;
        double total = 0;
        for (int64_t place = 0; place < lines.length; place++)
            largest = fmax(largest, tensor_real(x, line_index(lines, line, place)));
        for (int64_t place = 0; place < lines.length; place++)
            total += exp(tensor_real(x, line_index(lines, line, place)) - largest);
        for (int64_t place = 0; place < lines.length; place++) {
            int64_t index = line_index(lines, line, place);
            logs[index] = tensor_real(x, index) - largest - log(total);
        }
    }
    return logs;
}

void run_softmax(const Step *step) {
    const double *logs = log_softmax(step);
    for (int64_t i = 0; i < tensor_count(step->result); i++)
        store_real(step->result, i, step->node->op == OP_SOFTMAX ? exp(logs[i]) : logs[i]);
}

/* ---- Norms -------------------------------------------------------------------------------- */

typedef struct {
    double mean, variance;
} Moments;

/* The weight is the operand `weight_at`, and the bias the one after it. */
static void store_normalized(const Step *step, int64_t index, Moments moments, int channel_axis,
                             int weight_at) {
    const Tensor *x = step->operands[0];
    const Tensor *weight = step_operand(step, weight_at);
    const Tensor *bias = step_operand(step, weight_at + 1);
    int64_t channel = position_of(x, index).at[channel_axis];
    double value =
        (tensor_real(x, index) - moments.mean) / sqrt(moments.variance + step->attributes->eps);
    if (weight)
        value *= tensor_real(weight, channel);
    if (bias)
        value += tensor_real(bias, channel);
    store_real(step->result, index, value);
}

/* Normalises each run of `length` elements by its own moments. */
static void normalize_runs(const Step *step, int64_t length, int channel_axis) {
    const Tensor *x = step->operands[0];
    for (int64_t first = 0; first < tensor_count(x); first += length) {
        Moments moments = {0};
        if (step->node->op != OP_RMS_NORM)
            for (int64_t i = first; i < first + length; i++)
                moments.mean += tensor_real(x, i);
        moments.mean /= (double)length;
        for (int64_t i = first; i < first + length; i++)
            moments.variance += pow(tensor_real(x, i) - moments.mean, 2);
        moments.variance /= (double)length;
        for (int64_t i = first; i < first + length; i++)
            store_normalized(step, i, moments, channel_axis, 1);
    }
}

void run_row_norm(const Step *step) {
    const Tensor *x = step->operands[0];
    normalize_runs(step, x->shape[x->rank - 1], x->rank - 1);
}

void run_group_norm(const Step *step) {
    Lines channels = lines_along(step->operands[0], 1);
    normalize_runs(step, channels.length / step->attributes->groups * channels.inner, 1);
}

void run_instance_norm(const Step *step) {
    normalize_runs(step, lines_along(step->operands[0], 1).inner, 1);
}

void run_batch_norm(const Step *step) {
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        int64_t channel = position_of(step->result, i).at[1];
        Moments moments = {tensor_real(step->operands[1], channel),
                           tensor_real(step->operands[2], channel)};
        store_normalized(step, i, moments, 1, 3);
    }
}

/* ---- Losses ------------------------------------------------------------------------------- */

/* A mean is over the `counted` of them that were not ignored. */
static void store_losses(const Step *step, const double *losses, int64_t count, int64_t counted) {
    dt_reduction reduction = step->attributes->reduction;
    double total = 0;
    for (int64_t i = 0; i < count; i++) {
        total += losses[i];
        if (reduction == DT_NO_REDUCTION)
            store_real(step->result, i, losses[i]);
    }
    if (reduction != DT_NO_REDUCTION)
        store_real(step->result, 0, reduction == DT_MEAN ? total / (double)counted : total);
}

void run_cross_entropy(const Step *step) {
    const Tensor *target = step->operands[1];
    const double *logs = log_softmax(step);
    Lines lines = lines_along(step->operands[0], step->attributes->axis);
    int64_t ignored = step_size(step, step->attributes->value);
    int64_t count = lines.outer * lines.inner;
    int64_t counted = count;
    double *losses = NEW_ARRAY(step->scratch, double, count);
    for (int64_t line = 0; line < count; line++) {
        if (dtype_is_float(target->dtype)) {
            for (int64_t place = 0; place < lines.length; place++) {
                int64_t index = line_index(lines, line, place);
                losses[line] -= tensor_real(target, index) * logs[index];
            }
            continue;
        }
        /* A class is no index: as in PyTorch, a negative one does not count from the end. */
        int64_t class = tensor_integer(target, line);
        if (class == ignored)
            counted--;
        else if (class < 0 || class >= lines.length)
            step_fail(step, "was given class %" PRId64 ", out of range for %" PRId64 " classes",
                      class, lines.length);
        else
            losses[line] = -logs[line_index(lines, line, class)];
    }
    store_losses(step, losses, count, counted);
}

/* PyTorch's floor, which keeps a certain mistake finite. */
static double floored(double logarithm) {
    return logarithm < -100 ? -100 : logarithm;
}

static Tensor broadcast_type(const Tensor *a, const Tensor *b) {
    Tensor whole = a->rank > b->rank ? *a : *b;
    const Tensor *other = a->rank > b->rank ? b : a;
    int64_t *aligned = whole.shape + whole.rank - other->rank;
    for (int i = 0; i < other->rank; i++)
        if (aligned[i] == 1)
            aligned[i] = other->shape[i];
    return whole;
}

void run_pointwise_loss(const Step *step) {
    Tensor whole = broadcast_type(step->operands[0], step->operands[1]);
    int64_t count = tensor_count(&whole);
    double *losses = NEW_ARRAY(step->scratch, double, count);
    for (int64_t i = 0; i < count; i++) {
        Position position = position_of(&whole, i);
        double x = tensor_real(step->operands[0], index_of(step->operands[0], &position));
        double target = tensor_real(step->operands[1], index_of(step->operands[1], &position));
        losses[i] = step->node->op == OP_MSE_LOSS
                        ? pow(x - target, 2)
                        : -target * floored(log(x)) - (1 - target) * floored(log1p(-x));
    }
    store_losses(step, losses, count, count);
}
