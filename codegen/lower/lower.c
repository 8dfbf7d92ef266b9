/* Lowers the nodes in graph order, each by the function that its row of ops.def names. For bf16
 * y = sum(x, axis 1), where x is [n, 64]:
 *
 *     lower_reduction   casts x to f32, and reduces it      f32[n, 1]
 *     lower_node        casts and reshapes that to y's type  bf16[n]
 *
 * So a lowering may work in a wider dtype, and its op still rounds once. */
#include "codegen/lower/lowering.h"
#include "graph/unsupported.h"

Value *operand_value(const Lowering *lowering, int index) {
    const Node *node = node_operand(lowering->node, index);
    return node ? lowering->values[node->id] : NULL;
}

Value *widen(IrProgram *program, Value *x) {
    return value_cast(program, x, compute_dtype(x->dtype));
}

Value **memo_slot(Lowering *lowering, Op op, const void *subject, const Size *size,
                  const void *detail) {
    uintptr_t key[] = {op, (uintptr_t)subject, (uintptr_t)size, (uintptr_t)detail,
                       (uintptr_t)lowering->program->region};
    Value **place = map_get(&lowering->shared, key, sizeof key);
    if (!place)
        map_put(&lowering->shared, key, sizeof key, place = NEW(lowering->program->arena, Value *));
    return place;
}

static Value *lower_result(Lowering *lowering) {
    const Node *node = lowering->node;
    return lowering->extra_results[node->operands[0]->id][op_traits(node->op)->result_index];
}

void set_extra_result(Lowering *lowering, int index, Value *elements) {
    Value ***values = &lowering->extra_results[lowering->node->id];
    if (!*values)
        *values = NEW_ARRAY(lowering->program->arena, Value *, MAX_RESULTS);
    (*values)[index] = elements;
}

/* NULL for an op that gives no value. */
static Value *(*const lowering_functions[OP_COUNT])(Lowering *) = {
#define MAP(...) lower_map,
#define OP(enumerator, name, family, shape, lowering, ...) lowering,
#define COMPOSITE(...) NULL,
#define RESULT(...) lower_result,
#include "graph/ops.def"
};

static void lower_node(Lowering *lowering, const Node *node) {
    IrProgram *program = lowering->program;
    lowering->node = program->node = node;
    if (node->requirements)
        value_create(program, (Value){VALUE_REQUIRE}, NULL, 0);
    bool is_composite = op_traits(node->op)->composite;
    if (is_composite && !has_own_lowering(node, &lowering->target))
        return; /* graph_expand kept it only for its requirements */

    Family family = op_traits(node->op)->family;
    if (family == FAMILY_SINK || family == FAMILY_CONTROL) {
        lower_statement(lowering);
        return;
    }
    if (node->op == OP_BARRIER) {
        lower_barrier(lowering);
        return;
    }
    Value *elements = lower_in_layout(lowering, is_composite ? lower_conv_transpose
                                                             : lowering_functions[node->op]);
    elements = value_cast(program, elements, node->dtype);
    if (node->op == OP_SLICE && lowering->graph->world_size > 1)
        elements = take_shard(lowering, elements);
    lowering->values[node->id] =
        follow_layout(lowering, value_reshape(program, elements, &node->shape));
}

Value *lower_early(Lowering *lowering, const Node *node) {
    const Node *current = lowering->node;
    if (current->id < node->id) {
        for (int i = 0; i < node->operand_count; i++)
            lower_early(lowering, node->operands[i]);
        lower_node(lowering, node);
        lowering->node = lowering->program->node = current;
    }
    return lowering->values[node->id];
}

static Status lower_nodes(void *context, Error *error) {
    (void)error;
    Lowering *lowering = context;
    find_writes_in_place(lowering);
    find_siblings(lowering);
    lowering->has_channels_last = has_channels_last_layouts(lowering);
    for (int i = 0; i < lowering->graph->nodes.count; i++)
        lower_node(lowering, lowering->graph->nodes.items[i]);
    lower_deferred_sinks(lowering);
    find_next_states(lowering->program);
    return DTYPEC_OK;
}

Status lower_graph(Arena *arena, const Graph *graph, Target target, const Layouts *layouts,
                   IrProgram **program, Error *error) {
    TRY(unsupported_refuse(arena, graph, error));
    *program = NEW(arena, IrProgram);
    **program = (IrProgram){arena, graph->sizes, .symbols = {arena}, .target = target};
    Lowering lowering = {
        graph, target, *program, .sources = {arena}, .shared = {arena}, .layouts = layouts};
    lowering.extra_results = NEW_ARRAY(arena, Value **, graph->nodes.count);
    lowering.values = NEW_ARRAY(arena, Value *, graph->nodes.count);

    Status status = guard(lower_nodes, &lowering, error);
    if (status == DTYPEC_UNSUPPORTED)
        error_prefix(error, "%s cannot run: ", node_label(arena, lowering.node));
    return status;
}
