/* One safetensors file: the part of tensor_file.h that knows the format. */
#ifndef FORMATS_SAFETENSORS_H
#define FORMATS_SAFETENSORS_H

#include <jansson.h>

#include "base/file.h"
#include "formats/tensor_file.h"

/* Whether it starts with a header's length and then something like a header, as far as it goes. */
bool safetensors_recognize(Bytes content);

/* Appends the tensors of `content`, which came from `file->path`, in the order of their data. */
Status safetensors_parse(Arena *arena, Bytes content, TensorFile *file, Error *error);

/* A JSON object without duplicate keys, which lives as long as the arena. A message says only what
 * is wrong and where: the caller puts the file's name in front. */
Status parse_json_object(Arena *arena, Bytes text, json_t **object, Error *error);

/* NULL unless the value is a string with no NUL in it. */
const char *plain_json_string(const json_t *value);

#endif
