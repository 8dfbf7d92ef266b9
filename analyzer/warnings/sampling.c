/* Uniform random numbers in a dtype that is too coarse for what is done with them.
 *
 * A dtype with p significant bits spaces the upper half of [0, 1) by 2^-p, which is 1/256 in bf16.
 * A draw is followed through views, casts and arithmetic with constants, with the length of the
 * interval that it then covers. These uses need a finer grid than that:
 *
 *     rand * 1000        steps of 4, so most of the timesteps are never drawn
 *     rand < 0.001       the probability is less than one step
 *     log(rand)          the tail is cut off, as in Gumbel noise
 *     argsort(rand)      of more elements than there are steps: ties keep their order */
#include <math.h>

#include "analyzer/typing/lineage.h"
#include "analyzer/warnings/warnings.h"

typedef struct Draw {
    const Site *site; /* where it got its coarsest dtype */
    DType dtype;
    bool is_cast; /* and not drawn in that dtype */
    double low, high;
} Draw;

static double count_steps(const Draw *draw) {
    return ldexp(1, dtype_traits(draw->dtype)->precision);
}

static void warn(Builder *builder, const Site *site, const Draw *draw, const char *consequence) {
    const char *dtype = dtype_name(draw->dtype);
    Finding *finding = report(builder->findings, CODE_COARSE_SAMPLING, site,
                              "random numbers in %s are up to 1/%.0f of their range apart, so %s",
                              dtype, count_steps(draw), consequence);
    finding_note(finding, NOTE_CAUSE, draw->site, "they are %s %s here",
                 draw->is_cast ? "rounded to" : "drawn in", dtype);
    finding_fix(finding, "%s",
                dtype_bytes(draw->dtype) <= 2
                    ? "draw them in f32, and narrow only what is computed from them"
                    : "draw integers, or draw them in f64");
}

static const Edge *constant_beside(const Application *application, int index) {
    const Edge *other =
        application->draft.operand_count == 2 ? application->operands[1 - index] : NULL;
    return other && range_is_constant(other->range) ? other : NULL;
}

/* JAX puts random bits under the exponent of 1.0, which gives a number in [1, 2). */
static bool is_made_of_random_bits(const Application *application, const Edge *result) {
    const Edge *bits = application->draft.op == OP_BITCAST ? application->operands[0] : NULL;
    return bits && bits->wire && application->site->dialect == DIALECT_JAX &&
           dtype_is_float(result->dtype) && node_values(bits->wire->node)->op == OP_OR;
}

/* The sigmoid of a normal draw is how flow matching picks its timesteps. */
static bool is_logit_normal(const Application *application) {
    if (application->draft.op != OP_SIGMOID || !application->operands[0]->wire)
        return false;
    const Node *node = node_values(application->operands[0]->wire->node);
    if (node->op == OP_ADD)
        node = node_values(node->operands[0]);
    if (node->op == OP_MUL)
        node = node_values(node->operands[0]);
    return node->op == OP_RANDN;
}

/* False if the result is no longer such a draw. */
static bool transform(const Application *application, int index, Draw *draw) {
    Op op = application->draft.op;
    if (only_moves_values(op) || op == OP_CLAMP || op == OP_FLOOR || op == OP_ROUND)
        return index == 0;
    if (op == OP_IN_PLACE)
        return index == 1;
    const Edge *constant = constant_beside(application, index);
    if (!constant && op != OP_NEG)
        return false;
    double c = constant ? constant->range.bounds.low : 0, scale = 1, shift = 0;
    switch (op) {
    case OP_NEG: scale = -1; break;
    case OP_MUL: scale = c; break;
    case OP_DIV: scale = index == 0 ? 1 / c : NAN; break;
    case OP_ADD: shift = c; break;
    case OP_SUB:
        scale = index == 0 ? 1 : -1;
        shift = -scale * c;
        break;
    case OP_MAXIMUM:
    case OP_MINIMUM: break;
    default: return false;
    }
    double a = draw->low * scale + shift, b = draw->high * scale + shift;
    draw->low = fmin(a, b);
    draw->high = fmax(a, b);
    return isfinite(a) && isfinite(b) && a != b;
}

/* What goes wrong in an op that ends the draw's path, or NULL. */
static const char *misuse(Arena *arena, const Application *application, int index,
                          const Draw *draw) {
    Op op = application->draft.op;
    if (dtype_bytes(draw->dtype) > 2)
        return NULL;
    if (op == OP_LOG && fabs(draw->low) < draw->high / count_steps(draw))
        return "their logarithms lack the tail of the distribution";
    if (op == OP_ARGSORT || op == OP_SORT || op == OP_TOPK) {
        const Shape *shape = edge_shape(application->operands[0]);
        int axis = application->draft.attributes.axis;
        const Size *count = shape->rank ? shape->sizes[axis < 0 ? axis + shape->rank : axis] : NULL;
        return count && size_is_constant(count) && (double)count->constant > count_steps(draw)
                   ? "many of these are tied, and their order is not random"
                   : NULL;
    }
    const Edge *bound = constant_beside(application, index);
    if (!bound || (op != OP_LT && op != OP_LE && op != OP_GT && op != OP_GE))
        return NULL;
    double below = (bound->range.bounds.low - draw->low) / (draw->high - draw->low);
    double chance = fmin(below, 1 - below);
    return chance > 0 && chance * count_steps(draw) < 1
               ? arena_format(arena, "they cannot give a probability of %.3g", chance)
               : NULL;
}

/* The spacing of f32 matters only where the numbers become integers, such as a row's index. */
static bool skips_integers(const Application *application, const Draw *draw, const Edge *result) {
    Op op = application->draft.op;
    bool counts = dtype_bytes(draw->dtype) <= 2 || dtype_is_integer(result->dtype) ||
                  op == OP_FLOOR || op == OP_ROUND;
    return counts && draw->dtype != DT_F64 && draw->high - draw->low > count_steps(draw);
}

static void follow(Builder *builder, const Application *application, int index, Edge *result) {
    Draw draw = *application->operands[index]->draw;
    const char *consequence = misuse(builder->arena, application, index, &draw);
    if (!consequence && (result->dtype == DT_BOOL || !transform(application, index, &draw)))
        return;
    if (is_wider_float(draw.dtype, result->dtype) && dtype_bytes(result->dtype) <= 2)
        draw = (Draw){application->site, result->dtype, true, draw.low, draw.high};
    if (!consequence && skips_integers(application, &draw, result))
        consequence = arena_format(
            builder->arena, "between %.10g and %.10g they skip whole numbers", draw.low, draw.high);
    if (consequence)
        warn(builder, application->site, &draw, consequence);
    else
        result->draw = arena_copy(builder->arena, &draw, sizeof draw);
}

void inspect_sampling(Builder *builder, const Application *application, Edge *result) {
    bool is_bits = is_made_of_random_bits(application, result);
    if (application->draft.op == OP_RAND || is_bits || is_logit_normal(application)) {
        Draw draw = {application->site, result->dtype, false, is_bits, is_bits + 1};
        result->draw = arena_copy(builder->arena, &draw, sizeof draw);
    }
    for (int i = 0; i < application->draft.operand_count && !result->draw; i++) {
        const Edge *operand = application->operands[i];
        /* Integers of a known range are for values.c to judge. */
        if (operand && operand->draw &&
            !(dtype_is_integer(operand->dtype) && operand->range.source))
            follow(builder, application, i, result);
    }
}
