/* Which element of an operand one element of a value reads. Fusion asks in order to decide, and
 * the kernel builder asks again in order to compute, so the two cannot disagree. */
#ifndef CODEGEN_IR_ACCESS_H
#define CODEGEN_IR_ACCESS_H

#include "codegen/ir/index.h"
#include "codegen/ir/value.h"

typedef struct {
    Coordinates coordinates;
    const Condition *condition; /* unless it holds, the element does not exist and is not used */
} Access;

/* For any value from VALUE_RESHAPE to VALUE_REDUCE. `chosen` is the coordinate that the access
 * does not give: a gather's index for its first operand, or a reduction's place in its row. */
Access access_operand(IndexPool *pool, const Value *value, const Access *access, int operand,
                      const Index *chosen);

/* The element at a row-major position. */
Access access_at(IndexPool *pool, const Value *value, const Index *position);
const Index *access_position(IndexPool *pool, const Value *value, const Access *access);

#endif
