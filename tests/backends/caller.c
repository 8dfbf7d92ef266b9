#include "tests/backends/caller.h"

#include "tests/backends/sessions.h"
#include "tests/support/harness.h"

enum { GUARD_BYTES = 256, GUARD = 0xff };

static void must(Status status, const Error *error) {
    if (status)
        give_up("%s", error->message);
}

static void release_all(void *resource) {
    const Caller *caller = resource;
    Backend *backend = caller->backend;
    Error error;
    must(backend->enter(backend, &error), &error);
    for (int i = 0; i < caller->allocations.count; i++)
        backend->release(backend, caller->allocations.items[i]);
    backend->leave(backend);
}

Caller *caller_new(Arena *arena, dtypec_device device) {
    Caller *caller = NEW(arena, Caller);
    *caller = (Caller){arena, device};
    Error error;
    must(device == DTYPEC_DEVICE_CUDA
             ? cuda_open(arena, 0, DEFAULT_STREAM, &caller->backend, &error)
             : cpu_open(arena, 1, &caller->backend, &error),
         &error);
    arena_defer(arena, release_all, caller);
    return caller;
}

static void free_executable(void *executable) {
    dtypec_executable_free(executable);
}

Status caller_compile(Caller *caller, const Graph *graph, dtypec_executable_options options,
                      dtypec_executable **executable, Error *error) {
    options.struct_size = sizeof options;
    options.device = caller->device;
    TRY(dtypec_executable_create(model_of(caller->arena, graph), &options, executable, error));
    arena_defer(caller->arena, free_executable, *executable);
    return DTYPEC_OK;
}

static char *allocate(Caller *caller, size_t bytes) {
    Backend *backend = caller->backend;
    char *memory;
    Error error;
    must(backend->enter(backend, &error), &error);
    must(backend->allocate(backend, bytes, &memory, &error), &error);
    backend->leave(backend);
    PUSH(caller->arena, &caller->allocations, memory);
    return memory;
}

static void copy(Caller *caller, Direction direction, char *to, const char *from, size_t bytes) {
    Backend *backend = caller->backend;
    Error error;
    must(backend->enter(backend, &error), &error);
    must(backend->copy(backend, direction, to, from, bytes, &error), &error);
    backend->leave(backend);
}

/* ---- Tensors ------------------------------------------------------------------------------ */

Spacing random_spacing(Random *random, bool may_broadcast) {
    static const int paddings[] = {1, 2, 3, 8, 16};
    Spacing spacing = {random_between(random, 0, 1) ? (int)random_between(random, 1, 23) : 0};
    for (int axis = 0; axis < MAX_RANK; axis++) {
        if (!random_between(random, 0, 3))
            spacing.padding[axis] = paddings[random_between(random, 0, COUNT_OF(paddings) - 1)];
        spacing.flipped |= (unsigned)!random_between(random, 0, 19) << axis;
        spacing.broadcast |= (unsigned)(may_broadcast && !random_between(random, 0, 11)) << axis;
    }
    if (!random_between(random, 0, 5))
        spacing.misalignment = (int)random_between(random, 1, 15);
    return spacing;
}

/* Fills in the strides, and returns the elements from the lowest address to the highest. */
static int64_t space_out(dtypec_view *view, Spacing spacing, int64_t *first) {
    int order[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    int64_t dense = 1, reach = 1;
    for (int place = view->rank - 1; place >= 0; spacing.shuffle /= place-- + 1) {
        int chosen = place - spacing.shuffle % (place + 1), axis = order[chosen];
        order[chosen] = order[place];
        int64_t stride = dense + spacing.padding[axis], last = view->shape[axis] - 1;
        if (spacing.broadcast >> axis & 1 || last < 0)
            continue;
        view->strides[axis] = spacing.flipped >> axis & 1 ? -stride : stride;
        *first += view->strides[axis] < 0 ? last * stride : 0;
        reach += last * stride;
        dense = stride * (last + 1);
    }
    return reach;
}

/* Of an element, in bytes from the start of the memory. */
static ptrdiff_t offset_of(const Placed *placed, int64_t index) {
    const dtypec_view *view = &placed->view;
    int64_t offset = 0;
    for (int axis = view->rank - 1; axis >= 0; index /= view->shape[axis--])
        offset += index % view->shape[axis] * view->strides[axis];
    return (char *)view->data - placed->memory + offset * dtype_bytes(view->dtype);
}

/* A tensor with data ends where its allocation does, so that a checker sees a read past it. */
Placed caller_place(Caller *caller, const Tensor *tensor, Spacing spacing) {
    Placed placed = {{tensor->dtype, tensor->rank}};
    memcpy(placed.view.shape, tensor->shape, sizeof tensor->shape);
    size_t width = (size_t)dtype_bytes(tensor->dtype);
    size_t before = GUARD_BYTES + (size_t)spacing.misalignment;
    int64_t first = 0, reach = space_out(&placed.view, spacing, &first);
    placed.bytes = before + (size_t)reach * width + (tensor->data ? 0 : GUARD_BYTES);
    placed.memory = allocate(caller, placed.bytes);
    placed.view.data = placed.memory + before + (size_t)first * width;
    placed.image = memset(arena_take(caller->arena, placed.bytes), GUARD, placed.bytes);
    for (int64_t i = 0, count = tensor->data ? tensor_count(tensor) : 0; i < count; i++)
        memcpy(placed.image + offset_of(&placed, i), tensor_element(tensor, i), width);
    copy(caller, TO_DEVICE, placed.memory, placed.image, placed.bytes);
    return placed;
}

Tensor caller_read(Caller *caller, const Placed *placed) {
    Tensor tensor = {"", placed->view.dtype, placed->view.rank};
    memcpy(tensor.shape, placed->view.shape, sizeof tensor.shape);
    tensor = tensor_allocate(caller->arena, tensor);
    size_t width = (size_t)dtype_bytes(tensor.dtype);
    char *now = arena_take(caller->arena, placed->bytes);
    copy(caller, TO_HOST, now, placed->memory, placed->bytes);
    int64_t count = tensor_count(&tensor);
    for (int64_t i = 0; i < count; i++)
        memcpy(tensor_element(&tensor, i), now + offset_of(placed, i), width);
    for (int64_t i = 0; i < count; i++)
        memcpy(now + offset_of(placed, i), placed->image + offset_of(placed, i), width);
    return memcmp(now, placed->image, placed->bytes) != 0 ? (Tensor){""} : tensor;
}

/* ---- Workspaces --------------------------------------------------------------------------- */

enum { WORKSPACE_GUARD_BYTES = GUARD_BYTES + 3 };

Placed caller_workspace(Caller *caller, size_t bytes) {
    Placed placed = {{DT_U8, 1, {(int64_t)bytes}, {1}},
                     .bytes = bytes + 2 * (size_t)WORKSPACE_GUARD_BYTES};
    placed.memory = allocate(caller, placed.bytes);
    placed.view.data = placed.memory + WORKSPACE_GUARD_BYTES;
    placed.image =
        memset(arena_take(caller->arena, WORKSPACE_GUARD_BYTES), GUARD, WORKSPACE_GUARD_BYTES);
    if (caller->device == DTYPEC_DEVICE_CPU)
        memset(placed.memory, GUARD, placed.bytes);
    copy(caller, TO_DEVICE, placed.memory, placed.image, WORKSPACE_GUARD_BYTES);
    copy(caller, TO_DEVICE, (char *)placed.view.data + bytes, placed.image, WORKSPACE_GUARD_BYTES);
    return placed;
}

bool workspace_is_guarded(Caller *caller, const Placed *workspace) {
    char ends[2][WORKSPACE_GUARD_BYTES];
    copy(caller, TO_HOST, ends[0], workspace->memory, sizeof ends[0]);
    copy(caller, TO_HOST, ends[1], workspace->memory + workspace->bytes - sizeof ends[1],
         sizeof ends[1]);
    return !memcmp(ends[0], workspace->image, sizeof ends[0]) &&
           !memcmp(ends[1], workspace->image, sizeof ends[1]);
}
