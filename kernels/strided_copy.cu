/* A copy between tensors with any strides, with a thread for each unit of up to 16 bytes. Its
 * writes are coalesced, and its reads only if the source has the same inner axis. It serves the
 * tensors that an executable was not compiled for, so one kernel takes every rank and width. */

enum { MAX_AXES = 9 };

/* runtime/backend.h has the other side. */
struct StridedCopy {
    char *to;
    const char *from;
    const Fault *fault;
    i64 unit_bytes, rank;
    struct {
        i64 size, to_stride, from_stride;
    } axes[MAX_AXES];
};

template <typename Unit> FUNCTION void move(const StridedCopy &copy, i64 to, i64 from) {
    ((Unit *)copy.to)[to] = ((const Unit *)copy.from)[from];
}

extern "C" __global__ void strided_copy(StridedCopy copy, i64 count) {
    if (copy.fault && copy.fault->site)
        return;
    for (i64 unit = (i64)blockIdx.x * blockDim.x + threadIdx.x; unit < count;
         unit += (i64)gridDim.x * blockDim.x) {
        i64 to = 0, from = 0;
        u64 rest = unit;
#pragma unroll
        for (int axis = MAX_AXES - 1; axis >= 0; axis--) {
            if (axis >= copy.rank)
                continue;
            u64 outer = axis ? rest / copy.axes[axis].size : 0;
            i64 place = rest - outer * copy.axes[axis].size;
            to += place * copy.axes[axis].to_stride;
            from += place * copy.axes[axis].from_stride;
            rest = outer;
        }
        switch (copy.unit_bytes) {
        case 1: move<u8>(copy, to, from); break;
        case 2: move<u16>(copy, to, from); break;
        case 4: move<u32>(copy, to, from); break;
        case 8: move<u64>(copy, to, from); break;
        default: move<uint4>(copy, to, from);
        }
    }
}
