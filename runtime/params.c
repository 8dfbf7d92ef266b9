/* Finding the parameters that an executable holds, and doing once the work that depends on them
 * alone. */
#include "runtime/executable.h"

static Status find_in_weights(Executable *executable, const TensorFile *weights, Binding *param,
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
        PUSH(&executable->arena, &executable->backend->mapped_weights,
             (Bytes){param->tensor->data, bytes});
    return DTYPEC_OK;
}

Status params_find(Executable *executable, const dtypec_options *options, Error *error) {
    TensorFile *weights = NULL;
    if (options->weights)
        TRY(tensor_file_open(executable->weights, options->weights, &weights, error));
    Map given = {executable->temporary};
    for (size_t i = 0; options->params && i < options->param_count; i++)
        if (options->params[i].name)
            map_put_string(&given, options->params[i].name, (void *)&options->params[i]);

    for (int i = 0; i < executable->params.count; i++) {
        Binding *param = &executable->params.items[i];
        const Tensor *tensor = map_get_string(&given, param->node->attributes.name);
        if (tensor)
            param->tensor = arena_copy(&executable->arena, tensor, sizeof *tensor);
        else
            TRY(find_in_weights(executable, weights, param, error));
    }
    TRY(symbols_learn(&executable->fixed, &executable->params, executable->temporary, error));
    symbols_copy(&executable->symbols, &executable->fixed);
    return DTYPEC_OK;
}

/* ---- Placing ------------------------------------------------------------------------------ */

/* A weight is loaded when a step first needs it, and is released as soon as it has been copied or
 * converted. So a model is never in memory twice. */
typedef struct {
    Executable *executable;
    const Binding **params; /* by buffer */
    bool *is_filled;        /* likewise */
} Loader;

static void drop_file_pages(const Binding *param) {
    size_t bytes;
    if (param && param->is_from_file && tensor_bytes(param->tensor, &bytes))
        file_drop_pages((Bytes){param->tensor->data, bytes});
}

static Status fill(const Loader *loader, const Buffer *buffer, Error *error) {
    Executable *executable = loader->executable;
    const Binding *param = loader->params[buffer->index];
    const Node *node = buffer->value->node;
    if (loader->is_filled[buffer->index])
        return DTYPEC_OK;
    loader->is_filled[buffer->index] = true;
    if (param) {
        TRY(buffer_fill(executable, buffer, param->tensor,
                        filling_for(executable, !param->is_from_file), error));
        if (buffer_address(executable, buffer) != param->tensor->data)
            drop_file_pages(param);
    } else if (buffer->value->kind == VALUE_SOURCE && node->op == OP_CONSTANT) {
        Tensor constant;
        TRY(symbols_describe(&executable->symbols, node, &constant, error));
        constant.data = node->attributes.data;
        TRY(buffer_fill(executable, buffer, &constant, filling_for(executable, false), error));
    }
    return DTYPEC_OK;
}

static Status run_setup_step(const Loader *loader, int number, Error *error) {
    Executable *executable = loader->executable;
    Step *step = &executable->plan->setup.items[number];
    for (int i = 0; i < step->buffers.count; i++)
        TRY(fill(loader, step->buffers.items[i], error));
    TRY(steps_queue(executable, &(Steps){step, 1}, error));
    for (int i = 0; i < step->buffers.count; i++) {
        const Buffer *buffer = step->buffers.items[i];
        if (buffer->last_setup_step == number && buffer->last_step < 0) {
            memory_release(executable, &executable->memories[buffer->index]);
            drop_file_pages(loader->params[buffer->index]);
        }
    }
    return DTYPEC_OK;
}

Status params_place(Executable *executable, Error *error) {
    const Plan *plan = executable->plan;
    Loader loader = {executable,
                     NEW_ARRAY(executable->temporary, const Binding *, plan->buffers.count),
                     NEW_ARRAY(executable->temporary, bool, plan->buffers.count)};
    for (int i = 0; i < executable->params.count; i++)
        if (executable->params.items[i].buffer)
            loader.params[executable->params.items[i].buffer->index] = &executable->params.items[i];

    TRY(shards_load(executable, error));
    for (int i = 0; i < plan->setup.count; i++)
        TRY(run_setup_step(&loader, i, error));
    for (int i = 0; i < plan->buffers.count; i++)
        if (plan->buffers.items[i]->last_step >= 0)
            TRY(fill(&loader, plan->buffers.items[i], error));
    TRY(executable->backend->finish(executable->backend, error));
    return file_check_mappings(executable->weights, error);
}

Status params_check_files(const Executable *executable, Error *error) {
    return executable->backend->target.cuda ? DTYPEC_OK
                                            : file_check_mappings(executable->weights, error);
}
