/* A model compiled for one device, with the state of the run that is being queued.
 *
 *     executable.c   opens the device, plans, compiles, and loads parameters
 *     steps.c        walks the plan's steps, for every kind of run
 *     dispatch/      implements dtypec/executable.h, which runs in the caller's memory
 *     session/       implements dtypec/runtime.h, which runs in memory that the session owns
 *
 * So a session contains an Executable too. The two kinds of run differ only in where each buffer
 * lies. Both put the addresses in `memories` and the run-time sizes in `symbols`, and then call
 * steps_queue_run. */
#ifndef RUNTIME_EXECUTABLE_H
#define RUNTIME_EXECUTABLE_H

#include <sys/types.h>

#include <dtypec/executable.h>

#include "runtime/backend.h"
#include "runtime/sizes.h"

/* Where a buffer lies. Its capacity only grows, so runs at the same sizes allocate nothing. */
typedef struct {
    char *address;  /* that kernels use: `reserved`, `bound`, or a caller's input */
    char *reserved; /* `capacity` bytes that are set aside for this buffer */
    size_t capacity;
    bool is_allocated; /* and is freed with it. If not, it is part of a workspace, or is pinned */

    /* From dtypec_session_bind_output. It is used instead of `reserved` if it is large enough. */
    char *bound;
    size_t bound_capacity;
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

    Bindings inputs, params; /* `params` omits those that each call gives */
    ARRAY(Result) outputs;
    ARRAY(State) states;
    Result **sinks;                /* by step: what each STEP_SINK fills in */
    Symbols fixed;                 /* by parameters, and by dtypec_session_set_size */
    struct Dispatcher *dispatcher; /* NULL in a session */

    /* For the present run. */
    Symbols symbols;
    Memory *memories;         /* by buffer */
    Memory fault;             /* a Fault, if the plan can fault */
    uint64_t address_changes; /* counted, since any one invalidates a session's CUDA graph */
    uint64_t seed, runs;
    uint64_t *kernel_arguments;
    uint64_t *loop_visits; /* by the step that enters the loop */
    StepCost *costs;       /* by step. While it is set, each step is waited for and timed */
} Executable;

/* ---- executable.c ------------------------------------------------------------------------- */

typedef struct {
    const dtypec_model *model;
    dtypec_options options;
    const Target *target; /* set for a probe, whose features are not probed in turn */
    const dtypec_executable_options *dispatch_options; /* NULL for a session */
    KernelStore *store;                                /* as in a Backend */
} Compilation;

/* `executable` is all zeros, and needs executable_close even if this fails. It may bail.
 * With a communicator, it needs world_conclude afterwards, and world_disconnect in the end. */
Status executable_open(Executable *executable, Compilation *compilation, Error *error);
void executable_close(Executable *executable);

/* The two halves of executable_open. The first asks the compilation's store, if it has one, for the
 * plan's kernels, so that those of many executables can be compiled in between. */
Status executable_plan(Executable *executable, Compilation *compilation, Error *error);
Status executable_load(Executable *executable, const Compilation *compilation, Error *error);

/* Fails in a forked child that must not touch the device, nor free anything. */
Status executable_check_process(const Executable *executable, Error *error);

/* Runs work(context, error) under a guard, with the device entered. */
Status executable_enter(Executable *executable, Status (*work)(void *context, Error *error),
                        void *context, Error *error);

/* ---- probes/fast_paths.c ------------------------------------------------------------------ */

/* Loads the plan, unless a path that it takes is missing or fails its probe. The back end's target
 * has then lost that feature, and the executable needs a new plan. */
Status probes_load_plan(Executable *executable, bool *is_loaded, Error *error);

/* Whether a STEP_DECODING may be launched. The first call may run probes. */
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

/* The cheapest way to fill a buffer from the caller's tensor, or else from one in host memory, such
 * as a constant or a weight in a file. */
Filling filling_for(const Executable *executable, bool is_callers);

/* Whether `data` is aligned as the buffer's kernels need. */
bool buffer_can_use(const Executable *executable, const Buffer *buffer, const void *data);

Status buffer_fill(Executable *executable, const Buffer *buffer, const Tensor *tensor,
                   Filling filling, Error *error);
Status buffer_clear(Executable *executable, const Buffer *buffer, Error *error);
Status buffer_copy(Executable *executable, const Buffer *to, const Buffer *from, Error *error);

/* ---- params.c and shards.c ---------------------------------------------------------------- */

/* Finds each held parameter in the options or the weights, and checks its dtype and shape. */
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

/* Both do nothing unless the plan can fault. fault_report waits for the device, and returns the
 * error of the first check that has failed in a kernel. */
Status fault_clear(Executable *executable, Error *error);
Status fault_report(Executable *executable, Error *error);

Status fail_assertion(Executable *executable, const Node *assertion, Error *error);

#endif
