/* dtypec explain */
#include <string.h>

#include "cli/command.h"
#include "cli/console.h"
#include "report/explain.h"

static void write_example(Text *text, const char *title, const char *diff, char left_out) {
    text_format(text, "\n%s:\n\n    #include <dtypec/model.h>\n", title);
    text_put(text, strncmp(diff + 1, "#include", strlen("#include")) == 0 ? "" : "\n");
    for (size_t length; *diff; diff += length + 1) {
        length = strcspn(diff, "\n");
        if (length <= 1)
            text_put(text, *diff == left_out ? "" : "\n");
        else if (*diff != left_out)
            text_format(text, "    %.*s\n", (int)length - 1, diff + 1);
    }
}

static void write_explanation(Text *text, Code which) {
    const CodeTraits *code = code_traits(which);
    Explanation section = explain_code(text->arena, which);
    text_format(text, "%s (%s): %s\n", code->name,
                code->severity == SEVERITY_ERROR ? "error" : "warning", code->summary);
    if (!section.diff)
        return;
    text_format(text, "\n%s\n", section.words);
    write_example(text, "Broken", section.diff, '+');
    write_example(text, "Fixed", section.diff, '-');
    if (code->severity == SEVERITY_WARNING)
        text_format(text,
                    "\nWhere it is meant, end the line with // dtypec: allow(%s)\n"
                    "To silence it everywhere, pass -Wno-%s.\n",
                    code->name, code->name);
}

static void write_list(Text *text, const char *title, Severity severity) {
    text_put(text, title);
    for (int code = 0; code < CODE_COUNT; code++) {
        const CodeTraits *traits = code_traits((Code)code);
        if (traits->severity == severity)
            text_format(text, "  %-22s%s\n", traits->name, traits->summary);
    }
}

Status command_explain(Invocation *invocation, Error *error) {
    const Strings *words = &invocation->arguments.files;
    Text text = {invocation->arena};
    if (!words->count) {
        write_list(&text, "errors:\n", SEVERITY_ERROR);
        write_list(&text, "\nwarnings:\n", SEVERITY_WARNING);
        return console_print(&text, error);
    }

    /* It may have been copied from a diagnostic with its brackets. */
    const char *word = words->items[0] + (words->items[0][0] == '[');
    const char *name = arena_string(text.arena, word, strcspn(word, "]"));
    Code code;
    if (!code_find(name, &code))
        return FAIL(error, DTYPEC_BAD_INPUT, "there is no code %s%s", name,
                    code_suggest(text.arena, name));
    write_explanation(&text, code);
    return console_print(&text, error);
}
