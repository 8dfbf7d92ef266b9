/* Each kernel is sound or faulty according to its arguments. */

constexpr unsigned ALL = 0xffffffff;

extern "C" __global__ void copy(const int *in, int *out, int shift) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[i + shift];
}

extern "C" __global__ void copy_vectors(const int4 *in, int4 *out) {
    out[threadIdx.x] = in[threadIdx.x];
}

extern "C" __global__ void count(int *total) {
    atomicAdd(total, 1);
}

extern "C" __global__ void read_shared(int *out, unsigned writers, int byte_offset) {
    __shared__ int first[64], second[64];
    if (threadIdx.x + blockIdx.x < writers)
        first[threadIdx.x] = threadIdx.x;
    second[threadIdx.x] = 1;
    __syncthreads();
    out[threadIdx.x] =
        *(int *)((char *)&first[threadIdx.x] + byte_offset) + second[threadIdx.x ^ 1];
}

extern "C" __global__ void fill_dynamic_shared(int *out) {
    extern __shared__ int dynamic[];
    dynamic[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = dynamic[threadIdx.x ^ 1];
}

extern "C" __global__ void read_local(int *out, int written, int index) {
    int values[8];
    for (int i = 0; i < written; i++)
        values[i] = i * threadIdx.x;
    out[threadIdx.x] = values[index];
}

enum separator { NOTHING, WARP_BARRIER, BLOCK_BARRIER };

static __device__ void separate(separator separator) {
    if (separator == WARP_BARRIER)
        __syncwarp();
    if (separator == BLOCK_BARRIER)
        __syncthreads();
}

/* Each thread writes its slot, reads its partner's and writes its own again. */
extern "C" __global__ void exchange(int *out, int distance, separator before_read,
                                    separator after_read) {
    __shared__ volatile int slots[64];
    slots[threadIdx.x] = 0;
    __syncthreads();
    slots[threadIdx.x] = threadIdx.x;
    separate(before_read);
    out[threadIdx.x] = slots[threadIdx.x ^ distance];
    separate(after_read);
    slots[threadIdx.x] = 0;
}

extern "C" __global__ void share_one_slot(int *out, unsigned plain_writers) {
    __shared__ int slot;
    if (threadIdx.x == 0)
        slot = 0;
    __syncthreads();
    if (threadIdx.x < plain_writers)
        slot = threadIdx.x;
    else
        atomicAdd(&slot, 1);
    __syncthreads();
    *out = slot;
}

extern "C" __global__ void exit_before_barrier(int *out, unsigned stayers) {
    if (threadIdx.x >= stayers)
        return;
    __syncthreads();
    out[threadIdx.x] = 1;
}

extern "C" __global__ void barrier_in_each_branch(volatile int *out, unsigned split) {
    if (threadIdx.x < split) {
        out[threadIdx.x] = 1;
        __syncthreads();
        out[threadIdx.x] += 2;
    } else {
        __syncthreads();
        atomicAdd((int *)out, 1);
    }
}

extern "C" __global__ void shuffle_among(int *out, unsigned takers, unsigned mask, int source) {
    int value = threadIdx.x;
    if (threadIdx.x < takers)
        value = __shfl_sync(mask, value, source);
    __syncthreads();
    out[threadIdx.x] = value;
}

extern "C" __global__ void shuffle_after_exit(int *out, unsigned stayers, int source) {
    if (threadIdx.x < stayers)
        out[threadIdx.x] = __shfl_sync(ALL, threadIdx.x, source);
}

extern "C" __global__ void __launch_bounds__(64) trap_in_thread(unsigned thread) {
    if (threadIdx.x == thread)
        __trap();
}
