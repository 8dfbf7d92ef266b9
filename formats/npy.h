/* NumPy's .npy files: the part of tensor_file.h that knows that format. */
#ifndef FORMATS_NPY_H
#define FORMATS_NPY_H

#include "base/file.h"
#include "formats/tensor_file.h"

bool npy_recognize(Bytes content);

/* Takes versions 1 to 3, in C or Fortran order and of either endianness. The data points into
 * `content` if it is little-endian and in C order, and is otherwise a copy that is. The tensor is
 * named as the file is, less its folder and ".npy". */
Status npy_parse(Arena *arena, Bytes content, const char *path, StoredTensor *stored, Error *error);

/* Fails if NumPy has no such dtype. */
Status npy_check_writable(const char *path, const Tensor *tensor, Error *error);

/* As tensor_file_write, for exactly one tensor. */
Status npy_write(Arena *arena, const char *path, const Tensor *tensors, int count, Error *error);

#endif
