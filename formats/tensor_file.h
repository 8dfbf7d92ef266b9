/* Named tensors on disk: safetensors files, checkpoints made of them, and .npy files. */
#ifndef FORMATS_TENSOR_FILE_H
#define FORMATS_TENSOR_FILE_H

#include <dtypec/runtime.h>

#include "base/arena.h"
#include "base/map.h"
#include "graph/dtype.h"

typedef dtypec_tensor Tensor;

typedef struct {
    /* Its data points into a mapping, at any alignment. If dtypec has no such dtype, or cannot
     * hold its rank, the dtype is DT_NO_DTYPE: a file may hold tensors that no model uses. */
    Tensor tensor;
    const char *stored_type; /* as the file has it, for messages: "F8_E8M0[4, 4]" */
    const char *path;        /* of the file that holds it */
    bool is_in_file;         /* its data has not been converted */
} StoredTensor;

typedef struct {
    const char *path;
    ARRAY(StoredTensor) tensors; /* sorted by name */
} TensorFile;

/* Opens a safetensors file, a shard index, a model folder, an .npy file or a folder of those, until
 * the arena is freed. It reads and verifies headers only, and the data is paged in when it is
 * touched; but an .npy file in another order or endianness is converted at once. */
Status tensor_file_open(Arena *arena, const char *path, TensorFile **file, Error *error);

const StoredTensor *tensor_file_find(const TensorFile *file, const char *name); /* or NULL */

/* For a TensorFile that was put together in memory. */
void tensor_file_sort(TensorFile *file);

/* Writes one safetensors file, whole or not at all. */
Status tensor_file_write(Arena *arena, const char *path, const Tensor *tensors, int count,
                         Error *error);

/* False if the rank, a size or the dtype is invalid, or the product overflows. */
bool tensor_bytes(const Tensor *tensor, size_t *bytes);

const char *tensor_type_string(Arena *arena, const Tensor *tensor); /* "bf16[2, 64]" */

#endif
