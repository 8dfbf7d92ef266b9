/* Types an op that a framework builds from others by typing each of those in turn. */
#include "analyzer/rules/framework.h"

Part part(const Trial *trial, int index) {
    return (Part){operand(trial, index), index};
}

Part literal_part(DType dtype) {
    return (Part){{FORM_LITERAL, dtype}, -1};
}

/* Takes over a refusal. A literal of the framework's own is no operand, and cannot be blamed. */
static void pass_on(Trial *trial, Verdict verdict, Part a, Part b) {
    int culprit = verdict.culprit == 1 ? b.origin : a.origin;
    int other = verdict.other < 0 ? -1 : verdict.other == 1 ? b.origin : a.origin;
    trial->verdict = verdict;
    trial->verdict.culprit = culprit;
    trial->verdict.other = other;
    if (b.origin < 0)
        refuse(trial, REFUSAL_UNSUPPORTED, a.origin, -1);
}

static Part judge_parts(Trial *trial, Op op, int count, Part a, Part b) {
    if (trial->verdict.refusal)
        return a;
    Question question = {trial->question->rules, .op = op, .operand_count = count,
                         .operands = (OperandType[]){a.type, b.type}};
    Conversion conversions[2];
    Verdict verdict = rules_judge(&question, conversions);
    if (verdict.refusal)
        pass_on(trial, verdict, a, b);
    bool from_b = verdict.result != a.type.dtype && verdict.result == b.type.dtype && b.origin >= 0;
    Form form =
        a.type.form == FORM_TENSOR || b.type.form == FORM_TENSOR ? FORM_TENSOR : FORM_SCALAR;
    return (Part){{form, verdict.result, verdict.weak}, from_b ? b.origin : a.origin};
}

Part apply(Trial *trial, Op op, Part x) {
    return judge_parts(trial, op, 1, x, x);
}

Part combine(Trial *trial, Op op, Part a, Part b) {
    return b.type.form == FORM_ABSENT ? a : judge_parts(trial, op, 2, a, b);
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

bool reduce_windows(Trial *trial) {
    dt_reduction reduction = trial->question->reduction;
    Op op = reduction == DT_SUM ? OP_SUM : reduction == DT_MEAN ? OP_MEAN : OP_MAX;
    return conclude(trial, apply(trial, op, part(trial, 0)));
}

bool nearest_or_mean(Trial *trial) {
    return conclude(trial, blends(trial) ? apply(trial, OP_MEAN, part(trial, 0)) : part(trial, 0));
}

bool attend(Trial *trial, Part query) {
    Part scores = combine(trial, OP_MATMUL, query, part(trial, 1));
    scores = combine(trial, OP_MUL, scores, literal_part(DT_F64));
    if (operand(trial, 3).dtype != DT_BOOL)
        scores = combine(trial, OP_ADD, scores, part(trial, 3));
    Part weights = apply(trial, OP_SOFTMAX, scores);
    return conclude(trial, combine(trial, OP_MATMUL, weights, part(trial, 2)));
}
