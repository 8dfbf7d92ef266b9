/* The entry points of the cuBLAS stand-in, and its checks on their arguments. */
#include "core/array.h"
#include "cublas/product.h"
#include "driver/library.h"

struct cublasContext {
    int device;
    cudaStream_t stream;
    unsigned math_mode;
    struct cublasContext *next;
};

enum { REDUCTION_FLAG = CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION };

static struct cublasContext *live_handles; /* under the driver's lock */

#define REFUSE(status, ...) (gpusim_call_fault(__VA_ARGS__), status)

static cublasHandle_t *link_to(cublasHandle_t handle) {
    cublasHandle_t *link = &live_handles;
    while (*link && *link != handle)
        link = &(*link)->next;
    return link;
}

/* `leave` is due whatever this returns. */
static cublasStatus_t enter(const char *call, cublasHandle_t handle) {
    int device = gpusim_call_begin(call);
    if (device < 0)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    if (!handle || !*link_to(handle) || handle->device != device)
        return REFUSE(CUBLAS_STATUS_NOT_INITIALIZED,
                      "%p is not a live handle of the current context", (void *)handle);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t leave(cublasStatus_t status) {
    gpusim_call_end(false);
    return status;
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    int device = gpusim_call_begin(__func__);
    if (device < 0)
        return leave(CUBLAS_STATUS_NOT_INITIALIZED);
    if (!gpusim_call_check_host(handle))
        return leave(CUBLAS_STATUS_INVALID_VALUE);
    *handle = malloc(sizeof **handle);
    if (!*handle)
        return leave(CUBLAS_STATUS_ALLOC_FAILED);
    **handle = (struct cublasContext){device, .next = live_handles};
    live_handles = *handle;
    return leave(CUBLAS_STATUS_SUCCESS);
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    cublasStatus_t status = enter(__func__, handle);
    if (status == CUBLAS_STATUS_SUCCESS) {
        *link_to(handle) = handle->next;
        free(handle);
    }
    return leave(status);
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    cublasStatus_t status = enter(__func__, handle);
    if (status == CUBLAS_STATUS_SUCCESS)
        handle->stream = streamId;
    return leave(status);
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t workspaceSizeInBytes) {
    cublasStatus_t status = enter(__func__, handle);
    if (status == CUBLAS_STATUS_SUCCESS && workspaceSizeInBytes && (uintptr_t)workspace % 256)
        status = REFUSE(CUBLAS_STATUS_INVALID_VALUE, "the workspace is not aligned to 256 bytes");
    return leave(status);
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    cublasStatus_t status = enter(__func__, handle);
    if (status)
        return leave(status);
    if ((mode & ~(unsigned)REDUCTION_FLAG) > CUBLAS_TF32_TENSOR_OP_MATH)
        return leave(REFUSE(CUBLAS_STATUS_INVALID_VALUE, "math mode %d is not simulated", mode));
    handle->math_mode = mode;
    return leave(CUBLAS_STATUS_SUCCESS);
}

const char *cublasGetStatusString(cublasStatus_t status) {
    switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "the library is not initialized";
    case CUBLAS_STATUS_ALLOC_FAILED: return "out of memory";
    case CUBLAS_STATUS_INVALID_VALUE: return "invalid argument";
    case CUBLAS_STATUS_EXECUTION_FAILED: return "the call failed on the device";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "not supported";
    default: return "internal error";
    }
}

/* The arguments that decide the precision of a product. */
struct method {
    const void *alpha;
    const void *beta;
    cublasComputeType_t compute;
    cublasGemmAlgo_t algorithm;
};

static cublasStatus_t check_matrix(const struct matrix *matrix, int rows, int columns) {
    if (matrix->operation != CUBLAS_OP_N && matrix->operation != CUBLAS_OP_T &&
        matrix->operation != CUBLAS_OP_C)
        return REFUSE(CUBLAS_STATUS_INVALID_VALUE, "%s: unknown operation %d", matrix->name,
                      matrix->operation);
    int stored_rows = matrix->operation == CUBLAS_OP_N ? rows : columns;
    if (matrix->leading_dimension < stored_rows || matrix->leading_dimension < 1)
        return REFUSE(CUBLAS_STATUS_INVALID_VALUE, "%s: leading dimension %d for %d rows",
                      matrix->name, matrix->leading_dimension, stored_rows);
    size_t size = element_size(matrix->type);
    if (size == 0)
        return REFUSE(CUBLAS_STATUS_NOT_SUPPORTED, "%s: type %d is not simulated", matrix->name,
                      matrix->type);
    if (matrix->address % size)
        return REFUSE(CUBLAS_STATUS_INVALID_VALUE, "%s: misaligned for %zu-byte elements",
                      matrix->name, size);
    return CUBLAS_STATUS_SUCCESS;
}

/* Only a shared first element is certain: the columns of two matrices may interleave. */
static cublasStatus_t check_apart(const struct product *product, const struct matrix *input) {
    if (product->m && product->n && product->k && product->batch_count &&
        input->address == product->c.address)
        return REFUSE(CUBLAS_STATUS_INVALID_VALUE, "C overlaps %s", input->name);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t check_shapes(const struct product *product) {
    if (product->m < 0 || product->n < 0 || product->k < 0 || product->batch_count < 0)
        return REFUSE(CUBLAS_STATUS_INVALID_VALUE, "a size is negative");
    if (product->batch_count > 1 && product->m && product->n &&
        product->c.batch_stride > -product->m && product->c.batch_stride < product->m)
        return REFUSE(CUBLAS_STATUS_INVALID_VALUE, "C: the matrices of the batch overlap");
    cublasStatus_t status;
    if ((status = check_matrix(&product->a, product->m, product->k)) ||
        (status = check_matrix(&product->b, product->k, product->n)) ||
        (status = check_apart(product, &product->a)) ||
        (status = check_apart(product, &product->b)))
        return status;
    return check_matrix(&product->c, product->m, product->n);
}

static bool is_tensor_algorithm(cublasGemmAlgo_t algorithm) {
    return algorithm >= CUBLAS_GEMM_DEFAULT_TENSOR_OP && algorithm <= CUBLAS_GEMM_ALGO15_TENSOR_OP;
}

static cublasStatus_t check_types(const struct product *product, const struct method *method) {
    if (!is_tensor_algorithm(method->algorithm) &&
        (method->algorithm < CUBLAS_GEMM_DEFAULT || method->algorithm > CUBLAS_GEMM_ALGO23))
        return REFUSE(CUBLAS_STATUS_INVALID_VALUE, "unknown algorithm %d", method->algorithm);
    cudaDataType input = product->a.type;
    cudaDataType output = product->c.type;
    if (product->b.type != input ||
        (output != input && (output != CUDA_R_32F || input == CUDA_R_64F)))
        return REFUSE(CUBLAS_STATUS_NOT_SUPPORTED,
                      "cuBLAS has no product of types %d and %d into %d", input, product->b.type,
                      output);
    bool computes_f64 =
        method->compute == CUBLAS_COMPUTE_64F || method->compute == CUBLAS_COMPUTE_64F_PEDANTIC;
    bool computes_f32 =
        method->compute == CUBLAS_COMPUTE_32F || method->compute == CUBLAS_COMPUTE_32F_PEDANTIC;
    if (input == CUDA_R_64F ? !computes_f64 : !computes_f32)
        return REFUSE(CUBLAS_STATUS_NOT_SUPPORTED,
                      "compute type %d does not suit type %d, or permits TF32 or 16-bit arithmetic",
                      method->compute, input);
    return CUBLAS_STATUS_SUCCESS;
}

/* Real cuBLAS takes these, and then may give up precision that dtypec promises. */
static cublasStatus_t check_precision(cublasHandle_t handle, const struct product *product,
                                      const struct method *method) {
    unsigned mode = handle->math_mode & ~(unsigned)REDUCTION_FLAG;
    if (product->a.type == CUDA_R_32F && method->compute != CUBLAS_COMPUTE_32F_PEDANTIC &&
        (mode == CUBLAS_TF32_TENSOR_OP_MATH || mode == CUBLAS_TENSOR_OP_MATH ||
         is_tensor_algorithm(method->algorithm)))
        return REFUSE(CUBLAS_STATUS_NOT_SUPPORTED,
                      "the math mode or algorithm permits TF32 or f16 for f32 inputs");
    if (element_size(product->c.type) == 2 && !(handle->math_mode & REDUCTION_FLAG))
        return REFUSE(CUBLAS_STATUS_NOT_SUPPORTED,
                      "reduced-precision sums are permitted: the math mode lacks "
                      "CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION");
    return CUBLAS_STATUS_SUCCESS;
}

static bool run_kept_product(const void *product) {
    return product_run(product) == CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t multiply(const char *call, cublasHandle_t handle, struct product *product,
                               const struct method *method) {
    cublasStatus_t status;
    if ((status = enter(call, handle)) || (status = check_shapes(product)) ||
        (status = check_types(product, method)) ||
        (status = check_precision(handle, product, method)))
        return leave(status);
    if (!gpusim_call_check_stream(handle->stream) || !gpusim_call_check_host(method->alpha) ||
        !gpusim_call_check_host(method->beta))
        return leave(CUBLAS_STATUS_INVALID_VALUE);
    bool is_f64 = product->a.type == CUDA_R_64F;
    product->alpha = is_f64 ? *(const double *)method->alpha : *(const float *)method->alpha;
    product->beta = is_f64 ? *(const double *)method->beta : *(const float *)method->beta;
    if (gpusim_call_capture(handle->stream, run_kept_product, product, sizeof *product))
        return leave(CUBLAS_STATUS_SUCCESS);
    if ((status = product_run(product)))
        return leave(status);
    return gpusim_call_end(true) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INTERNAL_ERROR;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo) {
    struct product product = {m,
                              n,
                              k,
                              1,
                              .a = {"A", (uintptr_t)A, Atype, lda, 0, transa},
                              .b = {"B", (uintptr_t)B, Btype, ldb, 0, transb},
                              .c = {"C", (uintptr_t)C, Ctype, ldc, 0, CUBLAS_OP_N}};
    return multiply(__func__, handle, &product, &(struct method){alpha, beta, computeType, algo});
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k,
                                          const void *alpha, const void *A, cudaDataType Atype,
                                          int lda, long long strideA, const void *B,
                                          cudaDataType Btype, int ldb, long long strideB,
                                          const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount,
                                          cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
    struct product product = {m,
                              n,
                              k,
                              batchCount,
                              .a = {"A", (uintptr_t)A, Atype, lda, strideA, transa},
                              .b = {"B", (uintptr_t)B, Btype, ldb, strideB, transb},
                              .c = {"C", (uintptr_t)C, Ctype, ldc, strideC, CUBLAS_OP_N}};
    return multiply(__func__, handle, &product, &(struct method){alpha, beta, computeType, algo});
}
