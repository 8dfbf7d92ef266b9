#include "graph/graph.h"

#include <stddef.h>
#include <string.h>

#include "base/map.h"
#include "graph/brackets.h"
#include "graph/infer.h"

Graph *graph_new(Arena *arena, SizePool *sizes, const char *name) {
    Graph *graph = NEW(arena, Graph);
    *graph = (Graph){.arena = arena,
                     .sizes = sizes,
                     .name = arena_string(arena, name, strlen(name)),
                     .world_size = 1,
                     .scopes = brackets_new(arena)};
    return graph;
}

static const struct {
    size_t offset;
    ParameterKind kind;
} attribute_traits[ATTRIBUTE_COUNT] = {
#define ATTRIBUTE(enumerator, member, type, kind) {offsetof(Attributes, member), PARAMETER_##kind},
#include "graph/ops.def"
};

void *attribute_place(Attributes *attributes, Attribute attribute) {
    return (char *)attributes + attribute_offset(attribute);
}

size_t attribute_offset(Attribute attribute) {
    return attribute_traits[attribute].offset;
}

ParameterKind attribute_kind(Attribute attribute) {
    return attribute_traits[attribute].kind;
}

const Node *node_operand(const Node *node, int index) {
    return index >= 0 && index < node->operand_count ? node->operands[index] : NULL;
}

size_t node_data_bytes(const Node *node) {
    size_t bytes = (size_t)dtype_bytes(node->dtype);
    if (node->op != OP_CONSTANT)
        return node->op == OP_FULL || node->op == OP_PAD ? bytes : 0;
    for (int i = 0; i < node->shape.rank; i++)
        bytes *= (size_t)node->shape.sizes[i]->constant;
    return bytes;
}

static Status check_operand(Inference *in, int index) {
    const Node *operand = in->node->operands[index];
    if (!operand) {
        const Parameter *parameter = op_operand(in->node->op, index);
        bool optional = parameter->optional && parameter->kind == PARAMETER_TENSOR;
        return optional ? DTYPEC_OK : REFUSE(in, "cannot do without operand %d", index + 1);
    }
    if (operand->id < 0 || operand->id >= in->graph->nodes.count ||
        in->graph->nodes.items[operand->id] != operand)
        return REFUSE(in, "uses a value that is not in this graph");
    if (!operand->dtype || op_traits(operand->op)->family == FAMILY_SINK)
        return REFUSE(in, "uses the result of %s, which has none", op_name(operand->op));
    Op producer = op_producer(in->node->op);
    if (producer != in->node->op && operand->op != producer)
        return REFUSE(in, "selects a result of %s, not of %s", op_name(producer),
                      op_name(operand->op));
    return DTYPEC_OK;
}

static Status keep_operands(Inference *in) {
    Node *node = in->node;
    int count = node->operand_count;
    if (count < op_required_operands(node->op) || count > op_max_operands(node->op))
        return REFUSE(in, "cannot take %d operand%s", count, count == 1 ? "" : "s");
    for (int i = 0; i < count; i++)
        TRY(check_operand(in, i));
    node->operands = arena_copy(in->graph->arena, node->operands, (size_t)count * sizeof(Node *));
    return DTYPEC_OK;
}

/* Copies what an attribute points to into the graph. */
static Status keep_attribute(Inference *in, Attribute attribute) {
    Arena *arena = in->graph->arena;
    void *place = attribute_place(in->attributes, attribute);
    ParameterKind kind = attribute_kind(attribute);
    if (kind == PARAMETER_INTS) {
        Ints *list = place;
        if (list->count < 0 || (list->count && !list->items))
            return REFUSE(in, "was given a list without its items");
        *list = keep_ints(in, list->items, list->count);
    } else if (kind == PARAMETER_REALS) {
        Reals *list = place;
        if (list->count < 0 || (list->count && !list->items))
            return REFUSE(in, "was given a list without its items");
        size_t bytes = (size_t)list->count * sizeof *list->items;
        list->items = bytes ? arena_copy(arena, list->items, bytes) : NULL;
    } else if (kind == PARAMETER_STRING) {
        const char **string = place;
        *string = *string ? arena_string(arena, *string, strlen(*string)) : NULL;
    }
    return DTYPEC_OK;
}

/* Last, because only a checked shape says how much there is. An absent element is zero. */
static void keep_data(Arena *arena, Node *node) {
    const void **data = &node->attributes.data;
    size_t bytes = node_data_bytes(node);
    if (!bytes && node->op != OP_CONSTANT)
        *data = NULL;
    else
        *data = *data ? arena_copy(arena, *data, bytes) : arena_allocate(arena, bytes, 1);
}

Status graph_add(Graph *graph, const Node *draft, const Node **node, Error *error) {
    if ((unsigned)draft->op >= OP_COUNT)
        return FAIL(error, DTYPEC_BAD_MODEL, "there is no op number %d", (int)draft->op);
    Node added = *draft;
    added.id = graph->nodes.count;
    added.requirements = NULL;
    Inference in = {graph, graph->sizes, &added, &added.attributes, error};
    TRY(keep_operands(&in));
    TRY(brackets_check(&in));
    TRY(infer_dtype(&in));
    for (Attribute attribute = 0; attribute < ATTRIBUTE_COUNT; attribute++)
        TRY(keep_attribute(&in, attribute));
    TRY(infer_shape(&in));
    keep_data(graph->arena, &added);
    for (int i = added.shape.rank; i < MAX_RANK; i++)
        added.shape.sizes[i] = NULL;

    const Node *kept = arena_copy(graph->arena, &added, sizeof added);
    PUSH(graph->arena, &graph->nodes, kept);
    brackets_record(graph);
    if (node)
        *node = kept;
    return DTYPEC_OK;
}

void graph_rewind(Graph *graph, int count) {
    for (; graph->nodes.count > count && graph->nodes.count > 0; graph->nodes.count--)
        brackets_forget(graph);
}

static Status check_same_type(Arena *arena, const Node *declared, const Node *other, Error *error) {
    if (declared->dtype == other->dtype && shape_identical(&declared->shape, &other->shape))
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_BAD_MODEL, "the %s \"%s\" is declared as %s, but %s %s",
                op_name(declared->op), declared->attributes.name,
                type_string(arena, declared->dtype, &declared->shape),
                other->op == OP_SET_STATE ? "is set to" : "also as",
                type_string(arena, other->dtype, &other->shape));
}

/* Fills `names` with the first node of this op for each name. */
static Status collect_declarations(const Graph *graph, Op op, Map *names, Error *error) {
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        if (node->op != op)
            continue;
        const Node *first = map_get_string(names, node->attributes.name);
        if (first)
            TRY(check_same_type(names->arena, first, node, error));
        else
            map_put_string(names, node->attributes.name, (void *)node);
    }
    return DTYPEC_OK;
}

static Status check_names(Arena *scratch, const Graph *graph, Error *error) {
    Map states = {scratch};
    TRY(collect_declarations(graph, OP_INPUT, &(Map){scratch}, error));
    TRY(collect_declarations(graph, OP_PARAM, &(Map){scratch}, error));
    TRY(collect_declarations(graph, OP_STATE, &states, error));
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        if (node->op != OP_SET_STATE)
            continue;
        const Node *state = map_get_string(&states, node->attributes.name);
        if (!state)
            return FAIL(error, DTYPEC_BAD_MODEL,
                        "the state \"%s\" is set, but no dt_state declares it",
                        node->attributes.name);
        TRY(check_same_type(scratch, state, node, error));
    }
    return DTYPEC_OK;
}

Status graph_finish(const Graph *graph, Error *error) {
    TRY(brackets_check_closed(graph, error));
    Arena *scratch = arena_child(graph->arena);
    Status status = check_names(scratch, graph, error);
    arena_free(scratch);
    return status;
}
