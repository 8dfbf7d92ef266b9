#include "tests/builder/client.h"

#include "base/text.h"

static void free_builder(void *builder) {
    dtypec_builder_free(builder);
}

static void free_report(void *report) {
    dtypec_report_free(report);
}

const dtypec_report *free_after_test(dtypec_report *report) {
    arena_defer(test_arena(), free_report, report);
    return report;
}

dtypec_builder *new_builder(dt_rules rules) {
    return new_builder_with(
        (dtypec_builder_options){DTYPEC_BUILDER_OPTIONS, .name = "g", .rules = rules});
}

dtypec_builder *new_builder_with(dtypec_builder_options options) {
    dtypec_builder *builder;
    dtypec_error error;
    cr_assert(!dtypec_builder_create(&options, &builder, &error), "%s", error.message);
    arena_defer(test_arena(), free_builder, builder);
    return builder;
}

const dtypec_report *finish_and_report(dtypec_builder *builder) {
    dtypec_report *report;
    dtypec_error error;
    dtypec_status status = dtypec_builder_finish(builder, &error);
    cr_assert(!status || status == DTYPEC_BAD_MODEL, "%s", error.message);
    cr_assert(!dtypec_builder_report(builder, &report, &error), "%s", error.message);
    return free_after_test(report);
}

dtypec_site site_on_line(dtypec_builder *builder, int line) {
    dtypec_site site;
    dtypec_error error;
    dtypec_location location = {DTYPEC_LOCATION, "model.c", line, .function = "g"};
    if (dtypec_builder_site(builder, &location, &site, &error))
        give_up("%s", error.message);
    return site;
}

Answer ask(dtypec_builder *builder, int line, const char *op, const dtypec_argument *arguments,
           size_t count) {
    Answer answer = {0};
    answer.status = dtypec_builder_apply(builder, site_on_line(builder, line), op, arguments, count,
                                         answer.results, COUNT_OF(answer.results), &answer.error);
    return answer;
}

dtypec_value value_of(Answer answer) {
    if (answer.status)
        cr_assert_fail("%s", answer.error.message);
    return answer.results[0].value;
}

const char *result_text(dtypec_builder *builder, dtypec_result result) {
    Text text = {test_arena()};
    text_format(&text, "%s[", dtypec_dtype_name(result.dtype));
    for (int i = 0; i < result.rank; i++) {
        const char *size;
        cr_assert(!dtypec_builder_size_text(builder, result.shape[i], &size, NULL));
        text_format(&text, "%s%s", i ? ", " : "", size);
    }
    text_put(&text, "]");
    return text_string(&text);
}
