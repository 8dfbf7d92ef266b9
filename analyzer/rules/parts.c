/* Types an op that a framework builds from others by putting each of those on trial in turn. */
#include "analyzer/rules/framework.h"

Part part(const Trial *trial, int index) {
    return (Part){operand(trial, index), index};
}

Part literal_part(DType dtype) {
    return (Part){{FORM_LITERAL, dtype}, -1};
}

static Part judge_parts(Trial *trial, Op op, const Part *parts, int count) {
    if (trial->verdict.refusal)
        return parts[0];
    OperandType types[2] = {parts[0].type, parts[count - 1].type};
    Question question = {trial->question->rules, .op = op, .operand_count = count,
                         .operands = types};
    Conversion conversions[2];
    Verdict verdict = rules_judge(&question, conversions);
    if (verdict.refusal) {
        verdict.culprit = verdict.culprit == count - 1 ? parts[count - 1].origin : parts[0].origin;
        if (verdict.other >= 0)
            verdict.other = verdict.other == count - 1 ? parts[count - 1].origin : parts[0].origin;
        trial->verdict = verdict;
        return parts[0];
    }
    bool from_second = verdict.result != types[0].dtype && verdict.result == types[1].dtype &&
                       parts[count - 1].origin >= 0;
    bool scalar = types[0].form != FORM_TENSOR && types[1].form != FORM_TENSOR;
    OperandType type = {scalar ? FORM_SCALAR : FORM_TENSOR, verdict.result, verdict.weak};
    return (Part){type, parts[from_second ? count - 1 : 0].origin};
}

Part apply(Trial *trial, Op op, Part x) {
    return judge_parts(trial, op, &x, 1);
}

Part combine(Trial *trial, Op op, Part a, Part b) {
    return b.type.form == FORM_ABSENT ? a : judge_parts(trial, op, (Part[]){a, b}, 2);
}

bool conclude(Trial *trial, Part result) {
    trial->common = result.type;
    trial->common.dtype = own_dtype(trial, result.type);
    return !trial->verdict.refusal;
}

bool matmul_then_add(Trial *trial) {
    Part product = combine(trial, OP_MATMUL, part(trial, 0), part(trial, 1));
    return conclude(trial, combine(trial, OP_ADD, product, part(trial, 2)));
}

bool attend(Trial *trial, Part query) {
    Part scores = combine(trial, OP_MATMUL, query, part(trial, 1));
    scores = combine(trial, OP_MUL, scores, literal_part(DT_F64));
    if (operand(trial, 3).dtype != DT_BOOL)
        scores = combine(trial, OP_ADD, scores, part(trial, 3));
    Part weights = apply(trial, OP_SOFTMAX, scores);
    return conclude(trial, combine(trial, OP_MATMUL, weights, part(trial, 2)));
}
