#include "tests/backends/strided_runs.h"

#include <limits.h>

#include "base/memory.h"
#include "runtime/model.h"
#include "runtime/sizes.h"

struct StridedRuns {
    Caller *caller;
    const Graph *graph;
    dtypec_executable *executable;
    const dtypec_executable_info *info;
    Random random;
    Spacing *spacings; /* of the first run, by position */
    Placed *placed;    /* likewise, of the last. A state stays from one to the next */
    int count;
};

static Tensor as_tensor(const dtypec_view *view) {
    Tensor tensor = {"", view->dtype, view->rank};
    memcpy(tensor.shape, view->shape, sizeof tensor.shape);
    return tensor;
}

static void append_declared(Arena *arena, Nodes *nodes, const Graph *graph, Op op) {
    Nodes more = declared_nodes(arena, graph, op);
    for (int i = 0; i < more.count; i++)
        PUSH(arena, nodes, more.items[i]);
}

/* Only its rank and strides count. */
static dtypec_view example_output(Caller *caller, const Node *node, Spacing spacing) {
    Tensor type = {"", node->dtype, node->shape.rank, {2, 2, 2, 2, 2, 2, 2, 2}};
    return caller_place(caller, &type, spacing).view;
}

static void add_examples(StridedRuns *runs, const Nodes *nodes, const Tensors *first,
                         dtypec_executable_options *options) {
    dtypec_view *views = NEW_ARRAY(runs->caller->arena, dtypec_view, nodes->count);
    for (int i = 0; i < nodes->count; i++) {
        const Node *node = nodes->items[i];
        if (node->op == OP_OUTPUT)
            views[i] = example_output(runs->caller, node, runs->spacings[i]);
        else if (node->op != OP_STATE)
            views[i] = caller_place(runs->caller, tensors_find(first, node->attributes.name),
                                    runs->spacings[i])
                           .view;
        ++*(node->op == OP_OUTPUT ? &options->example_output_count
                                  : &options->example_argument_count);
    }
    options->example_arguments = views;
    options->example_outputs = views + options->example_argument_count;
}

static void hold_params(StridedRuns *runs, const Tensors *first,
                        dtypec_executable_options *options) {
    Nodes nodes = declared_nodes(runs->caller->arena, runs->graph, OP_PARAM);
    Tensor *params = NEW_ARRAY(runs->caller->arena, Tensor, nodes.count);
    for (int i = 0; i < nodes.count; i++) {
        params[i] = *tensors_find(first, nodes.items[i]->attributes.name);
        params[i].data = caller_place(runs->caller, &params[i], (Spacing){0}).view.data;
    }
    options->params = params;
    options->param_count = (size_t)nodes.count;
}

/* The reference sums in f64, and over many equal terms drifts by more than f64 results may. */
static bool may_broadcast(const Node *node) {
    return node->op != OP_STATE && node->op != OP_OUTPUT && node->dtype != DT_F64;
}

Status strided_runs_open(Arena *arena, const Graph *graph, dtypec_device device,
                         const Tensors *first, bool uses_examples, StridedRuns **made,
                         Error *error) {
    StridedRuns *runs = *made = NEW(arena, StridedRuns);
    *runs =
        (StridedRuns){caller_new(arena, device), graph, .random = {(uint64_t)graph->nodes.count}};
    Nodes nodes = {0};
    append_declared(arena, &nodes, graph, OP_INPUT);
    if (uses_examples)
        append_declared(arena, &nodes, graph, OP_PARAM);
    append_declared(arena, &nodes, graph, OP_STATE);
    append_declared(arena, &nodes, graph, OP_OUTPUT);
    runs->placed = NEW_ARRAY(arena, Placed, nodes.count);
    runs->spacings = NEW_ARRAY(arena, Spacing, nodes.count);
    for (int i = 0; i < nodes.count; i++)
        runs->spacings[i] = random_spacing(&runs->random, may_broadcast(nodes.items[i]));
    dtypec_executable_options options = {0};
    if (uses_examples)
        add_examples(runs, &nodes, first, &options);
    else
        hold_params(runs, first, &options);
    TRY(caller_compile(runs->caller, graph, options, &runs->executable, error));
    runs->info = dtypec_executable_describe(runs->executable);
    return DTYPEC_OK;
}

/* What was broadcast for the example must stay so. */
static Spacing next_spacing(StridedRuns *runs, size_t position) {
    Spacing spacing =
        runs->count % 2 ? random_spacing(&runs->random, false) : runs->spacings[position];
    spacing.broadcast = runs->spacings[position].broadcast;
    return spacing;
}

static Status place_states(StridedRuns *runs, const Tensors *inputs, Error *error) {
    Arena *arena = runs->caller->arena;
    Nodes given = {0}, states = declared_nodes(arena, runs->graph, OP_STATE);
    append_declared(arena, &given, runs->graph, OP_INPUT);
    append_declared(arena, &given, runs->graph, OP_PARAM);
    Bindings bindings = {0};
    for (int i = 0; i < given.count; i++)
        PUSH(arena, &bindings,
             (Binding){given.items[i], tensors_find(inputs, given.items[i]->attributes.name)});
    Symbols symbols = symbols_new(arena, runs->graph->sizes);
    TRY(symbols_learn(&symbols, &bindings, arena, error));
    size_t position = runs->info->input_count + runs->info->param_count;
    for (int i = 0; i < states.count; i++, position++) {
        Tensor zeros;
        TRY(symbols_describe(&symbols, states.items[i], &zeros, error));
        zeros = tensor_allocate(arena, zeros);
        runs->placed[position] = caller_place(runs->caller, &zeros, runs->spacings[position]);
    }
    return DTYPEC_OK;
}

static Status place_all(StridedRuns *runs, const Tensors *inputs, dtypec_call *call, Error *error) {
    const dtypec_executable_info *info = runs->info;
    Caller *caller = runs->caller;
    dtypec_view *views =
        NEW_ARRAY(caller->arena, dtypec_view, info->argument_count + info->output_count);
    *call = (dtypec_call){DTYPEC_CALL, views, info->argument_count, views + info->argument_count,
                          info->output_count};
    for (size_t i = 0; i < info->input_count + info->param_count; i++) {
        Tensor *input = tensors_find(inputs, info->arguments[i].name);
        runs->placed[i] = caller_place(caller, input, next_spacing(runs, i));
        input->data = caller_read(caller, &runs->placed[i]).data;
    }
    if (!runs->count && info->state_count)
        TRY(place_states(runs, inputs, error));
    for (size_t i = 0; i < info->argument_count; i++)
        views[i] = runs->placed[i].view;
    TRY(dtypec_executable_infer_outputs(runs->executable, call, error));
    for (size_t i = info->argument_count; i < info->argument_count + info->output_count; i++) {
        Tensor type = as_tensor(&views[i]);
        runs->placed[i] =
            type.dtype ? caller_place(caller, &type, next_spacing(runs, i)) : (Placed){0};
        views[i] = runs->placed[i].view;
    }
    return DTYPEC_OK;
}

static Status read_all(StridedRuns *runs, const Tensors *inputs, Tensors *outputs, Error *error) {
    const dtypec_executable_info *info = runs->info;
    for (size_t i = 0; i < info->argument_count + info->output_count; i++) {
        if (!runs->placed[i].view.dtype)
            continue;
        bool is_output = i >= info->argument_count;
        Tensor now = caller_read(runs->caller, &runs->placed[i]);
        now.name =
            is_output ? info->outputs[i - info->argument_count].name : info->arguments[i].name;
        size_t bytes;
        if (!tensor_bytes(&now, &bytes))
            return FAIL(error, DTYPEC_BACKEND_ERROR, "a guard of \"%s\" was written", now.name);
        if (i < info->input_count + info->param_count &&
            memcmp(now.data, tensors_find(inputs, now.name)->data, bytes) != 0)
            return FAIL(error, DTYPEC_BACKEND_ERROR, "the argument \"%s\" was written", now.name);
        if (is_output)
            PUSH(runs->caller->arena, outputs, now);
    }
    return DTYPEC_OK;
}

Status strided_run(StridedRuns *runs, const Tensors *inputs, uint64_t seed, Tensors *outputs,
                   Error *error) {
    dtypec_call call;
    Status placed = place_all(runs, inputs, &call, error);
    runs->count++;
    TRY(placed);
    TRY(dtypec_executable_prepare(runs->executable, &call, &call.workspace_bytes, error));
    Placed workspace = caller_workspace(runs->caller, call.workspace_bytes);
    call.workspace = workspace.view.data;
    call.seed = seed;

    memory_fail_after(LONG_MAX);
    Status status = dtypec_executable_run(runs->executable, &call, error);
    if (memory_fail_after(0) != LONG_MAX && !status)
        return FAIL(error, DTYPEC_BACKEND_ERROR, "the run allocated");
    TRY(status);
    if (!workspace_is_guarded(runs->caller, &workspace))
        return FAIL(error, DTYPEC_BACKEND_ERROR, "a guard of the workspace was written");
    TRY(read_all(runs, inputs, outputs, error));
    return dtypec_executable_check(runs->executable, &call, error);
}
