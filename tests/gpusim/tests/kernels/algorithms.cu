/* Textbook kernels, in which threads work together. */

constexpr unsigned ALL = 0xffffffff;
constexpr int TILE = 8;

/* A two-dimensional grid of two-dimensional blocks, with ragged edges. */
extern "C" __global__ void tiled_product(const float *a, const float *b, float *c, int m, int n,
                                         int k) {
    __shared__ float left[TILE][TILE], right[TILE][TILE + 1];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < k; start += TILE) {
        left[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
        right[y][x] = column < n && start + y < k ? b[(start + y) * n + column] : 0;
        __syncthreads();
        for (int i = 0; i < TILE; i++)
            sum += left[y][i] * right[i][x];
        __syncthreads();
    }
    if (row < m && column < n)
        c[row * n + column] = sum;
}

extern "C" __global__ void bitonic_sort(int *values) {
    extern __shared__ int keys[];
    unsigned i = threadIdx.x;
    keys[i] = values[i];
    __syncthreads();
    for (unsigned run = 2; run <= blockDim.x; run *= 2) {
        for (unsigned stride = run / 2; stride; stride /= 2) {
            unsigned partner = i ^ stride;
            if (partner > i && (keys[i] > keys[partner]) == !(i & run)) {
                int held = keys[i];
                keys[i] = keys[partner];
                keys[partner] = held;
            }
            __syncthreads();
        }
    }
    values[i] = keys[i];
}

static __device__ int warp_prefix_sum(int value) {
    for (unsigned distance = 1; distance < 32; distance *= 2) {
        int lower = __shfl_up_sync(ALL, value, distance);
        if (threadIdx.x % 32 >= distance)
            value += lower;
    }
    return value;
}

extern "C" __global__ void prefix_sum(int *values) {
    __shared__ int totals[32];
    unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int sum = warp_prefix_sum(values[threadIdx.x]);
    if (lane == 31)
        totals[warp] = sum;
    __syncthreads();
    int of_warps = warp_prefix_sum(lane < blockDim.x / 32 ? totals[lane] : 0);
    int before = __shfl_sync(ALL, of_warps, warp ? warp - 1 : 0);
    values[threadIdx.x] = warp ? before + sum : sum;
}

/* Eight lanes take a row of 32, and those past the last row exit before the others shuffle. */
extern "C" __global__ void softmax(const float4 *__restrict__ in, float4 *out, unsigned rows) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i / 8 >= rows)
        return;
    float4 v = in[i];
    float peak = fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w));
    for (int distance = 4; distance; distance /= 2)
        peak = fmaxf(peak, __shfl_xor_sync(ALL, peak, distance));
    v = {expf(v.x - peak), expf(v.y - peak), expf(v.z - peak), expf(v.w - peak)};
    double sum = v.x + v.y + v.z + v.w;
    for (int distance = 4; distance; distance /= 2)
        sum += __shfl_down_sync(ALL, sum, distance, 8);
    float scale = 1 / __shfl_sync(ALL, sum, 0, 8);
    out[i] = {v.x * scale, v.y * scale, v.z * scale, v.w * scale};
}

/* One warp keeps the positive values, in order, and passes them through shared memory. */
extern "C" __global__ void keep_positive(const int *in, int *out, unsigned count) {
    __shared__ int staged[32];
    unsigned lane = threadIdx.x;
    for (unsigned start = 0; start < count; start += 32) {
        int value = in[start + lane];
        unsigned keepers = __ballot_sync(ALL, value > 0);
        if (value > 0)
            staged[__popc(keepers & ((1u << lane) - 1))] = value;
        __syncwarp();
        if (lane < __popc(keepers))
            out[lane] = staged[lane];
        __syncwarp();
        out += __popc(keepers);
    }
}

struct summary {
    unsigned histogram[16];
    int least, greatest, negatives, swapped_sum;
    float sum;
};

extern "C" __global__ void summarize(const int *values, summary *out) {
    __shared__ unsigned bins[16];
    int value = values[blockIdx.x * blockDim.x + threadIdx.x];
    if (threadIdx.x < 16)
        bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[value & 15], 1);
    int negatives = __syncthreads_count(value < 0);
    if (threadIdx.x < 16)
        atomicAdd(&out->histogram[threadIdx.x], bins[threadIdx.x]);
    if (threadIdx.x == 0)
        atomicAdd(&out->negatives, negatives);
    atomicMin(&out->least, value);
    atomicMax(&out->greatest, value);
    atomicAdd(&out->sum, value);
    for (int seen = 0, guess = 1; seen != guess;) {
        guess = seen;
        seen = atomicCAS(&out->swapped_sum, guess, guess + value);
    }
}

struct filter {
    char tap_count;
    short offsets[5];
    long long bias;
};

__constant__ int weights[5] = {1, -4, 6, -4, 1};

/* Constant memory, and a struct parameter that is indexed at run time. */
extern "C" __global__ void convolve(const int *in, long long *out, filter filter) {
    long long sum = filter.bias;
    for (int tap = 0; tap < filter.tap_count; tap++)
        sum += weights[tap] * in[(threadIdx.x + filter.offsets[tap]) % blockDim.x];
    out[threadIdx.x] = sum;
}
