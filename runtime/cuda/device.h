/* What the parts of the CUDA back end share. All of it needs the device's context to be current. */
#ifndef RUNTIME_CUDA_DEVICE_H
#define RUNTIME_CUDA_DEVICE_H

#include "base/library.h"
#include "runtime/backend.h"
#include "runtime/cuda/abi/cuda.h"
#include "runtime/cuda/compiler.h"

// clang-format off
#define DRIVER_FUNCTIONS(X) \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorString) \
    X(cuDeviceGet) X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDeviceGetAttribute) \
    X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel) \
    X(cuLaunchKernelEx) X(cuFuncSetAttribute) \
    X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphInstantiate) X(cuGraphDestroy) \
    X(cuGraphLaunch) X(cuGraphExecDestroy) \
    X(cuStreamIsCapturing) X(cuThreadExchangeStreamCaptureMode) \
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
    Cache cache;
    struct CudaBlas *blas;
    struct CudaBlasLt *blas_lt;
    struct CudaCudnn *cudnn;
    struct CudaTemplates *templates;

    int driver_version;    /* 12040 for CUDA 12.4 */
    CudaVersions versions; /* whose libraries suit the driver and the GPU */
    bool is_probing;       /* see cuda_start_probing */
    bool is_shared;        /* its stream and templates are those of shared.h */
    bool follows_kernel;   /* the last that was queued is a kernel of ours */

    CUdevice device;
    int multiprocessors, max_shared_bytes; /* the latter for a block that asks for them */
    CUcontext context;
    CUstreamCaptureMode callers_mode; /* of this thread, until `leave` puts it back */
    CUstream own_stream;
    CUstream stream; /* for work now: the back end's, or our own while it captures a graph */
    bool is_capturing;
    CUgraphExec graph_exec;
    char *workspace;
    size_t workspace_capacity;
    bool is_workspace_captured;   /* a graph of the caller's uses it */
    ARRAY(char *) old_workspaces; /* that such graphs use */
    CUmodule module;
    CUfunction *functions;
    void **parameters; /* room for a pointer to each argument of any kernel */
} Cuda;

Status cuda_check(const Cuda *cuda, const char *call, CUresult result, Error *error);

/* Calls the driver, where `cuda` and `error` are at hand. */
#define CALL(function, ...) cuda_check(cuda, #function, cuda->driver.function(__VA_ARGS__), error)

/* Fails while work is being captured, by us or by the caller, and leaves that capture valid. It
 * must come before anything that allocates, waits or loads. */
Status cuda_check_not_captured(const Cuda *cuda, Error *error);

/* The first steps of cuda_open, which need no context. Each narrows `versions`. */
Status cuda_load_driver(Cuda *cuda, int *gpus, Error *error);
Status cuda_find_gpu(Cuda *cuda, int ordinal, Error *error);

/* Device memory for one call, aligned to 256 bytes. It holds nothing from the call before. */
Status cuda_workspace(Cuda *cuda, size_t bytes, char **address, Error *error);

/* The caller unloads the module. */
Status cuda_load_program(const Cuda *cuda, const CudaProgram *program, CUmodule *module,
                         Error *error);

/* Compiles the source, or finds it in the cache. The caller unloads the module. */
Status cuda_compile_and_load(Cuda *cuda, const char *source, CUmodule *module, Error *error);

/* The same, but it fails while work is being captured. */
Status cuda_load_module(Cuda *cuda, const char *source, CUmodule *module, Error *error);

typedef struct {
    int64_t grid[3]; /* 0 counts as 1 here and in `block`, so that either may be left short */
    int block[3];
    size_t shared_bytes; /* dynamic ones */
    bool is_dependent;   /* as in a Launch */
} CudaLaunch;

/* `parameters` has a pointer to each. */
Status cuda_launch(Cuda *cuda, CUfunction function, CudaLaunch launch, void **parameters,
                   Error *error);

#endif
