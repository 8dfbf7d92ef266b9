/* The calls of an executable. A run checks everything first, and then queues three things:
 *
 *     copies into the workspace    of the arguments that are staged: see prepare.c
 *     the plan's steps
 *     copies out of it             of outputs and states that were not written in place */
#include "base/sized_struct.h"
#include "base/thread.h"
#include "runtime/dispatch/dispatcher.h"

typedef struct {
    Executable *executable;
    dtypec_call call;
    size_t *workspace_bytes; /* for dtypec_executable_prepare */
    void *const *addresses;  /* for dtypec_executable_run_at */
} Request;

static Status read_request(Executable *executable, const dtypec_call *call, Request *request,
                           Error *error) {
    if (!executable || !call)
        return FAIL(error, DTYPEC_BAD_INPUT, "the executable or the call is NULL");
    request->executable = executable;
    TRY(read_sized_struct(call, &request->call, sizeof *call, "DTYPEC_CALL", error));
    if (request->addresses) {
        void *const *rest = request->addresses + executable->dispatcher->slots.count;
        request->call.workspace = rest[0];
        request->call.stream = rest[1];
        request->call.fault = rest[2];
    }
    void **stream = &request->call.stream;
    if (*stream && !executable->backend->target.cuda)
        return FAIL(error, DTYPEC_BAD_INPUT, "a stream needs DTYPEC_DEVICE_CUDA");
    *stream = *stream ? *stream : DEFAULT_STREAM;
    return DTYPEC_OK;
}

/* Does the work under the executable's lock, on the call's stream and fault record. */
static Status with_lock(Request *request, Status (*work)(void *request, Error *error),
                        Error *error) {
    Executable *executable = request->executable;
    Backend *backend = executable->backend;
    Dispatcher *dispatcher = executable->dispatcher;
    pid_t process = process_id();
    TRY(dispatcher_check_fork(executable, process, error));
    dispatcher->calling_process = process;
    dispatcher->active_calls++;
    pthread_mutex_lock(&dispatcher->lock);
    void *own_stream = backend->stream;
    backend->stream = request->call.stream;
    backend->scratch = &dispatcher->scratch;
    *backend->scratch = (Scratch){0};
    executable->fault.address =
        request->call.fault ? request->call.fault : executable->fault.reserved;
    Status status = executable_enter(executable, work, request, error);
    backend->scratch = NULL;
    backend->stream = own_stream;
    pthread_mutex_unlock(&dispatcher->lock);
    dispatcher->active_calls--;
    return status;
}

static Status check_fault_record(const dtypec_call *call, Error *error) {
    if ((uintptr_t)call->fault % _Alignof(Fault))
        return FAIL(error, DTYPEC_BAD_INPUT, "the fault record must be aligned to 8 bytes");
    return DTYPEC_OK;
}

/* ---- Before a run ------------------------------------------------------------------------- */

static Status infer_outputs(void *context, Error *error) {
    Executable *executable = ((Request *)context)->executable;
    const dtypec_call *call = &((Request *)context)->call;
    const Specialization *specialization;
    TRY(prepare_arguments(executable, call, &specialization, error));
    for (size_t i = 0; i < call->output_count; i++) {
        const Result *output = &specialization->outputs[i];
        TensorView view = {DT_NO_DTYPE};
        if (output->buffer) {
            view = (TensorView){output->tensor.dtype, output->tensor.rank};
            memcpy(view.shape, output->tensor.shape, sizeof view.shape);
        }
        const Slot *slot = &executable->dispatcher->slots.items[call->argument_count + i];
        call->outputs[i] = layout_pack(&slot->layout, &view, call->outputs[i].data);
    }
    return DTYPEC_OK;
}

dtypec_status dtypec_executable_infer_outputs(dtypec_executable *executable,
                                              const dtypec_call *call, dtypec_error *error) {
    Request request = {0};
    TRY(read_request(executable, call, &request, error));
    return with_lock(&request, infer_outputs, error);
}

static Status prepare(void *context, Error *error) {
    const Request *request = context;
    const Specialization *specialization;
    size_t bytes;
    TRY(prepare_arguments(request->executable, &request->call, &specialization, error));
    TRY(prepare_outputs(request->executable, &request->call, specialization, &bytes, error));
    *request->workspace_bytes = bytes;
    return DTYPEC_OK;
}

dtypec_status dtypec_executable_prepare(dtypec_executable *executable, const dtypec_call *call,
                                        size_t *workspace_bytes, dtypec_error *error) {
    if (!workspace_bytes)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the workspace's size is NULL");
    *workspace_bytes = 0;
    Request request = {.workspace_bytes = workspace_bytes};
    TRY(read_request(executable, call, &request, error));
    return with_lock(&request, prepare, error);
}

/* ---- Runs --------------------------------------------------------------------------------- */

static Status check_capture(const Executable *executable, Error *error) {
    Capture capture = executable->backend->capture;
    if (capture == CAPTURE_UNUSABLE)
        return FAIL(error, DTYPEC_BAD_INPUT, STREAM_UNUSABLE);
    if (capture && !executable->plan->is_repeatable)
        return FAIL(error, DTYPEC_UNSUPPORTED,
                    "the stream is being captured into a CUDA graph, and this model draws random "
                    "numbers, which every launch of the graph would repeat");
    return DTYPEC_OK;
}

static Status check_memory(Executable *executable, const dtypec_call *call, size_t bytes,
                           Error *error) {
    size_t given = call->workspace ? call->workspace_bytes : 0;
    if (given < bytes)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "this run needs a workspace of %zu bytes, but has %zu: see "
                    "dtypec_executable_prepare",
                    bytes, given);
    uintptr_t workspace = (uintptr_t)call->workspace;
    for (int i = 0; i < executable->dispatcher->slots.count; i++) {
        const Slot *slot = &executable->dispatcher->slots.items[i];
        if (slot->extent.begin == slot->extent.end)
            continue;
        if (!slot->view->data)
            return FAIL(error, DTYPEC_BAD_INPUT, "%s has no data", slot_label(executable, slot));
        if (bytes && slot->extent.begin < workspace + bytes && workspace < slot->extent.end)
            return FAIL(error, DTYPEC_BAD_INPUT, "%s overlaps the workspace",
                        slot_label(executable, slot));
    }
    return check_fault_record(call, error);
}

/* The dry run has shown that every buffer fits, so nothing here is ever outgrown. */
static void place(Executable *executable, int buffer, char *address) {
    executable->memories[buffer] = (Memory){address, address, SIZE_MAX};
}

static void place_buffers(Executable *executable, const Specialization *specialization,
                          char *workspace) {
    for (int i = 0; i < specialization->placements.count; i++) {
        const Placement *placement = &specialization->placements.items[i];
        place(executable, placement->buffer, workspace + placement->offset);
    }
    Dispatcher *dispatcher = executable->dispatcher;
    dispatcher->scratch = (Scratch){0};
    for (int kind = 0; workspace && kind < SCRATCH_KINDS; kind++) {
        dispatcher->scratch.bytes[kind] = specialization->scratch_bytes[kind];
        dispatcher->scratch.addresses[kind] = workspace + specialization->scratch_offsets[kind];
    }
    for (int i = 0; i < dispatcher->slots.count; i++) {
        const Slot *slot = &dispatcher->slots.items[i];
        if (slot->buffer)
            place(executable, slot->buffer->index,
                  slot->is_staged ? workspace + slot->offset : slot->view->data);
    }
}

static TensorView view_of_buffer(const Executable *executable, const Slot *slot,
                                 const Buffer *buffer) {
    return layout_pack(&slot->layout, slot->view, buffer_address(executable, buffer));
}

static Status copy_in(Executable *executable, Error *error) {
    Backend *backend = executable->backend;
    const Dispatcher *dispatcher = executable->dispatcher;
    for (size_t i = 0; i < dispatcher->info.argument_count; i++) {
        const Slot *slot = &dispatcher->slots.items[i];
        if (!slot->is_staged)
            continue;
        TensorView staged = view_of_buffer(executable, slot, slot->buffer);
        if (view_is_empty(slot->view)) /* see choose_place in prepare.c */
            TRY(backend->clear(backend, staged.data, slot->staged_bytes, error));
        else
            TRY(view_copy(backend, &staged, slot->view, NULL, error));
    }
    return DTYPEC_OK;
}

/* Outputs go first, since one may be copied from a state's memory. */
static Status copy_out(Executable *executable, Error *error) {
    const Dispatcher *dispatcher = executable->dispatcher;
    for (int i = dispatcher->slots.count - 1; i >= 0 && dispatcher->slots.items[i].result; i--) {
        const Slot *slot = &dispatcher->slots.items[i];
        const Buffer *buffer = slot->result->buffer;
        if (!buffer || (buffer == slot->buffer && !slot->is_staged))
            continue;
        bool skips_after_fault = slot->node->op == OP_STATE && executable->plan->can_fault;
        TensorView result = view_of_buffer(executable, slot, buffer);
        TRY(view_copy(executable->backend, slot->view, &result,
                      skips_after_fault ? executable->fault.address : NULL, error));
    }
    return DTYPEC_OK;
}

/* The slots have been filled in. */
static Status run_prepared(Executable *executable, const dtypec_call *call,
                           const Specialization *specialization, size_t bytes, Error *error) {
    TRY(check_memory(executable, call, bytes, error));
    char *workspace = call->workspace;
    place_buffers(executable, specialization,
                  bytes ? workspace + -(uintptr_t)workspace % PACKING_ALIGNMENT : NULL);
    symbols_copy(&executable->symbols, &specialization->symbols);
    executable->seed = call->seed;
    TRY(copy_in(executable, error));
    TRY(steps_queue_run(executable, error));
    TRY(copy_out(executable, error));
    return params_check_files(executable, error);
}

static Status run(void *context, Error *error) {
    Executable *executable = ((Request *)context)->executable;
    const dtypec_call *call = &((Request *)context)->call;
    const Specialization *specialization;
    size_t bytes;
    TRY(check_capture(executable, error));
    TRY(params_check_files(executable, error));
    TRY(prepare_arguments(executable, call, &specialization, error));
    TRY(prepare_outputs(executable, call, specialization, &bytes, error));
    return run_prepared(executable, call, specialization, bytes, error);
}

dtypec_status dtypec_executable_run(dtypec_executable *executable, const dtypec_call *call,
                                    dtypec_error *error) {
    Request request = {0};
    TRY(read_request(executable, call, &request, error));
    return with_lock(&request, run, error);
}

static Status prepare_at(Executable *executable, dtypec_call call, void *const *addresses,
                         Error *error) {
    Dispatcher *dispatcher = executable->dispatcher;
    for (int i = 0; i < dispatcher->slots.count; i++) {
        dispatcher->views[i] = *call_view(&call, i);
        dispatcher->views[i].data = addresses[i];
    }
    call.arguments = dispatcher->views;
    call.outputs = dispatcher->views + call.argument_count;
    const Specialization *specialization;
    TRY(prepare_arguments(executable, &call, &specialization, error));
    TRY(prepare_outputs(executable, &call, specialization, &dispatcher->workspace_bytes, error));
    dispatcher->size_count = call.size_count;
    dispatcher->can_repeat = !is_any_staged(dispatcher);
    return DTYPEC_OK;
}

static Status run_at(void *context, Error *error) {
    const Request *request = context;
    Executable *executable = request->executable;
    const Dispatcher *dispatcher = executable->dispatcher;
    TRY(check_capture(executable, error));
    TRY(params_check_files(executable, error));
    if (!prepare_repeat(executable, &request->call, request->addresses))
        TRY(prepare_at(executable, request->call, request->addresses, error));
    return run_prepared(executable, &request->call, dispatcher->last, dispatcher->workspace_bytes,
                        error);
}

dtypec_status dtypec_executable_run_at(dtypec_executable *executable, const dtypec_call *call,
                                       void *const *addresses, dtypec_error *error) {
    if (!addresses)
        return FAIL(error, DTYPEC_BAD_INPUT, "the addresses are NULL");
    Request request = {.addresses = addresses};
    TRY(read_request(executable, call, &request, error));
    TRY(check_counts(executable->dispatcher, &request.call, error));
    return with_lock(&request, run_at, error);
}

/* ---- After runs --------------------------------------------------------------------------- */

static Status collect_fault(void *context, Error *error) {
    Executable *executable = ((Request *)context)->executable;
    Status status = fault_report(executable, error);
    if (status == DTYPEC_BAD_INPUT) {
        TRY(fault_clear(executable, error));
        TRY(executable->backend->finish(executable->backend, error));
    }
    return status;
}

dtypec_status dtypec_executable_check(dtypec_executable *executable, const dtypec_call *call,
                                      dtypec_error *error) {
    Request request = {0};
    TRY(read_request(executable, call ? call : &(dtypec_call){DTYPEC_CALL}, &request, error));
    TRY(check_fault_record(&request.call, error));
    if (!executable->dispatcher->info.has_checks)
        return DTYPEC_OK;
    /* The long wait is outside the lock, where it holds up no other thread's run. */
    TRY(executable_check_process(executable, error));
    TRY(executable->backend->wait(executable->backend, request.call.stream, error));
    return with_lock(&request, collect_fault, error);
}
