/* cuBLASLt takes a description of a GEMM, offers an algorithm for it, and then runs that on any
 * addresses that are aligned as described.
 *
 * It is column-major, and so sees each of our matrices transposed. We therefore ask it for (a b)' =
 * b' a'. The rows of that are our columns, which is also the direction in which its bias runs. */

#include "runtime/cuda/abi/cublasLt.h"
#include "runtime/cuda/libraries/blas.h"
#include "runtime/cuda/libraries/prepared.h"

// clang-format off
#define CUBLASLT_FUNCTIONS(X) \
    X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetVersion) X(cublasLtGetStatusString) \
    X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute) \
    X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) \
    X(cublasLtMatrixLayoutSetAttribute) X(cublasLtMatmulPreferenceCreate) \
    X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulPreferenceSetAttribute) \
    X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmul)
// clang-format on

/* The widest access that a GPU has. To claim more would let the algorithm, and so the result's last
 * bits, depend on where a buffer happens to lie. */
enum { FULL_ALIGNMENT = 16 };

enum { LEFT, RIGHT, RESULT, OPERANDS }; /* as cuBLASLt sees them */

typedef struct CudaBlasLt {
    CUBLASLT_FUNCTIONS(LIBRARY_MEMBER)
    cublasLtHandle_t handle;
    Map prepared; /* from a Problem to a Prepared */
} CudaBlasLt;

typedef struct {
    int64_t dtype, transposed, rows, columns, leading, batch_stride, alignment;
} Matrices;

/* All that the choice of algorithm depends on. As a key, it has no padding. */
typedef struct {
    Matrices layouts[OPERANDS];
    int64_t batch, bias_alignment; /* which is 0 if there is no bias */
} Problem;

typedef struct {
    const CudaBlasLt *lt;
    cublasLtMatmulDesc_t matmul;
    cublasLtMatrixLayout_t layouts[OPERANDS];
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulHeuristicResult_t choice;
    bool is_refused;
} Prepared;

static Status check(const CudaBlasLt *lt, const char *call, cublasStatus_t result, Error *error) {
    if (result == CUBLAS_STATUS_SUCCESS)
        return DTYPEC_OK;
    return FAIL(error, blas_status(result), "%s failed: %s", call,
                lt->cublasLtGetStatusString(result));
}

#define CALL_LT(function, ...) check(lt, #function, lt->function(__VA_ARGS__), error)

/* Sets an attribute of a MatmulDesc, MatrixLayout or MatmulPreference, which takes that Type. */
#define SET(Kind, object, attribute, Type, value) \
    CALL_LT(cublasLt##Kind##SetAttribute, object, attribute, &(Type){value}, sizeof(Type))

Status cuda_blas_lt_load(Cuda *cuda, LibraryFacts *facts, Error *error) {
#define ROW(function) LIBRARY_ROW(CudaBlasLt, function)
    static const LibraryFunction functions[] = {CUBLASLT_FUNCTIONS(ROW)};
    CudaBlasLt *lt = cuda->blas_lt;
    if (!lt) {
        lt = NEW(cuda->arena, CudaBlasLt);
        TRY(nvidia_load(cuda->arena, NVIDIA_CUBLASLT, cuda->versions, functions,
                        COUNT_OF(functions), lt, error));
        lt->prepared = (Map){arena_child(cuda->arena)};
        cuda->blas_lt = lt;
    }
    size_t version = facts ? lt->cublasLtGetVersion() : 0;
    if (facts)
        *facts = (LibraryFacts){arena_format(cuda->arena, "%zu.%zu.%zu", version / 10000,
                                             version / 100 % 100, version % 100),
                                library_path(lt)};
    return DTYPEC_OK;
}

void cuda_blas_lt_close(Cuda *cuda) {
    if (cuda->blas_lt && cuda->blas_lt->handle)
        (void)cuda->blas_lt->cublasLtDestroy(cuda->blas_lt->handle);
}

/* ---- Describing a GEMM -------------------------------------------------------------------- */

static int64_t alignment_of(const char *address) {
    uintptr_t bits = (uintptr_t)address | FULL_ALIGNMENT;
    return (int64_t)(bits & -bits);
}

/* Of our matrix with so many rows and columns. */
static Matrices layout_of(const MatrixOperand *matrix, int64_t rows, int64_t columns,
                          int64_t batch) {
    return (Matrices){.dtype = matrix->dtype,
                      .transposed = blas_operation(matrix),
                      .rows = matrix->transposed ? rows : columns,
                      .columns = matrix->transposed ? columns : rows,
                      .leading = matrix->leading,
                      .batch_stride = batch > 1 ? matrix->batch_stride : 0,
                      .alignment = alignment_of(matrix->address)};
}

static Problem problem_of(const Gemm *gemm) {
    MatrixOperand result = {gemm->result_dtype, gemm->result, gemm->result_batch_stride, gemm->n};
    return (Problem){{[LEFT] = layout_of(&gemm->b, gemm->k, gemm->n, gemm->batch),
                      [RIGHT] = layout_of(&gemm->a, gemm->m, gemm->k, gemm->batch),
                      [RESULT] = layout_of(&result, gemm->m, gemm->n, gemm->batch)},
                     gemm->batch,
                     gemm->bias ? alignment_of(gemm->bias) : 0};
}

static Status describe_matmul(const CudaBlasLt *lt, const Problem *problem,
                              cublasLtMatmulDesc_t *matmul, Error *error) {
    const Matrices *layouts = problem->layouts;
    BlasSums sums = blas_sums((DType)layouts[LEFT].dtype);
    TRY(CALL_LT(cublasLtMatmulDescCreate, matmul, sums.compute, sums.scale_type));
    TRY(SET(MatmulDesc, *matmul, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
            (int32_t)layouts[LEFT].transposed));
    TRY(SET(MatmulDesc, *matmul, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
            (int32_t)layouts[RIGHT].transposed));
    if (!problem->bias_alignment)
        return DTYPEC_OK;
    TRY(SET(MatmulDesc, *matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, CUBLASLT_EPILOGUE_BIAS));
    /* The heuristic takes the bias's alignment from an address in here, and never reads from it. */
    static const _Alignas(2 * FULL_ALIGNMENT) char ruler[2 * FULL_ALIGNMENT];
    return SET(MatmulDesc, *matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, const void *,
               ruler + problem->bias_alignment);
}

static Status describe_layout(const CudaBlasLt *lt, const Matrices *layout, int64_t batch,
                              cublasLtMatrixLayout_t *made, Error *error) {
    TRY(CALL_LT(cublasLtMatrixLayoutCreate, made, blas_data_type((DType)layout->dtype),
                (uint64_t)layout->rows, (uint64_t)layout->columns, layout->leading));
    if (batch == 1)
        return DTYPEC_OK;
    TRY(SET(MatrixLayout, *made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, (int32_t)batch));
    return SET(MatrixLayout, *made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
               layout->batch_stride);
}

static Status describe_preference(const CudaBlasLt *lt, const Problem *problem,
                                  cublasLtMatmulPreference_t *made, Error *error) {
    static const struct {
        cublasLtMatmulPreferenceAttributes_t attribute;
        int matrix;
    } alignments[] = {{CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, LEFT},
                      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, RIGHT},
                      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, RESULT},
                      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, RESULT}};
    TRY(CALL_LT(cublasLtMatmulPreferenceCreate, made));
    for (int i = 0; i < COUNT_OF(alignments); i++)
        TRY(SET(MatmulPreference, *made, alignments[i].attribute, uint32_t,
                (uint32_t)problem->layouts[alignments[i].matrix].alignment));
    /* The other split-K schemes round their partial sums to the result's dtype, or are not
     * deterministic. */
    TRY(SET(MatmulPreference, *made, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
            CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
    return SET(MatmulPreference, *made, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
               CUDA_BLAS_WORKSPACE);
}

/* ---- Preparing and running ---------------------------------------------------------------- */

static void destroy(void *resource) {
    const Prepared *prepared = resource;
    const CudaBlasLt *lt = prepared->lt;
    if (prepared->matmul)
        (void)lt->cublasLtMatmulDescDestroy(prepared->matmul);
    if (prepared->preference)
        (void)lt->cublasLtMatmulPreferenceDestroy(prepared->preference);
    for (int i = 0; i < OPERANDS; i++)
        if (prepared->layouts[i])
            (void)lt->cublasLtMatrixLayoutDestroy(prepared->layouts[i]);
}

static Status prepare(const CudaBlasLt *lt, const Problem *problem, Prepared *prepared,
                      Error *error) {
    cublasLtMatrixLayout_t *layouts = prepared->layouts;
    TRY(describe_matmul(lt, problem, &prepared->matmul, error));
    for (int i = 0; i < OPERANDS; i++)
        TRY(describe_layout(lt, &problem->layouts[i], problem->batch, &layouts[i], error));
    TRY(describe_preference(lt, problem, &prepared->preference, error));
    int count = 0;
    Status status = CALL_LT(cublasLtMatmulAlgoGetHeuristic, lt->handle, prepared->matmul,
                            layouts[LEFT], layouts[RIGHT], layouts[RESULT], layouts[RESULT],
                            prepared->preference, 1, &prepared->choice, &count);
    /* Some versions call a problem invalid when they only have nothing for it. */
    prepared->is_refused = status || !count || prepared->choice.state != CUBLAS_STATUS_SUCCESS;
    return status == DTYPEC_OUT_OF_MEMORY ? status : DTYPEC_OK;
}

static Status find_prepared(CudaBlasLt *lt, const Gemm *gemm, Prepared **found, Error *error) {
    Problem problem = problem_of(gemm);
    if ((*found = prepared_find(&lt->prepared, &problem, sizeof problem)))
        return DTYPEC_OK;
    cublasLtHandle_t handle = lt->handle;
    if (!handle)
        TRY(CALL_LT(cublasLtCreate, &handle));
    lt->handle = handle;
    Prepared *prepared = *found = NEW(lt->prepared.arena, Prepared);
    prepared->lt = lt;
    arena_defer(lt->prepared.arena, destroy, prepared);
    TRY(prepare(lt, &problem, prepared, error));
    map_put(&lt->prepared, &problem, sizeof problem, prepared);
    return DTYPEC_OK;
}

Status cuda_blas_lt_multiply(Cuda *cuda, const Gemm *gemm, Error *error) {
    TRY(cuda_blas_lt_load(cuda, NULL, error));
    CudaBlasLt *lt = cuda->blas_lt;
    if (!lt->handle)
        TRY(cuda_check_not_captured(cuda, error));
    Prepared *prepared;
    TRY(find_prepared(lt, gemm, &prepared, error));
    if (prepared->is_refused)
        return FAIL(error, DTYPEC_UNSUPPORTED, "cuBLASLt offers no algorithm");
    if (gemm->bias)
        TRY(SET(MatmulDesc, prepared->matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, const void *,
                gemm->bias));
    char *workspace;
    TRY(cuda_workspace(cuda, prepared->choice.workspaceSize, &workspace, error));
    if (is_dry_run(&cuda->backend))
        return DTYPEC_OK;
    const cublasLtMatrixLayout_t *layouts = prepared->layouts;
    BlasSums sums = blas_sums(gemm->a.dtype);
    Status status = CALL_LT(cublasLtMatmul, lt->handle, prepared->matmul, sums.one, gemm->b.address,
                            layouts[LEFT], gemm->a.address, layouts[RIGHT], sums.zero, gemm->result,
                            layouts[RESULT], gemm->result, layouts[RESULT], &prepared->choice.algo,
                            workspace, prepared->choice.workspaceSize, cuda->stream);
    prepared->is_refused = status == DTYPEC_UNSUPPORTED;
    return status;
}
