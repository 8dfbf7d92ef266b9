/* The tensors that --inputs names. */
#ifndef CLI_COMMANDS_INPUTS_H
#define CLI_COMMANDS_INPUTS_H

#include "cli/arguments.h"
#include "formats/tensor_file.h"

/* All the files as one, or NULL if there are none. Where a name is in two, the later counts.
 * NAME=FILE gives that name to the file's only tensor. */
Status inputs_open(Arena *arena, const Arguments *arguments, const TensorFile **inputs,
                   Error *error);

/* The tensors of `first`, and those of `second` whose names it lacks, under the path of `first`. */
TensorFile *inputs_join(Arena *arena, const TensorFile *first, const TensorFile *second);

#endif
