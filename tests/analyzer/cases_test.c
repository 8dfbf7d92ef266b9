/* Each file in cases/ says what it expects, in comments on the lines concerned:
 *
 *     // expect CODE: words of the message      one diagnostic here, and none on any other line
 *     // cause                                  some diagnostic has a cause or origin note here
 *     // note                                   or any note */
#include <string.h>

#include "analyzer/codes.h"
#include "tests/analyzer/checking.h"

#define CASES SOURCE_DIR "/tests/analyzer/cases/"

static bool has_note(const Analysis *analysis, int line, NoteKind last_kind) {
    for (int i = 0; i < analysis->diagnostics.count; i++) {
        const Diagnostic *diagnostic = &analysis->diagnostics.items[i];
        for (int j = 0; j < diagnostic->notes.count; j++)
            if (diagnostic->notes.items[j].span.location.line == line &&
                diagnostic->notes.items[j].kind <= last_kind)
                return true;
    }
    return false;
}

static void check_line(const Analysis *analysis, const char *path, int line, const char *text) {
    const char *expected = strstr(text, "// expect ");
    expected = expected ? expected + strlen("// expect ") : "";
    size_t code_length = strcspn(expected, ":");
    const char *words = expected + code_length + strspn(expected + code_length, ": ");
    int matches = 0;
    for (int i = 0; i < analysis->diagnostics.count; i++) {
        const Diagnostic *found = &analysis->diagnostics.items[i];
        if (found->span.location.line != line)
            continue;
        bool is_expected = strlen(found->code) == code_length &&
                           strncmp(found->code, expected, code_length) == 0 &&
                           strstr(found->message, words);
        cr_expect(is_expected, "%s:%d: unexpected: %s [%s]", path, line, found->message,
                  found->code);
        matches += is_expected;
    }
    cr_expect_eq(matches, *expected != 0, "%s:%d: missing: %s", path, line, expected);
    if (strstr(text, "// cause"))
        cr_expect(has_note(analysis, line, NOTE_ORIGIN), "%s:%d: no cause here", path, line);
    if (strstr(text, "// note"))
        cr_expect(has_note(analysis, line, NOTE_RELATED), "%s:%d: no note here", path, line);
}

/* Ranks are merged only when no graph is kept, so both ways are tried. */
static void check_cases(const char *path, int world_size) {
    for (int keep_graphs = 0; keep_graphs < 2; keep_graphs++) {
        Analysis analysis =
            check_file((CheckOptions){path, .world_size = world_size, .keep_graphs = keep_graphs});
        const char *at = get_file(test_arena(), path).bytes;
        for (int line = 1; *at; line++) {
            size_t length = strcspn(at, "\n");
            check_line(&analysis, path, line, arena_string(test_arena(), at, length));
            at += length + (at[length] != 0);
        }
        for (int i = 0; keep_graphs && i < analysis.variants.count; i++) {
            const Variant *variant = &analysis.variants.items[i];
            Error error;
            cr_expect(variant->failed || !graph_finish(variant->graph, &error), "%s: %s",
                      variant->name, error.message);
        }
    }
}

Test(cases, every_function_of_the_language) {
    check_cases(CASES "language.model", 0);
}

Test(cases, misused_c_and_functions) {
    check_cases(CASES "misuse.model", 0);
}

Test(cases, dtypes) {
    check_cases(CASES "dtypes.model", 0);
}

Test(cases, joins) {
    check_cases(CASES "joins.model", 0);
}

Test(cases, ranks) {
    check_cases(CASES "ranks.model", 4);
}

Test(cases, training) {
    check_cases(CASES "training.model", 0);
}

Test(cases, warnings) {
    check_cases(CASES "warnings.model", 0);
}

Test(cases, every_code_is_documented) {
    const char *page = get_file(test_arena(), SOURCE_DIR "/docs/diagnostics.md").bytes;
    for (int code = 0; code < CODE_COUNT; code++) {
        const char *name = code_traits((Code)code)->name;
        cr_expect(strstr(page, arena_format(test_arena(), "| `%s` |", name)), "%s", name);
    }
}
