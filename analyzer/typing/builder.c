#include "analyzer/typing/builder.h"

#include <math.h>

#include "analyzer/rules/rules.h"

enum { LARGE_REAL = 10000 };

Edge *builder_try(Builder *builder, const Site *site, Node *draft, const Edge *const *operands,
                  Error *error) {
    enum { USUAL_OPERANDS = 8 };
    const Node *few[USUAL_OPERANDS];
    int count = draft->operand_count;
    const Node **nodes =
        count <= USUAL_OPERANDS ? few : NEW_ARRAY(builder->arena, const Node *, count);
    const Site *varies = NULL;
    for (int i = 0; i < count; i++) {
        nodes[i] = operands[i] ? operands[i]->wire->node : NULL;
        if (operands[i] && !varies)
            varies = operands[i]->varies;
    }
    draft->operands = nodes;
    draft->location = site->span->location;
    draft->scope = builder->scope ? builder->scope->path : NULL;
    Wire *wire = NEW(builder->arena, Wire);
    Status status = graph_add(builder->graph, draft, &wire->node, error);
    draft->operands = NULL;
    if (status)
        return NULL;
    PUSH(builder->arena, &builder->wires, wire);
    Edge *edge = NEW(builder->arena, Edge);
    *edge = (Edge){wire, .dtype = wire->node->dtype, .range = range_unknown(), .varies = varies};
    return edge;
}

static _Noreturn void fail_inside(Location location, const Error *error) {
    bail(DTYPEC_UNSUPPORTED, "%s:%d:%d: the graph cannot express this: %s", location.file,
         location.line, location.column, error->message);
}

static Edge *add_draft(Builder *builder, const Site *site, Node *draft,
                       const Edge *const *operands) {
    Error error;
    Edge *edge = builder_try(builder, site, draft, operands, &error);
    if (!edge)
        fail_inside(draft->location, &error);
    return edge;
}

Edge *builder_add(Builder *builder, const Site *site, Op op, DType dtype, int count,
                  const Edge *const *operands) {
    bool implicit = op_traits(op)->family != FAMILY_CONTROL;
    return add_draft(builder, site,
                     &(Node){op, dtype, .operand_count = count, .implicit = implicit}, operands);
}

Edge *builder_alias(Builder *builder, const Edge *edge) {
    return arena_copy(builder->arena, edge, sizeof *edge);
}

void number_encode(Number number, DType dtype, void *element) {
    if (number.is_real)
        dtype_store_real(dtype, element, number.real);
    else
        dtype_store_integer(dtype, element, number.integer);
}

Edge *builder_number(Builder *builder, const Site *site, Number number, DType dtype,
                     const Shape *shape) {
    char element[DTYPE_MAX_BYTES] = {0};
    Node draft = {OP_FULL, dtype, shape ? *shape : (Shape){0}, .implicit = true};
    Edge *edge;
    if (number.scalar) {
        const Edge *value = number.scalar->dtype == dtype
                                ? number.scalar
                                : ADD_NODE(builder, site, OP_CAST, dtype, number.scalar);
        draft.op = OP_EXPAND;
        draft.operand_count = 1;
        edge = draft.shape.rank ? add_draft(builder, site, &draft, &value)
                                : builder_alias(builder, value);
    } else if (number.size) {
        draft.op = OP_SIZE;
        draft.attributes.value = number.size;
        edge = add_draft(builder, site, &draft, NULL);
    } else {
        number_encode(number, dtype, element);
        draft.attributes.data = element;
        edge = add_draft(builder, site, &draft, NULL);
    }
    if (!edge->varies)
        edge->varies = number.varies;
    return edge;
}

Range range_of_number(Number number, const Site *site) {
    if (number.size)
        return range_of_size(number.size, site);
    if (number.scalar)
        return range_unknown();
    Range range = range_of_constant(number.is_real ? number.real : (double)number.integer, site);
    /* A large real, such as a mask's -1e9, is whole only by accident. */
    if (number.is_real && fabs(number.real) >= LARGE_REAL)
        range.step = 0;
    return range;
}

Edge *builder_literal(Builder *builder, const Site *site, DType dtype, Number number) {
    Origin *origin = NEW(builder->arena, Origin);
    *origin = (Origin){site, OP_FULL, .is_literal = true};
    Edge *edge = NEW(builder->arena, Edge);
    *edge = (Edge){.dtype = dtype,
                   .literal = number,
                   .lineage = {origin, 0, origin},
                   .range = range_of_number(number, site),
                   .varies = number.varies};
    return edge;
}

const Edge *builder_convert(Builder *builder, const Site *site, const Edge *edge, DType dtype) {
    if (edge->wire && edge->dtype == dtype)
        return edge;
    Edge *converted = builder_alias(builder, edge);
    converted->wire = edge->wire ? ADD_NODE(builder, site, OP_CAST, dtype, edge)->wire
                                 : builder_number(builder, site, edge->literal, dtype, NULL)->wire;
    converted->dtype = dtype;
    return converted;
}

DType settled_dtype(const Builder *builder, const Edge *edge) {
    return edge->wire ? edge->dtype : rules_literal_dtype(builder->rules, edge->dtype);
}

const Edge *builder_settle(Builder *builder, const Site *site, const Edge *edge) {
    if (!edge_is_literal(edge))
        return edge;
    DType dtype = settled_dtype(builder, edge);
    Edge *settled = builder_alias(builder, builder_convert(builder, site, edge, dtype));
    settled->weak = dtype != DT_BOOL && rules_are_jax(builder->rules);
    return settled;
}

bool builder_holds(const Builder *builder, const Edge *edge) {
    int id = edge->wire->node->id;
    return id < builder->wires.count && builder->wires.items[id] == edge->wire;
}

/* ---- Going back --------------------------------------------------------------------------- */

BuilderMark builder_mark(const Builder *builder) {
    return (BuilderMark){builder->wires.count,
                         builder->findings->all.count,
                         builder->trace->events.count,
                         builder->sinks.count,
                         builder->updates.count,
                         builder->open_brackets,
                         builder->autocast,
                         builder->scope,
                         builder->loop_count,
                         builder->trace->incomplete};
}

void builder_rewind(Builder *builder, const BuilderMark *mark) {
    graph_rewind(builder->graph, mark->nodes);
    builder->wires.count = mark->nodes;
    builder->findings->all.count = mark->findings;
    builder->trace->events.count = mark->events;
    builder->sinks.count = mark->sinks;
    builder->updates.count = mark->updates;
    builder->open_brackets = mark->open_brackets;
    builder->autocast = mark->autocast;
    builder->scope = mark->scope;
    builder->loop_count = mark->loop_count;
    builder->trace->incomplete = mark->incomplete;
}

Lifted builder_lift(Builder *builder, int id) {
    int count = builder->wires.count - id;
    Lifted lifted = {
        id, count,
        arena_copy(builder->arena, builder->wires.items + id, (size_t)count * sizeof(Wire *))};
    graph_rewind(builder->graph, id);
    builder->wires.count = id;
    return lifted;
}

/* `kept` may be NULL for all. */
static void add_again(Builder *builder, const Lifted *lifted, const bool *kept) {
    for (int i = 0; i < lifted->count; i++) {
        if (kept && !kept[i])
            continue;
        Wire *wire = lifted->wires[i];
        Node draft = *wire->node;
        const Node **operands = NEW_ARRAY(builder->arena, const Node *, draft.operand_count);
        for (int j = 0; j < draft.operand_count; j++) {
            const Node *old = draft.operands[j];
            bool moved = old && old->id >= lifted->first;
            operands[j] = moved ? lifted->wires[old->id - lifted->first]->node : old;
        }
        draft.operands = operands;
        Error error;
        if (graph_add(builder->graph, &draft, &wire->node, &error))
            fail_inside(draft.location, &error);
        PUSH(builder->arena, &builder->wires, wire);
    }
}

void builder_put_back(Builder *builder, const Lifted *lifted) {
    add_again(builder, lifted, NULL);
}

static bool is_needed_anyway(const Node *node, const bool *live) {
    switch (node->op) {
    case OP_NEXT: return live[node->operands[0]->id];
    case OP_IF:
    case OP_ELSE:
    case OP_END_IF:
    case OP_MERGE:
    case OP_CARRY: return false;
    default: return !node->implicit;
    }
}

/* A branch stays if anything in it does, or a merge after it. */
static void mark_branches(const Node *const *nodes, int count, bool *live, int *open) {
    int depth = 0, last_live = -1;
    for (int id = 0; id < count; id++) {
        Op op = nodes[id]->op;
        if (op == OP_IF || op == OP_ELSE)
            open[depth++] = id;
        if (op == OP_END_IF) {
            depth -= 2;
            bool stays = last_live > open[depth];
            for (int next = id + 1; next < count && nodes[next]->op == OP_MERGE; next++)
                stays |= live[next];
            live[id] = live[open[depth]] = live[open[depth + 1]] = stays;
        }
        last_live = live[id] ? id : last_live;
    }
}

/* Returns how many nodes are known to be live. */
static int mark_operands(const Node *const *nodes, int count, bool *live) {
    int live_count = 0;
    for (int id = count - 1; id >= 0; id--) {
        live[id] = live[id] || is_needed_anyway(nodes[id], live);
        live_count += live[id];
        for (int i = 0; live[id] && i < nodes[id]->operand_count; i++)
            if (nodes[id]->operands[i])
                live[nodes[id]->operands[i]->id] = true;
    }
    return live_count;
}

void builder_prune(Builder *builder) {
    int count = builder->wires.count;
    const Node *const *nodes = builder->graph->nodes.items;
    bool *live = NEW_ARRAY(builder->arena, bool, count);
    int *open = NEW_ARRAY(builder->arena, int, count);
    /* A live carry brings in its NEXT, and a live branch its condition: so sweep until none do. */
    int live_count = mark_operands(nodes, count, live);
    for (int before = -1; before != live_count;) {
        before = live_count;
        mark_branches(nodes, count, live, open);
        live_count = mark_operands(nodes, count, live);
    }
    if (live_count == count)
        return;
    Lifted lifted = builder_lift(builder, 0);
    add_again(builder, &lifted, live);
}
