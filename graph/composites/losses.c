/* Losses that compare their input with a target, element by element. */
#include "graph/composite.h"

static const Node *reduce_losses(Composer *c, const Node *losses) {
    switch (c->attributes->reduction) {
    case DT_MEAN: return COMPOSE(c, OP_MEAN, losses);
    case DT_SUM: return COMPOSE(c, OP_SUM, losses);
    default: return losses;
    }
}

const Node *define_mse_loss(Composer *c) {
    const Node *x = wide_operand(c, 0), *target = wide_operand(c, 1);
    const Node *difference = COMPOSE(c, OP_SUB, x, target);
    return reduce_losses(c, COMPOSE(c, OP_MUL, difference, difference));
}

/* PyTorch keeps the logarithm above -100, so that a probability of 0 costs a finite amount. */
static const Node *weighted(Composer *c, const Node *weight, const Node *logarithm) {
    return COMPOSE(c, OP_MUL, weight, COMPOSE(c, OP_MAXIMUM, logarithm, number(c, -100)));
}

/* log(1 - x). The subtraction rounds away most of a small x, so what it lost is added back: near
 * 1, log(rest + lost) is log(rest) + lost. */
static const Node *log_of_complement(Composer *c, const Node *x) {
    const Node *one = number(c, 1), *rest = COMPOSE(c, OP_SUB, one, x);
    const Node *lost = COMPOSE(c, OP_SUB, COMPOSE(c, OP_SUB, one, rest), x);
    return COMPOSE(c, OP_ADD, COMPOSE(c, OP_LOG, rest), lost);
}

const Node *define_binary_cross_entropy(Composer *c) {
    const Node *x = wide_operand(c, 0), *target = wide_operand(c, 1);
    const Node *other_target = COMPOSE(c, OP_SUB, number(c, 1), target);
    const Node *own = weighted(c, target, COMPOSE(c, OP_LOG, x));
    const Node *other = weighted(c, other_target, log_of_complement(c, x));
    return reduce_losses(c, COMPOSE(c, OP_NEG, COMPOSE(c, OP_ADD, own, other)));
}
