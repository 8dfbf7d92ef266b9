/* GEMMs by cuBLASLt and cuBLAS. Each library is loaded when it is first needed, and lasts as long
 * as the device. */
#ifndef RUNTIME_CUDA_LIBRARIES_BLAS_H
#define RUNTIME_CUDA_LIBRARIES_BLAS_H

#include "runtime/cuda/abi/cublas_v2.h"
#include "runtime/cuda/device.h"
#include "runtime/gemm.h"

/* Bytes of device memory, as NVIDIA advises for Hopper. */
enum { CUDA_BLAS_WORKSPACE = 32 << 20 };

/* ---- blas_lt.c: with the bias in the epilogue --------------------------------------------- */

Status cuda_blas_lt_load(Cuda *cuda, LibraryFacts *facts, Error *error);

/* DTYPEC_UNSUPPORTED if it has no algorithm for the GEMM. Nothing has then been queued. */
Status cuda_blas_lt_multiply(Cuda *cuda, const Gemm *gemm, Error *error);
void cuda_blas_lt_close(Cuda *cuda);

/* ---- blas.c: for any sizes ---------------------------------------------------------------- */

Status cuda_blas_load(Cuda *cuda, LibraryFacts *facts, Error *error);

/* If there is a bias, the result must already hold it in every row. */
Status cuda_blas_multiply(Cuda *cuda, const Gemm *gemm, Error *error);
void cuda_blas_close(Cuda *cuda);

/* ---- What the two have in common ---------------------------------------------------------- */

typedef struct {
    cublasComputeType_t compute;
    cudaDataType scale_type;
    const void *zero, *one; /* of that type */
} BlasSums;

BlasSums blas_sums(DType operands);
cudaDataType blas_data_type(DType dtype);
cublasOperation_t blas_operation(const MatrixOperand *matrix);
Status blas_status(cublasStatus_t result);

#endif
