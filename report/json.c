/* Diagnostics as JSON. docs/command-line.md describes the fields. */
#include "report/render.h"

#include "base/escape.h"

static const char *const note_kinds[] = {
    [NOTE_CAUSE] = "cause",
    [NOTE_ORIGIN] = "origin",
    [NOTE_CALL] = "call",
    [NOTE_RELATED] = "related",
};

void report_json_location(Text *text, Location location) {
    text_put(text, "\"file\": ");
    escape_json(text, location.file);
    text_format(text, ", \"line\": %d, \"column\": %d", location.line, location.column);
}

void report_json_configuration(Text *text, const Configuration *configuration) {
    text_put(text, "{");
    for (int i = 0; i < configuration->count; i++) {
        text_put(text, i ? ", " : "");
        escape_json(text, configuration->items[i].name);
        text_put(text, ": ");
        escape_json(text, configuration->items[i].value);
    }
    text_put(text, "}");
}

static void write_configurations(Text *text, const char *key, const Configurations *list) {
    text_format(text, ",\n  \"%s\": [", key);
    for (int i = 0; i < list->count; i++) {
        text_put(text, i ? ", " : "");
        report_json_configuration(text, &list->items[i]);
    }
    text_put(text, "]");
}

static void write_note(Text *text, const Note *note) {
    text_format(text, "{\"kind\": \"%s\", ", note_kinds[note->kind]);
    report_json_location(text, note->span.location);
    text_put(text, ", \"message\": ");
    escape_json(text, note->message);
    text_put(text, "}");
}

static void write_fix(Text *text, const Fix *fix) {
    text_put(text, "{\"message\": ");
    escape_json(text, fix->message);
    text_put(text, ", \"edits\": [");
    for (int i = 0; i < fix->edits.count; i++) {
        const Edit *edit = &fix->edits.items[i];
        text_format(text, "%s{\"file\": ", i ? ", " : "");
        escape_json(text, edit->span.path);
        text_format(text, ", \"begin\": %d, \"end\": %d, \"replacement\": ", edit->span.begin,
                    edit->span.end);
        escape_json(text, edit->replacement);
        text_put(text, "}");
    }
    text_put(text, "]}");
}

static void write_occurrences(Text *text, const Diagnostic *diagnostic) {
    if (!diagnostic->occurrences.count)
        return;
    text_put(text, ",\n  \"scope\": ");
    escape_json(text, diagnostic->scope);
    text_put(text, ", \"occurrences\": [");
    for (int i = 0; i < diagnostic->occurrences.count; i++) {
        const Occurrence *occurrence = &diagnostic->occurrences.items[i];
        text_put(text, i ? ",\n    {" : "\n    {");
        report_json_location(text, occurrence->span.location);
        text_format(text, ", \"count\": %d}", occurrence->count);
    }
    text_put(text, "]");
}

static void write_diagnostic(Text *text, const Diagnostic *diagnostic) {
    text_format(text, "{\n  \"severity\": \"%s\", \"code\": ",
                diagnostic->severity == SEVERITY_ERROR ? "error" : "warning");
    escape_json(text, diagnostic->code);
    text_put(text, ", \"message\": ");
    escape_json(text, diagnostic->message);
    text_put(text, ",\n  ");
    report_json_location(text, diagnostic->span.location);
    text_put(text, ", \"graph\": ");
    escape_json(text, diagnostic->graph);

    if (diagnostic->library_location.file) {
        text_put(text, ",\n  \"library\": {");
        report_json_location(text, diagnostic->library_location);
        text_put(text, "}");
    }
    write_configurations(text, "when", &diagnostic->when);
    write_configurations(text, "unless", &diagnostic->unless);
    write_occurrences(text, diagnostic);
    text_put(text, ",\n  \"notes\": [");
    for (int i = 0; i < diagnostic->notes.count; i++) {
        text_put(text, i ? ",\n    " : "\n    ");
        write_note(text, &diagnostic->notes.items[i]);
    }
    text_put(text, "],\n  \"fixes\": [");
    for (int i = 0; i < diagnostic->fixes.count; i++) {
        text_put(text, i ? ",\n    " : "\n    ");
        write_fix(text, &diagnostic->fixes.items[i]);
    }
    text_put(text, "],\n  \"remarks\": [");
    for (int i = 0; i < diagnostic->remarks.count; i++) {
        text_put(text, i ? ", " : "");
        escape_json(text, diagnostic->remarks.items[i]);
    }
    text_put(text, "]\n}");
}

static void write_list(Text *text, const char *key, const Diagnostics *diagnostics) {
    text_format(text, "\"%s\": [", key);
    for (int i = 0; i < diagnostics->count; i++) {
        text_put(text, i ? ", " : "");
        write_diagnostic(text, &diagnostics->items[i]);
    }
    text_put(text, "]");
}

void report_json(Text *text, const Diagnostics *diagnostics) {
    Diagnostics own = report_select(text->arena, diagnostics, false);
    Diagnostics apart = report_select(text->arena, diagnostics, true);
    write_list(text, "diagnostics", &own);
    if (!apart.count)
        return;
    text_put(text, ", ");
    write_list(text, "library_warnings", &apart);
}

void report_json_document(Text *text, const Diagnostics *diagnostics, const char *more) {
    text_put(text, "{\"version\": 1, ");
    report_json(text, diagnostics);
    text_format(text, "%s}\n", more);
}
