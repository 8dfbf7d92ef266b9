#include "runtime/cuda/calls.h"

#include "base/integer.h"
#include "runtime/cuda/libraries/blas.h"
#include "runtime/cuda/libraries/cudnn.h"

static bool has_epilogue(const Cuda *cuda) {
    return target_has(cuda->backend.target, FEATURE_GEMM_EPILOGUE);
}

Status cuda_calls_load(Cuda *cuda, const Plan *plan, Error *error) {
    for (int i = 0; i < plan->calls.count; i++) {
        CallKind kind = plan->calls.items[i]->kind;
        if (kind == CALL_GEMM)
            TRY((has_epilogue(cuda) ? cuda_blas_lt_load : cuda_blas_load)(cuda, NULL, error));
        else if (kind == CALL_CONVOLUTION)
            TRY(cuda_cudnn_load(cuda, NULL, error));
    }
    return DTYPEC_OK;
}

void cuda_calls_close(Cuda *cuda) {
    cuda_cudnn_close(cuda);
    cuda_blas_lt_close(cuda);
    cuda_blas_close(cuda);
}

/* Each copy doubles the filled part. This is too rare to deserve a kernel that must be compiled. */
Status cuda_spread_row(Cuda *cuda, char *rows, const char *row, int64_t row_bytes, int64_t count,
                       Error *error) {
    Backend *backend = &cuda->backend;
    TRY(backend->copy(backend, WITHIN_DEVICE, rows, row, (size_t)row_bytes, error));
    for (int64_t done = 1; done < count; done *= 2)
        TRY(backend->copy(backend, WITHIN_DEVICE, rows + done * row_bytes, rows,
                          (size_t)(smaller(done, count - done) * row_bytes), error));
    return DTYPEC_OK;
}

static Status multiply_each(Cuda *cuda, const BoundCall *bound,
                            Status (*multiply)(Cuda *cuda, const Gemm *gemm, Error *error),
                            Error *error) {
    cuda->follows_kernel = false;
    for (int64_t i = 0; i < gemm_count(bound); i++) {
        Gemm gemm = gemm_at(bound, i);
        TRY(multiply(cuda, &gemm, error));
    }
    return DTYPEC_OK;
}

/* Plain cuBLAS takes what cuBLASLt has no algorithm for. It adds its sums to a result that already
 * holds the bias, and so it too rounds once. */
static Status cuda_gemm(Cuda *cuda, const BoundCall *bound, Error *error) {
    if (has_epilogue(cuda)) {
        Status status = multiply_each(cuda, bound, cuda_blas_lt_multiply, error);
        if (status != DTYPEC_UNSUPPORTED)
            return status;
    }
    const Array *result = &bound->result, *bias = &bound->operands[2];
    if (bias->address)
        TRY(cuda_spread_row(cuda, result->address, bias->address,
                            bias->sizes[0] * dtype_bytes(bias->dtype),
                            result->sizes[0] * result->sizes[1] * result->sizes[2], error));
    return multiply_each(cuda, bound, cuda_blas_multiply, error);
}

/* Fills a probe's result with NaN. That exposes a library that scales the old result by 0 instead
 * of ignoring it. */
static Status poison(Cuda *cuda, const Array *result, Error *error) {
    size_t bytes = (size_t)dtype_bytes(result->dtype);
    for (int axis = 0; axis < result->rank; axis++)
        bytes *= (size_t)result->sizes[axis];
    return CALL(cuMemsetD8Async, (CUdeviceptr)result->address, UINT8_MAX, bytes, cuda->stream);
}

Status cuda_call(Backend *backend, const BoundCall *bound, Error *error) {
    static CudaCall *const by_kind[CALL_KINDS] = {
        [CALL_GEMM] = cuda_gemm,           [CALL_CONVOLUTION] = cuda_convolution,
        [CALL_ATTENTION] = cuda_attention, [CALL_TOP_K] = cuda_top_k,
        [CALL_SCAN] = cuda_scan,           [CALL_SCATTER] = cuda_scatter};
    Cuda *cuda = (Cuda *)backend;
    CallKind kind = bound->call->kind;
    if (cuda->is_probing && (kind == CALL_GEMM || kind == CALL_CONVOLUTION))
        TRY(poison(cuda, &bound->result, error));
    return by_kind[kind](cuda, bound, error);
}
