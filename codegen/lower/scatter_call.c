/* Decides whether a scatter is worth a CALL_SCATTER, and puts its operands in one of the call's two
 * forms: whole slices named by a list, or single elements named by flat positions. */
#include "codegen/lower/scatter_call.h"

#include "codegen/ir/row_calls.h"

enum {
    SLICE_BYTES = 32, /* a narrower slice is scattered an element at a time */
    FEW_TARGETS = 16, /* a generated kernel does this many faster than they can be sorted */
    MANY_TARGETS = 1024,
    TINY_SOURCE = 256, /* in elements */
};

/* The shape as [outer, extent, inner]: the axes before `axis`, that axis, and those after it. */
static Shape split_at_axis(SizePool *sizes, const Shape *shape, int axis) {
    Shape merged = shape_merge(sizes, shape, axis + 1, shape->rank);
    return shape_merge(sizes, &merged, 0, axis);
}

static bool is_zeros(const Value *x) {
    while (x->kind == VALUE_RESHAPE || x->kind == VALUE_VIEW)
        x = x->operands[0];
    return x->kind == VALUE_LITERAL && !x->bits;
}

static Strided flat_targets(IrProgram *program, Value *targets) {
    Shape flat = {1, {shape_count(program->sizes, &targets->shape)}};
    targets = value_cast(program, targets, program->target.cuda ? DT_U32 : DT_I64);
    return dense_operand(program, value_reshape(program, targets, &flat), NULL);
}

static void take_slices(IrProgram *program, const Scatter *scatter, Call *call) {
    Shape x = split_at_axis(program->sizes, &scatter->x->shape, scatter->axis);
    Shape source = split_at_axis(program->sizes, &scatter->source->shape, scatter->axis);
    call->operands[SCATTER_TARGETS] = flat_targets(program, scatter->list);
    call->operands[SCATTER_SOURCE] =
        strided_operand(program, value_reshape(program, scatter->source, &source), 2);
    call->sizes[SCATTER_OUTER] = x.sizes[0];
    call->sizes[SCATTER_EXTENT] = x.sizes[1];
    call->sizes[SCATTER_COUNT] = source.sizes[1];
    call->sizes[SCATTER_INNER] = x.sizes[2];
}

/* Where in x each element of the source goes. */
static Value *positions(IrProgram *program, const Scatter *scatter) {
    const Shape *shape = &scatter->index->shape;
    Value *position = NULL;
    for (int axis = 0; axis < shape->rank; axis++) {
        Value *coordinate = axis == scatter->axis
                                ? scatter->index
                                : value_iota(program, shape->rank, axis, shape->sizes[axis]);
        if (position) {
            Value *extent = value_size(program, scatter->x->shape.sizes[axis]);
            position = value_binary(program, OP_MUL, position, extent);
        }
        position = position ? value_binary(program, OP_ADD, position, coordinate) : coordinate;
    }
    return position;
}

static void take_elements(IrProgram *program, const Scatter *scatter, Call *call) {
    SizePool *sizes = program->sizes;
    const Shape *x = &scatter->x->shape, *source = &scatter->source->shape;
    int shared = 0; /* leading axes */
    while (shared < scatter->axis && x->sizes[shared] == source->sizes[shared])
        shared++;
    Shape flat = {1, {shape_count(sizes, source)}};
    call->operands[SCATTER_TARGETS] = flat_targets(program, positions(program, scatter));
    call->operands[SCATTER_SOURCE] =
        strided_operand(program, value_reshape(program, scatter->source, &flat), -1);
    call->sizes[SCATTER_OUTER] = shape_merge(sizes, x, 0, shared).sizes[0];
    call->sizes[SCATTER_EXTENT] = shape_merge(sizes, x, shared, x->rank).sizes[shared];
    call->sizes[SCATTER_COUNT] = shape_merge(sizes, source, shared, x->rank).sizes[shared];
    call->sizes[SCATTER_INNER] = size_constant(sizes, 1);
}

static bool has_wide_slices(IrProgram *program, const Scatter *scatter) {
    const Size *inner = split_at_axis(program->sizes, &scatter->x->shape, scatter->axis).sizes[2];
    return scatter->list && size_range(inner).high >= SLICE_BYTES / dtype_bytes(scatter->x->dtype);
}

static bool is_better_as_call(IrProgram *program, const Scatter *scatter, bool by_slices) {
    Target target = program->target;
    const Value *x = scatter->x;
    if (!target_has(target, FEATURE_SCATTER) || !x->shape.rank)
        return false;
    const Size *count = scatter->source->shape.sizes[scatter->axis];
    const Size *elements = shape_count(program->sizes, &scatter->source->shape);
    if (size_range(elements).high <= TINY_SOURCE)
        return false;
    if (!target.cuda)
        return by_slices && scatter->adds && !scatter->in_place && is_f32_or_half(x->dtype);

    const Size *extent =
        by_slices ? x->shape.sizes[scatter->axis] : shape_count(program->sizes, &x->shape);
    if (has_too_many_places(extent) || has_too_many_places(by_slices ? count : elements))
        return false;
    /* A KV cache mostly takes one token, which is one launch of a generated kernel. */
    if (scatter->in_place)
        return scatter->adds ? size_range(count).high > FEW_TARGETS
                             : size_range(count).low >= MANY_TARGETS;
    return true;
}

Value *scatter_by_call(IrProgram *program, const Scatter *scatter) {
    ScatterAttributes attributes = {scatter->adds, has_wide_slices(program, scatter)};
    if (!is_better_as_call(program, scatter, attributes.by_slices))
        return NULL;
    Call call = {CALL_SCATTER, .in_place = scatter->in_place, .size_count = SCATTER_SIZES};
    call.attributes = arena_copy(program->arena, &attributes, sizeof attributes);
    if (!is_zeros(scatter->x))
        call.operands[SCATTER_X] = dense_operand(program, scatter->x, NULL);
    (attributes.by_slices ? take_slices : take_elements)(program, scatter, &call);
    return value_call(program, &call, scatter->x->dtype, &scatter->x->shape, NULL);
}
