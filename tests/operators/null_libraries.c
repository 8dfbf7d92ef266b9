/* With ../rules/recorder/null_cuda.c, stands in for the rest of what PyTorch's ops call: NVRTC,
 * cuFFT, cuSOLVER and more of cuBLAS. Nothing is compiled or computed. */
#include <stddef.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"

// NOLINTBEGIN(misc-unused-parameters, bugprone-macro-parentheses)
// clang-format off

#define SUCCEEDS(name) int name(void) { return 0; }

/* A query for a workspace's size, which follows this many arguments of one word each. */
#define AFTER_1 void *a
#define AFTER_3 AFTER_1, void *b, void *c
#define AFTER_4 AFTER_3, void *d
#define AFTER_5 AFTER_4, void *e
#define AFTER_7 AFTER_5, void *f, void *g
#define AFTER_8 AFTER_7, void *h
#define AFTER_10 AFTER_8, void *i, void *j
#define AFTER_11 AFTER_10, void *k
#define AFTER_12 AFTER_11, void *l
#define AFTER_17 AFTER_12, void *m, void *n, void *o, void *p, void *q

/* A routine of cuSOLVER, and one of its 64-bit interface, which has a workspace on the host too. */
#define SOLVER(name, count) \
    SUCCEEDS(cusolverDn##name) \
    int cusolverDn##name##_bufferSize(AFTER_##count, int *size) { *size = 1; return 0; }
#define SOLVER_64(name, count) \
    SUCCEEDS(cusolverDnX##name) \
    int cusolverDnX##name##_bufferSize(AFTER_##count, size_t *device, size_t *host) { \
        *device = *host = 1; \
        return 0; \
    }

/* The routines of one precision. Those for complex numbers have `he` for `sy`, `un` for `or`. */
#define PRECISION(P, sy, or) \
    SOLVER(P##geqrf, 5) SOLVER(P##gesvd, 3) SOLVER(P##gesvdj, 12) SOLVER(P##gesvdjBatched, 11) \
    SOLVER(P##getrf, 5) SOLVER(P##or##gqr, 7) SOLVER(P##or##mqr, 11) SOLVER(P##potrf, 5) \
    SOLVER(P##sy##evd, 7) SOLVER(P##sy##evj, 7) SOLVER(P##sy##evjBatched, 7) SOLVER(P##sytrf, 4) \
    SUCCEEDS(cusolverDn##P##getrs) SUCCEEDS(cusolverDn##P##potrfBatched) \
    SUCCEEDS(cusolverDn##P##potrs) SUCCEEDS(cusolverDn##P##potrsBatched) \
    SUCCEEDS(cublas##P##gelsBatched) SUCCEEDS(cublas##P##gemv_v2) SUCCEEDS(cublas##P##geqrfBatched) \
    SUCCEEDS(cublas##P##getrfBatched) SUCCEEDS(cublas##P##getrsBatched) \
    SUCCEEDS(cublas##P##trsm_v2) SUCCEEDS(cublas##P##trsmBatched)

PRECISION(S, sy, or) PRECISION(D, sy, or) PRECISION(C, he, un) PRECISION(Z, he, un)
SOLVER_64(geev, 17) SOLVER_64(geqrf, 10) SOLVER_64(potrf, 8) SOLVER_64(syevd, 11)
SOLVER_64(syevBatched, 11) SOLVER_64(sytrs, 11)
SUCCEEDS(cusolverDnCreate) SUCCEEDS(cusolverDnDestroy) SUCCEEDS(cusolverDnSetStream)
SUCCEEDS(cusolverDnCreateParams) SUCCEEDS(cusolverDnDestroyParams) SUCCEEDS(cusolverDnXpotrs)
SUCCEEDS(cusolverDnCreateGesvdjInfo) SUCCEEDS(cusolverDnDestroyGesvdjInfo)
SUCCEEDS(cusolverDnCreateSyevjInfo) SUCCEEDS(cusolverDnDestroySyevjInfo)
SUCCEEDS(cusolverDnXgesvdjSetMaxSweeps) SUCCEEDS(cusolverDnXgesvdjSetSortEig)
SUCCEEDS(cusolverDnXgesvdjSetTolerance) SUCCEEDS(cusolverDnXsyevjSetSortEig)

SUCCEEDS(cublasGetPointerMode_v2) SUCCEEDS(cublasSetPointerMode_v2) SUCCEEDS(cublasDotEx)
SUCCEEDS(cublasSdot_v2) SUCCEEDS(cublasDdot_v2) SUCCEEDS(cublasCdotu_v2) SUCCEEDS(cublasZdotu_v2)
SUCCEEDS(cublasCdotc_v2) SUCCEEDS(cublasZdotc_v2) SUCCEEDS(cublasSgemmEx)

SUCCEEDS(cufftCreate) SUCCEEDS(cufftDestroy) SUCCEEDS(cufftSetAutoAllocation)
SUCCEEDS(cufftSetStream) SUCCEEDS(cufftSetWorkArea) SUCCEEDS(cufftXtExec)
int cufftXtMakePlanMany(AFTER_12, size_t *size) { *size = 1; return 0; }

SUCCEEDS(nvrtcCreateProgram) SUCCEEDS(nvrtcCompileProgram) SUCCEEDS(nvrtcDestroyProgram)
SUCCEEDS(nvrtcGetCUBIN) SUCCEEDS(nvrtcGetPTX) SUCCEEDS(nvrtcGetProgramLog)
SUCCEEDS(nvrtcGetProgramLogSize)
int nvrtcGetCUBINSize(AFTER_1, size_t *size) { *size = 1; return 0; }
int nvrtcGetPTXSize(AFTER_1, size_t *size) { *size = 1; return 0; }
int nvrtcVersion(int *major, int *minor) { *major = 12; *minor = 8; return 0; }

SUCCEEDS(cuTensorMapEncodeTiled) SUCCEEDS(cudaMemcpy) SUCCEEDS(cudaMemset) SUCCEEDS(cudaLaunchCooperativeKernel)
int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *count) { *count = 1; return 0; }

// clang-format on
// NOLINTEND(misc-unused-parameters, bugprone-macro-parentheses)
