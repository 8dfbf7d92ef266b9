/* A device, as an executable sees it. Work may be queued; it is done in order. */
#ifndef RUNTIME_BACKEND_H
#define RUNTIME_BACKEND_H

#include "codegen/plan/plan.h"
#include "runtime/cpu/pool.h"
#include "runtime/kernel_store.h"

typedef struct {
    const KernelVariant *variant;
    uint64_t *arguments;          /* as the variant lists them */
    int64_t rows, columns, steps; /* 1 step, unless it is an outer reduction */
    size_t largest_result;        /* in bytes */

    /* On CUDA. */
    Geometry grid;
    size_t shared_bytes; /* of dynamic shared memory */
    bool is_dependent;   /* a programmatic dependent launch: it may start early, and waits itself */
} Launch;

/* An operand of a call (a Strided), at the sizes and addresses of one run. */
typedef struct {
    DType dtype; /* DT_NO_DTYPE for an operand that is absent */
    char *address;
    int rank;
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
    bool is_constant; /* its elements are the same in every run */
} Array;

/* A Call at the sizes of one run. */
typedef struct {
    const Call *call;
    Array operands[MAX_CALL_OPERANDS], result, second;
    const char *fault; /* a Fault, or NULL. If it records a failure, the call writes nothing */
    int64_t sizes[MAX_CALL_SIZES];
    const Launch *epilogue; /* on the CPU, or NULL: see cpu/epilogue.h */
} BoundCall;

typedef enum { TO_DEVICE, TO_HOST, WITHIN_DEVICE } Direction;

/* What the caller is doing with a stream that it gave us. */
typedef enum {
    NOT_CAPTURED,
    CAPTURED,         /* into a CUDA graph of the caller's: work is kept, and not done */
    CAPTURE_UNUSABLE, /* that capture has failed, or another stream's blocks this one */
} Capture;

/* The error for what cannot be done in a capture, but is done by any ordinary run. */
#define NOT_WARMED_UP                                                                              \
    "the stream is being captured into a CUDA graph, and this run would have to allocate or load " \
    "something: run the session once with such inputs, or prepare the executable for them, "       \
    "before the capture"

#define STREAM_UNUSABLE                                                                        \
    "the stream cannot be used until a CUDA graph capture has been ended: either its own has " \
    "been invalidated, or it is the default stream"

/* ---- Copies between strided tensors ------------------------------------------------------- */

/* In units of `unit_bytes`, which is 1, 2, 4, 8 or 16, and to which both addresses are aligned. No
 * size is 0. It must match the struct in kernels/strided_copy.cu. */
typedef struct {
    char *to;
    const char *from;
    const char *fault; /* as in a BoundCall */
    int64_t unit_bytes, rank;
    struct CopiedAxis {
        int64_t size, to_stride, from_stride;
    } axes[MAX_RANK + 1]; /* the last has the smallest `to_stride` */
} StridedCopy;

/* ---- Scratch memory of the caller's ------------------------------------------------------- */

/* Kernels and libraries need memory beyond their operands. In a session the back end allocates it.
 * For an executable it is part of the caller's workspace, whose size must be known beforehand. So
 * the steps are first walked in a dry run. The back end then does everything but the work itself:
 * it compiles what is missing, asks libraries for algorithms, and notes how much scratch they want.
 * It must not touch a tensor, since most lie at DRY_RUN_ADDRESS. */
typedef enum {
    SCRATCH_STEP,     /* for one launch or call */
    SCRATCH_WEIGHT,   /* on the CPU: a weight that is packed for one call */
    SCRATCH_COUNTERS, /* on CUDA: see cuda_counters */
    SCRATCH_KINDS
} ScratchKind;

typedef struct {
    bool is_dry_run, has_cleared_counters;
    size_t bytes[SCRATCH_KINDS];
    char *addresses[SCRATCH_KINDS];
} Scratch;

/* Fully aligned, and never mapped. */
#define DRY_RUN_ADDRESS ((char *)4096)

Status scratch_take(Scratch *scratch, ScratchKind kind, size_t bytes, char **address, Error *error);

/* ---- Back ends ---------------------------------------------------------------------------- */

#define DEFAULT_STREAM ((void *)1) /* CU_STREAM_LEGACY */

typedef struct Backend Backend;

struct Backend {
    Target target;
    const char *name;
    void *stream;                /* CUDA's, for the next `enter`; set once the plan is loaded */
    Scratch *scratch;            /* the caller's; or NULL, and the back end has its own */
    Capture capture;             /* as `enter` found it */
    ARRAY(Bytes) mapped_weights; /* those in mapped files, whose pages may be dropped once packed */

    /* The process's, while an executable is created with others. If it is NULL, the back end has
     * its kernels to itself. */
    KernelStore *store;

    /* Waits for a stream. Unlike the rest, any thread may call it at any time. */
    Status (*wait)(const Backend *backend, void *stream, Error *error);

    /* Everything else is called between these two. */
    Status (*enter)(Backend *backend, Error *error);
    void (*leave)(Backend *backend);

    Status (*find_toolchain)(Backend *backend, const Toolchain **toolchain, Error *error);

    /* Makes the plan's functions, and the libraries that its calls need, ready to call. */
    Status (*load)(Backend *backend, const Plan *plan, Cache *cache, Error *error);

    Status (*allocate)(Backend *backend, size_t bytes, char **address, Error *error);
    void (*release)(Backend *backend, char *address);
    Status (*clear)(Backend *backend, char *address, size_t bytes, Error *error);

    /* It has finished with the host's memory when it returns. */
    Status (*copy)(Backend *backend, Direction direction, char *to, const char *from, size_t bytes,
                   Error *error);

    Status (*copy_strided)(Backend *backend, const StridedCopy *copy, Error *error);

    Status (*launch)(Backend *backend, const Launch *launch, Error *error);

    /* `arguments` is the table of codegen/emit/multi_tensor.h. It has `rows` members, none of them
     * empty, with `columns` elements in all. */
    Status (*launch_multi_tensor)(Backend *backend, const Launch *launch, Error *error);

    /* It may allocate or compile only the first time that it meets the call at these sizes. */
    Status (*call)(Backend *backend, const BoundCall *bound, Error *error);

    Status (*finish)(Backend *backend, Error *error); /* waits for all that is queued */

    /* NULL except on CUDA. Work between the first two is not done but captured into a CUDA graph,
     * on a stream of our own; what would allocate, wait or touch the host's memory fails. A graph
     * that is kept takes the place of any earlier one. */
    Status (*begin_graph_capture)(Backend *backend, Error *error);
    Status (*end_graph_capture)(Backend *backend, bool keep, Error *error);
    Status (*launch_graph)(Backend *backend, Error *error);
};

static inline bool is_dry_run(const Backend *backend) {
    return backend->scratch && backend->scratch->is_dry_run;
}

/* Each lasts until the arena is freed. No usable device is DTYPEC_UNAVAILABLE. */
Status cpu_open(Arena *arena, int threads, Backend **backend, Error *error);
Status cpu_open_on_host(Arena *arena, int threads, HostThreads host, Backend **backend,
                        Error *error);
Status cuda_open(Arena *arena, int ordinal, void *stream, Backend **backend, Error *error);

#endif
