/* Works out where everything lies in one call of an executable.
 *
 * The arguments' shapes are a key. For a new key, the sizes are read off the shapes, and the steps
 * are walked in a dry run (see backend.h). That shows the most that each buffer ever holds, the
 * scratch that the back end wants, and the outputs' shapes. The answer is kept as a Specialization,
 * so a call that repeats does little more than compare the key.
 *
 * A buffer that ends up as an output is the caller's tensor itself. The workspace has the rest:
 *
 *     | buffers, packed by their lifetimes | scratch | staged tensors |
 *
 * A tensor is staged if the kernels cannot use it where it lies: it has another layout than they
 * were compiled for, it is misaligned, or it is written and overlaps another. That depends on its
 * address, and so is settled anew for each call. */
#include <inttypes.h>

#include "runtime/dispatch/dispatcher.h"

/* Past either, all specializations are dropped. */
enum { MAX_SPECIALIZATIONS = 4096, MAX_SPECIALIZATION_BYTES = 64 << 20 };

static const size_t max_workspace = (size_t)1 << 60;

static Status refuse_workspace(Error *error) {
    return FAIL(error, DTYPEC_OUT_OF_MEMORY, "these sizes need more memory than there can be");
}

static Tensor type_of(const Slot *slot) {
    const TensorView *view = slot->view;
    Tensor type = {slot->node->attributes.name, view->dtype, view->rank, .data = ""};
    memcpy(type.shape, view->shape, (size_t)view->rank * sizeof *type.shape);
    return type;
}

static Status take_view(Executable *executable, Slot *slot, const TensorView *view, Error *error) {
    slot->view = view;
    if (!view_find_extent(view, &slot->extent))
        return FAIL(error, DTYPEC_BAD_INPUT, "%s has no valid dtype, shape or strides",
                    slot_label(executable, slot));
    if (slot->result && view_overlaps_itself(view))
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s is written, but its strides do not give each element an address of its own",
                    slot_label(executable, slot));
    return DTYPEC_OK;
}

/* Stages the tensor unless the kernels can use it where it lies.
 *
 * An empty tensor needs no memory, unless it is empty only along a broadcast axis. No index depends
 * on that axis, so a kernel may load before the loop over it. The caller need not give any data, so
 * the tensor is staged as zeros. */
static void choose_place(const Executable *executable, Slot *slot) {
    const TensorView *view = slot->view;
    bool fits = layout_fits(&slot->layout, view, slot->stride_symbols);
    if (!slot->buffer) {
        slot->is_staged = false;
    } else if (view_is_empty(view)) {
        TensorView stored = layout_stored_part(&slot->layout, view);
        slot->is_staged = !view_is_empty(&stored);
    } else {
        slot->is_staged = !fits || !buffer_can_use(executable, slot->buffer, view->data);
    }
    if (slot->is_staged || !fits) {
        TensorView packed = layout_pack(&slot->layout, view, NULL);
        (void)layout_fits(&slot->layout, &packed, slot->stride_symbols);
    }
}

/* ---- Specializing ------------------------------------------------------------------------- */

static Status learn_sizes(Executable *executable, const dtypec_call *call, Error *error) {
    const Dispatcher *dispatcher = executable->dispatcher;
    Symbols *symbols = &executable->symbols;
    Arena *arena = executable->temporary;
    symbols_copy(symbols, &executable->fixed);
    for (size_t i = 0; i < call->size_count; i++)
        TRY(symbols_set(symbols, call->sizes[i].name, call->sizes[i].value, error));

    Bindings bindings = {0};
    for (size_t i = 0; i < dispatcher->info.argument_count; i++) {
        const Slot *slot = &dispatcher->slots.items[i];
        Tensor type = type_of(slot);
        PUSH(arena, &bindings, (Binding){slot->node, arena_copy(arena, &type, sizeof type)});
        for (int axis = 0; axis < MAX_RANK; axis++)
            if (slot->layout.symbols[axis])
                TRY(symbols_set(symbols, slot->layout.symbols[axis]->name,
                                slot->stride_symbols[axis], error));
    }
    TRY(symbols_learn(symbols, &bindings, arena, error));
    const Symbol *unknown = symbols_find_unknown(symbols);
    if (unknown)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "no argument's shape shows the size \"%s\": give it in the call's `sizes`",
                    unknown->name);
    return symbols_learn(symbols, &executable->params, arena, error);
}

static bool is_made_by_the_run(const Buffer *buffer) {
    return buffer->value->kind != VALUE_SOURCE && !buffer->value->invariant;
}

/* Leaves each buffer's size in the capacity of its Memory. */
static Status dry_run(Executable *executable, Error *error) {
    Dispatcher *dispatcher = executable->dispatcher;
    for (int i = 0; i < executable->plan->buffers.count; i++)
        if (is_made_by_the_run(executable->plan->buffers.items[i]))
            executable->memories[i] = (Memory){0};
    for (size_t i = 0; i < dispatcher->info.argument_count; i++) {
        const Buffer *buffer = dispatcher->slots.items[i].buffer;
        if (buffer)
            executable->memories[buffer->index] = (Memory){DRY_RUN_ADDRESS, DRY_RUN_ADDRESS};
    }
    dispatcher->scratch = (Scratch){.is_dry_run = true};
    Status status = steps_queue_run(executable, error);
    dispatcher->info.notes = executable->info.notes;
    return status;
}

/* Notes the outputs. A buffer that will be the caller's tensor is left with no size. */
static Status note_outputs(Executable *executable, Arena *arena, Specialization *made,
                           Error *error) {
    int count = executable->outputs.count;
    made->outputs = arena_copy(arena, executable->outputs.items, (size_t)count * sizeof(Result));
    made->is_written_in_place = NEW_ARRAY(arena, bool, count);
    for (int i = 0; i < count; i++) {
        const Result *output = &made->outputs[i];
        size_t bytes;
        if (!output->buffer)
            continue;
        if (!tensor_bytes(&output->tensor, &bytes) || bytes > max_workspace)
            return refuse_workspace(error);
        Memory *memory = &executable->memories[output->buffer->index];
        made->is_written_in_place[i] =
            is_made_by_the_run(output->buffer) && bytes && memory->capacity == bytes;
        if (made->is_written_in_place[i])
            memory->capacity = 0;
    }
    return DTYPEC_OK;
}

static Status lay_out_workspace(Executable *executable, Arena *arena, Specialization *made,
                                Error *error) {
    const Plan *plan = executable->plan;
    for (int i = 0; i < plan->buffers.count; i++) {
        const Buffer *buffer = plan->buffers.items[i];
        size_t bytes = executable->memories[i].capacity;
        if (!is_made_by_the_run(buffer) || !bytes)
            continue;
        if (bytes > max_workspace / (size_t)plan->buffers.count)
            return refuse_workspace(error);
        Placement place = {i, 0, plan->steps.count, padded_for_packing(bytes)};
        if (buffer->max_bytes) { /* so it may share memory */
            place.first_step = buffer->first_step;
            place.last_step = buffer->last_step;
        }
        PUSH(arena, &made->placements, place);
    }
    if (made->placements.count)
        made->bytes =
            pack_buffers(executable->temporary, made->placements.items, made->placements.count);
    for (int kind = 0; kind < SCRATCH_KINDS; kind++) {
        made->scratch_offsets[kind] = made->bytes;
        made->scratch_bytes[kind] = executable->dispatcher->scratch.bytes[kind];
        if (made->scratch_bytes[kind] > max_workspace)
            return refuse_workspace(error);
        made->bytes += padded_for_packing(made->scratch_bytes[kind]);
    }
    return DTYPEC_OK;
}

static Status specialize(Executable *executable, const dtypec_call *call, Bytes key,
                         const Specialization **found, Error *error) {
    Map *known = &executable->dispatcher->specializations;
    Arena *arena = known->arena;
    TRY(learn_sizes(executable, call, error));
    if (known->count >= MAX_SPECIALIZATIONS || arena->total_bytes > MAX_SPECIALIZATION_BYTES) {
        executable->dispatcher->last = NULL;
        arena_free(arena);
        *known = (Map){arena};
    }
    Specialization *made = NEW(arena, Specialization);
    made->key = (Bytes){arena_copy(arena, key.bytes, key.length), key.length};
    made->symbols = symbols_new(arena, executable->symbols.pool);
    symbols_copy(&made->symbols, &executable->symbols);
    TRY(dry_run(executable, error));
    TRY(note_outputs(executable, arena, made, error));
    TRY(lay_out_workspace(executable, arena, made, error));
    map_put(known, key.bytes, key.length, made);
    *found = made;
    return DTYPEC_OK;
}

/* ---- Arguments ---------------------------------------------------------------------------- */

static Status check_count(const char *kind, const void *items, size_t count, size_t wanted,
                          Error *error) {
    if (count != wanted)
        return FAIL(error, DTYPEC_BAD_INPUT, "the executable has %zu %s%s, but the call has %zu",
                    wanted, kind, wanted == 1 ? "" : "s", count);
    return items || !count ? DTYPEC_OK : FAIL(error, DTYPEC_BAD_INPUT, "the %ss are NULL", kind);
}

Status check_counts(const Dispatcher *dispatcher, const dtypec_call *call, Error *error) {
    TRY(check_count("argument", call->arguments, call->argument_count,
                    dispatcher->info.argument_count, error));
    return check_count("output", call->outputs, call->output_count, dispatcher->info.output_count,
                       error);
}

/* Adds to the key. A wrong dtype or rank makes a key that is never found, and is refused then. */
static Status take_argument(Executable *executable, Slot *slot, const TensorView *view,
                            int64_t **key, Error *error) {
    TRY(take_view(executable, slot, view, error));
    *(*key)++ = view->dtype;
    *(*key)++ = view->rank;
    if (view->rank != slot->node->shape.rank)
        return DTYPEC_OK;
    int lost = slot->buffer ? layout_find_lost_broadcast(&slot->layout, view) : -1;
    if (lost >= 0)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s has the stride %" PRId64 " on axis %d, but the executable was compiled for "
                    "an example that is broadcast along it",
                    slot_label(executable, slot), view->strides[lost], lost);
    choose_place(executable, slot);
    for (int axis = 0; axis < view->rank; axis++) {
        *(*key)++ = view->shape[axis];
        if (slot->layout.symbols[axis])
            *(*key)++ = slot->stride_symbols[axis];
    }
    return DTYPEC_OK;
}

static Status take_sizes(const Executable *executable, const dtypec_call *call, int64_t **key,
                         Error *error) {
    const SizePool *pool = executable->symbols.pool;
    if (call->size_count && !call->sizes)
        return FAIL(error, DTYPEC_BAD_INPUT, "the sizes are NULL");
    const int64_t *first = *key;
    for (size_t i = 0; i < call->size_count; i++) {
        const char *name = call->sizes[i].name;
        const Symbol *symbol = name ? size_find_symbol(pool, name) : NULL;
        if (!symbol)
            return FAIL(error, DTYPEC_BAD_INPUT, "the model has no size \"%s\"", name ? name : "");
        for (const int64_t *earlier = first; earlier < *key; earlier += 2)
            if (*earlier == symbol->index)
                return FAIL(error, DTYPEC_BAD_INPUT, "the size \"%s\" was given twice", name);
        *(*key)++ = symbol->index;
        *(*key)++ = call->sizes[i].value;
    }
    return DTYPEC_OK;
}

Status prepare_arguments(Executable *executable, const dtypec_call *call,
                         const Specialization **found, Error *error) {
    Dispatcher *dispatcher = executable->dispatcher;
    dispatcher->can_repeat = false;
    TRY(check_counts(dispatcher, call, error));
    int64_t *end = dispatcher->key;
    for (size_t i = 0; i < call->argument_count; i++)
        TRY(take_argument(executable, &dispatcher->slots.items[i], &call->arguments[i], &end,
                          error));
    TRY(take_sizes(executable, call, &end, error));

    Bytes key = {(const char *)dispatcher->key, (size_t)(end - dispatcher->key) * sizeof *end};
    *found = dispatcher->last;
    if (!*found || (*found)->key.length != key.length ||
        memcmp((*found)->key.bytes, key.bytes, key.length) != 0)
        *found = map_get(&dispatcher->specializations, key.bytes, key.length);
    if (!*found)
        TRY(specialize(executable, call, key, found, error));
    dispatcher->last = *found;
    return DTYPEC_OK;
}

/* ---- Outputs ------------------------------------------------------------------------------ */

static Status take_output(Executable *executable, Slot *slot, const TensorView *view,
                          const Tensor *wanted, Error *error) {
    if (view->dtype == DT_NO_DTYPE)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s has no dtype: fill it in, or call dtypec_executable_infer_outputs",
                    slot_label(executable, slot));
    TRY(take_view(executable, slot, view, error));
    if (view->dtype != wanted->dtype || view->rank != wanted->rank ||
        memcmp(view->shape, wanted->shape, (size_t)view->rank * sizeof *view->shape) != 0) {
        Tensor given = type_of(slot);
        return FAIL(error, DTYPEC_BAD_INPUT, "%s is %s, but these arguments make it %s",
                    slot_label(executable, slot), tensor_type_string(executable->temporary, &given),
                    tensor_type_string(executable->temporary, wanted));
    }
    choose_place(executable, slot);
    return DTYPEC_OK;
}

/* A shell sort, since qsort may allocate. The order of the last call is usually still right. */
static void sort_by_address(Slot **slots, int count) {
    for (int gap = count; gap > 1;) {
        gap = gap / 3 + 1;
        for (int i = gap; i < count; i++) {
            Slot *slot = slots[i];
            int place = i;
            for (; place >= gap && slots[place - gap]->extent.begin > slot->extent.begin;
                 place -= gap)
                slots[place] = slots[place - gap];
            slots[place] = slot;
        }
    }
}

static void stage_if_written(Slot *slot) {
    slot->is_staged |= slot->result && slot->buffer;
}

/* Stages each written tensor that overlaps another. In order of address, a tensor overlaps an
 * earlier one only if it overlaps the one of them that reaches furthest. */
static void stage_overlapping(Dispatcher *dispatcher) {
    sort_by_address(dispatcher->by_address, dispatcher->slots.count);
    Slot *furthest = NULL;
    for (int i = 0; i < dispatcher->slots.count; i++) {
        Slot *slot = dispatcher->by_address[i];
        if (slot->extent.begin == slot->extent.end || !slot->view->data)
            continue;
        if (furthest && slot->extent.begin < furthest->extent.end) {
            stage_if_written(slot);
            stage_if_written(furthest);
        }
        if (!furthest || slot->extent.end > furthest->extent.end)
            furthest = slot;
    }
}

static Status place_staged(Dispatcher *dispatcher, size_t *bytes, Error *error) {
    for (int i = 0; i < dispatcher->slots.count; i++) {
        Slot *slot = &dispatcher->slots.items[i];
        if (!slot->is_staged)
            continue;
        TensorView stored = layout_stored_part(&slot->layout, slot->view);
        TensorView packed = layout_pack(&slot->layout, &stored, NULL);
        Extent extent;
        if (!view_find_extent(&packed, &extent) || *bytes > max_workspace)
            return refuse_workspace(error);
        slot->offset = *bytes;
        slot->staged_bytes = extent.end - extent.begin;
        *bytes += padded_for_packing(slot->staged_bytes);
    }
    return DTYPEC_OK;
}

Status prepare_outputs(Executable *executable, const dtypec_call *call,
                       const Specialization *specialization, size_t *bytes, Error *error) {
    Dispatcher *dispatcher = executable->dispatcher;
    for (size_t i = 0; i < call->output_count; i++) {
        Slot *slot = &dispatcher->slots.items[call->argument_count + i];
        const Result *output = &specialization->outputs[i];
        slot->buffer = specialization->is_written_in_place[i] ? output->buffer : NULL;
        slot->view = NULL;
        slot->extent = (Extent){0};
        slot->is_staged = false;
        if (output->buffer)
            TRY(take_output(executable, slot, &call->outputs[i], &output->tensor, error));
    }
    stage_overlapping(dispatcher);
    *bytes = specialization->bytes;
    TRY(place_staged(dispatcher, bytes, error));
    if (*bytes) /* so that the caller's memory can be aligned */
        *bytes += PACKING_ALIGNMENT;
    return DTYPEC_OK;
}

/* ---- The same call at other addresses ----------------------------------------------------- */

/* The last call's named sizes are the end of its key: see take_sizes. */
static bool has_last_sizes(const Executable *executable, const dtypec_call *call) {
    const Dispatcher *dispatcher = executable->dispatcher;
    if (call->size_count != dispatcher->size_count || (call->size_count && !call->sizes))
        return false;
    const int64_t *last =
        dispatcher->key + dispatcher->last->key.length / sizeof *last - 2 * call->size_count;
    for (size_t i = 0; i < call->size_count; i++, last += 2) {
        const char *name = size_symbol_at(executable->symbols.pool, (int)last[0])->name;
        if (!call->sizes[i].name || strcmp(call->sizes[i].name, name) != 0 ||
            call->sizes[i].value != last[1])
            return false;
    }
    return true;
}

bool prepare_repeat(Executable *executable, const dtypec_call *call, void *const *addresses) {
    Dispatcher *dispatcher = executable->dispatcher;
    if (!dispatcher->can_repeat || !has_last_sizes(executable, call))
        return false;
    for (int i = 0; i < dispatcher->slots.count; i++) {
        Slot *slot = &dispatcher->slots.items[i];
        TensorView *view = &dispatcher->views[i];
        if (memcmp(view, call_view(call, i), offsetof(TensorView, data)) != 0 ||
            (slot->buffer && !buffer_can_use(executable, slot->buffer, addresses[i])))
            return false;
        uintptr_t shift = (uintptr_t)addresses[i] - (uintptr_t)view->data;
        slot->extent = (Extent){slot->extent.begin + shift, slot->extent.end + shift};
        view->data = addresses[i];
    }
    stage_overlapping(dispatcher);
    return !is_any_staged(dispatcher);
}
