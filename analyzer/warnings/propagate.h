/* The range of an op's result, as it would be if its dtype held every number. */
#ifndef ANALYZER_WARNINGS_PROPAGATE_H
#define ANALYZER_WARNINGS_PROPAGATE_H

#include "analyzer/typing/apply.h"

/* `operands` has the range of each, after its conversion. */
Range propagate_range(Builder *builder, const Application *application, const Range *operands,
                      const Edge *result);

#endif
