/* Creating an executable: which tensors are its arguments, and in which layouts it takes them. */
#include "runtime/dispatch/dispatcher.h"

#include "base/memory.h"
#include "base/sized_struct.h"
#include "base/thread.h"
#include "runtime/model.h"

static const char *role_of(const Node *node) {
    return node->op == OP_INPUT   ? "input"
           : node->op == OP_PARAM ? "parameter"
           : node->op == OP_STATE ? "state"
                                  : "output";
}

const char *slot_label(Executable *executable, const Slot *slot) {
    return arena_format(executable->temporary, "the %s \"%s\"", role_of(slot->node),
                        slot->node->attributes.name);
}

/* ---- Before planning ---------------------------------------------------------------------- */

/* Adds a slot for each name with this op, except those in `held`. Returns how many. */
static size_t add_slots(Executable *executable, const Graph *graph, Op op, const Map *held) {
    Dispatcher *dispatcher = executable->dispatcher;
    Nodes nodes = declared_nodes(executable->temporary, graph, op);
    int before = dispatcher->slots.count;
    for (int i = 0; i < nodes.count; i++)
        if (!held || !map_get_string(held, nodes.items[i]->attributes.name))
            PUSH(&executable->arena, &dispatcher->slots, (Slot){nodes.items[i], layout_dense()});
    return (size_t)(dispatcher->slots.count - before);
}

static void list_slots(Executable *executable, const Graph *graph,
                       const dtypec_executable_options *options) {
    Dispatcher *dispatcher = executable->dispatcher;
    dtypec_executable_info *info = &dispatcher->info;
    Map held = {executable->temporary};
    for (size_t i = 0; options->params && i < options->param_count; i++)
        if (options->params[i].name)
            map_put_string(&held, options->params[i].name, &held);

    dispatcher->slots.count = 0;
    info->input_count = add_slots(executable, graph, OP_INPUT, NULL);
    info->param_count = options->weights ? 0 : add_slots(executable, graph, OP_PARAM, &held);
    info->state_count = add_slots(executable, graph, OP_STATE, NULL);
    info->argument_count = (size_t)dispatcher->slots.count;
    info->output_count = add_slots(executable, graph, OP_OUTPUT, NULL);

    Tensor *types = NEW_ARRAY(&executable->arena, Tensor, dispatcher->slots.count);
    for (int i = 0; i < dispatcher->slots.count; i++)
        types[i] = declared_type(&executable->arena, dispatcher->slots.items[i].node);
    info->arguments = types;
    info->outputs = types + info->argument_count;
}

static const Symbol *new_stride_symbol(Executable *executable, SizePool *sizes) {
    for (int i = size_symbol_count(sizes);; i++) {
        const char *name = arena_format(&executable->arena, "stride#%d", i);
        if (!size_find_symbol(sizes, name))
            return size_declare(sizes, name, SYMBOL_DIM, (SizeRange){0, INT64_MAX});
    }
}

static Status follow_example(Executable *executable, SizePool *sizes, Slot *slot,
                             const TensorView *example, Error *error) {
    const Node *node = slot->node;
    if (example->dtype == DT_NO_DTYPE)
        return DTYPEC_OK;
    if (!view_find_extent(example, &(Extent){0}) || example->rank != node->shape.rank)
        return FAIL(error, DTYPEC_BAD_INPUT, "the example of %s is not a valid tensor with %d axes",
                    slot_label(executable, slot), node->shape.rank);
    TensorLayout *layout = &slot->layout;
    *layout = layout_of_view(example);
    for (int axis = 0; axis < example->rank; axis++) {
        if (node->op == OP_OUTPUT || node->op == OP_STATE)
            layout->kinds[axis] = STRIDE_DENSE;
        if (layout->kinds[axis] == STRIDE_PADDED || layout->kinds[axis] == STRIDE_ANY)
            layout->symbols[axis] = new_stride_symbol(executable, sizes);
    }
    return DTYPEC_OK;
}

static Status check_examples(const char *kind, const TensorView *examples, size_t count,
                             size_t positions, Error *error) {
    if (count && !examples)
        return FAIL(error, DTYPEC_BAD_INPUT, "the example %ss are NULL", kind);
    if (count > positions)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "there are %zu example %ss, but the executable has %zu", count, kind,
                    positions);
    return DTYPEC_OK;
}

Status dispatcher_declare(Executable *executable, const Graph *graph,
                          const dtypec_executable_options *options, Layouts *layouts,
                          Error *error) {
    list_slots(executable, graph, options);
    const dtypec_executable_info *info = &executable->dispatcher->info;
    Slot *slots = executable->dispatcher->slots.items;
    TRY(check_examples("argument", options->example_arguments, options->example_argument_count,
                       info->argument_count, error));
    TRY(check_examples("output", options->example_outputs, options->example_output_count,
                       info->output_count, error));
    for (size_t i = 0; i < options->example_argument_count; i++)
        TRY(follow_example(executable, graph->sizes, &slots[i], &options->example_arguments[i],
                           error));
    for (size_t i = 0; i < options->example_output_count; i++)
        TRY(follow_example(executable, graph->sizes, &slots[info->argument_count + i],
                           &options->example_outputs[i], error));

    for (int i = 0; i < executable->dispatcher->slots.count; i++) {
        Op op = slots[i].node->op;
        Map *by_name = op == OP_INPUT   ? &layouts->inputs
                       : op == OP_PARAM ? &layouts->params
                       : op == OP_STATE ? &layouts->states
                                        : &layouts->outputs;
        map_put_string(by_name, slots[i].node->attributes.name, &slots[i].layout);
    }
    return DTYPEC_OK;
}

/* ---- After planning ----------------------------------------------------------------------- */

static Status refuse_what_needs_the_host(Executable *executable, Error *error) {
    const Steps *steps = &executable->plan->steps;
    for (const Step *step = steps->items; step && step < steps->items + steps->count; step++) {
        const char *reason = NULL;
        if (step->kind == STEP_BRANCH && !step->value->size)
            reason = "branches on a tensor's value, which the host would have to wait for: use "
                     "dt_where, or run it in a session";
        else if (step->kind == STEP_COLLECTIVE)
            reason = "is a collective: run it in a session";
        if (reason)
            return FAIL(error, DTYPEC_UNSUPPORTED, "an executable cannot run this model: %s %s",
                        node_label(executable->temporary, step->value->node), reason);
    }
    return DTYPEC_OK;
}

/* The slots are in the order of the bindings, from which only the held parameters are missing. */
Status dispatcher_connect(Executable *executable, Error *error) {
    TRY(refuse_what_needs_the_host(executable, error));
    Dispatcher *dispatcher = executable->dispatcher;
    Slot *slot = dispatcher->slots.items;
    for (int i = 0; i < executable->inputs.count; i++)
        slot++->buffer = executable->inputs.items[i].buffer;
    Bindings *params = &executable->params;
    int held = 0;
    for (int i = 0, left = (int)dispatcher->info.param_count; i < params->count; i++) {
        if (left && !strcmp(slot->node->attributes.name, params->items[i].node->attributes.name)) {
            slot++->buffer = params->items[i].buffer;
            left--;
        } else {
            params->items[held++] = params->items[i];
        }
    }
    params->count = held;
    for (int i = 0; i < executable->states.count; i++, slot++) {
        slot->buffer = executable->states.items[i].buffer;
        slot->result = &executable->states.items[i].next;
    }
    for (int i = 0; i < executable->outputs.count; i++)
        slot++->result = &executable->outputs.items[i];
    return DTYPEC_OK;
}

/* ---- Creating and freeing ----------------------------------------------------------------- */

typedef struct {
    Executable *executable;
    Compilation compilation;
    dtypec_executable_options options;
    Status status;
} Creation;

/* Loads the kernel for strided copies now, so that no run need do so, whatever its strides. */
static Status load_strided_copy(void *context, Error *error) {
    Backend *backend = ((Executable *)context)->backend;
    backend->scratch = &(Scratch){.is_dry_run = true};
    Status status = backend->copy_strided(
        backend, &(StridedCopy){.unit_bytes = 1, .rank = 1, .axes = {{1}}}, error);
    backend->scratch = NULL;
    return status;
}

static Status plan(void *context, Error *error) {
    Creation *creation = context;
    Executable *executable = creation->executable;
    executable->dispatcher = NEW(&executable->arena, Dispatcher);
    executable->dispatcher->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return executable_plan(executable, &creation->compilation, error);
}

static Status load(void *context, Error *error) {
    Creation *creation = context;
    Executable *executable = creation->executable;
    Arena *arena = &executable->arena;
    Dispatcher *dispatcher = executable->dispatcher;
    TRY(executable_load(executable, &creation->compilation, error));

    dispatcher->specializations = (Map){arena_child(arena)};
    int slots = dispatcher->slots.count, symbols = size_symbol_count(executable->symbols.pool);
    dispatcher->key = NEW_ARRAY(arena, int64_t, slots * (2 + 2 * MAX_RANK) + 2 * symbols);
    dispatcher->views = NEW_ARRAY(arena, TensorView, slots);
    dispatcher->by_address = NEW_ARRAY(arena, Slot *, slots);
    for (int i = 0; i < slots; i++)
        dispatcher->by_address[i] = &dispatcher->slots.items[i];

    dtypec_executable_info *info = &dispatcher->info;
    info->has_checks = executable->plan->can_fault && !creation->options.device_asserts;
    info->device_name = executable->info.device_name;
    info->kernels = executable->info.kernels;
    info->kernels_compiled = executable->info.kernels_compiled;
    info->notes = executable->info.notes;
    return executable_enter(executable, load_strided_copy, executable, error);
}

static Status read_options(const dtypec_model *model, const dtypec_executable_options *given,
                           dtypec_executable_options *options, Error *error) {
    TRY(read_sized_struct(given, options, sizeof *options, "DTYPEC_EXECUTABLE_OPTIONS", error));
    if (options->device == DTYPEC_DEVICE_AUTO)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "say where the tensors are: the device must be DTYPEC_DEVICE_CPU or "
                    "DTYPEC_DEVICE_CUDA");
    if (!options->parallel != !options->thread_number)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "give both `parallel` and `thread_number`, or neither");
    if (options->device_asserts && options->device != DTYPEC_DEVICE_CUDA)
        return FAIL(error, DTYPEC_BAD_INPUT, "`device_asserts` needs DTYPEC_DEVICE_CUDA");
    if (model->world_size > 1)
        return FAIL(error, DTYPEC_UNSUPPORTED,
                    "an executable cannot run this model: it is for %d ranks, so run it in a "
                    "session",
                    model->world_size);
    return DTYPEC_OK;
}

/* `creation` is all zeros, and needs `finish` even if this fails. */
static Status begin(Creation *creation, const dtypec_model *model,
                    const dtypec_executable_options *options, KernelStore *store, Error *error) {
    if (!model || !options)
        return FAIL(error, DTYPEC_BAD_INPUT, "the model or the options are NULL");
    const dtypec_executable_options *own = &creation->options;
    TRY(read_options(model, options, &creation->options, error));
    dtypec_options common = {.device = own->device,
                             .gpu = own->gpu,
                             .threads = own->threads,
                             .weights = own->weights,
                             .params = own->params,
                             .param_count = own->param_count,
                             .cache_dir = own->cache_dir,
                             .tensors_on_device = own->device == DTYPEC_DEVICE_CUDA};
    creation->compilation = (Compilation){model, common, .dispatch_options = own, .store = store};
    if (!(creation->executable = memory_allocate(sizeof(Executable))))
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory");
    *creation->executable = (Executable){0};
    return guard(plan, creation, error);
}

static Status finish(Creation *creation, Executable **executable, Error *error) {
    Status status = creation->status ? creation->status : guard(load, creation, error);
    if (status)
        dtypec_executable_free(creation->executable);
    *executable = status ? NULL : creation->executable;
    return status;
}

dtypec_status dtypec_executable_create(const dtypec_model *model,
                                       const dtypec_executable_options *options,
                                       dtypec_executable **executable, dtypec_error *error) {
    if (!executable)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the executable is NULL");
    Creation creation = {0};
    creation.status = begin(&creation, model, options, NULL, error);
    return finish(&creation, executable, error);
}

static Status compile_requests(void *store, Error *error) {
    return store_compile(store, error);
}

static Status refuse_all(size_t count, Executable **executables, Error *errors, Status status,
                         const char *reason) {
    for (size_t i = 0; i < count; i++) {
        error_set(errors ? &errors[i] : NULL, status, "%s", reason);
        if (executables)
            executables[i] = NULL;
    }
    return count ? status : DTYPEC_OK;
}

/* If a program fails to compile, each executable that needs one of its kernels compiles those by
 * itself as it loads. So only the one that is at fault fails. */
dtypec_status dtypec_executable_create_all(size_t count, const dtypec_model *const *models,
                                           const dtypec_executable_options *const *options,
                                           dtypec_executable **executables, dtypec_error *errors) {
    if (!models || !options || !executables)
        return refuse_all(count, executables, errors, DTYPEC_BAD_INPUT,
                          "the models, the options or the place for the executables is NULL");
    Creation *all = count < SIZE_MAX / sizeof *all ? memory_allocate(count * sizeof *all) : NULL;
    if (!all)
        return refuse_all(count, executables, errors, DTYPEC_OUT_OF_MEMORY, "out of memory");
    KernelStore *store = store_acquire_shared();
    for (size_t i = 0; i < count; i++) {
        Error *error = errors ? &errors[i] : NULL;
        error_set(error, DTYPEC_OK, "%s", "");
        all[i] = (Creation){0};
        all[i].status = begin(&all[i], models[i], options[i], store, error);
    }
    if (store)
        (void)guard(compile_requests, store, NULL);
    Status first = DTYPEC_OK;
    for (size_t i = 0; i < count; i++) {
        Status status = finish(&all[i], &executables[i], errors ? &errors[i] : NULL);
        first = first ? first : status;
    }
    store_release_shared();
    memory_free(all);
    return first;
}

/* A call sets `calling_process` before it counts itself, and this reads them in the other order. So
 * a child's own calls are never taken for its parent's. */
Status dispatcher_check_fork(const Executable *executable, pid_t process, Error *error) {
    if (process == executable->process)
        return DTYPEC_OK;
    TRY(executable_check_process(executable, error));
    const Dispatcher *dispatcher = executable->dispatcher;
    if (dispatcher && dispatcher->active_calls && dispatcher->calling_process != process)
        return FAIL(error, DTYPEC_UNAVAILABLE,
                    "this process was forked while another thread was using the executable: "
                    "create a new one");
    return DTYPEC_OK;
}

void dtypec_executable_free(dtypec_executable *executable) {
    if (!executable || dispatcher_check_fork(executable, process_id(), NULL))
        return;
    executable_close(executable);
    memory_free(executable);
}

const dtypec_executable_info *dtypec_executable_describe(const dtypec_executable *executable) {
    return executable ? &executable->dispatcher->info : NULL;
}
