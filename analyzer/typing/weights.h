/* Checks a model's parameters against a checkpoint. */
#ifndef ANALYZER_TYPING_WEIGHTS_H
#define ANALYZER_TYPING_WEIGHTS_H

#include "analyzer/typing/apply.h"
#include "formats/tensor_file.h"

/* The name under which the checkpoint has a parameter, by the rule of --weights-prefix, which
 * may be NULL. */
const char *weights_stored_name(Arena *arena, const char *rule, const char *name);

/* For dt_param: reports a tensor that is missing or has another type. */
void weights_verify(Builder *builder, const TensorFile *file, const Application *application);

/* For dt_weight: fills in the dtype and shape, or reports why not and returns false. `file` may
 * be NULL. */
bool weights_look_up(Builder *builder, const TensorFile *file, Application *application);

#endif
