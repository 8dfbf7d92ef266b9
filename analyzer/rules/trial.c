/* The helpers that framework.h offers to the rule sets. */
#include "analyzer/rules/framework.h"

static DType after_autocast(const Trial *trial, OperandType type) {
    DType region = trial->question->autocast;
    if (!region || type.form == FORM_LITERAL || !among(type.dtype, FP8 | HALVES | F32))
        return type.dtype;
    switch (trial->rule->autocast) {
    case AUTOCAST_LOWERS: return region;
    case AUTOCAST_TO_F32: return DT_F32;
    default: return type.dtype;
    }
}

OperandType operand(const Trial *trial, int index) {
    const Question *question = trial->question;
    if (index >= question->operand_count || question->operands[index].form == FORM_ABSENT)
        return (OperandType){FORM_ABSENT};
    OperandType type = question->operands[index];
    type.dtype = after_autocast(trial, type);
    type.weak = trial->framework->weak_types && type.dtype != DT_BOOL &&
                (type.weak || type.form == FORM_LITERAL);
    return type;
}

int next_value(const Trial *trial, int index) {
    const Question *question = trial->question;
    while (++index < question->operand_count) {
        OperandType type = question->operands[index];
        if (type.form != FORM_ABSENT && operand_role(question->op, index, type.dtype) == ROLE_VALUE)
            return index;
    }
    return -1;
}

int first_value(const Trial *trial) {
    return next_value(trial, -1);
}

DType own_dtype(const Trial *trial, OperandType type) {
    if (type.form != FORM_LITERAL)
        return type.dtype;
    return rules_literal_dtype(trial->question->rules, type.dtype);
}

bool refuse(Trial *trial, Refusal refusal, int culprit, int other) {
    trial->verdict = (Verdict){.refusal = refusal, .culprit = culprit, .other = other};
    return false;
}

bool refuse_unless_among(Trial *trial, int index, DTypes set, Refusal refusal) {
    OperandType type = operand(trial, index);
    if (type.form == FORM_ABSENT || among(own_dtype(trial, type), set))
        return true;
    refuse(trial, refusal, index, -1);
    trial->verdict.wanted = dtypes_describe(set);
    return false;
}

void compute_in(Trial *trial, DType dtype) {
    for (int i = first_value(trial); i >= 0; i = next_value(trial, i))
        trial->conversions[i].dtype = dtype;
    if (op_traits(trial->question->op)->signature != SIGNATURE_PREDICATE)
        trial->verdict.computed = dtype;
}

bool fold(Trial *trial, OperandType (*join)(const Trial *, OperandType, OperandType)) {
    int leader = first_value(trial); /* the operand that the common dtype last came from */
    OperandType common = operand(trial, leader);
    for (int i = next_value(trial, leader); i >= 0; i = next_value(trial, i)) {
        OperandType joined = join(trial, common, operand(trial, i));
        if (!joined.dtype)
            return refuse(trial, REFUSAL_NO_PROMOTION, leader, i);
        if (joined.dtype != common.dtype)
            leader = i;
        common = joined;
    }
    common.dtype = own_dtype(trial, common);
    trial->common = common;
    return true;
}

/* The first tensor; among literals alone, the first of the highest category. */
static int leading_value(const Trial *trial) {
    int leader = first_value(trial);
    for (int i = first_value(trial); i >= 0; i = next_value(trial, i)) {
        OperandType type = operand(trial, i);
        if (type.form != FORM_LITERAL)
            return i;
        if (dtype_category(type.dtype) > dtype_category(operand(trial, leader).dtype))
            leader = i;
    }
    return leader;
}

bool one_dtype_any_literal(Trial *trial) {
    int leader = leading_value(trial);
    trial->common = operand(trial, leader);
    trial->common.dtype = own_dtype(trial, trial->common);
    for (int i = first_value(trial); i >= 0; i = next_value(trial, i)) {
        OperandType type = operand(trial, i);
        if (type.form != FORM_LITERAL && type.dtype != trial->common.dtype)
            return refuse(trial, REFUSAL_MISMATCH, leader, i);
        trial->common.weak = trial->common.weak && type.weak;
    }
    return true;
}

bool one_dtype(Trial *trial) {
    if (!one_dtype_any_literal(trial))
        return false;
    for (int i = first_value(trial); i >= 0; i = next_value(trial, i))
        if (dtype_category(operand(trial, i).dtype) > dtype_category(trial->common.dtype))
            return refuse(trial, REFUSAL_MISMATCH, leading_value(trial), i);
    return true;
}

bool first_decides(Trial *trial) {
    trial->common = operand(trial, first_value(trial));
    trial->common.dtype = own_dtype(trial, trial->common);
    return true;
}
