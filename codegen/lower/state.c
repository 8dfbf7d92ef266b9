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

/* The pattern of a KV cache: a chain of writes leads from a state to its next value, and nothing
 * else reads what they write over. */
void find_writes_in_place(Lowering *lowering) {
    Arena *arena = lowering->program->arena;
    const Node *const *nodes = lowering->graph->nodes.items;
    int count = lowering->graph->nodes.count;
    int *reads = NEW_ARRAY(arena, int, count), *depths = NEW_ARRAY(arena, int, count);
    Map uses = {arena};
    for (int id = 0, depth = 0; id < count; id++) {
        const Node *node = nodes[id];
        depth += (node->op == OP_IF || node->op == OP_LOOP) -
                 (node->op == OP_END_IF || node->op == OP_END_LOOP);
        depths[id] = depth;
        if (node->op == OP_SET_STATE)
            use_of(&uses, node)->sets++;
        for (int i = 0; i < node->operand_count; i++) {
            const Node *read = node->operands[i];
            if (read && read->op == OP_STATE)
                use_of(&uses, read)->reads++;
            else if (read)
                reads[read->id]++;
        }
    }

    lowering->in_place = NEW_ARRAY(arena, bool, count);
    for (int id = 0; id < count; id++) {
        if (nodes[id]->op != OP_SET_STATE || depths[id])
            continue;
        const Node *last = nodes[id]->operands[0], *first = last;
        while (is_sparse_write(first) && !depths[first->id] &&
               (first == last || reads[first->id] == 1))
            first = first->operands[0];
        const StateUse *use = use_of(&uses, nodes[id]);
        if (first->op != OP_STATE ||
            strcmp(first->attributes.name, nodes[id]->attributes.name) != 0 || use->sets != 1 ||
            use->reads != 1)
            continue;
        for (; last != first; last = last->operands[0])
            lowering->in_place[last->id] = true;
    }
}

/* Whether a dense next value can take the state's memory depends on the order of the kernels that
 * read the state, so fusion decides: see can_overwrite in fuse/fuse.c. */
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
