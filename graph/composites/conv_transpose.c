/* Transposed convolution, as ordinary convolutions whose results are interleaved (the sub-pixel
 * decomposition). Input i reaches output i * stride + tap * dilation - padding, so each phase of
 * the output, which is its position modulo the stride, meets only some of the taps. With a stride
 * of 2 and the taps [a b c]:
 *
 *     y[2j]     = x[j] a + x[j - 1] c      a convolution with [c a]
 *     y[2j + 1] = x[j] b                   a convolution with [b]
 *
 * No zeros are inserted into x or into the weight. Phases with equally many taps form a run, which
 * is one convolution with more filters. Without dilation an axis has at most two runs, and just one
 * if the stride divides the window. The weights are rearranged once, when a session is created. */
#include <inttypes.h>

#include "graph/composites/layout.h"
#include "graph/infer.h"

/* With dilation each phase is a convolution of its own. */
enum { MAX_STRIDE = 1 << 16, MAX_DILATED_STRIDE = 32, MAX_WINDOW = 1 << 20 };

/* ---- Shape -------------------------------------------------------------------------------- */

static Status infer_length(Inference *in, int i, const Size *window, const Size **length) {
    const Attributes *slide = in->attributes;
    int64_t stride = slide->stride.items[i], dilation = slide->dilation.items[i];
    int64_t padding = slide->padding.items[i], extra = slide->output_padding.items[i];
    if (!size_is_constant(window) || window->constant < 1 || window->constant > MAX_WINDOW)
        return REFUSE(in, "needs a constant window of 1 to %d, not %s", MAX_WINDOW,
                      size_text(in, window));
    int max_stride = dilation > 1 ? MAX_DILATED_STRIDE : MAX_STRIDE;
    if (stride > max_stride)
        return REFUSE(in, "takes a stride of at most %d with a dilation of %" PRId64, max_stride,
                      dilation);
    if (dilation > MAX_WINDOW || padding > MAX_WINDOW)
        return REFUSE(in, "takes a dilation and padding of at most %d", MAX_WINDOW);
    if (extra >= stride && extra >= dilation)
        return REFUSE(in, "needs an output padding below its stride or dilation, not %" PRId64,
                      extra);
    int64_t offset = dilation * (window->constant - 1) + extra + 1 - stride - 2 * padding;
    const Size *given = *length;
    *length = size_add(in->sizes, size_multiply(in->sizes, given, size_constant(in->sizes, stride)),
                       size_constant(in->sizes, offset));
    if (!require_at_least(in, given, 1) || !require_at_least(in, *length, 1))
        return REFUSE(in, "with padding %" PRId64 " leaves nothing of an axis of %s", padding,
                      size_text(in, given));
    return DTYPEC_OK;
}

static Status infer_channels(Inference *in, const Size **channels) {
    const Shape *weight = operand_shape(in, 1), *bias = operand_shape(in, 2);
    if (!in->attributes->groups)
        in->attributes->groups = 1;
    const Size *groups = size_constant(in->sizes, in->attributes->groups), *in_group;
    if (!require_equal(in, *channels, weight->sizes[0]))
        return REFUSE(in,
                      "has an input with %s channels, but its weight %s, as [in, out / groups, "
                      "...], takes %s",
                      size_text(in, *channels), shape_text(in, weight),
                      size_text(in, weight->sizes[0]));
    if (groups->constant < 0 || !require_multiple(in, weight->sizes[0], groups, &in_group))
        return REFUSE(in, "cannot split %s input channels into %d groups", size_text(in, *channels),
                      in->attributes->groups);
    *channels = size_multiply(in->sizes, weight->sizes[1], groups);
    if (bias && !require_vector(in, bias, *channels))
        return REFUSE(in, "needs a bias of shape [%s], not %s", size_text(in, *channels),
                      shape_text(in, bias));
    return DTYPEC_OK;
}

Status infer_conv_transpose(Inference *in) {
    Attributes *slide = in->attributes;
    const Shape *x = operand_shape(in, 0), *weight = operand_shape(in, 1);
    TRY(check_rank(in, "weight", weight, 3, 2 + MAX_SPATIAL_AXES));
    int axes = weight->rank - 2;
    TRY(check_rank(in, "input", x, axes + 1, axes + 2));
    TRY(spread_over_axes(in, "stride", &slide->stride, axes, 1));
    TRY(spread_over_axes(in, "padding", &slide->padding, axes, 0));
    TRY(spread_over_axes(in, "output padding", &slide->output_padding, axes, 0));
    TRY(spread_over_axes(in, "dilation", &slide->dilation, axes, 1));

    in->node->shape = *x;
    const Size **lengths = &in->node->shape.sizes[x->rank - axes];
    TRY(infer_channels(in, &lengths[-1]));
    for (int i = 0; i < axes; i++)
        TRY(infer_length(in, i, weight->sizes[2 + i], &lengths[i]));
    return DTYPEC_OK;
}

/* ---- Phases ------------------------------------------------------------------------------- */

/* A step is `stride` outputs, one of each phase. */
typedef struct {
    int64_t window, stride, dilation;
    int64_t tap_period;  /* between the taps of one phase */
    int64_t first_step;  /* that has an output which the padding does not crop */
    int64_t extra_steps; /* the end of those steps, less the input's length */
    int64_t crop;        /* outputs to drop from the first step */
    const Size *steps;   /* how many there are */
    const Size *length;  /* of the result */
} Axis;

/* Consecutive phases, of which phase r has the taps first_tap + r + q * tap_period, q < taps. */
typedef struct {
    int64_t phases, first_tap, taps;
} Run;

typedef struct {
    Composer *c;
    const Node *x, *bias; /* x has a batch axis */
    const Size *groups;
    int axis_count;
    Axis axes[MAX_SPATIAL_AXES];
    Run runs[MAX_SPATIAL_AXES]; /* the one being worked on, along each axis */
} Transposed;

static int64_t divide_up(int64_t a, int64_t b) {
    return a > 0 ? (a + b - 1) / b : a / b;
}

static Axis describe_axis(Composer *c, int i, const Size *input_length, const Size *length) {
    const Attributes *slide = c->attributes;
    Axis axis = {c->node->operands[1]->shape.sizes[2 + i]->constant, slide->stride.items[i],
                 slide->dilation.items[i], .tap_period = 1, .length = length};
    /* With one input any stride gives the same result, and this one needs no padding. */
    if (size_is(input_length, 1) && axis.dilation == 1 && axis.stride < axis.window)
        axis.stride = axis.window;
    while (axis.tap_period * axis.dilation % axis.stride)
        axis.tap_period++;
    int64_t padding = slide->padding.items[i];
    int64_t end = axis.dilation * (axis.window - 1) + slide->output_padding.items[i] + 1 - padding;
    axis.first_step = padding / axis.stride;
    axis.crop = padding % axis.stride;
    axis.extra_steps = divide_up(end - axis.stride, axis.stride);
    axis.steps = size_add(c->sizes, input_length,
                          size_constant(c->sizes, axis.extra_steps - axis.first_step));
    return axis;
}

static Run run_from(const Axis *axis, int64_t phase) {
    Run run = {1, phase};
    if (axis->dilation == 1) {
        int64_t longer = axis->window % axis->stride;
        run.phases = (phase < longer ? longer : axis->stride) - phase;
    } else {
        run.first_tap = 0;
        while (run.first_tap < axis->tap_period &&
               run.first_tap * axis->dilation % axis->stride != phase)
            run.first_tap++;
    }
    if (run.first_tap < axis->tap_period && run.first_tap < axis->window)
        run.taps = divide_up(axis->window - run.first_tap, axis->tap_period);
    return run;
}

/* From weight[groups, filters, channels, window...], the run's taps along spatial axis i, in the
 * order of a convolution. Its phases become more filters, as [phases, filters]. */
static const Node *taps_of_run(Composer *c, const Node *weight, int i, const Axis *axis, Run run) {
    const Node *phases = compose_arange(c, size_constant(c->sizes, run.phases), DT_I64);
    const Node *turns = compose_arange(c, size_constant(c->sizes, run.taps), DT_I64);
    int64_t last = run.first_tap + (run.taps - 1) * axis->tap_period;
    const Node *back =
        COMPOSE(c, OP_MUL, turns, compose_number(c, (double)axis->tap_period, DT_I64));
    const Node *taps = COMPOSE(c, OP_SUB, compose_number(c, (double)last, DT_I64), back);
    taps = COMPOSE(c, OP_ADD, compose_along(c, phases, 0, 2), taps);
    weight = compose_move_axis(c, compose_take(c, weight, 3 + i, taps), 3 + i, 1);
    return compose_merge_axes(c, weight, 1);
}

/* ---- Convolving and interleaving ---------------------------------------------------------- */

/* `count` elements of an axis, from `start`. Unlike a slice's, this size needs no clamping. */
static const Node *crop(Composer *c, const Node *x, int axis, int64_t start, const Size *count) {
    const Size *before = size_constant(c->sizes, -start);
    const Size *kept = size_add(c->sizes, x->shape.sizes[axis], before);
    const Size *after = size_subtract(c->sizes, count, kept);
    char zero[DTYPE_MAX_BYTES] = {0};
    return COMPOSE_WITH(c, OP_PAD, (.axis = axis, .before = before, .after = after, .data = zero),
                        x);
}

/* For [groups, copies, the filters of a group], as a vector. NULL if there is no bias. */
static const Node *repeated_bias(const Transposed *t, int64_t copies) {
    Composer *c = t->c;
    if (!t->bias)
        return NULL;
    Shape shape = {3,
                   {t->groups, size_constant(c->sizes, 1), c->node->operands[1]->shape.sizes[1]}};
    const Node *bias = compose_reshape(c, t->bias, &shape);
    shape.sizes[1] = size_constant(c->sizes, copies);
    return compose_flatten(c, compose_expand(c, bias, &shape));
}

static int64_t count_phases(const Transposed *t, int axis_count) {
    int64_t count = 1;
    for (int i = 0; i < axis_count; i++)
        count *= t->runs[i].phases;
    return count;
}

/* The steps of the runs that have been chosen along every axis. */
static const Node *convolve_runs(const Transposed *t, const Node *weight) {
    Composer *c = t->c;
    int64_t padding[MAX_SPATIAL_AXES], dilation[MAX_SPATIAL_AXES], start[MAX_SPATIAL_AXES];
    for (int i = 0; i < t->axis_count; i++) {
        const Axis *axis = &t->axes[i];
        dilation[i] = axis->tap_period * axis->dilation / axis->stride;
        int64_t delay = t->runs[i].first_tap * axis->dilation / axis->stride;
        int64_t before = delay + (t->runs[i].taps - 1) * dilation[i] - axis->first_step;
        int64_t after = axis->extra_steps - delay;
        int64_t wider = before > after ? before : after;
        padding[i] = wider > 0 ? wider : 0;
        start[i] = padding[i] - before;
    }
    const Node *y = COMPOSE_WITH(
        c, OP_CONV,
        (.padding = {t->axis_count, padding}, .dilation = {t->axis_count, dilation},
         .groups = c->attributes->groups),
        t->x, compose_merge_axes(c, weight, 0), repeated_bias(t, count_phases(t, t->axis_count)));
    for (int i = 0; i < t->axis_count; i++)
        y = crop(c, y, 2 + i, start[i], t->axes[i].steps);
    return y;
}

/* What a run along axis i gives if no tap reaches it: the bias alone. */
static const Node *without_taps(const Transposed *t, int i) {
    Composer *c = t->c;
    int64_t copies = count_phases(t, i + 1);
    Shape shape = t->x->shape;
    shape.sizes[1] =
        size_multiply(c->sizes, c->node->operands[1]->shape.sizes[1],
                      size_multiply(c->sizes, size_constant(c->sizes, copies), t->groups));
    for (int axis = 0; axis < t->axis_count; axis++)
        shape.sizes[2 + axis] = axis <= i ? t->axes[axis].steps : t->axes[axis].length;
    const Node *fill = t->bias ? compose_along(c, repeated_bias(t, copies), 1, shape.rank)
                               : compose_number(c, 0, t->x->dtype);
    return compose_expand(c, fill, &shape);
}

/* x[images, groups * n, ...] as [images * groups, n, ...]. */
static const Node *groups_as_images(const Transposed *t, const Node *x) {
    Shape shape = x->shape;
    shape.sizes[0] = size_multiply(t->c->sizes, shape.sizes[0], t->groups);
    shape.sizes[1] = size_divide(t->c->sizes, shape.sizes[1], t->groups);
    return compose_reshape(t->c, x, &shape);
}

/* Moves the phases of axis i from the front of each group's channels to their places on that axis.
 */
static const Node *interleave(const Transposed *t, const Node *phases, int i) {
    Composer *c = t->c;
    const Axis *axis = &t->axes[i];
    const Size *stride = size_constant(c->sizes, axis->stride);
    const Size *filters = size_divide(c->sizes, phases->shape.sizes[1], stride);
    Shape shape = shape_split(&phases->shape, 1, stride, filters);
    const Node *y = compose_move_axis(c, compose_reshape(c, phases, &shape), 1, 3 + i);
    y = compose_merge_axes(c, y, 2 + i);
    shape = y->shape;
    shape.sizes[0] = t->x->shape.sizes[0];
    shape.sizes[1] = size_multiply(c->sizes, filters, t->groups);
    return crop(c, compose_reshape(c, y, &shape), 2 + i, axis->crop, axis->length);
}

/* The result is whole along spatial axis i and those after it. Along each one before, it has only
 * the steps of the run that has been chosen, whose phases are among the channels. */
static const Node *transpose_from(Transposed *t, const Node *weight, int i) {
    if (i == t->axis_count)
        return convolve_runs(t, weight);
    const Axis *axis = &t->axes[i];
    const Node *parts[MAX_DILATED_STRIDE];
    int count = 0;
    for (int64_t phase = 0; phase < axis->stride; phase += t->runs[i].phases) {
        Run run = t->runs[i] = run_from(axis, phase);
        const Node *part = run.taps
                               ? transpose_from(t, taps_of_run(t->c, weight, i, axis, run), i + 1)
                               : without_taps(t, i);
        parts[count++] = groups_as_images(t, part);
    }
    Node joined = {OP_CONCAT, .operand_count = count, .operands = parts, .attributes.axis = 1};
    return interleave(t, compose(t->c, joined), i);
}

const Node *define_conv_transpose(Composer *c) {
    const Node *x = c->node->operands[0], *weight = c->node->operands[1];
    if (x->shape.rank < weight->shape.rank) {
        Shape batch = shape_split(&x->shape, 0, size_constant(c->sizes, 1), x->shape.sizes[0]);
        x = compose_reshape(c, x, &batch);
    }
    Transposed t = {c, x, node_operand(c->node, 2), size_constant(c->sizes, c->attributes->groups),
                    weight->shape.rank - 2};
    const Size *const *lengths = &c->node->shape.sizes[c->node->shape.rank - t.axis_count];
    for (int i = 0; i < t.axis_count; i++)
        t.axes[i] = describe_axis(c, i, x->shape.sizes[2 + i], lengths[i]);

    const Size *channels = size_divide(c->sizes, weight->shape.sizes[0], t.groups);
    Shape by_group = shape_split(&weight->shape, 0, t.groups, channels);
    return transpose_from(&t, compose_move_axis(c, compose_reshape(c, weight, &by_group), 2, 1), 0);
}
