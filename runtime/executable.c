/* Compiling a model: a device, a plan for it, compiled kernels, and the parameters in place. */
#include "runtime/executable.h"

#include "base/thread.h"
#include "runtime/cuda/inventory.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/distributed/world.h"
#include "runtime/model.h"

/* Neither CUDA nor MPI survives a fork, and a call to either may hang or disturb the parent. */
Status executable_check_process(const Executable *executable, Error *error) {
    bool is_bound_to_process =
        executable->world || (executable->backend && executable->backend->target.cuda);
    if (!is_bound_to_process || executable->process == process_id())
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_UNAVAILABLE,
                "this process was forked from the one that made the %s, and %s cannot be used "
                "after a fork",
                executable->dispatcher ? "executable" : "session",
                executable->world ? "MPI" : "CUDA");
}

Status executable_enter(Executable *executable, Status (*work)(void *context, Error *error),
                        void *context, Error *error) {
    TRY(executable_check_process(executable, error));
    TRY(executable->backend->enter(executable->backend, error));
    Status status = guard(work, context, error);
    executable->backend->leave(executable->backend);
    arena_free(executable->temporary);
    return status;
}

/* ---- Declared tensors --------------------------------------------------------------------- */

/* From names to the plan's buffers, for the sources with this op. */
static Map find_buffers(Executable *executable, Op op) {
    Map buffers = {executable->temporary};
    for (int i = 0; i < executable->plan->buffers.count; i++) {
        Buffer *buffer = executable->plan->buffers.items[i];
        if (buffer->value->kind == VALUE_SOURCE && buffer->value->node->op == op &&
            !buffer->value->shard)
            map_put_string(&buffers, buffer->value->node->attributes.name, buffer);
    }
    return buffers;
}

static Bindings declare(Executable *executable, Op op) {
    Nodes nodes = declared_nodes(executable->temporary, executable->plan->graph, op);
    Map buffers = find_buffers(executable, op);
    Bindings bindings = {0};
    for (int i = 0; i < nodes.count; i++) {
        Buffer *buffer = map_get_string(&buffers, nodes.items[i]->attributes.name);
        PUSH(&executable->arena, &bindings, (Binding){nodes.items[i], .buffer = buffer});
    }
    return bindings;
}

static void declare_results(Executable *executable) {
    Arena *arena = &executable->arena;
    executable->outputs.count = executable->states.count = 0;
    Bindings outputs = declare(executable, OP_OUTPUT), states = declare(executable, OP_STATE);
    for (int i = 0; i < outputs.count; i++)
        PUSH(arena, &executable->outputs, (Result){outputs.items[i].node});
    for (int i = 0; i < states.count; i++)
        PUSH(arena, &executable->states, (State){{states.items[i].node}, states.items[i].buffer});
}

static void find_sinks(Executable *executable) {
    Map outputs = {executable->temporary}, states = {executable->temporary};
    for (int i = 0; i < executable->outputs.count; i++) {
        Result *output = &executable->outputs.items[i];
        map_put_string(&outputs, output->node->attributes.name, output);
    }
    for (int i = 0; i < executable->states.count; i++) {
        Result *next = &executable->states.items[i].next;
        map_put_string(&states, next->node->attributes.name, next);
    }
    const Steps *steps = &executable->plan->steps;
    executable->sinks = NEW_ARRAY(&executable->arena, Result *, steps->count);
    for (int i = 0; i < steps->count; i++) {
        const Node *node = steps->items[i].value->node;
        if (steps->items[i].kind == STEP_SINK)
            executable->sinks[i] =
                map_get_string(node->op == OP_OUTPUT ? &outputs : &states, node->attributes.name);
    }
}

/* ---- Opening ------------------------------------------------------------------------------ */

typedef struct {
    Executable *executable;
    const Compilation *compilation;
} Opening;

/* In place of any earlier plan, which has been given no memory yet. */
static Status make_plan(Executable *executable, const Compilation *compilation, Error *error) {
    Arena *arena = &executable->arena;
    Graph *graph;
    Plan *plan;
    Layouts layouts = {{arena}, {arena}, {arena}, {arena}};
    TRY(dtg_decode(arena, model_rank_graph(compilation->model, world_rank(executable))->encoded,
                   &graph, error));
    if (compilation->dispatch_options)
        TRY(dispatcher_declare(executable, graph, compilation->dispatch_options, &layouts, error));
    TRY(plan_build_for_layouts(arena, graph, executable->backend->target, &layouts, &plan, error));
    executable->memories = NEW_ARRAY(arena, Memory, plan->buffers.count);
    executable->plan = plan;
    executable->kernel_arguments = NEW_ARRAY(arena, uint64_t, plan->max_arguments);
    executable->loop_visits = NEW_ARRAY(arena, uint64_t, plan->steps.count + plan->setup.count);
    executable->fixed = symbols_new(arena, graph->sizes);
    executable->symbols = symbols_new(arena, graph->sizes);
    executable->inputs = declare(executable, OP_INPUT);
    executable->params = declare(executable, OP_PARAM);
    declare_results(executable);
    find_sinks(executable);
    if (compilation->dispatch_options)
        TRY(dispatcher_connect(executable, error));
    return params_find(executable, &compilation->options, error);
}

static Status plan_and_request(void *context, Error *error) {
    Executable *executable = ((Opening *)context)->executable;
    const Compilation *compilation = ((Opening *)context)->compilation;
    if (executable->backend->capture)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "a CUDA graph is being captured: create the session before the capture");
    executable->cache = cache_at(&executable->arena, compilation->options.cache_dir);
    TRY(make_plan(executable, compilation, error));
    if (!compilation->store || !executable->plan->functions.count)
        return DTYPEC_OK;
    const Toolchain *toolchain;
    TRY(executable->backend->find_toolchain(executable->backend, &toolchain, error));
    store_request(compilation->store, toolchain, &executable->cache, executable->plan);
    return DTYPEC_OK;
}

static Status load_plan(Executable *executable, const Compilation *compilation, Error *error) {
    bool is_loaded;
    TRY(probes_load_plan(executable, &is_loaded, error));
    while (!is_loaded) {
        TRY(make_plan(executable, compilation, error));
        TRY(probes_load_plan(executable, &is_loaded, error));
    }
    arena_free(executable->plan->source.arena); /* most of a small executable's memory */
    return DTYPEC_OK;
}

static Status load(void *context, Error *error) {
    Executable *executable = ((Opening *)context)->executable;
    TRY(load_plan(executable, ((Opening *)context)->compilation, error));
    if (executable->plan->can_fault)
        TRY(memory_reserve(executable, &executable->fault, sizeof(Fault), error));
    TRY(fault_clear(executable, error));
    TRY(params_place(executable, error));
    TRY(world_connect(executable, error));
    dtypec_session_info *info = &executable->info;
    info->device = executable->plan->target.cuda ? DTYPEC_DEVICE_CUDA : DTYPEC_DEVICE_CPU;
    info->device_name = executable->backend->name;
    info->kernels = executable->plan->functions.count;
    info->kernels_compiled = executable->cache.missed ? info->kernels : executable->cache.compiled;
    info->launches = 0;
    return DTYPEC_OK;
}

static Status open_device(Executable *executable, const Compilation *compilation, Error *error) {
    const dtypec_options *options = &compilation->options;
    Arena *arena = &executable->arena;
    if ((unsigned)options->device > DTYPEC_DEVICE_CUDA)
        return FAIL(error, DTYPEC_BAD_INPUT, "there is no device %d", (int)options->device);
    if (options->device != DTYPEC_DEVICE_CUDA && (options->stream || options->tensors_on_device))
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "a stream, or tensors on the device, need DTYPEC_DEVICE_CUDA");
    const dtypec_executable_options *own = compilation->dispatch_options;
    if (options->device == DTYPEC_DEVICE_CUDA) {
        TRY(cuda_open(arena, options->gpu, options->stream, &executable->backend, error));
        if (own && own->device_asserts)
            cuda_use_asserts(executable->backend);
        return DTYPEC_OK;
    }
    if (options->device == DTYPEC_DEVICE_AUTO) {
        Error refusal;
        if (cuda_open(arena, options->gpu, NULL, &executable->backend, &refusal) == DTYPEC_OK)
            return DTYPEC_OK;
        executable->info.why_cpu = arena_format(arena, "%s", refusal.message);
    }
    HostThreads host = own ? (HostThreads){own->parallel, own->thread_number} : (HostThreads){0};
    return cpu_open_on_host(arena, options->threads, host, &executable->backend, error);
}

static Status choose_target(Executable *executable, const Compilation *compilation, Error *error) {
    Target *target = &executable->backend->target;
    const dtypec_options *options = &compilation->options;
    if (compilation->target) {
        *target = *compilation->target;
        executable->is_probe = true;
        cuda_start_probing(executable->backend);
        return DTYPEC_OK;
    }
    /* Joining weights that the caller keeps on the device would make a second copy of them. */
    if (options->tensors_on_device &&
        (options->param_count || (compilation->dispatch_options && !options->weights)))
        target_remove(target, FEATURE_JOINED_WEIGHTS);
    return target_obey_environment(target, error);
}

Status executable_plan(Executable *executable, Compilation *compilation, Error *error) {
    dtypec_options *options = &compilation->options;
    executable->process = process_id();
    executable->info = (dtypec_session_info){.why_cpu = "", .notes = ""};
    executable->temporary = arena_child(&executable->arena);
    executable->weights = arena_child(&executable->arena);
    executable->seed = options->seed;
    TRY(world_join(executable, compilation->model, options, error));
    TRY(open_device(executable, compilation, error));
    bool has_gpu = executable->backend->target.cuda;
    TRY(world_agree_on_device(executable, options, error));
    if (has_gpu && !executable->backend->target.cuda)
        executable->info.why_cpu = "another rank has no usable CUDA GPU";
    TRY(choose_target(executable, compilation, error));
    executable->gpu = options->gpu;
    executable->shares_memory = options->tensors_on_device || !executable->backend->target.cuda;
    executable->backend->store = compilation->store;
    return executable_enter(executable, plan_and_request, &(Opening){executable, compilation},
                            error);
}

Status executable_load(Executable *executable, const Compilation *compilation, Error *error) {
    Status status = executable_enter(executable, load, &(Opening){executable, compilation}, error);
    executable->backend->store = NULL;
    return status;
}

Status executable_open(Executable *executable, Compilation *compilation, Error *error) {
    TRY(executable_plan(executable, compilation, error));
    return executable_load(executable, compilation, error);
}

/* ---- Closing ------------------------------------------------------------------------------ */

static Status release_memory(void *context, Error *error) {
    (void)error;
    Executable *executable = context;
    for (int i = 0; i < executable->plan->buffers.count; i++)
        memory_release(executable, &executable->memories[i]);
    memory_release(executable, &executable->fault);
    return DTYPEC_OK;
}

void executable_close(Executable *executable) {
    if (executable->plan)
        (void)executable_enter(executable, release_memory, executable, NULL);
    arena_free(&executable->arena);
}
