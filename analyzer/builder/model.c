/* From a builder to a model that runs. This is the only file here that needs the runtime. */
#include "analyzer/builder/state.h"

dtypec_status dtypec_builder_model(dtypec_builder *builder, dtypec_model **model,
                                   dtypec_error *error) {
    if (!model)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the model is NULL");
    *model = NULL;
    const void *bytes;
    size_t length;
    TRY(dtypec_builder_serialize(builder, &bytes, &length, error));
    return dtypec_model_parse(bytes, length, model, error);
}

dtypec_status dtypec_builders_model(dtypec_builder *const *builders, size_t count,
                                    dtypec_model **model, dtypec_error *error) {
    if (!model)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the model is NULL");
    *model = NULL;
    const void *bytes;
    size_t length;
    TRY(dtypec_builders_serialize(builders, count, &bytes, &length, error));
    return dtypec_model_parse(bytes, length, model, error);
}
