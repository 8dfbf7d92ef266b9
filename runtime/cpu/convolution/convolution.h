/* What the implementations of CALL_CONVOLUTION share. A "tap" is one position in the window, and a
 * "place" is a coordinate along one spatial axis.
 *
 * A transposed convolution is described as the ordinary one that it equals: of stride 1, with its
 * window flipped, over an input whose pixels are spaced out with zeros. */
#ifndef RUNTIME_CPU_CONVOLUTION_CONVOLUTION_H
#define RUNTIME_CPU_CONVOLUTION_CONVOLUTION_H

#include "runtime/cpu/device.h"
#include "runtime/cpu/micro/microkernels.h"

/* Every convolution has these axes. Those that the call lacks come first, and have size 1. */
enum { PLANES, HEIGHT, WIDTH };

typedef struct {
    int64_t input, output, window, stride, padding, dilation;
    int64_t spacing; /* of the input's pixels: 1, or a transposed convolution's stride */
} WindowAxis;

typedef struct {
    const Cpu *cpu;
    const Microkernels *micro;
    const BoundCall *bound;
    bool is_transposed; /* the weight is [channels, filters / groups, flipped window] */
    WindowAxis axes[MAX_WINDOW_AXES];
    int64_t images, channels, filters, groups, group_channels, group_filters;
    int64_t taps;          /* positions in the window */
    int64_t element_bytes; /* of the input */
    const char *input, *weight;
    const float *bias; /* or NULL */
    float *result;
} Convolution;

/* The call's operand 0 under this window, for a result of this shape. It has no weight yet. */
Convolution convolution_of(const Cpu *cpu, const BoundCall *bound, const int64_t *window,
                           const Array *result);

/* ---- Places ------------------------------------------------------------------------------- */

/* The place in the input that a tap reads for a place in the result. It may be in the padding. */
static inline int64_t input_place(const WindowAxis *axis, int64_t place, int64_t tap) {
    return place * axis->stride - axis->padding + tap * axis->dilation;
}

/* The same for any spacing. Between two pixels it is -1. */
static inline int64_t spaced_place(const WindowAxis *axis, int64_t place, int64_t tap) {
    place = input_place(axis, place, tap);
    if (axis->spacing == 1)
        return place;
    return place % axis->spacing ? -1 : place / axis->spacing;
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

static inline int64_t result_pixels(const Convolution *conv) {
    const WindowAxis *axes = conv->axes;
    return conv->images * axes[PLANES].output * axes[HEIGHT].output * axes[WIDTH].output;
}

/* Whether each pixel of the result reads just the same one of the input. */
static inline bool is_pointwise(const Convolution *conv) {
    bool pointwise = conv->taps == 1;
    for (int axis = PLANES; axis <= WIDTH; axis++)
        pointwise &= conv->axes[axis].stride == 1 && !conv->axes[axis].padding;
    return pointwise;
}

/* A tap's place in the window. */
typedef struct {
    int64_t at[MAX_WINDOW_AXES];
} Tap;

static inline Tap tap_at(const Convolution *conv, int64_t tap) {
    int64_t width = conv->axes[WIDTH].window, height = conv->axes[HEIGHT].window;
    return (Tap){{tap / width / height, tap / width % height, tap % width}};
}

static inline void next_tap(const Convolution *conv, Tap *tap) {
    for (int axis = WIDTH; axis >= PLANES && ++tap->at[axis] == conv->axes[axis].window; axis--)
        tap->at[axis] = 0;
}

/* Neighbouring pixels of one row of the result. A range of pixels is walked as such runs, until one
 * has a count of 0. */
typedef struct {
    int64_t pixel, count, image, plane, row, column;
} RowRun;

static inline RowRun first_run(const Convolution *conv, int64_t first, int64_t end) {
    int64_t width = conv->axes[WIDTH].output, height = conv->axes[HEIGHT].output;
    int64_t row = first / width, planes = conv->axes[PLANES].output;
    return (RowRun){first,
                    smaller(width - first % width, end - first),
                    row / height / planes,
                    row / height % planes,
                    row % height,
                    first % width};
}

static inline void next_run(const Convolution *conv, RowRun *run, int64_t end) {
    run->pixel += run->count;
    run->count = smaller(conv->axes[WIDTH].output, end - run->pixel);
    run->column = 0;
    if (++run->row < conv->axes[HEIGHT].output)
        return;
    run->row = 0;
    if (++run->plane == conv->axes[PLANES].output)
        *run = (RowRun){run->pixel, run->count, run->image + 1};
}

/* ---- The weight --------------------------------------------------------------------------- */

/* Some channels of the panel of a group's filters that starts at `filter`. */
typedef struct {
    int64_t group, filter, channel, channels;
} FilterBlock;

/* Rounds up to an odd number of cache lines. Rows that lie so far apart do not compete for one set
 * of the cache. */
int64_t in_odd_lines(int64_t floats);

/* The filters of a group's first panel, in whole vectors. */
int64_t widest_panel(const Convolution *conv);

/* `stage` has room for staging_floats(). */
StagedFilters stage_filters(const Convolution *conv, const FilterBlock *block, float *stage);
int64_t staging_floats(const Convolution *conv, int64_t channels);

/* The memory that stage_filters will read. */
Lookahead look_at_filters(const Convolution *conv, const FilterBlock *block);

/* ---- Methods ------------------------------------------------------------------------------ */

/* As a GEMM whose left operand is read through pointers. It accepts any but a spaced input. */
Status convolve_indirectly(Cpu *cpu, const Convolution *conv, Error *error);

/* Depthwise convolutions, and others whose groups are too narrow for a GEMM. */
bool has_narrow_groups(const Convolution *conv);
Status convolve_directly(Cpu *cpu, const Convolution *conv, Error *error);

/* For a spaced input, or a small one, in f32. */
Status convolve_by_taps(Cpu *cpu, const Convolution *conv, Error *error);

/* For a channels-first call. The others are channels-last. */
Status convolve_in_planes(Cpu *cpu, const Convolution *conv, Error *error);

/* Windows of 3 x 3, with fewer multiplications. */
bool suits_winograd(const Convolution *conv);
Status convolve_by_winograd(Cpu *cpu, const Convolution *conv, Error *error);

/* Whether Winograd's algorithm can take the values of this dense f32 operand. True in a dry run. */
bool is_bounded(const Convolution *conv, const Array *x);

#endif
