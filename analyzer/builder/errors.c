/* Errors in the model: turning a finding into a status, recovering from one, and adding one. */
#include "analyzer/builder/state.h"
#include "analyzer/silence.h"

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

/* ---- Recovering ------------------------------------------------------------------------------ */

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

/* ---- A client's own errors ---------------------------------------------------------------- */

typedef struct {
    dtypec_site site;
    const char *code, *message;
    int *answer;
} Request;

static Status add_error(dtypec_builder *builder, void *context, Error *error) {
    const Request *request = context;
    TRY(code_check_spelling(request->code, error));
    if (!request->message)
        return FAIL(error, DTYPEC_BAD_INPUT, "the message is NULL");
    const Site *site;
    TRY(site_for_op(builder, request->site, &site, error));
    Finding *finding = report(&builder->findings, CODE_BAD_ARGUMENT, site, "%s", request->message);
    finding->code = CODE_COUNT;
    finding->diagnostic.code = arena_format(&builder->arena, "%s", request->code);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_add_error(dtypec_builder *builder, dtypec_site site, const char *code,
                                       const char *message, dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, add_error, &(Request){site, code, message},
                         error);
}

static Status ask_if_silenced(dtypec_builder *builder, void *context, Error *error) {
    const Request *request = context;
    if (!request->code || !request->answer)
        return FAIL(error, DTYPEC_BAD_INPUT, "the code or the place for the answer is NULL");
    const SiteEntry *site;
    TRY(site_look_up(builder, request->site, &site, error));
    *request->answer = site_is_silenced(builder->sources, &site->site, request->code);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_is_silenced(dtypec_builder *builder, dtypec_site site,
                                         const char *code, int *answer, dtypec_error *error) {
    return builder_enter(builder, STAGE_ANY, ask_if_silenced,
                         &(Request){site, code, .answer = answer}, error);
}
