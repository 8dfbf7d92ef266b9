#include "report/render.h"

#include <string.h>

#include "base/escape.h"
#include "report/excerpt.h"

enum { MOST_CONFIGURATIONS = 8 };

size_t report_text_location(Text *text, Location location) {
    size_t columns = escape_string(text, location.file ? location.file : "dtypec");
    size_t before = text->length;
    if (location.line > 0)
        text_format(text, ":%d:%d", location.line, location.column);
    return columns + text->length - before;
}

void report_text_configuration(Text *text, const Configuration *configuration) {
    for (int i = 0; i < configuration->count; i++) {
        text_put(text, i ? ", " : "");
        escape_string(text, configuration->items[i].name);
        text_put(text, "=");
        escape_string(text, configuration->items[i].value);
    }
}

void report_text_variant(Text *text, const Variant *variant) {
    escape_string(text, variant->name);
    if (variant->configuration.count) {
        text_put(text, " (");
        report_text_configuration(text, &variant->configuration);
        text_put(text, ")");
    }
    if (variant->rank)
        text_format(text, ", rank %d", variant->rank);
}

static void write_alternatives(Text *text, const Configurations *configurations) {
    for (int i = 0; i < configurations->count && i < MOST_CONFIGURATIONS; i++) {
        bool brackets = configurations->count > 1 && configurations->items[i].count > 1;
        text_format(text, "%s%s", i ? " or " : "", brackets ? "(" : "");
        report_text_configuration(text, &configurations->items[i]);
        text_put(text, brackets ? ")" : "");
    }
    if (configurations->count > MOST_CONFIGURATIONS)
        text_format(text, " or %d more", configurations->count - MOST_CONFIGURATIONS);
}

void report_text_where_it_holds(Text *text, const Diagnostic *diagnostic) {
    text_put(text, diagnostic->severity == SEVERITY_ERROR ? "fails with " : "happens with ");
    write_alternatives(text, &diagnostic->when);
    if (diagnostic->unless.count) {
        text_put(text, "; fine with ");
        write_alternatives(text, &diagnostic->unless);
    }
}

static void write_where_it_holds(Text *text, const Diagnostic *diagnostic, const Palette *palette) {
    if (!diagnostic->when.count || !diagnostic->when.items[0].count)
        return;
    text_format(text, "%snote:%s ", palette->note, palette->reset);
    report_text_where_it_holds(text, diagnostic);
    text_put(text, "\n");
}

static void write_heading(Text *text, const Palette *palette, Location location, const char *colour,
                          const char *word) {
    text_put(text, palette->strong);
    report_text_location(text, location);
    text_format(text, ":%s %s%s:%s ", palette->reset, colour, word, palette->reset);
}

static bool same_line(Location a, Location b) {
    return a.line == b.line && a.file && b.file && strcmp(a.file, b.file) == 0;
}

/* Only the notes that explain are quoted: origins and callers would bury them. */
static void write_notes(Excerpter *excerpter, const Diagnostic *diagnostic) {
    Text *text = excerpter->text;
    Location last_quoted = diagnostic->span.location;
    for (int i = 0; i < diagnostic->notes.count; i++) {
        const Note *note = &diagnostic->notes.items[i];
        Location location = note->span.location;
        write_heading(text, excerpter->palette, location, excerpter->palette->note, "note");
        escape_string(text, note->message);
        text_put(text, "\n");
        bool explains = note->kind == NOTE_CAUSE || note->kind == NOTE_RELATED;
        if (explains && !same_line(location, last_quoted) &&
            !same_line(location, diagnostic->span.location)) {
            excerpt_write(excerpter, &note->span, NULL, 0);
            last_quoted = location;
        }
    }
}

void report_text_closing_lines(Text *text, const Diagnostic *diagnostic, const Palette *palette) {
    write_where_it_holds(text, diagnostic, palette);
    for (int i = 0; i < diagnostic->fixes.count; i++) {
        text_format(text, "%shelp:%s ", palette->help, palette->reset);
        escape_string(text, diagnostic->fixes.items[i].message);
        text_put(text, "\n");
    }
    for (int i = 0; i < diagnostic->remarks.count; i++) {
        escape_string(text, diagnostic->remarks.items[i]);
        text_put(text, "\n");
    }
}

void report_text_diagnostic(Text *text, const Diagnostic *diagnostic, const Palette *palette,
                            Map *sources) {
    bool is_error = diagnostic->severity == SEVERITY_ERROR;
    write_heading(text, palette, diagnostic->span.location,
                  is_error ? palette->error : palette->warning, is_error ? "error" : "warning");
    text_put(text, palette->strong);
    escape_string(text, diagnostic->message);
    text_format(text, "%s [%s]\n", palette->reset, diagnostic->code);

    Excerpter excerpter = {text, palette, sources};
    excerpt_write(&excerpter, &diagnostic->span, diagnostic->labels.items,
                  diagnostic->labels.count);
    write_notes(&excerpter, diagnostic);
    report_text_closing_lines(text, diagnostic, palette);
}

void report_text(Text *text, const Diagnostics *diagnostics, const Palette *palette, Map *sources) {
    for (int i = 0; i < diagnostics->count; i++) {
        text_put(text, i ? "\n" : "");
        report_text_diagnostic(text, &diagnostics->items[i], palette, sources);
    }
}
