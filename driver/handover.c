/* The findings are rebuilt as a dtypec_report, so that they pass the checks which that makes of any
 * client's. A member of the wrong type reads as NULL or 0, which those checks then judge. */
#include "driver/handover.h"

#include <limits.h>
#include <stdlib.h>

#include "base/path.h"
#include "report/json_file.h"
#include "report/report.h"
#include "report/source.h"

enum { HANDOVER_VERSION = 1, LARGEST_HANDOVER = 1 << 28 };

static const char *string_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static int number_at(const json_t *object, const char *key) {
    json_int_t number = json_integer_value(json_object_get(object, key));
    return number < 0 || number > INT_MAX ? 0 : (int)number;
}

static int hex_digit(char digit) {
    return digit >= 'a' ? digit - 'a' + 10 : digit - '0';
}

/* A path need not be UTF-8, so it comes in hexadecimal. One such as "<string>" is left as it is. */
static const char *read_path(Arena *arena, const char *digits) {
    if (!digits || digits[strspn(digits, "0123456789abcdef")])
        return NULL;
    size_t length = strlen(digits) / 2;
    char *path = arena_allocate(arena, length + 1, 1);
    for (size_t i = 0; i < length; i++)
        path[i] = (char)(hex_digit(digits[2 * i]) * 16 + hex_digit(digits[2 * i + 1]));
    return path[0] == '/' ? path_from_here(arena, path) : path[0] ? path : NULL;
}

static dtypec_span read_span(Arena *arena, const json_t *object, const char *key) {
    const json_t *span = json_object_get(object, key);
    return (dtypec_span){read_path(arena, string_at(span, "file")),
                         number_at(span, "line"),
                         number_at(span, "column"),
                         number_at(span, "end_line"),
                         number_at(span, "end_column"),
                         string_at(span, "function")};
}

static void read_lists(Arena *arena, const json_t *value, dtypec_finding *finding) {
    const json_t *list = json_object_get(value, "notes"), *item;
    size_t i;
    dtypec_note *notes = NEW_ARRAY(arena, dtypec_note, finding->note_count = json_array_size(list));
    json_array_foreach(list, i, item) {
        notes[i] = (dtypec_note){(dtypec_note_kind)number_at(item, "kind"),
                                 string_at(item, "message"), read_span(arena, item, "location")};
    }
    list = json_object_get(value, "fixes");
    dtypec_fix *fixes = NEW_ARRAY(arena, dtypec_fix, finding->fix_count = json_array_size(list));
    json_array_foreach(list, i, item) {
        fixes[i].message = json_string_value(item);
    }
    list = json_object_get(value, "remarks");
    const char **remarks =
        NEW_ARRAY(arena, const char *, finding->remark_count = json_array_size(list));
    json_array_foreach(list, i, item) {
        remarks[i] = json_string_value(item);
    }
    list = json_object_get(value, "occurrences");
    dtypec_occurrence *places =
        NEW_ARRAY(arena, dtypec_occurrence, finding->occurrence_count = json_array_size(list));
    json_array_foreach(list, i, item) {
        places[i] =
            (dtypec_occurrence){read_span(arena, item, "location"), number_at(item, "count")};
    }
    finding->notes = notes;
    finding->fixes = fixes;
    finding->remarks = remarks;
    finding->occurrences = places;
}

static Status add_finding(Arena *arena, dtypec_report *report, const json_t *value, Error *error) {
    dtypec_finding finding = {
        DTYPEC_FINDING,
        .severity = (dtypec_severity)number_at(value, "severity"),
        .code = string_at(value, "code"),
        .message = string_at(value, "message"),
        .location = read_span(arena, value, "location"),
        .own_location = read_span(arena, value, "own_location"),
        .language = DTYPEC_LANGUAGE_PYTHON,
        .scope = string_at(value, "scope"),
        .in_library = json_is_true(json_object_get(value, "in_library")),
    };
    read_lists(arena, value, &finding);
    return dtypec_report_add(report, &finding, error);
}

static void release_report(void *report) {
    dtypec_report_free(report);
}

static Status read_findings(Arena *arena, const json_t *findings, Diagnostics *diagnostics,
                            Map *sources, Error *error) {
    dtypec_report *report;
    TRY(dtypec_report_create(&report, error));
    arena_defer(arena, release_report, report);
    for (size_t i = 0; i < json_array_size(findings); i++)
        TRY(add_finding(arena, report, json_array_get(findings, i), error));
    for (int i = 0; i < report->entries.count; i++)
        PUSH(arena, diagnostics, diagnostic_from_entry(arena, report->entries.items[i], sources));
    return DTYPEC_OK;
}

/* Columns refer to the text as Python decoded it, whatever the file's encoding and line ends. */
static void read_sources(Arena *arena, json_t *texts, Map *sources) {
    const char *key;
    json_t *text;
    json_object_foreach(texts, key, text) {
        const char *path = read_path(arena, key);
        if (path && json_is_string(text))
            source_set(sources, path, (Bytes){json_string_value(text), json_string_length(text)});
    }
}

static const char *dump_object(Arena *arena, const json_t *object) {
    size_t length = json_is_object(object) ? json_dumpb(object, NULL, 0, JSON_ENSURE_ASCII) : 0;
    char *text = arena_allocate(arena, length + 1, 1);
    return length && json_dumpb(object, text, length, JSON_ENSURE_ASCII) == length ? text : NULL;
}

Status handover_read(Arena *arena, const char *path, ScriptCheck *check, Map *sources,
                     Error *error) {
    json_t *root;
    TRY(json_file_read(arena, path, LARGEST_HANDOVER, &root, error));
    const json_t *findings = json_object_get(root, "findings");
    if (number_at(root, "version") != HANDOVER_VERSION || !json_is_array(findings))
        return FAIL(
            error, DTYPEC_BAD_INPUT,
            "the Python package is of another release than this command, which is " DTYPEC_VERSION);
    read_sources(arena, json_object_get(root, "sources"), sources);
    TRY(read_findings(arena, findings, &check->diagnostics, sources, error));
    const json_t *summary = json_object_get(root, "summary");
    for (size_t i = 0; i < json_array_size(summary); i++)
        if (json_is_string(json_array_get(summary, i)))
            PUSH(arena, &check->summary, json_string_value(json_array_get(summary, i)));
    check->coverage = dump_object(arena, json_object_get(root, "coverage"));
    check->failure = string_at(root, "failure");
    return DTYPEC_OK;
}
