#include "tests/analyzer/checking.h"

#include <string.h>

Analysis check_file(CheckOptions options) {
    Analysis analysis;
    Error error;
    cr_assert(!analyze(test_arena(), &options, &analysis, &error), "%s", error.message);
    return analysis;
}

static CheckOptions with_text(const char *text, CheckOptions options) {
    const char *whole = arena_format(test_arena(), "#include <dtypec/model.h>\n%s", text);
    options.path = "model.c";
    PUSH(test_arena(), &options.buffers, (UnsavedText){options.path, whole, strlen(whole)});
    return options;
}

Analysis check_text(const char *text, CheckOptions options) {
    return check_file(with_text(text, options));
}

Status try_text(const char *text, CheckOptions options, Analysis *analysis, Error *error) {
    options = with_text(text, options);
    return analyze(test_arena(), &options, analysis, error);
}

const Diagnostic *only_diagnostic(const Analysis *analysis, const char *code) {
    cr_assert(analysis->diagnostics.count == 1 &&
                  strcmp(analysis->diagnostics.items[0].code, code) == 0,
              "expected one %s, but found:\n%s", code, describe_diagnostics(analysis));
    return &analysis->diagnostics.items[0];
}

const char *describe_diagnostics(const Analysis *analysis) {
    Text text = {test_arena()};
    for (int i = 0; i < analysis->diagnostics.count; i++) {
        const Diagnostic *diagnostic = &analysis->diagnostics.items[i];
        text_format(&text, "%s:%d: %s [%s]\n", diagnostic->span.location.file,
                    diagnostic->span.location.line, diagnostic->message, diagnostic->code);
    }
    return text_string(&text);
}

const char *describe_configurations(Configurations configurations) {
    Text text = {test_arena()};
    for (int i = 0; i < configurations.count; i++) {
        for (int j = 0; j < configurations.items[i].count; j++) {
            Setting setting = configurations.items[i].items[j];
            text_format(&text, "%s%s=%s", j ? " " : i ? "; " : "", setting.name, setting.value);
        }
    }
    return text_string(&text);
}
