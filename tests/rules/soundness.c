#include "tests/rules/soundness.h"

#include <criterion/criterion.h>

#include "graph/infer.h"
#include "tests/rules/recording.h"

static bool is_present(const Question *question, int index) {
    return index >= 0 && index < question->operand_count &&
           question->operands[index].form != FORM_ABSENT;
}

static const char *fault_of_refusal(const Question *question, const Verdict *verdict) {
    if (verdict->result || verdict->computed)
        return "a refusal has a result";
    if ((verdict->culprit != -1 && !is_present(question, verdict->culprit)) ||
        (verdict->other != -1 && !is_present(question, verdict->other)))
        return "a refusal blames an absent operand";
    bool of_two = verdict->refusal == REFUSAL_MISMATCH || verdict->refusal == REFUSAL_IN_PLACE ||
                  verdict->refusal == REFUSAL_NO_PROMOTION;
    if (of_two &&
        (verdict->culprit < 0 || verdict->other < 0 || verdict->culprit == verdict->other))
        return "a clash does not name two operands";
    return NULL;
}

static const char *fault_of_acceptance(const Question *question, const Verdict *verdict,
                                       const Conversion *conversions, Error *error) {
    Node converted[MAX_OPERANDS];
    const Node *operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < question->operand_count; i++) {
        converted[i].dtype = conversions[i].dtype;
        operands[i] = is_present(question, i) ? &converted[i] : NULL;
    }
    Node node = {question->op, verdict->computed, .operand_count = question->operand_count,
                 .operands = operands};
    if (infer_dtype(&(Inference){.node = &node, .error = error}))
        return error->message;
    return !verdict->result == !verdict->computed ? NULL : "an accepted op has no result";
}

Verdict judge_soundly(const Question *question, Conversion *conversions) {
    Verdict verdict = rules_judge(question, conversions);
    Error error;
    const char *fault = verdict.refusal
                            ? fault_of_refusal(question, &verdict)
                            : fault_of_acceptance(question, &verdict, conversions, &error);
    if (fault) { /* a passing assertion would cost more than the verdict */
        const char *names[MAX_OPERANDS] = {"", "", "", "", ""};
        for (int i = 0; i < question->operand_count; i++)
            names[i] = is_present(question, i) ? dtype_name(question->operands[i].dtype) : "-";
        cr_assert_fail("%s %s %s %s %s %s %s: %s", rules_enumerator(question->rules),
                       op_name(question->op), names[0], names[1], names[2], names[3], names[4],
                       fault);
    }
    return verdict;
}
