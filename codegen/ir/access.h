/* Maps an element of a value to the element of an operand that it reads. For y = transpose(x), the
 * access y[i, j] becomes x[j, i].
 *
 * Fusion uses this to decide what can be inlined, and the kernel builder uses it again to generate
 * the loads, so the two cannot disagree. */
#ifndef CODEGEN_IR_ACCESS_H
#define CODEGEN_IR_ACCESS_H

#include "codegen/ir/index.h"
#include "codegen/ir/value.h"

typedef struct {
    Coordinates coordinates;

    /* Where this is false, the element does not exist and is not used. */
    const Condition *condition;
} Access;

/* The value must be fusible. `chosen` is the one coordinate that `access` does not determine: the
 * index of a gather, for its first operand, or the position along a reduction's row. */
Access access_operand(IndexPool *pool, const Value *value, const Access *access, int operand,
                      const Index *chosen);

/* The element at a row-major position. */
Access access_at(IndexPool *pool, const Value *value, const Index *position);
const Index *access_position(IndexPool *pool, const Value *value, const Access *access);

#endif
