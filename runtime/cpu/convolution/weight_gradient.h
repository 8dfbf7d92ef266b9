/* What the methods of CALL_WEIGHT_GRADIENT share. weight_gradient.c explains the division of the
 * work. */
#ifndef RUNTIME_CPU_CONVOLUTION_WEIGHT_GRADIENT_H
#define RUNTIME_CPU_CONVOLUTION_WEIGHT_GRADIENT_H

#include "runtime/cpu/convolution/convolution.h"

/* One task's filters and channels of a group, and the terms that it sums: pixels or tiles. */
typedef struct {
    const Convolution *conv;
    const char *gradient; /* of the convolution's result */
    int64_t group, filter, filters, channel, channels, first, end;
    float *scratch;

    float *result;         /* where the first filter's first channel goes */
    int64_t result_stride; /* between filters */
    float *joined;         /* for store_filter */
} GradientBlock;

typedef struct {
    void (*sum)(const GradientBlock *block);
    int64_t filters, channels; /* at most, in a block */
    int64_t terms, min_terms;  /* in all, and in a block unless it has all */
    int64_t scratch_floats;
} GradientMethod;

/* Stores the block's filter of this number, from sums[tap][channel]. It reads up to MAX_LANES rows
 * past the last tap. */
void store_filter(const GradientBlock *block, int64_t filter, const float *sums,
                  int64_t tap_stride);

GradientMethod winograd_gradient_method(const Convolution *conv);

#endif
