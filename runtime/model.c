#include "runtime/model.h"

#include "base/memory.h"

const char *dtypec_version(void) {
    return DTYPEC_VERSION;
}

const char *dtypec_dtype_name(dt_dtype dtype) {
    return dtype_bytes(dtype) ? dtype_name(dtype) : "?";
}

size_t dtypec_dtype_size(dt_dtype dtype) {
    return (size_t)dtype_bytes(dtype);
}

Nodes declared_nodes(Arena *arena, const Graph *graph, Op op) {
    Nodes nodes = {0};
    Map seen = {arena};
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        if (node->op != op || map_get_string(&seen, node->attributes.name))
            continue;
        map_put_string(&seen, node->attributes.name, &seen);
        PUSH(arena, &nodes, node);
    }
    return nodes;
}

static Tensor describe(Arena *arena, const Node *node) {
    Tensor tensor = {arena_format(arena, "%s", node->attributes.name), node->dtype,
                     node->shape.rank};
    for (int axis = 0; axis < tensor.rank; axis++) {
        const Size *size = node->shape.sizes[axis];
        tensor.shape[axis] = size_is_constant(size) ? size->constant : -1;
    }
    return tensor;
}

typedef struct {
    dtypec_model *model;
    const char *path; /* or else: */
    Bytes bytes;
} Loading;

static Status load(void *context, Error *error) {
    static const Op ops[] = {
        [DTYPEC_INPUTS] = OP_INPUT, [DTYPEC_PARAMS] = OP_PARAM, [DTYPEC_OUTPUTS] = OP_OUTPUT};
    const Loading *loading = context;
    dtypec_model *model = loading->model;
    Arena *scratch = arena_child(&model->arena);
    Graph *graph;
    TRY(loading->path ? dtg_read(scratch, loading->path, &graph, error)
                      : dtg_decode(scratch, loading->bytes, &graph, error));
    Bytes encoded = loading->path ? dtg_encode(scratch, graph) : loading->bytes;
    model->encoded =
        (Bytes){arena_copy(&model->arena, encoded.bytes, encoded.length), encoded.length};

    for (int role = 0; role < COUNT_OF(ops); role++) {
        Nodes nodes = declared_nodes(scratch, graph, ops[role]);
        for (int i = 0; i < nodes.count; i++)
            PUSH(&model->arena, &model->tensors[role], describe(&model->arena, nodes.items[i]));
    }
    arena_free(scratch);
    return DTYPEC_OK;
}

static Status create(Loading loading, dtypec_model **model, Error *error) {
    if (!model)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the model is NULL");
    *model = NULL;
    if (!loading.path && !loading.bytes.bytes)
        return FAIL(error, DTYPEC_BAD_INPUT, "the model to load is NULL");
    if (!(loading.model = memory_allocate(sizeof *loading.model)))
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory");
    *loading.model = (dtypec_model){0};
    Status status = guard(load, &loading, error);
    if (status)
        dtypec_model_free(loading.model);
    else
        *model = loading.model;
    return status;
}

dtypec_status dtypec_model_load(const char *path, dtypec_model **model, dtypec_error *error) {
    return create((Loading){.path = path}, model, error);
}

dtypec_status dtypec_model_parse(const void *bytes, size_t length, dtypec_model **model,
                                 dtypec_error *error) {
    return create((Loading){.bytes = {bytes, length}}, model, error);
}

void dtypec_model_free(dtypec_model *model) {
    if (model)
        arena_free(&model->arena);
    memory_free(model);
}

const dtypec_tensor *dtypec_model_tensors(const dtypec_model *model, dtypec_role role,
                                          size_t *count) {
    bool known = model && (unsigned)role <= DTYPEC_OUTPUTS;
    if (count)
        *count = known ? (size_t)model->tensors[role].count : 0;
    return known ? model->tensors[role].items : NULL;
}
