#include "runtime/cpu/convolution/convolution.h"

#include "runtime/cpu/calls.h"

Status cpu_convolution(Cpu *cpu, const BoundCall *bound, Error *error) {
    const Array *x = &bound->operands[0], *weight = &bound->operands[1];
    const Call *call = bound->call;
    Convolution conv = {.cpu = cpu,
                        .micro = microkernels_for(cpu->isa),
                        .bound = bound,
                        .images = x->sizes[0],
                        .channels = x->sizes[1],
                        .filters = weight->sizes[0],
                        .groups = call->window.groups,
                        .group_channels = weight->sizes[1],
                        .group_filters = weight->sizes[0] / call->window.groups,
                        .taps = 1,
                        .element_bytes = dtype_bytes(x->dtype),
                        .input = x->address,
                        .weight = weight->address,
                        .bias = (const float *)bound->operands[2].address,
                        .result = (float *)bound->result.address};
    for (int axis = 0; axis < MAX_WINDOW_AXES; axis++) {
        int own = axis - MAX_WINDOW_AXES + x->rank - 2;
        conv.axes[axis] = (WindowAxis){1, 1, 1, 1, 0, 1};
        if (own >= 0)
            conv.axes[axis] = (WindowAxis){x->sizes[own + 2],         bound->result.sizes[own + 2],
                                           weight->sizes[own + 2],    call->window.stride[own],
                                           call->window.padding[own], call->window.dilation[own]};
        conv.taps *= conv.axes[axis].window;
    }
    if (call->window.in_planes)
        return convolve_in_planes(cpu, &conv, error);
    if (has_narrow_groups(&conv))
        return convolve_directly(cpu, &conv, error);
    if (suits_winograd(&conv))
        return convolve_by_winograd(cpu, &conv, error);
    return convolve_indirectly(cpu, &conv, error);
}
