/* The dispatcher runs an executable on its caller's tensors, as dtypec/executable.h describes. A
 * "call" in this folder is a dtypec_call.
 *
 *     create.c    lists the arguments and outputs, and chooses their layouts
 *     prepare.c   checks a call, and works out where each buffer lies in it
 *     run.c       has the public functions that take a call
 *     view.c      does the arithmetic on strides
 */
#ifndef RUNTIME_DISPATCH_DISPATCHER_H
#define RUNTIME_DISPATCH_DISPATCHER_H

#include <pthread.h>

#include "runtime/dispatch/view.h"
#include "runtime/executable.h"
#include "runtime/packing.h"

/* One position of a call: an argument or an output. */
typedef struct {
    const Node *node;
    TensorLayout layout;  /* that the kernels read or write */
    const Result *result; /* of an output or a state; else NULL */

    /* The plan's buffer that is placed in the caller's tensor, or in its staged copy. It is NULL
     * for an argument that nothing reads, and for an output that is copied from another buffer. */
    const Buffer *buffer;

    /* For the present call. */
    const TensorView *view; /* NULL for an output that these sizes do not reach */
    Extent extent;
    int64_t stride_symbols[MAX_RANK]; /* the values of `layout.symbols` */
    bool is_staged;                   /* the kernels use a copy in the workspace, at `offset` */
    size_t offset, staged_bytes;
} Slot;

/* What is cached for one set of argument shapes: see prepare.c. */
typedef struct {
    Bytes key;
    Symbols symbols;
    Result *outputs;
    bool *is_written_in_place; /* by output: its buffer can be the caller's tensor */
    ARRAY(Placement) placements;
    size_t scratch_offsets[SCRATCH_KINDS], scratch_bytes[SCRATCH_KINDS];
    size_t bytes; /* of the workspace, before anything is staged */
} Specialization;

typedef struct Dispatcher {
    pthread_mutex_t lock;          /* held by each call, except while it waits for its stream */
    _Atomic int active_calls;      /* that hold the lock or wait for it */
    _Atomic pid_t calling_process; /* of the latest call */
    dtypec_executable_info info;
    ARRAY(Slot) slots; /* the arguments, and then the outputs */
    Slot **by_address; /* the same, sorted to find overlaps */
    TensorView *views; /* by slot: a call's, at the addresses of dtypec_executable_run_at */
    Scratch scratch;

    Map specializations; /* by their keys, in an arena of their own */
    const Specialization *last;
    /* The slots are still as a run of `views` left them, with nothing staged. */
    bool can_repeat;
    size_t size_count, workspace_bytes; /* of that run */

    int64_t *key; /* where the present call's key is built */
} Dispatcher;

/* The call's tensor for a slot. */
static inline const TensorView *call_view(const dtypec_call *call, int slot) {
    size_t position = (size_t)slot, arguments = call->argument_count;
    return position < arguments ? &call->arguments[position] : &call->outputs[position - arguments];
}

static inline bool is_any_staged(const Dispatcher *dispatcher) {
    for (int i = 0; i < dispatcher->slots.count; i++)
        if (dispatcher->slots.items[i].is_staged)
            return true;
    return false;
}

/* ---- create.c ----------------------------------------------------------------------------- */

/* Before planning: lists the slots, and gives their layouts. Adds sizes to the graph's pool. */
Status dispatcher_declare(Executable *executable, const Graph *graph,
                          const dtypec_executable_options *options, Layouts *layouts, Error *error);

/* After planning: finds the slots' buffers, and removes the parameters that are arguments from
 * `executable->params`. */
Status dispatcher_connect(Executable *executable, Error *error);

/* Fails in a forked child that must not use or free the executable: one on CUDA, or one that was in
 * a call on another thread when the process forked. That thread does not exist in the child, so the
 * lock is never released, and what it guards may be half updated. */
Status dispatcher_check_fork(const Executable *executable, pid_t process, Error *error);

/* For messages: `the input "x"`. */
const char *slot_label(Executable *executable, const Slot *slot);

/* ---- prepare.c ---------------------------------------------------------------------------- */

/* Whether the call has as many arguments and outputs as the executable. */
Status check_counts(const Dispatcher *dispatcher, const dtypec_call *call, Error *error);

/* Fills in the arguments' slots, and finds or makes the specialization for their sizes. */
Status prepare_arguments(Executable *executable, const dtypec_call *call,
                         const Specialization **found, Error *error);

/* Then fills in the outputs' slots, and gives the bytes of the whole workspace. */
Status prepare_outputs(Executable *executable, const dtypec_call *call,
                       const Specialization *specialization, size_t *bytes, Error *error);

/* In place of those two, for a call that differs from the last run's only in these addresses. It is
 * false if the call differs in more, or if a tensor must be staged. */
bool prepare_repeat(Executable *executable, const dtypec_call *call, void *const *addresses);

#endif
