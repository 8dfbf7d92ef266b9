#include "driver/library.h"

#include "core/counters.h"
#include "driver/driver.h"

#include <stdarg.h>
#include <stdio.h>

static struct tally tally;

int gpusim_call_begin(const char *name) {
    CUresult status = driver_enter(name, NEEDS_CONTEXT);
    tally = (struct tally){name, .counters.cublas_calls = 1};
    return status ? -1 : current_device();
}

bool gpusim_call_end(bool did_work) {
    if (did_work)
        return driver_leave(tally_commit(&tally)) == CUDA_SUCCESS;
    tally_discard(&tally);
    driver_leave(CUDA_SUCCESS);
    return true;
}

void gpusim_call_fault(const char *format, ...) {
    char problem[FAULT_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    call_fault(CUDA_ERROR_UNKNOWN, "%s", problem);
}

bool gpusim_call_check_host(const void *pointer) {
    return check_host_pointer(pointer) == CUDA_SUCCESS;
}

bool gpusim_call_check_stream(CUstream stream) {
    return check_stream(stream) == CUDA_SUCCESS;
}

void *gpusim_call_access(const char *operand, uint64_t address, size_t size, enum access access) {
    struct refusal refusal;
    struct allocation *allocation = memory_access(address, size, access, &refusal);
    if (!allocation) {
        call_fault(refusal.status, "%s: %s", operand, refusal.text);
        return NULL;
    }
    if (allocation->device != current_device()) {
        call_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s: another device's memory", operand);
        return NULL;
    }
    tally_touch(&tally, allocation);
    allocation->traffic.bytes_read += access & ACCESS_READ ? size : 0;
    allocation->traffic.bytes_written += access & ACCESS_WRITE ? size : 0;
    return memory_bytes(allocation, address);
}
