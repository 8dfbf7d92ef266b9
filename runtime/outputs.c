/* Getting a run's outputs to the caller. */
#include "base/memory.h"
#include "runtime/session.h"

/* A bound output is made right in the caller's memory, where that can be. */
void outputs_lend(Session *session) {
    for (int i = 0; session->shares_memory && i < session->outputs.count; i++) {
        const Result *output = &session->outputs.items[i];
        if (!output->sole_buffer)
            continue;
        Memory *memory = &session->memories[output->sole_buffer->index];
        char *lent =
            buffer_can_use(session, output->sole_buffer, output->bound) ? output->bound : NULL;
        session->moves += lent != memory->lent || output->bound_capacity != memory->lent_capacity;
        memory->lent = lent;
        memory->lent_capacity = output->bound_capacity;
    }
}

static size_t bytes_of(const Result *output) {
    size_t bytes;
    return tensor_bytes(&output->tensor, &bytes) ? bytes : 0;
}

static Status copy_out(Session *session, Result *output, char *to, Error *error) {
    const char *from = buffer_address(session, output->buffer);
    Direction direction = session->shares_memory ? WITHIN_DEVICE : TO_HOST;
    if (to != from && bytes_of(output))
        TRY(session->backend->copy(session->backend, direction, to, from, bytes_of(output), error));
    output->tensor.data = to;
    return DTYPEC_OK;
}

Status outputs_deliver(Session *session, Error *error) {
    for (int i = 0; i < session->outputs.count; i++) {
        Result *output = &session->outputs.items[i];
        output->tensor.data = NULL;
        if (!output->bound || !output->buffer)
            continue;
        if (bytes_of(output) > output->bound_capacity)
            return FAIL(error, DTYPEC_BAD_INPUT,
                        "the output \"%s\" is %s, which needs %zu bytes, but %zu are bound to it",
                        output->tensor.name, tensor_type_string(session->words, &output->tensor),
                        bytes_of(output), output->bound_capacity);
        TRY(copy_out(session, output, output->bound, error));
    }
    return DTYPEC_OK;
}

/* An output leaves the GPU only when it is asked for. */
static Status fetch(Session *session, void *context, Error *error) {
    Result *output = context;
    size_t bytes = bytes_of(output);
    if (!bytes || session->shares_memory) {
        output->tensor.data = bytes ? buffer_address(session, output->buffer) : "";
        return DTYPEC_OK;
    }
    if (bytes > output->host_capacity) {
        memory_free(output->on_host);
        output->on_host = memory_allocate(bytes);
        output->host_capacity = output->on_host ? bytes : 0;
        if (!output->on_host)
            return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory for %zu bytes", bytes);
    }
    return copy_out(session, output, output->on_host, error);
}

static Status find_output(Session *session, const char *name, Result **output, Error *error) {
    if (!session || !name)
        return FAIL(error, DTYPEC_BAD_INPUT, "the session or the name is NULL");
    *output = map_get_string(&session->outputs_by_name, name);
    return *output ? DTYPEC_OK
                   : FAIL(error, DTYPEC_BAD_INPUT, "the model has no output \"%s\"", name);
}

dtypec_status dtypec_session_bind_output(dtypec_session *session, const char *name, void *data,
                                         size_t bytes, dtypec_error *error) {
    Result *output;
    TRY(find_output(session, name, &output, error));
    output->bound = data;
    output->bound_capacity = data ? bytes : 0;
    return DTYPEC_OK;
}

dtypec_status dtypec_session_output(dtypec_session *session, const char *name,
                                    dtypec_tensor *output, dtypec_error *error) {
    Result *result;
    TRY(find_output(session, name, &result, error));
    if (!output)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the output is NULL");
    if (!session->has_outputs || !result->buffer)
        return FAIL(error, DTYPEC_BAD_INPUT, "no run has just given the output \"%s\"", name);
    if (!result->tensor.data)
        TRY(session_call(session, fetch, result, error));
    *output = result->tensor;
    return DTYPEC_OK;
}
