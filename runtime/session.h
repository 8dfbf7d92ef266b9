/* What is behind dtypec_session. session.c sets it up, run.c feeds it, steps.c does the
 * work, outputs.c hands over the results, and buffers.c and workspace.c find the memory for it. */
#ifndef RUNTIME_SESSION_H
#define RUNTIME_SESSION_H

#include <sys/types.h>

#include "runtime/backend.h"
#include "runtime/sizes.h"

/* Where a buffer lies. It only ever grows, so that a steady run allocates nothing. */
typedef struct {
    char *address; /* `room`, or a caller's tensor */
    char *room;
    size_t capacity;
    bool is_own; /* or else `room` is part of the workspace, or is pinned */

    /* The caller's memory for an output, which is used instead if it is large enough. */
    char *lent;
    size_t lent_capacity;
} Memory;

/* An output, or the next value of a state. */
typedef struct {
    const Node *node;
    const Buffer *buffer; /* where this run has left it; NULL if it has not */
    Tensor tensor;

    /* Outputs only. */
    const Buffer *sole_buffer; /* where every run leaves it, if that memory is for it alone */
    char *bound;               /* the caller's memory for it, or NULL */
    size_t bound_capacity;
    char *on_host; /* its copy, if the caller cannot read the device's memory */
    size_t host_capacity;
} Result;

typedef struct {
    Result next;
    const Buffer *buffer; /* NULL if nothing reads it */
    Tensor type;          /* that the first run gave it */
} State;

/* What the last run was like, in case the next is the same. */
typedef struct {
    enum { REPLAY_NOTHING, REPLAY_SEEN, REPLAY_CAPTURED, REPLAY_IMPOSSIBLE } stage;
    Symbols sizes;
    uint64_t moves;
} Replay;

/* What one step has cost, over all the runs since it was zeroed. */
typedef struct {
    double seconds, bytes;
    int64_t calls;
} StepCost;

struct dtypec_session {
    Arena arena;
    Arena *words;   /* for messages and scratch work; emptied by each call */
    Arena *weights; /* for the files of parameters */
    pid_t process;  /* that made it */
    Backend *backend;
    const Plan *plan;
    struct World *world; /* the other ranks, or NULL */
    dtypec_session_info info;
    Cache cache;
    int gpu;
    bool is_probe, has_probed_decoding;
    uint64_t seed, runs;
    bool shares_memory; /* the caller's tensors lie in the device's memory */
    bool only_queues;   /* the caller waits for the device itself */
    Replay replay;
    StepCost *costs; /* by step. While it is set, each step is waited for and timed */

    Symbols fixed; /* by parameters and by the caller */
    Symbols symbols;
    Bindings inputs, params;
    Map inputs_by_name; /* to a Binding */
    ARRAY(Result) outputs;
    bool has_outputs; /* the last run succeeded */
    ARRAY(State) states;
    Map outputs_by_name, next_states_by_name; /* to a Result */

    Memory *memories; /* by buffer */
    Memory workspace, fault;
    ARRAY(char *) pinned;  /* allocations that last as long as the session */
    bool has_no_workspace; /* so that a memory checker sees the end of each buffer */
    Memory *results;       /* room for run.c to sort the outputs' memories in */
    uint64_t moves;        /* how often a buffer has changed its address */
    uint64_t *arguments;
    uint64_t *loop_visits; /* by the step that enters the loop */
};

typedef dtypec_session Session;

/* Runs work(session, context, error) under a guard, with the device entered. */
typedef Status SessionWork(Session *session, void *context, Error *error);
Status session_call(Session *session, SessionWork *work, void *context, Error *error);

/* A session on CUDA for exactly this target, which takes its features on trust. */
Status session_create_for_probe(const dtypec_model *model, const dtypec_options *options,
                                Target target, Session **session, Error *error);

/* ---- trust.c ------------------------------------------------------------------------------ */

/* Loads the plan, unless a path that it takes is missing or fails its probe. The back end's target
 * has then lost that feature, and the session needs a new plan. */
Status probes_load_plan(Session *session, bool *is_loaded, Error *error);

/* Whether a STEP_FUSED may be launched. The first call may run probes. */
Status probes_allow_decoding(Session *session, bool *is_trusted, Error *error);

/* ---- buffers.c ---------------------------------------------------------------------------- */

/* Makes room for `bytes`. What was there may be lost. */
Status memory_reserve(Session *session, Memory *memory, size_t bytes, Error *error);
void memory_release(Session *session, Memory *memory);

/* A CUDA graph of the caller's is about to hold the present addresses. They stay valid until the
 * session is freed, even if later runs outgrow them. */
void memory_pin_all(Session *session);

char *buffer_address(const Session *session, const Buffer *buffer);

/* Makes room for the buffer at the present sizes, which come to `*bytes`. */
Status buffer_reserve(Session *session, const Buffer *buffer, size_t *bytes, Error *error);

/* How a buffer gets a tensor's elements. */
typedef enum {
    BORROW, /* from the device's memory: it uses them where they are, if they are aligned */
    COPY_ON_DEVICE,
    COPY_FROM_HOST,
} Filling;

/* The best way for a tensor of the caller's, or one in host memory. */
Filling filling_for(const Session *session, bool is_callers);

bool buffer_can_use(const Session *session, const Buffer *buffer,
                    const void *data); /* as it is aligned */
Status buffer_fill(Session *session, const Buffer *buffer, const Tensor *tensor, Filling filling,
                   Error *error);
Status buffer_clear(Session *session, const Buffer *buffer, Error *error);
Status buffer_copy(Session *session, const Buffer *to, const Buffer *from, Error *error);

/* ---- params.c ----------------------------------------------------------------------------- */

/* Finds the tensor of each, and holds it to its declared type. */
Status params_find(Session *session, const dtypec_options *options, Error *error);

/* Fills the buffers of parameters and constants, and runs the plan's setup. */
Status params_place(Session *session, Error *error);

/* Fails if a file that runs read their weights from has been written to. */
Status params_check_files(const Session *session, Error *error);

/* ---- runtime/shards.c
 * ----------------------------------------------------------------------------- */

/* Fills the buffers that hold a shard of a parameter. */
Status shards_load(Session *session, Error *error);

/* ---- workspace.c -------------------------------------------------------------------------- */

/* Lays the buffers that can share memory out in one allocation, unless they fit as they lie. One
 * that gets no place, for want of memory or of a valid size, finds its own when it is needed. */
void workspace_prepare(Session *session);

/* ---- steps.c ------------------------------------------------------------------------------ */

/* Queues the steps' work. It waits for the device only to take a branch on a value. */
Status steps_queue(Session *session, const Steps *steps, Error *error);

/* Fails if a check in a kernel has. Waits for the device, if the plan has any such check. */
Status steps_report_fault(Session *session, Error *error);

/* ---- outputs.c ---------------------------------------------------------------------------- */

/* Before and after a run's steps. */
void outputs_lend(Session *session);
Status outputs_deliver(Session *session, Error *error);

#endif
