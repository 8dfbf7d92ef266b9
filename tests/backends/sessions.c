#include "tests/backends/sessions.h"

#include "formats/dtg.h"
#include "tests/support/harness.h"

static void free_model(void *model) {
    dtypec_model_free(model);
}

static void free_session(void *session) {
    dtypec_session_free(session);
}

dtypec_model *model_of(Arena *arena, const Graph *graph) {
    Bytes encoded = dtg_encode(arena, graph);
    dtypec_model *model;
    Error error;
    if (dtypec_model_parse(encoded.bytes, encoded.length, &model, &error))
        give_up("%s", error.message);
    arena_defer(arena, free_model, model);
    return model;
}

Status session_open(Arena *arena, const Graph *graph, dtypec_options options,
                    dtypec_session **session, Error *error) {
    options.struct_size = sizeof options;
    TRY(dtypec_session_create(model_of(arena, graph), &options, session, error));
    arena_defer(arena, free_session, *session);
    return DTYPEC_OK;
}
