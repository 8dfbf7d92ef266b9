/* The helpers that framework.h offers to the rule sets. */
#include "analyzer/rules/framework.h"

static bool has_f32_tensor(const Question *question) {
    for (int i = 0; i < question->operand_count; i++)
        if (question->operands[i].form != FORM_ABSENT && question->operands[i].dtype == DT_F32)
            return true;
    return false;
}

static DType after_autocast(const Trial *trial, OperandType type) {
    DType region = trial->question->autocast;
    if (!region || type.form == FORM_LITERAL || !among(type.dtype, FP8 | HALVES | F32))
        return type.dtype;
    switch (trial->rule->autocast) {
    case AUTOCAST_LOWERS: return trial->question->requested ? type.dtype : region;
    case AUTOCAST_TO_F32: return DT_F32;
    case AUTOCAST_WIDEST: return has_f32_tensor(trial->question) ? DT_F32 : type.dtype;
    case AUTOCAST_UNDER_LITERAL:
        return trial->question->operands[0].form == FORM_LITERAL ? DT_F32 : type.dtype;
    default: return type.dtype;
    }
}

OperandType operand(const Trial *trial, int index) {
    const Question *question = trial->question;
    if (index >= question->operand_count || question->operands[index].form == FORM_ABSENT)
        return (OperandType){FORM_ABSENT};
    OperandType type = question->operands[index];
    type.dtype = after_autocast(trial, type);
    if (index == 0 && trial->rule->method)
        type = (OperandType){type.form == FORM_LITERAL ? FORM_SCALAR : type.form,
                             own_dtype(trial, type)};
    type.weak = trial->framework->weak_types && type.dtype != DT_BOOL &&
                (type.weak || type.form == FORM_LITERAL);
    return type;
}

int next_value(const Trial *trial, int index) {
    const Question *question = trial->question;
    while (++index < question->operand_count) {
        OperandType type = question->operands[index];
        if (type.form != FORM_ABSENT &&
            op_operand_role(question->op, index, type.dtype) == ROLE_VALUE)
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

/* The value to blame for the common dtype: the first that has it, else the first. */
static int source_of_common(const Trial *trial) {
    for (int i = first_value(trial); i >= 0; i = next_value(trial, i))
        if (own_dtype(trial, operand(trial, i)) == trial->common.dtype)
            return i;
    return first_value(trial);
}

bool refuse_unless_kernel(Trial *trial, DTypes kernels) {
    if (among(trial->common.dtype, kernels))
        return true;
    refuse(trial, REFUSAL_UNSUPPORTED, source_of_common(trial), -1);
    trial->verdict.wanted = dtypes_describe(kernels & trial->framework->dtypes);
    return false;
}

bool refuse_unless_alike(Trial *trial, int first, int second) {
    OperandType a = operand(trial, first);
    OperandType b = operand(trial, second);
    bool tensors = (a.form == FORM_TENSOR || a.form == FORM_SCALAR) &&
                   (b.form == FORM_TENSOR || b.form == FORM_SCALAR);
    return !tensors || a.dtype == b.dtype || refuse(trial, REFUSAL_MISMATCH, first, second);
}

void compute_in(Trial *trial, DType dtype) {
    for (int i = first_value(trial); i >= 0; i = next_value(trial, i))
        trial->conversions[i].dtype = dtype;
    if (op_traits(trial->question->op)->signature != SIGNATURE_PREDICATE)
        trial->verdict.computed = dtype;
}

bool give_dtype(Trial *trial, DType dtype) {
    trial->verdict.computed = trial->verdict.result = dtype;
    return true;
}

bool blends(const Trial *trial) {
    return trial->question->mode >= DT_LINEAR;
}

bool blends_only_floats(Trial *trial) {
    return !blends(trial) || refuse_unless_kernel(trial, INEXACT);
}

bool counts_or_weights(Trial *trial) {
    OperandType weights = operand(trial, 1);
    bool counts = weights.form == FORM_ABSENT;
    return give_dtype(trial, counts ? trial->framework->default_int : own_dtype(trial, weights));
}

bool counts_in_i64(Trial *trial) {
    return give_dtype(trial, DT_I64);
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

/* Of the values before `end`: the first tensor, or else the first literal of the highest category.
 */
static int leading_value(const Trial *trial, int end) {
    int leader = first_value(trial);
    for (int i = leader; i >= 0 && i < end; i = next_value(trial, i)) {
        OperandType type = operand(trial, i);
        if (type.form != FORM_LITERAL)
            return i;
        if (dtype_category(type.dtype) > dtype_category(operand(trial, leader).dtype))
            leader = i;
    }
    return leader;
}

static bool follow_leader(Trial *trial, int end, bool any_literal) {
    int leader = leading_value(trial, end);
    conclude(trial, part(trial, leader));
    for (int i = first_value(trial); i >= 0 && i < end; i = next_value(trial, i)) {
        OperandType type = operand(trial, i);
        bool follows = type.dtype == trial->common.dtype;
        if (type.form == FORM_LITERAL)
            follows =
                any_literal || dtype_category(type.dtype) <= dtype_category(trial->common.dtype);
        if (!follows)
            return refuse(trial, REFUSAL_MISMATCH, leader, i);
        trial->common.weak = trial->common.weak && (type.weak || type.form == FORM_LITERAL);
    }
    return true;
}

bool one_dtype_below(Trial *trial, int end) {
    return follow_leader(trial, end, false);
}

bool one_dtype(Trial *trial) {
    return follow_leader(trial, ANY_COUNT, false);
}

bool one_dtype_any_literal(Trial *trial) {
    return follow_leader(trial, ANY_COUNT, true);
}

bool first_decides(Trial *trial) {
    return conclude(trial, part(trial, first_value(trial)));
}

bool last_decides(Trial *trial) {
    return conclude(trial, part(trial, trial->question->operand_count - 1));
}

bool f32_parameters_too(Trial *trial) {
    int weight = trial->question->op == OP_BATCH_NORM ? 3 : 1;
    for (int i = weight; i <= weight + 1; i++) {
        bool mixed = operand(trial, i).dtype == DT_F32 && among(operand(trial, 0).dtype, HALVES);
        if (!mixed && !refuse_unless_alike(trial, 0, i))
            return false;
    }
    return refuse_unless_alike(trial, weight, weight + 1) && first_decides(trial);
}
