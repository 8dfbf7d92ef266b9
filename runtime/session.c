/* Making a session: a device, a plan for it, compiled kernels, and the parameters in place. */
#include "runtime/session.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "runtime/cuda/inventory.h"
#include "runtime/distributed/world.h"
#include "runtime/model.h"

typedef struct {
    Session *session;
    SessionWork *work;
    void *context;
} Guarded;

static Status do_work(void *context, Error *error) {
    const Guarded *call = context;
    return call->work(call->session, call->context, error);
}

/* Neither CUDA nor MPI survives a fork, and a call to either may hang or disturb the parent. */
static bool is_left_behind(const Session *session) {
    bool is_tied = session->world || (session->backend && session->backend->target.cuda);
    return is_tied && session->process != getpid();
}

Status session_call(Session *session, SessionWork *work, void *context, Error *error) {
    if (is_left_behind(session))
        return FAIL(error, DTYPEC_UNAVAILABLE,
                    "this process was forked from the one that made the session, and %s cannot be "
                    "used after a fork",
                    session->world ? "MPI" : "CUDA");
    TRY(session->backend->enter(session->backend, error));
    Status status = guard(do_work, &(Guarded){session, work, context}, error);
    session->backend->leave(session->backend);
    arena_free(session->words);
    return status;
}

/* ---- Declared tensors --------------------------------------------------------------------- */

/* From names to the plan's buffers, for the sources with this op. */
static Map find_buffers(Session *session, Op op) {
    Map buffers = {session->words};
    for (int i = 0; i < session->plan->buffers.count; i++) {
        Buffer *buffer = session->plan->buffers.items[i];
        if (buffer->value->kind == VALUE_SOURCE && buffer->value->node->op == op &&
            !buffer->value->shard)
            map_put_string(&buffers, buffer->value->node->attributes.name, buffer);
    }
    return buffers;
}

static Bindings declare(Session *session, Op op) {
    Nodes nodes = declared_nodes(session->words, session->plan->graph, op);
    Map buffers = find_buffers(session, op);
    Bindings bindings = {0};
    for (int i = 0; i < nodes.count; i++) {
        Buffer *buffer = map_get_string(&buffers, nodes.items[i]->attributes.name);
        PUSH(&session->arena, &bindings, (Binding){nodes.items[i], .buffer = buffer});
    }
    return bindings;
}

static void declare_inputs(Session *session) {
    session->inputs = declare(session, OP_INPUT);
    session->inputs_by_name = (Map){&session->arena};
    for (int i = 0; i < session->inputs.count; i++)
        map_put_string(&session->inputs_by_name, session->inputs.items[i].node->attributes.name,
                       &session->inputs.items[i]);
}

static void declare_results(Session *session) {
    Arena *arena = &session->arena;
    session->outputs.count = session->states.count = 0;
    Bindings outputs = declare(session, OP_OUTPUT), states = declare(session, OP_STATE);
    for (int i = 0; i < outputs.count; i++)
        PUSH(arena, &session->outputs, (Result){outputs.items[i].node});
    for (int i = 0; i < states.count; i++)
        PUSH(arena, &session->states, (State){{states.items[i].node}, states.items[i].buffer});

    session->results = NEW_ARRAY(arena, Memory, outputs.count);
    session->outputs_by_name = session->next_states_by_name = (Map){arena};
    for (int i = 0; i < outputs.count; i++)
        map_put_string(&session->outputs_by_name, outputs.items[i].node->attributes.name,
                       &session->outputs.items[i]);
    for (int i = 0; i < states.count; i++)
        map_put_string(&session->next_states_by_name, states.items[i].node->attributes.name,
                       &session->states.items[i].next);
}

static void find_sole_buffers(Session *session) {
    const Plan *plan = session->plan;
    int *sinks = NEW_ARRAY(session->words, int, plan->buffers.count);
    int *sources = NEW_ARRAY(session->words, int, session->outputs.count);
    for (int i = 0; i < plan->steps.count; i++) {
        const Value *sink = plan->steps.items[i].value;
        if (plan->steps.items[i].kind != STEP_SINK)
            continue;
        sinks[sink->operands[0]->buffer->index]++;
        if (sink->op == OP_OUTPUT) {
            Result *output = map_get_string(&session->outputs_by_name, sink->node->attributes.name);
            output->sole_buffer = sink->operands[0]->buffer;
            sources[output - session->outputs.items]++;
        }
    }
    for (int i = 0; i < session->outputs.count; i++) {
        const Buffer **buffer = &session->outputs.items[i].sole_buffer;
        if (sources[i] != 1 || sinks[(*buffer)->index] != 1 || !(*buffer)->max_bytes)
            *buffer = NULL;
    }
}

/* ---- Sessions ----------------------------------------------------------------------------- */

typedef struct {
    Session *session;
    const dtypec_model *model;
    dtypec_options options;
    const Target *target; /* for a probe, or else NULL */
} Creation;

/* In place of any earlier plan, which has been given no memory yet. */
static Status make_plan(Session *session, const Creation *creation, Error *error) {
    Arena *arena = &session->arena;
    Graph *graph;
    Plan *plan;
    TRY(dtg_decode(arena, model_shard(creation->model, world_rank(session))->encoded, &graph,
                   error));
    TRY(plan_build(arena, graph, session->backend->target, &plan, error));
    session->memories = NEW_ARRAY(arena, Memory, plan->buffers.count);
    session->plan = plan;
    session->arguments = NEW_ARRAY(arena, uint64_t, plan->max_arguments);
    session->loop_visits = NEW_ARRAY(arena, uint64_t, plan->steps.count + plan->setup.count);
    session->fixed = symbols_new(arena, graph->sizes);
    session->symbols = symbols_new(arena, graph->sizes);
    session->replay.sizes = symbols_new(arena, graph->sizes);
    declare_inputs(session);
    session->params = declare(session, OP_PARAM);
    declare_results(session);
    find_sole_buffers(session);
    return params_find(session, &creation->options, error);
}

static Status prepare(Session *session, void *context, Error *error) {
    const Creation *creation = context;
    if (session->backend->capture)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "a CUDA graph is being captured: create the session before the capture");
    session->cache = cache_at(&session->arena, creation->options.cache_dir);
    for (bool is_loaded = false; !is_loaded;) {
        TRY(make_plan(session, creation, error));
        TRY(probes_load_plan(session, &is_loaded, error));
    }
    TRY(params_place(session, error));
    TRY(world_connect(session, error));
    dtypec_session_info *info = &session->info;
    info->device = session->plan->target.cuda ? DTYPEC_DEVICE_CUDA : DTYPEC_DEVICE_CPU;
    info->device_name = session->backend->name;
    info->kernels = session->plan->functions.count;
    info->kernels_compiled = session->cache.missed ? info->kernels : 0;
    info->launches = 0;
    return DTYPEC_OK;
}

static Status open_device(Session *session, const dtypec_options *options, Error *error) {
    if ((unsigned)options->device > DTYPEC_DEVICE_CUDA)
        return FAIL(error, DTYPEC_BAD_INPUT, "there is no device %d", (int)options->device);
    if (options->device != DTYPEC_DEVICE_CUDA && (options->stream || options->tensors_on_device))
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "a stream, or tensors on the device, need DTYPEC_DEVICE_CUDA");
    if (options->device == DTYPEC_DEVICE_CUDA)
        return cuda_open(&session->arena, options->gpu, options->stream, &session->backend, error);
    if (options->device == DTYPEC_DEVICE_AUTO) {
        Error refusal;
        if (cuda_open(&session->arena, options->gpu, NULL, &session->backend, &refusal) ==
            DTYPEC_OK)
            return DTYPEC_OK;
        session->info.why_cpu = arena_format(&session->arena, "%s", refusal.message);
    }
    return cpu_open(&session->arena, options->threads, &session->backend, error);
}

static Status choose_target(Session *session, const Creation *creation, Error *error) {
    Target *target = &session->backend->target;
    if (creation->target) {
        *target = *creation->target;
        session->is_probe = true;
        cuda_start_probing(session->backend);
        return DTYPEC_OK;
    }
    if (creation->options.tensors_on_device && creation->options.param_count)
        target_remove(target, FEATURE_JOINED_WEIGHTS); /* which would be a second copy */
    return target_obey_environment(target, error);
}

static Status create(void *context, Error *error) {
    Creation *creation = context;
    Session *session = creation->session;
    session->words = arena_child(&session->arena);
    session->weights = arena_child(&session->arena);
    session->seed = creation->options.seed;
    TRY(world_join(session, creation->model, &creation->options, error));
    TRY(open_device(session, &creation->options, error));
    bool has_gpu = session->backend->target.cuda;
    TRY(world_agree_on_device(session, &creation->options, error));
    if (has_gpu && !session->backend->target.cuda)
        session->info.why_cpu = "another rank has no usable CUDA GPU";
    TRY(choose_target(session, creation, error));
    session->gpu = creation->options.gpu;
    session->shares_memory = creation->options.tensors_on_device || !session->backend->target.cuda;
    session->only_queues = creation->options.tensors_on_device && creation->options.stream;
    const char *separate = secure_getenv("DTYPEC_SEPARATE_BUFFERS");
    session->has_no_workspace = separate && *separate;
    return session_call(session, prepare, creation, error);
}

/* The caller's struct may be from an older header, and shorter, or from a newer one. */
static Status read_options(const dtypec_options *given, dtypec_options *options, Error *error) {
    if (!given)
        return DTYPEC_OK;
    if (given->struct_size < sizeof given->struct_size)
        return FAIL(error, DTYPEC_BAD_INPUT, "the options must start with DTYPEC_OPTIONS");
    for (size_t i = sizeof *options; i < given->struct_size; i++)
        if (((const char *)given)[i])
            return FAIL(error, DTYPEC_UNSUPPORTED, "an option needs a newer dtypec than %s",
                        DTYPEC_VERSION);
    memcpy(options, given,
           given->struct_size < sizeof *options ? given->struct_size : sizeof *options);
    return DTYPEC_OK;
}

static Status start_session(Creation *creation, Session **session, Error *error) {
    if (!(creation->session = memory_allocate(sizeof(Session))))
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory");
    *creation->session = (Session){.process = getpid(), .info = {.why_cpu = "", .notes = ""}};
    error = error ? error : &(Error){0}; /* other ranks are told of a failure */
    Status status = world_conclude(creation->session, guard(create, creation, error), error);
    if (status)
        dtypec_session_free(creation->session);
    else
        *session = creation->session;
    return status;
}

dtypec_status dtypec_session_create(const dtypec_model *model, const dtypec_options *options,
                                    dtypec_session **session, dtypec_error *error) {
    if (session)
        *session = NULL;
    if (!model || !session)
        return FAIL(error, DTYPEC_BAD_INPUT, "the model, or the place for the session, is NULL");
    Creation creation = {.model = model};
    TRY(read_options(options, &creation.options, error));
    return start_session(&creation, session, error);
}

Status session_create_for_probe(const dtypec_model *model, const dtypec_options *options,
                                Target target, Session **session, Error *error) {
    return start_session(&(Creation){NULL, model, *options, &target}, session, error);
}

static Status release_memory(Session *session, void *context, Error *error) {
    (void)context, (void)error;
    world_disconnect(session);
    for (int i = 0; i < session->plan->buffers.count; i++)
        memory_release(session, &session->memories[i]);
    memory_release(session, &session->workspace);
    memory_release(session, &session->fault);
    for (int i = 0; i < session->pinned.count; i++)
        session->backend->release(session->backend, session->pinned.items[i]);
    return DTYPEC_OK;
}

void dtypec_session_free(dtypec_session *session) {
    if (!session || is_left_behind(session))
        return;
    if (session->plan)
        (void)session_call(session, release_memory, NULL, NULL);
    for (int i = 0; i < session->outputs.count; i++)
        memory_free(session->outputs.items[i].on_host);
    arena_free(&session->arena);
    memory_free(session);
}

dtypec_status dtypec_session_set_size(dtypec_session *session, const char *name, int64_t value,
                                      dtypec_error *error) {
    if (!session || !name)
        return FAIL(error, DTYPEC_BAD_INPUT, "the session or the name is NULL");
    return symbols_set(&session->fixed, name, value, error);
}

const dtypec_session_info *dtypec_session_describe(const dtypec_session *session) {
    return session ? &session->info : NULL;
}
