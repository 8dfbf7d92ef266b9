/* An assertion on sizes is checked by the host. Any other is a kernel of its own, which reports
 * through the run's Fault as a bad index does, and so costs no wait for the device. */
#include "codegen/lower/lowering.h"

void lower_assertion(Lowering *lowering) {
    IrProgram *program = lowering->program;
    const Node *condition = lowering->node->operands[0];
    if (condition->op == OP_SIZE && !condition->shape.rank) {
        value_create(program, (Value){VALUE_REQUIRE, .size = condition->attributes.value}, NULL, 0);
        return;
    }
    Value *holds = widen(program, operand_value(lowering, 0));
    holds = split_reduce(program, OP_AND, holds, axis_bit(holds->shape.rank) - 1);
    Value *check =
        value_create(program, (Value){VALUE_CHECK_NONZERO, holds->dtype, holds->shape}, &holds, 1);
    /* Nothing reads it, and it must run here: before what it guards, and on this path alone. */
    value_create(program, (Value){VALUE_KEEP}, &check, 1);
}
