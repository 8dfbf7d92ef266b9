/* The initializer of a Microkernels, for the instruction set that the including file is compiled
 * for. */
#ifndef RUNTIME_CPU_MICRO_ALL_H
#define RUNTIME_CPU_MICRO_ALL_H

#include "runtime/cpu/micro/convolve.h"
#include "runtime/cpu/micro/filters.h"
#include "runtime/cpu/micro/gradients.h"
#include "runtime/cpu/micro/multiply.h"
#include "runtime/cpu/micro/pack.h"
#include "runtime/cpu/micro/planes.h"
#include "runtime/cpu/micro/stream.h"

#define ALL_MICROKERNELS \
    {LANES,              \
     PANEL_COLUMNS,      \
     pack,               \
     transpose_left,     \
     pad_runs,           \
     multiply,           \
     stream,             \
     convolve,           \
     convolve_planes,    \
     transform_input,    \
     transform_result,   \
     is_bounded,         \
     widen_rows,         \
     split_taps,         \
     join_taps,          \
     transform_filters,  \
     multiply_scattered, \
     add_products,       \
     transform_gradient, \
     transform_to_taps}

#endif
