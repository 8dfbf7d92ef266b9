/* What is behind dtypec_session. session.c sets it up, run.c feeds it and takes its results,
 * steps.c does the work between, and buffers.c and workspace.c find the memory for it. */
#ifndef RUNTIME_SESSION_H
#define RUNTIME_SESSION_H

#include "runtime/backend.h"
#include "runtime/sizes.h"

/* Where a buffer lies. It only ever grows, so that a steady run allocates nothing. */
typedef struct {
    char *address; /* `room`, or a caller's tensor */
    char *room;
    size_t capacity;
    bool is_own; /* or else `room` is part of the workspace */
} Memory;

/* An output, or the next value of a state. */
typedef struct {
    const Node *node;
    const Buffer *buffer; /* where this run has left it; NULL if it has not */
    Tensor tensor;

    char *on_host; /* an output's copy, if the device is not the host */
    size_t host_capacity;
} Result;

typedef struct {
    Result next;
    const Buffer *buffer; /* NULL if nothing reads it */
    Tensor type;          /* that the first run gave it */
} State;

struct dtypec_session {
    Arena arena;
    Arena *words; /* for messages; emptied by each call */
    Backend *backend;
    const Plan *plan;
    dtypec_session_info info;
    uint64_t seed, runs;

    Symbols fixed; /* by parameters and by the caller */
    Symbols symbols;
    Bindings inputs, params;
    ARRAY(Result) outputs;
    bool has_outputs; /* the last run succeeded */
    ARRAY(State) states;
    Map outputs_by_name, next_states_by_name; /* to a Result */

    Memory *memories; /* by buffer */
    Memory workspace, fault;
    struct Placement *placements; /* room for workspace.c to work in */
    uint64_t moves;               /* how often a buffer has changed its address */
    uint64_t *arguments;
    uint64_t *loop_visits; /* by the step that enters the loop */
};

typedef dtypec_session Session;

/* Runs work(session, context, error) under a guard, with the device entered. */
typedef Status SessionWork(Session *session, void *context, Error *error);
Status session_call(Session *session, SessionWork *work, void *context, Error *error);

/* ---- buffers.c ---------------------------------------------------------------------------- */

/* Makes room for `bytes`. What was there may be lost. */
Status memory_reserve(Session *session, Memory *memory, size_t bytes, Error *error);
void memory_release(Session *session, Memory *memory);

char *buffer_address(const Session *session, const Buffer *buffer);

/* Makes room for the buffer at the present sizes, which come to `*bytes`. */
Status buffer_reserve(Session *session, const Buffer *buffer, size_t *bytes, Error *error);

/* Makes a valid tensor the content of a buffer: in place, if `may_borrow` and the device can. */
Status buffer_fill(Session *session, const Buffer *buffer, const Tensor *tensor, bool may_borrow,
                   Error *error);
Status buffer_clear(Session *session, const Buffer *buffer, Error *error);
Status buffer_copy(Session *session, const Buffer *to, const Buffer *from, Error *error);

/* ---- workspace.c -------------------------------------------------------------------------- */

/* Lays the buffers that can share memory out in one allocation, unless they fit as they lie. One
 * that gets no place, for want of memory or of a valid size, finds its own when it is needed. */
void workspace_prepare(Session *session);

/* ---- steps.c ------------------------------------------------------------------------------ */

/* Returns when the device has finished, and no check in a kernel has failed. */
Status steps_run(Session *session, const Steps *steps, Error *error);

#endif
