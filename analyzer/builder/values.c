/* The table of values, and the ways to go on after an error: recovering and rewinding. */
#include <string.h>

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

/* ---- Errors ------------------------------------------------------------------------------- */

const Finding *first_error_since(const dtypec_builder *builder, int index) {
    for (; index < builder->findings.all.count; index++)
        if (builder->findings.all.items[index]->diagnostic.severity == SEVERITY_ERROR)
            return builder->findings.all.items[index];
    return NULL;
}

Status fail_with_finding(dtypec_builder *builder, const Finding *finding, Error *error) {
    builder->error_code = finding->diagnostic.code;
    return FAIL(error, DTYPEC_BAD_MODEL, "%s", finding->diagnostic.message);
}

Status fail_at_finding(dtypec_builder *builder, const Finding *finding, Error *error) {
    Status status = fail_with_finding(builder, finding, error);
    Location place = finding->site->span->location;
    if (place.line)
        error_prefix(error, "%s:%d: ", place.file, place.line);
    return status;
}

const char *dtypec_builder_error_code(const dtypec_builder *builder) {
    return builder ? builder->error_code : "";
}

typedef struct {
    dtypec_value unknown;
    dt_dtype dtype;
    const dtypec_size *shape;
    int rank;
    dtypec_result *result;
} Recovery;

static Status read_type(dtypec_builder *builder, const Recovery *request, Application *application,
                        Error *error) {
    if (!request->dtype || (unsigned)request->dtype >= DTYPE_COUNT)
        return FAIL(error, DTYPEC_BAD_INPUT, "%d is not a dtype", (int)request->dtype);
    if (request->rank < 0 || request->rank > MAX_RANK)
        return FAIL(error, DTYPEC_BAD_INPUT, "a shape has 0 to %d axes, not %d", MAX_RANK,
                    request->rank);
    if (request->rank && !request->shape)
        return FAIL(error, DTYPEC_BAD_INPUT, "the shape is NULL");
    application->requested = request->dtype;
    application->draft.shape.rank = request->rank;
    for (int i = 0; i < request->rank; i++)
        TRY(size_look_up(builder, request->shape[i], &application->draft.shape.sizes[i], error));
    return DTYPEC_OK;
}

/* The new value is an opaque op, at the site of the op that failed. */
static Status recover(dtypec_builder *builder, void *context, Error *error) {
    const Recovery *request = context;
    if (!request->result)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the result is NULL");
    ValueEntry unknown;
    TRY(value_look_up(builder, request->unknown, &unknown, error));
    if (!unknown.edge->poisoned)
        return FAIL(error, DTYPEC_BAD_INPUT, "the value to recover from already has a type");
    Application application = {unknown.site, {OP_OPAQUE}, .failure = unknown.failure};
    application.draft.attributes.name = unknown.site->op ? unknown.site->op : "refused";
    TRY(read_type(builder, request, &application, error));

    BuilderMark before = builder_mark(&builder->core);
    const Edge *edge = apply_op(&builder->core, &application);
    if (edge->poisoned) {
        const Finding *refusal = first_error_since(builder, before.findings);
        builder_rewind(&builder->core, &before);
        return FAIL(error, DTYPEC_BAD_INPUT, "no tensor can have this type: %s",
                    refusal->diagnostic.message);
    }
    *request->result = result_new(builder, (ValueEntry){edge, unknown.site});
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_recover(dtypec_builder *builder, dtypec_value unknown, dt_dtype dtype,
                                     const dtypec_size *shape, int rank, dtypec_result *result,
                                     dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, recover,
                         &(Recovery){unknown, dtype, shape, rank, result}, error);
}

/* ---- Marks -------------------------------------------------------------------------------- */

static Status add_mark(dtypec_builder *builder, void *context, Error *error) {
    dtypec_mark *mark = context;
    if (!mark)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the mark is NULL");
    int index = builder->marks.count;
    PUSH(&builder->arena, &builder->marks,
         (MarkEntry){builder_mark(&builder->core), builder->live_values.count, builder->bracket});
    PUSH(&builder->arena, &builder->live_marks, index);
    *mark = handle_new(builder, HANDLE_MARK, index);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_mark(dtypec_builder *builder, dtypec_mark *mark, dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, add_mark, mark, error);
}

/* No index is ever used again, so a handle that was taken back cannot come to mean another value.
 */
static Status rewind_to_mark(dtypec_builder *builder, void *context, Error *error) {
    int index;
    TRY(handle_index(builder, HANDLE_MARK, *(dtypec_mark *)context, builder->marks.count, &index,
                     error));
    const MarkEntry *mark = &builder->marks.items[index];
    if (mark->is_gone)
        return FAIL(error, DTYPEC_BAD_INPUT, "the mark was taken back by dtypec_builder_rewind");
    builder_rewind(&builder->core, &mark->core);
    builder->bracket = mark->bracket;
    while (builder->live_values.count > mark->live_values)
        builder->values.items[builder->live_values.items[--builder->live_values.count]].edge = NULL;
    while (builder->live_marks.items[builder->live_marks.count - 1] != index)
        builder->marks.items[builder->live_marks.items[--builder->live_marks.count]].is_gone = true;
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_rewind(dtypec_builder *builder, dtypec_mark mark,
                                    dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, rewind_to_mark, &mark, error);
}
