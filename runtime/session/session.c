/* Creating and freeing a session. */
#include "runtime/session/session.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/sized_struct.h"
#include "runtime/distributed/world.h"

typedef struct {
    Session *session;
    Compilation compilation;
} Creation;

static Status create(void *context, Error *error) {
    Creation *creation = context;
    Session *session = creation->session;
    Executable *executable = &session->executable;
    Arena *arena = &executable->arena;
    TRY(executable_open(executable, &creation->compilation, error));

    const dtypec_options *options = &creation->compilation.options;
    session->only_queues = options->tensors_on_device && options->stream;
    const char *separate = secure_getenv("DTYPEC_SEPARATE_BUFFERS");
    session->has_separate_buffers = separate && *separate;
    session->replay.sizes = symbols_new(arena, executable->symbols.pool);
    session->state_types = NEW_ARRAY(arena, Tensor, executable->states.count);
    session->output_memories = NEW_ARRAY(arena, Memory, executable->outputs.count);
    session->inputs_by_name = (Map){arena};
    for (int i = 0; i < executable->inputs.count; i++) {
        Binding *input = &executable->inputs.items[i];
        map_put_string(&session->inputs_by_name, input->node->attributes.name, input);
    }
    outputs_declare(session);
    return DTYPEC_OK;
}

static Status start_session(Compilation compilation, Session **made, Error *error) {
    Session *session = memory_allocate(sizeof *session);
    if (!session)
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory");
    *session = (Session){0};
    error = error ? error : &(Error){0}; /* other ranks are told of a failure */
    Status status = guard(create, &(Creation){session, compilation}, error);
    status = world_conclude(&session->executable, status, error);
    if (status)
        dtypec_session_free(session);
    else
        *made = session;
    return status;
}

dtypec_status dtypec_session_create(const dtypec_model *model, const dtypec_options *options,
                                    dtypec_session **session, dtypec_error *error) {
    if (session)
        *session = NULL;
    if (!model || !session)
        return FAIL(error, DTYPEC_BAD_INPUT, "the model, or the place for the session, is NULL");
    Compilation compilation = {model};
    if (options)
        TRY(read_sized_struct(options, &compilation.options, sizeof *options, "DTYPEC_OPTIONS",
                              error));
    return start_session(compilation, session, error);
}

Status session_create_for_probe(const dtypec_model *model, const dtypec_options *options,
                                Target target, Session **session, Error *error) {
    return start_session((Compilation){model, *options, &target}, session, error);
}

/* Disconnects first. Releasing memory waits for the device, and a collective that is waiting for a
 * lost rank would keep it busy for ever. */
static Status disconnect_and_release(void *context, Error *error) {
    (void)error;
    Session *session = context;
    Executable *executable = &session->executable;
    world_disconnect(executable);
    memory_release(executable, &session->workspace);
    for (int i = 0; i < session->pinned.count; i++)
        executable->backend->release(executable->backend, session->pinned.items[i]);
    return DTYPEC_OK;
}

void dtypec_session_free(dtypec_session *session) {
    if (!session || executable_check_process(&session->executable, NULL))
        return;
    if (session->executable.plan)
        (void)executable_enter(&session->executable, disconnect_and_release, session, NULL);
    for (int i = 0; i < session->outputs.count; i++)
        memory_free(session->outputs.items[i].on_host);
    executable_close(&session->executable);
    memory_free(session);
}

dtypec_status dtypec_session_set_size(dtypec_session *session, const char *name, int64_t value,
                                      dtypec_error *error) {
    if (!session || !name)
        return FAIL(error, DTYPEC_BAD_INPUT, "the session or the name is NULL");
    return symbols_set(&session->executable.fixed, name, value, error);
}

const dtypec_session_info *dtypec_session_describe(const dtypec_session *session) {
    return session ? &session->executable.info : NULL;
}
