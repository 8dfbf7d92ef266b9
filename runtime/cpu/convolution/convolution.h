/* What the four implementations of CALL_CONVOLUTION share. A "tap" is one position in the window,
 * and a "place" is a coordinate along one spatial axis. */
#ifndef RUNTIME_CPU_CONVOLUTION_CONVOLUTION_H
#define RUNTIME_CPU_CONVOLUTION_CONVOLUTION_H

#include "runtime/cpu/device.h"
#include "runtime/cpu/micro/microkernels.h"

/* Every convolution has these axes. Those that the call lacks come first, and have size 1. */
enum { PLANES, HEIGHT, WIDTH };

typedef struct {
    int64_t input, output, window, stride, padding, dilation;
} WindowAxis;

typedef struct {
    const Cpu *cpu;
    const Microkernels *micro;
    const BoundCall *bound;
    WindowAxis axes[MAX_WINDOW_AXES];
    int64_t images, channels, filters, groups, group_channels, group_filters;
    int64_t taps;          /* positions in the window */
    int64_t element_bytes; /* of the input and the weight */
    const char *input, *weight;
    const float *bias; /* or NULL */
    float *result;
} Convolution;

/* The place in the input that a tap reads for a place in the result. It may be in the padding. */
static inline int64_t input_place(const WindowAxis *axis, int64_t place, int64_t tap) {
    return place * axis->stride - axis->padding + tap * axis->dilation;
}

static inline bool is_inside(const WindowAxis *axis, int64_t place) {
    return place >= 0 && place < axis->input;
}

/* The first pixel of a row of the input, or NULL in the padding. */
static inline const char *input_row(const Convolution *conv, int64_t image, int64_t plane,
                                    int64_t row) {
    const WindowAxis *axes = conv->axes;
    if (!conv->input || !is_inside(&axes[PLANES], plane) || !is_inside(&axes[HEIGHT], row))
        return NULL;
    row += (image * axes[PLANES].input + plane) * axes[HEIGHT].input;
    return conv->input + row * axes[WIDTH].input * conv->channels * conv->element_bytes;
}

/* As a GEMM whose left operand is read through pointers. It accepts any convolution. */
Status convolve_indirectly(Cpu *cpu, const Convolution *conv, Error *error);

/* Depthwise convolutions, and others whose groups are too narrow for a GEMM. */
bool has_narrow_groups(const Convolution *conv);
Status convolve_directly(Cpu *cpu, const Convolution *conv, Error *error);

/* For a channels-first call. The others are channels-last. */
Status convolve_in_planes(Cpu *cpu, const Convolution *conv, Error *error);

/* Windows of 3 x 3, with fewer multiplications. */
bool suits_winograd(const Convolution *conv);
Status convolve_by_winograd(Cpu *cpu, const Convolution *conv, Error *error);

#endif
