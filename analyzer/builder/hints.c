/* The public functions by which a client helps the report: see analyzer/causes/hints.h. */
#include "analyzer/causes/hints.h"

#include <limits.h>

#include "analyzer/builder/state.h"

/* ---- The model ---------------------------------------------------------------------------- */

typedef struct {
    dtypec_role role;
    const char *const *names;
    size_t count;
    dt_dtype dtype;
    int rank;
} TensorHint;

static Status hint_tensor(dtypec_builder *builder, void *context, Error *error) {
    const TensorHint *hint = context;
    if (hint->role != DTYPEC_INPUTS && hint->role != DTYPEC_PARAMS)
        return FAIL(error, DTYPEC_BAD_INPUT, "the role must be DTYPEC_INPUTS or DTYPEC_PARAMS");
    if (!hint->dtype || (unsigned)hint->dtype >= DTYPE_COUNT)
        return FAIL(error, DTYPEC_BAD_INPUT, "%d is not a dtype", (int)hint->dtype);
    if (!hint->names || !hint->count || hint->count > INT_MAX)
        return FAIL(error, DTYPEC_BAD_INPUT, "the tensor has no name");
    for (size_t i = 0; i < hint->count; i++)
        if (!hint->names[i])
            return FAIL(error, DTYPEC_BAD_INPUT, "name %zu of the tensor is NULL", i);
    Hints *hints = builder->findings.hints;
    if (hint->role == DTYPEC_INPUTS)
        hints_add_input(hints, hint->dtype);
    else
        hints_add_weight(hints, hint->names, (int)hint->count, hint->dtype, hint->rank);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_hint_tensor(dtypec_builder *builder, dtypec_role role,
                                         const char *const *names, size_t count, dt_dtype dtype,
                                         int rank, dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, hint_tensor,
                         &(TensorHint){role, names, count, dtype, rank}, error);
}

static Status find_model_dtype(dtypec_builder *builder, void *context, Error *error) {
    if (!context)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the dtype is NULL");
    *(dt_dtype *)context = hints_model_dtype(builder->findings.hints);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_model_dtype(dtypec_builder *builder, dt_dtype *dtype,
                                         dtypec_error *error) {
    return builder_enter(builder, STAGE_ANY, find_model_dtype, dtype, error);
}

/* ---- The user's code ---------------------------------------------------------------------- */

/* The arguments of whichever function it is for. */
typedef struct {
    dtypec_site site;
    const char *subject; /* a path or a file */
    const char *text;
    dtypec_value value;
} Request;

static Status hint_value(dtypec_builder *builder, void *context, Error *error) {
    const Request *request = context;
    if (!request->text)
        return FAIL(error, DTYPEC_BAD_INPUT, "the text is NULL");
    const SiteEntry *site;
    ValueEntry value;
    TRY(site_look_up(builder, request->site, &site, error));
    TRY(value_look_up(builder, request->value, &value, error));
    hints_name_value(builder->findings.hints, &site->site, value.edge, request->text);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_hint_value(dtypec_builder *builder, dtypec_site site,
                                        dtypec_value value, const char *text, dtypec_error *error) {
    return builder_enter(builder, STAGE_ANY, hint_value, &(Request){site, NULL, text, value},
                         error);
}

static Status hint_module(dtypec_builder *builder, void *context, Error *error) {
    const Request *request = context;
    if (!request->subject || !request->text)
        return FAIL(error, DTYPEC_BAD_INPUT, "the path or the text is NULL");
    const SiteEntry *site;
    TRY(site_look_up(builder, request->site, &site, error));
    hints_name_module(builder->findings.hints, &site->site, request->subject, request->text);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_hint_module(dtypec_builder *builder, dtypec_site site,
                                         const char *path, const char *text, dtypec_error *error) {
    return builder_enter(builder, STAGE_ANY, hint_module, &(Request){site, path, text}, error);
}

static Status hint_library(dtypec_builder *builder, void *context, Error *error) {
    const char *file = ((const Request *)context)->subject;
    if (!file)
        return FAIL(error, DTYPEC_BAD_INPUT, "the file's name is NULL");
    hints_add_library(builder->findings.hints, file);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_hint_library(dtypec_builder *builder, const char *file,
                                          dtypec_error *error) {
    return builder_enter(builder, STAGE_ANY, hint_library, &(Request){.subject = file}, error);
}
