/* The part of the CUDA runtime API that PyTorch needs for its allocator, streams and graphs, on the
 * simulated driver. It is preloaded into a CUDA build of PyTorch: see
 * tests/python/simulated_gpu.py.
 *
 * The two APIs number their errors and most of their enums alike. Unlike NVIDIA's runtime, this one
 * leaves no context current, so code that counts on one faults. */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdlib.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

static _Thread_local int current_device;

/* Each call takes a reference that is never given back, as a process keeps its contexts. */
static CUresult enter(void) {
    CUcontext context;
    CUresult status;
    if ((status = cuInit(0)) || (status = cuDevicePrimaryCtxRetain(&context, current_device)))
        return status;
    return cuCtxPushCurrent(context);
}

static CUresult leave(CUresult status) {
    (void)cuCtxPopCurrent(NULL);
    return status;
}

#define IN_CONTEXT(call) ((cudaError_t)(enter() ? CUDA_ERROR_NO_DEVICE : leave(call)))

/* ---- Devices ------------------------------------------------------------------------------ */

cudaError_t cudaGetDeviceCount(int *count) {
    return IN_CONTEXT(cuDeviceGetCount(count));
}

cudaError_t cudaGetDevice(int *device) {
    *device = current_device;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    CUresult status = cuDeviceGet(&(CUdevice){0}, device);
    current_device = status ? current_device : device;
    return (cudaError_t)status;
}

cudaError_t cudaDriverGetVersion(int *version) {
    return (cudaError_t)cuDriverGetVersion(version);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    *properties = (struct cudaDeviceProp){.warpSize = 32, .maxThreadsPerBlock = 1024};
    cuDeviceGetName(properties->name, sizeof properties->name, device);
    cuDeviceGetAttribute(&properties->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    cuDeviceGetAttribute(&properties->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    cuDeviceGetAttribute(&properties->multiProcessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                         device);
    return (cudaError_t)cuDeviceTotalMem(&properties->totalGlobalMem, device);
}

cudaError_t cudaDeviceSynchronize(void) {
    return IN_CONTEXT(cuCtxSynchronize());
}

cudaError_t cudaGetLastError(void) {
    return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *found) {
    (void)version, (void)flags;
    *function = dlsym(RTLD_DEFAULT, name);
    *found = *function ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
    return cudaSuccess;
}

/* ---- Memory ------------------------------------------------------------------------------- */

cudaError_t cudaMalloc(void **address, size_t bytes) {
    *address = NULL;
    return bytes ? IN_CONTEXT(cuMemAlloc((CUdeviceptr *)address, bytes)) : cudaSuccess;
}

cudaError_t cudaFree(void *address) {
    return IN_CONTEXT(cuMemFree((CUdeviceptr)address));
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
    return IN_CONTEXT(cuMemGetInfo(available, total));
}

/* ---- Streams. Work is done as it is submitted, so every event has happened ----------------- */

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    *least = 0;
    *greatest = -1;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
    (void)priority;
    return IN_CONTEXT(cuStreamCreate(stream, flags));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return IN_CONTEXT(cuStreamSynchronize(stream));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    (void)flags;
    *event = malloc(1);
    return *event ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    free(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    (void)event, (void)stream, (void)flags;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return cudaEventRecordWithFlags(event, stream, 0);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    (void)event;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    (void)stream, (void)event, (void)flags;
    return cudaSuccess;
}

/* ---- Graphs ------------------------------------------------------------------------------- */

static _Atomic unsigned long long captures; /* so far. PyTorch makes one at a time */

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    return IN_CONTEXT(cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    captures++;
    return IN_CONTEXT(cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    return IN_CONTEXT(cuStreamEndCapture(stream, graph));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    return IN_CONTEXT(cuStreamIsCapturing(stream, (CUstreamCaptureStatus *)status));
}

#if CUDART_VERSION >= 13000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                     unsigned long long *id, cudaGraph_t *graph,
                                     const cudaGraphNode_t **nodes, const cudaGraphEdgeData **edges,
                                     size_t *count) {
    (void)graph, (void)nodes, (void)edges, (void)count;
    if (id)
        *id = captures;
    return cudaStreamIsCapturing(stream, status);
}
#endif

/* PyTorch asks only whether there are any. */
cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count) {
    (void)graph, (void)nodes;
    *count = 1;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
                                          unsigned long long flags) {
    return IN_CONTEXT(cuGraphInstantiate(executable, graph, flags));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    return IN_CONTEXT(cuGraphLaunch(executable, stream));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return IN_CONTEXT(cuGraphDestroy(graph));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return IN_CONTEXT(cuGraphExecDestroy(executable));
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
