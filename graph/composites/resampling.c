/* Interpolation and adaptive pooling. Both are separable, so they resample one axis at a time, and
 * round once at the end. Along an axis, each output reads a few inputs, its taps. Linear
 * interpolation from 2 elements to 4 is
 *
 *     take(x, [0 0 0 1]) * [1 .75 .25 .75] + take(x, [1 1 1 1]) * [0 .25 .75 .25]
 *
 * The indices and weights are computed by the graph, in PyTorch's arithmetic, so sizes may be known
 * only at run time. Where the number of taps depends on the sizes, as it does with antialiasing and
 * in a pool, they lie along an axis of their own, and those past a window's end are masked. */
#include <math.h>

#include "graph/composites/layout.h"
#include "graph/infer.h"

/* ---- Shapes ------------------------------------------------------------------------------- */

static Status check_lengths(Inference *in, int axes) {
    const Shape *x = operand_shape(in, 0), *result = &in->node->shape;
    for (int axis = x->rank - axes; axis < x->rank; axis++)
        if (!require_at_least(in, x->sizes[axis], 1) ||
            !require_at_least(in, result->sizes[axis], 1))
            return REFUSE(in, "cannot make %s of %s: a spatial axis is empty",
                          shape_text(in, result), shape_text(in, x));
    return DTYPEC_OK;
}

/* Gives the last `axes` axes the sizes that were asked for, of which one may serve for all. */
static Status take_size(Inference *in, int axes) {
    Shape *size = &in->attributes->size;
    if (size->rank != 1 && size->rank != axes)
        return REFUSE(in, "in %d-d needs 1 or %d sizes, not %d", axes, axes, size->rank);
    Shape *result = &in->node->shape;
    for (; size->rank < axes; size->rank++)
        size->sizes[size->rank] = size->sizes[0];
    for (int i = 0; i < axes; i++)
        result->sizes[result->rank - axes + i] = size->sizes[i];
    return check_lengths(in, axes);
}

static double scale_factor(const Attributes *attributes, int i) {
    Reals factors = attributes->scale_factor;
    return factors.count ? factors.items[factors.count > 1 ? i : 0] : 0;
}

/* floor(length * factor). A run-time size can be scaled only where that product is exact. */
static Status scale_length(Inference *in, double factor, const Size **length) {
    enum { DENOMINATOR = 1024, MAX_FACTOR = 1 << 20 };
    SizePool *sizes = in->sizes;
    if (!(factor >= 1.0 / MAX_FACTOR && factor <= MAX_FACTOR))
        return REFUSE(in, "needs a scale factor from 2^-20 to 2^20, not %g", factor);
    if (size_is_constant(*length)) {
        *length = size_constant(sizes, (int64_t)fmin((double)(*length)->constant * factor, 0x1p62));
        return DTYPEC_OK;
    }
    int64_t denominator = 1;
    while (denominator <= DENOMINATOR && fmod(factor * (double)denominator, 1) != 0)
        denominator *= 2;
    if (denominator > DENOMINATOR)
        return REFUSE(in,
                      "cannot scale the run-time size %s by %g, which is no multiple of 1/%d; "
                      "give the result's size instead",
                      size_text(in, *length), factor, DENOMINATOR);
    const Size *numerator = size_constant(sizes, (int64_t)(factor * (double)denominator));
    *length = size_divide(sizes, size_multiply(sizes, *length, numerator),
                          size_constant(sizes, denominator));
    return DTYPEC_OK;
}

static bool is_nearest(dt_interpolation mode) {
    return mode == DT_NEAREST || mode == DT_NEAREST_EXACT;
}

static Status check_mode(Inference *in) {
    const Attributes *options = in->attributes;
    if ((unsigned)options->mode > DT_CUBIC)
        return REFUSE(in, "has no mode %d", (int)options->mode);
    if (is_nearest(options->mode) && (options->align_corners || options->antialias))
        return REFUSE(in, "takes align_corners and antialias only with DT_LINEAR or DT_CUBIC");
    if (!is_nearest(options->mode) && !domain_has(DOMAIN_FLOATING, in->node->dtype))
        return REFUSE(in, "of %s can only take the nearest element", dtype_name(in->node->dtype));
    return DTYPEC_OK;
}

Status infer_interpolate(Inference *in) {
    const Attributes *options = in->attributes;
    const Shape *x = operand_shape(in, 0);
    TRY(check_rank(in, "input", x, 3, 2 + MAX_SPATIAL_AXES));
    TRY(check_mode(in));
    int axes = x->rank - 2, factors = options->scale_factor.count;
    if (!options->size.rank == !factors)
        return REFUSE(in, "needs either a size or a scale factor");
    in->node->shape = *x;
    if (!factors)
        return take_size(in, axes);
    if (factors != 1 && factors != axes)
        return REFUSE(in, "in %d-d needs 1 or %d scale factors, not %d", axes, axes, factors);
    for (int i = 0; i < axes; i++)
        TRY(scale_length(in, scale_factor(options, i), &in->node->shape.sizes[2 + i]));
    return check_lengths(in, axes);
}

/* As for a pool's window, one size serves for every axis after the batch and the channels. */
Status infer_adaptive_pool(Inference *in) {
    const Shape *x = operand_shape(in, 0);
    TRY(resolve_reduction(in, DT_MAX, COMBINING_REDUCTIONS));
    int axes = in->attributes->size.rank;
    if (axes < 1 || axes > MAX_SPATIAL_AXES)
        return REFUSE(in, "needs 1 to %d sizes, not %d", MAX_SPATIAL_AXES, axes);
    if (axes == 1 && x->rank > 3)
        axes = x->rank - 2 < MAX_SPATIAL_AXES ? x->rank - 2 : MAX_SPATIAL_AXES;
    TRY(check_rank(in, "input", x, axes + 1, axes + 2));
    in->node->shape = *x;
    return take_size(in, axes);
}

/* ---- Windows of differing lengths --------------------------------------------------------- */

static const Node *integer(Composer *c, int64_t value) {
    return compose_size(c, size_constant(c->sizes, value), DT_I64);
}

static const Size *divide_up(SizePool *sizes, const Size *a, const Size *b) {
    return size_divide(sizes, size_add(sizes, a, size_add(sizes, b, size_constant(sizes, -1))), b);
}

/* For each output, the inputs from `first` up to `end`. Both are [outputs, taps]. */
typedef struct {
    const Node *indices; /* a window that is too short repeats its last input */
    const Node *inside;  /* false for those repeats */
} Windows;

static Windows windows_between(Composer *c, const Node *first, const Node *end, const Size *taps) {
    first = compose_along(c, first, 0, 2);
    end = compose_along(c, end, 0, 2);
    const Node *indices = COMPOSE(c, OP_ADD, first, compose_arange(c, taps, DT_I64));
    return (Windows){COMPOSE(c, OP_MINIMUM, indices, COMPOSE(c, OP_SUB, end, integer(c, 1))),
                     COMPOSE(c, OP_LT, indices, end)};
}

static const Node *reduce_axis(Composer *c, Op op, const Node *x, int axis, bool keep) {
    return COMPOSE_WITH(c, op, (.axes = {1, (int64_t[]){axis}}, .keep = keep), x);
}

/* Adds up `terms`, whose axes `axis` and `axis + 1` are those of the windows. */
static const Node *sum_windows(Composer *c, const Node *terms, int axis, Windows windows) {
    const Node *inside = compose_along(c, windows.inside, axis, terms->shape.rank);
    terms = COMPOSE(c, OP_WHERE, inside, terms, compose_number(c, 0, terms->dtype));
    return reduce_axis(c, OP_SUM, terms, axis + 1, false);
}

/* ---- Interpolation ------------------------------------------------------------------------ */

typedef struct {
    int axis;
    const Size *from, *to;
    double factor; /* or 0 */
} Resize;

/* A scale factor just above 1 may leave a length as it is. In most modes PyTorch then copies. */
static bool copies_equal_lengths(const Attributes *options) {
    return options->antialias || options->mode == DT_NEAREST || options->mode == DT_LINEAR;
}

/* The distance between neighbouring outputs, in inputs. */
static const Node *source_step(Composer *c, Resize resize, DType dtype) {
    SizePool *sizes = c->sizes;
    const Size *from = resize.from, *to = resize.to, *one = size_constant(sizes, 1);
    if (c->attributes->align_corners) {
        from = size_multiply(sizes, size_subtract(sizes, from, one), size_less(sizes, one, to));
        to = size_maximum(sizes, size_subtract(sizes, to, one), one);
    } else if (resize.factor != 0) {
        const Node *step = compose_number(c, 1 / resize.factor, dtype);
        const Node *is_equal = compose_size(c, size_equal(sizes, from, to), DT_BOOL);
        return copies_equal_lengths(c->attributes) && !size_proves_different(sizes, from, to)
                   ? COMPOSE(c, OP_WHERE, is_equal, compose_number(c, 1, dtype), step)
                   : step;
    }
    return COMPOSE(c, OP_DIV, compose_size(c, from, dtype), compose_size(c, to, dtype));
}

/* Each output's position among the inputs, plus `offset` outputs. */
static const Node *source_positions(Composer *c, Resize resize, DType dtype, double offset) {
    const Node *outputs = compose_arange(c, resize.to, dtype);
    outputs = COMPOSE(c, OP_ADD, outputs, compose_number(c, offset, dtype));
    return COMPOSE(c, OP_MUL, source_step(c, resize, dtype), outputs);
}

static const Node *floor_to_index(Composer *c, const Node *position) {
    return compose_cast(c, COMPOSE(c, OP_FLOOR, position), DT_I64);
}

static const Node *clamp_index(Composer *c, const Node *index, const Size *length) {
    const Size *last = size_add(c->sizes, length, size_constant(c->sizes, -1));
    return COMPOSE(c, OP_CLAMP, index, integer(c, 0), compose_size(c, last, DT_I64));
}

/* How often nearest interpolation repeats each input, or NULL if not equally often. It divides in
 * f32, where a reciprocal that rounds down, as that of 41 does, can give the input before. */
static const Size *even_repeats(Composer *c, Resize resize) {
    const Size *repeats = size_exact_quotient(c->sizes, resize.to, resize.from);
    if (!repeats || !size_is_constant(repeats))
        return NULL;
    double count = (double)repeats->constant;
    bool is_even =
        (resize.factor == 0 || resize.factor == count) && (float)(1 / count) * count >= 1;
    return is_even ? repeats : NULL;
}

static const Node *resize_nearest(Composer *c, const Node *x, Resize resize) {
    const Size *repeats = even_repeats(c, resize);
    if (repeats) {
        Shape shape = shape_split(&x->shape, resize.axis, resize.from, size_constant(c->sizes, 1));
        x = compose_reshape(c, x, &shape);
        shape.sizes[resize.axis + 1] = repeats;
        return compose_merge_axes(c, compose_expand(c, x, &shape), resize.axis);
    }
    double offset = c->attributes->mode == DT_NEAREST_EXACT ? 0.5 : 0;
    const Node *indices = floor_to_index(c, source_positions(c, resize, DT_F32, offset));
    return compose_take(c, x, resize.axis, clamp_index(c, indices, resize.from));
}

static const Node *multiply_add(Composer *c, const Node *a, const Node *b, double addend) {
    return COMPOSE(c, OP_ADD, COMPOSE(c, OP_MUL, a, b), number(c, addend));
}

/* Keys's cubic convolution kernel with the parameter `a`, at distances up to 1 and from 1 to 2. */
static const Node *cubic_near(Composer *c, const Node *distance, double a) {
    const Node *linear = multiply_add(c, number(c, a + 2), distance, -(a + 3));
    return multiply_add(c, COMPOSE(c, OP_MUL, linear, distance), distance, 1);
}

static const Node *cubic_far(Composer *c, const Node *distance, double a) {
    const Node *linear = multiply_add(c, number(c, a), distance, -5 * a);
    return multiply_add(c, multiply_add(c, linear, distance, 8 * a), distance, -4 * a);
}

/* The weight of the input `tap` places after the one that an output lies `fraction` past. */
static const Node *tap_weight(Composer *c, const Node *fraction, int tap) {
    const double a = -0.75;
    const Node *rest = COMPOSE(c, OP_SUB, number(c, 1), fraction);
    if (c->attributes->mode == DT_LINEAR)
        return tap ? fraction : rest;
    const Node *distance = tap > 0 ? rest : fraction;
    if (tap == 0 || tap == 1)
        return cubic_near(c, distance, a);
    return cubic_far(c, COMPOSE(c, OP_ADD, distance, number(c, 1)), a);
}

static int filter_radius(const Composer *c) {
    return c->attributes->mode == DT_CUBIC ? 2 : 1;
}

static const Node *resize_by_taps(Composer *c, const Node *x, Resize resize) {
    double offset = c->attributes->align_corners ? 0 : 0.5;
    const Node *source = source_positions(c, resize, c->wide, offset);
    source = COMPOSE(c, OP_SUB, source, number(c, offset));
    if (c->attributes->mode == DT_LINEAR)
        source = COMPOSE(c, OP_MAXIMUM, source, number(c, 0));
    const Node *fraction = COMPOSE(c, OP_SUB, source, COMPOSE(c, OP_FLOOR, source));
    const Node *base = floor_to_index(c, source), *total = NULL;
    for (int tap = 1 - filter_radius(c); tap <= filter_radius(c); tap++) {
        const Node *indices =
            clamp_index(c, COMPOSE(c, OP_ADD, base, integer(c, tap)), resize.from);
        const Node *weight =
            compose_along(c, tap_weight(c, fraction, tap), resize.axis, x->shape.rank);
        const Node *term = COMPOSE(c, OP_MUL, compose_take(c, x, resize.axis, indices), weight);
        total = total ? COMPOSE(c, OP_ADD, total, term) : term;
    }
    return total;
}

/* Antialiasing uses Pillow's filters, whose cubic has another parameter. */
static const Node *filter_weight(Composer *c, const Node *distance) {
    const double a = -0.5;
    distance = COMPOSE(c, OP_MINIMUM, distance, number(c, filter_radius(c)));
    if (c->attributes->mode == DT_LINEAR)
        return COMPOSE(c, OP_SUB, number(c, 1), distance);
    return COMPOSE(c, OP_WHERE, COMPOSE(c, OP_LT, distance, number(c, 1)),
                   cubic_near(c, distance, a), cubic_far(c, distance, a));
}

/* No fewer than any output has, with one to spare for the rounding of its window's ends. */
static const Size *count_filter_taps(Composer *c, Resize resize) {
    SizePool *sizes = c->sizes;
    const Size *one = size_constant(sizes, 1), *width = size_constant(sizes, 2L * filter_radius(c));
    const Size *steps = resize.to;
    if (c->attributes->align_corners)
        steps = size_maximum(sizes, size_subtract(sizes, steps, one), one);
    const Size *stretched = divide_up(sizes, size_multiply(sizes, width, resize.from), steps);
    return size_minimum(sizes, size_add(sizes, size_maximum(sizes, stretched, width), one),
                        resize.from);
}

/* When shrinking, the filter is stretched to cover the inputs between one output and the next. It
 * is cut off at the edges, and what remains is scaled to add up to 1. */
static const Node *resize_antialiased(Composer *c, const Node *x, Resize resize) {
    const Node *half = number(c, 0.5), *centre = source_positions(c, resize, c->wide, 0.5);
    const Node *stretch = COMPOSE(c, OP_MAXIMUM, source_step(c, resize, c->wide), number(c, 1));
    const Node *reach = COMPOSE(c, OP_MUL, stretch, number(c, filter_radius(c)));
    const Node *low =
        floor_to_index(c, COMPOSE(c, OP_ADD, COMPOSE(c, OP_SUB, centre, reach), half));
    const Node *high =
        floor_to_index(c, COMPOSE(c, OP_ADD, COMPOSE(c, OP_ADD, centre, reach), half));
    const Node *end =
        COMPOSE(c, OP_CLAMP, high, integer(c, 1), compose_size(c, resize.from, DT_I64));
    Windows windows =
        windows_between(c, clamp_index(c, low, resize.from), end, count_filter_taps(c, resize));

    const Node *taps = COMPOSE(c, OP_ADD, compose_cast(c, windows.indices, c->wide), half);
    const Node *distance =
        COMPOSE(c, OP_ABS, COMPOSE(c, OP_SUB, taps, compose_along(c, centre, 0, 2)));
    const Node *weights = filter_weight(c, COMPOSE(c, OP_DIV, distance, stretch));
    const Node *total = sum_windows(c, weights, 0, windows);
    total = COMPOSE(c, OP_WHERE, COMPOSE(c, OP_EQ, total, number(c, 0)), number(c, 1), total);
    weights = COMPOSE(c, OP_DIV, weights, compose_along(c, total, 0, 2));

    x = compose_take(c, x, resize.axis, windows.indices);
    x = COMPOSE(c, OP_MUL, x, compose_along(c, weights, resize.axis, x->shape.rank));
    return sum_windows(c, x, resize.axis, windows);
}

static const Node *resize_axis(Composer *c, const Node *x, int axis) {
    Resize resize = {axis, x->shape.sizes[axis], c->node->shape.sizes[axis],
                     scale_factor(c->attributes, axis - 2)};
    if (resize.from == resize.to && (resize.factor <= 1 || copies_equal_lengths(c->attributes)))
        return x;
    if (is_nearest(c->attributes->mode))
        return resize_nearest(c, x, resize);
    return (c->attributes->antialias ? resize_antialiased : resize_by_taps)(c, x, resize);
}

/* Along the last axis elements are gathered one by one, and along the others in whole rows. So the
 * last has its turn when x is smallest: after the axes that shrink, and before the rest. */
const Node *define_interpolate(Composer *c) {
    const Node *x = is_nearest(c->attributes->mode) ? c->node->operands[0] : wide_operand(c, 0);
    int last = x->shape.rank - 1;
    bool shrinks[MAX_RANK] = {0};
    for (int axis = 2; axis < last; axis++) {
        shrinks[axis] =
            size_proves_at_most(c->sizes, c->node->shape.sizes[axis], x->shape.sizes[axis]);
        x = shrinks[axis] ? resize_axis(c, x, axis) : x;
    }
    for (int axis = last; axis >= 2; axis--)
        x = shrinks[axis] ? x : resize_axis(c, x, axis);
    return x;
}

/* ---- Adaptive pooling --------------------------------------------------------------------- */

/* Output i has the inputs from floor(i * from / to) up to ceil((i + 1) * from / to). */
static const Node *pool_axis(Composer *c, const Node *x, int axis, Op op) {
    SizePool *sizes = c->sizes;
    const Size *from = x->shape.sizes[axis], *to = c->node->shape.sizes[axis];
    const Size *even = size_exact_quotient(sizes, from, to);
    if (even) {
        Shape shape = shape_split(&x->shape, axis, to, even);
        return reduce_axis(c, op, compose_reshape(c, x, &shape), axis + 1, false);
    }
    const Node *inputs = compose_size(c, from, DT_I64), *outputs = compose_size(c, to, DT_I64);
    const Node *start = COMPOSE(c, OP_MUL, compose_arange(c, to, DT_I64), inputs);
    const Node *stop = COMPOSE(c, OP_ADD, start, COMPOSE(c, OP_SUB, inputs, integer(c, 1)));
    const Node *first = COMPOSE(c, OP_FLOOR_DIV, start, outputs);
    const Node *end = COMPOSE(c, OP_ADD, COMPOSE(c, OP_FLOOR_DIV, stop, outputs), integer(c, 1));
    const Size *taps = size_add(sizes, divide_up(sizes, from, to), size_constant(sizes, 1));
    Windows windows = windows_between(c, first, end, taps);

    x = compose_take(c, x, axis, windows.indices);
    if (op == OP_MAX || op == OP_MIN)
        return reduce_axis(c, op, x, axis + 1, false);
    x = sum_windows(c, x, axis, windows);
    if (op == OP_SUM)
        return x;
    const Node *counts = compose_cast(c, COMPOSE(c, OP_SUB, end, first), x->dtype);
    return COMPOSE(c, OP_DIV, x, compose_along(c, counts, axis, x->shape.rank));
}

/* An ordinary pool, or NULL if the windows do not all have one constant size. */
static const Node *pool_evenly(Composer *c) {
    const Node *x = c->node->operands[0];
    const Shape *size = &c->attributes->size;
    int64_t window[MAX_SPATIAL_AXES];
    for (int i = 0; i < size->rank; i++) {
        const Size *from = x->shape.sizes[x->shape.rank - size->rank + i];
        const Size *even = size_exact_quotient(c->sizes, from, size->sizes[i]);
        if (!even || !size_is_constant(even))
            return NULL;
        window[i] = even->constant;
    }
    return COMPOSE_WITH(c, OP_POOL,
                        (.reduction = c->attributes->reduction, .window = {size->rank, window}), x);
}

/* The first axis goes first, since the others then lie along memory while x is largest. */
const Node *define_adaptive_pool(Composer *c) {
    static const Op reductions[] = {
        [DT_SUM] = OP_SUM, [DT_MEAN] = OP_MEAN, [DT_MAX] = OP_MAX, [DT_MIN] = OP_MIN};
    const Node *pooled = pool_evenly(c);
    if (pooled)
        return pooled;
    Op op = reductions[c->attributes->reduction];
    const Node *x = wide_operand(c, 0);
    if (op == OP_MEAN && !dtype_is_float(x->dtype))
        x = compose_cast(c, x, DT_F64);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (x->shape.sizes[axis] != c->node->shape.sizes[axis])
            x = pool_axis(c, x, axis, op);
    return x;
}
