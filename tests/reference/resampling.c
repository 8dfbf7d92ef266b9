/* Interpolation and adaptive pooling. Each output goes through the box of inputs that it reads. */
#include <math.h>

#include "tests/reference/step.h"

/* The inputs of one output along one axis, and their weights. */
typedef struct {
    int64_t count, *inputs;
    double *weights;
} Taps;

typedef struct {
    const Attributes *options;
    int64_t from, to;
    double factor; /* or 0 */
    bool in_f64;
} Resize;

/* PyTorch works out positions in f32, unless it interpolates between f64 elements. */
static double rounded(const Resize *resize, double value) {
    return resize->in_f64 ? value : (float)value;
}

static double step_of(const Resize *resize) {
    double from = (double)resize->from, to = (double)resize->to;
    if (resize->options->align_corners)
        return to > 1 ? rounded(resize, (from - 1) / (to - 1)) : 0;
    return rounded(resize, resize->factor != 0 ? 1 / resize->factor : from / to);
}

static double filter(dt_interpolation mode, double a, double distance) {
    double d = fabs(distance);
    if (mode == DT_LINEAR)
        return fmax(1 - d, 0);
    if (d < 1)
        return (a + 2) * d * d * d - (a + 3) * d * d + 1;
    return d < 2 ? a * (d * d * d - 5 * d * d + 8 * d - 4) : 0;
}

static void add_tap(Taps *taps, const Resize *resize, double input, double weight) {
    taps->inputs[taps->count] = (int64_t)fmin(fmax(input, 0), (double)resize->from - 1);
    taps->weights[taps->count++] = weight;
}

static void add_antialiased_taps(Taps *taps, const Resize *resize, double centre, int radius) {
    double stretch = fmax(step_of(resize), 1), total = 0;
    double low = floor(rounded(resize, rounded(resize, centre - radius * stretch) + 0.5));
    double high = floor(rounded(resize, rounded(resize, centre + radius * stretch) + 0.5));
    for (int64_t i = (int64_t)fmax(low, 0); i < (int64_t)high && i < resize->from; i++) {
        double weight = filter(resize->options->mode, -0.5, ((double)i + 0.5 - centre) / stretch);
        add_tap(taps, resize, (double)i, weight);
        total += weight;
    }
    for (int64_t i = 0; total != 0 && i < taps->count; i++)
        taps->weights[i] /= total;
}

static void add_taps(Taps *taps, const Resize *resize, int64_t output) {
    dt_interpolation mode = resize->options->mode;
    bool is_centred =
        mode != DT_NEAREST && (!resize->options->align_corners || resize->options->antialias);
    double offset = is_centred ? 0.5 : 0;
    double centre = rounded(resize, step_of(resize) * ((double)output + offset));
    int radius = mode == DT_CUBIC ? 2 : 1;
    bool heeds_factor =
        mode == DT_NEAREST_EXACT || (mode == DT_CUBIC && !resize->options->antialias);
    if (resize->from == resize->to && !(heeds_factor && resize->factor > 1)) {
        add_tap(taps, resize, (double)output, 1);
    } else if (mode == DT_NEAREST || mode == DT_NEAREST_EXACT) {
        add_tap(taps, resize, floor(centre), 1);
    } else if (resize->options->antialias) {
        add_antialiased_taps(taps, resize, centre, radius);
    } else {
        double source = rounded(resize, centre - offset);
        source = mode == DT_LINEAR ? fmax(source, 0) : source;
        for (int tap = 1 - radius; tap <= radius; tap++)
            add_tap(taps, resize, floor(source) + tap,
                    filter(mode, -0.75, floor(source) + tap - source));
    }
}

void run_interpolate(const Step *step) {
    const Tensor *x = step->operands[0], *result = step->result;
    Reals factors = step->attributes->scale_factor;
    bool copies = step->attributes->mode <= DT_NEAREST_EXACT;
    Resize resizes[MAX_RANK];
    Taps taps[MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        double factor = axis >= 2 && factors.count ? factors.items[(axis - 2) % factors.count] : 0;
        resizes[axis] = (Resize){step->attributes, x->shape[axis], result->shape[axis], factor,
                                 x->dtype == DT_F64 && !copies};
        taps[axis] = (Taps){0, NEW_ARRAY(step->scratch, int64_t, x->shape[axis] + 4),
                            NEW_ARRAY(step->scratch, double, x->shape[axis] + 4)};
    }
    for (int64_t i = 0; i < tensor_count(result); i++) {
        Position output = position_of(result, i), input = output;
        Tensor box = {.rank = x->rank};
        for (int axis = 0; axis < x->rank; axis++) {
            taps[axis].count = 0;
            add_taps(&taps[axis], &resizes[axis], output.at[axis]);
            box.shape[axis] = taps[axis].count;
        }
        double total = 0;
        for (int64_t index = 0; index < tensor_count(&box); index++) {
            Position tap = position_of(&box, index);
            double weight = 1;
            for (int axis = 0; axis < x->rank; axis++) {
                input.at[axis] = taps[axis].inputs[tap.at[axis]];
                weight *= taps[axis].weights[tap.at[axis]];
            }
            total += weight * tensor_real(x, index_of(x, &input));
        }
        if (copies)
            copy_element(result, i, x, index_of(x, &input));
        else
            store_real(result, i, total);
    }
}

void run_adaptive_pool(const Step *step) {
    const Tensor *x = step->operands[0], *result = step->result;
    for (int64_t i = 0; i < tensor_count(result); i++) {
        Position output = position_of(result, i), first = output;
        Tensor box = {.rank = x->rank};
        for (int axis = 0; axis < x->rank; axis++) {
            int64_t from = x->shape[axis], to = result->shape[axis];
            first.at[axis] = output.at[axis] * from / to;
            box.shape[axis] = ((output.at[axis] + 1) * from + to - 1) / to - first.at[axis];
        }
        Wide total = {0};
        for (int64_t index = 0; index < tensor_count(&box); index++) {
            Position input = position_of(&box, index);
            for (int axis = 0; axis < x->rank; axis++)
                input.at[axis] += first.at[axis];
            Wide value = wide_load(x, index_of(x, &input));
            total = index ? pool_combine(step, total, value) : value;
        }
        pool_store(step, i, total, tensor_count(&box));
    }
}
