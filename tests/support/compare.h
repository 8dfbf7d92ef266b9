/* Comparing a tensor with the expected one. Any NaN matches any other, and nothing else. */
#ifndef TESTS_SUPPORT_COMPARE_H
#define TESTS_SUPPORT_COMPARE_H

#include "tests/support/tensors.h"

/* Each returns NULL if the tensors agree, and else says where they differ most, and how. The
 * dtypes and shapes must be the same, and integers and bools always agree exactly. */

/* Bit for bit, so 0 is not -0. */
const char *compare_bits(Arena *arena, const Tensor *actual, const Tensor *expected);

/* No element is more than `steps` values of its dtype away from the expected one. */
const char *compare_steps(Arena *arena, const Tensor *actual, const Tensor *expected, int steps);

/* relative_error is at most `tolerance`. */
const char *compare_relative(Arena *arena, const Tensor *actual, const Tensor *expected,
                             double tolerance);

/* The largest difference, over the largest finite expected magnitude. It is infinite if the shapes
 * differ, or if a NaN or an infinity is not matched. The dtypes may differ. */
double relative_error(const Tensor *actual, const Tensor *expected);

/* The gap between 1 and the next value of a float dtype; 0 for any other. */
double dtype_epsilon(DType dtype);

#endif
