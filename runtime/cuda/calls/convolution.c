/* CALL_CONVOLUTION: by cuDNN, in batches of images that fit its 32-bit sizes. Whatever it refuses
 * goes to a slow kernel of our own, which accepts anything. */
#include "base/integer.h"
#include "runtime/cuda/calls.h"
#include "runtime/cuda/libraries/cudnn.h"
#include "runtime/cuda/template.h"

extern const char kernels_direct_convolution[];

enum { THREADS = 256, MAX_BLOCKS = 1 << 20 };

/* So many images fill a whole number of 16-byte words, whatever their size. */
enum { ALIGNED_IMAGES = 8 };

static Convolution convolution_of(const BoundCall *bound) {
    const Array *x = &bound->operands[0], *weight = &bound->operands[1], *result = &bound->result;
    const Call *call = bound->call;
    ConvolutionShape shape = {result->dtype, x->sizes[0], x->sizes[1], result->sizes[1],
                              call->window.groups};
    int missing = MAX_WINDOW_AXES - (x->rank - 2);
    for (int axis = 0; axis < MAX_WINDOW_AXES; axis++) {
        int own = axis - missing;
        shape.input[axis] = own < 0 ? 1 : x->sizes[2 + own];
        shape.output[axis] = own < 0 ? 1 : result->sizes[2 + own];
        shape.window[axis] = own < 0 ? 1 : weight->sizes[2 + own];
        shape.stride[axis] = own < 0 ? 1 : call->window.stride[own];
        shape.padding[axis] = own < 0 ? 0 : call->window.padding[own];
        shape.dilation[axis] = own < 0 ? 1 : call->window.dilation[own];
    }
    return (Convolution){shape, x->address, weight->address, bound->operands[2].address,
                         result->address};
}

static Status convolve_directly(Cuda *cuda, Convolution job, Error *error) {
    static const char *const settings[DTYPE_COUNT] = {[DT_F16] = "#define NARROW f16",
                                                      [DT_BF16] = "#define NARROW bf16",
                                                      [DT_F32] = "#define WIDE f32",
                                                      [DT_F64] = "#define WIDE f64"};
    CUfunction function;
    TRY(cuda_template(cuda, kernels_direct_convolution, settings[job.shape.dtype],
                      "direct_convolution", &function, error));
    int64_t count = job.shape.images * convolution_places(job.shape.output) * job.shape.filters;
    CudaLaunch launch = {{smaller(divide_up(count, THREADS), MAX_BLOCKS)}, {THREADS}};
    return cuda_launch(cuda, function, launch,
                       (void *[]){&job.shape, &job.x, &job.weight, &job.bias, &job.result}, error);
}

static Status convolve_by_cudnn(Cuda *cuda, const Convolution *whole, Error *error) {
    const ConvolutionShape *shape = &whole->shape;
    int64_t input = shape->channels * convolution_places(shape->input);
    int64_t output = shape->filters * convolution_places(shape->output);
    int64_t weight =
        shape->filters * (shape->channels / shape->groups) * convolution_places(shape->window);
    int64_t most = CUDNN_MAX_ELEMENTS / larger(input, output);
    if (!input || !most || weight > CUDNN_MAX_ELEMENTS)
        return FAIL(error, DTYPEC_UNSUPPORTED, "a tensor is empty, or too large for cuDNN");
    if (most < shape->images && most > ALIGNED_IMAGES)
        most -= most % ALIGNED_IMAGES;

    int bytes = dtype_bytes((DType)shape->dtype);
    for (int64_t first = 0; first < shape->images; first += most) {
        Convolution part = *whole;
        part.shape.images = smaller(most, shape->images - first);
        part.x += first * input * bytes;
        part.result += first * output * bytes;
        TRY(cuda_cudnn_convolve(cuda, &part, error));
    }
    return DTYPEC_OK;
}

Status cuda_convolution(Cuda *cuda, const BoundCall *bound, Error *error) {
    Convolution job = convolution_of(bound);
    Status status = convolve_by_cudnn(cuda, &job, error);
    cuda->follows_kernel = false;
    if (status != DTYPEC_UNSUPPORTED || cuda->is_probing)
        return status;
    return convolve_directly(cuda, job, error);
}
