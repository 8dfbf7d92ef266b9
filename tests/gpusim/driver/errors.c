/* Names and descriptions of the statuses that the simulator can return. */
#include "core/array.h"

#include <cuda.h>

#define STATUS(name, description) {name, #name, description}

static const struct status {
    CUresult value;
    const char *name;
    const char *description;
} statuses[] = {
    STATUS(CUDA_SUCCESS, "no error"),
    STATUS(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    STATUS(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    STATUS(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialized"),
    STATUS(CUDA_ERROR_NO_DEVICE, "no CUDA device was found"),
    STATUS(CUDA_ERROR_INVALID_DEVICE, "invalid device"),
    STATUS(CUDA_ERROR_INVALID_CONTEXT, "invalid context"),
    STATUS(CUDA_ERROR_NO_BINARY_FOR_GPU, "no binary for this GPU"),
    STATUS(CUDA_ERROR_INVALID_PTX, "the PTX could not be compiled"),
    STATUS(CUDA_ERROR_OPERATING_SYSTEM, "a system call failed"),
    STATUS(CUDA_ERROR_INVALID_HANDLE, "invalid handle"),
    STATUS(CUDA_ERROR_NOT_FOUND, "name not found"),
    STATUS(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal memory access"),
    STATUS(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    STATUS(CUDA_ERROR_INVALID_PC, "invalid program counter"),
    STATUS(CUDA_ERROR_ASSERT, "device-side assert triggered"),
    STATUS(CUDA_ERROR_LAUNCH_FAILED, "the launch failed"),
    STATUS(CUDA_ERROR_NOT_SUPPORTED, "not supported"),
    STATUS(CUDA_ERROR_ILLEGAL_STATE, "not possible in the present state"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not permitted while a stream is captured"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has spoilt the capture"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture"),
    STATUS(CUDA_ERROR_UNKNOWN, "unknown error"),
};

static CUresult describe(CUresult value, bool wants_name, const char **text) {
    if (!text)
        return CUDA_ERROR_INVALID_VALUE;
    *text = NULL;
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (statuses[i].value == value)
            *text = wants_name ? statuses[i].name : statuses[i].description;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **pStr) {
    return describe(error, true, pStr);
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
    return describe(error, false, pStr);
}
