/* Getting the outputs of a session's run to the caller. */
#include "base/memory.h"
#include "runtime/session/session.h"

static void find_sole_buffers(Session *session) {
    Executable *executable = &session->executable;
    const Plan *plan = executable->plan;
    int *sinks = NEW_ARRAY(executable->temporary, int, plan->buffers.count);
    int *sources = NEW_ARRAY(executable->temporary, int, session->outputs.count);
    for (int i = 0; i < plan->steps.count; i++) {
        const Value *sink = plan->steps.items[i].value;
        if (plan->steps.items[i].kind != STEP_SINK)
            continue;
        sinks[sink->operands[0]->buffer->index]++;
        if (sink->op == OP_OUTPUT) {
            ptrdiff_t output = executable->sinks[i] - executable->outputs.items;
            session->outputs.items[output].sole_buffer = sink->operands[0]->buffer;
            sources[output]++;
        }
    }
    for (int i = 0; i < session->outputs.count; i++) {
        const Buffer **buffer = &session->outputs.items[i].sole_buffer;
        if (sources[i] != 1 || sinks[(*buffer)->index] != 1 || !(*buffer)->max_bytes)
            *buffer = NULL;
    }
}

void outputs_declare(Session *session) {
    Executable *executable = &session->executable;
    for (int i = 0; i < executable->outputs.count; i++)
        PUSH(&executable->arena, &session->outputs, (Output){&executable->outputs.items[i]});
    session->outputs_by_name = (Map){&executable->arena};
    for (int i = 0; i < session->outputs.count; i++) {
        Output *output = &session->outputs.items[i];
        map_put_string(&session->outputs_by_name, output->result->node->attributes.name, output);
    }
    find_sole_buffers(session);
}

/* Has kernels write a bound output straight to the caller's memory, where they can. Any other is
 * copied there by outputs_deliver. */
void outputs_use_bound_memory(Session *session) {
    Executable *executable = &session->executable;
    for (int i = 0; executable->shares_memory && i < session->outputs.count; i++) {
        const Output *output = &session->outputs.items[i];
        if (!output->sole_buffer)
            continue;
        Memory *memory = &executable->memories[output->sole_buffer->index];
        char *bound =
            buffer_can_use(executable, output->sole_buffer, output->bound) ? output->bound : NULL;
        executable->address_changes +=
            bound != memory->bound || output->bound_capacity != memory->bound_capacity;
        memory->bound = bound;
        memory->bound_capacity = output->bound_capacity;
    }
}

static size_t bytes_of(const Result *result) {
    size_t bytes;
    return tensor_bytes(&result->tensor, &bytes) ? bytes : 0;
}

static Status copy_out(Executable *executable, Result *result, char *to, Error *error) {
    Backend *backend = executable->backend;
    const char *from = buffer_address(executable, result->buffer);
    Direction direction = executable->shares_memory ? WITHIN_DEVICE : TO_HOST;
    if (to != from && bytes_of(result))
        TRY(backend->copy(backend, direction, to, from, bytes_of(result), error));
    result->tensor.data = to;
    return DTYPEC_OK;
}

Status outputs_deliver(Session *session, Error *error) {
    Executable *executable = &session->executable;
    for (int i = 0; i < session->outputs.count; i++) {
        const Output *output = &session->outputs.items[i];
        Result *result = output->result;
        result->tensor.data = NULL;
        if (!output->bound || !result->buffer)
            continue;
        if (bytes_of(result) > output->bound_capacity)
            return FAIL(error, DTYPEC_BAD_INPUT,
                        "the output \"%s\" is %s, which needs %zu bytes, but %zu are bound to it",
                        result->tensor.name,
                        tensor_type_string(executable->temporary, &result->tensor),
                        bytes_of(result), output->bound_capacity);
        TRY(copy_out(executable, result, output->bound, error));
    }
    return DTYPEC_OK;
}

typedef struct {
    Executable *executable;
    Output *output;
} Fetch;

/* An output leaves the GPU only when it is asked for. */
static Status fetch(void *context, Error *error) {
    Executable *executable = ((Fetch *)context)->executable;
    Output *output = ((Fetch *)context)->output;
    Result *result = output->result;
    size_t bytes = bytes_of(result);
    if (!bytes || executable->shares_memory) {
        result->tensor.data = bytes ? buffer_address(executable, result->buffer) : "";
        return DTYPEC_OK;
    }
    if (bytes > output->host_capacity) {
        memory_free(output->on_host);
        output->on_host = memory_allocate(bytes);
        output->host_capacity = output->on_host ? bytes : 0;
        if (!output->on_host)
            return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory for %zu bytes", bytes);
    }
    return copy_out(executable, result, output->on_host, error);
}

static Status find_output(Session *session, const char *name, Output **output, Error *error) {
    if (!session || !name)
        return FAIL(error, DTYPEC_BAD_INPUT, "the session or the name is NULL");
    *output = map_get_string(&session->outputs_by_name, name);
    return *output ? DTYPEC_OK
                   : FAIL(error, DTYPEC_BAD_INPUT, "the model has no output \"%s\"", name);
}

dtypec_status dtypec_session_bind_output(dtypec_session *session, const char *name, void *data,
                                         size_t bytes, dtypec_error *error) {
    Output *output;
    TRY(find_output(session, name, &output, error));
    output->bound = data;
    output->bound_capacity = data ? bytes : 0;
    return DTYPEC_OK;
}

dtypec_status dtypec_session_output(dtypec_session *session, const char *name,
                                    dtypec_tensor *output, dtypec_error *error) {
    Output *found;
    TRY(find_output(session, name, &found, error));
    if (!output)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the output is NULL");
    if (!session->has_outputs || !found->result->buffer)
        return FAIL(error, DTYPEC_BAD_INPUT, "no run has just given the output \"%s\"", name);
    Executable *executable = &session->executable;
    if (!found->result->tensor.data)
        TRY(executable_enter(executable, fetch, &(Fetch){executable, found}, error));
    *output = found->result->tensor;
    return DTYPEC_OK;
}
