/* Names, control flow and state. The ops themselves are behind step.h. */
#include "tests/reference/reference.h"

#include <inttypes.h>
#include <string.h>

#include "graph/random.h"
#include "tests/reference/sizes.h"
#include "tests/reference/step.h"

/* Where a node stands in the graph's control flow. Nodes are named by their ids. */
typedef struct {
    int partner; /* an IF's ELSE, an ELSE's END_IF, a WHILE's END_LOOP, an END_LOOP's LOOP */
    int loop;    /* the innermost LOOP around it, or -1 */
    int draw;    /* how many RANDN nodes come before it */
} Link;

struct Reference {
    Arena *arena;
    const Graph *graph;
    Link *links;
    Sizes fixed;
    Tensors states;
    uint64_t seed, runs;
};

/* A node's latest result. It has an arena of its own, so that a loop does not pile them up. */
typedef struct {
    Tensor tensor;
    Arena *arena;
    uint64_t visits;
} Slot;

typedef struct {
    Reference *reference;
    Arena *arena, *scratch;
    Tensors given;
    Sizes sizes;
    Slot *slots;
    Map last_outputs, last_states; /* Slots, by name */
    bool took_true_path;           /* of the branch that ended last */
    Tensors outputs;
} Run;

static void run_assert(const Step *step) {
    for (int64_t i = 0; i < tensor_count(step->operands[0]); i++)
        if (!tensor_integer(step->operands[0], i))
            step_fail(step, "failed: %s", step->attributes->name);
}

static Kernel *const family_kernels[FAMILY_CONTROL + 1] = {
    [FAMILY_MAP] = run_map,
    [FAMILY_ELEMENTWISE] = run_map,
    [FAMILY_REDUCTION] = run_reduction,
    [FAMILY_SINK] = run_reshape,
};

static Kernel *const op_kernels[OP_COUNT] = {
    [OP_FULL] = run_full,
    [OP_CONSTANT] = run_constant,
    [OP_SIZE] = run_size,
    [OP_ARANGE] = run_arange,
    [OP_RANDN] = run_randn,
    [OP_RAND] = run_rand,
    [OP_DROPOUT] = run_dropout,
    [OP_ASSERT] = run_assert,
    [OP_CAST] = run_cast,
    [OP_BITCAST] = run_bitcast,
    [OP_CLAMP] = run_clamp,
    [OP_MASKED_FILL] = run_masked_fill,
    [OP_IN_PLACE] = run_in_place,
    [OP_PRELU] = run_prelu,
    [OP_GLU] = run_glu,
    [OP_ARGMAX] = run_argmax,
    [OP_ARGMIN] = run_argmax,
    [OP_VAR] = run_statistic,
    [OP_STD] = run_statistic,
    [OP_LOGSUMEXP] = run_statistic,
    [OP_CUMSUM] = run_cumsum,
    [OP_TOPK] = run_topk,
    [OP_SORT] = run_sort,
    [OP_ARGSORT] = run_sort,
    [OP_MEDIAN] = run_median,
    [OP_HISTC] = run_histc,
    [OP_BINCOUNT] = run_bincount,
    [OP_SOFTMAX] = run_softmax,
    [OP_LOG_SOFTMAX] = run_softmax,
    [OP_LAYER_NORM] = run_row_norm,
    [OP_RMS_NORM] = run_row_norm,
    [OP_GROUP_NORM] = run_group_norm,
    [OP_INSTANCE_NORM] = run_instance_norm,
    [OP_BATCH_NORM] = run_batch_norm,
    [OP_LINEAR] = run_linear,
    [OP_MATMUL] = run_matmul,
    [OP_CONV] = run_conv,
    [OP_ATTENTION] = run_attention,
    [OP_POOL] = run_pool,
    [OP_CONV_WEIGHT_GRADIENT] = run_conv_weight_gradient,
    [OP_CONV_TRANSPOSE] = run_conv_transpose,
    [OP_ADAPTIVE_POOL] = run_adaptive_pool,
    [OP_INTERPOLATE] = run_interpolate,
    [OP_CROSS_ENTROPY] = run_cross_entropy,
    [OP_MSE_LOSS] = run_pointwise_loss,
    [OP_BINARY_CROSS_ENTROPY] = run_pointwise_loss,
    [OP_RESHAPE] = run_reshape,
    [OP_EXPAND] = run_expand,
    [OP_PERMUTE] = run_permute,
    [OP_TRANSPOSE] = run_permute,
    [OP_SLICE] = run_slice,
    [OP_CONCAT] = run_concat,
    [OP_PAD] = run_pad,
    [OP_EMBEDDING] = run_index_select,
    [OP_INDEX_SELECT] = run_index_select,
    [OP_GATHER] = run_gather,
    [OP_SCATTER] = run_scatter,
    [OP_SCATTER_ADD] = run_scatter,
    [OP_INDEX_ADD] = run_index_add,
    [OP_INDEX_PUT] = run_index_put,
    [OP_UPDATE_SLICE] = run_update_slice,
};

static Kernel *kernel_of(Op op) {
    op = op_producer(op);
    return op_kernels[op] ? op_kernels[op] : family_kernels[op_traits(op)->family];
}

static bool is_declaration(Op op) {
    return op == OP_INPUT || op == OP_PARAM || op == OP_STATE;
}

static Link *link_nodes(Arena *arena, const Graph *graph) {
    Link *links = NEW_ARRAY(arena, Link, graph->nodes.count);
    int *open = NEW_ARRAY(arena, int, graph->nodes.count);
    int depth = 0;
    int loop = -1;
    int draw = 0;
    for (int id = 0; id < graph->nodes.count; id++) {
        Op op = graph->nodes.items[id]->op;
        links[id] = (Link){.loop = loop, .draw = draw};
        draw += op == OP_RANDN || op == OP_RAND || op == OP_DROPOUT;
        if (op == OP_ELSE || op == OP_END_IF || op == OP_END_LOOP)
            links[open[--depth]].partner = id;
        if (op == OP_IF || op == OP_ELSE || op == OP_WHILE)
            open[depth++] = id;
        if (op == OP_END_LOOP)
            links[id].partner = loop;
        loop = op == OP_LOOP ? id : op == OP_END_LOOP ? links[loop].loop : loop;
    }
    return links;
}

Reference *reference_new(Arena *arena, const Graph *graph, uint64_t seed) {
    Reference *reference = NEW(arena, Reference);
    *reference = (Reference){arena, graph, link_nodes(arena, graph), sizes_new(arena, graph->sizes),
                             .seed = seed};
    return reference;
}

Status reference_set_size(Reference *reference, const char *name, int64_t value, Error *error) {
    const Symbol *symbol = size_find_symbol(reference->graph->sizes, name);
    if (!symbol || value < symbol->range.low || value > symbol->range.high)
        return FAIL(error, DTYPEC_BAD_INPUT, "no size %s can be %" PRId64, name, value);
    sizes_set(&reference->fixed, symbol, value);
    return DTYPEC_OK;
}

/* ---- One node ----------------------------------------------------------------------------- */

static void check_requirements(const Step *step) {
    for (const Requirement *wanted = step->node->requirements; wanted; wanted = wanted->next) {
        int64_t left = step_size(step, wanted->left);
        int64_t right = step_size(step, wanted->right);
        bool equality = wanted->relation == REQUIRE_EQUAL;
        if (equality ? left != right : left > right)
            step_fail(step, "needs %s %s %s, but they are %" PRId64 " and %" PRId64,
                      size_string(step->scratch, wanted->left),
                      equality ? "==" : "<=", size_string(step->scratch, wanted->right), left,
                      right);
    }
}

static const Tensor *const *operands_of(Run *run, const Node *node) {
    const Tensor **operands = NEW_ARRAY(run->scratch, const Tensor *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = node->operands[i] ? &run->slots[node->operands[i]->id].tensor : NULL;
    return operands;
}

/* Checks the node's requirements, and gives it a zeroed result if it has one. */
static Step begin_step(Run *run, const Node *node) {
    arena_free(run->scratch);
    const Tensor *const *operands = operands_of(run, node);
    Slot *slot = &run->slots[node->id];
    Step step = {run->scratch, node, &node->attributes, operands, &slot->tensor, run->sizes.values};
    check_requirements(&step);
    slot->visits++;
    if (!node->dtype)
        return step;

    Tensor type = {node->attributes.name, node->dtype, node->shape.rank};
    for (int i = 0; i < type.rank; i++)
        type.shape[i] = step_size(&step, node->shape.sizes[i]);
    if (!tensor_bytes(&type, &(size_t){0}))
        step_fail(&step, "cannot give %s", tensor_type_string(run->scratch, &type));
    arena_free(slot->arena);
    slot->tensor = tensor_allocate(slot->arena, type);
    return step;
}

/* Copies a tensor whose type only the run could confirm. */
static void assign(const Step *step, const Tensor *to, const Tensor *from) {
    const char *wanted = tensor_type_string(step->scratch, to);
    const char *actual = tensor_type_string(step->scratch, from);
    if (strcmp(wanted, actual) != 0)
        step_fail(step, "needs %s to be %s, not %s", to->name ? to->name : "its value", wanted,
                  actual);
    copy_elements(to, from);
}

static void run_kernel(Run *run, const Node *node) {
    const Reference *reference = run->reference;
    Step step = begin_step(run, node);
    if (op_traits(node->op)->family == FAMILY_RESULT) {
        step.result_index = op_traits(node->op)->result_index;
        step.node = node->operands[0];
        step.attributes = &step.node->attributes;
        step.operands = operands_of(run, step.node);
    }
    Link link = reference->links[step.node->id];
    step.random_key = random_key(reference->seed, reference->runs, (uint64_t)link.draw,
                                 link.loop < 0 ? 0 : run->slots[link.loop].visits);
    kernel_of(node->op)(&step);
    if (node->op == OP_OUTPUT || node->op == OP_SET_STATE)
        map_put_string(node->op == OP_OUTPUT ? &run->last_outputs : &run->last_states,
                       node->attributes.name, &run->slots[node->id]);
}

/* ---- Control flow ------------------------------------------------------------------------- */

/* All are read before any is written: one carry's next value may be another carry. */
static void advance_carries(Run *run, const Step *end) {
    const Node *const *nodes = run->reference->graph->nodes.items;
    Tensors values = {0};
    for (int id = end->node->id - 1; nodes[id]->op == OP_NEXT; id--) {
        const Tensor *value = &run->slots[nodes[id]->operands[1]->id].tensor;
        PUSH(end->scratch, &values, tensor_allocate(end->scratch, *value));
        copy_elements(&values.items[values.count - 1], value);
    }
    for (int i = 0; i < values.count; i++) {
        const Node *carry = nodes[end->node->id - 1 - i]->operands[0];
        assign(end, &run->slots[carry->id].tensor, &values.items[i]);
    }
}

static void count_trip(Run *run, const Node *loop, bool again) {
    if (!loop->attributes.value)
        return;
    int64_t *trips = &run->sizes.values[size_as_symbol(loop->attributes.value)->index];
    *trips = again ? *trips + 1 : 0;
}

/* Returns the node after which the run goes on. */
static int run_control(Run *run, const Node *node) {
    int partner = run->reference->links[node->id].partner;
    Step step = begin_step(run, node);
    switch (node->op) {
    case OP_IF:
    case OP_WHILE: return tensor_integer(step.operands[0], 0) ? node->id : partner;
    case OP_ELSE: run->took_true_path = true; return partner;
    case OP_END_IF: run->took_true_path = false; break;
    case OP_MERGE: assign(&step, step.result, step.operands[!run->took_true_path]); break;
    case OP_CARRY: assign(&step, step.result, step.operands[0]); break;
    case OP_LOOP: count_trip(run, node, false); break;
    case OP_END_LOOP:
        advance_carries(run, &step);
        count_trip(run, run->reference->graph->nodes.items[partner], true);
        run->slots[partner].visits++;
        return partner;
    default: break;
    }
    return node->id;
}

/* ---- A whole run -------------------------------------------------------------------------- */

static void check_supported(const Node *node) {
    if (dtype_is_complex(node->dtype))
        bail(DTYPEC_UNSUPPORTED, "the reference cannot run %s", dtype_name(node->dtype));
    if (!kernel_of(node->op) && !is_declaration(node->op) &&
        op_traits(node->op)->family != FAMILY_CONTROL)
        bail(DTYPEC_UNSUPPORTED, "the reference cannot run %s", op_name(node->op));
}

static const Tensor *find_given(const Run *run, const Node *node) {
    const Tensor *tensor = tensors_find(&run->given, node->attributes.name);
    if (!tensor)
        bail(DTYPEC_BAD_INPUT, "the %s \"%s\" is missing", op_name(node->op),
             node->attributes.name);
    return tensor;
}

static void read_sizes(Run *run) {
    const Graph *graph = run->reference->graph;
    for (bool learnt = true; learnt;) {
        learnt = false;
        for (int id = 0; id < graph->nodes.count; id++) {
            const Node *node = graph->nodes.items[id];
            if (node->op == OP_INPUT || node->op == OP_PARAM)
                learnt |= sizes_learn(&run->sizes, &node->shape, find_given(run, node));
        }
    }
}

/* Before anything else, since one in a branch that is not taken can still be used after it. */
static void declare(Run *run, const Node *node) {
    Step step = begin_step(run, node);
    const Tensor *value = node->op == OP_STATE
                              ? tensors_find(&run->reference->states, node->attributes.name)
                              : find_given(run, node);
    if (value)
        assign(&step, step.result, value);
}

/* Copies the last value of each name that a sink of this op wrote, over any older one. */
static void collect(Run *run, Op op, const Map *last, Tensors *tensors) {
    const Reference *reference = run->reference;
    for (int id = 0; id < reference->graph->nodes.count; id++) {
        const Node *node = reference->graph->nodes.items[id];
        if (node->op != op || map_get_string(last, node->attributes.name) != &run->slots[id])
            continue;
        const Tensor *value = &run->slots[id].tensor;
        if (!tensors_find(tensors, value->name))
            PUSH(reference->arena, tensors, tensor_allocate(reference->arena, *value));
        copy_elements(tensors_find(tensors, value->name), value);
    }
}

static Status run_graph(void *context, Error *error) {
    (void)error;
    Run *run = context;
    Reference *reference = run->reference;
    const Node *const *nodes = reference->graph->nodes.items;
    int count = reference->graph->nodes.count;
    for (int id = 0; id < count; id++)
        check_supported(nodes[id]);
    read_sizes(run);
    for (int id = 0; id < count; id++) {
        run->slots[id].arena = arena_child(run->arena);
        sizes_check_known(&run->sizes, nodes[id]);
        if (is_declaration(nodes[id]->op))
            declare(run, nodes[id]);
    }
    for (int id = 0; id < count; id++) {
        if (op_traits(nodes[id]->op)->family == FAMILY_CONTROL)
            id = run_control(run, nodes[id]);
        else if (!is_declaration(nodes[id]->op))
            run_kernel(run, nodes[id]);
    }
    collect(run, OP_OUTPUT, &run->last_outputs, &run->outputs);
    collect(run, OP_SET_STATE, &run->last_states, &reference->states);
    reference->runs++;
    return DTYPEC_OK;
}

Status reference_run(Reference *reference, const Tensor *tensors, int count, Tensors *outputs,
                     Error *error) {
    Arena *arena = arena_child(reference->arena);
    Run run = {.reference = reference,
               .arena = arena,
               .scratch = arena_child(arena),
               .given = {(Tensor *)tensors, count},
               .sizes = sizes_copy(arena, &reference->fixed),
               .slots = NEW_ARRAY(arena, Slot, reference->graph->nodes.count),
               .last_outputs = {arena},
               .last_states = {arena}};
    Status status = guard(run_graph, &run, error);
    arena_free(arena);
    *outputs = run.outputs;
    return status;
}
