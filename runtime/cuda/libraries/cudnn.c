/* The bias must be added to the sums before they are rounded. cuDNN has a fused call for that,
 * which only one of its algorithms supports. If it refuses a shape, the bias is first broadcast
 * into the result, and the plain call accumulates onto that. */
#include "runtime/cuda/libraries/cudnn.h"

#include "runtime/cuda/abi/cudnn.h"
#include "runtime/cuda/calls.h"
#include "runtime/cuda/libraries/prepared.h"

// clang-format off
#define CUDNN_FUNCTIONS(X) \
    X(cudnnGetVersion) X(cudnnGetCudartVersion) X(cudnnGetErrorString) \
    X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream) \
    X(cudnnCreateTensorDescriptor) X(cudnnDestroyTensorDescriptor) X(cudnnSetTensorNdDescriptor) \
    X(cudnnCreateFilterDescriptor) X(cudnnDestroyFilterDescriptor) X(cudnnSetFilterNdDescriptor) \
    X(cudnnCreateActivationDescriptor) X(cudnnDestroyActivationDescriptor) \
    X(cudnnSetActivationDescriptor) X(cudnnCreateConvolutionDescriptor) \
    X(cudnnDestroyConvolutionDescriptor) X(cudnnSetConvolutionNdDescriptor) \
    X(cudnnSetConvolutionGroupCount) X(cudnnSetConvolutionMathType) \
    X(cudnnGetConvolutionForwardAlgorithm_v7) X(cudnnGetConvolutionForwardWorkspaceSize) \
    X(cudnnConvolutionForward) X(cudnnConvolutionBiasActivationForward)
// clang-format on

enum {
    MAX_WORKSPACE = 1 << 30,
    ALIGNMENT = 16, /* that its kernels take for granted */
    WORKSPACE_ALIGNMENT = 256,
    MAX_TENSOR_RANK = 2 + MAX_WINDOW_AXES,
};

enum { INPUT, BIAS, OUTPUT, TENSORS };

static const float zero = 0, one = 1;

typedef struct CudaCudnn {
    CUDNN_FUNCTIONS(LIBRARY_MEMBER)
    cudnnHandle_t handle;
    CUstream stream; /* that the handle has been given, or NULL */
    Map prepared;    /* from a ConvolutionShape to a Prepared */
} CudaCudnn;

typedef struct {
    cudnnConvolutionFwdAlgo_t algorithm;
    size_t workspace;
    bool is_usable;
} Choice;

typedef struct {
    const CudaCudnn *cudnn;
    cudnnTensorDescriptor_t tensors[TENSORS];
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t window;
    cudnnActivationDescriptor_t identity;
    Choice plain, fused;
} Prepared;

static Status check(const CudaCudnn *cudnn, const char *call, cudnnStatus_t result, Error *error) {
    if (result == CUDNN_STATUS_SUCCESS)
        return DTYPEC_OK;
    Status status = DTYPEC_BACKEND_ERROR;
    if (CUDNN_STATUS_CATEGORY(result) == CUDNN_STATUS_NOT_SUPPORTED ||
        CUDNN_STATUS_CATEGORY(result) == CUDNN_STATUS_BAD_PARAM)
        status = DTYPEC_UNSUPPORTED;
    else if (result == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
             result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
        status = DTYPEC_OUT_OF_MEMORY;
    return FAIL(error, status, "%s failed: %s", call, cudnn->cudnnGetErrorString(result));
}

#define CALL_CUDNN(function, ...) check(cudnn, #function, cudnn->function(__VA_ARGS__), error)

/* ---- The library -------------------------------------------------------------------------- */

/* cuDNN opens these by their bare names, and ends the process if cuBLASLt is not to be had. It can
 * do without NVRTC. */
static Status load_dependencies(Cuda *cuda, const CudaCudnn *cudnn, Error *error) {
    int major = (int)(cudnn->cudnnGetCudartVersion() / 1000);
    if (major < cuda->versions.oldest || major > cuda->versions.newest)
        return FAIL(error, DTYPEC_UNAVAILABLE,
                    "%s is for CUDA %d, and this GPU and driver need CUDA %d's "
                    "(pip install nvidia-cudnn-cu%d)",
                    library_path(cudnn), major, cuda->versions.newest, cuda->versions.newest);
    CudaVersions own = {major, major};
    (void)nvidia_load(cuda->arena, NVIDIA_NVRTC, own, NULL, 0, NULL, NULL);
    Status status = nvidia_load(cuda->arena, NVIDIA_CUBLASLT, own, NULL, 0, NULL, error);
    if (status)
        error_prefix(error, "cuDNN needs cuBLASLt: ");
    return status;
}

Status cuda_cudnn_load(Cuda *cuda, LibraryFacts *facts, Error *error) {
#define ROW(function) LIBRARY_ROW(CudaCudnn, function)
    static const LibraryFunction functions[] = {CUDNN_FUNCTIONS(ROW)};
    CudaCudnn *cudnn = cuda->cudnn;
    if (!cudnn) {
        cudnn = NEW(cuda->arena, CudaCudnn);
        TRY(nvidia_load(cuda->arena, NVIDIA_CUDNN, cuda->versions, functions, COUNT_OF(functions),
                        cudnn, error));
        TRY(load_dependencies(cuda, cudnn, error));
        cudnn->prepared = (Map){arena_child(cuda->arena)};
        cuda->cudnn = cudnn;
    }
    if (!facts)
        return DTYPEC_OK;
    size_t version = cudnn->cudnnGetVersion();
    *facts = (LibraryFacts){arena_format(cuda->arena, "%zu.%zu.%zu for CUDA %zu", version / 10000,
                                         version / 100 % 100, version % 100,
                                         cudnn->cudnnGetCudartVersion() / 1000),
                            library_path(cudnn)};
    return DTYPEC_OK;
}

static Status start(Cuda *cuda, Error *error) {
    TRY(cuda_cudnn_load(cuda, NULL, error));
    CudaCudnn *cudnn = cuda->cudnn;
    if (!cudnn->handle) {
        cudnnHandle_t handle;
        TRY(cuda_check_not_captured(cuda, error));
        TRY(CALL_CUDNN(cudnnCreate, &handle));
        cudnn->handle = handle;
    }
    if (cudnn->stream != cuda->stream)
        TRY(CALL_CUDNN(cudnnSetStream, cudnn->handle, cuda->stream));
    cudnn->stream = cuda->stream;
    return DTYPEC_OK;
}

void cuda_cudnn_close(Cuda *cuda) {
    if (cuda->cudnn && cuda->cudnn->handle)
        (void)cuda->cudnn->cudnnDestroy(cuda->cudnn->handle);
}

/* ---- Describing a convolution ------------------------------------------------------------- */

/* cuDNN takes two spatial axes or three, and is quicker with two. */
static int axis_count(const ConvolutionShape *shape) {
    return shape->input[0] == 1 && shape->window[0] == 1 && !shape->padding[0] ? 2 : 3;
}

static cudnnDataType_t data_type(const ConvolutionShape *shape) {
    if (shape->dtype == DT_F32)
        return CUDNN_DATA_FLOAT;
    return shape->dtype == DT_F16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

typedef struct {
    int rank, at[MAX_TENSOR_RANK];
} Dimensions;

/* Two numbers, and then one for each spatial axis that cuDNN is told of. */
static Dimensions dimensions(const ConvolutionShape *shape, int64_t first, int64_t second,
                             const int64_t *by_axis) {
    Dimensions made = {2, {(int)first, (int)second}};
    for (int axis = MAX_WINDOW_AXES - axis_count(shape); axis < MAX_WINDOW_AXES; axis++)
        made.at[made.rank++] = (int)by_axis[axis];
    return made;
}

static Status describe_tensor(const CudaCudnn *cudnn, const ConvolutionShape *shape,
                              Dimensions sizes, cudnnTensorDescriptor_t *tensor, Error *error) {
    int strides[MAX_TENSOR_RANK] = {[1] = 1}, stride = sizes.at[1]; /* the channels are last */
    for (int axis = sizes.rank - 1; axis > 1; axis--) {
        strides[axis] = stride;
        stride *= sizes.at[axis];
    }
    strides[0] = stride;
    TRY(CALL_CUDNN(cudnnCreateTensorDescriptor, tensor));
    return CALL_CUDNN(cudnnSetTensorNdDescriptor, *tensor, data_type(shape), sizes.rank, sizes.at,
                      strides);
}

static Status describe_window(const CudaCudnn *cudnn, const ConvolutionShape *shape,
                              cudnnConvolutionDescriptor_t *window, Error *error) {
    for (int axis = 0; axis < MAX_WINDOW_AXES; axis++)
        if ((shape->padding[axis] | shape->stride[axis] | shape->dilation[axis]) > INT32_MAX)
            return FAIL(error, DTYPEC_UNSUPPORTED, "the window is too large for cuDNN");
    Dimensions padding = dimensions(shape, 0, 0, shape->padding),
               stride = dimensions(shape, 0, 0, shape->stride),
               dilation = dimensions(shape, 0, 0, shape->dilation);
    TRY(CALL_CUDNN(cudnnCreateConvolutionDescriptor, window));
    TRY(CALL_CUDNN(cudnnSetConvolutionNdDescriptor, *window, axis_count(shape), &padding.at[2],
                   &stride.at[2], &dilation.at[2], CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    TRY(CALL_CUDNN(cudnnSetConvolutionGroupCount, *window, (int)shape->groups));
    /* By default, f32 would be cut down to TF32. */
    return CALL_CUDNN(cudnnSetConvolutionMathType, *window,
                      shape->dtype == DT_F32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH);
}

static Status describe(const CudaCudnn *cudnn, const ConvolutionShape *shape, Prepared *prepared,
                       Error *error) {
    static const int64_t ones[MAX_WINDOW_AXES] = {1, 1, 1};
    const Dimensions sizes[TENSORS] = {
        [INPUT] = dimensions(shape, shape->images, shape->channels, shape->input),
        [BIAS] = dimensions(shape, 1, shape->filters, ones),
        [OUTPUT] = dimensions(shape, shape->images, shape->filters, shape->output)};
    for (int i = 0; i < TENSORS; i++)
        TRY(describe_tensor(cudnn, shape, sizes[i], &prepared->tensors[i], error));
    Dimensions filter =
        dimensions(shape, shape->filters, shape->channels / shape->groups, shape->window);
    TRY(CALL_CUDNN(cudnnCreateFilterDescriptor, &prepared->filter));
    TRY(CALL_CUDNN(cudnnSetFilterNdDescriptor, prepared->filter, data_type(shape),
                   CUDNN_TENSOR_NHWC, filter.rank, filter.at));
    TRY(CALL_CUDNN(cudnnCreateActivationDescriptor, &prepared->identity));
    TRY(CALL_CUDNN(cudnnSetActivationDescriptor, prepared->identity, CUDNN_ACTIVATION_IDENTITY,
                   CUDNN_PROPAGATE_NAN, 0));
    return describe_window(cudnn, shape, &prepared->window, error);
}

/* ---- Choosing algorithms ------------------------------------------------------------------ */

static Choice consider(const Prepared *prepared, cudnnConvolutionFwdAlgo_t algorithm) {
    const CudaCudnn *cudnn = prepared->cudnn;
    Choice choice = {algorithm};
    cudnnStatus_t result = cudnn->cudnnGetConvolutionForwardWorkspaceSize(
        cudnn->handle, prepared->tensors[INPUT], prepared->filter, prepared->window,
        prepared->tensors[OUTPUT], algorithm, &choice.workspace);
    choice.is_usable = result == CUDNN_STATUS_SUCCESS && choice.workspace <= MAX_WORKSPACE;
    return choice;
}

/* The fastest algorithm that is deterministic and is a plain sum of products. FFT and Winograd lose
 * accuracy. */
static Status choose(const CudaCudnn *cudnn, Prepared *prepared, Error *error) {
    cudnnConvolutionFwdAlgoPerf_t offers[2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT];
    int count = 0;
    TRY(CALL_CUDNN(cudnnGetConvolutionForwardAlgorithm_v7, cudnn->handle, prepared->tensors[INPUT],
                   prepared->filter, prepared->window, prepared->tensors[OUTPUT], COUNT_OF(offers),
                   &count, offers));
    for (const cudnnConvolutionFwdAlgoPerf_t *offer = offers; offer < offers + count; offer++) {
        if (offer->status != CUDNN_STATUS_SUCCESS || offer->determinism != CUDNN_DETERMINISTIC ||
            offer->algo > CUDNN_CONVOLUTION_FWD_ALGO_DIRECT)
            continue;
        if (!prepared->plain.is_usable)
            prepared->plain = consider(prepared, offer->algo);
        if (offer->algo == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM)
            prepared->fused = consider(prepared, offer->algo);
    }
    return DTYPEC_OK;
}

static void destroy(void *resource) {
    const Prepared *prepared = resource;
    const CudaCudnn *cudnn = prepared->cudnn;
    for (int i = 0; i < TENSORS; i++)
        if (prepared->tensors[i])
            (void)cudnn->cudnnDestroyTensorDescriptor(prepared->tensors[i]);
    if (prepared->filter)
        (void)cudnn->cudnnDestroyFilterDescriptor(prepared->filter);
    if (prepared->window)
        (void)cudnn->cudnnDestroyConvolutionDescriptor(prepared->window);
    if (prepared->identity)
        (void)cudnn->cudnnDestroyActivationDescriptor(prepared->identity);
}

/* A shape that cuDNN refuses is kept too, with no usable choice. */
static Status find_prepared(CudaCudnn *cudnn, const ConvolutionShape *shape, Prepared **found,
                            Error *error) {
    if ((*found = prepared_find(&cudnn->prepared, shape, sizeof *shape)))
        return DTYPEC_OK;
    Prepared *prepared = *found = NEW(cudnn->prepared.arena, Prepared);
    prepared->cudnn = cudnn;
    arena_defer(cudnn->prepared.arena, destroy, prepared);
    Status status = describe(cudnn, shape, prepared, error);
    if (status == DTYPEC_OK)
        status = choose(cudnn, prepared, error);
    if (status != DTYPEC_OK && status != DTYPEC_UNSUPPORTED)
        return status;
    map_put(&cudnn->prepared, shape, sizeof *shape, prepared);
    return DTYPEC_OK;
}

/* ---- Running ------------------------------------------------------------------------------ */

static size_t padded(size_t bytes) {
    return (bytes + WORKSPACE_ALIGNMENT - 1) / WORKSPACE_ALIGNMENT * WORKSPACE_ALIGNMENT;
}

/* Returns cuDNN's workspace. A misaligned operand, as a slice may be, is copied in after it. */
static Status stage(Cuda *cuda, Convolution *job, size_t own_bytes, char **workspace,
                    Error *error) {
    const ConvolutionShape *shape = &job->shape;
    const char **operands[] = {&job->x, &job->weight, &job->bias};
    int64_t counts[] = {shape->images * shape->channels * convolution_places(shape->input),
                        shape->filters * (shape->channels / shape->groups) *
                            convolution_places(shape->window),
                        shape->filters};
    size_t bytes[COUNT_OF(operands)], total = padded(own_bytes);
    for (int i = 0; i < COUNT_OF(operands); i++) {
        bool is_aligned = (uintptr_t)*operands[i] % ALIGNMENT == 0;
        bytes[i] = is_aligned ? 0 : (size_t)(counts[i] * dtype_bytes((DType)shape->dtype));
        total += padded(bytes[i]);
    }
    TRY(cuda_workspace(cuda, total, workspace, error));
    for (int i = 0; i < COUNT_OF(operands); i++) {
        if (!bytes[i])
            continue;
        total -= padded(bytes[i]);
        TRY(cuda->backend.copy(&cuda->backend, WITHIN_DEVICE, *workspace + total, *operands[i],
                               bytes[i], error));
        *operands[i] = *workspace + total;
    }
    return DTYPEC_OK;
}

static Status run(Cuda *cuda, const Prepared *prepared, const Choice *choice, Convolution job,
                  Error *error) {
    const CudaCudnn *cudnn = prepared->cudnn;
    const cudnnTensorDescriptor_t *tensors = prepared->tensors;
    char *workspace;
    TRY(stage(cuda, &job, choice->workspace, &workspace, error));
    if (choice == &prepared->fused)
        return CALL_CUDNN(cudnnConvolutionBiasActivationForward, cudnn->handle, &one,
                          tensors[INPUT], job.x, prepared->filter, job.weight, prepared->window,
                          choice->algorithm, workspace, choice->workspace, &zero, tensors[OUTPUT],
                          job.result, tensors[BIAS], job.bias, prepared->identity, tensors[OUTPUT],
                          job.result);
    if (job.bias)
        TRY(cuda_spread_row(cuda, job.result, job.bias,
                            job.shape.filters * dtype_bytes((DType)job.shape.dtype),
                            job.shape.images * convolution_places(job.shape.output), error));
    return CALL_CUDNN(cudnnConvolutionForward, cudnn->handle, &one, tensors[INPUT], job.x,
                      prepared->filter, job.weight, prepared->window, choice->algorithm, workspace,
                      choice->workspace, job.bias ? &one : &zero, tensors[OUTPUT], job.result);
}

Status cuda_cudnn_convolve(Cuda *cuda, const Convolution *convolution, Error *error) {
    if (convolution->shape.dtype == DT_F64 || (uintptr_t)convolution->result % ALIGNMENT)
        return FAIL(error, DTYPEC_UNSUPPORTED, "the result is in f64, or misaligned");
    TRY(start(cuda, error));
    Prepared *prepared;
    TRY(find_prepared(cuda->cudnn, &convolution->shape, &prepared, error));
    Choice *choices[] = {&prepared->fused, &prepared->plain};
    bool is_prepared = false;
    for (int i = convolution->bias ? 0 : 1; i < COUNT_OF(choices); i++) {
        if (!choices[i]->is_usable)
            continue;
        if (is_dry_run(&cuda->backend)) { /* a run may have to fall back on any of them */
            Convolution job = *convolution;
            TRY(stage(cuda, &job, choices[i]->workspace, &(char *){NULL}, error));
            is_prepared = true;
            continue;
        }
        Status status = run(cuda, prepared, choices[i], *convolution, error);
        if (status != DTYPEC_UNSUPPORTED)
            return status;
        choices[i]->is_usable = false;
    }
    return is_prepared ? DTYPEC_OK : FAIL(error, DTYPEC_UNSUPPORTED, "cuDNN offers no algorithm");
}
