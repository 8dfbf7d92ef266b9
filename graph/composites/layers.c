/* Instance norm and dropout. */
#include "graph/composites/layout.h"
#include "graph/infer.h"

const Node *define_instance_norm(Composer *c) {
    const Node *x = c->node->operands[0];
    const Size *channels = c->node->shape.sizes[1];
    double eps = c->attributes->eps;
    if (size_is_constant(channels) && channels->constant > 0 && channels->constant <= INT_MAX)
        return COMPOSE_WITH(c, OP_GROUP_NORM, (.groups = (int)channels->constant, .eps = eps), x,
                            node_operand(c->node, 1), node_operand(c->node, 2));

    /* A group norm needs a constant number of groups. */
    x = wide_operand(c, 0);
    while (x->shape.rank > 3)
        x = compose_merge_axes(c, x, 2);
    x = COMPOSE_WITH(c, OP_LAYER_NORM, (.eps = eps), x);
    const Node *weight = wide_operand(c, 1), *bias = wide_operand(c, 2);
    x = weight ? COMPOSE(c, OP_MUL, x, compose_along(c, weight, 1, 3)) : x;
    return bias ? COMPOSE(c, OP_ADD, x, compose_along(c, bias, 1, 3)) : x;
}

Status infer_instance_norm(Inference *in) {
    TRY(check_rank(in, "input", operand_shape(in, 0), 3, MAX_RANK));
    return infer_norm(in);
}

Status infer_dropout(Inference *in) {
    double p = in->attributes->probability;
    if (!(p >= 0 && p <= 1))
        return REFUSE(in, "needs a probability from 0 to 1, not %g", p);
    return infer_same_shape(in);
}

/* A dropped element is multiplied by 0, as in PyTorch, so a NaN is not hidden. */
const Node *define_dropout(Composer *c) {
    double p = c->attributes->probability;
    const Node *draw = compose(c, (Node){OP_RAND, DT_F32, c->node->shape});
    const Node *is_kept = COMPOSE(c, OP_GE, draw, compose_number(c, p, DT_F32));
    const Node *scale =
        COMPOSE(c, OP_WHERE, is_kept, number(c, p < 1 ? 1 / (1 - p) : 0), number(c, 0));
    return COMPOSE(c, OP_MUL, wide_operand(c, 0), scale);
}
