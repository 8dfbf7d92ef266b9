/* A device, as a session sees it. Work may be queued; it is done in order. */
#ifndef RUNTIME_BACKEND_H
#define RUNTIME_BACKEND_H

#include "codegen/plan.h"
#include "runtime/cache.h"

typedef struct {
    const Version *version;
    uint64_t *arguments;          /* as the version lists them */
    int64_t rows, columns, steps; /* 1 step, unless it is a fold */
    size_t largest_result;        /* in bytes */
} Launch;

typedef struct {
    DType dtype;
    const char *address;
    int64_t batch_stride, leading; /* in elements */
    bool transposed;
} Factor;

/* A Product with its sizes known. None is 0, and each fits an int. */
typedef struct {
    int64_t batch, m, n, k;
    Factor a, b;  /* of one dtype, except that on the CPU a 16-bit b may meet an f32 a */
    char *result; /* in the dtype that they compute in */
} Multiplication;

typedef enum { TO_DEVICE, TO_HOST, WITHIN_DEVICE } Direction;

typedef struct Backend Backend;

struct Backend {
    Target target;
    const char *name;
    void *stream; /* CUDA's, once the plan is loaded */

    /* Everything else is called between these two. */
    Status (*enter)(Backend *backend, Error *error);
    void (*leave)(Backend *backend);

    /* Makes the plan's functions, and BLAS if it has products, ready to call. */
    Status (*load)(Backend *backend, const Plan *plan, Cache *cache, Error *error);

    Status (*allocate)(Backend *backend, size_t bytes, char **address, Error *error);
    void (*release)(Backend *backend, char *address);
    Status (*clear)(Backend *backend, char *address, size_t bytes, Error *error);

    /* It has finished with the host's memory when it returns. */
    Status (*copy)(Backend *backend, Direction direction, char *to, const char *from, size_t bytes,
                   Error *error);

    Status (*launch)(Backend *backend, const Launch *launch, Error *error);
    Status (*multiply)(Backend *backend, const Multiplication *product, Error *error);
    Status (*finish)(Backend *backend, Error *error); /* waits for all that is queued */

    /* NULL unless the device can do this. Work between the first two is not done but recorded, in
     * place of any earlier recording; it may not allocate, wait or touch the host's memory. */
    Status (*start_recording)(Backend *backend, Error *error);
    Status (*end_recording)(Backend *backend, Error *error);
    Status (*replay)(Backend *backend, Error *error);
};

/* Each lasts until the arena is freed. No usable device is DTYPEC_UNAVAILABLE. */
Status cpu_open(Arena *arena, int threads, Backend **backend, Error *error);
Status cuda_open(Arena *arena, int ordinal, void *stream, Backend **backend, Error *error);

#endif
