/* Planted faults. Each test first runs the sound form of its kernel, so that no alarm is false. */
#include "harness.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 64, SIZE = THREADS * sizeof(int) };
enum separator { NOTHING, WARP_BARRIER, BLOCK_BARRIER };

static CUdeviceptr in;
static CUdeviceptr out;

static void set_up(void) {
    start_device_quietly();
    load_kernels("faults.cu", &(struct toolchain){NVRTC, 80});
    in = allocate_zeros(SIZE);
    out = allocate_zeros(SIZE);
}

TestSuite(faults, .init = set_up);

static CUresult copy(CUdeviceptr from, CUdeviceptr to, int shift) {
    return LAUNCH("copy", 2, THREADS / 2, &from, &to, &shift);
}

static CUresult read_shared(unsigned blocks, unsigned writers, int byte_offset) {
    return LAUNCH("read_shared", blocks, THREADS, &out, &writers, &byte_offset);
}

static CUresult fill_dynamic_shared(unsigned size) {
    return launch("fill_dynamic_shared", (struct shape){1, THREADS, size}, (void *[]){&out});
}

static CUresult read_local(int written, int index) {
    return LAUNCH("read_local", 1, THREADS, &out, &written, &index);
}

Test(faults, out_of_bounds_in_global_memory) {
    SUCCEEDS(copy(in, out, 0));
    FAILS(copy(in, out, 1), CUDA_ERROR_ILLEGAL_ADDRESS,
          "out of bounds: 4-byte read at offset 256 of an allocation of 256 bytes");
    cr_assert(strstr(gpusim_last_fault(), "kernel copy, block (1,0,0), thread (31,0,0), PTX line"));
    FAILS(copy(in, out, -1), CUDA_ERROR_ILLEGAL_ADDRESS, "read at offset -4");
    FAILS(copy(in, allocate(SIZE - 1), 0), CUDA_ERROR_ILLEGAL_ADDRESS, "write at offset 252");
    FAILS(copy(0, out, 0), CUDA_ERROR_ILLEGAL_ADDRESS, "not device memory");
    _Alignas(int) char on_host[SIZE] = {0};
    FAILS(copy((uintptr_t)on_host, out, 0), CUDA_ERROR_ILLEGAL_ADDRESS, "not device memory");
}

Test(faults, out_of_bounds_in_shared_and_local_memory) {
    SUCCEEDS(read_shared(1, THREADS, 0));
    FAILS(read_shared(1, THREADS, 4), CUDA_ERROR_ILLEGAL_ADDRESS, "in no shared variable");
    FAILS(read_shared(1, THREADS, -4), CUDA_ERROR_ILLEGAL_ADDRESS, "in no shared variable");
    SUCCEEDS(fill_dynamic_shared(SIZE));
    FAILS(fill_dynamic_shared(SIZE - 4), CUDA_ERROR_ILLEGAL_ADDRESS, "in no shared variable");
    SUCCEEDS(read_local(8, 7));
    FAILS(read_local(8, 8), CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: 4-byte read at local");
}

Test(faults, use_after_free) {
    SUCCEEDS(cuMemFree(in));
    SUCCEEDS(copy(allocate_zeros(SIZE), out, 0));
    FAILS(copy(in, out, 0), CUDA_ERROR_ILLEGAL_ADDRESS, "use after free");
    FAILS(cuMemFree(in), CUDA_ERROR_INVALID_VALUE, "freed twice");
}

Test(faults, misaligned) {
    SUCCEEDS(LAUNCH("copy_vectors", 1, 8, &(CUdeviceptr){in + 16}, &out));
    FAILS(LAUNCH("copy_vectors", 1, 8, &(CUdeviceptr){in + 8}, &out), CUDA_ERROR_MISALIGNED_ADDRESS,
          "misaligned: 16-byte read");
    FAILS(LAUNCH("copy_vectors", 1, 8, &in, &(CUdeviceptr){out + 4}), CUDA_ERROR_MISALIGNED_ADDRESS,
          "misaligned: 16-byte write");
    FAILS(read_shared(1, THREADS, 2), CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned: 4-byte read");
}

Test(faults, unwritten_global_memory) {
    CUdeviceptr fresh = allocate(SIZE);
    int on_host[THREADS];
    FAILS(LAUNCH("count", 1, 1, &fresh), CUDA_ERROR_ILLEGAL_ADDRESS, "unwritten global memory");
    SUCCEEDS(cuMemsetD8(fresh, 0, SIZE - 1));
    SUCCEEDS(LAUNCH("count", 1, 1, &fresh));
    FAILS(copy(fresh, out, 0), CUDA_ERROR_ILLEGAL_ADDRESS, "unwritten global memory");
    FAILS(cuMemcpyDtoH(on_host, fresh, SIZE), CUDA_ERROR_INVALID_VALUE, "unwritten global memory");
    FAILS(cuMemcpyDtoD(out, fresh, SIZE), CUDA_ERROR_INVALID_VALUE, "unwritten global memory");
    SUCCEEDS(copy(in, fresh, 0));
    SUCCEEDS(cuMemcpyDtoH(on_host, fresh, SIZE));
}

Test(faults, unwritten_shared_and_local_memory) {
    SUCCEEDS(read_shared(1, THREADS, 0));
    FAILS(read_shared(1, THREADS - 1, 0), CUDA_ERROR_LAUNCH_FAILED, "unwritten shared memory");
    /* The second block must not profit from what the first one wrote. */
    FAILS(read_shared(2, THREADS, 0), CUDA_ERROR_LAUNCH_FAILED, "block (1,0,0)");
    SUCCEEDS(read_local(5, 4));
    FAILS(read_local(5, 5), CUDA_ERROR_ILLEGAL_ADDRESS, "unwritten local memory");
}

static CUresult exchange(int distance, enum separator before_read, enum separator after_read) {
    return LAUNCH("exchange", 2, THREADS, &out, &distance, &before_read, &after_read);
}

#define RACES(call) FAILS(call, CUDA_ERROR_LAUNCH_FAILED, "shared-memory race")

Test(faults, race_between_warps) {
    SUCCEEDS(exchange(32, BLOCK_BARRIER, BLOCK_BARRIER));
    RACES(exchange(32, NOTHING, BLOCK_BARRIER));
    RACES(exchange(32, BLOCK_BARRIER, NOTHING));
    RACES(exchange(32, WARP_BARRIER, WARP_BARRIER));
}

Test(faults, race_within_a_warp) {
    SUCCEEDS(exchange(0, NOTHING, NOTHING));
    SUCCEEDS(exchange(1, WARP_BARRIER, WARP_BARRIER));
    RACES(exchange(1, NOTHING, WARP_BARRIER));
    RACES(exchange(1, WARP_BARRIER, NOTHING));
}

Test(faults, race_of_writes) {
    SUCCEEDS(LAUNCH("share_one_slot", 1, THREADS, &out, &(unsigned){0}));
    RACES(LAUNCH("share_one_slot", 1, THREADS, &out, &(unsigned){1}));
    RACES(LAUNCH("share_one_slot", 1, THREADS, &out, &(unsigned){THREADS}));
}

Test(faults, divergent_barrier) {
    static const char *const kernels[] = {"exit_before_barrier", "barrier_in_each_branch"};
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        SUCCEEDS(LAUNCH(kernels[i], 1, THREADS, &out, &(unsigned){THREADS}));
        for (unsigned split = 16; split < THREADS; split += 16)
            FAILS(LAUNCH(kernels[i], 1, THREADS, &out, &split), CUDA_ERROR_LAUNCH_FAILED,
                  "divergent barrier");
    }
}

static CUresult shuffle_among(unsigned takers, unsigned mask, int source) {
    return LAUNCH("shuffle_among", 1, 32, &out, &takers, &mask, &source);
}

Test(faults, divergent_shuffle) {
    SUCCEEDS(shuffle_among(16, 0xffff, 15));
    FAILS(shuffle_among(16, 0xffffffff, 15), CUDA_ERROR_LAUNCH_FAILED, "never come");
    FAILS(shuffle_among(16, 0xff, 0), CUDA_ERROR_LAUNCH_FAILED, "not in its mask");
    FAILS(shuffle_among(16, 0xffff, 16), CUDA_ERROR_LAUNCH_FAILED, "reads lane 16");
    SUCCEEDS(LAUNCH("shuffle_after_exit", 1, 32, &out, &(unsigned){16}, &(int){15}));
    FAILS(LAUNCH("shuffle_after_exit", 1, 32, &out, &(unsigned){16}, &(int){16}),
          CUDA_ERROR_LAUNCH_FAILED, "reads lane 16");
}

static CUresult count_in(unsigned grid_y, unsigned block_x, unsigned block_z) {
    return cuLaunchKernel(find_kernel("count"), 1, grid_y, 1, block_x, 1, block_z, 0, NULL,
                          (void *[]){&out}, NULL);
}

#define PAST_LIMITS(call, what) FAILS(call, CUDA_ERROR_INVALID_VALUE, "launch past limits: " what)

Test(faults, launch_past_limits) {
    SUCCEEDS(count_in(65535, 1, 1));
    SUCCEEDS(count_in(1, 16, 64));
    PAST_LIMITS(count_in(65536, 1, 1), "gridDim.y");
    PAST_LIMITS(count_in(0, 1, 1), "gridDim.y");
    PAST_LIMITS(count_in(1, 1025, 1), "blockDim.x");
    PAST_LIMITS(count_in(1, 1, 65), "blockDim.z");
    PAST_LIMITS(count_in(1, 17, 64), "the number of threads");
    SUCCEEDS(LAUNCH("trap_in_thread", 1, 64, &(unsigned){100}));
    PAST_LIMITS(LAUNCH("trap_in_thread", 1, 65, &(unsigned){100}), "the number of threads");
}

Test(faults, shared_memory_past_limits) {
    CUfunction kernel = find_kernel("fill_dynamic_shared");
    CUfunction_attribute limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    SUCCEEDS(fill_dynamic_shared(48 << 10));
    PAST_LIMITS(fill_dynamic_shared(64 << 10), "the size of dynamic shared memory");
    SUCCEEDS(cuFuncSetAttribute(kernel, limit, 64 << 10));
    SUCCEEDS(fill_dynamic_shared(64 << 10));
    FAILS(cuFuncSetAttribute(kernel, limit, 256 << 10), CUDA_ERROR_INVALID_VALUE,
          "exceed the limit");
}

Test(faults, trap) {
    FAILS(LAUNCH("trap_in_thread", 1, THREADS, &(unsigned){37}), CUDA_ERROR_LAUNCH_FAILED,
          "thread (37,0,0)");
}

Test(faults, host_access_to_device_memory) {
    FAILS(cuMemcpyHtoD(out, as_pointer(in), SIZE), CUDA_ERROR_INVALID_VALUE,
          "host access to device memory");

    int ends[2];
    SUCCEEDS(pipe(ends));
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        dup2(ends[1], STDERR_FILENO);
        _exit(*(volatile char *)as_pointer(in) & 0);
    }
    close(ends[1]);
    int status;
    cr_assert(waitpid(child, &status, 0) == child && status != 0, "the access did not crash");
    char message[64] = {0};
    cr_assert_gt(read(ends[0], message, sizeof message - 1), 0);
    cr_assert(strstr(message, "gpusim: host access to device memory"), "%s", message);
}

Test(faults, no_current_context) {
    CUfunction kernel = find_kernel("count");
    CUcontext context;
    SUCCEEDS(cuCtxPopCurrent(&context));
    FAILS(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&out}, NULL),
          CUDA_ERROR_INVALID_CONTEXT, "cuLaunchKernel: no current context");
    FAILS(cuMemAlloc(&in, SIZE), CUDA_ERROR_INVALID_CONTEXT, "no current context");
    FAILS(cuMemsetD8(out, 0, SIZE), CUDA_ERROR_INVALID_CONTEXT, "no current context");
    FAILS(cuMemFree(out), CUDA_ERROR_INVALID_CONTEXT, "no current context");
    FAILS(load_ptx(""), CUDA_ERROR_INVALID_CONTEXT, "no current context");
    SUCCEEDS(cuCtxPushCurrent(context));
    SUCCEEDS(LAUNCH("count", 1, 1, &out));
}
