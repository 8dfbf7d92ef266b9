/* Reductions that are made of simpler ones. */
#include <math.h>

#include "graph/composite.h"

/* Over the composite's own axes, which stay as sizes of 1. */
static const Node *reduce(Composer *c, Op op, const Node *x) {
    return COMPOSE_WITH(c, op, (.axes = c->attributes->axes, .keep = true), x);
}

static const Size *count_terms(Composer *c) {
    const Shape *shape = &node_operand(c->node, 0)->shape;
    const Size *count = size_constant(c->sizes, 1);
    for (int i = 0; i < c->attributes->axes.count; i++)
        count = size_multiply(c->sizes, count, shape->sizes[c->attributes->axes.items[i]]);
    return count;
}

/* ~x reverses the order of integers, and unlike -x never overflows. */
const Node *define_argmin(Composer *c) {
    const Node *x = wide_operand(c, 0);
    const Node *reversed = COMPOSE(c, dtype_is_float(x->dtype) ? OP_NEG : OP_NOT, x);
    return COMPOSE_WITH(c, OP_ARGMAX, (.axis = c->attributes->axis), reversed);
}

/* In two passes, since the mean of the squares less the square of the mean would cancel. */
const Node *define_var(Composer *c) {
    const Node *x = wide_operand(c, 0);
    const Node *deviations = COMPOSE(c, OP_SUB, x, reduce(c, OP_MEAN, x));
    const Node *total = reduce(c, OP_SUM, COMPOSE(c, OP_MUL, deviations, deviations));
    const Node *count = compose_size(c, count_terms(c), c->wide);
    const Node *freedom = COMPOSE(c, OP_SUB, count, number(c, c->attributes->correction));
    return COMPOSE(c, OP_DIV, total, COMPOSE(c, OP_RELU, freedom));
}

const Node *define_std(Composer *c) {
    return COMPOSE(c, OP_SQRT, define_var(c));
}

/* OP_MAX refuses an empty axis. So an axis that may be empty first gets an element of -infinity. */
static const Node *maximum_of_any_count(Composer *c, const Node *x) {
    char lowest[DTYPE_MAX_BYTES] = {0};
    dtype_store_real(x->dtype, lowest, -INFINITY);
    const Size *zero = size_constant(c->sizes, 0);
    for (int i = 0; i < c->attributes->axes.count; i++) {
        int axis = (int)c->attributes->axes.items[i];
        const Size *length = x->shape.sizes[axis];
        if (size_range(length).low < 1)
            x = COMPOSE_WITH(
                c, OP_PAD,
                (.axis = axis, .before = zero, .after = size_constant(c->sizes, 1), .data = lowest),
                x);
    }
    return reduce(c, OP_MAX, x);
}

/* The largest term is taken out so that exp cannot overflow. An infinite one stays, since taking it
 * from itself would give NaN. */
const Node *define_logsumexp(Composer *c) {
    const Node *x = wide_operand(c, 0), *top = maximum_of_any_count(c, x);
    top = COMPOSE(c, OP_WHERE, COMPOSE(c, OP_ISINF, top), number(c, 0), top);
    const Node *total = reduce(c, OP_SUM, COMPOSE(c, OP_EXP, COMPOSE(c, OP_SUB, x, top)));
    return COMPOSE(c, OP_ADD, COMPOSE(c, OP_LOG, total), top);
}
