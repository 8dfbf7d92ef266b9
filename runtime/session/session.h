/* A session is an executable with memory of its own: see runtime/executable.h.
 *
 *     session.c      creates and frees it
 *     run.c          one run: inputs by name, and states
 *     workspace.c    lays the buffers out in one allocation
 *     cuda_graph.c   replays a run that repeats, and joins the caller's capture
 *     outputs.c      hands over the results
 */
#ifndef RUNTIME_SESSION_SESSION_H
#define RUNTIME_SESSION_SESSION_H

#include "runtime/executable.h"

typedef struct {
    Result *result;
    const Buffer *sole_buffer; /* set if every run leaves it in one buffer, shared with no result */
    char *bound;               /* the caller's memory for it, or NULL */
    size_t bound_capacity;
    char *on_host; /* its copy, if the caller cannot read the device's memory */
    size_t host_capacity;
} Output;

/* What the last run was like, in case the next is the same. */
typedef struct {
    enum { REPLAY_NOTHING, REPLAY_SEEN, REPLAY_CAPTURED, REPLAY_IMPOSSIBLE } stage;
    Symbols sizes;
    uint64_t address_changes;
} Replay;

typedef struct dtypec_session {
    Executable executable;
    bool only_queues; /* the caller waits for the device itself */
    Replay replay;

    Map inputs_by_name;  /* to a Binding */
    Map outputs_by_name; /* to an Output */
    ARRAY(Output) outputs;
    bool has_outputs;    /* the last run succeeded */
    Tensor *state_types; /* that the first run gave them */

    Memory workspace;
    ARRAY(char *) pinned;      /* allocations that last as long as the session */
    bool has_separate_buffers; /* so that a memory checker sees the end of each buffer */
    Memory *output_memories;   /* room for run.c to sort them in */
} Session;

/* A session on CUDA for exactly this target, whose features are used without being probed. */
Status session_create_for_probe(const dtypec_model *model, const dtypec_options *options,
                                Target target, Session **session, Error *error);

/* ---- workspace.c -------------------------------------------------------------------------- */

/* Packs the buffers that can share memory into one allocation, unless each still fits where it is.
 * If that allocation fails, or a buffer's size is invalid, the buffer is allocated on its own by
 * the step that needs it. */
void workspace_prepare(Session *session);

/* A CUDA graph of the caller's is about to hold the present addresses. They stay valid until the
 * session is freed, even if later runs outgrow them. */
void workspace_pin(Session *session);

/* ---- cuda_graph.c ------------------------------------------------------------------------- */

/* Queues a run's steps, as one CUDA graph if the last run was the same. */
Status queue_or_replay(Session *session, Error *error);

/* Adds all that run(context, error) queues to the caller's capture, or none of it. */
Status queue_into_capture(Session *session, Status (*run)(void *context, Error *error),
                          void *context, Error *error);

/* ---- outputs.c ---------------------------------------------------------------------------- */

void outputs_declare(Session *session);

/* Before and after a run's steps. */
void outputs_use_bound_memory(Session *session);
Status outputs_deliver(Session *session, Error *error);

#endif
