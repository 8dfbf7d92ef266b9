/* The CUDA back end, on the driver API. It works in the device's primary context, which it shares
 * with whatever else in the process uses CUDA. It has one stream of its own, for capturing CUDA
 * graphs, and for all other work unless the caller gives one. */
#include <string.h>

#include "base/integer.h"
#include "runtime/cuda/calls.h"
#include "runtime/cuda/calls/strided_copy.h"
#include "runtime/cuda/generated.h"
#include "runtime/cuda/precompile.h"
#include "runtime/cuda/shared.h"
#include "runtime/cuda/template.h"
#include "runtime/cuda/toolchain.h"

enum { PLAIN_SHARED_BYTES = 48 << 10 }; /* that a kernel may use without opting in */

/* The first driver whose graphs can hold a dependent launch. */
enum { DEPENDENT_LAUNCH_DRIVER = 12030 };

Status cuda_check(const Cuda *cuda, const char *call, CUresult result, Error *error) {
    if (result == CUDA_SUCCESS)
        return DTYPEC_OK;
    const char *reason;
    if (cuda->driver.cuGetErrorString(result, &reason) != CUDA_SUCCESS)
        reason = "unknown error";
    Status status =
        result == CUDA_ERROR_OUT_OF_MEMORY ? DTYPEC_OUT_OF_MEMORY : DTYPEC_BACKEND_ERROR;
    return FAIL(error, status, "%s failed: %s (CUDA error %d)", call, reason, (int)result);
}

/* It is not DTYPEC_UNSUPPORTED, which would send a GEMM or convolution to its fallback. */
Status cuda_check_not_captured(const Cuda *cuda, Error *error) {
    return cuda->backend.capture || cuda->is_capturing
               ? FAIL(error, DTYPEC_BAD_INPUT, NOT_WARMED_UP)
               : DTYPEC_OK;
}

/* If the stream or the context is broken, the next call that uses it will say so. */
static Capture find_capture(const Cuda *cuda, CUstream stream) {
    if (!stream || stream == cuda->own_stream)
        return NOT_CAPTURED;
    CUstreamCaptureStatus status;
    CUresult result = cuda->driver.cuStreamIsCapturing(stream, &status);
    if (result != CUDA_SUCCESS)
        return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ? CAPTURE_UNUSABLE : NOT_CAPTURED;
    if (status == CU_STREAM_CAPTURE_STATUS_NONE)
        return NOT_CAPTURED;
    return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? CAPTURED : CAPTURE_UNUSABLE;
}

/* In the default capture mode, an allocation of ours would invalidate a capture of any other
 * stream, even by another thread. The relaxed mode says that it has nothing to do with those. */
static Status enter(Backend *backend, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    cuda->follows_kernel = false; /* the caller may have used the stream */
    TRY(CALL(cuCtxPushCurrent, cuda->context));
    cuda->callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    (void)cuda->driver.cuThreadExchangeStreamCaptureMode(&cuda->callers_mode);
    cuda->stream = backend->stream;
    backend->capture = find_capture(cuda, cuda->stream);
    return DTYPEC_OK;
}

static void leave(Backend *backend) {
    Cuda *cuda = (Cuda *)backend;
    CUcontext ours;
    (void)cuda->driver.cuThreadExchangeStreamCaptureMode(&cuda->callers_mode);
    (void)cuda->driver.cuCtxPopCurrent(&ours);
}

static Status finish(Backend *backend, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    cuda->follows_kernel = false;
    TRY(cuda_check_not_captured(cuda, error));
    return CALL(cuStreamSynchronize, cuda->stream);
}

static Status wait_for_stream(const Backend *backend, void *stream, Error *error) {
    const Cuda *cuda = (const Cuda *)backend;
    TRY(CALL(cuCtxPushCurrent, cuda->context));
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    (void)cuda->driver.cuThreadExchangeStreamCaptureMode(&mode);
    Status status =
        find_capture(cuda, stream)
            ? FAIL(error, DTYPEC_BAD_INPUT,
                   "the stream cannot be waited for until a CUDA graph capture has been ended")
            : CALL(cuStreamSynchronize, stream);
    (void)cuda->driver.cuThreadExchangeStreamCaptureMode(&mode);
    (void)cuda->driver.cuCtxPopCurrent(&(CUcontext){NULL});
    return status;
}

/* ---- Memory ------------------------------------------------------------------------------- */

static Status allocate(Backend *backend, size_t bytes, char **address, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    TRY(cuda_check_not_captured(cuda, error));
    CUdeviceptr pointer = 0;
    Status status = CALL(cuMemAlloc, &pointer, bytes);
    if (status == DTYPEC_OUT_OF_MEMORY)
        return FAIL(error, status, "the GPU is out of memory for %zu bytes", bytes);
    _Static_assert(sizeof pointer == sizeof *address, "device addresses are pointers");
    memcpy(address, &pointer, sizeof pointer);
    return status;
}

/* Queued work may still use it. If that work failed, the next call will say so. While the
 * caller captures the stream there is no way to wait, and so the memory is left allocated. */
static void release(Backend *backend, char *address) {
    if (backend->capture)
        return;
    (void)finish(backend, NULL);
    (void)((Cuda *)backend)->driver.cuMemFree((CUdeviceptr)address);
}

static Status clear(Backend *backend, char *address, size_t bytes, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    if (is_dry_run(backend))
        return DTYPEC_OK;
    cuda->follows_kernel = false;
    return CALL(cuMemsetD8Async, (CUdeviceptr)address, 0, bytes, cuda->stream);
}

static Status copy(Backend *backend, Direction direction, char *to, const char *from, size_t bytes,
                   Error *error) {
    Cuda *cuda = (Cuda *)backend;
    if (is_dry_run(backend))
        return DTYPEC_OK;
    cuda->follows_kernel = false;
    if (direction == WITHIN_DEVICE)
        return CALL(cuMemcpyDtoDAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, cuda->stream);
    TRY(cuda_check_not_captured(cuda, error));
    if (direction == TO_DEVICE)
        TRY(CALL(cuMemcpyHtoDAsync, (CUdeviceptr)to, from, bytes, cuda->stream));
    else
        TRY(CALL(cuMemcpyDtoHAsync, to, (CUdeviceptr)from, bytes, cuda->stream));
    return finish(backend, error);
}

Status cuda_workspace(Cuda *cuda, size_t bytes, char **address, Error *error) {
    if (cuda->backend.scratch)
        return scratch_take(cuda->backend.scratch, SCRATCH_STEP, bytes, address, error);
    if (bytes > cuda->workspace_capacity) {
        TRY(cuda_check_not_captured(cuda, error));
        if (cuda->is_workspace_captured)
            PUSH(cuda->arena, &cuda->old_workspaces, cuda->workspace);
        else if (cuda->workspace)
            release(&cuda->backend, cuda->workspace);
        cuda->is_workspace_captured = false;
        cuda->workspace = NULL;
        cuda->workspace_capacity = 0;
        TRY(allocate(&cuda->backend, bytes, &cuda->workspace, error));
        cuda->workspace_capacity = bytes;
    }
    cuda->is_workspace_captured |= cuda->workspace && cuda->backend.capture;
    *address = cuda->workspace;
    return DTYPEC_OK;
}

/* ---- Kernels ------------------------------------------------------------------------------ */

Status cuda_load_program(const Cuda *cuda, const CudaProgram *program, CUmodule *module,
                         Error *error) {
    CUmodule loaded = NULL;
    CUresult result = program->cubin.length
                          ? cuda->driver.cuModuleLoadData(&loaded, program->cubin.bytes)
                          : CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU)
        result = cuda->driver.cuModuleLoadData(&loaded, program->ptx);
    TRY(cuda_check(cuda, "cuModuleLoadData", result, error));
    *module = loaded;
    return DTYPEC_OK;
}

Status cuda_compile_and_load(Cuda *cuda, const char *source, CUmodule *module, Error *error) {
    Arena *scratch = arena_child(cuda->arena);
    CudaProgram program;
    TRY(cuda_compile(cuda->compiler, scratch, &cuda->cache, source, &program, error));
    Status status = cuda_load_program(cuda, &program, module, error);
    arena_free(scratch);
    return status;
}

Status cuda_load_module(Cuda *cuda, const char *source, CUmodule *module, Error *error) {
    TRY(cuda_check_not_captured(cuda, error));
    return cuda_compile_and_load(cuda, source, module, error);
}

static Status load_from_store(Cuda *cuda, const Plan *plan, Cache *cache, Error *error) {
    const Toolchain *toolchain;
    TRY(cuda_find_toolchain(&cuda->backend, &toolchain, error));
    void **functions = NEW_ARRAY(cuda->arena, void *, plan->functions.count);
    TRY(store_load(cuda->backend.store, toolchain, cache, plan, functions, error));
    for (int i = 0; i < plan->functions.count; i++)
        cuda->functions[i] = functions[i];
    return DTYPEC_OK;
}

static Status load_plan_module(Cuda *cuda, const Plan *plan, Error *error) {
    bool has_source = false;
    for (int i = 0; i < plan->functions.count; i++)
        has_source |= !plan->functions.items[i]->deferred;
    if (!has_source)
        return DTYPEC_OK;
    Arena *meanwhile = arena_child(cuda->arena);
    cuda_compile_ahead(cuda, meanwhile, plan);
    Status status = cuda_load_module(cuda, plan->source.bytes, &cuda->module, error);
    arena_free(meanwhile);
    return status;
}

static Status load(Backend *backend, const Plan *plan, Cache *cache, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    cuda->is_shared = backend->store != NULL;
    if (cuda->is_shared) {
        TRY(cuda_shared_stream(cuda, &cuda->own_stream, error));
    } else if (!cuda->own_stream) {
        CUstream stream;
        TRY(CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
        cuda->own_stream = stream;
    }
    backend->stream = cuda->stream = cuda->stream ? cuda->stream : cuda->own_stream;
    if (cache->folder)
        cuda->cache.folder = arena_format(cuda->arena, "%s", cache->folder);
    if (cuda->module) /* from a plan that a failed probe has replaced */
        (void)cuda->driver.cuModuleUnload(cuda->module);
    cuda->module = NULL;
    TRY(cuda_calls_load(cuda, plan, error));
    cuda->parameters = NEW_ARRAY(cuda->arena, void *, plan->max_arguments);
    cuda->functions = NEW_ARRAY(cuda->arena, CUfunction, plan->functions.count);
    if (backend->store)
        return load_from_store(cuda, plan, cache, error);
    TRY(load_plan_module(cuda, plan, error));
    cache->missed |= cuda->cache.missed;
    for (int i = 0; i < plan->functions.count; i++)
        if (!plan->functions.items[i]->deferred)
            TRY(CALL(cuModuleGetFunction, &cuda->functions[i], cuda->module,
                     plan->functions.items[i]->name));
    return DTYPEC_OK;
}

Status cuda_launch(Cuda *cuda, CUfunction function, CudaLaunch launch, void **parameters,
                   Error *error) {
    unsigned grid[3], block[3];
    for (int axis = 0; axis < 3; axis++) {
        if (launch.grid[axis] > (axis ? UINT16_MAX : INT32_MAX))
            return FAIL(error, DTYPEC_UNSUPPORTED,
                        "a kernel needs more blocks than CUDA can launch");
        grid[axis] = launch.grid[axis] ? (unsigned)launch.grid[axis] : 1;
        block[axis] = launch.block[axis] ? (unsigned)launch.block[axis] : 1;
    }
    if (is_dry_run(&cuda->backend))
        return DTYPEC_OK;
    /* Static shared memory counts too, so the limit is raised well before it is reached. */
    if (launch.shared_bytes > PLAIN_SHARED_BYTES / 2)
        TRY(CALL(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                 (int)launch.shared_bytes));
    /* A dependent launch can overlap only with a kernel, and a CUDA graph has no other kind of edge
     * for it. */
    bool starts_early = launch.is_dependent && cuda->follows_kernel &&
                        target_has(cuda->backend.target, FEATURE_DEPENDENT_LAUNCH);
    cuda->follows_kernel = true;
    if (!starts_early)
        return CALL(cuLaunchKernel, function, grid[0], grid[1], grid[2], block[0], block[1],
                    block[2], (unsigned)launch.shared_bytes, cuda->stream, parameters, NULL);
    CUlaunchAttribute early = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {
        grid[0],      grid[1], grid[2], block[0], block[1], block[2], (unsigned)launch.shared_bytes,
        cuda->stream, &early,  1};
    return CALL(cuLaunchKernelEx, &config, function, parameters, NULL);
}

/* ---- CUDA graphs -------------------------------------------------------------------------- */

static void destroy_graph(Cuda *cuda) {
    if (cuda->graph_exec)
        (void)cuda->driver.cuGraphExecDestroy(cuda->graph_exec);
    cuda->graph_exec = NULL;
}

/* Not on the caller's stream, where what other threads queue meanwhile would be captured too, and
 * where a capture would make the legacy stream unusable. */
static Status begin_graph_capture(Backend *backend, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    TRY(CALL(cuStreamBeginCapture, cuda->own_stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    cuda->stream = cuda->own_stream;
    cuda->is_capturing = true;
    cuda->follows_kernel = false;
    return DTYPEC_OK;
}

static Status instantiate_graph(Cuda *cuda, CUgraph graph, Error *error) {
    destroy_graph(cuda);
    CUgraphExec graph_exec;
    TRY(CALL(cuGraphInstantiate, &graph_exec, graph, 0));
    cuda->graph_exec = graph_exec;
    return DTYPEC_OK;
}

static Status end_graph_capture(Backend *backend, bool keep, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    cuda->stream = backend->stream;
    cuda->is_capturing = cuda->follows_kernel = false;
    CUgraph graph;
    TRY(CALL(cuStreamEndCapture, cuda->own_stream, &graph));
    Status status = keep ? instantiate_graph(cuda, graph, error) : DTYPEC_OK;
    (void)cuda->driver.cuGraphDestroy(graph);
    return status;
}

static Status launch_graph(Backend *backend, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    cuda->follows_kernel = false;
    return CALL(cuGraphLaunch, cuda->graph_exec, cuda->stream);
}

/* ---- The device --------------------------------------------------------------------------- */

static void release_everything(Cuda *cuda) {
    if (cuda->stream)
        (void)finish(&cuda->backend, NULL);
    destroy_graph(cuda);
    cuda_calls_close(cuda);
    cuda_templates_close(cuda);
    if (cuda->workspace)
        release(&cuda->backend, cuda->workspace);
    for (int i = 0; i < cuda->old_workspaces.count; i++)
        release(&cuda->backend, cuda->old_workspaces.items[i]);
    if (cuda->module)
        (void)cuda->driver.cuModuleUnload(cuda->module);
    if (cuda->own_stream && !cuda->is_shared)
        (void)cuda->driver.cuStreamDestroy(cuda->own_stream);
}

static void close_device(void *resource) {
    Cuda *cuda = resource;
    if (enter(&cuda->backend, NULL) == DTYPEC_OK) {
        if (!cuda->backend.capture) /* which any of that could invalidate */
            release_everything(cuda);
        leave(&cuda->backend);
    }
    (void)cuda->driver.cuDevicePrimaryCtxRelease(cuda->device);
}

Status cuda_load_driver(Cuda *cuda, int *gpus, Error *error) {
#define ROW(function) LIBRARY_ROW(Driver, function)
    static const LibraryFunction functions[] = {DRIVER_FUNCTIONS(ROW)};
    static const char *const paths[] = {"libcuda.so.1", NULL};
    if (library_load(paths, functions, COUNT_OF(functions), &cuda->driver, error)) {
        error_prefix(error, "NVIDIA's driver for CUDA %d or later is needed: ", OLDEST_CUDA);
        return DTYPEC_UNAVAILABLE;
    }
    CUresult started = cuda->driver.cuInit(0);
    if (started == CUDA_ERROR_NOT_INITIALIZED)
        return FAIL(error, DTYPEC_UNAVAILABLE,
                    "cuInit failed (CUDA error %d), as it does in a process that was forked after "
                    "its parent used CUDA",
                    (int)started);
    TRY(cuda_check(cuda, "cuInit", started, error));
    TRY(CALL(cuDriverGetVersion, &cuda->driver_version));
    if (cuda->driver_version / 1000 < OLDEST_CUDA)
        return FAIL(error, DTYPEC_UNAVAILABLE,
                    "the driver is for CUDA %d: update it to one for CUDA %d or later",
                    cuda->driver_version / 1000, OLDEST_CUDA);
    cuda->versions =
        (CudaVersions){OLDEST_CUDA, (int)smaller(NEWEST_CUDA, cuda->driver_version / 1000)};
    return CALL(cuDeviceGetCount, gpus);
}

Status cuda_find_gpu(Cuda *cuda, int ordinal, Error *error) {
    int major, minor;
    TRY(CALL(cuDeviceGet, &cuda->device, ordinal));
    TRY(CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
             cuda->device));
    TRY(CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
             cuda->device));
    int arch = 10 * major + minor;
    cuda->backend.target = target_for_cuda(arch);
    if (cuda->driver_version < DEPENDENT_LAUNCH_DRIVER)
        target_remove(&cuda->backend.target, FEATURE_DEPENDENT_LAUNCH);
    cuda->versions.newest = (int)smaller(cuda->versions.newest, cuda_versions_for(arch).newest);
    return DTYPEC_OK;
}

static Status start_device(Cuda *cuda, int ordinal, Error *error) {
    int count;
    TRY(cuda_load_driver(cuda, &count, error));
    if (ordinal < 0 || ordinal >= count)
        return FAIL(error, DTYPEC_UNAVAILABLE, "GPU %d was asked for, and the driver shows %d",
                    ordinal, count);
    TRY(cuda_find_gpu(cuda, ordinal, error));
    char name[256] = "";
    TRY(CALL(cuDeviceGetName, name, sizeof name - 1, cuda->device));
    TRY(CALL(cuDeviceGetAttribute, &cuda->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
             cuda->device));
    TRY(CALL(cuDeviceGetAttribute, &cuda->max_shared_bytes,
             CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, cuda->device));
    int arch = cuda->backend.target.arch;
    cuda->backend.name = arena_format(cuda->arena, "%s, sm_%d", name, arch);
    TRY(cuda_compiler_open(cuda->arena, arch, cuda->versions, &cuda->compiler, error));
    return CALL(cuDevicePrimaryCtxRetain, &cuda->context, cuda->device);
}

Status cuda_open(Arena *arena, int ordinal, void *stream, Backend **backend, Error *error) {
    Cuda *cuda = NEW(arena, Cuda);
    cuda->arena = arena;
    cuda->backend = (Backend){.stream = stream,
                              .wait = wait_for_stream,
                              .enter = enter,
                              .leave = leave,
                              .find_toolchain = cuda_find_toolchain,
                              .load = load,
                              .allocate = allocate,
                              .release = release,
                              .clear = clear,
                              .copy = copy,
                              .copy_strided = cuda_copy_strided,
                              .launch = cuda_launch_generated,
                              .launch_multi_tensor = cuda_launch_multi_tensor,
                              .call = cuda_call,
                              .finish = finish,
                              .begin_graph_capture = begin_graph_capture,
                              .end_graph_capture = end_graph_capture,
                              .launch_graph = launch_graph};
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
