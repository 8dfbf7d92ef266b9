/* SARIF 2.1.0. The numbers in the comments are sections of that standard. */
#include <ctype.h>
#include <string.h>

#include "analyzer/codes.h"
#include "base/escape.h"
#include "base/path.h"
#include "report/explain.h"
#include "report/fingerprint.h"
#include "report/render.h"
#include "report/source.h"

#define SCHEMA \
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

typedef struct {
    Text *text;
    Map *sources;
    Map fingerprints; /* by path, to the Strings of its lines */
} Writer;

static const char *level_of(Severity severity) {
    return severity == SEVERITY_ERROR ? "error" : "warning";
}

/* In a message, braces make a placeholder (3.11.5) and "[a](b)" a link (3.11.6). */
static void write_message(Text *text, const char *key, const char *message) {
    Text literal = {text->arena};
    for (const char *at = message; *at; at++) {
        if (*at == '{' || *at == '}')
            text_append(&literal, at, 1);
        text_append(&literal, at, 1);
        text_put(&literal, at[0] == ']' && at[1] == '(' ? " " : "");
    }
    text_format(text, "\"%s\": {\"text\": ", key);
    escape_json(text, text_string(&literal));
    text_put(text, "}");
}

/* ---- Places ------------------------------------------------------------------------------- */

static void write_uri(Text *text, const char *path) {
    text_put(text, path[0] == '/' ? "\"file://" : "\"");
    for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
        if ((*at < 0x80 && isalnum(*at)) || strchr("/-._~", *at))
            text_append(text, at, 1);
        else
            text_format(text, "%%%02X", *at);
    }
    text_put(text, "\"");
}

static void write_artifact(Text *text, const char *path) {
    path = path_from_here(text->arena, path);
    text_put(text, "\"artifactLocation\": {\"uri\": ");
    write_uri(text, path);
    text_put(text, path[0] == '/' ? "}" : ", \"uriBaseId\": \"%SRCROOT%\"}");
}

static void write_region(Writer *writer, const Span *span) {
    size_t begin = (size_t)span->begin, end = (size_t)span->end;
    text_format(writer->text,
                "{\"startLine\": %d, \"startColumn\": %d, \"endLine\": %d, \"endColumn\": %d}",
                source_line(writer->sources, span->path, begin),
                source_column(writer->sources, span->path, begin),
                source_line(writer->sources, span->path, end),
                source_column(writer->sources, span->path, end));
}

/* After #line, only the line means anything in the file that the user is told of. */
static void write_location(Writer *writer, const Span *span, const char *message, int id) {
    Text *text = writer->text;
    const char *separator = "";
    text_put(text, "{");
    if (id)
        text_format(text, "\"id\": %d%s", id, span->location.file || message ? ", " : "");
    if (span->location.file) {
        text_put(text, "\"physicalLocation\": {");
        write_artifact(text, span->location.file);
        Bytes source;
        if (source_of_span(writer->sources, span, &source) &&
            source_matches_location(writer->sources, span)) {
            text_put(text, ", \"region\": ");
            write_region(writer, span);
        } else if (span->location.line > 0) {
            text_format(text, ", \"region\": {\"startLine\": %d}", span->location.line);
        }
        text_put(text, "}");
        separator = ", ";
    }
    if (message) {
        text_put(text, separator);
        write_message(text, "message", message);
    }
    text_put(text, "}");
}

/* ---- Results ------------------------------------------------------------------------------ */

static void write_related(Writer *writer, const Diagnostic *diagnostic) {
    text_put(writer->text, ",\n  \"relatedLocations\": [");
    for (int i = 0; i < diagnostic->notes.count; i++) {
        const Note *note = &diagnostic->notes.items[i];
        text_put(writer->text, i ? ",\n    " : "\n    ");
        write_location(writer, &note->span, note->message, i + 1);
    }
    text_put(writer->text, "]");
}

static void write_step(Writer *writer, const Span *span, const char *message, bool essential) {
    text_format(writer->text, "\n    {\"importance\": \"%s\", \"location\": ",
                essential ? "essential" : "important");
    write_location(writer, span, message, 0);
    text_put(writer->text, "}");
}

/* In the order in which things happen: the origins, the cause, the calls from the outermost in,
 * and the finding itself. */
static void write_code_flow(Writer *writer, const Diagnostic *diagnostic) {
    static const NoteKind order[] = {NOTE_ORIGIN, NOTE_CAUSE, NOTE_CALL};
    int steps = 0;
    for (int pass = 0; pass < COUNT_OF(order); pass++) {
        for (int i = diagnostic->notes.count - 1; i >= 0; i--) {
            const Note *note = &diagnostic->notes.items[i];
            if (note->kind != order[pass])
                continue;
            text_put(writer->text,
                     steps++ ? "" : ",\n  \"codeFlows\": [{\"threadFlows\": [{\"locations\": [");
            write_step(writer, &note->span, note->message, note->kind == NOTE_CAUSE);
            text_put(writer->text, ",");
        }
    }
    if (!steps)
        return;
    write_step(writer, &diagnostic->span, diagnostic->message, true);
    text_put(writer->text, "]}]}]");
}

static bool is_placed(Writer *writer, const Fix *fix) {
    Bytes source;
    for (int i = 0; i < fix->edits.count; i++)
        if (!source_of_span(writer->sources, &fix->edits.items[i].span, &source))
            return false;
    return fix->edits.count > 0;
}

/* The edits of a fix that lie in the file of the one at `first`, unless an earlier one does too. */
static void write_change(Writer *writer, const Fix *fix, int first) {
    Text *text = writer->text;
    const char *path = fix->edits.items[first].span.path;
    for (int i = 0; i < first; i++)
        if (strcmp(fix->edits.items[i].span.path, path) == 0)
            return;
    text_put(text, first ? ", {" : "{");
    write_artifact(text, path);
    text_put(text, ", \"replacements\": [");
    for (int i = first; i < fix->edits.count; i++) {
        const Edit *edit = &fix->edits.items[i];
        if (strcmp(edit->span.path, path) != 0)
            continue;
        text_format(text, "%s\n      {\"deletedRegion\": ", i > first ? "," : "");
        write_region(writer, &edit->span);
        text_put(text, ", \"insertedContent\": {\"text\": ");
        escape_json(text, edit->replacement);
        text_put(text, "}}");
    }
    text_put(text, "]}");
}

static void write_fixes(Writer *writer, const Diagnostic *diagnostic) {
    Text *text = writer->text;
    int written = 0;
    for (int i = 0; i < diagnostic->fixes.count; i++) {
        const Fix *fix = &diagnostic->fixes.items[i];
        if (!is_placed(writer, fix))
            continue;
        text_put(text, written++ ? ",\n    {" : ",\n  \"fixes\": [\n    {");
        write_message(text, "description", fix->message);
        text_put(text, ", \"artifactChanges\": [");
        for (int edit = 0; edit < fix->edits.count; edit++)
            write_change(writer, fix, edit);
        text_put(text, "]}");
    }
    text_put(text, written ? "]" : "");
}

static void write_fingerprint(Writer *writer, Location location) {
    if (!location.file)
        return;
    Arena *arena = writer->text->arena;
    Strings *lines = map_get_string(&writer->fingerprints, location.file);
    if (!lines) {
        Bytes source = source_as_saved(writer->sources, location.file);
        map_put_string(&writer->fingerprints, location.file, lines = NEW(arena, Strings));
        if (source.length)
            *lines = fingerprint_lines(arena, source);
    }
    if (location.line > 0 && location.line <= lines->count)
        text_format(writer->text,
                    ",\n  \"partialFingerprints\": {\"primaryLocationLineHash\": \"%s\"}",
                    lines->items[location.line - 1]);
}

static void write_result(Writer *writer, const Diagnostic *diagnostic) {
    Text *text = writer->text;
    text_format(text, "{\n  \"ruleId\": \"%s\", ", diagnostic->code);
    Code code;
    if (code_find(diagnostic->code, &code))
        text_format(text, "\"ruleIndex\": %d, ", (int)code);
    text_format(text, "\"level\": \"%s\",\n  ", level_of(diagnostic->severity));

    /* SARIF has no field for a fix without edits, so help goes into the message. */
    Text message = {text->arena};
    text_format(&message, "%s\n", diagnostic->message);
    report_text_context(&message, diagnostic);
    report_text_closing_lines(&message, diagnostic, &palette_plain);
    write_message(text, "message", arena_string(text->arena, message.bytes, message.length - 1));

    text_put(text, ",\n  \"locations\": [");
    write_location(writer, &diagnostic->span, NULL, 0);
    text_put(text, "]");
    write_fingerprint(writer, diagnostic->span.location);
    write_related(writer, diagnostic);
    write_code_flow(writer, diagnostic);
    write_fixes(writer, diagnostic);
    text_put(text, ",\n  \"properties\": {\"graph\": ");
    escape_json(text, diagnostic->graph);
    text_put(text, "}\n}");
}

/* ---- The log ------------------------------------------------------------------------------ */

/* Its first paragraph, on one line. GitHub takes 1,024 characters at most. */
static const char *full_description(Arena *arena, Code code) {
    const char *words = explain_code(arena, code).words, *end = strstr(words, "\n\n");
    char *line = arena_string(arena, words, end ? (size_t)(end - words) : strlen(words));
    for (char *at = line; (at = strchr(at, '\n'));)
        *at = ' ';
    return line;
}

static void write_rules(Text *text) {
    for (int code = 0; code < CODE_COUNT; code++) {
        const CodeTraits *traits = code_traits((Code)code);
        const char *level = level_of(traits->severity);
        text_format(text, "%s\n  {\"id\": \"%s\", \"defaultConfiguration\": {\"level\": \"%s\"}, ",
                    code ? "," : "", traits->name, level);
        write_message(text, "shortDescription", traits->summary);
        text_put(text, ", ");
        write_message(text, "fullDescription", full_description(text->arena, (Code)code));
        text_put(text, ", ");
        write_message(text, "help", explain_code(text->arena, (Code)code).words);
        text_format(text, ", \"properties\": {\"problem.severity\": \"%s\"}}", level);
    }
}

/* For the codes that a client of the builder made up, such as Python's "refused". */
static void write_client_rules(Text *text, const Diagnostics *diagnostics) {
    Map written = {text->arena};
    for (int i = 0; i < diagnostics->count; i++) {
        const char *code = diagnostics->items[i].code;
        if (code_find(code, &(Code){0}) || map_get_string(&written, code))
            continue;
        map_put_string(&written, code, &written);
        text_format(text, ",\n  {\"id\": \"%s\"}", code);
    }
}

static void write_invocation(Text *text, const Strings *failures) {
    text_format(text, "{\"executionSuccessful\": %s, \"toolExecutionNotifications\": [",
                failures->count ? "false" : "true");
    for (int i = 0; i < failures->count; i++) {
        text_format(text, "%s\n  {\"level\": \"error\", ", i ? "," : "");
        write_message(text, "message", failures->items[i]);
        text_put(text, "}");
    }
    text_put(text, "]}");
}

void report_sarif(Text *text, const Diagnostics *diagnostics, const Strings *failures,
                  Map *sources) {
    text_put(text, "{\"$schema\": \"" SCHEMA "\",\n\"version\": \"2.1.0\", \"runs\": [{\n"
                   "\"tool\": {\"driver\": {\"name\": \"dtypec\", "
                   "\"semanticVersion\": \"" DTYPEC_VERSION "\", \"rules\": [");
    Diagnostics own = report_select(text->arena, diagnostics, false);
    write_rules(text);
    write_client_rules(text, &own);
    text_put(text, "]}},\n\"invocations\": [");
    write_invocation(text, failures);
    text_put(text, "],\n\"originalUriBaseIds\": {\"%SRCROOT%\": {\"uri\": ");
    write_uri(text, path_join(text->arena, path_absolute(text->arena, "."), ""));
    text_put(text, "}},\n\"columnKind\": \"unicodeCodePoints\",\n\"results\": [");
    Writer writer = {text, sources, {text->arena}};
    for (int i = 0; i < own.count; i++) {
        text_put(text, i ? ", " : "");
        write_result(&writer, &own.items[i]);
    }
    text_put(text, "]}]}\n");
}
