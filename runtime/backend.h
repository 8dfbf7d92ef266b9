/* A device, as a session sees it. Work may be queued; it is done in order. */
#ifndef RUNTIME_BACKEND_H
#define RUNTIME_BACKEND_H

#include "codegen/plan/plan.h"
#include "runtime/cache.h"

typedef struct {
    const KernelVariant *variant;
    uint64_t *arguments;          /* as the variant lists them */
    int64_t rows, columns, steps; /* 1 step, unless it is an outer reduction */
    size_t largest_result;        /* in bytes */

    /* On CUDA. */
    Geometry grid;
    size_t shared_bytes; /* dynamic ones */
    bool is_dependent;   /* it waits for the kernel before it itself, and so may start early */
} Launch;

/* A Strided with its sizes known. */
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
    const char *fault; /* if set, a Fault: once it has a site, the call must write nothing */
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
    "something: run the session once with such inputs before the capture"

typedef struct Backend Backend;

struct Backend {
    Target target;
    const char *name;
    void *stream;                /* CUDA's, once the plan is loaded */
    Capture capture;             /* as `enter` found it */
    ARRAY(Bytes) mapped_weights; /* used where they lie in a file, whose pages may be let go */

    /* Everything else is called between these two. */
    Status (*enter)(Backend *backend, Error *error);
    void (*leave)(Backend *backend);

    /* Makes the plan's functions, and the libraries that its calls need, ready to call. */
    Status (*load)(Backend *backend, const Plan *plan, Cache *cache, Error *error);

    Status (*allocate)(Backend *backend, size_t bytes, char **address, Error *error);
    void (*release)(Backend *backend, char *address);
    Status (*clear)(Backend *backend, char *address, size_t bytes, Error *error);

    /* It has finished with the host's memory when it returns. */
    Status (*copy)(Backend *backend, Direction direction, char *to, const char *from, size_t bytes,
                   Error *error);

    Status (*launch)(Backend *backend, const Launch *launch, Error *error);

    /* It may allocate or compile only the first time that it meets the call at these sizes. */
    Status (*call)(Backend *backend, const BoundCall *bound, Error *error);

    Status (*finish)(Backend *backend, Error *error); /* waits for all that is queued */

    /* NULL unless the device can do this. Work between the first two is not done but recorded, on a
     * stream of our own; what would allocate, wait or touch the host's memory fails. A recording
     * that is kept takes the place of any earlier one. */
    Status (*begin_graph_capture)(Backend *backend, Error *error);
    Status (*end_graph_capture)(Backend *backend, bool keep, Error *error);
    Status (*launch_graph)(Backend *backend, Error *error);
};

/* Each lasts until the arena is freed. No usable device is DTYPEC_UNAVAILABLE. */
Status cpu_open(Arena *arena, int threads, Backend **backend, Error *error);
Status cuda_open(Arena *arena, int ordinal, void *stream, Backend **backend, Error *error);

#endif
