/* Runs a checked graph on memory that you own: your tensors, your workspace and your stream.
 * A session (runtime.h) is simpler to use, and manages the memory for you.
 *
 *     dtypec_executable_create(model, &options, &executable, &error);       compiles, once
 *
 *     dtypec_call call = {DTYPEC_CALL, arguments, 2, outputs, 1, .stream = stream};
 *     dtypec_executable_infer_outputs(executable, &call, &error);           then allocate them
 *     dtypec_executable_prepare(executable, &call, &bytes, &error);         and a workspace
 *     dtypec_executable_run(executable, &call, &error);                     only queues work
 *
 *     dtypec_executable_check(executable, &call, &error);                   whenever you like
 *
 * Any number of threads may use one executable, on any streams. Runs that may overlap need separate
 * workspaces. Calls take turns on the host: on CUDA that is only the time to queue the work, and on
 * the CPU it is the whole run, which uses all the executable's threads.
 *
 * Errors and forks are as in runtime.h. But a child that was forked while another thread was in a
 * call cannot use the executable: its calls are DTYPEC_UNAVAILABLE.
 */
#ifndef DTYPEC_EXECUTABLE_H
#define DTYPEC_EXECUTABLE_H

#include <dtypec/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A strided tensor in the memory of the executable's device. Strides count elements, and may be
 * zero or negative. `data` is the address of element [0, 0, ...], at any alignment. It may be NULL
 * if the tensor is empty. */
typedef struct {
    dt_dtype dtype;
    int rank;
    int64_t shape[DTYPEC_MAX_RANK];
    int64_t strides[DTYPEC_MAX_RANK];
    void *data;
} dtypec_view;

/* ---- Compiling ---------------------------------------------------------------------------- */

typedef struct dtypec_executable dtypec_executable;

/* Start the initializer with DTYPEC_EXECUTABLE_OPTIONS. Zero means the default. */
typedef struct {
    size_t struct_size;
    dtypec_device device;  /* DTYPEC_DEVICE_CPU or DTYPEC_DEVICE_CUDA: there is no default */
    int gpu, threads;      /* as in dtypec_options */
    const char *cache_dir; /* likewise */

    /* Parameters that never change. The executable holds them, and does once the work that depends
     * on them alone. Those in `params` are dense, in the device's memory, already written, and left
     * unchanged while the executable lives. All the others come from `weights`, as in
     * dtypec_options. If that is NULL, they are arguments of each run instead. */
    const dtypec_tensor *params;
    size_t param_count;
    const char *weights;

    /* Typical arguments and outputs, by position, for whose layouts the kernels are compiled. Only
     * shapes and strides are read. One that is left out or has no dtype is taken to be dense and
     * row-major.
     *
     * An argument's layout is the order of its axes in memory, which of them are padded (as in a
     * slice, by any amount), and which are broadcast. That of an output or a state is only the
     * order. A run takes a tensor with any other strides too, and copies it through the workspace.
     * But an axis that is broadcast in the example must be so in every run. */
    const dtypec_view *example_arguments;
    size_t example_argument_count;
    const dtypec_view *example_outputs;
    size_t example_output_count;

    /* Lends the executable your threads on the CPU, so that it starts none. With OpenMP, give
     * GOMP_parallel and omp_get_thread_num. `parallel` is called with 0 for `threads` and `flags`.
     * It calls `work(context)` on any number of threads, and returns when they all have. Meanwhile
     * `thread_number` numbers those threads from 0, and the first `threads` of them get work.
     *
     * A forked child that uses its parent's executable calls neither, and works on one thread. */
    void (*parallel)(void (*work)(void *context), void *context, unsigned threads, unsigned flags);
    int (*thread_number)(void);

    /* On CUDA, makes the checks behave as PyTorch's do, for a caller that can never wait to call
     * dtypec_executable_check. A bad index or a failed dt_assert is a device-side assertion: the
     * driver prints it, and every later CUDA call of the process fails. An integer division by zero
     * is no error, and gives the dividend. The executable then has no `has_checks`. */
    int64_t device_asserts;
} dtypec_executable_options;

#define DTYPEC_EXECUTABLE_OPTIONS .struct_size = sizeof(dtypec_executable_options)

/* The model must outlive the executable. A model that needs the host in the middle of a run is
 * DTYPEC_UNSUPPORTED: one that branches or loops on a tensor's value, or is for several ranks. Use
 * a session for those. Branches and loops on sizes are fine. */
DTYPEC_API dtypec_status dtypec_executable_create(const dtypec_model *model,
                                                  const dtypec_executable_options *options,
                                                  dtypec_executable **executable,
                                                  dtypec_error *error);

/* Creates an executable for each model, with the options at the same position. This is much quicker
 * than one by one: the compiler is started only a few times, on several cores, and a kernel that
 * any call of this function has needed before is not compiled or loaded again. The kernels stay
 * loaded until the process ends. Calls on several threads take turns.
 *
 * On CUDA it compiles a kernel's variants for all sizes at once. What a run must still compile, it
 * can compile while its stream is being captured.
 *
 * One that fails is NULL, and does not affect the others, which you must free. `errors` may be
 * NULL, and otherwise gets `count` results. Returns the status of the first that failed. */
DTYPEC_API dtypec_status
dtypec_executable_create_all(size_t count, const dtypec_model *const *models,
                             const dtypec_executable_options *const *options,
                             dtypec_executable **executables, dtypec_error *errors);

/* First wait for its runs to finish. CUDA graphs that captured it must not be launched afterwards.
 * NULL is ignored. */
DTYPEC_API void dtypec_executable_free(dtypec_executable *executable);

/* Fields are only ever added at the end. */
typedef struct {
    /* What a run takes, in order: the inputs, the parameters that the executable does not hold, and
     * the states. A size known only at run time is -1, and `data` is NULL. */
    const dtypec_tensor *arguments;
    size_t argument_count;
    size_t input_count, param_count, state_count; /* which add up to it */

    const dtypec_tensor *outputs;
    size_t output_count;

    int has_checks; /* of an index, a divisor or an assertion: see dtypec_executable_check */

    /* As in dtypec_session_info. Preparing may add to the notes. */
    const char *device_name;
    int kernels, kernels_compiled;
    const char *notes;
} dtypec_executable_info;

/* Lives as long as the executable. */
DTYPEC_API const dtypec_executable_info *
dtypec_executable_describe(const dtypec_executable *executable);

/* ---- Running ------------------------------------------------------------------------------ */

typedef struct {
    const char *name;
    int64_t value;
} dtypec_named_size;

enum { DTYPEC_FAULT_BYTES = 64 };

/* One run. Start the initializer with DTYPEC_CALL. No function keeps a pointer to it. */
typedef struct {
    size_t struct_size;

    /* Run-time sizes are read off their shapes. Nothing is converted: a wrong dtype or shape is
     * DTYPEC_BAD_INPUT. A state is updated in place; fill it with zeros before its first run. */
    const dtypec_view *arguments;
    size_t argument_count;

    /* An output or a state may have any strides that give each element an address of its own. It
     * may overlap other tensors of the call: it then goes through the workspace, and is written
     * after all the arguments have been read. */
    dtypec_view *outputs;
    size_t output_count;

    /* On the device, at any alignment, and apart from the tensors. It holds nothing between runs,
     * so it may be reused for anything that the stream does later. */
    void *workspace;
    size_t workspace_bytes;

    /* A CUstream or cudaStream_t of the GPU's primary context. NULL is the default stream, and the
     * only choice on the CPU. */
    void *stream;

    uint64_t seed; /* of random ops, which give the same numbers for the same seed */

    /* Each dt_dim that no argument's shape shows. */
    const dtypec_named_size *sizes;
    size_t size_count;

    /* Where a failed check is recorded: DTYPEC_FAULT_BYTES of the device's memory, aligned to 8
     * and zero at first. NULL is the executable's own record, which all such runs share. Give runs
     * their own if they overlap, or if you must know which of them failed. Its first 8 bytes
     * stay zero unless a check fails. */
    void *fault;
} dtypec_call;

#define DTYPEC_CALL .struct_size = sizeof(dtypec_call)

/* Fills in the dtype, shape and strides of each of `call->outputs`, and leaves its `data` alone.
 * The strides are dense, and those that the kernels write without a copy. An output in a branch
 * that these sizes do not take gets DT_NO_DTYPE, and a run ignores it. No data is read. */
DTYPEC_API dtypec_status dtypec_executable_infer_outputs(dtypec_executable *executable,
                                                         const dtypec_call *call,
                                                         dtypec_error *error);

/* Does whatever a run with these shapes and strides needs first, such as compiling a kernel for
 * unusual sizes, and gives the bytes of workspace that it needs, which may be 0.
 *
 * No data is read. Addresses count only because a tensor that is misaligned or overlaps another
 * needs more workspace; NULL stands for one that does neither. Tensors aligned to 16 bytes are
 * always well aligned. */
DTYPEC_API dtypec_status dtypec_executable_prepare(dtypec_executable *executable,
                                                   const dtypec_call *call, size_t *workspace_bytes,
                                                   dtypec_error *error);

/* On CUDA, queues the run on the stream and returns. On the CPU, does it. A call that is refused
 * queues and writes nothing.
 *
 * At shapes that have been prepared, it allocates nothing and never waits for the device. At any
 * others it prepares first. The executable remembers up to 4,096 sets of shapes (fewer for a
 * large model), and then starts again.
 *
 * A prepared run may be captured into your CUDA graph, unless the model draws random numbers, which
 * every launch of the graph would repeat. */
DTYPEC_API dtypec_status dtypec_executable_run(dtypec_executable *executable,
                                               const dtypec_call *call, dtypec_error *error);

/* Runs `call` with other addresses than its own, so that one call can be filled in once and then
 * serve any number of runs and threads. `addresses` has the `data` of each argument and of each
 * output, and then the `workspace`, the `stream` and the `fault`. */
DTYPEC_API dtypec_status dtypec_executable_run_at(dtypec_executable *executable,
                                                  const dtypec_call *call, void *const *addresses,
                                                  dtypec_error *error);

/* Waits for `call->stream`, and reports the first check that has failed since `call->fault` was
 * last looked at: an index out of range, an integer division by zero or a dt_assert. That is
 * DTYPEC_BAD_INPUT, with the op's source line. The record is then cleared. No other field of the
 * call is read, and NULL means the defaults of both. Without `has_checks`, it returns at once.
 *
 * A failed check never causes a stray access. But the outputs of that run mean nothing. States
 * may keep the updates that came before it in the run, and after it no run that shares its record
 * writes a state until it has been reported. An output of such a run that reads a state's new
 * value may see the old one instead. */
DTYPEC_API dtypec_status dtypec_executable_check(dtypec_executable *executable,
                                                 const dtypec_call *call, dtypec_error *error);

#ifdef __cplusplus
}
#endif

#endif
