/* A client's own findings about values get causes, help and grouping as refused ops do. */
#include "tests/builder/client.h"

#define COMPLAIN(builder, line, ...)                                                              \
    dtypec_builder_complain(                                                                      \
        builder, &(dtypec_complaint){DTYPEC_COMPLAINT, site_on_line(builder, line), __VA_ARGS__}, \
        NULL)

static dtypec_builder *new_tracer(void) {
    return new_builder_with(
        (dtypec_builder_options){DTYPEC_BUILDER_OPTIONS, .language = DTYPEC_LANGUAGE_PYTHON});
}

static const dtypec_finding *only_finding(dtypec_builder *builder) {
    const dtypec_report *report = finish_and_report(builder);
    cr_assert_eq(dtypec_report_count(report), 1, "%zu findings", dtypec_report_count(report));
    return dtypec_report_finding(report, 0);
}

Test(complaints, one_is_worded_and_explained_from_its_value) {
    dtypec_builder *builder = new_tracer();
    dtypec_value x = INPUT(builder, "x", DT_F32, 4), y = INPUT(builder, "y", DT_BF16, 4);
    dtypec_value sum =
        value_of(ask(builder, 7, "add", ARGUMENTS({DTYPEC_VALUE(x)}, {DTYPEC_VALUE(y)})));
    cr_assert(
        !COMPLAIN(builder, 9, "unsupported-dtype", ARGUMENTS({DTYPEC_VALUE(sum), .name = "query"}),
                  .accepted = 1 << DT_F16 | 1 << DT_BF16, .framework_message = "halves only"));
    const dtypec_finding *finding = only_finding(builder);
    cr_expect_eq(finding->severity, DTYPEC_SEVERITY_ERROR);
    cr_expect_str_eq(finding->message,
                     "this call needs its query to be f16 or bf16, but it is f32");
    cr_expect_eq(finding->notes[0].kind, DTYPEC_NOTE_CAUSE);
    cr_expect_eq(finding->notes[0].location.line, 7);
    cr_expect_eq(finding->fixes[0].dtype, DT_BF16);
    cr_expect_str_eq(finding->remarks[0], "PyTorch would stop with: halves only");
}

Test(complaints, a_mismatch_casts_the_input_and_joins_the_refusals_of_its_cause) {
    dtypec_builder *builder = new_tracer();
    const char *name = "w";
    cr_assert(!dtypec_builder_hint_tensor(builder, DTYPEC_PARAMS, &name, 1, DT_BF16, 2, NULL));
    dtypec_value x = INPUT(builder, "x", DT_F32, 4);
    dtypec_value w = APPLY(builder, "param", {DTYPEC_STRING(name)}, {DTYPEC_DTYPE(DT_BF16)},
                           {DTYPEC_SIZES(4, 4)});
    cr_assert(!COMPLAIN(
        builder, 3, "operand-mismatch",
        ARGUMENTS({DTYPEC_VALUE(w), .name = "weight"}, {DTYPEC_VALUE(x), .name = "input"})));
    ask(builder, 4, "linear", ARGUMENTS({DTYPEC_VALUE(x)}, {DTYPEC_VALUE(w)}));
    const dtypec_finding *finding = only_finding(builder);
    cr_expect_str_eq(finding->message,
                     "this call needs one dtype, but its weight is bf16 and its input is f32");
    cr_expect_eq(finding->occurrence_count, 2);
    cr_expect_eq(finding->fixes[0].dtype, DT_BF16);
}

Test(complaints, a_warning_keeps_its_own_code_cause_and_help) {
    dtypec_builder *builder = new_tracer();
    dtypec_value x = INPUT(builder, "x", DT_F16, 4);
    dtypec_complaint_note note = {DTYPEC_NOTE_CAUSE, site_on_line(builder, 2), "chosen here"};
    cr_assert(!COMPLAIN(builder, 3, "too-coarse", ARGUMENTS({DTYPEC_VALUE(x)}), .is_warning = 1,
                        .message = "100%s", .help = "widen it", .notes = &note, .note_count = 1));
    const dtypec_finding *finding = only_finding(builder);
    cr_expect_eq(finding->severity, DTYPEC_SEVERITY_WARNING);
    cr_expect_str_eq(finding->code, "too-coarse");
    cr_expect_str_eq(finding->message, "100%s");
    cr_expect_str_eq(finding->notes[0].message, "chosen here");
    cr_expect_eq(finding->notes[1].kind, DTYPEC_NOTE_ORIGIN);
    cr_expect_str_eq(finding->fixes[0].message, "widen it");
}

Test(complaints, a_value_of_unknown_type_adds_no_finding) {
    dtypec_builder *builder = new_tracer();
    dtypec_value x = INPUT(builder, "x", DT_F32, 4), w = INPUT(builder, "w", DT_F16, 4, 4);
    Answer refused = ASK(builder, "linear", {DTYPEC_VALUE(x)}, {DTYPEC_VALUE(w)});
    cr_assert(!COMPLAIN(builder, 1, "mine", ARGUMENTS({DTYPEC_VALUE(refused.results[0].value)})));
    cr_expect_str_eq(only_finding(builder)->code, "operand-mismatch");
}

Test(complaints, a_wrong_call_changes_nothing) {
    dtypec_builder *builder = new_tracer();
    dtypec_argument x = {DTYPEC_VALUE(INPUT(builder, "x", DT_F32, 4))};
    dtypec_complaint_note unplaced = {DTYPEC_NOTE_CAUSE, 12345, "where"}, mute = {0};
    const dtypec_status statuses[] = {
        dtypec_builder_complain(builder, NULL, NULL),
        dtypec_builder_complain(builder, &(dtypec_complaint){.code = "mine", &x, 1}, NULL),
        COMPLAIN(builder, 1, "Not a code", &x, 1),
        COMPLAIN(builder, 1, "mine"),
        COMPLAIN(builder, 1, "mine", NULL, 1),
        COMPLAIN(builder, 1, "mine", &x, 65),
        COMPLAIN(builder, 1, "mine", ARGUMENTS({DTYPEC_REAL(1)})),
        COMPLAIN(builder, 1, "mine", ARGUMENTS({DTYPEC_VALUE(77)})),
        COMPLAIN(builder, 1, "mine", &x, 1, .wanted = 99),
        COMPLAIN(builder, 1, "mine", &x, 1, .accepted = 1),
        COMPLAIN(builder, 1, "mine", &x, 1, .notes = &unplaced, .note_count = 1),
        COMPLAIN(builder, 1, "mine", &x, 1, .notes = &mute, .note_count = 1),
    };
    for (int i = 0; i < COUNT_OF(statuses); i++)
        cr_expect_eq(statuses[i], DTYPEC_BAD_INPUT, "call %d", i);
    cr_expect_eq(dtypec_report_count(finish_and_report(builder)), 0);
}
