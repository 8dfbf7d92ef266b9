/* One run: its inputs, its steps and its states. */
#include <stdlib.h>
#include <string.h>

#include "runtime/distributed/world.h"

typedef struct {
    const Tensor *tensors;
    size_t count;
} Inputs;

/* ---- Inputs ------------------------------------------------------------------------------- */

static Status bind_inputs(Session *session, const Inputs *inputs, Error *error) {
    for (int i = 0; i < session->inputs.count; i++)
        session->inputs.items[i].tensor = NULL;
    for (size_t i = 0; i < inputs->count; i++) {
        const char *name = inputs->tensors[i].name;
        Binding *binding = name ? map_get_string(&session->inputs_by_name, name) : NULL;
        if (binding && binding->tensor)
            return FAIL(error, DTYPEC_BAD_INPUT, "the input \"%s\" was given twice", name);
        if (binding)
            binding->tensor = &inputs->tensors[i];
    }
    for (int i = 0; i < session->inputs.count; i++)
        if (!session->inputs.items[i].tensor)
            return FAIL(error, DTYPEC_BAD_INPUT, "the input \"%s\" was not given",
                        session->inputs.items[i].node->attributes.name);
    return DTYPEC_OK;
}

/* 0 if `data` lies in the memory's room, and otherwise the side that it lies on. */
static int locate(const void *data, const void *memory) {
    uintptr_t room = (uintptr_t)((const Memory *)memory)->room;
    return (uintptr_t)data < room ? -1
                                  : (uintptr_t)data - room >= ((const Memory *)memory)->capacity;
}

static int by_address(const void *a, const void *b) {
    return locate(((const Memory *)a)->room, b);
}

/* Lists where the last run left its outputs, in order. Two such rooms are one, or lie apart. */
static size_t sort_results(Session *session) {
    size_t count = 0;
    for (int i = 0; i < session->outputs.count; i++) {
        const Buffer *buffer = session->outputs.items[i].buffer;
        if (buffer && session->memories[buffer->index].capacity)
            session->results[count++] = session->memories[buffer->index];
    }
    qsort(session->results, count, sizeof *session->results, by_address);
    return count;
}

static Status take_inputs(Session *session, const Inputs *inputs, Error *error) {
    TRY(bind_inputs(session, inputs, error));
    symbols_copy(&session->symbols, &session->fixed);
    TRY(symbols_learn(&session->symbols, &session->inputs, session->words, error));
    TRY(symbols_require_all(&session->symbols, error));
    TRY(symbols_learn(&session->symbols, &session->params, session->words, error));

    size_t results = sort_results(session);
    for (int i = 0; i < session->inputs.count; i++) {
        const Binding *input = &session->inputs.items[i];
        Filling filling = filling_for(session, true);
        /* An output of the last run may come back as an input, and this run will write over it. */
        if (filling == BORROW && input->tensor->data &&
            bsearch(input->tensor->data, session->results, results, sizeof(Memory), locate))
            filling = COPY_ON_DEVICE;
        if (input->buffer)
            TRY(buffer_fill(session, input->buffer, input->tensor, filling, error));
    }
    return DTYPEC_OK;
}

/* ---- States ------------------------------------------------------------------------------- */

static Status prepare_state(Session *session, State *state, Error *error) {
    Tensor type;
    TRY(symbols_describe(&session->symbols, state->next.node, &type, error));
    if (!session->runs) {
        state->type = type;
        return state->buffer ? buffer_clear(session, state->buffer, error) : DTYPEC_OK;
    }
    if (memcmp(type.shape, state->type.shape, sizeof type.shape) == 0)
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_BAD_INPUT,
                "the state \"%s\" is %s, and these inputs would make it %s: start a new session",
                type.name, tensor_type_string(session->words, &state->type),
                tensor_type_string(session->words, &type));
}

static Status commit_states(Session *session, Error *error) {
    for (int i = 0; i < session->states.count; i++) {
        const State *state = &session->states.items[i];
        if (state->buffer && state->next.buffer)
            TRY(buffer_copy(session, state->buffer, state->next.buffer, error));
    }
    return DTYPEC_OK;
}

/* ---- Steps -------------------------------------------------------------------------------- */

/* Below this, launching a recording saves nothing. */
enum { MIN_CAPTURED_LAUNCHES = 4 };

static Status queue_afresh(Session *session, Error *error) {
    for (int i = 0; i < session->outputs.count; i++)
        session->outputs.items[i].buffer = NULL;
    for (int i = 0; i < session->states.count; i++)
        session->states.items[i].next.buffer = NULL;
    session->info.launches = 0;
    return steps_queue(session, &session->plan->steps, error);
}

static Status record(void *context, Error *error) {
    return queue_afresh(context, error);
}

/* The run before has made every allocation that this one needs. */
static bool try_capture(Session *session) {
    Backend *backend = session->backend;
    if (backend->begin_graph_capture(backend, NULL))
        return false;
    bool is_whole = guard(record, session, NULL) == DTYPEC_OK;
    return backend->end_graph_capture(backend, is_whole, NULL) == DTYPEC_OK && is_whole;
}

/* The second of two like runs is recorded, and from then on it is replayed: results are then still
 * where the recorded run noted them. */
static Status queue_steps(Session *session, Error *error) {
    Replay *replay = &session->replay;
    if (session->backend->capture && replay->stage != REPLAY_IMPOSSIBLE)
        replay->stage = REPLAY_NOTHING;
    /* A graph cannot be launched into a capture. */
    if (!session->backend->launch_graph || !session->plan->is_repeatable ||
        session->backend->capture || replay->stage == REPLAY_IMPOSSIBLE)
        return queue_afresh(session, error);
    if (session->costs || replay->moves != session->moves ||
        !symbols_equal(&replay->sizes, &session->symbols))
        replay->stage = REPLAY_NOTHING;
    symbols_copy(&replay->sizes, &session->symbols);

    if (replay->stage == REPLAY_SEEN && session->info.launches >= MIN_CAPTURED_LAUNCHES)
        replay->stage = try_capture(session) ? REPLAY_CAPTURED : REPLAY_IMPOSSIBLE;
    if (replay->stage == REPLAY_CAPTURED)
        return session->backend->launch_graph(session->backend, error);
    symbols_copy(&session->symbols, &replay->sizes);
    Status status = queue_afresh(session, error);
    if (replay->stage != REPLAY_IMPOSSIBLE)
        replay->stage = status ? REPLAY_NOTHING : REPLAY_SEEN;
    replay->moves = session->moves;
    return status;
}

/* ---- Runs --------------------------------------------------------------------------------- */

typedef struct {
    Session *session;
    const Inputs *inputs;
} Attempt;

/* All of a run that a failure on another rank can still undo. */
static Status attempt(void *context, Error *error) {
    Session *session = ((Attempt *)context)->session;
    TRY(params_check_files(session, error));
    TRY(take_inputs(session, ((Attempt *)context)->inputs, error));
    for (int i = 0; i < session->states.count; i++)
        TRY(prepare_state(session, &session->states.items[i], error));
    TRY(world_begin_run(session, error));
    workspace_prepare(session);
    outputs_lend(session);
    TRY(queue_steps(session, error));
    TRY(params_check_files(session, error));
    TRY(steps_report_fault(session, error));
    return outputs_deliver(session, error);
}

/* Why no run of this session can be part of a CUDA graph, or NULL. */
static const char *why_not_capturable(const Session *session) {
    if (!session->shares_memory)
        return "its tensors are in host memory: set tensors_on_device";
    if (session->world)
        return "it runs on several ranks, whose hosts meet in each run";
    if (!session->plan->is_repeatable)
        return "the model draws random numbers or branches on a value, which a graph would freeze";
    if (session->plan->can_fault)
        return "the model checks an index, a divisor or an assertion, and a graph could not report "
               "a failure";
    return NULL;
}

/* The caller's graph must get all of the run or none of it. So the run is first rehearsed, into a
 * recording of our own that is thrown away. */
static Status attempt_in_capture(void *context, Error *error) {
    Session *session = ((Attempt *)context)->session;
    Backend *backend = session->backend;
    if (backend->capture == CAPTURE_UNUSABLE)
        return FAIL(
            error, DTYPEC_BAD_INPUT,
            "the stream cannot be used until a CUDA graph capture has been ended: either its "
            "own has been invalidated, or it is the default stream");
    const char *reason = why_not_capturable(session);
    if (reason)
        return FAIL(
            error, DTYPEC_UNSUPPORTED,
            "the stream is being captured into a CUDA graph, and this session cannot be: %s",
            reason);
    if (session->states.count && !session->runs) /* every launch would zero them */
        return FAIL(error, DTYPEC_BAD_INPUT, NOT_WARMED_UP);

    TRY(backend->begin_graph_capture(backend, error));
    Status rehearsed = guard(attempt, context, error);
    Status ended = backend->end_graph_capture(backend, false, rehearsed ? NULL : error);
    TRY(rehearsed);
    TRY(ended);
    memory_pin_all(session);
    return attempt(context, error);
}

static Status run(Session *session, void *inputs, Error *error) {
    Status status = guard(session->backend->capture ? attempt_in_capture : attempt,
                          &(Attempt){session, inputs}, error);
    TRY(world_end_run(session, status, error));
    TRY(commit_states(session, error));
    session->runs++;
    return session->only_queues ? DTYPEC_OK : session->backend->finish(session->backend, error);
}

dtypec_status dtypec_session_run(dtypec_session *session, const dtypec_tensor *inputs, size_t count,
                                 dtypec_error *error) {
    if (!session)
        return FAIL(error, DTYPEC_BAD_INPUT, "the session is NULL");
    error = error ? error : &(Error){0}; /* other ranks are told of a failure */
    Status status = session_call(session, run, &(Inputs){inputs, inputs ? count : 0}, error);
    session->has_outputs = status == DTYPEC_OK;
    return status;
}
