/* A session's runs as CUDA graphs: its own, and the caller's.
 *
 * If the sizes alone decide a plan's launches, two runs with the same sizes and addresses launch
 * the same things. The second of them is captured, and later ones launch that graph:
 *
 *     run      1        2                    3          4, at other sizes
 *     does     queues   captures, launches   launches   queues
 *     stage    SEEN     CAPTURED             CAPTURED   SEEN
 *
 * The first run has then made every allocation, which a capture may not do. */
#include "runtime/session/session.h"

/* Below this, launching a graph saves nothing. */
enum { MIN_CAPTURED_LAUNCHES = 4 };

static Status queue_steps(void *executable, Error *error) {
    TRY(fault_clear(executable, error));
    return steps_queue_run(executable, error);
}

static bool try_capture(Executable *executable) {
    Backend *backend = executable->backend;
    if (backend->begin_graph_capture(backend, NULL))
        return false;
    bool is_whole = guard(queue_steps, executable, NULL) == DTYPEC_OK;
    return backend->end_graph_capture(backend, is_whole, NULL) == DTYPEC_OK && is_whole;
}

/* After a replay, the results are still where the captured run noted them. */
Status queue_or_replay(Session *session, Error *error) {
    Executable *executable = &session->executable;
    Backend *backend = executable->backend;
    Replay *replay = &session->replay;
    if (backend->capture && replay->stage != REPLAY_IMPOSSIBLE)
        replay->stage = REPLAY_NOTHING;
    /* A graph cannot be launched into a capture. */
    if (!backend->launch_graph || !executable->plan->is_repeatable || backend->capture ||
        replay->stage == REPLAY_IMPOSSIBLE)
        return queue_steps(executable, error);
    if (executable->costs || replay->address_changes != executable->address_changes ||
        !symbols_equal(&replay->sizes, &executable->symbols))
        replay->stage = REPLAY_NOTHING;
    symbols_copy(&replay->sizes, &executable->symbols);

    if (replay->stage == REPLAY_SEEN && executable->info.launches >= MIN_CAPTURED_LAUNCHES)
        replay->stage = try_capture(executable) ? REPLAY_CAPTURED : REPLAY_IMPOSSIBLE;
    if (replay->stage == REPLAY_CAPTURED)
        return backend->launch_graph(backend, error);
    symbols_copy(&executable->symbols, &replay->sizes);
    Status status = queue_steps(executable, error);
    if (replay->stage != REPLAY_IMPOSSIBLE)
        replay->stage = status ? REPLAY_NOTHING : REPLAY_SEEN;
    replay->address_changes = executable->address_changes;
    return status;
}

/* ---- The caller's capture ----------------------------------------------------------------- */

/* Why no run of this session can be part of a CUDA graph, or NULL. */
static const char *why_not_capturable(const Executable *executable) {
    if (!executable->shares_memory)
        return "its tensors are in host memory: set tensors_on_device";
    if (executable->world)
        return "it runs on several ranks, whose hosts meet in each run";
    if (!executable->plan->is_repeatable)
        return "the model draws random numbers or branches on a value, which a graph would freeze";
    if (executable->plan->can_fault)
        return "the model checks an index, a divisor or an assertion, and a graph could not report "
               "a failure. An executable (dtypec/executable.h) can be, and reports it later";
    return NULL;
}

/* A run that failed half-way would leave part of its work in the caller's graph. So it is first
 * tried in a capture of our own, which is thrown away. */
Status queue_into_capture(Session *session, Status (*run)(void *context, Error *error),
                          void *context, Error *error) {
    const Executable *executable = &session->executable;
    Backend *backend = executable->backend;
    if (backend->capture == CAPTURE_UNUSABLE)
        return FAIL(error, DTYPEC_BAD_INPUT, STREAM_UNUSABLE);
    const char *reason = why_not_capturable(executable);
    if (reason)
        return FAIL(
            error, DTYPEC_UNSUPPORTED,
            "the stream is being captured into a CUDA graph, and this session cannot be: %s",
            reason);
    if (executable->states.count && !executable->runs) /* every launch would zero them */
        return FAIL(error, DTYPEC_BAD_INPUT, NOT_WARMED_UP);

    TRY(backend->begin_graph_capture(backend, error));
    Status tried = guard(run, context, error);
    Status ended = backend->end_graph_capture(backend, false, tried ? NULL : error);
    TRY(tried);
    TRY(ended);
    workspace_pin(session);
    return run(context, error);
}
