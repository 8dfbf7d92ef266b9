/* report.h: findings go in as data, and come out as data and in each format. */
#include <string.h>

#include "base/memory.h"
#include "tests/builder/client.h"

#define EXPECT_HAS(text, part) cr_expect(strstr(text, part), "no %s in:\n%s", part, text)
#define EXPECT_LACKS(text, part) cr_expect_not(strstr(text, part), "%s in:\n%s", part, text)

static const char source[] = "def step(x):\n"
                             "    h = x.float()\n"
                             "    return \"\xc3\xa9\", fc(h)\n";

static const dtypec_note notes[] = {
    {DTYPEC_NOTE_CAUSE, "f32 comes from this cast", {"net.py", 2, 9, 2, 18}},
    {DTYPEC_NOTE_CALL, "called from main", {"main.py", 7}},
};
static const dtypec_fix fixes[] = {{"cast the input: h.to(torch.bfloat16)", "h", DT_BF16}};
static const char *const remarks[] = {"PyTorch would stop"};
static const dtypec_occurrence occurrences[] = {{{"net.py", 3, 18}, 2}, {{"lib/mlp.py", 40}, 3}};
static const dtypec_setting settings[] = {{"configuration", "bf16"}, {"configuration", "f32"}};
static const dtypec_configuration configurations[] = {{&settings[0], 1}, {&settings[1], 1}};

static const dtypec_finding mismatch = {
    DTYPEC_FINDING,
    .severity = DTYPEC_SEVERITY_ERROR,
    .code = "operand-mismatch",
    .message = "linear needs one dtype",
    .location = {"net.py", 3, 18, 3, 23, "step"},
    .language = DTYPEC_LANGUAGE_PYTHON,
    .scope = "fc",
    .notes = notes,
    .note_count = COUNT_OF(notes),
    .fixes = fixes,
    .fix_count = COUNT_OF(fixes),
    .remarks = remarks,
    .remark_count = COUNT_OF(remarks),
    .occurrences = occurrences,
    .occurrence_count = COUNT_OF(occurrences),
    .when = &configurations[0],
    .when_count = 1,
    .unless = &configurations[1],
    .unless_count = 1,
};

static dtypec_finding warning(const char *code, int in_library) {
    return (dtypec_finding){DTYPEC_FINDING, .code = code, .message = "it is lost",
                            .location = {"other.c", 5, 2}, .in_library = in_library};
}

static dtypec_report *report_of(const dtypec_finding *findings, int count) {
    dtypec_report *report;
    cr_assert_eq(dtypec_report_create(&report, NULL), DTYPEC_OK);
    (void)free_after_test(report);
    for (int i = 0; i < count; i++)
        cr_assert_eq(dtypec_report_add(report, &findings[i], NULL), DTYPEC_OK);
    cr_assert_eq(dtypec_report_set_source(report, "net.py", source, strlen(source), NULL),
                 DTYPEC_OK);
    return report;
}

static const char *render(dtypec_report *report, dtypec_format format) {
    const char *text;
    dtypec_error error;
    cr_assert_eq(dtypec_report_render(report, format, &text, &error), DTYPEC_OK, "%s",
                 error.message);
    return arena_format(test_arena(), "%s", text);
}

Test(report, a_finding_is_copied_whole) {
    char message[] = "mine";
    dtypec_finding given = mismatch;
    given.message = message;
    const dtypec_report *report = report_of(&given, 1);
    message[0] = '?';
    cr_assert_eq(dtypec_report_count(report), 1);
    const dtypec_finding *kept = dtypec_report_finding(report, 0);
    cr_expect_str_eq(kept->message, "mine");
    cr_expect_str_eq(kept->location.function, "step");
    cr_expect_neq(kept->notes, notes);
    cr_expect_eq(kept->notes[0].location.end_column, 18);
    cr_expect_str_eq(kept->fixes[0].operand, "h");
    cr_expect_eq(kept->fixes[0].dtype, DT_BF16);
    cr_expect_eq(kept->occurrences[1].count, 3);
    cr_expect_str_eq(kept->unless[0].settings[0].value, "f32");
    cr_expect_null(dtypec_report_finding(report, 1));
}

Test(report, text_marks_characters_though_columns_count_bytes) {
    cr_expect_str_eq(render(report_of(&mismatch, 1), DTYPEC_FORMAT_TEXT),
                     "net.py:3:18: error: linear needs one dtype [operand-mismatch]\n"
                     "    3 |     return \"\xc3\xa9\", fc(h)\n"
                     "      |                 ^~~~~\n"
                     "in module fc\n"
                     "in configuration bf16; not in f32\n"
                     "net.py:2:9: note: f32 comes from this cast\n"
                     "    2 |     h = x.float()\n"
                     "      |         ^~~~~~~~~\n"
                     "main.py:7: note: called from main\n"
                     "note: the same cause spoils 4 more ops, also at mlp.py:40\n"
                     "help: cast the input: h.to(torch.bfloat16)\n"
                     "PyTorch would stop\n");
}

Test(report, the_other_formats_have_the_same_finding) {
    dtypec_report *report = report_of(&mismatch, 1);
    EXPECT_HAS(render(report, DTYPEC_FORMAT_COLOR), "\033[1;31merror:");
    const char *json = render(report, DTYPEC_FORMAT_JSON);
    EXPECT_HAS(json, "\"file\": \"net.py\", \"line\": 3, \"column\": 18, \"graph\": null");
    EXPECT_HAS(json, "\"when\": [{\"configuration\": \"bf16\"}]");
    EXPECT_HAS(json, "{\"file\": \"lib/mlp.py\", \"line\": 40, \"column\": 0, \"count\": 3}");
    const char *sarif = render(report, DTYPEC_FORMAT_SARIF);
    EXPECT_HAS(sarif, "\"startLine\": 3, \"startColumn\": 17, \"endLine\": 3, \"endColumn\": 22");
    EXPECT_HAS(sarif, "spoils 4 more ops");
    EXPECT_HAS(sarif, "primaryLocationLineHash");
    EXPECT_HAS(sarif, "\"executionSuccessful\": true");
    EXPECT_HAS(render(report, DTYPEC_FORMAT_GITHUB),
               "::error file=net.py,line=3,col=17,title=dtypec (operand-mismatch)::net.py:3:18");

    cr_assert_eq(dtypec_report_add_failure(report, "tracing stopped", NULL), DTYPEC_OK);
    EXPECT_HAS(render(report, DTYPEC_FORMAT_SARIF), "\"executionSuccessful\": false");
}

Test(report, a_place_that_the_file_lacks_is_not_quoted) {
    const dtypec_span places[] = {
        {"net.py", 4, 1}, {"net.py", -3, -1, 9, 9}, {"absent", 1, 1}, {0}};
    for (int i = 0; i < COUNT_OF(places); i++) {
        dtypec_finding finding = warning("float-overflow", 0);
        finding.location = places[i];
        dtypec_report *report = report_of(&finding, 1);
        EXPECT_LACKS(render(report, DTYPEC_FORMAT_TEXT), "|");
        EXPECT_LACKS(render(report, DTYPEC_FORMAT_SARIF), "startColumn");
    }
}

Test(report, a_librarys_warning_stands_apart) {
    const dtypec_finding findings[] = {warning("float-overflow", 1), warning("mine", 0)};
    dtypec_report *report = report_of(findings, COUNT_OF(findings));
    cr_expect_str_eq(render(report, DTYPEC_FORMAT_TEXT),
                     "other.c:5:2: warning: it is lost [mine]\n\nIn installed libraries:\n"
                     "other.c:5:2: warning: it is lost [float-overflow]\n");
    EXPECT_HAS(render(report, DTYPEC_FORMAT_JSON), "\"library_warnings\": [{");
    EXPECT_LACKS(render(report, DTYPEC_FORMAT_GITHUB), "float-overflow");
    EXPECT_LACKS(render(report, DTYPEC_FORMAT_SARIF), "\"ruleId\": \"float-overflow\"");
    EXPECT_HAS(render(report, DTYPEC_FORMAT_SARIF), "{\"id\": \"mine\"}");
}

Test(report, codes_are_turned_off_and_warnings_made_errors_as_by_the_command) {
    const dtypec_finding findings[] = {warning("float-overflow", 0), mismatch,
                                       warning("square-overflow", 0), warning("narrowed-input", 1)};
    dtypec_report *report = report_of(findings, COUNT_OF(findings));
    dtypec_error error;
    cr_expect_eq(dtypec_report_silence(report, "float-overflo", &error), DTYPEC_BAD_INPUT);
    EXPECT_HAS(error.message, "did you mean float-overflow?");
    cr_expect_eq(dtypec_report_silence(report, "float-overflow", NULL), DTYPEC_OK);
    cr_expect_eq(dtypec_report_silence(report, "operand-mismatch", NULL), DTYPEC_OK);
    dtypec_report_warnings_to_errors(report);
    cr_assert_eq(dtypec_report_count(report), 3);
    cr_expect_eq(dtypec_report_finding(report, 1)->severity, DTYPEC_SEVERITY_ERROR);
    cr_expect_eq(dtypec_report_finding(report, 2)->severity, DTYPEC_SEVERITY_WARNING);
}

Test(report, bad_input_is_named_and_changes_nothing) {
    dtypec_finding bad[] = {mismatch, mismatch, mismatch, mismatch, mismatch};
    bad[0].struct_size = 0;
    bad[1].message = NULL;
    bad[2].notes = NULL;
    bad[3].code = "a\"b";
    bad[4].severity = (dtypec_severity)7;
    const char *const words[] = {"DTYPEC_FINDING", "message", "notes", "code", "severity"};
    dtypec_report *report = report_of(NULL, 0);
    dtypec_error error;
    for (int i = 0; i < COUNT_OF(bad); i++) {
        cr_expect_eq(dtypec_report_add(report, &bad[i], &error), DTYPEC_BAD_INPUT);
        EXPECT_HAS(error.message, words[i]);
    }
    const char *text;
    cr_expect_eq(dtypec_report_add(report, NULL, NULL), DTYPEC_BAD_INPUT);
    cr_expect_eq(dtypec_report_add(NULL, &mismatch, NULL), DTYPEC_BAD_INPUT);
    cr_expect_eq(dtypec_report_render(report, (dtypec_format)9, &text, NULL), DTYPEC_BAD_INPUT);
    cr_expect_eq(dtypec_report_render(report, DTYPEC_FORMAT_TEXT, NULL, NULL), DTYPEC_BAD_INPUT);
    cr_expect_eq(dtypec_report_count(report) + dtypec_report_count(NULL), 0);
    cr_expect_str_empty(render(report, DTYPEC_FORMAT_TEXT));
}

Test(report, an_older_callers_finding_has_zeros_for_the_rest) {
    dtypec_finding finding = mismatch;
    finding.struct_size = offsetof(dtypec_finding, notes);
    cr_expect_eq(dtypec_report_finding(report_of(&finding, 1), 0)->fix_count, 0);
}

Test(report, rendering_survives_any_failed_allocation) {
    dtypec_report *report = report_of(&mismatch, 1);
    const char *expected = render(report, DTYPEC_FORMAT_SARIF), *text;
    dtypec_status status = DTYPEC_OUT_OF_MEMORY;
    for (long count = 1; status == DTYPEC_OUT_OF_MEMORY; count++) {
        (void)memory_fail_after(count);
        status = dtypec_report_render(report, DTYPEC_FORMAT_SARIF, &text, NULL);
        (void)memory_fail_after(0);
    }
    cr_assert_eq(status, DTYPEC_OK);
    cr_expect_str_eq(text, expected);
}

Test(report, a_baseline_drops_what_it_has_recorded) {
    const char *path = arena_format(test_arena(), "%s/old.json", temporary_folder(test_arena()));
    const dtypec_finding both[] = {mismatch, warning("float-overflow", 0)};
    size_t stale;
    cr_expect_eq(dtypec_report_apply_baseline(report_of(both, 2), path, "t.py", &stale, NULL),
                 DTYPEC_IO_ERROR);
    cr_expect_eq(dtypec_report_write_baseline(report_of(both, 1), NULL, "t.py", NULL),
                 DTYPEC_BAD_INPUT);
    cr_assert_eq(dtypec_report_write_baseline(report_of(both, 1), path, "t.py::a", NULL),
                 DTYPEC_OK);

    dtypec_report *report = report_of(both, 2);
    cr_assert_eq(dtypec_report_apply_baseline(report, path, "t.py::a", &stale, NULL), DTYPEC_OK);
    cr_assert_eq(dtypec_report_count(report), 1);
    cr_expect_str_eq(dtypec_report_finding(report, 0)->code, "float-overflow");
    cr_expect_eq(stale, 0);
    cr_assert_eq(dtypec_report_apply_baseline(report, path, "t.py::a", &stale, NULL), DTYPEC_OK);
    cr_expect_eq(stale, 1);
}
