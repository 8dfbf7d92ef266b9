/* Diagnostics as text, in the style of clang. */
#include "report/render.h"

#include <inttypes.h>
#include <string.h>

#include "base/escape.h"
#include "report/excerpt.h"

enum { MAX_CONFIGURATIONS = 8, MAX_PLACES = 4 };

size_t report_text_location(Text *text, Location location) {
    size_t columns = escape_string(text, location.file ? location.file : "dtypec");
    size_t before = text->length;
    if (location.line > 0)
        text_format(text, ":%d", location.line);
    if (location.line > 0 && location.column > 0)
        text_format(text, ":%d", location.column);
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
    for (int i = 0; i < configurations->count && i < MAX_CONFIGURATIONS; i++) {
        bool brackets = configurations->count > 1 && configurations->items[i].count > 1;
        text_format(text, "%s%s", i ? " or " : "", brackets ? "(" : "");
        report_text_configuration(text, &configurations->items[i]);
        text_put(text, brackets ? ")" : "");
    }
    if (configurations->count > MAX_CONFIGURATIONS)
        text_format(text, " or %d more", configurations->count - MAX_CONFIGURATIONS);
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
    if (diagnostic->is_python || !diagnostic->when.count || !diagnostic->when.items[0].count)
        return;
    text_format(text, "%snote:%s ", palette->note, palette->reset);
    report_text_where_it_holds(text, diagnostic);
    text_put(text, "\n");
}

/* Python's configurations have names, each of which is the value of its one setting. */
static void write_names(Text *text, const char *before, const Configurations *configurations) {
    for (int i = 0; i < configurations->count; i++) {
        const Configuration *configuration = &configurations->items[i];
        text_put(text, i ? ", " : before);
        if (configuration->count == 1)
            escape_string(text, configuration->items[0].value);
        else
            report_text_configuration(text, configuration);
    }
}

void report_text_context(Text *text, const Diagnostic *diagnostic) {
    if (diagnostic->scope && *diagnostic->scope) {
        text_put(text, diagnostic->is_python ? "in module " : "in scope ");
        escape_string(text, diagnostic->scope);
        text_put(text, "\n");
    }
    if (diagnostic->is_python && diagnostic->when.count) {
        write_names(text, "in configuration ", &diagnostic->when);
        write_names(text, "; not in ", &diagnostic->unless);
        text_put(text, "\n");
    }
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

static bool same_place(const Span *a, const Span *b) {
    return same_line(a->location, b->location) && a->begin == b->begin && a->end == b->end;
}

/* A model file has labels that give the operands' dtypes, and origins would bury them. In Python,
 * where an origin is often in another file and labels are rare, only callers go unquoted. */
static bool is_quoted(const Diagnostic *diagnostic, const Note *note, Location last_quoted) {
    if (diagnostic->library_location.file && note != diagnostic->notes.items &&
        same_place(&note->span, &diagnostic->notes.items[0].span))
        return false; /* the first note has quoted the library's line */
    if (diagnostic->is_python)
        return note->kind != NOTE_CALL && !same_place(&note->span, &diagnostic->span);
    return (note->kind == NOTE_CAUSE || note->kind == NOTE_RELATED) &&
           !same_line(note->span.location, last_quoted) &&
           !same_line(note->span.location, diagnostic->span.location);
}

static void write_notes(Excerpter *excerpter, const Diagnostic *diagnostic) {
    Text *text = excerpter->text;
    Location last_quoted = diagnostic->span.location;
    for (int i = 0; i < diagnostic->notes.count; i++) {
        const Note *note = &diagnostic->notes.items[i];
        Location location = note->span.location;
        write_heading(text, excerpter->palette, location, excerpter->palette->note, "note");
        escape_string(text, note->message);
        text_put(text, "\n");
        if (is_quoted(diagnostic, note, last_quoted)) {
            excerpt_write(excerpter, &note->span, NULL, 0);
            last_quoted = location;
        }
    }
}

static int64_t count_occurrences(const Diagnostic *diagnostic) {
    int64_t count = 0;
    for (int i = 0; i < diagnostic->occurrences.count; i++)
        count += diagnostic->occurrences.items[i].count;
    return count;
}

static Location place_of_op(const Diagnostic *diagnostic) {
    return diagnostic->library_location.file ? diagnostic->library_location
                                             : diagnostic->span.location;
}

/* "model.py:12" for each line but the first op's, once. */
static Strings list_other_lines(Arena *arena, const Diagnostic *diagnostic) {
    Strings lines = {0};
    Map seen = {arena};
    for (int i = 0; i < diagnostic->occurrences.count; i++) {
        Location location = diagnostic->occurrences.items[i].span.location;
        if (!location.file || same_line(location, place_of_op(diagnostic)))
            continue;
        const char *slash = strrchr(location.file, '/');
        const char *line =
            arena_format(arena, "%s:%d", slash ? slash + 1 : location.file, location.line);
        if (!map_get_string(&seen, line))
            PUSH(arena, &lines, line);
        map_put_string(&seen, line, &seen);
    }
    return lines;
}

static void write_occurrences(Text *text, const Diagnostic *diagnostic, const Palette *palette) {
    int64_t more = count_occurrences(diagnostic) - 1;
    if (more < 1)
        return;
    text_format(text, "%snote:%s the same cause spoils %" PRId64 " more op%s", palette->note,
                palette->reset, more, more == 1 ? "" : "s");
    Strings lines = list_other_lines(text->arena, diagnostic);
    for (int i = 0; i < lines.count && i < MAX_PLACES; i++) {
        text_put(text, i ? ", " : ", also at ");
        escape_string(text, lines.items[i]);
    }
    if (lines.count > MAX_PLACES)
        text_format(text, " and %d more", lines.count - MAX_PLACES);
    if (!lines.count)
        text_put(text,
                 diagnostic->library_location.file ? " on the library's line" : " on this line");
    text_put(text, "\n");
}

void report_text_closing_lines(Text *text, const Diagnostic *diagnostic, const Palette *palette) {
    write_where_it_holds(text, diagnostic, palette);
    write_occurrences(text, diagnostic, palette);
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

static void write_headline(Text *text, const Diagnostic *diagnostic, const Palette *palette) {
    bool is_error = diagnostic->severity == SEVERITY_ERROR;
    write_heading(text, palette, diagnostic->span.location,
                  is_error ? palette->error : palette->warning, is_error ? "error" : "warning");
    text_put(text, palette->strong);
    escape_string(text, diagnostic->message);
    text_format(text, "%s [%s]\n", palette->reset, diagnostic->code);
}

void report_text_diagnostic(Text *text, const Diagnostic *diagnostic, const Palette *palette,
                            Map *sources) {
    write_headline(text, diagnostic, palette);
    Excerpter excerpter = {text, palette, sources};
    excerpt_write(&excerpter, &diagnostic->span, diagnostic->labels.items,
                  diagnostic->labels.count);
    report_text_context(text, diagnostic);
    write_notes(&excerpter, diagnostic);
    report_text_closing_lines(text, diagnostic, palette);
}

Diagnostics report_select(Arena *arena, const Diagnostics *diagnostics, bool in_library) {
    Diagnostics selected = {0};
    for (int i = 0; i < diagnostics->count; i++)
        if (diagnostics->items[i].in_library == in_library)
            PUSH(arena, &selected, diagnostics->items[i]);
    return selected;
}

void report_text(Text *text, const Diagnostics *diagnostics, const Palette *palette, Map *sources) {
    Diagnostics own = report_select(text->arena, diagnostics, false);
    for (int i = 0; i < own.count; i++) {
        text_put(text, i ? "\n" : "");
        report_text_diagnostic(text, &own.items[i], palette, sources);
    }
    Diagnostics apart = report_select(text->arena, diagnostics, true);
    if (apart.count)
        text_format(text, "%sIn installed libraries:\n", own.count ? "\n" : "");
    for (int i = 0; i < apart.count; i++)
        write_headline(text, &apart.items[i], palette);
}
