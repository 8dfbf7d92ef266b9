/* Applying an op, for good or as a preview. A preview applies it too, and then rewinds. */
#include <string.h>

#include "analyzer/builder/arguments.h"
#include "analyzer/ranks/messages.h"

typedef struct {
    dtypec_site site;
    const char *op;
    const dtypec_argument *arguments;
    size_t count;
    dtypec_result *results;
    size_t capacity;
    dt_dtype *conversions;

    /* Filled in by make_call. */
    ModelFunction function;
    ArgumentReader reader;
    OpCall call;
    const Finding *failure; /* or NULL */
} Request;

/* Fails only for a call that is itself wrong, and has then added nothing. */
static Status make_call(dtypec_builder *builder, Request *request, Error *error) {
    if (request->capacity && !request->results)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the results is NULL");
    if (!request->op || !(model_function_find(request->op, &request->function) ||
                          message_function_find(request->op, &request->function)))
        return FAIL(error, DTYPEC_BAD_INPUT, "there is no op named \"%s\"",
                    request->op ? request->op : "");
    const Site *site;
    TRY(site_for_op(builder, request->site, &site, error));
    ArgumentReader *reader = &request->reader;
    *reader = (ArgumentReader){builder, site, &request->function};
    TRY(read_arguments(reader, request->arguments, request->count, error));

    int findings_before = builder->findings.all.count;
    request->call = (OpCall){&builder->core,         site,
                             request->function.name, &request->function,
                             reader->arguments,      .failed = reader->failure};
    op_call_bind(&request->call);
    request->call.application.dtype_source = reader->dtype_of;
    op_call_apply(&request->call);
    request->failure =
        reader->failure ? reader->failure : first_error_since(builder, findings_before);
    return DTYPEC_OK;
}

static Status apply(dtypec_builder *builder, void *context, Error *error) {
    Request *request = context;
    TRY(make_call(builder, request, error));
    for (size_t i = 0; i < request->capacity && i < (size_t)request->function.result_count; i++) {
        const Edge *edge = request->call.results[i];
        request->results[i] =
            result_new(builder, (ValueEntry){edge, request->call.site,
                                             edge->poisoned ? request->failure : NULL});
    }
    return request->failure ? fail_with_finding(builder, request->failure, error) : DTYPEC_OK;
}

/* DT_NO_DTYPE unless the parameter took one tensor, and the rules were asked about it. */
static DType conversion_of(const OpCall *call, int parameter) {
    const Parameter *parameters = call->function->parameters;
    if (!call->application.conversions || parameters[parameter].kind != PARAMETER_TENSOR ||
        !call->arguments[parameter].tensor.edge)
        return DT_NO_DTYPE;
    int operand = 0;
    for (int i = 0; i < parameter; i++)
        operand += parameters[i].kind == PARAMETER_TENSOR;
    return call->application.conversions[operand].dtype;
}

static Status preview(dtypec_builder *builder, void *context, Error *error) {
    Request *request = context;
    MarkEntry before = mark_here(builder);
    TRY(make_call(builder, request, error));
    for (size_t i = 0; i < request->capacity && i < (size_t)request->function.result_count; i++)
        request->results[i] = result_type(builder, request->call.results[i]);
    for (size_t i = 0; request->conversions && i < request->count; i++)
        request->conversions[i] = conversion_of(&request->call, request->reader.parameter_of[i]);
    rewind_to(builder, &before);
    return request->failure ? fail_with_finding(builder, request->failure, error) : DTYPEC_OK;
}

/* The arguments may point into the results, as the shape of an earlier one does. So the results are
 * written apart, and copied at the end. */
static Status submit(dtypec_builder *builder, BuilderWork *work, Request *request, Error *error) {
    dtypec_result *results = request->results, written[MAX_RESULTS] = {0};
    request->results = results ? written : NULL;
    Status status = builder_enter(builder, STAGE_BUILDING, work, request, error);
    for (size_t i = 0; results && i < request->capacity; i++)
        results[i] = i < MAX_RESULTS ? written[i] : (dtypec_result){0};
    return status;
}

dtypec_status dtypec_builder_apply(dtypec_builder *builder, dtypec_site site, const char *op,
                                   const dtypec_argument *arguments, size_t count,
                                   dtypec_result *results, size_t capacity, dtypec_error *error) {
    return submit(builder, apply, &(Request){site, op, arguments, count, results, capacity}, error);
}

dtypec_status dtypec_builder_preview(dtypec_builder *builder, const char *op,
                                     const dtypec_argument *arguments, size_t count,
                                     dtypec_result *results, size_t capacity, dt_dtype *conversions,
                                     dtypec_error *error) {
    return submit(builder, preview,
                  &(Request){0, op, arguments, count, results, capacity, conversions}, error);
}
