/* One run: its inputs, its states and its outputs. */
#include <string.h>

#include "base/memory.h"
#include "runtime/session.h"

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
        if (input->buffer)
            TRY(buffer_fill(session, input->buffer, input->tensor,
                            !is_ours(session, input->tensor->data), error));
    }
    return DTYPEC_OK;
}

/* ---- States ------------------------------------------------------------------------------- */

static Status prepare_state(Session *session, State *state, Error *error) {
    Tensor type;
    TRY(symbols_describe(&session->symbols, state->next.node, &type, error));
    state->next.buffer = NULL;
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
    return session->backend->finish(session->backend, error);
}

/* ---- Runs --------------------------------------------------------------------------------- */

static Status run(Session *session, void *inputs, Error *error) {
    TRY(take_inputs(session, inputs, error));
    for (int i = 0; i < session->states.count; i++)
        TRY(prepare_state(session, &session->states.items[i], error));
    for (int i = 0; i < session->outputs.count; i++)
        session->outputs.items[i].buffer = NULL;
    workspace_prepare(session);
    TRY(steps_run(session, &session->plan->steps, error));
    TRY(commit_states(session, error));
    session->runs++;
    return DTYPEC_OK;
}

dtypec_status dtypec_session_run(dtypec_session *session, const dtypec_tensor *inputs, size_t count,
                                 dtypec_error *error) {
    if (!session)
        return FAIL(error, DTYPEC_BAD_INPUT, "the session is NULL");
    session->info.launches = 0;
    Status status = session_call(session, run, &(Inputs){inputs, inputs ? count : 0}, error);
    session->has_outputs = status == DTYPEC_OK;
    return status;
}

/* ---- Outputs ------------------------------------------------------------------------------ */

/* An output leaves the GPU only when it is asked for. */
static Status fetch(Session *session, void *context, Error *error) {
    Result *output = context;
    const char *address = buffer_address(session, output->buffer);
    size_t bytes;
    if (!tensor_bytes(&output->tensor, &bytes))
        return FAIL(error, DTYPEC_BAD_INPUT, "the output \"%s\" has no valid shape",
                    output->tensor.name);
    if (!bytes || !session->backend->target.cuda) {
        output->tensor.data = bytes ? address : "";
        return DTYPEC_OK;
    }
    if (bytes > output->host_capacity) {
        memory_free(output->on_host);
        output->on_host = memory_allocate(bytes);
        output->host_capacity = output->on_host ? bytes : 0;
        if (!output->on_host)
            return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory for %zu bytes", bytes);
    }
    TRY(session->backend->copy(session->backend, TO_HOST, output->on_host, address, bytes, error));
    output->tensor.data = output->on_host;
    return DTYPEC_OK;
}

dtypec_status dtypec_session_output(dtypec_session *session, const char *name,
                                    dtypec_tensor *output, dtypec_error *error) {
    if (!session || !name || !output)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "the session, the name or the place for the output is NULL");
    Result *result = map_get_string(&session->outputs_by_name, name);
    if (!result)
        return FAIL(error, DTYPEC_BAD_INPUT, "the model has no output \"%s\"", name);
    if (!session->has_outputs || !result->buffer)
        return FAIL(error, DTYPEC_BAD_INPUT, "no run has just given the output \"%s\"", name);
    if (!result->tensor.data)
        TRY(session_call(session, fetch, result, error));
    *output = result->tensor;
    return DTYPEC_OK;
}
