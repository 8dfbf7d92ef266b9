#include "runtime/cpu/convolution/convolution.h"

#include "runtime/cpu/calls.h"

Convolution convolution_of(const Cpu *cpu, const BoundCall *bound, const int64_t *window,
                           const Array *result) {
    const Array *x = &bound->operands[0];
    const Call *call = bound->call;
    Convolution conv = {.cpu = cpu,
                        .micro = microkernels_for(cpu->isa),
                        .bound = bound,
                        .is_transposed = call->window.is_transposed,
                        .images = x->sizes[0],
                        .channels = x->sizes[1],
                        .filters = result->sizes[1],
                        .groups = call->window.groups,
                        .group_channels = x->sizes[1] / call->window.groups,
                        .group_filters = result->sizes[1] / call->window.groups,
                        .taps = 1,
                        .element_bytes = dtype_bytes(x->dtype),
                        .input = x->address,
                        .result = (float *)bound->result.address};
    for (int i = 0; i < MAX_WINDOW_AXES; i++) {
        int own = i - MAX_WINDOW_AXES + x->rank - 2;
        WindowAxis *axis = &conv.axes[i];
        *axis = (WindowAxis){1, 1, 1, 1, 0, 1, 1};
        if (own >= 0)
            *axis = (WindowAxis){x->sizes[own + 2],
                                 result->sizes[own + 2],
                                 window[own],
                                 call->window.stride[own],
                                 call->window.padding[own],
                                 call->window.dilation[own],
                                 1};
        if (conv.is_transposed) {
            axis->spacing = axis->stride;
            axis->stride = 1;
            axis->padding = (axis->window - 1) * axis->dilation - axis->padding;
        }
        conv.taps *= axis->window;
    }
    return conv;
}

static bool has_spacing(const Convolution *conv) {
    const WindowAxis *axes = conv->axes;
    return axes[PLANES].spacing > 1 || axes[HEIGHT].spacing > 1 || axes[WIDTH].spacing > 1;
}

/* Packing all of a weight that changes takes longer than multiplying a few pixels by it. */
static bool has_few_pixels(const Convolution *conv) {
    enum { MIN_CHANNELS = 32 };
    return !conv->bound->operands[1].is_constant && conv->element_bytes == 4 &&
           conv->group_channels >= MIN_CHANNELS && result_pixels(conv) <= FEW_PIXELS;
}

Status cpu_convolution(Cpu *cpu, const BoundCall *bound, Error *error) {
    Convolution conv = convolution_of(cpu, bound, &bound->operands[1].sizes[2], &bound->result);
    conv.weight = bound->operands[1].address;
    conv.bias = (const float *)bound->operands[2].address;
    if (bound->call->window.in_planes)
        return convolve_in_planes(cpu, &conv, error);
    if (has_narrow_groups(&conv))
        return convolve_directly(cpu, &conv, error);
    if (has_spacing(&conv))
        return convolve_by_taps(cpu, &conv, error);
    if (suits_winograd(&conv))
        return convolve_by_winograd(cpu, &conv, error);
    if (has_few_pixels(&conv))
        return convolve_by_taps(cpu, &conv, error);
    return convolve_indirectly(cpu, &conv, error);
}
