/* Rearranges a GPU's weights once, at start-up.
 *
 * Layers that read the same input, such as q, k and v, are "siblings". They become one GEMM with
 * their weights concatenated as [all their outputs, inputs], and each takes a slice of its result.
 * A single weight that is stored as [inputs, outputs] is transposed, if a decoding kernel may read
 * it. Both are done only to a parameter that nothing else reads, which is then freed, so no weight
 * is on the device twice. */
#include "codegen/ir/gemm.h"
#include "codegen/lower/lowering.h"

/* Slices that start at a multiple of this many elements are as aligned as whole results. */
enum { ALIGNED_ELEMENTS = 8, MAX_SIBLINGS = 8 };

typedef struct Siblings {
    int count;
    const Node *nodes[MAX_SIBLINGS];
    Value *results[MAX_SIBLINGS];
} Siblings;

/* ---- Finding them ------------------------------------------------------------------------- */

typedef struct {
    int *by_node;
    Map by_name; /* a parameter may be declared more than once */
} Reads;

static int *reads_of(Reads *reads, const Node *node) {
    if (node->op != OP_PARAM)
        return &reads->by_node[node->id];
    int *count = map_get_string(&reads->by_name, node->attributes.name);
    if (!count)
        map_put_string(&reads->by_name, node->attributes.name,
                       count = NEW(reads->by_name.arena, int));
    return count;
}

/* Whether it is a parameter of fixed shape that has one reader, looking through casts and
 * transpositions. */
static bool is_own_weight(Reads *reads, const Node *node) {
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (!size_is_constant(node->shape.sizes[axis]))
            return false;
    for (; *reads_of(reads, node) == 1 && node->op != OP_PARAM; node = node->operands[0])
        if (node->op != OP_CAST && node->op != OP_TRANSPOSE && node->op != OP_PERMUTE)
            return false;
    return *reads_of(reads, node) == 1;
}

static bool is_plain_layer(Reads *reads, const Node *node) {
    if (node->op != OP_LINEAR && node->op != OP_MATMUL)
        return false;
    const Node *weight = node->operands[1], *bias = node_operand(node, 2);
    if (weight->shape.rank != 2 || node->operands[0]->shape.rank < 2 ||
        !dtype_is_float(weight->dtype) || !is_own_weight(reads, weight))
        return false;
    const Size *outputs = weight->shape.sizes[node->op == OP_MATMUL];
    const Size *inputs = weight->shape.sizes[node->op == OP_LINEAR];
    const Shape *x = &node->operands[0]->shape;
    return outputs->constant && inputs == x->sizes[x->rank - 1] &&
           (!bias || (bias->shape.rank == 1 && bias->shape.sizes[0] == outputs &&
                      bias->dtype == weight->dtype && is_own_weight(reads, bias)));
}

void find_siblings(Lowering *lowering) {
    Arena *arena = lowering->program->arena;
    const Node *const *nodes = lowering->graph->nodes.items;
    int count = lowering->graph->nodes.count;
    lowering->siblings = NEW_ARRAY(arena, Siblings *, count);
    if (!lowering->target.cuda)
        return;
    Reads reads = {NEW_ARRAY(arena, int, count), {arena}};
    for (int id = 0; id < count; id++)
        for (int i = 0; i < nodes[id]->operand_count; i++)
            if (node_operand(nodes[id], i))
                ++*reads_of(&reads, nodes[id]->operands[i]);

    Map by_input = {arena};
    for (int id = 0, region = 0; id < count; id++) {
        const Node *node = nodes[id];
        region += op_traits(node->op)->family == FAMILY_CONTROL;
        if (!is_plain_layer(&reads, node))
            continue;
        /* Under autocast, each layer has its own cast of the input. */
        const Node *x = node->operands[0], *uncast = x->op == OP_CAST ? x->operands[0] : x;
        bool is_aligned = node->shape.sizes[node->shape.rank - 1]->constant % ALIGNED_ELEMENTS == 0;
        int key[] = {is_aligned, is_aligned ? uncast->id : id, region, x->dtype, node->dtype};
        Siblings *siblings = map_get(&by_input, key, sizeof key);
        if (!siblings || siblings->count == MAX_SIBLINGS)
            map_put(&by_input, key, sizeof key, siblings = NEW(arena, Siblings));
        siblings->nodes[siblings->count++] = node;
        lowering->siblings[id] = siblings;
    }
}

/* ---- Lowering them ------------------------------------------------------------------------ */

/* As [outputs, inputs]. */
static Value *weight_of(Lowering *lowering, const Node *layer) {
    Value *weight = lower_early(lowering, layer->operands[1]);
    return layer->op == OP_MATMUL ? transpose(lowering->program, weight) : weight;
}

static Value *bias_of(Lowering *lowering, const Node *layer) {
    return node_operand(layer, 2) ? lower_early(lowering, layer->operands[2]) : NULL;
}

static Value *apply(Lowering *lowering, Value *weight, Value *bias) {
    return matmul_rounded(lowering, operand_value(lowering, 0),
                          transpose(lowering->program, weight), bias, lowering->node->dtype);
}

/* NULL if none has one. A layer that has none gets -0, which changes no sum. */
static Value *join_biases(Lowering *lowering, const Siblings *siblings, Value *const *weights) {
    IrProgram *program = lowering->program;
    Value *biases[MAX_SIBLINGS];
    bool any = false;
    for (int i = 0; i < siblings->count; i++) {
        biases[i] = bias_of(lowering, siblings->nodes[i]);
        any |= biases[i] != NULL;
        if (!biases[i])
            biases[i] = value_expand(program, value_real(program, weights[i]->dtype, -0.0),
                                     &(Shape){1, {weights[i]->shape.sizes[0]}});
    }
    return any ? value_concat(program, biases, siblings->count, 0) : NULL;
}

static void lower_joined(Lowering *lowering, Siblings *siblings) {
    IrProgram *program = lowering->program;
    Value *weights[MAX_SIBLINGS];
    for (int i = 0; i < siblings->count; i++)
        weights[i] = weight_of(lowering, siblings->nodes[i]);
    Value *joined = value_concat(program, weights, siblings->count, 0);
    Value *stored =
        value_store(program, as_gemm_operand(lowering, joined, RIGHT, lowering->node->dtype));
    joined = value_reshape(program, stored, &joined->shape);
    Value *result = apply(lowering, joined, join_biases(lowering, siblings, weights));

    const Size *first = size_constant(program->sizes, 0);
    for (int i = 0; i < siblings->count; i++) {
        const Size *outputs = weights[i]->shape.sizes[0];
        siblings->results[i] =
            value_slice(program, result, result->shape.rank - 1, first, outputs, 1);
        first = size_add(program->sizes, first, outputs);
    }
}

static bool may_decode(const Lowering *lowering) {
    const Shape *shape = &lowering->node->shape;
    const Size *rows = shape_merge(lowering->program->sizes, shape, 0, shape->rank - 1).sizes[0];
    return target_has(lowering->target, FEATURE_DECODING) &&
           size_range(rows).low <= MAX_DECODED_ROWS;
}

/* Even siblings that are not joined are lowered consecutively, so that one decoding launch can do
 * them all. */
Value *lower_with_siblings(Lowering *lowering) {
    Siblings *siblings = lowering->siblings[lowering->node->id];
    int place = 0;
    while (siblings->nodes[place] != lowering->node)
        place++;
    if (place)
        return siblings->results[place];
    if (target_has(lowering->target, FEATURE_JOINED_WEIGHTS) &&
        (siblings->count > 1 || may_decode(lowering))) {
        lower_joined(lowering, siblings);
        return siblings->results[0];
    }
    for (int i = 0; i < siblings->count; i++) {
        Value *weight = weight_of(lowering, siblings->nodes[i]);
        siblings->results[i] = apply(lowering, weight, bias_of(lowering, siblings->nodes[i]));
    }
    return siblings->results[0];
}
