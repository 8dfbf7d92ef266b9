/* Making tensors on the host, and reading their elements. */
#ifndef TESTS_SUPPORT_TENSORS_H
#define TESTS_SUPPORT_TENSORS_H

#include "formats/tensor_file.h"

typedef ARRAY(Tensor) Tensors;

/* A copy of `type`, with zeroed data of its own. */
Tensor tensor_allocate(Arena *arena, Tensor type);

/* tensor_of(arena, "x", "f32[2, 2] = 1, -0.5, inf, nan"). One value fills the tensor, and with no
 * `=` it is all zeros. It formats the text first, and aborts on a fault in it. */
Tensor tensor_of(Arena *arena, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);

/* The same notation: "i32[2] = 7, -1". */
const char *tensor_string(Arena *arena, const Tensor *tensor);
const char *tensor_element_string(Arena *arena, const Tensor *tensor, int64_t index);

int64_t tensor_count(const Tensor *tensor);

/* By row-major index. The element may be written if the tensor came from this module. */
void *tensor_element(const Tensor *tensor, int64_t index);
double tensor_real(const Tensor *tensor, int64_t index);
int64_t tensor_integer(const Tensor *tensor, int64_t index);

Tensor *tensors_find(const Tensors *tensors, const char *name); /* or NULL */

#endif
