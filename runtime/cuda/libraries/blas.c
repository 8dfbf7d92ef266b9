#include "runtime/cuda/libraries/blas.h"

// clang-format off
#define CUBLAS_FUNCTIONS(X) \
    X(cublasCreate) X(cublasDestroy) X(cublasSetStream) X(cublasSetWorkspace) X(cublasSetMathMode) \
    X(cublasGetProperty) X(cublasGetStatusString) X(cublasGemmEx) X(cublasGemmStridedBatchedEx)
// clang-format on

typedef struct CudaBlas {
    CUBLAS_FUNCTIONS(LIBRARY_MEMBER)
    cublasHandle_t handle;

    /* That the handle is ready for, or NULL. Without a workspace, cuBLAS would allocate. */
    CUstream stream;
    char *workspace;
    size_t workspace_bytes;
} CudaBlas;

BlasSums blas_sums(DType operands) {
    static const float single[] = {0, 1};
    static const double twice[] = {0, 1};
    if (operands == DT_F64)
        return (BlasSums){CUBLAS_COMPUTE_64F, CUDA_R_64F, &twice[0], &twice[1]};
    return (BlasSums){CUBLAS_COMPUTE_32F, CUDA_R_32F, &single[0], &single[1]}; /* never TF32 */
}

cudaDataType blas_data_type(DType dtype) {
    static const cudaDataType types[DTYPE_COUNT] = {[DT_F16] = CUDA_R_16F,
                                                    [DT_BF16] = CUDA_R_16BF,
                                                    [DT_F32] = CUDA_R_32F,
                                                    [DT_F64] = CUDA_R_64F};
    return types[dtype];
}

cublasOperation_t blas_operation(const MatrixOperand *matrix) {
    return matrix->transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

Status blas_status(cublasStatus_t result) {
    switch (result) {
    case CUBLAS_STATUS_SUCCESS: return DTYPEC_OK;
    case CUBLAS_STATUS_ALLOC_FAILED: return DTYPEC_OUT_OF_MEMORY;
    case CUBLAS_STATUS_NOT_SUPPORTED: return DTYPEC_UNSUPPORTED;
    default: return DTYPEC_BACKEND_ERROR;
    }
}

static Status check(const CudaBlas *blas, cublasStatus_t result, Error *error) {
    if (result == CUBLAS_STATUS_SUCCESS)
        return DTYPEC_OK;
    return FAIL(error, blas_status(result), "cuBLAS failed: %s",
                blas->cublasGetStatusString(result));
}

#define CALL_BLAS(function, ...) check(blas, blas->function(__VA_ARGS__), error)

Status cuda_blas_load(Cuda *cuda, LibraryFacts *facts, Error *error) {
#define ROW(function) LIBRARY_ROW(CudaBlas, function)
    static const LibraryFunction functions[] = {CUBLAS_FUNCTIONS(ROW)};
    CudaBlas *blas = cuda->blas ? cuda->blas : NEW(cuda->arena, CudaBlas);
    if (!cuda->blas && nvidia_load(cuda->arena, NVIDIA_CUBLAS, cuda->versions, functions,
                                   COUNT_OF(functions), blas, error)) {
        error_prefix(error, "matrix products on CUDA need cuBLAS: ");
        return DTYPEC_UNAVAILABLE;
    }
    cuda->blas = blas;
    if (!facts)
        return DTYPEC_OK;
    int major, minor, patch;
    TRY(CALL_BLAS(cublasGetProperty, MAJOR_VERSION, &major));
    TRY(CALL_BLAS(cublasGetProperty, MINOR_VERSION, &minor));
    TRY(CALL_BLAS(cublasGetProperty, PATCH_LEVEL, &patch));
    *facts = (LibraryFacts){arena_format(cuda->arena, "%d.%d.%d", major, minor, patch),
                            library_path(blas)};
    return DTYPEC_OK;
}

/* cuBLASLt may turn a GEMM down in a run although it offered an algorithm in the dry run. The
 * caller's workspace may then be smaller than cuBLAS would like, and it makes do. */
static size_t workspace_bytes(const Backend *backend) {
    if (!backend->scratch || is_dry_run(backend) ||
        backend->scratch->bytes[SCRATCH_STEP] > CUDA_BLAS_WORKSPACE)
        return CUDA_BLAS_WORKSPACE;
    return backend->scratch->bytes[SCRATCH_STEP];
}

static Status start(Cuda *cuda, Error *error) {
    TRY(cuda_blas_load(cuda, NULL, error));
    CudaBlas *blas = cuda->blas;
    if (!blas->handle)
        TRY(cuda_check_not_captured(cuda, error));
    char *workspace;
    size_t bytes = workspace_bytes(&cuda->backend);
    TRY(cuda_workspace(cuda, bytes, &workspace, error));
    cublasHandle_t handle = blas->handle;
    if (!handle)
        TRY(CALL_BLAS(cublasCreate, &handle));
    blas->handle = handle;
    if (is_dry_run(&cuda->backend) ||
        (blas->stream == cuda->stream && blas->workspace == workspace &&
         blas->workspace_bytes == bytes))
        return DTYPEC_OK;
    blas->stream = NULL;
    TRY(CALL_BLAS(cublasSetStream, handle, cuda->stream)); /* which forgets the workspace */
    TRY(CALL_BLAS(cublasSetWorkspace, handle, workspace, bytes));
    TRY(CALL_BLAS(cublasSetMathMode, handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
    blas->stream = cuda->stream;
    blas->workspace = workspace;
    blas->workspace_bytes = bytes;
    return DTYPEC_OK;
}

void cuda_blas_close(Cuda *cuda) {
    const CudaBlas *blas = cuda->blas;
    if (blas && blas->handle)
        (void)blas->cublasDestroy(blas->handle);
}

/* cuBLAS is column-major, and so sees each of our matrices transposed. It is therefore asked for
 * the product in the other order: (a b)' = b' a'. */
Status cuda_blas_multiply(Cuda *cuda, const Gemm *gemm, Error *error) {
    TRY(start(cuda, error));
    if (is_dry_run(&cuda->backend))
        return DTYPEC_OK;
    const CudaBlas *blas = cuda->blas;
    const MatrixOperand *a = &gemm->a, *b = &gemm->b;
    BlasSums sums = blas_sums(a->dtype);
    const void *beta = gemm->bias ? sums.one : sums.zero;
    cudaDataType type = blas_data_type(a->dtype), result_type = blas_data_type(gemm->result_dtype);
    int m = (int)gemm->m, n = (int)gemm->n, k = (int)gemm->k;
    if (gemm->batch == 1)
        return CALL_BLAS(cublasGemmEx, blas->handle, blas_operation(b), blas_operation(a), n, m, k,
                         sums.one, b->address, type, (int)b->leading, a->address, type,
                         (int)a->leading, beta, gemm->result, result_type, n, sums.compute,
                         CUBLAS_GEMM_DEFAULT);
    return CALL_BLAS(cublasGemmStridedBatchedEx, blas->handle, blas_operation(b), blas_operation(a),
                     n, m, k, sums.one, b->address, type, (int)b->leading, b->batch_stride,
                     a->address, type, (int)a->leading, a->batch_stride, beta, gemm->result,
                     result_type, n, gemm->result_batch_stride, (int)gemm->batch, sums.compute,
                     CUBLAS_GEMM_DEFAULT);
}
