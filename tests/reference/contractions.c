/* Matrix products, windows and attention. */
#include <math.h>

#include "tests/reference/step.h"

/* ---- Matrix products ---------------------------------------------------------------------- */

/* Written out, since this is where large tests spend their time. */
static Wide dot(const Wide *a, const Wide *b, int64_t b_stride, int64_t length) {
    Wide total = {0};
    for (int64_t i = 0; i < length; i++) {
        total.real += a[i].real * b[i * b_stride].real;
        total.bits += a[i].bits * b[i * b_stride].bits;
    }
    return total;
}

void run_linear(const Step *step) {
    const Tensor *weight = step->operands[1];
    const Tensor *bias = step_operand(step, 2);
    const Wide *inputs = wide_load_all(step->scratch, step->operands[0]);
    const Wide *weights = wide_load_all(step->scratch, weight);
    int64_t width = weight->shape[0];
    int64_t depth = weight->shape[1];
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        Position position = position_of(step->result, i);
        Wide total = dot(inputs + i / width * depth, weights + i % width * depth, 1, depth);
        if (bias)
            total = wide_add(total, wide_load(bias, index_of(bias, &position)));
        wide_store(step->result, i, weight->dtype, total);
    }
}

/* Which of the matrices in `stack` a position in the batch uses. */
static int64_t matrix_at(const Tensor *stack, const Position *position) {
    Tensor batch = *stack;
    batch.rank = stack->rank > 2 ? stack->rank - 2 : 0;
    return index_of(&batch, position);
}

void run_matmul(const Step *step) {
    const Tensor *a = step->operands[0];
    const Tensor *b = step->operands[1];
    const Wide *left = wide_load_all(step->scratch, a);
    const Wide *right = wide_load_all(step->scratch, b);
    int64_t rows = a->rank > 1 ? a->shape[a->rank - 2] : 1;
    int64_t depth = a->shape[a->rank - 1];
    int64_t columns = b->rank > 1 ? b->shape[b->rank - 1] : 1;
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        Position position = position_of(step->result, i);
        int64_t column = b->rank > 1 ? position.at[--position.rank] : 0;
        int64_t row = a->rank > 1 ? position.at[--position.rank] : 0;
        Wide total =
            dot(left + (matrix_at(a, &position) * rows + row) * depth,
                right + matrix_at(b, &position) * depth * columns + column, columns, depth);
        wide_store(step->result, i, a->dtype, total);
    }
}

/* ---- Windows ------------------------------------------------------------------------------ */

/* Moves a window's position to the element of `image` under `tap`, whose last axes are a place in
 * the window. False if that is padding. */
static bool look_through(const Step *step, const Position *tap, const Tensor *image,
                         Position *position) {
    const Attributes *window = step->attributes;
    for (int i = 0; i < window->stride.count; i++) {
        int from_end = window->stride.count - i;
        int64_t *at = &position->at[position->rank - from_end];
        *at = *at * window->stride.items[i] - window->padding.items[i] +
              tap->at[tap->rank - from_end] * window->dilation.items[i];
        if (*at < 0 || *at >= image->shape[position->rank - from_end])
            return false;
    }
    return true;
}

void run_conv(const Step *step) {
    const Tensor *x = step->operands[0];
    const Tensor *weight = step->operands[1];
    const Tensor *bias = step_operand(step, 2);
    const Wide *inputs = wide_load_all(step->scratch, x);
    const Wide *weights = wide_load_all(step->scratch, weight);
    int channel_axis = x->rank - step->attributes->stride.count - 1;
    int64_t taps = lines_along(weight, 0).inner;
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        Position output = position_of(step->result, i);
        int64_t filter = output.at[channel_axis];
        int64_t group = filter / (weight->shape[0] / step->attributes->groups);
        Wide total = bias ? wide_load(bias, filter) : (Wide){0};
        for (int64_t index = filter * taps; index < (filter + 1) * taps; index++) {
            Position tap = position_of(weight, index);
            Position input = output;
            input.at[channel_axis] = group * weight->shape[1] + tap.at[1];
            if (look_through(step, &tap, x, &input))
                total = wide_add(total, wide_multiply(inputs[index_of(x, &input)], weights[index]));
        }
        wide_store(step->result, i, x->dtype, total);
    }
}

void run_conv_weight_gradient(const Step *step) {
    const Tensor *x = step->operands[0], *gradient = step->operands[1], *weight = step->result;
    const Wide *inputs = wide_load_all(step->scratch, x);
    Wide *totals = NEW_ARRAY(step->scratch, Wide, tensor_count(weight));
    int64_t taps = lines_along(weight, 0).inner;
    for (int64_t i = 0; i < tensor_count(gradient); i++) {
        Position output = position_of(gradient, i);
        int64_t filter = output.at[1];
        int64_t group = filter / (weight->shape[0] / step->attributes->groups);
        Wide factor = wide_load(gradient, i);
        for (int64_t index = filter * taps; index < (filter + 1) * taps; index++) {
            Position tap = position_of(weight, index);
            Position input = output;
            input.at[1] = group * weight->shape[1] + tap.at[1];
            if (look_through(step, &tap, x, &input))
                totals[index] =
                    wide_add(totals[index], wide_multiply(inputs[index_of(x, &input)], factor));
        }
    }
    for (int64_t i = 0; i < tensor_count(weight); i++)
        wide_store(step->result, i, x->dtype, totals[i]);
}

/* Each input adds its products with a window of weights to the result. */
void run_conv_transpose(const Step *step) {
    const Tensor *x = step->operands[0];
    const Tensor *weight = step->operands[1];
    const Tensor *bias = step_operand(step, 2);
    Wide *totals = NEW_ARRAY(step->scratch, Wide, tensor_count(step->result));
    int channel_axis = x->rank - step->attributes->stride.count - 1;
    int64_t taps = lines_along(weight, 0).inner;
    for (int64_t i = 0; i < tensor_count(x); i++) {
        Position input = position_of(x, i);
        int64_t channel = input.at[channel_axis];
        int64_t group = channel / (weight->shape[0] / step->attributes->groups);
        for (int64_t index = channel * taps; index < (channel + 1) * taps; index++) {
            Position tap = position_of(weight, index);
            Position output = input;
            output.at[channel_axis] = group * weight->shape[1] + tap.at[1];
            if (!look_through(step, &tap, step->result, &output))
                continue;
            Wide *total = &totals[index_of(step->result, &output)];
            *total = wide_add(*total, wide_multiply(wide_load(x, i), wide_load(weight, index)));
        }
    }
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        int64_t filter = position_of(step->result, i).at[channel_axis];
        wide_store(step->result, i, x->dtype,
                   bias ? wide_add(totals[i], wide_load(bias, filter)) : totals[i]);
    }
}

/* Padding counts as zeros in a mean, and a mean of integers is truncated, as in PyTorch. */
static Wide average(DType dtype, Wide total, int64_t count) {
    uint64_t bits =
        dtype == DT_U64 ? total.bits / (uint64_t)count : (uint64_t)((int64_t)total.bits / count);
    return (Wide){total.real / (double)count, bits};
}

Wide pool_combine(const Step *step, Wide total, Wide value) {
    DType dtype = step->result->dtype;
    switch (step->attributes->reduction) {
    case DT_MAX: return wide_maximum(dtype, total, value);
    case DT_MIN: return wide_minimum(dtype, total, value);
    default: return wide_add(total, value);
    }
}

void pool_store(const Step *step, int64_t index, Wide total, int64_t count) {
    DType dtype = step->result->dtype;
    bool is_mean = step->attributes->reduction == DT_MEAN;
    wide_store(step->result, index, dtype, is_mean ? average(dtype, total, count) : total);
}

void run_pool(const Step *step) {
    const Tensor *x = step->operands[0];
    Tensor window = {.rank = step->attributes->window.count};
    for (int i = 0; i < window.rank; i++)
        window.shape[i] = step->attributes->window.items[i];
    int64_t taps = tensor_count(&window);
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        Wide total = {0};
        for (int64_t index = 0, seen = 0; index < taps; index++) {
            Position tap = position_of(&window, index);
            Position input = position_of(step->result, i);
            if (!look_through(step, &tap, x, &input))
                continue;
            Wide value = wide_load(x, index_of(x, &input));
            total = seen++ ? pool_combine(step, total, value) : value;
        }
        pool_store(step, i, total, taps);
    }
}

/* ---- Attention ---------------------------------------------------------------------------- */

enum { BATCH, HEAD, ROW, COLUMN };

/* `pair` is a query's position, with a key for its column. */
static double apply_masks(const Step *step, const Position *pair, double score) {
    const Tensor *mask = step_operand(step, 3);
    if (step->attributes->causal && pair->at[COLUMN] > pair->at[ROW])
        return -INFINITY;
    if (!mask)
        return score;
    double entry = tensor_real(mask, index_of(mask, pair));
    return mask->dtype != DT_BOOL ? score + entry : entry != 0 ? score : -INFINITY;
}

/* A softmax in place. False if every score is masked. */
static bool weigh(Wide *scores, int64_t count) {
    Wide largest = {-INFINITY};
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        largest = wide_maximum(DT_F64, largest, scores[i]);
    if (largest.real == -INFINITY)
        return false;
    for (int64_t i = 0; i < count; i++)
        total += exp(scores[i].real - largest.real);
    for (int64_t i = 0; i < count; i++)
        scores[i].real = exp(scores[i].real - largest.real) / total;
    return true;
}

void run_attention(const Step *step) {
    const Tensor *q = step->operands[0];
    const Tensor *k = step->operands[1];
    const Wide *queries = wide_load_all(step->scratch, q);
    const Wide *keys = wide_load_all(step->scratch, k);
    const Wide *values = wide_load_all(step->scratch, step->operands[2]);
    int64_t length = k->shape[ROW];
    int64_t depth = k->shape[COLUMN];
    int64_t width = step->result->shape[COLUMN];
    double scale = step->attributes->scale;
    if (scale == 0)
        scale = depth ? 1 / sqrt((double)depth) : 1;

    Wide *scores = NEW_ARRAY(step->scratch, Wide, length);
    for (int64_t first = 0; first < tensor_count(step->result); first += width) {
        Position pair = position_of(step->result, first);
        int64_t shared_head = pair.at[HEAD] / (q->shape[HEAD] / k->shape[HEAD]);
        int64_t first_key = (pair.at[BATCH] * k->shape[HEAD] + shared_head) * length;
        for (int64_t key = 0; key < length; key++) {
            Wide product =
                dot(queries + first / width * depth, keys + (first_key + key) * depth, 1, depth);
            pair.at[COLUMN] = key;
            scores[key].real = apply_masks(step, &pair, product.real * scale);
        }
        if (!weigh(scores, length))
            continue;
        for (int64_t i = 0; i < width; i++)
            store_real(step->result, first + i,
                       dot(scores, values + first_key * width + i, width, length).real);
    }
}
