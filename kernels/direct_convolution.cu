/* A convolution with a thread for each element of the result, for the shapes that cuDNN refuses.
 * Every tensor has its channels last. The settings name the dtype, as NARROW or WIDE. */

#ifdef NARROW
#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define JOIN_EXPANDED(a, b) a##b
#define WIDEN JOIN(f32_from_, NARROW)
#define ROUND JOIN(NARROW, _from_f32)
typedef NARROW Element;
typedef f32 Sum;
#else
#define WIDEN
#define ROUND
typedef WIDE Element;
typedef WIDE Sum;
#endif

enum { AXES = 3 };

struct ConvolutionShape {
    i64 dtype, images, channels, filters, groups;
    i64 input[AXES], output[AXES], window[AXES];
    i64 stride[AXES], padding[AXES], dilation[AXES];
};

/* Terms are added in runs of 32, and runs in groups of 32, so that a long sum keeps its digits. */
struct Total {
    Sum run, group, rest;
    u32 count;
};

FUNCTION void add_term(Total &total, Sum term) {
    total.run += term;
    if (++total.count % 32 == 0) {
        total.group += total.run;
        total.run = 0;
    }
    if (total.count % 1024 == 0) {
        total.rest += total.group;
        total.group = 0;
    }
}

/* The input pixel under one tap of the window, or -1 in the padding. Both `place`, which is the
 * result's pixel, and the answer count across images. */
FUNCTION i64 place_under(const ConvolutionShape &shape, i64 place, i64 tap) {
    i64 found = 0, step = 1;
#pragma unroll
    for (int axis = AXES - 1; axis >= 0; axis--) {
        i64 at = place % shape.output[axis] * shape.stride[axis] - shape.padding[axis] +
                 tap % shape.window[axis] * shape.dilation[axis];
        if (at < 0 || at >= shape.input[axis])
            return -1;
        found += at * step;
        step *= shape.input[axis];
        place /= shape.output[axis];
        tap /= shape.window[axis];
    }
    return found + place * step;
}

extern "C" __global__ void direct_convolution(ConvolutionShape shape, const Element *x,
                                              const Element *weight, const Element *bias,
                                              Element *result) {
    i64 depth = shape.channels / shape.groups;
    i64 taps = shape.window[0] * shape.window[1] * shape.window[2];
    i64 count = shape.images * shape.output[0] * shape.output[1] * shape.output[2] * shape.filters;
    for (i64 index = (i64)blockIdx.x * blockDim.x + threadIdx.x; index < count;
         index += (i64)gridDim.x * blockDim.x) {
        i64 filter = index % shape.filters;
        i64 first_channel = filter / (shape.filters / shape.groups) * depth;
        Total total = {};
        for (i64 tap = 0; tap < taps; tap++) {
            i64 place = place_under(shape, index / shape.filters, tap);
            const Element *weights = weight + (filter * taps + tap) * depth;
            for (i64 i = 0; i < depth; i++) {
                Sum value = place < 0 ? 0 : WIDEN(x[place * shape.channels + first_channel + i]);
                add_term(total, value * WIDEN(weights[i]));
            }
        }
        Sum sum = total.run + total.group + total.rest;
        result[index] = ROUND(bias ? sum + WIDEN(bias[filter]) : sum);
    }
}
