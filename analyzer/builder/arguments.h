/* Turns a caller's tagged arguments into those that the checker takes. It refuses only what a C
 * compiler would refuse in a model file: a wrong kind, count or name. The rest is for call.h. */
#ifndef ANALYZER_BUILDER_ARGUMENTS_H
#define ANALYZER_BUILDER_ARGUMENTS_H

#include "analyzer/builder/state.h"

typedef struct {
    dtypec_builder *builder;
    const Site *site;
    const ModelFunction *function;

    OpArgument arguments[MAX_PARAMETERS]; /* by parameter */
    int parameter_of[MAX_PARAMETERS];     /* for each of the caller's arguments */
    const Edge *dtype_of;                 /* the tensor that a dtype was taken from, or NULL */
    const Finding *failure;               /* behind the first value of unknown type, or NULL */
} ArgumentReader;

Status read_arguments(ArgumentReader *reader, const dtypec_argument *arguments, size_t count,
                      Error *error);

/* One value or number, for a call that is no function of model.h. It needs no `function`. */
Status read_tensor_argument(ArgumentReader *reader, const dtypec_argument *argument,
                            TensorArgument *tensor, Error *error);

#endif
