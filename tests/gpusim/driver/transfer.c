/* Allocation, copies and memsets. */
#include "core/counters.h"
#include "core/overlap.h"
#include "driver/capture.h"

#include <string.h>

static CUresult allocate(CUdeviceptr *address, size_t size) {
    CUresult status;
    if ((status = check_host_pointer(address)) || (status = check_unsafe_call()))
        return status;
    overlap_drain();
    if (size == 0)
        return call_fault(CUDA_ERROR_INVALID_VALUE, "the size is 0");
    const struct allocation *allocation = memory_allocate(current_device(), size, ALLOCATION_HEAP);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    counter_totals.allocations++;
    *address = allocation->address;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    DRIVER_CALL(NEEDS_CONTEXT, allocate(dptr, bytesize));
}

static CUresult release(CUdeviceptr address) {
    CUresult status = check_unsafe_call();
    if (status || !address)
        return status;
    overlap_drain();
    struct allocation *allocation = memory_nearest(address);
    if (!allocation || allocation->address != address || allocation->kind != ALLOCATION_HEAP)
        return call_fault(CUDA_ERROR_INVALID_VALUE, "0x%llx did not come from cuMemAlloc", address);
    if (!allocation->bytes)
        return call_fault(CUDA_ERROR_INVALID_VALUE, "use after free: 0x%llx is freed twice",
                          address);
    memory_free(allocation);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr) {
    DRIVER_CALL(NEEDS_CONTEXT, release(dptr));
}

static CUresult get_usage(size_t *available, size_t *total) {
    CUresult status = give_size(available, DEVICE_MEMORY_SIZE - memory_in_use(current_device()));
    return status ? status : give_size(total, DEVICE_MEMORY_SIZE);
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    DRIVER_CALL(NEEDS_CONTEXT, get_usage(free, total));
}

/* NULL after a fault. */
static uint8_t *device_bytes(CUdeviceptr address, size_t size, enum access access) {
    overlap_drain(); /* only kernels overlap */
    struct refusal refusal;
    const struct allocation *allocation = memory_access(address, size, access, &refusal);
    if (allocation)
        return memory_bytes(allocation, address);
    call_fault(CUDA_ERROR_INVALID_VALUE, "%s", refusal.text);
    return NULL;
}

void *gpusim_host_view(uint64_t address, uint64_t size, int is_written) {
    uint8_t *bytes = NULL;
    if (driver_enter(__func__, NEEDS_INIT) == CUDA_SUCCESS)
        bytes = device_bytes(address, size, is_written ? ACCESS_WRITE : ACCESS_READ);
    (void)driver_leave(CUDA_SUCCESS);
    return bytes;
}

static CUresult copy_to_device(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    CUresult status = check_stream(stream);
    if (status || size == 0 || (status = check_host_pointer(from)) ||
        (status = wait_for_stream(stream)))
        return status;
    uint8_t *bytes = device_bytes(to, size, ACCESS_WRITE);
    return bytes ? give(bytes, from, size) : CUDA_ERROR_INVALID_VALUE;
}

static CUresult copy_to_host(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    CUresult status = check_stream(stream);
    if (status || size == 0 || (status = wait_for_stream(stream)))
        return status;
    const uint8_t *bytes = device_bytes(from, size, ACCESS_READ);
    return bytes ? give(to, bytes, size) : CUDA_ERROR_INVALID_VALUE;
}

struct copy {
    CUdeviceptr to, from;
    size_t size;
};

static CUresult run_copy(const void *arguments) {
    struct copy copy = *(const struct copy *)arguments;
    const uint8_t *from = device_bytes(copy.from, copy.size, ACCESS_READ);
    if (!from || copy.to == copy.from)
        return from ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    if ((copy.to > copy.from ? copy.to - copy.from : copy.from - copy.to) < copy.size)
        return call_fault(CUDA_ERROR_INVALID_VALUE, "the source and the destination overlap");
    uint8_t *to = device_bytes(copy.to, copy.size, ACCESS_WRITE);
    return to ? give(to, from, copy.size) : CUDA_ERROR_INVALID_VALUE;
}

static CUresult copy_on_device(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    CUresult status = check_stream(stream);
    if (status || size == 0)
        return status;
    return submit(stream, run_copy, &(struct copy){to, from, size}, sizeof(struct copy));
}

struct fill {
    CUdeviceptr to;
    size_t width, size;
    uint32_t value;
};

static CUresult run_fill(const void *arguments) {
    const struct fill *fill = arguments;
    uint8_t *bytes = device_bytes(fill->to, fill->size, ACCESS_WRITE);
    if (!bytes)
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(bytes, &fill->value, fill->width);
    for (size_t done = fill->width; done < fill->size; done *= 2)
        memcpy(bytes + done, bytes, done < fill->size - done ? done : fill->size - done);
    return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr to, uint32_t value, size_t width, size_t count, CUstream stream) {
    CUresult status = check_stream(stream);
    if (status || count == 0)
        return status;
    if (to % width)
        return call_fault(CUDA_ERROR_INVALID_VALUE, "misaligned: 0x%llx for %zu-byte values", to,
                          width);
    struct fill work = {to, width, count > SIZE_MAX / width ? SIZE_MAX : count * width, value};
    return submit(stream, run_fill, &work, sizeof work);
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount) {
    DRIVER_CALL(NEEDS_CONTEXT, copy_to_device(dstDevice, srcHost, ByteCount, NULL));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT, copy_to_device(dstDevice, srcHost, ByteCount, hStream));
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount) {
    DRIVER_CALL(NEEDS_CONTEXT, copy_to_host(dstHost, srcDevice, ByteCount, NULL));
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT, copy_to_host(dstHost, srcDevice, ByteCount, hStream));
}

CUresult cuMemcpyDtoD(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount) {
    DRIVER_CALL(NEEDS_CONTEXT, copy_on_device(dstDevice, srcDevice, ByteCount, NULL));
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT, copy_on_device(dstDevice, srcDevice, ByteCount, hStream));
}

CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N) {
    DRIVER_CALL(NEEDS_CONTEXT, fill(dstDevice, uc, sizeof uc, N, NULL));
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT, fill(dstDevice, uc, sizeof uc, N, hStream));
}

CUresult cuMemsetD32(CUdeviceptr dstDevice, unsigned ui, size_t N) {
    DRIVER_CALL(NEEDS_CONTEXT, fill(dstDevice, ui, sizeof ui, N, NULL));
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned ui, size_t N, CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT, fill(dstDevice, ui, sizeof ui, N, hStream));
}
