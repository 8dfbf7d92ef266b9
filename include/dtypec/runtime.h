/* Runs a checked graph (a .dtg file from `dtypec build`) inside your program.
 *
 *     dtypec_model_load("model.dtg", &model, &error);
 *     dtypec_session_create(model, &(dtypec_options){DTYPEC_OPTIONS, .weights = path},
 *                           &session, &error);
 *     dtypec_session_run(session, inputs, input_count, &error);
 *     dtypec_session_output(session, "logits", &logits, &error);
 *
 * Creating a session compiles its kernels, or finds them in the disk cache. On CUDA, a kernel
 * that only some sizes need is compiled in the first run with such sizes.
 *
 * A function that can fail returns a status and describes the failure in `error`, which may be
 * NULL. A model is immutable, so sessions on many threads may share it. Only one thread at a time
 * may use a session. The library installs no signal handlers. A forked child may run or free its
 * parent's session on the CPU, but cannot run one that uses CUDA or several ranks.
 */
#ifndef DTYPEC_RUNTIME_H
#define DTYPEC_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#include <dtypec/dtype.h>
#include <dtypec/error.h>

#define DTYPEC_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

enum { DTYPEC_MAX_RANK = 8 };

/* Dense, row-major and little-endian. `data` may have any alignment, and is in host memory unless
 * the session has `tensors_on_device`. */
typedef struct {
    const char *name;
    dt_dtype dtype;
    int rank;
    int64_t shape[DTYPEC_MAX_RANK];
    const void *data;
} dtypec_tensor;

DTYPEC_API const char *dtypec_version(void);
DTYPEC_API const char *dtypec_dtype_name(dt_dtype dtype); /* "bf16"; "?" if unknown */
DTYPEC_API size_t dtypec_dtype_size(dt_dtype dtype);      /* in bytes; 0 if unknown */

/* ---- Models ------------------------------------------------------------------------------- */

typedef struct dtypec_model dtypec_model;

/* Both verify the whole graph. Neither keeps a pointer to the path or the bytes. */
DTYPEC_API dtypec_status dtypec_model_load(const char *path, dtypec_model **model,
                                           dtypec_error *error);
DTYPEC_API dtypec_status dtypec_model_parse(const void *bytes, size_t length, dtypec_model **model,
                                            dtypec_error *error);

/* Free its sessions first. NULL is ignored. */
DTYPEC_API void dtypec_model_free(dtypec_model *model);

typedef enum { DTYPEC_INPUTS, DTYPEC_PARAMS, DTYPEC_OUTPUTS } dtypec_role;

/* The tensors that a model declares, in order. A size known only at run time is -1, and `data`
 * is NULL. They live as long as the model. */
DTYPEC_API const dtypec_tensor *dtypec_model_tensors(const dtypec_model *model, dtypec_role role,
                                                     size_t *count);

/* The number of ranks that the model was built for. Ranks may declare different tensors.
 * dtypec_model_tensors gives those of rank 0. */
DTYPEC_API int dtypec_model_world_size(const dtypec_model *model);
DTYPEC_API const dtypec_tensor *dtypec_model_rank_tensors(const dtypec_model *model, int rank,
                                                          dtypec_role role, size_t *count);

/* ---- Sessions ----------------------------------------------------------------------------- */

typedef struct dtypec_session dtypec_session;

typedef enum { DTYPEC_DEVICE_AUTO, DTYPEC_DEVICE_CPU, DTYPEC_DEVICE_CUDA } dtypec_device;

/* Zero means the default. Start the initializer with DTYPEC_OPTIONS, which records the size of
 * the struct so that later versions can add fields. */
typedef struct {
    size_t struct_size;
    dtypec_device device; /* automatic: CUDA if a GPU is usable, else the CPU */
    int gpu;              /* the CUDA device's ordinal */
    int threads;          /* on the CPU; one for each core that the process may use */
    uint64_t seed;        /* of the random ops */

    /* Parameters come from `params`, and then from `weights`: a safetensors file, a shard index
     * or a model folder. The data of `params` must stay unchanged while the session lives.
     * On the CPU, so must the files of `weights`, or later runs return DTYPEC_IO_ERROR. */
    const char *weights;
    const dtypec_tensor *params;
    size_t param_count;

    /* $DTYPEC_CACHE_DIR, else $XDG_CACHE_HOME/dtypec, else ~/.cache/dtypec. "" means no cache. */
    const char *cache_dir;

    /* The next two need DTYPEC_DEVICE_CUDA, and belong to the GPU's primary context, as what the
     * CUDA runtime and PyTorch make does. */

    /* A CUstream or cudaStream_t for all the session's work. By default the session creates one.
     * For the default stream, give CU_STREAM_LEGACY. A run can be captured into the caller's CUDA
     * graph if it would only queue its work and the session has run at those sizes before. Any
     * other run during a capture is refused, and leaves the capture valid. */
    void *stream;

    /* If not 0, the data of `params`, inputs and outputs is in device memory. With a `stream` too,
     * a run only queues its work, unless it must check an index or a dt_assert, or branch on a
     * value. Its inputs must then stay unchanged until the stream has done that work. Without a
     * `stream`, the caller must wait until the inputs have been written before it starts a run. */
    int tensors_on_device;

    /* For a run on several ranks, on either device: the address of an Open MPI MPI_Comm, which
     * the session duplicates. All its ranks must create, run and free their sessions in the same
     * order, and a failure on one rank is returned by all. After DTYPEC_BACKEND_ERROR a rank may be
     * unreachable, so end the job with MPI_Abort. */
    const void *communicator;
    int timeout_seconds; /* the longest that a rank waits for another; 300 by default */
} dtypec_options;

/* For `gpu`: the ranks on one host take its GPUs in order. */
enum { DTYPEC_GPU_BY_RANK = -1 };

#define DTYPEC_OPTIONS .struct_size = sizeof(dtypec_options)

/* `options` may be NULL. */
DTYPEC_API dtypec_status dtypec_session_create(const dtypec_model *model,
                                               const dtypec_options *options,
                                               dtypec_session **session, dtypec_error *error);

/* NULL is ignored. */
DTYPEC_API void dtypec_session_free(dtypec_session *session);

/* Fixes a dt_dim for all later runs. Needed only for a size that is in no input's shape. */
DTYPEC_API dtypec_status dtypec_session_set_size(dtypec_session *session, const char *name,
                                                 int64_t value, dtypec_error *error);

/* Runs the graph to its end. Inputs are matched by name, and those that the model does not
 * declare are ignored; run-time sizes are read off their shapes. Nothing is converted: a wrong
 * dtype or shape is DTYPEC_BAD_INPUT. So is a failed dt_assert, whose file, line and message are in
 * `error`. A failed run leaves no outputs. If it failed part-way, as on an assertion or an index
 * out of range, states may keep the updates that came before. */
DTYPEC_API dtypec_status dtypec_session_run(dtypec_session *session, const dtypec_tensor *inputs,
                                            size_t count, dtypec_error *error);

/* Makes later runs write an output to the caller's memory, which must not overlap an input or
 * another output. A run whose output needs more than `bytes` fails. NULL `data` unbinds it. */
DTYPEC_API dtypec_status dtypec_session_bind_output(dtypec_session *session, const char *name,
                                                    void *data, size_t bytes, dtypec_error *error);

/* An output of the last run. Unless it is bound, its data belongs to the session, and lasts until
 * the next run, to which it may be given as an input.
 * An output inside a branch that was not taken is DTYPEC_BAD_INPUT. */
DTYPEC_API dtypec_status dtypec_session_output(dtypec_session *session, const char *name,
                                               dtypec_tensor *output, dtypec_error *error);

/* Fields are only ever added at the end. */
typedef struct {
    dtypec_device device;    /* never DTYPEC_DEVICE_AUTO */
    const char *device_name; /* human-readable */
    int kernels;             /* distinct generated kernels */
    int kernels_compiled;    /* of those, how many the cache did not have */
    int64_t launches;        /* kernels and library calls in the last run */

    /* Human-readable, and never NULL. `why_cpu` is "" unless DTYPEC_DEVICE_AUTO chose the CPU.
     * `notes` has a line for each fast path that is off, because its library is missing or it
     * failed its probe on this GPU. A run may add lines. */
    const char *why_cpu;
    const char *notes;
} dtypec_session_info;

/* Lives as long as the session. */
DTYPEC_API const dtypec_session_info *dtypec_session_describe(const dtypec_session *session);

#ifdef __cplusplus
}
#endif

#endif
