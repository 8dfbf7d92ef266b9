/* Turns a fixed slice of a parameter into a source of its own, a shard. A rank then loads only the
 * shards that it uses. The whole parameter is loaded only if something else reads it. */
#include "codegen/lower/lowering.h"

static int64_t extent(const Shape *shape, int axis) {
    return shape->sizes[axis]->constant;
}

/* Whether the shape is constant, and neither empty nor too large to index. */
static bool is_fixed(const Shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (!size_is_constant(shape->sizes[axis]) || !extent(shape, axis) ||
            __builtin_mul_overflow(count, extent(shape, axis), &count))
            return false;
    return true;
}

static Shard dense(const Shape *shape, int64_t offset) {
    Shard shard = {offset};
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; stride *= extent(shape, axis--))
        shard.strides[axis] = stride;
    return shard;
}

static bool is_dense(const Shape *shape, const Shard *shard) {
    Shard packed = dense(shape, 0);
    for (int axis = 0; axis < shape->rank; axis++)
        if (extent(shape, axis) > 1 && shard->strides[axis] != packed.strides[axis])
            return false;
    return true;
}

/* Applies the view `x` to the shard of its operand. False if the result is not a fixed, forward
 * slice. */
static bool look_through(const Value *x, Shard *shard) {
    const View *view = x->view;
    Shard seen = {shard->offset};
    for (int axis = 0; axis < x->operands[0]->shape.rank; axis++) {
        if (view->offsets[axis] && !size_is_constant(view->offsets[axis]))
            return false;
        if (view->offsets[axis])
            seen.offset += view->offsets[axis]->constant * shard->strides[axis];
    }
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (extent(&x->shape, axis) == 1)
            continue;
        if (view->stride[axis] <= 0)
            return false;
        seen.strides[axis] = view->stride[axis] * shard->strides[view->axis[axis]];
    }
    *shard = seen;
    return true;
}

/* The parameter that `x` is a shard of, looking through casts; or NULL. */
static const Value *find_param(const Value *x, Shard *shard) {
    if (!x->invariant || !is_fixed(&x->shape))
        return NULL;
    if (x->kind == VALUE_SOURCE) {
        *shard = x->shard ? *x->shard : dense(&x->shape, 0);
        return x->node->op == OP_PARAM ? x : NULL;
    }
    if (x->kind != VALUE_CAST && x->kind != VALUE_RESHAPE && x->kind != VALUE_VIEW)
        return NULL;
    const Value *param = find_param(x->operands[0], shard);
    if (!param || x->kind == VALUE_CAST)
        return param;
    if (x->kind == VALUE_VIEW)
        return look_through(x, shard) ? param : NULL;
    if (!is_dense(&x->operands[0]->shape, shard))
        return NULL;
    *shard = dense(&x->shape, shard->offset);
    return param;
}

static Value *source_for(Lowering *lowering, const Value *param, const Shape *shape,
                         const Shard *shard) {
    IrProgram *program = lowering->program;
    Text key = {program->arena};
    text_format(&key, "shard %d ", param->node->id);
    shape_print(&key, shape);
    text_append(&key, shard, sizeof *shard);
    Value *source = map_get(&lowering->sources, key.bytes, key.length);
    if (source)
        return source;
    Value draft = {VALUE_SOURCE, param->dtype, *shape};
    draft.shard = arena_copy(program->arena, shard, sizeof *shard);
    program->node = param->node;
    source = value_create(program, draft, NULL, 0);
    program->node = lowering->node;
    map_put(&lowering->sources, key.bytes, key.length, source);
    return source;
}

/* `source`, after the casts that led to `x`. */
static Value *cast_like(IrProgram *program, Value *source, const Value *x) {
    if (x->kind == VALUE_SOURCE)
        return source;
    return value_cast(program, cast_like(program, source, x->operands[0]), x->dtype);
}

Value *take_shard(Lowering *lowering, Value *x) {
    Shard seen;
    const Value *param = x->kind == VALUE_VIEW ? find_param(x, &seen) : NULL;
    if (!param)
        return x;

    /* Its axes are kept in the parameter's order, so that it is loaded in long runs. */
    Shape shape = {x->shape.rank};
    Shard shard = {seen.offset};
    int places[MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        for (int other = 0; other < shape.rank; other++)
            places[axis] += seen.strides[other] > seen.strides[axis] ||
                            (seen.strides[other] == seen.strides[axis] && other < axis);
        shape.sizes[places[axis]] = x->shape.sizes[axis];
        shard.strides[places[axis]] = seen.strides[axis];
    }
    Value *source = source_for(lowering, param, &shape, &shard);
    return value_permute(lowering->program, cast_like(lowering->program, source, x), places);
}
