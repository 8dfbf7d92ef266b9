/* Activations, as PyTorch's kernels compute them. Each passes a NaN on. */
#include <math.h>

#include "graph/composite.h"
#include "graph/infer.h"

/* x where it is above 0, and `otherwise` elsewhere. */
static const Node *if_not_positive(Composer *c, const Node *x, const Node *otherwise) {
    return COMPOSE(c, OP_WHERE, COMPOSE(c, OP_GT, x, number(c, 0)), x, otherwise);
}

static const Node *times(Composer *c, const Node *x, double factor) {
    return factor == 1 ? x : COMPOSE(c, OP_MUL, x, number(c, factor));
}

static const Node *between(Composer *c, const Node *x, double low, double high) {
    return COMPOSE(c, OP_CLAMP, x, number(c, low), number(c, high));
}

/* ---- Rectifiers --------------------------------------------------------------------------- */

const Node *define_leaky_relu(Composer *c) {
    const Node *x = wide_operand(c, 0);
    return if_not_positive(c, x, times(c, x, c->attributes->alpha));
}

Status infer_prelu(Inference *in) {
    const Shape *x = operand_shape(in, 0), *weight = operand_shape(in, 1);
    in->node->shape = *x;
    TRY(check_rank(in, "weight", weight, 0, 1));
    const Size *count = shape_count(in->sizes, weight);
    const Size *channels = x->rank > 1 ? x->sizes[1] : size_constant(in->sizes, 1);
    if (!size_is(count, 1) && !require_equal(in, count, channels))
        return REFUSE(in, "needs one weight, or one for each channel of %s, but has %s",
                      shape_text(in, x), shape_text(in, weight));
    return DTYPEC_OK;
}

const Node *define_prelu(Composer *c) {
    const Node *x = wide_operand(c, 0), *weight = wide_operand(c, 1);
    Shape along_channels = {x->shape.rank ? x->shape.rank - 1 : 0};
    for (int i = 0; i < along_channels.rank; i++)
        along_channels.sizes[i] =
            i ? size_constant(c->sizes, 1) : shape_count(c->sizes, &weight->shape);
    weight = compose_reshape(c, weight, &along_channels);
    return if_not_positive(c, x, COMPOSE(c, OP_MUL, x, weight));
}

/* ---- Exponential linear units ------------------------------------------------------------- */

static const Node *elu(Composer *c, double alpha, double input_scale) {
    const Node *x = wide_operand(c, 0);
    return if_not_positive(c, x, times(c, COMPOSE(c, OP_EXPM1, times(c, x, input_scale)), alpha));
}

const Node *define_elu(Composer *c) {
    return elu(c, c->attributes->alpha, 1);
}

const Node *define_selu(Composer *c) {
    return times(c, elu(c, 1.6732632423543772, 1), 1.0507009873554805);
}

Status infer_celu(Inference *in) {
    return in->attributes->alpha != 0 ? infer_broadcast(in)
                                      : REFUSE(in, "needs an alpha other than 0");
}

const Node *define_celu(Composer *c) {
    return elu(c, c->attributes->alpha, 1 / c->attributes->alpha);
}

/* ---- Piecewise linear --------------------------------------------------------------------- */

Status infer_hardtanh(Inference *in) {
    double low = in->attributes->low, high = in->attributes->high;
    if (!(low <= high))
        return REFUSE(in, "needs its low bound, %g, to be at most its high bound, %g", low, high);
    return infer_broadcast(in);
}

/* A bound beyond an integer dtype must not wrap round. */
static double within_dtype(Composer *c, double bound) {
    const DTypeTraits *traits = dtype_traits(c->wide);
    return dtype_is_float(c->wide) ? bound : fmin(fmax(bound, traits->lowest), traits->highest);
}

const Node *define_hardtanh(Composer *c) {
    return between(c, wide_operand(c, 0), within_dtype(c, c->attributes->low),
                   within_dtype(c, c->attributes->high));
}

const Node *define_relu6(Composer *c) {
    return between(c, wide_operand(c, 0), 0, 6);
}

static const Node *ramp(Composer *c, const Node *x) {
    return between(c, COMPOSE(c, OP_ADD, x, number(c, 3)), 0, 6);
}

/* As on CUDA, it multiplies by a sixth, which is much faster than a division. */
const Node *define_hardsigmoid(Composer *c) {
    return times(c, ramp(c, wide_operand(c, 0)), 1.0 / 6);
}

const Node *define_hardswish(Composer *c) {
    const Node *x = wide_operand(c, 0);
    return COMPOSE(c, OP_MUL, x, times(c, ramp(c, x), 1.0 / 6));
}

/* ---- Smooth ------------------------------------------------------------------------------- */

const Node *define_mish(Composer *c) {
    const Node *x = wide_operand(c, 0);
    return COMPOSE(c, OP_MUL, x, COMPOSE(c, OP_TANH, COMPOSE(c, OP_SOFTPLUS, x)));
}

const Node *define_softsign(Composer *c) {
    const Node *x = wide_operand(c, 0);
    return COMPOSE(c, OP_DIV, x, COMPOSE(c, OP_ADD, COMPOSE(c, OP_ABS, x), number(c, 1)));
}

/* min(x, 0) - log(1 + exp(-|x|)), in which nothing overflows. */
const Node *define_log_sigmoid(Composer *c) {
    const Node *x = wide_operand(c, 0);
    const Node *small = COMPOSE(c, OP_EXP, COMPOSE(c, OP_NEG, COMPOSE(c, OP_ABS, x)));
    const Node *logarithm = COMPOSE(c, OP_LOG1P, small);
    return COMPOSE(c, OP_SUB, COMPOSE(c, OP_MINIMUM, x, number(c, 0)), logarithm);
}

/* ---- Gated -------------------------------------------------------------------------------- */

Status infer_glu(Inference *in) {
    const Shape *x = operand_shape(in, 0);
    TRY(check_rank(in, "input", x, 1, MAX_RANK));
    TRY(infer_along_axis(in));
    const Size **length = &in->node->shape.sizes[in->attributes->axis];
    if (!require_multiple(in, *length, size_constant(in->sizes, 2), length))
        return REFUSE(in, "cannot halve axis %d of %s", in->attributes->axis, shape_text(in, x));
    return DTYPEC_OK;
}

static const Node *half(Composer *c, int which) {
    int axis = c->attributes->axis;
    const Size *length = c->node->shape.sizes[axis];
    const Size *start = which ? length : size_constant(c->sizes, 0);
    const Size *stop = size_add(c->sizes, start, length);
    const Node *part = COMPOSE_WITH(c, OP_SLICE, (.axis = axis, .start = start, .stop = stop),
                                    node_operand(c->node, 0));
    return compose_cast(c, compose_reshape(c, part, &c->node->shape), c->wide);
}

const Node *define_glu(Composer *c) {
    const Node *values = half(c, 0), *gates = half(c, 1);
    return COMPOSE(c, OP_MUL, values, COMPOSE(c, OP_SIGMOID, gates));
}
