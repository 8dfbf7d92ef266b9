/* Keeps images channels-last from one convolution to the next.
 *
 * The graph knows only [images, channels, places...]. A channels-last tensor is a view with that
 * shape, of a value whose shape is [images, places..., channels]. An op that reads one gives one,
 * as in PyTorch. An elementwise op is simply done in that order of the axes. Any other's result is
 * wrapped in permute(copy(permute(result))). Fusion stores the copy only if something needs it in
 * memory, and otherwise the two permutations cancel in the indices.
 *
 * So in conv(relu(batch_norm(conv(x)))), one kernel runs between the calls, straight along memory,
 * and nothing is transposed. */
#include "codegen/lower/lowering.h"

const int *channels_last_order(int rank) {
    static const int orders[][MAX_RANK] = {{0, 2, 1}, {0, 2, 3, 1}, {0, 2, 3, 4, 1}};
    return orders[rank - 3];
}

Value *channels_to_end(IrProgram *program, Value *x) {
    return value_move_axis(program, x, 1, x->shape.rank - 1);
}

Value *channels_from_end(IrProgram *program, Value *x) {
    return value_move_axis(program, x, x->shape.rank - 1, 1);
}

bool is_channels_last(const Lowering *lowering, Value *x) {
    Strided found;
    if (!lowering->has_channels_last || !x || x->shape.rank < 3 ||
        x->shape.rank > 2 + MAX_WINDOW_AXES || !value_is_free(x) ||
        !find_strides(lowering->program, x, &found) || !size_is(found.strides[1], 1))
        return false;
    for (int axis = 2; axis < x->shape.rank; axis++)
        if (!size_is(found.strides[axis], 0))
            return true;
    return false;
}

/* Whether the node is an input or an output that the caller has channels-last. With three axes
 * that is more often a transposed sequence than a signal, so it does not count. */
static bool is_given_channels_last(const Lowering *lowering, const Node *node) {
    if ((node->op != OP_INPUT && node->op != OP_OUTPUT) || node->shape.rank < 4)
        return false;
    const Layouts *layouts = lowering->layouts;
    const TensorLayout *layout = map_get_string(
        node->op == OP_INPUT ? &layouts->inputs : &layouts->outputs, node->attributes.name);
    return layout && layout->order[node->shape.rank - 1] == 1;
}

bool has_channels_last_layouts(const Lowering *lowering) {
    for (int id = 0; id < lowering->graph->nodes.count; id++)
        if (is_given_channels_last(lowering, lowering->graph->nodes.items[id]))
            return true;
    return false;
}

/* A channels-last output counts as one. */
bool feeds_convolution(Lowering *lowering, const Node *node) {
    const Graph *graph = lowering->graph;
    if (!lowering->feeds_convolution) {
        bool *feeds = NEW_ARRAY(lowering->program->arena, bool, graph->nodes.count);
        for (int id = graph->nodes.count - 1; id >= 0; id--) {
            const Node *reader = graph->nodes.items[id];
            feeds[id] |= reader->op == OP_OUTPUT && is_given_channels_last(lowering, reader);
            bool convolves = reader->op == OP_CONV || reader->op == OP_CONV_TRANSPOSE ||
                             reader->op == OP_CONV_WEIGHT_GRADIENT;
            for (int i = 0; i < reader->operand_count; i++)
                if (reader->operands[i])
                    feeds[reader->operands[i]->id] |= feeds[id] || convolves;
        }
        lowering->feeds_convolution = feeds;
    }
    return lowering->feeds_convolution[node->id];
}

/* Whether the op leaves each axis where it is. */
static bool keeps_axes(const Node *node) {
    switch (op_traits(node->op)->family) {
    case FAMILY_MAP:
    case FAMILY_ELEMENTWISE:
    case FAMILY_ASSEMBLY:
    case FAMILY_GATHER: return true;
    default: return node->op == OP_BATCH_NORM;
    }
}

/* Whether a composite has just interleaved pixels, as upsampling does: it merged spatial axes that
 * lie apart in memory, of a tensor whose channels lie together. */
static bool interleaves_pixels(const Lowering *lowering, Value *result) {
    Value *x = lowering->node->op == OP_RESHAPE ? operand_value(lowering, 0) : NULL;
    Strided found;
    return x && lowering->node->composite && lowering->has_channels_last &&
           result->shape.rank >= 3 && result->shape.rank <= 2 + MAX_WINDOW_AXES &&
           x->shape.rank > result->shape.rank && x->shape.sizes[1] == result->shape.sizes[1] &&
           find_strides(lowering->program, x, &found) && size_is(found.strides[1], 1) &&
           !find_strides(lowering->program, result, &found);
}

static Value *make_channels_last(IrProgram *program, Value *x) {
    return channels_from_end(program, value_copy(program, channels_to_end(program, x)));
}

static bool has_channels_last_operand(const Lowering *lowering) {
    for (int i = 0; i < lowering->node->operand_count; i++) {
        Value *x = operand_value(lowering, i);
        if (is_channels_last(lowering, x) && x->shape.rank == lowering->node->shape.rank)
            return true;
    }
    return false;
}

Value *follow_layout(Lowering *lowering, Value *result) {
    if (interleaves_pixels(lowering, result))
        return make_channels_last(lowering->program, result);
    bool follows = keeps_axes(lowering->node) && !is_channels_last(lowering, result) &&
                   has_channels_last_operand(lowering);
    return follows ? make_channels_last(lowering->program, result) : result;
}

Value *lower_in_layout(Lowering *lowering, Value *(*lower)(Lowering *)) {
    enum { MAX_OPERANDS = 3 };
    IrProgram *program = lowering->program;
    const Node *node = lowering->node;
    /* A cast from f64 may end a fused multiply-add, whose lowering reads earlier nodes too. */
    bool is_elementwise = op_traits(node->op)->family == FAMILY_MAP || node->op == OP_CLAMP ||
                          node->op == OP_MASKED_FILL ||
                          (node->op == OP_CAST && node->operands[0]->dtype != DT_F64);
    if (!is_elementwise || !has_channels_last_operand(lowering))
        return lower(lowering);

    Value *given[MAX_OPERANDS];
    for (int i = 0; i < MAX_OPERANDS; i++)
        given[i] = operand_value(lowering, i);
    for (int i = 0; i < MAX_OPERANDS; i++) {
        Value *x = given[i];
        if (!x || !x->shape.rank)
            continue;
        while (x->shape.rank < node->shape.rank)
            x = with_unit_axis(program, x, 0);
        lowering->values[node->operands[i]->id] = channels_to_end(program, x);
    }
    Value *result = value_cast(program, lower(lowering), node->dtype);
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (given[i])
            lowering->values[node->operands[i]->id] = given[i];
    return channels_from_end(program, result);
}

/* How a reduction is split depends on which of its axes are contiguous. So it is lowered as the
 * same op on the channels-last value that is in memory. */
Value *lower_reduction_in_layout(Lowering *lowering) {
    IrProgram *program = lowering->program;
    const Node *node = lowering->node;
    Value **operand = &lowering->values[node->operands[0]->id], *x = *operand;
    if (node->op == OP_ARGMAX || !is_channels_last(lowering, x))
        return lower_reduction(lowering);

    int64_t axes[MAX_RANK];
    for (int i = 0; i < node->attributes.axes.count; i++) {
        int64_t axis = node->attributes.axes.items[i];
        axes[i] = axis == 1 ? x->shape.rank - 1 : axis - (axis > 1);
    }
    Node moved = *node;
    moved.attributes.axes.items = axes;
    lowering->node = &moved;
    *operand = channels_to_end(program, x);
    Value *reduced = lower_reduction(lowering);
    lowering->node = node;
    *operand = x;
    return channels_from_end(program, reduced);
}
