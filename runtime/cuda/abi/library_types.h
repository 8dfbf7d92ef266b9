/* The types that NVIDIA's libraries share. See cuda.h. */
#ifndef RUNTIME_CUDA_ABI_LIBRARY_TYPES_H
#define RUNTIME_CUDA_ABI_LIBRARY_TYPES_H

typedef struct CUstream_st *cudaStream_t;
typedef enum { CUDA_R_32F = 0, CUDA_R_64F = 1, CUDA_R_16F = 2, CUDA_R_16BF = 14 } cudaDataType;
typedef enum { MAJOR_VERSION = 0, MINOR_VERSION = 1, PATCH_LEVEL = 2 } libraryPropertyType;

#endif
