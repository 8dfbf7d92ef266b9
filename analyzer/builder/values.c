/* The table of values, and their types as a caller sees them. */
#include "analyzer/builder/state.h"

Status value_look_up(const dtypec_builder *builder, dtypec_value handle, ValueEntry *entry,
                     Error *error) {
    int index;
    TRY(handle_index(builder, HANDLE_VALUE, handle, builder->values.count, &index, error));
    *entry = builder->values.items[index];
    if (!entry->edge)
        return FAIL(error, DTYPEC_BAD_INPUT, "the value was taken back by dtypec_builder_rewind");
    return DTYPEC_OK;
}

dtypec_result result_type(dtypec_builder *builder, const Edge *edge) {
    if (edge->poisoned)
        return (dtypec_result){0};
    const Shape *shape = edge_shape(edge);
    dtypec_result result = {.dtype = settled_dtype(&builder->core, edge),
                            .is_weak = edge->weak || edge_is_literal(edge),
                            .rank = shape->rank};
    for (int i = 0; i < shape->rank; i++)
        result.shape[i] = size_handle(builder, shape->sizes[i]);
    return result;
}

dtypec_result result_new(dtypec_builder *builder, ValueEntry entry) {
    dtypec_result result = result_type(builder, entry.edge);
    result.value = handle_new(builder, HANDLE_VALUE, builder->values.count);
    PUSH(&builder->arena, &builder->live_values, builder->values.count);
    PUSH(&builder->arena, &builder->values, entry);
    return result;
}

typedef struct {
    dtypec_value value;
    dtypec_result *result;
} DescribeRequest;

static Status describe(dtypec_builder *builder, void *context, Error *error) {
    const DescribeRequest *request = context;
    if (!request->result)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the result is NULL");
    ValueEntry entry;
    TRY(value_look_up(builder, request->value, &entry, error));
    *request->result = result_type(builder, entry.edge);
    request->result->value = request->value;
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_describe(dtypec_builder *builder, dtypec_value value,
                                      dtypec_result *result, dtypec_error *error) {
    return builder_enter(builder, STAGE_ANY, describe, &(DescribeRequest){value, result}, error);
}
