#include "graph/composite.h"

static Definition *const definitions[OP_COUNT] = {
#define COMPOSITE(enumerator, name, family, shape, definition, ...) [OP_##enumerator] = definition,
#include "graph/ops.def"
};

static const Node *add_node(Graph *graph, const Node *draft) {
    const Node *node;
    Error error;
    if (graph_add(graph, draft, &node, &error))
        bail(DTYPEC_UNSUPPORTED, "%s:%d:%d: %s cannot run: %s",
             draft->location.file ? draft->location.file : graph->name, draft->location.line,
             draft->location.column, op_name((draft->composite ? draft->composite : draft)->op),
             error.message);
    return node;
}

/* Of the first operand that the op computes on. A source has only its own. */
static DType value_dtype(const Node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        if (operand && op_operand_role(node->op, i, operand->dtype) == ROLE_VALUE)
            return operand->dtype;
    }
    return node->dtype;
}

/* Replaces `node`, which has just been added, by its definition. */
static Composer expand_last(Graph *graph, const Node *node) {
    if (!node->requirements)
        graph_rewind(graph, node->id);
    DType values = value_dtype(node);
    bool is_small = dtype_is_float(values) && dtype_bytes(values) < dtype_bytes(DT_F32);
    Composer c = {graph, graph->sizes, node, &node->attributes, is_small ? DT_F32 : values};
    const Node *result = definitions[node->op](&c);
    c.results[0] = compose_reshape(&c, compose_cast(&c, result, node->dtype), &node->shape);
    return c;
}

/* ---- Writing a definition ----------------------------------------------------------------- */

static DType default_dtype(const Node *draft) {
    OpResult result = op_result(draft->op);
    if (result.rule == RESULT_POSITIONS)
        return DT_I64;
    return result.domain == DOMAIN_BOOL ? DT_BOOL : value_dtype(draft);
}

const Node *compose(Composer *c, Node draft) {
    draft.dtype = draft.dtype ? draft.dtype : default_dtype(&draft);
    draft.location = c->node->location;
    draft.scope = c->node->scope;
    draft.composite = c->node->composite ? c->node->composite : c->node;
    const Node *node = add_node(c->graph, &draft);
    return definitions[node->op] ? expand_last(c->graph, node).results[0] : node;
}

const Node *compose_cast(Composer *c, const Node *x, DType dtype) {
    if (x->dtype == dtype)
        return x;
    return compose(c, (Node){OP_CAST, dtype, .operand_count = 1, .operands = &x});
}

const Node *compose_reshape(Composer *c, const Node *x, const Shape *shape) {
    if (shape_identical(&x->shape, shape))
        return x;
    return compose(c, (Node){OP_RESHAPE, .shape = *shape, .operand_count = 1, .operands = &x});
}

const Node *compose_number(Composer *c, double value, DType dtype) {
    char element[DTYPE_MAX_BYTES] = {0};
    dtype_store_real(dtype, element, value);
    return compose(c, (Node){OP_FULL, dtype, .attributes.data = element, .implicit = true});
}

const Node *compose_size(Composer *c, const Size *size, DType dtype) {
    return compose(c, (Node){OP_SIZE, dtype, .attributes.value = size});
}

const Node *wide_operand(Composer *c, int index) {
    const Node *operand = node_operand(c->node, index);
    return operand ? compose_cast(c, operand, c->wide) : NULL;
}

const Node *number(Composer *c, double value) {
    return compose_number(c, value, c->wide);
}

/* ---- Expanding a graph -------------------------------------------------------------------- */

typedef struct {
    const Graph *original;
    Graph *graph;
    Arena *scratch;
    KeepsComposite *keeps; /* or NULL */
    const void *context;
    const Node **copies;  /* by original id: the node that now has its value */
    Composer **composers; /* by original id, for the composites that were expanded */
} Expansion;

/* Complex dtypes are only checked, and lowering says so. */
static bool expands(const Node *node) {
    return definitions[node->op] && !dtype_is_complex(value_dtype(node));
}

static const Node *copy_node(Expansion *expansion, const Node *node) {
    if (op_traits(node->op)->family == FAMILY_RESULT) {
        Composer *c = expansion->composers[node->operands[0]->id];
        if (c) {
            const Node *result = c->results[op_traits(node->op)->result_index];
            return compose_reshape(c, compose_cast(c, result, node->dtype), &node->shape);
        }
    }
    const Node **operands = NEW_ARRAY(expansion->scratch, const Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = node->operands[i] ? expansion->copies[node->operands[i]->id] : NULL;
    Node draft = *node;
    draft.operands = operands;
    const Node *copy = add_node(expansion->graph, &draft);
    if (!expands(copy) || (expansion->keeps && expansion->keeps(copy, expansion->context)))
        return copy;
    Composer c = expand_last(expansion->graph, copy);
    expansion->composers[node->id] = arena_copy(expansion->scratch, &c, sizeof c);
    return c.results[0];
}

static Status copy_nodes(void *context, Error *error) {
    (void)error;
    Expansion *expansion = context;
    int count = expansion->original->nodes.count;
    expansion->copies = NEW_ARRAY(expansion->scratch, const Node *, count);
    expansion->composers = NEW_ARRAY(expansion->scratch, Composer *, count);
    for (int id = 0; id < count; id++)
        expansion->copies[id] = copy_node(expansion, expansion->original->nodes.items[id]);
    return DTYPEC_OK;
}

Status graph_expand(Arena *arena, const Graph *graph, const Graph **expanded, Error *error) {
    return graph_expand_except(arena, graph, NULL, NULL, expanded, error);
}

Status graph_expand_except(Arena *arena, const Graph *graph, KeepsComposite *keeps,
                           const void *context, const Graph **expanded, Error *error) {
    bool has_composite = false;
    for (int id = 0; id < graph->nodes.count; id++)
        has_composite |= expands(graph->nodes.items[id]);
    *expanded = graph;
    if (!has_composite)
        return DTYPEC_OK;

    Expansion expansion = {graph, graph_new(arena, graph->sizes, graph->name), arena_child(arena),
                           keeps, context};
    expansion.graph->rank = graph->rank;
    expansion.graph->world_size = graph->world_size;
    Status status = guard(copy_nodes, &expansion, error);
    arena_free(expansion.scratch);
    *expanded = expansion.graph;
    return status;
}
