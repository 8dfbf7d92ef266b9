/* One run: its inputs, its steps and its states. */
#include <string.h>

#include "runtime/world.h"

typedef struct {
    const Tensor *tensors;
    size_t count;
} Inputs;

/* ---- Inputs ------------------------------------------------------------------------------- */

static Status find_input(const Inputs *inputs, Binding *binding, Error *error) {
    const char *name = binding->node->attributes.name;
    binding->tensor = NULL;
    for (size_t i = 0; i < inputs->count; i++) {
        if (!inputs->tensors[i].name || strcmp(inputs->tensors[i].name, name) != 0)
            continue;
        if (binding->tensor)
            return FAIL(error, DTYPEC_BAD_INPUT, "the input \"%s\" was given twice", name);
        binding->tensor = &inputs->tensors[i];
    }
    return binding->tensor ? DTYPEC_OK
                           : FAIL(error, DTYPEC_BAD_INPUT, "the input \"%s\" was not given", name);
}

/* An output of the last run may come back as an input, and this run will write over it. */
static bool holds(const Memory *memory, const void *data) {
    return (uintptr_t)data - (uintptr_t)memory->room < memory->capacity;
}

static bool is_ours(const Session *session, const void *data) {
    for (int i = 0; i < session->outputs.count; i++) {
        const Buffer *buffer = session->outputs.items[i].buffer;
        if (buffer && holds(&session->memories[buffer->index], data))
            return true;
    }
    return false;
}

static Status take_inputs(Session *session, const Inputs *inputs, Error *error) {
    for (int i = 0; i < session->inputs.count; i++)
        TRY(find_input(inputs, &session->inputs.items[i], error));
    symbols_copy(&session->symbols, &session->fixed);
    TRY(symbols_learn(&session->symbols, &session->inputs, session->words, error));
    TRY(symbols_require_all(&session->symbols, error));
    TRY(symbols_learn(&session->symbols, &session->params, session->words, error));

    for (int i = 0; i < session->inputs.count; i++) {
        const Binding *input = &session->inputs.items[i];
        Filling filling = filling_for(session, true);
        if (filling == BORROW && is_ours(session, input->tensor->data))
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
enum { FEWEST_TO_RECORD = 4 };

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
static bool try_recording(Session *session) {
    Backend *backend = session->backend;
    if (backend->start_recording(backend, NULL))
        return false;
    Status status = guard(record, session, NULL);
    return backend->end_recording(backend, NULL) == DTYPEC_OK && status == DTYPEC_OK;
}

/* The second of two like runs is recorded, and from then on it is replayed: results are then still
 * where the recorded run noted them. */
static Status queue_steps(Session *session, Error *error) {
    Replay *replay = &session->replay;
    if (!session->backend->replay || !session->plan->is_repeatable ||
        replay->stage == REPLAY_IMPOSSIBLE)
        return queue_afresh(session, error);
    if (session->costs || replay->moves != session->moves ||
        !symbols_equal(&replay->sizes, &session->symbols))
        replay->stage = REPLAY_NOTHING;
    symbols_copy(&replay->sizes, &session->symbols);

    if (replay->stage == REPLAY_SEEN && session->info.launches >= FEWEST_TO_RECORD)
        replay->stage = try_recording(session) ? REPLAY_RECORDED : REPLAY_IMPOSSIBLE;
    if (replay->stage == REPLAY_RECORDED)
        return session->backend->replay(session->backend, error);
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
    TRY(take_inputs(session, ((Attempt *)context)->inputs, error));
    for (int i = 0; i < session->states.count; i++)
        TRY(prepare_state(session, &session->states.items[i], error));
    TRY(world_begin_run(session, error));
    workspace_prepare(session);
    outputs_lend(session);
    TRY(queue_steps(session, error));
    TRY(steps_report_fault(session, error));
    return outputs_deliver(session, error);
}

static Status run(Session *session, void *inputs, Error *error) {
    TRY(world_end_run(session, guard(attempt, &(Attempt){session, inputs}, error), error));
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
