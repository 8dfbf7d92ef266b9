#include "lsp/diagnostics.h"

#include <ctype.h>
#include <string.h>

#include "base/escape.h"
#include "report/render.h"

enum { LEVEL_ERROR = 1, LEVEL_WARNING, LEVEL_INFORMATION };

#define NOT_CHECKED "dtypes are not checked: "

typedef struct {
    const File *file;
    Extent extent;
} Place;

static const char *escaped(Arena *arena, const char *string) {
    Text text = {arena};
    escape_string(&text, string);
    return text_string(&text);
}

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* ---- Places ------------------------------------------------------------------------------- */

/* What to underline: the first line of a statement, and the word at an empty span. */
static Place place_of(CheckJob *job, const Span *span) {
    Place place = {0};
    if (!(place.file = check_job_locate(job, span, &place.extent)))
        return place;
    const Lines *lines = &place.file->lines;
    size_t line_end = lines_end(lines, lines_find(lines, place.extent.begin));
    size_t *end = &place.extent.end;
    if (*end == place.extent.begin)
        while (isalnum((unsigned char)lines->text.bytes[*end]) || lines->text.bytes[*end] == '_')
            ++*end;
    if (*end > line_end && line_end > place.extent.begin)
        *end = line_end;
    return place;
}

static bool is_in_model(const CheckJob *job, Place place) {
    return place.file && place.file->document == job->model;
}

/* The line that includes a file of that name, or else the first. */
static Extent include_line(const Lines *lines, const File *file) {
    for (int line = 0; file && line < lines->starts.count; line++) {
        Extent extent = {lines->starts.items[line], lines_end(lines, line)};
        const char *text = lines->text.bytes + extent.begin, *name = base_name(file->path);
        if (text[strspn(text, " \t")] == '#' &&
            memmem(text, extent.end - extent.begin, name, strlen(name)))
            return extent;
    }
    return (Extent){0, lines_end(lines, 0)};
}

static Extent extent_in_model(CheckJob *job, const Diagnostic *diagnostic, Place place) {
    if (is_in_model(job, place))
        return place.extent;
    for (int i = 0; i < diagnostic->notes.count; i++) {
        Place call = place_of(job, &diagnostic->notes.items[i].span);
        if (diagnostic->notes.items[i].kind == NOTE_CALL && is_in_model(job, call))
            return call.extent;
    }
    return include_line(&job->model->lines, place.file);
}

/* "layers.h:12", as the user is told it, #line applied. */
static void write_line(Text *text, const Span *span) {
    escape_string(text, base_name(span->location.file));
    text_format(text, ":%d", span->location.line);
}

/* ---- Diagnostics -------------------------------------------------------------------------- */

static json_t *related_value(Arena *arena, Place place, const char *message) {
    return value_pack("{s{ss so} ss}", "location", "uri", place.file->uri, "range",
                      range_value(&place.file->lines, place.extent), "message",
                      escaped(arena, message));
}

static void add_notes(CheckJob *job, const Diagnostic *diagnostic, json_t *related, Text *text) {
    for (int i = 0; i < diagnostic->notes.count; i++) {
        const Note *note = &diagnostic->notes.items[i];
        Place place = place_of(job, &note->span);
        if (place.file && job->client->shows_related) {
            value_append(related, related_value(job->arena, place, note->message));
            continue;
        }
        text_put(text, "\n");
        if (note->span.location.file) {
            write_line(text, &note->span);
            text_put(text, ": ");
        }
        escape_string(text, note->message);
    }
}

/* A fix with edits is left to its quick fix, which is offered only once it is known to work. */
static void add_closing_lines(const Diagnostic *diagnostic, Text *text) {
    if (diagnostic->when.count && diagnostic->when.items[0].count) {
        text_put(text, "\n");
        report_text_where_it_holds(text, diagnostic);
    }
    for (int i = 0; i < diagnostic->fixes.count; i++) {
        if (diagnostic->fixes.items[i].edits.count)
            continue;
        text_put(text, "\nhelp: ");
        escape_string(text, diagnostic->fixes.items[i].message);
    }
    for (int i = 0; i < diagnostic->remarks.count; i++) {
        text_put(text, "\n");
        escape_string(text, diagnostic->remarks.items[i]);
    }
}

static json_t *diagnostic_value(const Document *document, Extent extent, int level,
                                const char *code, const char *message) {
    return value_pack("{so si ss ss ss}", "range", range_value(&document->lines, extent),
                      "severity", level, "source", "dtypec", "code", code, "message", message);
}

/* As `document` shows it: that is the model, or the header in which it stands. */
static json_t *render(CheckJob *job, const Diagnostic *diagnostic, const Document *document) {
    Arena *arena = job->arena;
    const Span *span = &diagnostic->span;
    Place place = place_of(job, span);
    bool is_here = place.file && place.file->document == document;
    Text text = {arena};
    if (span->path && (!is_here || strcmp(span->location.file, span->path) != 0)) {
        write_line(&text, span);
        text_put(&text, ": ");
    }
    escape_string(&text, diagnostic->message);

    json_t *related = value_keep(arena, value_pack("[]"));
    if (place.file && !is_here && job->client->shows_related)
        value_append(related, related_value(arena, place, "it happens here"));
    add_notes(job, diagnostic, related, &text);
    add_closing_lines(diagnostic, &text);

    json_t *value =
        diagnostic_value(document, is_here ? place.extent : extent_in_model(job, diagnostic, place),
                         diagnostic->severity == SEVERITY_ERROR ? LEVEL_ERROR : LEVEL_WARNING,
                         diagnostic->code, text_string(&text));
    if (json_array_size(related))
        value_set(value, "relatedInformation", json_incref(related));
    return value;
}

/* Gives how many documents show it. */
static int find_showing(CheckJob *job, const Diagnostic *diagnostic, const Document *showing[2]) {
    const File *file = place_of(job, &diagnostic->span).file;
    showing[0] = job->model;
    showing[1] = file ? file->document : NULL;
    return showing[1] && showing[1] != showing[0] ? 2 : 1;
}

json_t *diagnostics_of_model(CheckJob *job, const Diagnostics *diagnostics) {
    json_t *by_uri = value_pack("{}");
    for (int i = 0; i < diagnostics->count; i++) {
        const Document *showing[2];
        for (int j = find_showing(job, &diagnostics->items[i], showing); j--;)
            value_append(value_list(by_uri, showing[j]->uri),
                         render(job, &diagnostics->items[i], showing[j]));
    }
    return by_uri;
}

static json_t *not_checked(Arena *arena, const Document *model, const char *message) {
    return value_pack("{s[o]}", model->uri,
                      diagnostic_value(model, include_line(&model->lines, NULL), LEVEL_WARNING,
                                       "not-checked", escaped(arena, message)));
}

json_t *diagnostics_of_script(CheckJob *job, const Diagnostics *diagnostics, const char *failure) {
    json_t *by_uri = failure ? not_checked(job->arena, job->model, failure)
                             : value_pack("{s[]}", job->model->uri);
    for (int i = 0; i < diagnostics->count; i++) {
        const Diagnostic *diagnostic = &diagnostics->items[i];
        const File *file = place_of(job, &diagnostic->span).file;
        const Document *document = file ? file->document : job->model;
        if (!diagnostic->in_library)
            value_append(value_list(by_uri, document->uri), render(job, diagnostic, document));
    }
    return by_uri;
}

json_t *diagnostics_of_c_error(CheckJob *job, const Diagnostic *first) {
    Diagnostic notice = {.code = first->code,
                         .message = arena_format(job->arena, NOT_CHECKED "%s", first->message),
                         .span = first->span};
    json_t *value = render(job, &notice, job->model);
    value_set(value, "severity", value_pack("i", LEVEL_INFORMATION));
    return value_pack("{s[o]}", job->model->uri, value);
}

json_t *diagnostics_of_failure(Arena *arena, const Document *model, const char *reason) {
    return not_checked(arena, model, arena_format(arena, NOT_CHECKED "%s", reason));
}

/* ---- Quick fixes -------------------------------------------------------------------------- */

static json_t *versioned_edit(CheckJob *job, json_t *changes) {
    json_t *list = value_pack("[]"), *edits;
    const char *uri;
    json_object_foreach(changes, uri, edits) {
        const Document *document = documents_find_uri(job->documents, uri);
        json_t *version = document ? value_pack("i", document->version) : json_null();
        value_append(list, value_pack("{s{ss so} sO}", "textDocument", "uri", uri, "version",
                                      version, "edits", edits));
    }
    return value_pack("{so}", "documentChanges", list);
}

/* A WorkspaceEdit that lasts as long as the job, or NULL if the fix cannot be made. */
static json_t *workspace_edit(CheckJob *job, const Fix *fix) {
    json_t *changes = value_keep(job->arena, value_pack("{}"));
    for (int i = 0; i < fix->edits.count; i++) {
        Extent extent;
        const File *file = check_job_locate(job, &fix->edits.items[i].span, &extent);
        json_t *text = json_string(fix->edits.items[i].replacement); /* NULL unless it is UTF-8 */
        if (!value_keep(job->arena, text) || !file)
            return NULL;
        value_append(
            value_list(changes, file->uri),
            value_pack("{so sO}", "range", range_value(&file->lines, extent), "newText", text));
    }
    return value_keep(job->arena, job->client->takes_versioned_edits
                                      ? versioned_edit(job, changes)
                                      : value_pack("{sO}", "changes", changes));
}

static void add_actions(CheckJob *job, const Diagnostic *diagnostic, json_t *by_uri) {
    for (int i = 0; i < diagnostic->fixes.count; i++) {
        const Fix *fix = &diagnostic->fixes.items[i];
        json_t *edit = fix->edits.count ? workspace_edit(job, fix) : NULL;
        const Document *showing[2];
        for (int j = edit ? find_showing(job, diagnostic, showing) : 0; j--;)
            value_append(value_list(by_uri, showing[j]->uri),
                         value_pack("{ss ss sb s[o] sO}", "title",
                                    escaped(job->arena, fix->message), "kind", "quickfix",
                                    "isPreferred", true, "diagnostics",
                                    render(job, diagnostic, showing[j]), "edit", edit));
    }
}

json_t *actions_of(CheckJob *job, const Diagnostics *diagnostics) {
    json_t *by_uri = value_pack("{}");
    for (int i = 0; i < diagnostics->count; i++)
        add_actions(job, &diagnostics->items[i], by_uri);
    return by_uri;
}
