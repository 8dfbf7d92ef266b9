/* The graph's branches and loops, and its sinks: outputs and next states.
 *
 * The graph is in SSA form, and this takes it out. A loop-carried value or a branch's result
 * becomes a variable, which is a buffer that steps copy into:
 *
 *     if c; a = neg(x); else; b = exp(x); end_if; y = merge(a, b)
 *     variable y; if c; assign y, neg(x); else; assign y, exp(x); end_if
 *
 * Each control statement ends a fusion region. */
#include <string.h>

#include "codegen/lower/lowering.h"

static Value *value_of(const Lowering *lowering, const Node *node) {
    return lowering->values[node->id];
}

static void declare_variable(Lowering *lowering, const Node *node) {
    Value draft = {VALUE_VARIABLE, node->dtype, node->shape};
    lowering->values[node->id] = value_create(lowering->program, draft, NULL, 0);
}

static void assign(Lowering *lowering, const Node *variable, Value *value) {
    IrProgram *program = lowering->program;
    Value *operands[] = {value_of(lowering, variable), value_store(program, value)};
    value_create(program, (Value){VALUE_ASSIGN}, operands, 2);
}

/* A sink only records which buffer holds its value. So it is deferred to the end of the region,
 * which leaves fusion free to store the value late. That buffer must stay intact until the run
 * ends, so a value that might be overwritten is copied. */
void lower_deferred_sinks(Lowering *lowering) {
    IrProgram *program = lowering->program;
    for (int i = 0; i < lowering->sinks.count; i++) {
        const Node *sink = program->node = lowering->sinks.items[i];
        Value *x = in_sink_layout(lowering, sink, value_of(lowering, sink->operands[0]));
        x = value_store(program, x);
        bool is_in_place = sink->op == OP_SET_STATE && x->overwrites &&
                           !strcmp(x->overwrites->node->attributes.name, sink->attributes.name);
        if (program->depth || (value_class(value_owner(x)) == CLASS_MEMORY && !is_in_place))
            x = value_copy(program, x);
        value_create(program, (Value){VALUE_STATEMENT, .op = sink->op}, &x, 1);
    }
    lowering->sinks.count = 0;
    program->node = lowering->node;
}

/* ---- Branches ----------------------------------------------------------------------------- */

/* NULL past the last of the merges that follow `end`. */
static const Node *merge_at(const Graph *graph, const Node *end, int place) {
    int id = end->id + 1 + place;
    bool is_merge = id < graph->nodes.count && graph->nodes.items[id]->op == OP_MERGE;
    return is_merge ? graph->nodes.items[id] : NULL;
}

static void open_branch(Lowering *lowering) {
    const Node *end = graph_branch_end(lowering->graph, lowering->node), *merge;
    PUSH(lowering->program->arena, &lowering->open_branches, end);
    for (int i = 0; (merge = merge_at(lowering->graph, end, i)); i++)
        declare_variable(lowering, merge);
}

static void assign_merges(Lowering *lowering, int side) {
    const Node *end = lowering->open_branches.items[lowering->open_branches.count - 1], *merge;
    IrProgram *program = lowering->program;
    for (int i = 0; (merge = merge_at(lowering->graph, end, i)); i++) {
        program->node = merge;
        if (merge->requirements)
            value_create(program, (Value){VALUE_REQUIRE}, NULL, 0);
        assign(lowering, merge, value_of(lowering, merge->operands[side]));
    }
    program->node = lowering->node;
}

/* ---- Loops -------------------------------------------------------------------------------- */

/* One carry's next value may read another carry, so all are made before any is assigned. */
static void assign_carries(Lowering *lowering) {
    IrProgram *program = lowering->program;
    Value **next = NEW_ARRAY(program->arena, Value *, lowering->nexts.count);
    for (int i = 0; i < lowering->nexts.count; i++)
        next[i] = value_copy(program, value_of(lowering, lowering->nexts.items[i]->operands[1]));
    for (int i = 0; i < lowering->nexts.count; i++)
        assign(lowering, lowering->nexts.items[i]->operands[0], next[i]);
    lowering->nexts.count = 0;
}

/* ---- Statements --------------------------------------------------------------------------- */

static void end_region(Lowering *lowering) {
    IrProgram *program = lowering->program;
    const Node *condition = node_operand(lowering->node, 0);
    Value draft = {VALUE_STATEMENT, .op = lowering->node->op}, *stored = NULL;
    if (draft.op == OP_LOOP && lowering->node->attributes.value)
        draft.symbol = size_as_symbol(lowering->node->attributes.value);
    if (condition && condition->op == OP_SIZE)
        draft.size = condition->attributes.value;
    else if (condition)
        stored = value_store(program, value_of(lowering, condition));
    value_create(program, draft, &stored, stored != NULL);
    program->region = ++program->regions;
}

void lower_statement(Lowering *lowering) {
    const Node *node = lowering->node;
    Arena *arena = lowering->program->arena;
    switch (node->op) {
    case OP_OUTPUT:
    case OP_SET_STATE:
        PUSH(arena, &lowering->sinks, node);
        lowering->values[node->id] = operand_value(lowering, 0);
        return;
    case OP_ASSERT: lower_assertion(lowering); return;
    case OP_NEXT: PUSH(arena, &lowering->nexts, node); return;
    case OP_MERGE: return;
    case OP_CARRY:
        declare_variable(lowering, node);
        assign(lowering, node, operand_value(lowering, 0));
        return;
    default: break;
    }

    lower_deferred_sinks(lowering);
    if (node->op == OP_IF)
        open_branch(lowering);
    else if (node->op == OP_ELSE || node->op == OP_END_IF)
        assign_merges(lowering, node->op == OP_END_IF);
    else if (node->op == OP_END_LOOP)
        assign_carries(lowering);
    lowering->open_branches.count -= node->op == OP_END_IF;
    lowering->program->depth += node->op == OP_IF || node->op == OP_LOOP;
    lowering->program->depth -= node->op == OP_END_IF || node->op == OP_END_LOOP;
    end_region(lowering);
}
