/* Stands in for cuDNN in a build that did not find its headers. */
#include "runtime/cuda/libraries/cudnn.h"

Status cuda_cudnn_load(Cuda *cuda, LibraryFacts *facts, Error *error) {
    (void)cuda, (void)facts;
    return FAIL(error, DTYPEC_UNAVAILABLE,
                "this dtypec was built without cuDNN: ./dev build fetches what that needs");
}

Status cuda_cudnn_convolve(Cuda *cuda, const Convolution *convolution, Error *error) {
    (void)convolution;
    return cuda_cudnn_load(cuda, NULL, error);
}

void cuda_cudnn_close(Cuda *cuda) {
    (void)cuda;
}
