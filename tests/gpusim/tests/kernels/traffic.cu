/* Kernels whose traffic can be worked out by hand. */

extern "C" __global__ void copy_strided(const float *__restrict__ in, float *out, unsigned stride) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[i * stride];
}

extern "C" __global__ void copy_vectors(const float4 *__restrict__ in, float4 *out) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[i];
}

/* The lanes part in a loop and in a cold branch, and must store together afterwards. */
extern "C" __global__ void rejoin(float *out) {
    float value = threadIdx.x;
    for (unsigned i = 0; i < threadIdx.x; i++)
        value = value * 0.5f + 1;
    if (__builtin_expect(threadIdx.x % 2, 0))
        value = powf(value, 1.5f);
    out[threadIdx.x] = value;
}

extern "C" __global__ void reverse(short *values) {
    __shared__ short staged[32];
    staged[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = staged[31 - threadIdx.x];
}
