/* Finding a session's parameters, and doing once the work that depends on them alone. */
#include "runtime/session.h"

static Status find_in_weights(Session *session, const TensorFile *weights, Binding *param,
                              Error *error) {
    const char *name = param->node->attributes.name;
    if (!weights)
        return FAIL(error, DTYPEC_BAD_INPUT, "the parameter \"%s\" was not given", name);
    const StoredTensor *stored = tensor_file_find(weights, name);
    if (!stored)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s has no tensor \"%s\", which is a parameter",
                    weights->path, name);
    if (stored->tensor.dtype == DT_NO_DTYPE)
        return FAIL(error, DTYPEC_BAD_INPUT, "the parameter \"%s\" is %s, but must be %s", name,
                    stored->stored_type, dtype_name(param->node->dtype));
    param->tensor = &stored->tensor;
    param->is_from_file = true;
    size_t bytes;
    if (stored->is_in_file && tensor_bytes(param->tensor, &bytes))
        PUSH(&session->arena, &session->backend->mapped_weights,
             (Bytes){param->tensor->data, bytes});
    return DTYPEC_OK;
}

Status params_find(Session *session, const dtypec_options *options, Error *error) {
    TensorFile *weights = NULL;
    if (options->weights)
        TRY(tensor_file_open(session->weights, options->weights, &weights, error));
    Map given = {session->words};
    for (size_t i = 0; options->params && i < options->param_count; i++)
        if (options->params[i].name)
            map_put_string(&given, options->params[i].name, (void *)&options->params[i]);

    for (int i = 0; i < session->params.count; i++) {
        Binding *param = &session->params.items[i];
        const Tensor *tensor = map_get_string(&given, param->node->attributes.name);
        if (tensor)
            param->tensor = arena_copy(&session->arena, tensor, sizeof *tensor);
        else
            TRY(find_in_weights(session, weights, param, error));
    }
    TRY(symbols_learn(&session->fixed, &session->params, session->words, error));
    symbols_copy(&session->symbols, &session->fixed);
    return DTYPEC_OK;
}

/* ---- Placing ------------------------------------------------------------------------------ */

/* A weight is brought in when it is first needed, and let go as soon as it has been copied or
 * converted. So a model is never in memory twice. */
typedef struct {
    Session *session;
    const Binding **params; /* by buffer */
    bool *is_filled;        /* likewise */
} Loader;

static void drop_file_pages(const Binding *param) {
    size_t bytes;
    if (param && param->is_from_file && tensor_bytes(param->tensor, &bytes))
        file_drop_pages((Bytes){param->tensor->data, bytes});
}

static Status fill(const Loader *loader, const Buffer *buffer, Error *error) {
    Session *session = loader->session;
    const Binding *param = loader->params[buffer->index];
    const Node *node = buffer->value->node;
    if (loader->is_filled[buffer->index])
        return DTYPEC_OK;
    loader->is_filled[buffer->index] = true;
    if (param) {
        TRY(buffer_fill(session, buffer, param->tensor, filling_for(session, !param->is_from_file),
                        error));
        if (buffer_address(session, buffer) != param->tensor->data)
            drop_file_pages(param);
    } else if (buffer->value->kind == VALUE_SOURCE && node->op == OP_CONSTANT) {
        Tensor constant;
        TRY(symbols_describe(&session->symbols, node, &constant, error));
        constant.data = node->attributes.data;
        TRY(buffer_fill(session, buffer, &constant, filling_for(session, false), error));
    }
    return DTYPEC_OK;
}

static Status run_setup_step(const Loader *loader, int number, Error *error) {
    Session *session = loader->session;
    Step *step = &session->plan->setup.items[number];
    for (int i = 0; i < step->buffers.count; i++)
        TRY(fill(loader, step->buffers.items[i], error));
    TRY(steps_queue(session, &(Steps){step, 1}, error));
    for (int i = 0; i < step->buffers.count; i++) {
        const Buffer *buffer = step->buffers.items[i];
        if (buffer->last_setup_step == number && buffer->last_step < 0) {
            memory_release(session, &session->memories[buffer->index]);
            drop_file_pages(loader->params[buffer->index]);
        }
    }
    return DTYPEC_OK;
}

Status params_place(Session *session, Error *error) {
    const Plan *plan = session->plan;
    Loader loader = {session, NEW_ARRAY(session->words, const Binding *, plan->buffers.count),
                     NEW_ARRAY(session->words, bool, plan->buffers.count)};
    for (int i = 0; i < session->params.count; i++)
        if (session->params.items[i].buffer)
            loader.params[session->params.items[i].buffer->index] = &session->params.items[i];

    TRY(shards_load(session, error));
    for (int i = 0; i < plan->setup.count; i++)
        TRY(run_setup_step(&loader, i, error));
    for (int i = 0; i < plan->buffers.count; i++)
        if (plan->buffers.items[i]->last_step >= 0)
            TRY(fill(&loader, plan->buffers.items[i], error));
    TRY(session->backend->finish(session->backend, error));
    return file_check_mappings(session->weights, error);
}

Status params_check_files(const Session *session, Error *error) {
    return session->backend->target.cuda ? DTYPEC_OK : file_check_mappings(session->weights, error);
}
