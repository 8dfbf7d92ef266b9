/* The CUDA back end, on the driver API. A session has one stream in the device's primary
 * context, which it shares with whatever else in the process uses CUDA. */
#include <cuda.h>
#include <string.h>

#include "base/library.h"
#include "runtime/backend.h"
#include "runtime/cuda_blas.h"
#include "runtime/cuda_compiler.h"

// clang-format off
#define DRIVER_FUNCTIONS(X) \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorString) \
    X(cuDeviceGet) X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDeviceGetAttribute) \
    X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel) \
    X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphInstantiate) X(cuGraphDestroy) \
    X(cuGraphLaunch) X(cuGraphExecDestroy) \
    X(cuMemAlloc) X(cuMemFree) X(cuMemsetD8Async) \
    X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync)
// clang-format on

typedef struct {
    DRIVER_FUNCTIONS(LIBRARY_MEMBER)
} Driver;

typedef struct {
    Backend backend;
    Arena *arena;
    Driver driver;
    CudaCompiler *compiler;
    CudaBlas *blas;

    CUdevice device;
    CUcontext context;
    CUstream stream, own_stream;
    CUgraphExec recording;
    char *blas_workspace;
    CUmodule module;
    CUfunction *functions;
    void **parameters; /* room for a pointer to each argument of any kernel */
} Cuda;

static Status check(const Cuda *cuda, const char *call, CUresult result, Error *error) {
    if (result == CUDA_SUCCESS)
        return DTYPEC_OK;
    const char *reason;
    if (cuda->driver.cuGetErrorString(result, &reason) != CUDA_SUCCESS)
        reason = "unknown error";
    Status status =
        result == CUDA_ERROR_OUT_OF_MEMORY ? DTYPEC_OUT_OF_MEMORY : DTYPEC_BACKEND_ERROR;
    return FAIL(error, status, "%s failed: %s (CUDA error %d)", call, reason, (int)result);
}

#define CALL(function, ...) check(cuda, #function, cuda->driver.function(__VA_ARGS__), error)

static Status enter(Backend *backend, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    return CALL(cuCtxPushCurrent, cuda->context);
}

static void leave(Backend *backend) {
    CUcontext ours;
    (void)((Cuda *)backend)->driver.cuCtxPopCurrent(&ours);
}

static Status finish(Backend *backend, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    return CALL(cuStreamSynchronize, cuda->stream);
}

/* ---- Memory ------------------------------------------------------------------------------- */

static Status allocate(Backend *backend, size_t bytes, char **address, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    CUdeviceptr pointer = 0;
    Status status = CALL(cuMemAlloc, &pointer, bytes);
    if (status == DTYPEC_OUT_OF_MEMORY)
        return FAIL(error, status, "the GPU is out of memory for %zu bytes", bytes);
    _Static_assert(sizeof pointer == sizeof *address, "device addresses are pointers");
    memcpy(address, &pointer, sizeof pointer);
    return status;
}

/* Queued work may still use it. If that work failed, the next call will say so. */
static void release(Backend *backend, char *address) {
    (void)finish(backend, NULL);
    (void)((Cuda *)backend)->driver.cuMemFree((CUdeviceptr)address);
}

static Status clear(Backend *backend, char *address, size_t bytes, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    return CALL(cuMemsetD8Async, (CUdeviceptr)address, 0, bytes, cuda->stream);
}

static Status copy(Backend *backend, Direction direction, char *to, const char *from, size_t bytes,
                   Error *error) {
    Cuda *cuda = (Cuda *)backend;
    if (direction == WITHIN_DEVICE)
        return CALL(cuMemcpyDtoDAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, cuda->stream);
    if (direction == TO_DEVICE)
        TRY(CALL(cuMemcpyHtoDAsync, (CUdeviceptr)to, from, bytes, cuda->stream));
    else
        TRY(CALL(cuMemcpyDtoHAsync, to, (CUdeviceptr)from, bytes, cuda->stream));
    return finish(backend, error);
}

/* ---- Kernels ------------------------------------------------------------------------------ */

static Status load_module(Cuda *cuda, const CudaProgram *program, Error *error) {
    CUmodule module = NULL;
    CUresult result = program->cubin.length
                          ? cuda->driver.cuModuleLoadData(&module, program->cubin.bytes)
                          : CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU)
        result = cuda->driver.cuModuleLoadData(&module, program->ptx);
    TRY(check(cuda, "cuModuleLoadData", result, error));
    cuda->module = module;
    return DTYPEC_OK;
}

static Status load(Backend *backend, const Plan *plan, Cache *cache, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    if (!cuda->stream) {
        CUstream stream;
        TRY(CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
        cuda->stream = cuda->own_stream = stream;
    }
    backend->stream = cuda->stream;
    if (plan->has_products) {
        TRY(allocate(backend, CUDA_BLAS_WORKSPACE, &cuda->blas_workspace, error));
        TRY(cuda_blas_open(cuda->arena, cuda->stream, cuda->blas_workspace, &cuda->blas, error));
    }
    if (!plan->functions.count)
        return DTYPEC_OK;

    Arena *scratch = arena_child(cuda->arena);
    CudaProgram program;
    TRY(cuda_compile(cuda->compiler, scratch, cache, plan->source.bytes, &program, error));
    TRY(load_module(cuda, &program, error));
    arena_free(scratch);

    cuda->parameters = NEW_ARRAY(cuda->arena, void *, plan->most_arguments);
    cuda->functions = NEW_ARRAY(cuda->arena, CUfunction, plan->functions.count);
    for (int i = 0; i < plan->functions.count; i++)
        TRY(CALL(cuModuleGetFunction, &cuda->functions[i], cuda->module,
                 plan->functions.items[i]->name));
    return DTYPEC_OK;
}

/* A parameter of 32 bits reads the low half of its argument. */
static Status launch_kernel(Backend *backend, const Launch *launch, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    const Version *version = launch->version;
    Geometry grid = schedule_geometry(&version->schedule, launch->rows, launch->columns);
    if (grid.blocks > INT32_MAX)
        return FAIL(error, DTYPEC_UNSUPPORTED, "a kernel needs more blocks than CUDA can launch");
    for (int i = 0; i < version->arguments.count; i++)
        cuda->parameters[i] = &launch->arguments[i];
    return CALL(cuLaunchKernel, cuda->functions[version->function->index], (unsigned)grid.blocks, 1,
                1, (unsigned)grid.block_x, (unsigned)grid.block_y, 1, 0, cuda->stream,
                cuda->parameters, NULL);
}

static Status multiply(Backend *backend, const Multiplication *product, Error *error) {
    return cuda_blas_multiply(((Cuda *)backend)->blas, product, error);
}

/* ---- Recordings, which are CUDA graphs ---------------------------------------------------- */

static void drop_recording(Cuda *cuda) {
    if (cuda->recording)
        (void)cuda->driver.cuGraphExecDestroy(cuda->recording);
    cuda->recording = NULL;
}

static Status start_recording(Backend *backend, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    drop_recording(cuda);
    return CALL(cuStreamBeginCapture, cuda->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

static Status end_recording(Backend *backend, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    CUgraph graph;
    CUgraphExec recording;
    TRY(CALL(cuStreamEndCapture, cuda->stream, &graph));
    Status status = CALL(cuGraphInstantiate, &recording, graph, 0);
    (void)cuda->driver.cuGraphDestroy(graph);
    cuda->recording = status ? NULL : recording;
    return status;
}

static Status replay(Backend *backend, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    return CALL(cuGraphLaunch, cuda->recording, cuda->stream);
}

/* ---- The device --------------------------------------------------------------------------- */

static void close_device(void *resource) {
    Cuda *cuda = resource;
    if (enter(&cuda->backend, NULL) == DTYPEC_OK) {
        if (cuda->stream)
            (void)finish(&cuda->backend, NULL);
        drop_recording(cuda);
        cuda_blas_close(cuda->blas);
        if (cuda->blas_workspace)
            release(&cuda->backend, cuda->blas_workspace);
        if (cuda->module)
            (void)cuda->driver.cuModuleUnload(cuda->module);
        if (cuda->own_stream)
            (void)cuda->driver.cuStreamDestroy(cuda->own_stream);
        leave(&cuda->backend);
    }
    (void)cuda->driver.cuDevicePrimaryCtxRelease(cuda->device);
}

static Status find_device(Cuda *cuda, int ordinal, Error *error) {
#define ROW(function) LIBRARY_ROW(Driver, function)
    static const LibraryFunction functions[] = {DRIVER_FUNCTIONS(ROW)};
    static const char *const paths[] = {"libcuda.so.1", NULL};
    TRY(library_load(paths, functions, COUNT_OF(functions), &cuda->driver, error));
    TRY(CALL(cuInit, 0));
    int version, count;
    TRY(CALL(cuDriverGetVersion, &version));
    if (version / 1000 < CUDA_VERSION / 1000)
        return FAIL(error, DTYPEC_UNAVAILABLE, "the driver is for CUDA %d, and this build needs %d",
                    version / 1000, CUDA_VERSION / 1000);
    TRY(CALL(cuDeviceGetCount, &count));
    if (ordinal < 0 || ordinal >= count)
        return FAIL(error, DTYPEC_UNAVAILABLE, "GPU %d was asked for, and the driver shows %d",
                    ordinal, count);
    return CALL(cuDeviceGet, &cuda->device, ordinal);
}

static Status start_device(Cuda *cuda, int ordinal, Error *error) {
    TRY(find_device(cuda, ordinal, error));
    int major, minor;
    char name[256] = "";
    TRY(CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
             cuda->device));
    TRY(CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
             cuda->device));
    TRY(CALL(cuDeviceGetName, name, sizeof name - 1, cuda->device));
    int arch = 10 * major + minor;
    cuda->backend.target = (Target){true, arch};
    cuda->backend.name = arena_format(cuda->arena, "%s, sm_%d", name, arch);
    TRY(cuda_compiler_open(cuda->arena, arch, &cuda->compiler, error));
    return CALL(cuDevicePrimaryCtxRetain, &cuda->context, cuda->device);
}

Status cuda_open(Arena *arena, int ordinal, void *stream, Backend **backend, Error *error) {
    Cuda *cuda = NEW(arena, Cuda);
    cuda->arena = arena;
    cuda->backend = (Backend){.enter = enter,
                              .leave = leave,
                              .load = load,
                              .allocate = allocate,
                              .release = release,
                              .clear = clear,
                              .copy = copy,
                              .launch = launch_kernel,
                              .multiply = multiply,
                              .finish = finish};
    cuda->stream = stream;
    if (stream != CU_STREAM_LEGACY) { /* which cannot be captured */
        cuda->backend.start_recording = start_recording;
        cuda->backend.end_recording = end_recording;
        cuda->backend.replay = replay;
    }
    if (start_device(cuda, ordinal, error) != DTYPEC_OK) {
        error_prefix(error, "no usable CUDA GPU: ");
        if (error)
            error->status = DTYPEC_UNAVAILABLE;
        return DTYPEC_UNAVAILABLE;
    }
    arena_defer(arena, close_device, cuda);
    *backend = &cuda->backend;
    return DTYPEC_OK;
}
