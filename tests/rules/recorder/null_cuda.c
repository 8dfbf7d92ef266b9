/* Lets PyTorch's CUDA build run where there is no GPU. Preloaded, it stands in for the runtime
 * and driver of CUDA 12 or 13, cuBLAS and NCCL, and computes nothing. That is enough to learn
 * dtypes: PyTorch checks them, and picks a kernel by them, on the host. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"

// NOLINTBEGIN(misc-unused-parameters, bugprone-macro-parentheses, *-reserved-identifier)

enum { MAJOR = 9, MULTIPROCESSORS = 132, SHARED_BYTES = 48 << 10, MAX_SHARED_BYTES = 227 << 10 };
enum { DEVICE_TO_HOST = 2 };

/* The fields of CUDA 12's cudaDeviceProp that PyTorch reads, at their offsets. */
typedef struct {
    char name[288];
    size_t memory, shared_in_block;
    int registers_in_block, warp_size;
    size_t pitch;
    int threads_in_block, block_sizes[3], grid_sizes[3];
    char unread[12];
    int major, minor;
    char unread_2[20];
    int multiprocessors;
    char unread_3[232];
    int threads_in_multiprocessor;
    char unread_4[12];
    size_t shared_in_multiprocessor;
    int registers_in_multiprocessor;
    char unread_5[44];
    size_t max_shared_in_block;
} Properties;

int cudaGetDeviceProperties_v2(Properties *properties, int device) {
    *properties = (Properties){
        .name = "no GPU",
        .memory = (size_t)80 << 30,
        .shared_in_block = SHARED_BYTES,
        .registers_in_block = 65536,
        .warp_size = 32,
        .threads_in_block = 1024,
        .block_sizes = {1024, 1024, 64},
        .grid_sizes = {INT32_MAX, 65535, 65535},
        .major = MAJOR,
        .multiprocessors = MULTIPROCESSORS,
        .threads_in_multiprocessor = 2048,
        .shared_in_multiprocessor = MAX_SHARED_BYTES,
        .registers_in_multiprocessor = 65536,
        .max_shared_in_block = MAX_SHARED_BYTES,
    };
    return 0;
}

/* CUDA 13 has dropped some fields, so those after them lie earlier. */
int cudaGetDeviceProperties(char *properties, int device) {
    Properties old;
    cudaGetDeviceProperties_v2(&old, device);
    memcpy(properties, &old, offsetof(Properties, unread_2));
#define MOVE(field, offset) memcpy(properties + (offset), &old.field, sizeof old.field)
    MOVE(multiprocessors, 384);
    MOVE(threads_in_multiprocessor, 604);
    MOVE(shared_in_multiprocessor, 624);
    MOVE(registers_in_multiprocessor, 632);
    MOVE(max_shared_in_block, 672);
    return 0;
}

int cudaMalloc(void **memory, size_t bytes) {
    return posix_memalign(memory, 512, bytes);
}

int cudaHostAlloc(void **memory, size_t bytes, unsigned flags) {
    return cudaMalloc(memory, bytes);
}

/* Whatever is read back is the integer 1, which is valid as a count or an index. */
int cudaMemcpyAsync(char *target, const void *source, size_t bytes, int direction, void *stream) {
    if (direction == DEVICE_TO_HOST && bytes) {
        memset(target, 0, bytes);
        target[0] = 1;
    }
    return 0;
}

int cudaFuncGetAttributes(int *attributes, const void *kernel) {
    enum { THREADS = 6, REGISTERS, PTX_VERSION, BINARY_VERSION };
    memset(attributes, 0, THREADS * sizeof(int));
    attributes[THREADS] = 1024;
    attributes[REGISTERS] = 32;
    attributes[PTX_VERSION] = attributes[BINARY_VERSION] = MAJOR * 10;
    return 0;
}

int cudaDeviceGetAttribute(int *value, int attribute, int device) {
    enum { GRID_X = 5, SHARED = 8, WARP = 10, PROCESSORS = 16, CC_MAJOR = 75 };
    enum { CC_MINOR = 76, MAX_SHARED = 97 };
    switch (attribute) {
    case GRID_X: *value = INT32_MAX; break;
    case SHARED:
    case MAX_SHARED: *value = SHARED_BYTES; break;
    case WARP: *value = 32; break;
    case PROCESSORS: *value = MULTIPROCESSORS; break;
    case CC_MAJOR: *value = MAJOR; break;
    case CC_MINOR: *value = 0; break;
    default: *value = 1024;
    }
    return 0;
}

int cudaStreamIsCapturing(void *stream, int *status) {
    return *status = 0;
}

int cudaStreamGetCaptureInfo_v2(void *stream, int *status) {
    return *status = 0;
}

int cudaStreamGetCaptureInfo(void *stream, int *status) {
    return *status = 0;
}

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                     unsigned long long flags, int *status) {
    *function = dlsym(RTLD_DEFAULT, name);
    if (!*function)
        *function = dlsym(RTLD_DEFAULT, "cuLaunchKernel"); /* which only succeeds */
    return *status = 0;
}

int ncclCommGetAsyncError(void *communicator, int *error) {
    return *error = 0;
}

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    *least = 0;
    *greatest = -5;
    return 0;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    *flags = 0;
    *active = 1;
    return 0;
}

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *product, void *a, void *b, void *c, void *d,
                                   void *preference, int wanted, void *algorithms, int *found) {
    *found = 1;
    return 0;
}

/* A function that succeeds, and one that also stores `value` through its first argument. */
#define SUCCEEDS(name) \
    int name(void) {   \
        return 0;      \
    }
#define GIVES(name, Type, value) \
    int name(Type *result) {     \
        *result = value;         \
        return 0;                \
    }

static char handle[256];

// clang-format off
GIVES(cudaGetDeviceCount, int, 1) GIVES(cudaGetDevice, int, 0)
GIVES(cudaDriverGetVersion, int, 12080) GIVES(cudaRuntimeGetVersion, int, 12080)
GIVES(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, int, 1)
GIVES(cudaStreamCreateWithPriority, void *, handle) GIVES(cudaEventCreateWithFlags, void *, handle)
GIVES(cuCtxGetCurrent, void *, handle) GIVES(cuModuleLoadData, void *, handle)
GIVES(cuModuleGetFunction, void *, handle) GIVES(cublasCreate_v2, void *, handle)
GIVES(ncclCommInitRankConfig, void *, handle) GIVES(__cudaGetKernel, void *, handle)

SUCCEEDS(cudaSetDevice) SUCCEEDS(cudaGetLastError) SUCCEEDS(cudaPeekAtLastError)
SUCCEEDS(cudaFree) SUCCEEDS(cudaFreeHost) SUCCEEDS(cudaMemsetAsync)
SUCCEEDS(cudaLaunchKernel) SUCCEEDS(cudaLaunchKernelExC) SUCCEEDS(cudaFuncSetAttribute)
SUCCEEDS(cudaDeviceSynchronize) SUCCEEDS(cudaStreamSynchronize) SUCCEEDS(cudaStreamWaitEvent)
SUCCEEDS(cudaEventRecord) SUCCEEDS(cudaEventRecordWithFlags) SUCCEEDS(cudaEventQuery)
SUCCEEDS(cudaEventSynchronize) SUCCEEDS(cudaEventDestroy)
SUCCEEDS(cudaThreadExchangeStreamCaptureMode) SUCCEEDS(cuLaunchKernel) SUCCEEDS(__cudaLaunchKernel)

SUCCEEDS(cublasDestroy_v2) SUCCEEDS(cublasSetStream_v2) SUCCEEDS(cublasSetWorkspace_v2)
SUCCEEDS(cublasGetMathMode) SUCCEEDS(cublasSetMathMode)
SUCCEEDS(cublasSgemm_v2) SUCCEEDS(cublasDgemm_v2) SUCCEEDS(cublasCgemm_v2) SUCCEEDS(cublasZgemm_v2)
SUCCEEDS(cublasSgemmStridedBatched) SUCCEEDS(cublasDgemmStridedBatched)
SUCCEEDS(cublasCgemmStridedBatched) SUCCEEDS(cublasZgemmStridedBatched)
SUCCEEDS(cublasGemmEx) SUCCEEDS(cublasGemmStridedBatchedEx) SUCCEEDS(cublasLtMatmul)

SUCCEEDS(ncclGetUniqueId) SUCCEEDS(ncclCommFinalize) SUCCEEDS(ncclCommDestroy)
SUCCEEDS(ncclCommAbort) SUCCEEDS(ncclGroupStart) SUCCEEDS(ncclGroupEnd)
SUCCEEDS(ncclAllReduce) SUCCEEDS(ncclAllGather) SUCCEEDS(ncclReduceScatter)
SUCCEEDS(ncclBcast) SUCCEEDS(ncclSend) SUCCEEDS(ncclRecv)

int ncclCommCount(void *communicator, int *count) { *count = 1; return 0; }
// clang-format on

// NOLINTEND(misc-unused-parameters, bugprone-macro-parentheses, *-reserved-identifier)
