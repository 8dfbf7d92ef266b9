/* Rows of signatures: what each part of the format means, and that bad text is refused. */
#include <stdio.h>

#include <dtypec/signature.h>

#include "graph/dtype.h"
#include "tests/builder/client.h"

enum { MAX_OPERANDS = 3, RESULT_COUNT = 2 };

typedef struct {
    const char *rows;
    dt_dtype operands[MAX_OPERANDS];
    const char *expected; /* the dtypes of two results, which come in as u16; or a message */
    dt_dtype autocast;
    dt_rules rules;
    int is_backward;
    const int *gradients;
} Case;

static const char *answer_to(const Case *given, char *text, size_t size) {
    dtypec_builder *builder = new_builder(given->rules);
    dtypec_argument arguments[MAX_OPERANDS];
    size_t count = 0;
    for (; count < MAX_OPERANDS && given->operands[count]; count++) {
        const char name[] = {(char)('a' + count), 0};
        arguments[count] =
            (dtypec_argument){DTYPEC_VALUE(INPUT(builder, name, given->operands[count], 4))};
    }
    if (given->autocast)
        cr_assert(!ASK(builder, "autocast_begin", {DTYPEC_DTYPE(given->autocast)}).status);
    dtypec_signature_call call = {
        DTYPEC_SIGNATURE_CALL,        "f", given->rows, arguments, count, given->is_backward,
        .gradients = given->gradients};
    dtypec_result results[RESULT_COUNT] = {{.dtype = DT_U16}, {.dtype = DT_U16}};
    dtypec_error error;
    if (dtypec_builder_apply_signature(builder, 0, &call, results, RESULT_COUNT, &error))
        snprintf(text, size, "%s", error.message);
    else
        snprintf(text, size, "%s %s", dtype_name(results[0].dtype), dtype_name(results[1].dtype));
    return text;
}

Test(signatures, each_part_of_a_row_has_its_meaning) {
    const char *loss = "f(x: ~T, y: ~T) -> T; backward x, y: U; backward for y";
    const char *dated = "f(x) -> f32; before 2.16\n f(x) -> f64";
    // clang-format off
    const Case cases[] = {
        {"f(x: T, y: T) -> T, i32", {DT_F16, DT_F16}, "f16 i32"},
        {"f(x: T, y: T) -> T", {DT_F16, DT_F32}, "f needs one dtype, but its x is f16 and its y is f32"},
        {"f(x: ~T, y: ~T) -> T", {DT_F16, DT_BF16}, "f32 f32"},
        {"f(x: T); T: f32|f64", {DT_F16}, "f needs its x to be f32 or f64, but it is f16"},
        {"f(x: T, w: T|f32) -> ?, T", {DT_BF16, DT_F32}, "u16 bf16"},
        {"f(x: T, w: T|f32)", {DT_BF16, DT_F16}, "f needs its w to be bf16 or f32, but it is f16"},
        {"f(x: T, w: wide(T))", {DT_F16, DT_F16}, "f needs its w to be f32, but it is f16"},
        {"f(x: T) -> real(T), complex(real(T))", {DT_C128}, "f64 c128"},
        {"f(x: T) -> float(T), long(T)", {DT_I8}, "f32 i64"},
        {"f(x: T) -> complex(T)", {DT_F16}, "u16 u16"},
        {"f(x: T, dtype: D) -> D or T", {DT_F16}, "f16 f16"},
        {"f(xs...: T)", {DT_F32, DT_F32, DT_I32}, "f needs one dtype, but its xs[0] is f32 and its xs[2] is i32"},
        {"f(x)", {DT_F32, DT_F32}, "no signature of f fits the call"},
        {"f(x) -> i8; when x = f16|matrix  f(x) -> u8", {DT_F32}, "u8 u8"},
        {"f(x) -> i8; when x = vector  f(x) -> u8", {DT_F32}, "i8 i8"},
        {dated, {DT_F32}, "f32 f32"},
        {dated, {DT_F32}, "f64 f64", .rules = DT_TORCH_2_16},

        {"f(x: T, y: T) -> T; autocast lower", {DT_F32, DT_F16}, "bf16 bf16", DT_BF16},
        {"f(x: T) -> T; autocast lower", {DT_F64}, "f64 f64", DT_BF16},
        {"f(x: T, y: U) -> T, U; autocast f32(y)", {DT_F16, DT_F16}, "f16 f32", DT_F16},
        {"f(x: T, y: T) -> T; autocast widest", {DT_F16, DT_F32}, "f32 f32", DT_F16},
        {"f(x: T) -> autocast_f32(T), autocast_lower(T)", {DT_F16}, "f32 bf16", DT_BF16},
        {"f(x); autocast refused", {DT_F32}, "f may not be used under autocast, whatever its dtypes", DT_F16},

        {loss, {DT_F16, DT_F32}, "f32 f32"},
        {loss, {DT_F16, DT_F32}, "the backward of f needs one dtype, but its x is f16 and its y is f32",
         .is_backward = 1},
        {loss, {DT_F16, DT_F32}, "f32 f32", .is_backward = 1, .gradients = (int[]){1, 0}},
    };
    // clang-format on
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[sizeof(dtypec_error)];
        answer_to(&cases[i], text, sizeof text);
        cr_expect_str_eq(text, cases[i].expected, "%s gives \"%s\"", cases[i].rows, text);
    }
}

Test(signatures, a_cause_is_followed_through_one_op_to_the_refusal_of_another) {
    dtypec_builder *builder = new_builder(DT_TORCH);
    dtypec_value x = INPUT(builder, "x", DT_F32, 4, 4);
    dtypec_value half =
        value_of(ask(builder, 7, "cast", ARGUMENTS({DTYPEC_VALUE(x)}, {DTYPEC_DTYPE(DT_F16)})));
    dtypec_result result = {.rank = 2, .shape = {4, 4}};
    dtypec_argument operand = {DTYPEC_VALUE(half)};
    dtypec_signature_call call = {DTYPEC_SIGNATURE_CALL, "lgamma", NULL, &operand, 1};
    cr_assert(!dtypec_builder_apply_signature(builder, site_on_line(builder, 8), &call, &result, 1,
                                              NULL));
    cr_expect_str_eq(result_text(builder, result), "f16[4, 4]");

    operand.value = result.value;
    call.op = "linalg_inv";
    for (call.is_preview = 1; call.is_preview >= 0; call.is_preview--)
        cr_assert_eq(dtypec_builder_apply_signature(builder, site_on_line(builder, 9), &call,
                                                    &result, 1, NULL),
                     DTYPEC_BAD_MODEL);
    cr_expect(!dtypec_builder_recover(builder, result.value, DT_F32, NULL, 0, &result, NULL));
    const dtypec_report *report = finish_and_report(builder);
    cr_assert_eq(dtypec_report_count(report), 1);
    const dtypec_finding *finding = dtypec_report_finding(report, 0);
    cr_expect_str_eq(finding->code, "unsupported-dtype");
    cr_expect_eq(finding->notes[0].location.line, 7);
    cr_expect_eq(finding->fixes[0].dtype, DT_F32);
}

Test(signatures, a_mistake_in_a_row_is_placed_and_explained) {
    static const char *const cases[][2] = {
        {"", "line 1, column 1 of the signature: expected the name of an op"},
        {"f(x: T", "column 7 of the signature: expected `)`"},
        {"f(x)\ng(x: bf17)", "line 2, column 6 of the signature: expected a dtype such as bf16"},
        {"f(x: T) -> U", "expected a parameter of the type U in this row"},
        {"f(x: T) -> float", "expected one dtype such as f32"},
        {"f(x: ~f32)", "expected a variable"},
        {"f(x); autocast sideways", "expected lower, f16, f32, widest or refused"},
        {"f(x); backward y: f32", "expected one of the row's parameters"},
        {"f(x); since 99999999999.1", "expected a release such as 2.12"},
        {"f(x); says \"unfinished\n", "expected a closing `\"` on the same line"},
    };
    dtypec_error error;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        cr_assert_eq(dtypec_signature_validate(cases[i][0], &error), DTYPEC_BAD_INPUT);
        cr_expect(strstr(error.message, cases[i][1]), "%s: %s", cases[i][0], error.message);
    }
    cr_expect_eq(dtypec_signature_validate(NULL, NULL), DTYPEC_BAD_INPUT);
}

/* With any one character dropped or the text cut short, a row is refused or can be applied. */
Test(signatures, no_damaged_row_does_harm) {
    static const char row[] =
        "f g(x: ~T, y: real(T)|f32, rest...: D) -> D or wide(T), ?...; D or T: float|i8"
        "; autocast widest(x, y); backward x, y: U; backward U: f32; backward for x; since 2.1"
        "; when x = f16|-1; says half \"no\" # the end";
    cr_assert(!dtypec_signature_validate(row, NULL));
    for (size_t at = 0; at < sizeof row - 1; at++) {
        for (int keeps_rest = 0; keeps_rest < 2; keeps_rest++) {
            char damaged[sizeof row], text[sizeof(dtypec_error)];
            snprintf(damaged, sizeof damaged, "%.*s%s", (int)at, row,
                     keeps_rest ? row + at + 1 : "");
            Case given = {
                damaged, {DT_F16, DT_F32, DT_I8}, .autocast = DT_F16, .is_backward = keeps_rest};
            bool is_refused = strstr(answer_to(&given, text, sizeof text), "of the signature");
            cr_expect_eq(is_refused, dtypec_signature_validate(damaged, NULL) != DTYPEC_OK, "%s",
                         damaged);
        }
    }
}

Test(signatures, a_wrong_call_changes_nothing) {
    dtypec_builder *builder = new_builder(DT_TORCH);
    dtypec_argument x = {DTYPEC_VALUE(INPUT(builder, "x", DT_F32, 4))};
    const dtypec_signature_call good = {DTYPEC_SIGNATURE_CALL, "f", "f(x: T) -> T, ?", &x, 1};
    const dtypec_signature_call calls[] = {
        {.op = "f"},
        {DTYPEC_SIGNATURE_CALL},
        {DTYPEC_SIGNATURE_CALL, "f", "f(x)", NULL, 1},
        {DTYPEC_SIGNATURE_CALL, "f", "f(x)", &(dtypec_argument){DTYPEC_VALUE(12345)}, 1},
        {DTYPEC_SIGNATURE_CALL, "f", "f(x)", &(dtypec_argument){DTYPEC_DTYPE(99)}, 1},
        {DTYPEC_SIGNATURE_CALL, "f", "f(x)", &(dtypec_argument){DTYPEC_ARGUMENT_LIST, 2}, 1},
    };
    for (int i = 0; i < COUNT_OF(calls); i++)
        cr_expect_eq(dtypec_builder_apply_signature(builder, 0, &calls[i], NULL, 0, NULL),
                     DTYPEC_BAD_INPUT, "call %d", i);
    dtypec_result results[][RESULT_COUNT] = {{{0}, {0}},
                                             {{.rank = 99}, {.dtype = DT_F32}},
                                             {{.rank = 1, .shape = {-5}}, {.dtype = DT_F32}}};
    for (int i = 0; i < COUNT_OF(results); i++)
        cr_expect_eq(
            dtypec_builder_apply_signature(builder, 0, &good, results[i], RESULT_COUNT, NULL),
            DTYPEC_BAD_INPUT, "results %d", i);
    cr_expect_eq(dtypec_builder_apply_signature(builder, 0, NULL, NULL, 0, NULL), DTYPEC_BAD_INPUT);
    cr_expect_eq(dtypec_report_count(finish_and_report(builder)), 0);
}
