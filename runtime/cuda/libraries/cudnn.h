/* Convolutions by cuDNN 9. It is loaded when it is first needed, and lasts as long as the device.
 */
#ifndef RUNTIME_CUDA_LIBRARIES_CUDNN_H
#define RUNTIME_CUDA_LIBRARIES_CUDNN_H

#include "runtime/cuda/device.h"

/* The sizes of a CALL_CONVOLUTION. One of fewer axes has leading ones of size 1. As a key, it has
 * no padding; kernels/direct_convolution.cu has the same struct. */
typedef struct {
    int64_t dtype, images, channels, filters, groups;
    int64_t input[MAX_WINDOW_AXES], output[MAX_WINDOW_AXES], window[MAX_WINDOW_AXES];
    int64_t stride[MAX_WINDOW_AXES], padding[MAX_WINDOW_AXES], dilation[MAX_WINDOW_AXES];
} ConvolutionShape;

typedef struct {
    ConvolutionShape shape;
    const char *x, *weight, *bias; /* the last may be NULL */
    char *result;
} Convolution;

static inline int64_t convolution_places(const int64_t sizes[MAX_WINDOW_AXES]) {
    return sizes[0] * sizes[1] * sizes[2];
}

/* cuDNN counts a tensor's elements in an int. */
enum { CUDNN_MAX_ELEMENTS = INT32_MAX };

Status cuda_cudnn_load(Cuda *cuda, LibraryFacts *facts, Error *error);

/* No tensor may be empty or too large. DTYPEC_UNSUPPORTED if cuDNN will not take it. */
Status cuda_cudnn_convolve(Cuda *cuda, const Convolution *convolution, Error *error);
void cuda_cudnn_close(Cuda *cuda);

#endif
