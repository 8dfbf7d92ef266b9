/* Recognises updates among the ops: see updates.h. */
#include "analyzer/warnings/updates.h"

#include <math.h>

#include "analyzer/typing/lineage.h"

/* `operand * factor`. Only the outermost constant counts, since an inner one may undo a loss scale.
 */
typedef struct Scaled {
    const Edge *operand;
    double factor;
    bool is_quotient; /* the constant was a divisor */
    bool is_square;   /* it was then multiplied by `operand` again */
} Scaled;

static bool is_narrow(DType dtype) {
    return dtype_is_float(dtype) && dtype_bytes(dtype) <= 2;
}

static bool is_weight(const Edge *edge) {
    return edge->stored && edge->stored->kind == STORED_PARAMETER;
}

/* ---- Products ----------------------------------------------------------------------------- */

static bool is_factor(const Edge *edge) {
    return range_is_constant(edge->range) && !edge_shape(edge)->rank;
}

static Scaled scaled_of(const Edge *edge) {
    return edge->scaled ? *edge->scaled : (Scaled){edge, 1};
}

static bool have_same_values(const Edge *edge, const Node *node) {
    return edge->wire && node_values(edge->wire->node) == node_values(node);
}

static Scaled scale(const Application *application) {
    const Edge *const *operands = application->operands;
    Op op = application->draft.op;
    if (op == OP_MUL && (is_factor(operands[0]) || is_factor(operands[1]))) {
        int factor = is_factor(operands[1]) && operands[0]->wire && !operands[0]->weak;
        factor = is_factor(operands[factor]) ? factor : !factor;
        return (Scaled){operands[!factor], operands[factor]->range.bounds.low};
    }
    if (op == OP_DIV && !operands[0]->scaled && is_factor(operands[1]))
        return (Scaled){operands[0], 1 / operands[1]->range.bounds.low, true};
    if (op != OP_MUL && op != OP_DIV && op != OP_NEG && op != OP_IN_PLACE && !only_moves_values(op))
        return (Scaled){0};
    const Scaled *inner = operands[op == OP_IN_PLACE]->scaled;
    bool squares = inner && op == OP_MUL && operands[1]->wire &&
                   have_same_values(inner->operand, operands[1]->wire->node);
    if (!inner || (op == OP_MUL && !squares))
        return (Scaled){0};
    return (Scaled){inner->operand, op == OP_NEG ? -inner->factor : inner->factor,
                    inner->is_quotient, inner->is_square || squares};
}

static bool is_square(Scaled term) {
    const Node *node = term.operand->wire ? node_values(term.operand->wire->node) : NULL;
    if (term.is_square || !node || (node->op != OP_MUL && node->op != OP_POW))
        return term.is_square;
    const Node *second = node_values(node->operands[1]);
    if (node->op == OP_MUL)
        return second == node_values(node->operands[0]);
    return second->op == OP_FULL && dtype_load_real(second->dtype, second->attributes.data) == 2;
}

/* ---- Sums --------------------------------------------------------------------------------- */

/* The dtype of a value before any cast widened it. */
static DType holding_dtype(const Edge *edge) {
    const Node *node = edge->wire->node;
    while (op_traits(node->op)->family == FAMILY_VIEW ||
           (node->op == OP_CAST && is_wider_float(node->dtype, node->operands[0]->dtype)))
        node = node->operands[0];
    return node->dtype;
}

/* Whether it is `new - old`, if the sign is 1, or `old - new`, if it is -1. */
static bool is_distance_from(const Edge *difference, const Edge *old, double sign) {
    const Node *node = difference->wire ? node_values(difference->wire->node) : NULL;
    return node && node->op == OP_SUB && have_same_values(old, node->operands[sign > 0]);
}

/* JAX may have rounded the decay to the dtype already. */
static bool add_up_to_one(double decay, double weight, DType dtype) {
    return weight > 0 && weight < 0.5 &&
           (fabs(decay + weight - 1) <= weight / 10 || decay == dtype_round(dtype, 1 - weight));
}

/* For `first + sign * second`, where `first` may be the old value. Its `old` is NULL if not. */
static Update recognise(const Application *application, int index, const Edge *result) {
    const Edge *first = application->operands[index], *second = application->operands[1 - index];
    Scaled old = scaled_of(first), term = scaled_of(second);
    if (!old.operand->wire || !shape_identical(edge_shape(old.operand), edge_shape(result)) ||
        !is_narrow(holding_dtype(old.operand)))
        return (Update){0};
    Update update = {UPDATE_AVERAGE,    application->site,
                     old.operand,       holding_dtype(old.operand),
                     fabs(term.factor), result};
    double weight = application->draft.op == OP_SUB ? -term.factor : term.factor;
    update.is_of_squares = is_square(term);
    update.is_of_weights = is_weight(term.operand) || (second->scaled && !first->scaled);
    if (second->scaled && (first->scaled ? add_up_to_one(old.factor, weight, update.dtype)
                                         : is_distance_from(term.operand, first, weight)))
        return update;

    /* Weight decay scales the old value a little first. */
    const Stored *stored = old.operand->stored;
    update.kind = UPDATE_STEP;
    if (stored && second->scaled && !term.is_quotient && fabs(old.factor - 1) < 0.05)
        return update;
    if (first->scaled || (stored && stored->kind == STORED_PARAMETER))
        return (Update){0};
    if (stored && stored->kind >= STORED_BUFFER && is_factor(second)) {
        update.kind = UPDATE_COUNT;
        update.amount = fabs(second->range.bounds.low);
        return update;
    }
    const Update *last = first->update;
    bool repeats =
        last && last->kind == UPDATE_SUM && span_equal(last->site->span, update.site->span);
    update.kind = UPDATE_SUM;
    update.amount = repeats ? last->amount + last->skipped + 1 : 1;
    return update;
}

static bool is_carry(const Edge *edge) {
    return node_values(edge->wire->node)->op == OP_CARRY;
}

/* Any sum is a running one of one term, so that is the last resort. */
static Update recognise_sum(const Application *application, const Edge *result) {
    Update left = recognise(application, 0, result);
    if (application->draft.op == OP_SUB || (left.old && left.kind == UPDATE_AVERAGE))
        return left;
    Update right = recognise(application, 1, result);
    bool is_better =
        right.old && (right.kind != UPDATE_SUM || right.amount > 1 || is_carry(right.old));
    return is_better && (!left.old || left.kind == UPDATE_SUM || right.kind == UPDATE_AVERAGE)
               ? right
               : left;
}

static Update recognise_lerp(const Application *application, const Edge *result) {
    const Edge *const *operands = application->operands;
    double weight = operands[2]->range.bounds.low;
    const Edge *old = operands[weight > 0.5];
    if (!range_is_constant(operands[2]->range) || !old->wire || !is_narrow(holding_dtype(old)))
        return (Update){0};
    return (Update){UPDATE_AVERAGE,
                    application->site,
                    old,
                    holding_dtype(old),
                    fmin(weight, 1 - weight),
                    result,
                    is_square(scaled_of(operands[weight <= 0.5])),
                    is_weight(operands[weight <= 0.5])};
}

/* `w *= 1 - lr * weight_decay`, or else the first half of a moving average. */
static Update recognise_decay(const Application *application, const Edge *result) {
    const Stored *stored = result->stored;
    if (!result->scaled || result->scaled->operand != application->operands[0] || !stored ||
        stored->kind != STORED_PARAMETER || !is_narrow(result->dtype))
        return (Update){0};
    return (Update){UPDATE_DECAY,
                    application->site,
                    application->operands[0],
                    result->dtype,
                    fabs(1 - result->scaled->factor),
                    result};
}

/* ---- Keeping and excusing ----------------------------------------------------------------- */

void updates_keep(Builder *builder, Update *update) {
    if (!builder->findings->muted)
        PUSH(builder->arena, &builder->updates, update);
}

static bool is_long_sum(const Update *update) {
    return update->amount > ldexp(1, dtype_traits(update->dtype)->precision);
}

/* Two losses may be mixed with the weights of an average too, but neither of them lasts. */
static bool lasts(const Edge *old) {
    return old->stored || old->accumulator || (old->update && old->update->kind == UPDATE_AVERAGE);
}

/* Whether the result can be nothing but the old value's successor. */
static bool is_evident(const Update *update) {
    switch (update->kind) {
    case UPDATE_AVERAGE: return lasts(update->old);
    case UPDATE_STEP: return update->old->stored->kind == STORED_PARAMETER;
    case UPDATE_SUM: return is_long_sum(update);
    default: return false;
    }
}

static void replace_old_value(Builder *builder, const Edge *value, bool is_in_place) {
    Update *update = value->update;
    if (update && value->dtype != update->dtype)
        update->is_excused = true;
    else if (update && update->kind != UPDATE_SUM && (is_in_place || lasts(update->old)))
        updates_keep(builder, update);
}

void updates_write_back(Builder *builder, const Edge *value) {
    replace_old_value(builder, value, false);
}

void updates_carry(Builder *builder, const Edge *carry, const Edge *next, double trips) {
    Update *update = next->update;
    if (!update || !have_same_values(update->old, carry->wire->node))
        return;
    if (update->kind == UPDATE_SUM)
        update->amount *= trips;
    if (update->kind != UPDATE_SUM || is_long_sum(update))
        updates_keep(builder, update);
}

/* `new - old` is how much of the update arrived, which Kahan summation carries over. */
static void excuse_if_compensated(const Application *application) {
    for (int i = 0; i < 2; i++) {
        Update *update = application->operands[i]->update;
        const Edge *other = application->operands[1 - i];
        if (update && other->wire && have_same_values(update->old, other->wire->node))
            update->is_excused = true;
    }
}

/* A wide result that is added to is a master copy. */
static void excuse_if_continued(const Edge *first) {
    if (first->update && first->dtype != first->update->dtype)
        first->update->is_excused = true;
}

static Update recognise_op(const Application *application, const Edge *result) {
    switch (application->draft.op) {
    case OP_ADD:
    case OP_SUB: return recognise_sum(application, result);
    case OP_LERP: return recognise_lerp(application, result);
    case OP_IN_PLACE: return recognise_decay(application, result);
    default: return (Update){0};
    }
}

static Update *find_update(Builder *builder, const Application *application, const Edge *result) {
    Op op = application->draft.op;
    const Edge *const *operands = application->operands;
    if (only_moves_values(op) || (op == OP_IN_PLACE && operands[1]->update))
        return operands[op == OP_IN_PLACE]->update;
    if (op == OP_SUB)
        excuse_if_compensated(application);
    if (op == OP_ADD || op == OP_SUB || op == OP_LERP)
        excuse_if_continued(scaled_of(operands[0]).operand);
    Update update = recognise_op(application, result);
    if (!update.old)
        return NULL;
    Update *last = operands[0]->update;
    if (update.kind == UPDATE_AVERAGE && last && last->kind == UPDATE_DECAY)
        last->is_excused = true;
    return arena_copy(builder->arena, &update, sizeof update);
}

void inspect_updates(Builder *builder, const Application *application, Edge *result) {
    if (!dtype_is_float(result->dtype))
        return;
    Scaled scaled = scale(application);
    if (scaled.operand)
        result->scaled = arena_copy(builder->arena, &scaled, sizeof scaled);
    Update *update = result->update = find_update(builder, application, result);
    if (update && application->draft.op == OP_IN_PLACE)
        replace_old_value(builder, result, true);
    if (update && result->dtype == update->dtype && is_evident(update))
        updates_keep(builder, update);
}
