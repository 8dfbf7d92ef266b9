#include "graph/infer.h"

#include <inttypes.h>

#include "graph/size_internal.h"

static ShapeRule *const shape_rules[OP_COUNT] = {
#define MAP(...) infer_broadcast,
#define OP(enumerator, name, family, shape, ...) shape,
#define COMPOSITE(enumerator, name, family, shape, ...) shape,
#define RESULT(enumerator, name, op, index, shape, ...) shape,
#include "graph/ops.def"
};

/* An empty axis is left out, since the others' strides must fit too. */
static Status check_byte_count(Inference *in) {
    const Shape *shape = &in->node->shape;
    int64_t bytes = dtype_bytes(in->node->dtype);
    for (int i = 0; i < shape->rank; i++) {
        const Size *size = shape->sizes[i];
        if (!size->term_count && size->constant &&
            __builtin_mul_overflow(bytes, size->constant, &bytes))
            return REFUSE(in, "gives %s, which is too large for any memory", shape_text(in, shape));
    }
    return DTYPEC_OK;
}

Status infer_shape(Inference *in) {
    bool earlier = size_pool_take_fault(in->sizes);
    Status status = shape_rules[in->node->op](in);
    if (size_pool_restore_fault(in->sizes, earlier))
        return REFUSE(in, "has sizes that overflow 64 bits or are too complex");
    TRY(status);
    Shape *shape = &in->node->shape;
    for (int i = 0; i < shape->rank; i++)
        shape->sizes[i] = size_simplify(in->sizes, shape->sizes[i]);
    return check_byte_count(in);
}

/* ---- Messages ----------------------------------------------------------------------------- */

void describe_refusal(const Inference *in, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *reason = arena_vformat(in->graph->arena, format, arguments);
    va_end(arguments);
    error_set(in->error, DTYPEC_BAD_MODEL, "%s %s", op_name(in->node->op), reason);
}

const char *shape_text(const Inference *in, const Shape *shape) {
    Text text = {in->graph->arena};
    shape_print(&text, shape);
    return text_string(&text);
}

const char *size_text(const Inference *in, const Size *size) {
    return size_string(in->graph->arena, size);
}

/* ---- Requirements ------------------------------------------------------------------------- */

static void add_requirement(Inference *in, Requirement wanted) {
    for (const Requirement *known = in->node->requirements; known; known = known->next)
        if (known->relation == wanted.relation && known->left == wanted.left &&
            known->right == wanted.right)
            return;
    wanted.next = in->node->requirements;
    in->node->requirements = arena_copy(in->graph->arena, &wanted, sizeof wanted);
}

bool require_equal(Inference *in, const Size *a, const Size *b) {
    if (a == b)
        return true;
    if (size_proves_different(in->sizes, a, b))
        return false;
    add_requirement(in, (Requirement){REQUIRE_EQUAL, a, b});
    return true;
}

bool require_at_most(Inference *in, const Size *a, const Size *b) {
    if (size_proves_at_most(in->sizes, a, b))
        return true;
    if (size_is(size_less(in->sizes, b, a), 1))
        return false;
    add_requirement(in, (Requirement){REQUIRE_AT_MOST, a, b});
    return true;
}

bool require_at_least(Inference *in, const Size *size, int64_t least) {
    if (size_is_constant(size))
        return size->constant >= least;
    return require_at_most(in, size_constant(in->sizes, least), size);
}

bool require_multiple(Inference *in, const Size *size, const Size *divisor, const Size **quotient) {
    if (size_is(divisor, 0))
        return false;
    *quotient = size_divide(in->sizes, size, divisor);
    return require_equal(in, size, size_multiply(in->sizes, *quotient, divisor));
}

bool require_shape(Inference *in, const Shape *a, const Shape *b) {
    Shape merged = *a;
    return merge_shape(in, &merged, b);
}

bool require_vector(Inference *in, const Shape *shape, const Size *length) {
    return shape->rank == 1 && require_equal(in, shape->sizes[0], length);
}

bool require_broadcast_to(Inference *in, const Shape *from, const Shape *to) {
    if (from->rank > to->rank)
        return false;
    for (int i = 0; i < from->rank; i++)
        if (!size_is(from->sizes[i], 1) &&
            !require_equal(in, from->sizes[i], to->sizes[to->rank - from->rank + i]))
            return false;
    return true;
}

bool merge_size(Inference *in, const Size **merged, const Size *other) {
    if (*merged == other)
        return true;
    if (!require_equal(in, *merged, other))
        return false;
    if (size_weight(other) < size_weight(*merged))
        *merged = other;
    return true;
}

bool merge_shape(Inference *in, Shape *merged, const Shape *other) {
    Shape result = *merged;
    if (result.rank != other->rank)
        return false;
    for (int i = 0; i < result.rank; i++)
        if (!merge_size(in, &result.sizes[i], other->sizes[i]))
            return false;
    *merged = result;
    return true;
}

bool merge_broadcast(Inference *in, Shape *merged, const Shape *other) {
    Shape result = merged->rank >= other->rank ? *merged : *other;
    const Shape *shorter = merged->rank >= other->rank ? other : merged;
    for (int i = 0; i < shorter->rank; i++) {
        const Size **size = &result.sizes[result.rank - shorter->rank + i];
        if (size_is(*size, 1))
            *size = shorter->sizes[i];
        else if (!size_is(shorter->sizes[i], 1) && !merge_size(in, size, shorter->sizes[i]))
            return false;
    }
    *merged = result;
    return true;
}

/* ---- Arguments ---------------------------------------------------------------------------- */

const Shape *operand_shape(const Inference *in, int index) {
    const Node *operand = node_operand(in->node, index);
    return operand ? &operand->shape : NULL;
}

Status resolve_axis(Inference *in, const Shape *shape, int64_t axis, int *resolved) {
    int rank = shape->rank ? shape->rank : 1;
    if (axis < -rank || axis >= rank)
        return REFUSE(in, "was given axis %" PRId64 ", but %s has only axes %d to %d", axis,
                      shape_text(in, shape), -rank, rank - 1);
    *resolved = (int)(axis < 0 ? axis + rank : axis);
    return DTYPEC_OK;
}

Status resolve_reduction(Inference *in, dt_reduction fallback, unsigned allowed) {
    static const char *const names[] = {[DT_SUM] = "DT_SUM",
                                        [DT_MEAN] = "DT_MEAN",
                                        [DT_MAX] = "DT_MAX",
                                        [DT_MIN] = "DT_MIN",
                                        [DT_NO_REDUCTION] = "DT_NO_REDUCTION"};
    dt_reduction *reduction = &in->attributes->reduction;
    if (*reduction == DT_DEFAULT_REDUCTION)
        *reduction = fallback;
    if ((unsigned)*reduction > DT_NO_REDUCTION)
        return REFUSE(in, "was given %d, which is no dt_reduction", (int)*reduction);
    if (!(allowed >> *reduction & 1))
        return REFUSE(in, "cannot reduce with %s", names[*reduction]);
    return DTYPEC_OK;
}

Status check_rank(Inference *in, const char *role, const Shape *shape, int least, int most) {
    if (shape->rank >= least && shape->rank <= most)
        return DTYPEC_OK;
    const char *bound = least == most ? "" : shape->rank < least ? "at least " : "at most ";
    int wanted = shape->rank < least ? least : most;
    return REFUSE(in, "needs its %s to have %s%d %s, but it is %s", role, bound, wanted,
                  wanted == 1 ? "axis" : "axes", shape_text(in, shape));
}

Status check_given_shape(Inference *in, bool wildcards) {
    const Shape *shape = &in->node->shape;
    if (shape->rank < 0 || shape->rank > MAX_RANK)
        return REFUSE(in, "was given %d axes; the limit is %d", shape->rank, MAX_RANK);
    for (int i = 0; i < shape->rank; i++)
        if (!shape->sizes[i])
            return REFUSE(in, "was given no size for axis %d", i);
    for (int i = 0; i < shape->rank; i++)
        if (size_is_constant(shape->sizes[i]) && shape->sizes[i]->constant < (wildcards ? -1 : 0))
            return REFUSE(in, "was given a negative size in %s", shape_text(in, shape));
    return DTYPEC_OK;
}

Status require_no_negative_size(Inference *in) {
    const Shape *shape = &in->node->shape;
    for (int i = 0; i < shape->rank; i++)
        if (!require_at_least(in, shape->sizes[i], 0))
            return REFUSE(in, "was given a negative size in %s", shape_text(in, shape));
    return DTYPEC_OK;
}

Ints keep_ints(const Inference *in, const int64_t *items, int count) {
    if (!count)
        return (Ints){0};
    return (Ints){count, arena_copy(in->graph->arena, items, (size_t)count * sizeof *items)};
}
