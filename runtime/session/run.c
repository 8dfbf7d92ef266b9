/* One run of a session: its inputs, its steps and its states. */
#include <stdlib.h>
#include <string.h>

#include "runtime/distributed/world.h"
#include "runtime/session/session.h"

typedef struct {
    Session *session;
    const Tensor *inputs;
    size_t input_count;
} Run;

/* ---- Inputs ------------------------------------------------------------------------------- */

static Status bind_inputs(const Run *run, Error *error) {
    const Bindings *inputs = &run->session->executable.inputs;
    for (int i = 0; i < inputs->count; i++)
        inputs->items[i].tensor = NULL;
    for (size_t i = 0; i < run->input_count; i++) {
        const char *name = run->inputs[i].name;
        Binding *binding = name ? map_get_string(&run->session->inputs_by_name, name) : NULL;
        if (binding && binding->tensor)
            return FAIL(error, DTYPEC_BAD_INPUT, "the input \"%s\" was given twice", name);
        if (binding)
            binding->tensor = &run->inputs[i];
    }
    for (int i = 0; i < inputs->count; i++)
        if (!inputs->items[i].tensor)
            return FAIL(error, DTYPEC_BAD_INPUT, "the input \"%s\" was not given",
                        inputs->items[i].node->attributes.name);
    return DTYPEC_OK;
}

/* A comparison for bsearch: 0 if `data` lies in the reserved memory, -1 if below and 1 if above. */
static int locate(const void *data, const void *memory) {
    uintptr_t start = (uintptr_t)((const Memory *)memory)->reserved;
    return (uintptr_t)data < start ? -1
                                   : (uintptr_t)data - start >= ((const Memory *)memory)->capacity;
}

static int by_address(const void *a, const void *b) {
    return locate(((const Memory *)a)->reserved, b);
}

/* Lists the memories of the last run's outputs by address. Any two are the same or disjoint, so the
 * list can be searched. */
static size_t sort_output_memories(Session *session) {
    const Executable *executable = &session->executable;
    size_t count = 0;
    for (int i = 0; i < executable->outputs.count; i++) {
        const Buffer *buffer = executable->outputs.items[i].buffer;
        if (buffer && executable->memories[buffer->index].capacity)
            session->output_memories[count++] = executable->memories[buffer->index];
    }
    qsort(session->output_memories, count, sizeof(Memory), by_address);
    return count;
}

static Status take_inputs(const Run *run, Error *error) {
    Session *session = run->session;
    Executable *executable = &session->executable;
    Symbols *symbols = &executable->symbols;
    TRY(bind_inputs(run, error));
    symbols_copy(symbols, &executable->fixed);
    TRY(symbols_learn(symbols, &executable->inputs, executable->temporary, error));
    TRY(symbols_require_all(symbols, error));
    TRY(symbols_learn(symbols, &executable->params, executable->temporary, error));

    size_t outputs = sort_output_memories(session);
    for (int i = 0; i < executable->inputs.count; i++) {
        const Binding *input = &executable->inputs.items[i];
        Filling filling = filling_for(executable, true);
        /* An output of the last run may come back as an input, and this run will write over it. */
        if (filling == BORROW && input->tensor->data &&
            bsearch(input->tensor->data, session->output_memories, outputs, sizeof(Memory), locate))
            filling = COPY_ON_DEVICE;
        if (input->buffer)
            TRY(buffer_fill(executable, input->buffer, input->tensor, filling, error));
    }
    return DTYPEC_OK;
}

/* ---- States ------------------------------------------------------------------------------- */

static Status prepare_state(Executable *executable, const State *state, Tensor *first_type,
                            Error *error) {
    Tensor type;
    TRY(symbols_describe(&executable->symbols, state->next.node, &type, error));
    if (!executable->runs) {
        *first_type = type;
        return state->buffer ? buffer_clear(executable, state->buffer, error) : DTYPEC_OK;
    }
    if (memcmp(type.shape, first_type->shape, sizeof type.shape) == 0)
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_BAD_INPUT,
                "the state \"%s\" is %s, and these inputs would make it %s: start a new session",
                type.name, tensor_type_string(executable->temporary, first_type),
                tensor_type_string(executable->temporary, &type));
}

static Status commit_states(Executable *executable, Error *error) {
    for (int i = 0; i < executable->states.count; i++) {
        const State *state = &executable->states.items[i];
        if (state->buffer && state->next.buffer)
            TRY(buffer_copy(executable, state->buffer, state->next.buffer, error));
    }
    return DTYPEC_OK;
}

/* ---- Runs --------------------------------------------------------------------------------- */

/* A run, except for copying next states into place. That waits until every rank has succeeded. */
static Status attempt(void *context, Error *error) {
    Session *session = ((Run *)context)->session;
    Executable *executable = &session->executable;
    TRY(params_check_files(executable, error));
    TRY(take_inputs(context, error));
    for (int i = 0; i < executable->states.count; i++)
        TRY(prepare_state(executable, &executable->states.items[i], &session->state_types[i],
                          error));
    TRY(world_begin_run(executable, error));
    workspace_prepare(session);
    outputs_use_bound_memory(session);
    TRY(queue_or_replay(session, error));
    TRY(params_check_files(executable, error));
    TRY(fault_report(executable, error));
    return outputs_deliver(session, error);
}

static Status attempt_in_capture(void *context, Error *error) {
    return queue_into_capture(((Run *)context)->session, attempt, context, error);
}

static Status run_to_end(void *context, Error *error) {
    Session *session = ((Run *)context)->session;
    Executable *executable = &session->executable;
    Backend *backend = executable->backend;
    Status status = guard(backend->capture ? attempt_in_capture : attempt, context, error);
    TRY(world_end_run(executable, status, !session->only_queues, error));
    TRY(commit_states(executable, error));
    executable->runs++;
    return session->only_queues ? DTYPEC_OK : backend->finish(backend, error);
}

dtypec_status dtypec_session_run(dtypec_session *session, const dtypec_tensor *inputs, size_t count,
                                 dtypec_error *error) {
    if (!session)
        return FAIL(error, DTYPEC_BAD_INPUT, "the session is NULL");
    error = error ? error : &(Error){0}; /* other ranks are told of a failure */
    Run run = {session, inputs, inputs ? count : 0};
    Status status = executable_enter(&session->executable, run_to_end, &run, error);
    session->has_outputs = status == DTYPEC_OK;
    return status;
}
