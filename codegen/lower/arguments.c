/* A graph's inputs, parameters, states and outputs, in the layouts that the caller has them in.
 *
 * A strided tensor is a view of a source, so kernels and calls read it in place, just as they read
 * a transpose or a slice that the graph makes itself. */
#include "codegen/lower/lowering.h"

static const TensorLayout *layout_of(const Lowering *lowering, const Node *node) {
    const Layouts *layouts = lowering->layouts;
    const Map *by_name = node->op == OP_INPUT    ? &layouts->inputs
                         : node->op == OP_PARAM  ? &layouts->params
                         : node->op == OP_OUTPUT ? &layouts->outputs
                                                 : &layouts->states;
    return map_get_string(by_name, node->attributes.name);
}

static Value *changing_source(IrProgram *program, DType dtype, const Shape *shape) {
    Value *source = value_create(program, (Value){VALUE_SOURCE, dtype, *shape}, NULL, 0);
    source->invariant = false;
    return source;
}

/* Without symbols, the source is a dense tensor with its axes in the layout's order. */
static Value *permuted_source(IrProgram *program, const Node *node, const TensorLayout *layout) {
    Shape stored = {node->shape.rank};
    int places[MAX_RANK] = {0};
    for (int place = 0; place < stored.rank; place++) {
        int axis = layout->order[place];
        bool is_broadcast = layout->kinds[axis] == STRIDE_ZERO;
        stored.sizes[place] =
            is_broadcast ? size_constant(program->sizes, 1) : node->shape.sizes[axis];
        places[axis] = place;
    }
    Value *source = changing_source(program, node->dtype, &stored);
    Value *x = value_permute(program, source, places);
    if (node->op != OP_STATE || !x->view)
        return value_expand(program, x, &node->shape);
    View view = *x->view;
    view.is_contagious = true;
    return value_view(program, source, &node->shape, &view);
}

/* With them, it has one axis, which reaches from the first element to the last. */
static Value *flat_source(IrProgram *program, const Node *node, const TensorLayout *layout) {
    SizePool *sizes = program->sizes;
    const Size *one = size_constant(sizes, 1), *dense = one, *reach = one;
    View view = {0};
    for (int place = node->shape.rank - 1; place >= 0; place--) {
        int axis = layout->order[place];
        if (layout->kinds[axis] == STRIDE_ZERO)
            continue;
        const Size *size = node->shape.sizes[axis], *stride = dense;
        if (layout->symbols[axis])
            stride = size_of_symbol(sizes, layout->symbols[axis]);
        if (layout->kinds[axis] == STRIDE_PADDED)
            stride = size_add(sizes, dense, stride);
        view.stride[axis] = 1;
        view.factors[axis] = stride;
        reach =
            size_add(sizes, reach, size_multiply(sizes, size_subtract(sizes, size, one), stride));
        dense = size_multiply(sizes, stride, size);
    }
    Shape stored = {1, {size_maximum(sizes, reach, size_constant(sizes, 0))}};
    return value_view(program, changing_source(program, node->dtype, &stored), &node->shape, &view);
}

static Value *new_source(const Lowering *lowering, const Node *node) {
    IrProgram *program = lowering->program;
    const TensorLayout *layout = layout_of(lowering, node);
    if (!layout)
        return value_create(program, (Value){VALUE_SOURCE, node->dtype, node->shape}, NULL, 0);
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (layout->symbols[axis])
            return flat_source(program, node, layout);
    return permuted_source(program, node, layout);
}

/* One name is one tensor, however often it is declared. */
Value *lower_named_source(Lowering *lowering) {
    const Node *node = lowering->node;
    const char *key =
        arena_format(lowering->program->arena, "%d %s", node->op, node->attributes.name);
    Value *source = map_get_string(&lowering->sources, key);
    if (!source)
        map_put_string(&lowering->sources, key, source = new_source(lowering, node));
    return source;
}

Value *in_sink_layout(const Lowering *lowering, const Node *sink, Value *x) {
    const TensorLayout *layout = layout_of(lowering, sink);
    return layout ? value_permute(lowering->program, x, layout->order) : x;
}
