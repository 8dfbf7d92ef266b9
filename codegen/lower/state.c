/* Finds the states whose next value can be written in place. There are two cases:
 *
 *     set_state(update_slice(cache, start, k))   a sparse write: find_writes_in_place
 *     set_state(add(total, x))                   a dense one: find_next_states, and then fusion
 *
 * Any other next value is copied over its state when the run has ended. */
#include <string.h>

#include "codegen/lower/lowering.h"

typedef struct {
    int sets, reads; /* of its present value */
} StateUse;

static StateUse *use_of(Map *uses, const Node *node) {
    StateUse *use = map_get_string(uses, node->attributes.name);
    if (!use)
        map_put_string(uses, node->attributes.name, use = NEW(uses->arena, StateUse));
    return use;
}

/* Whether the write touches only the elements that it changes. */
static bool is_sparse_write(const Node *node) {
    bool adds = node->op == OP_SCATTER_ADD || node->op == OP_INDEX_ADD;
    return op_traits(node->op)->family == FAMILY_SCATTER &&
           !(node->op == OP_INDEX_PUT && node->operands[1]->dtype == DT_BOOL) &&
           !(adds && compute_dtype(node->dtype) != node->dtype);
}

typedef struct {
    const Node *const *nodes;
    int *reads, *first_reader, *depths; /* by node id */
    Map uses;                           /* by a state's name */
    const Node **searches;              /* by node id: the last write whose search reached it */
} Readers;

static Readers find_readers(Arena *arena, const Graph *graph) {
    int count = graph->nodes.count;
    Readers readers = {graph->nodes.items,
                       NEW_ARRAY(arena, int, count),
                       NEW_ARRAY(arena, int, count),
                       NEW_ARRAY(arena, int, count),
                       {arena},
                       NEW_ARRAY(arena, const Node *, count)};
    for (int id = 0, depth = 0; id < count; id++) {
        const Node *node = readers.nodes[id];
        depth += (node->op == OP_IF || node->op == OP_LOOP) -
                 (node->op == OP_END_IF || node->op == OP_END_LOOP);
        readers.depths[id] = depth;
        if (node->op == OP_SET_STATE)
            use_of(&readers.uses, node)->sets++;
        for (int i = 0; i < node->operand_count; i++) {
            const Node *read = node->operands[i];
            if (read && !readers.reads[read->id]++)
                readers.first_reader[read->id] = id;
            if (read && read->op == OP_STATE)
                use_of(&readers.uses, read)->reads++;
        }
    }
    return readers;
}

/* Whether all else that reads the write's operand serves only to make what it writes, as the slice
 * does in update_slice(x, start, slice(x) + 1). It follows that operand's descendants, and counts
 * their reads that it has yet to meet. */
static bool is_last_reader(const Readers *readers, const Node *write) {
    const Node *old = write->operands[0];
    int unmet = readers->reads[old->id];
    readers->searches[old->id] = write;
    for (int id = readers->first_reader[old->id]; id <= write->id; id++) {
        const Node *node = readers->nodes[id];
        int met = 0;
        for (int i = 0; i < node->operand_count; i++)
            met += node->operands[i] && readers->searches[node->operands[i]->id] == write;
        unmet -= met;
        if (!met || node == write)
            continue;
        Family family = op_traits(node->op)->family;
        if (family == FAMILY_SINK || family == FAMILY_CONTROL || readers->depths[id])
            return false;
        readers->searches[id] = write;
        unmet += readers->reads[id];
    }
    return !unmet;
}

/* The state from which writes and reshapes lead to this sink, or NULL. */
static const Node *start_of_chain(const Readers *readers, const Node *sink) {
    const Node *node = sink->operands[0];
    bool writes = false;
    for (; node->op != OP_STATE; node = node->operands[0]) {
        bool is_link = is_sparse_write(node) || node->op == OP_RESHAPE;
        if (!is_link || readers->depths[node->id])
            return NULL;
        writes |= node->op != OP_RESHAPE;
        if (writes && !is_last_reader(readers, node))
            return NULL;
    }
    return writes ? node : NULL;
}

/* The pattern of a KV cache: a chain of writes leads from a state to its next value, and nothing
 * reads afterwards what they write over. */
void find_writes_in_place(Lowering *lowering) {
    Arena *arena = lowering->program->arena;
    const Graph *graph = lowering->graph;
    Readers readers = find_readers(arena, graph);
    lowering->reads_old_state = NEW_ARRAY(arena, bool, graph->nodes.count);
    lowering->in_place = NEW_ARRAY(arena, bool, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *sink = graph->nodes.items[id];
        if (sink->op != OP_SET_STATE || readers.depths[id])
            continue;
        const Node *state = start_of_chain(&readers, sink);
        const StateUse *use = use_of(&readers.uses, sink);
        if (!state || strcmp(state->attributes.name, sink->attributes.name) != 0 ||
            use->sets != 1 || use->reads != readers.reads[state->id])
            continue;
        for (const Node *link = sink->operands[0]; link != state; link = link->operands[0]) {
            lowering->in_place[link->id] = true;
            lowering->reads_old_state[link->id] = readers.reads[link->operands[0]->id] > 1;
        }
    }
}

bool is_in_place(const Lowering *lowering) {
    return lowering->in_place[lowering->node->id] &&
           value_owner(operand_value(lowering, 0))->kind == VALUE_SOURCE;
}

Value *operand_before_write(const Lowering *lowering, int index) {
    Value *x = operand_value(lowering, index);
    if (!is_in_place(lowering) || !lowering->reads_old_state[lowering->node->id])
        return x;
    return value_pin(lowering->program, value_copy(lowering->program, x));
}

/* Whether a dense next value can take the state's memory depends on the order of the kernels that
 * read the state, so fusion decides: see can_overwrite in fuse/overwrites.c. */
void find_next_states(IrProgram *program) {
    Map states = {program->arena}, uses = {program->arena};
    for (int id = 0; id < program->values.count; id++) {
        Value *value = program->values.items[id];
        value->skips_after_fault = value->overwrites && program->can_fault;
        if (value->kind == VALUE_SOURCE && value->node->op == OP_STATE)
            map_put_string(&states, value->node->attributes.name, value);
        if (value->kind != VALUE_STATEMENT || value->op != OP_SET_STATE)
            continue;
        Value *state = map_get_string(&states, value->node->attributes.name);
        bool is_only_one = !use_of(&uses, value->node)->sets++;
        if (state)
            state->overwritten_by = is_only_one ? value->operands[0] : NULL;
    }
}
