#include "driver/library.h"

#include "core/counters.h"
#include "driver/capture.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

struct kept_call {
    const char *name;
    bool (*work)(const void *arguments);
    _Alignas(16) uint8_t arguments[];
};

static CUresult run_kept_call(const void *arguments) {
    const struct kept_call *call = arguments;
    tally = (struct tally){call->name, .counters.cublas_calls = 1};
    if (call->work(call->arguments))
        return tally_commit(&tally);
    tally_discard(&tally);
    return CUDA_ERROR_LAUNCH_FAILED;
}

bool gpusim_call_capture(CUstream stream, bool (*work)(const void *arguments),
                         const void *arguments, size_t size) {
    if (!is_captured(stream))
        return false;
    struct kept_call *call = malloc(sizeof *call + size);
    if (call) {
        *call = (struct kept_call){tally.name, work};
        memcpy(call->arguments, arguments, size);
    }
    if (!call || submit(stream, run_kept_call, call, sizeof *call + size))
        (void)check_not_capturing(); /* which spoils the capture */
    free(call);
    return true;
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
