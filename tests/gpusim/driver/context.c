/* Primary contexts and streams. Work is done as it is submitted: nothing is ever waited for. */
#include "core/memory.h"
#include "driver/capture.h"

#include <stdlib.h>

enum { MAX_STACK_HEIGHT = 64 };

struct CUctx_st {
    unsigned references;
};

struct CUstream_st {
    unsigned flags;
};

static struct CUctx_st contexts[MAX_DEVICES];
static _Thread_local CUcontext stack[MAX_STACK_HEIGHT];
static _Thread_local size_t stack_height;

static CUcontext current_context(void) {
    return stack_height ? stack[stack_height - 1] : NULL;
}

static int device_of(CUcontext context) {
    for (int device = 0; device < device_count; device++)
        if (context == &contexts[device] && contexts[device].references)
            return device;
    return -1;
}

int current_device(void) {
    return device_of(current_context());
}

static CUresult retain(CUcontext *context, CUdevice device) {
    CUresult status;
    if ((status = check_device(device)) || (status = give_handle(context, &contexts[device])))
        return status;
    contexts[device].references++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    DRIVER_CALL(NEEDS_INIT, retain(pctx, dev));
}

static CUresult release(CUdevice device) {
    CUresult status = check_device(device);
    if (status)
        return status;
    if (contexts[device].references == 0)
        return call_fault(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (--contexts[device].references == 0) {
        handle_remove_device(device);
        memory_free_device(device);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    DRIVER_CALL(NEEDS_INIT, release(dev));
}

static CUresult get_state(CUdevice device, unsigned *flags, int *is_active) {
    CUresult status;
    if ((status = check_device(device)) || (status = give(flags, &(unsigned){0}, sizeof *flags)))
        return status;
    return give_int(is_active, contexts[device].references > 0);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active) {
    DRIVER_CALL(NEEDS_INIT, get_state(dev, flags, active));
}

static CUresult push(CUcontext context) {
    if (device_of(context) < 0)
        return call_fault(CUDA_ERROR_INVALID_CONTEXT, "%p is not a live context", (void *)context);
    if (stack_height == MAX_STACK_HEIGHT)
        return call_fault(CUDA_ERROR_INVALID_VALUE, "%d contexts are pushed and not popped",
                          MAX_STACK_HEIGHT);
    stack[stack_height++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    DRIVER_CALL(NEEDS_INIT, push(ctx));
}

static CUresult pop(CUcontext *context) {
    if (stack_height == 0)
        return call_fault(CUDA_ERROR_INVALID_CONTEXT, "no current context");
    stack_height--;
    return context ? give_handle(context, stack[stack_height]) : CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    DRIVER_CALL(NEEDS_INIT, pop(pctx));
}

static CUresult set_current(CUcontext context) {
    if (stack_height && (!context || device_of(context) >= 0))
        stack_height--;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
    DRIVER_CALL(NEEDS_INIT, set_current(ctx));
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    DRIVER_CALL(NEEDS_INIT, give_handle(pctx, current_context()));
}

CUresult cuCtxGetDevice(CUdevice *device) {
    DRIVER_CALL(NEEDS_CONTEXT, give_int(device, current_device()));
}

CUresult cuCtxSynchronize(void) {
    DRIVER_CALL(NEEDS_CONTEXT, wait_for_context());
}

CUresult check_stream(CUstream stream) {
    if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
        return CUDA_SUCCESS;
    return handle_check(HANDLE_STREAM, stream);
}

bool stream_is_blocking(CUstream stream) {
    return stream == CU_STREAM_PER_THREAD || !(stream->flags & CU_STREAM_NON_BLOCKING);
}

static void free_stream(void *stream) {
    forget_capture(stream);
    free(stream);
}

static CUresult create_stream(CUstream *result, unsigned flags) {
    if (flags & ~(unsigned)CU_STREAM_NON_BLOCKING)
        return call_fault(CUDA_ERROR_INVALID_VALUE, "unknown flags 0x%x", flags);
    CUstream stream = malloc(sizeof *stream);
    if (stream)
        stream->flags = flags;
    CUresult status;
    if ((status = give_handle(result, stream)) ||
        (status = handle_add(HANDLE_STREAM, stream, free_stream)))
        free(stream);
    return status;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    DRIVER_CALL(NEEDS_CONTEXT, create_stream(phStream, Flags));
}

static CUresult destroy_stream(CUstream stream) {
    CUresult status = handle_check(HANDLE_STREAM, stream);
    if (status == CUDA_SUCCESS)
        handle_remove(stream);
    return status;
}

CUresult cuStreamDestroy(CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT, destroy_stream(hStream));
}

CUresult cuStreamSynchronize(CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT, wait_for_stream(hStream));
}
