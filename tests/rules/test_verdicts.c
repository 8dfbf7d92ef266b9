/* What no recording shows: the strict rules, ops and dtypes that a framework cannot be asked
 * about, and the parts of a verdict other than its result. */
#include <criterion/criterion.h>
#include <string.h>

#include "tests/rules/recording.h"
#include "tests/rules/soundness.h"

typedef struct {
    Verdict verdict;
    Conversion conversions[MAX_OPERANDS];
} Answer;

/* "linear@f16 f32 f32 DT_NONE" */
static Answer ask(dt_rules rules, const char *words) {
    char copy[128] = {0};
    char *rest = strncpy(copy, words, sizeof copy - 1);
    Cell cell = {.label = strsep(&rest, " ")};
    while (rest && cell.count < MAX_OPERANDS)
        cell.operands[cell.count++] = kind_parse(strsep(&rest, " "));
    Answer answer = {0};
    answer.verdict = judge_cell(rules, &cell, answer.conversions);
    return answer;
}

static void expect_result(dt_rules rules, const char *words, DType result) {
    DType ours = ask(rules, words).verdict.result;
    cr_expect_eq(ours, result, "%s %s gives %s", rules_enumerator(rules), words, dtype_name(ours));
}

static void expect_refusal(dt_rules rules, const char *words, Refusal refusal, int culprit,
                           int other) {
    Verdict verdict = ask(rules, words).verdict;
    cr_expect(verdict.refusal == refusal && verdict.culprit == culprit && verdict.other == other,
              "%s %s: refusal %d, of operands %d and %d", rules_enumerator(rules), words,
              verdict.refusal, verdict.culprit, verdict.other);
}

/* ---- Random questions ----------------------------------------------------------------------- */

static int random_below(uint64_t *state, int limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int)((*state >> 33) % (uint64_t)limit);
}

/* Any that the interface allows, with literals and 0-d tensors where no table has them. Half of
 * the operands share a dtype, or few questions would be accepted. */
static Question random_question(uint64_t *state, dt_rules rules, Op op, OperandType *operands) {
    const OpTraits *traits = op_traits(op);
    Question question = {rules, .op = op, .operands = operands};
    question.operand_count = op_max_operands(op) == ANY_COUNT ? 3 : op_max_operands(op);
    DType shared = DT_BOOL + random_below(state, DTYPES_IN_GROUP);
    for (int i = 0; i < question.operand_count; i++) {
        operands[i] = kind_type(random_below(state, ABSENT));
        if (random_below(state, 8) == 0)
            operands[i] = kind_type(FIRST_LITERAL + random_below(state, 3));
        else if (operands[i].form != FORM_LITERAL && random_below(state, 2))
            operands[i].dtype = shared;
        bool optional = i >= op_required_operands(op) && op_max_operands(op) != ANY_COUNT;
        if (optional && random_below(state, 3) == 0)
            operands[i] = (OperandType){FORM_ABSENT};
    }
    if (traits->family == FAMILY_SOURCE || op == OP_CAST || op == OP_BITCAST ||
        (op == OP_MATMUL && random_below(state, 2)))
        question.requested = DT_BOOL + random_below(state, DTYPES_IN_GROUP);
    question.autocast = random_below(state, 3) ? DT_NO_DTYPE : DT_BF16;
    question.reduction = random_below(state, DT_MIN + 1);
    if (op == OP_INTERPOLATE)
        question.mode = random_below(state, DT_CUBIC + 1);
    return question;
}

static void for_random_questions(dt_rules rules, void (*check)(const Question *, const Answer *)) {
    uint64_t state = 1;
    for (Op op = 0; op < OP_COUNT; op++) {
        if (op_traits(op)->family == FAMILY_SINK || op_traits(op)->family == FAMILY_CONTROL)
            continue;
        int accepted = 0;
        for (int i = 0; i < 2000; i++) {
            OperandType operands[MAX_OPERANDS];
            Question question = random_question(&state, rules, op, operands);
            Answer answer = {0};
            answer.verdict = judge_soundly(&question, answer.conversions);
            accepted += !answer.verdict.refusal;
            if (!answer.verdict.refusal)
                check(&question, &answer);
        }
        cr_expect_gt(accepted, 0, "%s never accepts %s", rules_enumerator(rules), op_name(op));
    }
}

static void check_marks(const Question *question, const Answer *answer) {
    bool jax = question->rules == DT_JAX || question->rules == DT_JAX_X64;
    bool wrong = answer->verdict.weak && !jax;
    for (int i = 0; i < question->operand_count; i++)
        wrong |= answer->conversions[i].by_autocast &&
                 (!rules_are_torch(question->rules) || !question->autocast);
    if (wrong)
        cr_assert_fail("%s %s", rules_enumerator(question->rules), op_name(question->op));
}

Test(verdicts, are_sound_and_only_jax_is_weak_and_only_torch_autocasts) {
    for (dt_rules rules = DT_TORCH; rules <= DT_TORCH_2_16; rules++)
        for_random_questions(rules, check_marks);
}

static void check_no_tensor_is_cast(const Question *question, const Answer *answer) {
    bool cast = answer->verdict.computed != answer->verdict.result;
    for (int i = 0; i < question->operand_count; i++) {
        OperandType type = question->operands[i];
        cast |= type.form != FORM_LITERAL && type.dtype != answer->conversions[i].dtype;
    }
    if (cast)
        cr_assert_fail("%s casts a tensor", op_name(question->op));
}

Test(strict, casts_no_tensor) {
    for_random_questions(DT_STRICT, check_no_tensor_is_cast);
}

/* ---- Examples ------------------------------------------------------------------------------- */

Test(strict, promotes_only_literals) {
    expect_result(DT_STRICT, "add f16 dt_float", DT_F16);
    expect_result(DT_STRICT, "mul dt_int bf16[]", DT_BF16);
    expect_result(DT_STRICT, "add dt_int dt_float", DT_F32);
    expect_result(DT_STRICT, "sum i8", DT_I8);
    expect_refusal(DT_STRICT, "add f16 f32[]", REFUSAL_MISMATCH, 0, 1);
    expect_refusal(DT_STRICT, "mul i32 dt_float", REFUSAL_MISMATCH, 0, 1);
    expect_refusal(DT_STRICT, "masked_fill f16 bool f32[]", REFUSAL_MISMATCH, 0, 2);
    expect_refusal(DT_STRICT, "attention f16 f16 f16 f32", REFUSAL_MISMATCH, 0, 3);
    expect_refusal(DT_STRICT, "div i32 i32", REFUSAL_UNSUPPORTED, 0, -1);
    expect_refusal(DT_STRICT, "add bool bool", REFUSAL_UNSUPPORTED, 0, -1);
    expect_refusal(DT_STRICT, "where u8 f32 f32", REFUSAL_INDEX, 0, -1);
}

Test(unrecorded, select_promotes_under_no_rules) {
    for (dt_rules rules = DT_TORCH; rules <= DT_TORCH_2_16; rules++) {
        expect_result(rules, "select bool f16 dt_float", DT_F16);
        expect_refusal(rules, "select bool f16 f32", REFUSAL_MISMATCH, 1, 2);
    }
}

Test(unrecorded, in_place_only_rebinds_in_jax_and_paddle) {
    expect_result(DT_JAX, "in_place i32 f32", DT_F32);
    expect_result(DT_JAX_X64, "in_place bf16 f32", DT_F32);
    expect_result(DT_PADDLE, "in_place i32 f32", DT_F32);
}

Test(unrecorded, collectives_keep_their_dtype) {
    expect_result(DT_PADDLE, "all_reduce/sum bf16", DT_BF16);
    expect_result(DT_NUMPY, "all_gather i8", DT_I8);
    expect_result(DT_JAX, "broadcast u16", DT_U16);
}

/* From paddle/phi/common/type_promotion.h, for what the CPU build has no kernel. */
Test(unrecorded, paddle_has_half_precision) {
    expect_result(DT_PADDLE, "add f16 f16", DT_F16);
    expect_result(DT_PADDLE, "mul f16 f64[]", DT_F16);
    expect_result(DT_PADDLE, "add i64[] bf16", DT_BF16);
    expect_result(DT_PADDLE, "linear bf16 bf16 bf16", DT_BF16);
    expect_result(DT_PADDLE, "attention f16 f16 f16 bool", DT_F16);
    expect_result(DT_PADDLE, "layer_norm f16 f32 f32", DT_F16);
    expect_refusal(DT_PADDLE, "matmul f16 f32", REFUSAL_MISMATCH, 0, 1);
}

Test(unrecorded, a_dtype_that_the_framework_lacks_is_refused) {
    expect_refusal(DT_NUMPY, "add f32 bf16", REFUSAL_UNSUPPORTED, 1, -1);
    expect_refusal(DT_PADDLE, "neg u16", REFUSAL_UNSUPPORTED, 0, -1);
}

Test(conversions, autocast_is_told_from_promotion) {
    Answer linear = ask(DT_TORCH, "linear@bf16 bf16 f32 DT_NONE");
    cr_expect(!linear.conversions[0].by_autocast);
    cr_expect(linear.conversions[1].by_autocast && linear.conversions[1].dtype == DT_BF16);
    Answer add = ask(DT_TORCH, "add@bf16 bf16 f32");
    cr_expect(!add.conversions[0].by_autocast && add.conversions[0].dtype == DT_F32);
    Answer refused = ask(DT_TORCH, "matmul@f16 f32 f64");
    cr_expect(refused.verdict.refusal && refused.conversions[0].dtype == DT_F16);
}

Test(conversions, torch_holds_a_literal_factor_in_f32) {
    Answer product = ask(DT_TORCH, "mul bf16 dt_float");
    cr_expect(product.verdict.computed == DT_F32 && product.verdict.result == DT_BF16);
    cr_expect_eq(product.conversions[1].dtype, DT_F32);
    cr_expect_eq(ask(DT_TORCH, "add bf16 dt_float").conversions[1].dtype, DT_BF16);
}

Test(conversions, a_literal_is_cast_without_a_stop_at_f32) {
    cr_expect_eq(ask(DT_TORCH, "cast/to dt_float f64").conversions[0].dtype, DT_F64);
}

Test(conversions, a_comparison_promotes_as_a_sum_does) {
    for (dt_rules rules = DT_TORCH; rules <= DT_TORCH_2_16; rules++) {
        for (OperandKind pair = 0; pair < ABSENT * ABSENT; pair++) {
            Cell cell = {"add", 2, {pair / ABSENT, pair % ABSENT}};
            Conversion conversions[MAX_OPERANDS];
            DType sum = judge_cell(rules, &cell, conversions).result;
            cell.label = "lt";
            if (sum && judge_cell(rules, &cell, conversions).result && conversions[0].dtype != sum)
                cr_assert_fail("%s: pair %d", rules_enumerator(rules), pair);
        }
    }
}

Test(conversions, jax_narrows_an_input_after_it_arrives) {
    Verdict input = ask(DT_JAX, "input/to f64").verdict;
    cr_expect(input.computed == DT_F64 && input.result == DT_F32);
    cr_expect_eq(ask(DT_JAX, "full/to f64").verdict.computed, DT_F32);
}

Test(refusals, blame_the_operands_at_fault) {
    expect_refusal(DT_TORCH, "linear f32 f32 f16", REFUSAL_MISMATCH, 0, 2);
    expect_refusal(DT_TORCH, "concat i8 bf16 f8e4m3", REFUSAL_NO_PROMOTION, 1, 2);
    expect_refusal(DT_TORCH, "sub dt_int bool", REFUSAL_UNSUPPORTED, 1, -1);
    expect_refusal(DT_TORCH, "cross_entropy f32 i32", REFUSAL_INDEX, 1, -1);
    expect_refusal(DT_TORCH, "in_place i64 f32", REFUSAL_IN_PLACE, 1, 0);
    expect_refusal(DT_TORCH, "binary_cross_entropy@f16 f32 f32", REFUSAL_AUTOCAST, -1, -1);
    expect_refusal(DT_PADDLE, "linear f32 f32 i64", REFUSAL_NO_PROMOTION, 0, 2);
    expect_refusal(DT_PADDLE, "attention f32 f32 f32 i32", REFUSAL_NO_PROMOTION, 0, 3);
}

Test(refusals, say_what_was_wanted_and_what_the_framework_says) {
    cr_expect_str_eq(ask(DT_TORCH, "embedding f32 f32").verdict.wanted, "i32 or i64");
    cr_expect_str_eq(ask(DT_TORCH, "softmax i64").verdict.wanted, "f16, bf16, f32 or f64");
    cr_expect(strstr(ask(DT_TORCH, "add f8e4m3 bf16").verdict.framework_says, "Float8"));
    cr_expect(strstr(ask(DT_TORCH, "add i32 u32").verdict.framework_says, "uint32"));
    cr_expect(strstr(ask(DT_TORCH, "sub f32 bool").verdict.framework_says, "bool tensor"));
    cr_expect_null(ask(DT_TORCH, "sub u32 u32").verdict.framework_says);
}
