/* The dtypes that a node may have once every cast is explicit, as its op's row in ops.def gives
 * them. Which casts a framework would insert is the analyzer's business. */
#include "graph/infer.h"

/* Gives the values' dtype, or DT_NO_DTYPE if there are none. */
static Status check_operands(Inference *in, DType *common) {
    Op op = in->node->op;
    Domain values = op_traits(op)->domain;
    *common = DT_NO_DTYPE;
    for (int i = 0; i < in->node->operand_count; i++) {
        if (!in->node->operands[i])
            continue;
        DType dtype = in->node->operands[i]->dtype;
        const Parameter *operand = op_operand(op, i);
        if (operand->keeps_dtype || op_operand_role(op, i, dtype) != ROLE_VALUE) {
            if (!domain_has(operand->domain, dtype))
                return REFUSE(in, "needs %s for its %s, not %s",
                              domain_description(operand->domain), operand->name,
                              dtype_name(dtype));
        } else if (*common && dtype != *common) {
            return REFUSE(in, "needs one dtype, but was given %s and %s", dtype_name(*common),
                          dtype_name(dtype));
        } else if (!domain_has(values, dtype)) {
            return REFUSE(in, "needs %s, not %s", domain_description(values), dtype_name(dtype));
        } else {
            *common = dtype;
        }
    }
    return DTYPEC_OK;
}

static Status check_result(Inference *in, OpResult result, DType common) {
    DType given = in->node->dtype;
    if (!common || result.rule == RESULT_CHOSEN || result.rule == RESULT_POSITIONS) {
        if (!domain_has(result.domain, given))
            return REFUSE(in, "needs %s for its result, not %s", domain_description(result.domain),
                          given ? dtype_name(given) : "DT_NO_DTYPE");
        return DTYPEC_OK;
    }
    DType wanted = result.rule == RESULT_REAL_PART ? dtype_real_part(common) : common;
    if (given != wanted)
        return REFUSE(in, "of %s gives %s, not %s", dtype_name(common), dtype_name(wanted),
                      dtype_name(given));
    return DTYPEC_OK;
}

Status infer_dtype(Inference *in) {
    Node *node = in->node;
    DType common;
    TRY(check_operands(in, &common));
    if (op_result_count(node->op))
        return check_result(in, op_result(node->op), common);
    node->dtype = node->op == OP_NEXT ? DT_NO_DTYPE : common;
    return DTYPEC_OK;
}
