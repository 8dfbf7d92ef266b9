/* The range of an op's result, as it would be if its dtype held every number.
 *
 * This is interval arithmetic. If a is in [0, 4095] and b in [-2, 3], then a * b is in [-8190,
 * 12285]: the least and greatest products of their ends. An op with no rule here has an unknown
 * range. values.c then compares the range with what the dtype can hold. */
#ifndef ANALYZER_WARNINGS_PROPAGATE_H
#define ANALYZER_WARNINGS_PROPAGATE_H

#include "analyzer/typing/apply.h"

/* `operands` has the range of each, after its conversion. */
Range propagate_range(Builder *builder, const Application *application, const Range *operands,
                      const Edge *result);

#endif
