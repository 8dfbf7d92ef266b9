/* A model compiled for one device, with the state of the run that is being queued.
 *
 *     executable.c                  opens the device, plans, compiles, and loads parameters
 *     steps.c                       walks the plan's steps, for every kind of run
 *     arguments.c prepare.c run.c   dtypec/executable.h: runs in the caller's memory
 *     session/                      dtypec/runtime.h: runs in memory that the session owns
 *
 * The last two differ only in where each buffer lies. Both say so in `memories`, set `symbols`, and
 * call steps_queue_run. */
#ifndef RUNTIME_EXECUTABLE_H
#define RUNTIME_EXECUTABLE_H

#include <sys/types.h>

#include <dtypec/executable.h>

#include "runtime/backend.h"
#include "runtime/sizes.h"

/* Where a buffer lies. It only ever grows, so that a steady run allocates nothing. */
typedef struct {
    char *address; /* `room`, or a caller's tensor */
    char *room;
    size_t capacity;
    bool is_own; /* or else `room` is part of a workspace, or is pinned */

    /* The memory that is bound to a session's output. It is used instead if it is large enough. */
    char *lent;
    size_t lent_capacity;
} Memory;

/* An output, or the next value of a state. */
typedef struct {
    const Node *node;
    const Buffer *buffer; /* where this run has left it; NULL if it has not */
    Tensor tensor;
} Result;

typedef struct {
    Result next;
    Buffer *buffer; /* NULL if nothing reads it */
} State;

/* What one step has cost, over all the runs since it was zeroed. */
typedef struct {
    double seconds, bytes;
    int64_t calls;
} StepCost;

typedef struct dtypec_executable {
    Arena arena;
    Arena *temporary; /* for messages and the like; emptied as each public function returns */
    Arena *weights;   /* for the files of parameters */
    pid_t process;    /* that made it */
    Backend *backend;
    const Plan *plan;
    struct World *world; /* the other ranks, or NULL */
    dtypec_session_info info;
    Cache cache;
    int gpu;
    bool is_probe, has_probed_decoding;
    bool shares_memory; /* the caller's tensors lie in the device's memory */

    Bindings inputs, params; /* the second only of those that it holds */
    ARRAY(Result) outputs;
    ARRAY(State) states;
    Result **sinks;              /* by step: what each STEP_SINK fills in */
    Symbols fixed;               /* by parameters, and by dtypec_session_set_size */
    struct Arguments *arguments; /* NULL in a session */

    /* For the present run. */
    Symbols symbols;
    Memory *memories; /* by buffer */
    Memory fault;     /* a Fault, if the plan can fault */
    uint64_t moves;   /* how often a buffer has changed its address */
    uint64_t seed, runs;
    uint64_t *kernel_arguments;
    uint64_t *loop_visits; /* by the step that enters the loop */
    StepCost *costs;       /* by step. While it is set, each step is waited for and timed */
} Executable;

/* ---- executable.c ------------------------------------------------------------------------- */

typedef struct {
    const dtypec_model *model;
    dtypec_options options;
    const Target *target; /* for a probe, which takes its features on trust; or else NULL */
    const dtypec_executable_options *examples; /* NULL for a session */
} Compilation;

/* `executable` is all zeros, and needs executable_close even if this fails. It may bail.
 * With a communicator, it needs world_conclude afterwards, and world_disconnect in the end. */
Status executable_open(Executable *executable, Compilation *compilation, Error *error);
void executable_close(Executable *executable);

/* Fails in a forked child that must not touch the device, nor free anything. */
Status executable_check_process(const Executable *executable, Error *error);

/* Runs work(context, error) under a guard, with the device entered. */
Status executable_enter(Executable *executable, Status (*work)(void *context, Error *error),
                        void *context, Error *error);

/* ---- probes/fast_paths.c ------------------------------------------------------------------ */

/* Loads the plan, unless a path that it takes is missing or fails its probe. The back end's target
 * has then lost that feature, and the executable needs a new plan. */
Status probes_load_plan(Executable *executable, bool *is_loaded, Error *error);

/* Whether a STEP_FUSED may be launched. The first call may run probes. */
Status probes_allow_decoding(Executable *executable, bool *is_allowed, Error *error);

/* ---- buffers.c ---------------------------------------------------------------------------- */

/* Makes room for `bytes`. What was there may be lost. A dry run only notes the size. */
Status memory_reserve(Executable *executable, Memory *memory, size_t bytes, Error *error);
void memory_release(Executable *executable, Memory *memory);

char *buffer_address(const Executable *executable, const Buffer *buffer);

/* Makes room for the buffer at the present sizes, which come to `*bytes`. */
Status buffer_reserve(Executable *executable, const Buffer *buffer, size_t *bytes, Error *error);

/* How a buffer gets a tensor's elements. */
typedef enum {
    BORROW, /* from the device's memory: it uses them where they are, if they are aligned */
    COPY_ON_DEVICE,
    COPY_FROM_HOST,
} Filling;

/* The best way for a tensor of the caller's, or one in host memory. */
Filling filling_for(const Executable *executable, bool is_callers);

/* Whether `data` is aligned as the buffer's kernels need. */
bool buffer_can_use(const Executable *executable, const Buffer *buffer, const void *data);

Status buffer_fill(Executable *executable, const Buffer *buffer, const Tensor *tensor,
                   Filling filling, Error *error);
Status buffer_clear(Executable *executable, const Buffer *buffer, Error *error);
Status buffer_copy(Executable *executable, const Buffer *to, const Buffer *from, Error *error);

/* ---- params.c and shards.c ---------------------------------------------------------------- */

/* Finds the tensor of each, and holds it to its declared type. */
Status params_find(Executable *executable, const dtypec_options *options, Error *error);

/* Fills the buffers of parameters and constants, and runs the plan's setup. */
Status params_place(Executable *executable, Error *error);

/* Fails if a file that runs read their weights from has been written to. */
Status params_check_files(const Executable *executable, Error *error);

/* Fills the buffers that hold a shard of a parameter. */
Status shards_load(Executable *executable, Error *error);

/* ---- steps.c ------------------------------------------------------------------------------ */

/* Queues the steps' work. It waits for the device only to take a branch on a value. */
Status steps_queue(Executable *executable, const Steps *steps, Error *error);

/* Queues all the steps of a run, and notes where its outputs and next states lie. */
Status steps_queue_run(Executable *executable, Error *error);

/* ---- faults.c ----------------------------------------------------------------------------- */

/* Neither does anything unless the plan can fault. The second waits for the device, and fails if a
 * check in a kernel has. */
Status fault_clear(Executable *executable, Error *error);
Status fault_report(Executable *executable, Error *error);

Status fail_assertion(Executable *executable, const Node *assertion, Error *error);

#endif
