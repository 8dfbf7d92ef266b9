#include "graph/brackets.h"

enum { OUTSIDE = -1 };

/* How things stand just after a node. Nodes are named by their ids. */
typedef struct {
    int bracket; /* the innermost open IF, ELSE, LOOP or WHILE */
    int region;  /* likewise, but never a LOOP: what is made before its WHILE outlives the loop */
    int head;    /* the IF or LOOP that a control node belongs to; for a CARRY, the first of them */
    int partner; /* the ELSE of an END_IF or MERGE; the END_IF of an IF */
    bool closed; /* a bracket that has ended, or a CARRY that has had its NEXT */
} Place;

struct GraphScopes {
    ARRAY(Place) places;
};

struct GraphScopes *brackets_new(Arena *arena) {
    return NEW(arena, struct GraphScopes);
}

static Place place_at(const Graph *graph, int id) {
    return id < 0 ? (Place){OUTSIDE, OUTSIDE} : graph->scopes->places.items[id];
}

/* OP_COUNT if there is no such node. */
static Op op_at(const Graph *graph, int id) {
    return id < 0 ? OP_COUNT : graph->nodes.items[id]->op;
}

static int home_of(const Graph *graph, const Node *value) {
    bool declared = value->op == OP_INPUT || value->op == OP_PARAM || value->op == OP_STATE;
    return declared ? OUTSIDE : place_at(graph, value->id).region;
}

bool brackets_is_visible(const Graph *graph, const Node *value) {
    return !place_at(graph, home_of(graph, value)).closed;
}

/* The bracket that this op ends, or OP_COUNT. */
static Op bracket_ended_by(Op op) {
    switch (op) {
    case OP_ELSE: return OP_IF;
    case OP_END_IF: return OP_ELSE;
    case OP_WHILE: return OP_LOOP;
    case OP_END_LOOP: return OP_WHILE;
    default: return OP_COUNT;
    }
}

static Status check_order(Inference *in, int last) {
    Op op = in->node->op;
    Op previous = op_at(in->graph, last);
    if (previous == OP_CARRY && op != OP_CARRY && op != OP_LOOP)
        return REFUSE(in, "cannot stand between a carry and its loop");
    if (previous == OP_NEXT && op != OP_NEXT && op != OP_END_LOOP)
        return REFUSE(in, "cannot stand between a next and its end_loop");
    if (op == OP_MERGE && previous != OP_END_IF && previous != OP_MERGE)
        return REFUSE(in, "must come right after an end_if");
    Op wanted = op == OP_NEXT ? OP_WHILE : bracket_ended_by(op);
    if (wanted != OP_COUNT && op_at(in->graph, place_at(in->graph, last).bracket) != wanted)
        return REFUSE(in, "has no open %s to belong to", op_name(wanted));
    return DTYPEC_OK;
}

static Status check_merge(Inference *in, Place end) {
    const int branches[] = {end.head, end.partner};
    for (int i = 0; i < COUNT_OF(branches); i++) {
        const Node *value = in->node->operands[i];
        bool is_sibling = value->op == OP_MERGE && place_at(in->graph, value->id).head == end.head;
        if (is_sibling ||
            (home_of(in->graph, value) != branches[i] && !brackets_is_visible(in->graph, value)))
            return REFUSE(in, "takes a value that its %s path does not have", i ? "false" : "true");
    }
    return DTYPEC_OK;
}

static Status check_next(Inference *in, Place body) {
    const Graph *graph = in->graph;
    const Node *carry = in->node->operands[0];
    int last_carry = place_at(graph, body.bracket).head - 1;
    if (carry->op != OP_CARRY || op_at(graph, last_carry) != OP_CARRY ||
        place_at(graph, carry->id).head != place_at(graph, last_carry).head)
        return REFUSE(in, "needs a carry of the innermost loop");
    if (place_at(graph, carry->id).closed)
        return REFUSE(in, "gives a carry its next value twice");
    return DTYPEC_OK;
}

static Status check_count_is_free(Inference *in, int last) {
    const Size *count = in->attributes->value;
    for (int open = place_at(in->graph, last).bracket; count && open != OUTSIDE;) {
        const Node *head = in->graph->nodes.items[place_at(in->graph, open).head];
        if (head->op == OP_LOOP && head->attributes.value == count)
            return REFUSE(in, "cannot count its trips in %s, as an outer loop does",
                          size_text(in, count));
        open = place_at(in->graph, head->id - 1).bracket;
    }
    return DTYPEC_OK;
}

Status brackets_check(Inference *in) {
    int last = in->graph->nodes.count - 1;
    TRY(check_order(in, last));
    if (in->node->op == OP_MERGE)
        return check_merge(in, place_at(in->graph, last));
    if (in->node->op == OP_LOOP)
        return check_count_is_free(in, last);
    if (in->node->op == OP_NEXT)
        TRY(check_next(in, place_at(in->graph, last)));
    for (int i = 0; i < in->node->operand_count; i++) {
        const Node *value = in->node->operands[i];
        if (value && !brackets_is_visible(in->graph, value))
            return REFUSE(in, "uses a value from a run-time branch or loop that has ended");
    }
    return DTYPEC_OK;
}

static void mark_what_it_closes(Graph *graph, const Node *node, bool closed) {
    Place *places = graph->scopes->places.items;
    if (node->op == OP_NEXT)
        places[node->operands[0]->id].closed = closed;
    else if (bracket_ended_by(node->op) != OP_COUNT)
        places[places[node->id - 1].bracket].closed = closed;
}

static Place place_after(const Graph *graph, const Node *node) {
    int id = node->id;
    Place before = place_at(graph, id - 1);
    int head = place_at(graph, before.bracket).head;
    switch (node->op) {
    case OP_IF: return (Place){id, id, id};
    case OP_LOOP: return (Place){id, before.region, id};
    case OP_ELSE:
    case OP_WHILE: return (Place){id, id, head};
    case OP_END_IF:
    case OP_END_LOOP: {
        Place outer = place_at(graph, head - 1);
        return (Place){outer.bracket, outer.region, head, before.bracket};
    }
    case OP_MERGE: return before;
    case OP_CARRY:
        head = op_at(graph, id - 1) == OP_CARRY ? before.head : id;
        return (Place){before.bracket, before.region, head};
    default: return (Place){before.bracket, before.region};
    }
}

void brackets_record(Graph *graph) {
    const Node *node = graph->nodes.items[graph->nodes.count - 1];
    Place place = place_after(graph, node);
    PUSH(graph->arena, &graph->scopes->places, place);
    mark_what_it_closes(graph, node, true);
    if (node->op == OP_END_IF)
        graph->scopes->places.items[place.head].partner = node->id;
}

const Node *graph_branch_end(const Graph *graph, const Node *branch) {
    return graph->nodes.items[place_at(graph, branch->id).partner];
}

void brackets_forget(Graph *graph) {
    mark_what_it_closes(graph, graph->nodes.items[graph->nodes.count - 1], false);
    graph->scopes->places.count--;
}

Status brackets_check_closed(const Graph *graph, Error *error) {
    int last = graph->nodes.count - 1;
    int open = op_at(graph, last) == OP_CARRY ? last : place_at(graph, last).bracket;
    if (open != OUTSIDE)
        return FAIL(error, DTYPEC_BAD_MODEL, "the graph ends with its %s still open",
                    op_name(op_at(graph, open)));
    return DTYPEC_OK;
}
