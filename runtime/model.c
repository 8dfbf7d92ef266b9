#include "runtime/model.h"

#include "base/memory.h"
#include "runtime/distributed/collective_schedule.h"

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

Tensor declared_type(Arena *arena, const Node *node) {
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

static void add_rank_graph(dtypec_model *model, Arena *scratch, const Graph *graph) {
    static const Op ops[] = {
        [DTYPEC_INPUTS] = OP_INPUT, [DTYPEC_PARAMS] = OP_PARAM, [DTYPEC_OUTPUTS] = OP_OUTPUT};
    RankGraph added = {dtg_encode(&model->arena, graph)};
    for (int role = 0; role < COUNT_OF(ops); role++) {
        Nodes nodes = declared_nodes(scratch, graph, ops[role]);
        for (int i = 0; i < nodes.count; i++)
            PUSH(&model->arena, &added.tensors[role], declared_type(&model->arena, nodes.items[i]));
    }
    PUSH(&model->arena, &model->ranks, added);
    model->world_size = graph->world_size;
    model->has_collectives |= collective_schedule_of(scratch, graph).count > 0;
}

static Status load(void *context, Error *error) {
    const Loading *loading = context;
    Arena *scratch = arena_child(&loading->model->arena);
    Graphs graphs;
    TRY(loading->path ? dtg_read_model(scratch, loading->path, &graphs, error)
                      : dtg_decode_model(scratch, loading->bytes, &graphs, error));
    for (int i = 0; i < graphs.count; i++)
        add_rank_graph(loading->model, scratch, graphs.items[i]);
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

const RankGraph *model_rank_graph(const dtypec_model *model, int rank) {
    return &model->ranks.items[model->ranks.count > 1 ? rank : 0];
}

int dtypec_model_world_size(const dtypec_model *model) {
    return model ? model->world_size : 0;
}

const dtypec_tensor *dtypec_model_rank_tensors(const dtypec_model *model, int rank,
                                               dtypec_role role, size_t *count) {
    bool known = model && (unsigned)role <= DTYPEC_OUTPUTS && rank >= 0 &&
                 (rank < model->world_size || model->world_size == 1);
    if (count)
        *count = known ? (size_t)model_rank_graph(model, rank)->tensors[role].count : 0;
    return known ? model_rank_graph(model, rank)->tensors[role].items : NULL;
}

const dtypec_tensor *dtypec_model_tensors(const dtypec_model *model, dtypec_role role,
                                          size_t *count) {
    return dtypec_model_rank_tensors(model, 0, role, count);
}
