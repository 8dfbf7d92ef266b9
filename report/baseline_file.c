/* Reads and writes a baseline. Entries are sorted, one to a line, so that the file diffs and merges
 * well. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/path.h"
#include "report/baseline.h"
#include "report/json_file.h"

enum { FORMAT_VERSION = 1, LARGEST_BASELINE = 1 << 26 };

/* In the order in which they are written and sorted. Empty ones are left out. */
static const struct {
    const char *key;
    size_t offset;
} fields[] = {
    {"file", offsetof(BaselineEntry, file)},
    {"code", offsetof(BaselineEntry, code)},
    {"source", offsetof(BaselineEntry, source)},
    {"graph", offsetof(BaselineEntry, graph)},
    {"library", offsetof(BaselineEntry, library)},
    {"cause-file", offsetof(BaselineEntry, cause_file)},
    {"cause-source", offsetof(BaselineEntry, cause_source)},
    {"message", offsetof(BaselineEntry, message)},
};

static const char **field_of(const BaselineEntry *entry, int field) {
    return (const char **)((char *)entry + fields[field].offset);
}

/* ---- Reading ------------------------------------------------------------------------------ */

#define REFUSE(error, ...) FAIL(error, DTYPEC_BAD_INPUT, __VA_ARGS__)

/* JSON has one kind of number, so 1.0 is 1. Anything but a positive whole number gives 0. */
static int read_count(const json_t *value) {
    double number = json_number_value(value);
    return number >= 1 && number <= INT_MAX && number == (int)number ? (int)number : 0;
}

static Status read_entry(Arena *arena, const json_t *object, BaselineEntry *entry, Error *error) {
    for (int i = 0; i < COUNT_OF(fields); i++) {
        const json_t *value = json_object_get(object, fields[i].key);
        if (value && !json_is_string(value))
            return REFUSE(error, "\"%s\" must be a string", fields[i].key);
        *field_of(entry, i) = value ? json_string_value(value) : "";
    }
    if (!*entry->code)
        return REFUSE(error, "it must be an object with a \"code\"");
    const json_t *count = json_object_get(object, "count");
    if (!(entry->count = count ? read_count(count) : 1))
        return REFUSE(error, "\"count\" must be a whole number, 1 or more");
    const json_t *names = json_object_get(object, "checked");
    for (size_t i = 0; i < json_array_size(names); i++)
        if (json_string_length(json_array_get(names, i)))
            PUSH(arena, &entry->checked, json_string_value(json_array_get(names, i)));
    if (!entry->checked.count || (size_t)entry->checked.count != json_array_size(names))
        return REFUSE(error, "\"checked\" must be a list of one or more names");
    return DTYPEC_OK;
}

static Status read_root(Baseline *baseline, const json_t *root, Error *error) {
    int version = read_count(json_object_get(root, "dtypec-baseline"));
    if (version > FORMAT_VERSION)
        return REFUSE(error, "its version is %d, which needs a newer dtypec", version);
    if (version != FORMAT_VERSION)
        return REFUSE(error, "this is not a baseline, which has \"dtypec-baseline\": %d",
                      FORMAT_VERSION);
    const json_t *findings = json_object_get(root, "findings");
    if (!json_is_array(findings))
        return REFUSE(error, "\"findings\" must be a list");
    for (size_t i = 0; i < json_array_size(findings); i++) {
        BaselineEntry *entry = NEW(baseline->arena, BaselineEntry);
        if (read_entry(baseline->arena, json_array_get(findings, i), entry, error)) {
            error_prefix(error, "finding %zu: ", i + 1);
            return DTYPEC_BAD_INPUT;
        }
        baseline_add(baseline, entry);
    }
    return DTYPEC_OK;
}

Status baseline_read(Arena *arena, const char *path, bool to_write, Baseline **baseline,
                     Error *error) {
    *baseline = NEW(arena, Baseline);
    **baseline = (Baseline){arena, path, path_parent(arena, path_resolve_folder(arena, path)),
                            .by_identity = {arena}, .finished = {arena}};
    struct stat facts;
    bool is_missing = stat(path, &facts) != 0;
    if (to_write && (is_missing || (!facts.st_size && !S_ISDIR(facts.st_mode))))
        return DTYPEC_OK;
    if (is_missing && errno == ENOENT)
        return FAIL(error, DTYPEC_IO_ERROR,
                    "the baseline %s does not exist; dtypec check --write-baseline makes one",
                    path);
    json_t *root;
    TRY(json_file_read(arena, path, LARGEST_BASELINE, &root, error));
    Status status = read_root(*baseline, root, error);
    if (status)
        error_prefix(error, "%s: ", path);
    return status;
}

/* ---- Writing ------------------------------------------------------------------------------ */

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void baseline_entry_json(Text *text, const BaselineEntry *entry) {
    text_put(text, "{");
    for (int i = 0; i < COUNT_OF(fields); i++) {
        if (!**field_of(entry, i))
            continue;
        text_format(text, "\"%s\": ", fields[i].key);
        escape_json(text, *field_of(entry, i));
        text_put(text, ", ");
    }
    text_format(text, "\"count\": %d, \"checked\": [", entry->count);
    size_t count = (size_t)entry->checked.count;
    const char **names = arena_copy(text->arena, entry->checked.items, count * sizeof(char *));
    qsort(names, count, sizeof(char *), compare_strings);
    for (size_t i = 0; i < count; i++) {
        text_put(text, i ? ", " : "");
        escape_json(text, names[i]);
    }
    text_put(text, "]}");
}

Status baseline_write(const Baseline *baseline, Error *error) {
    Arena *arena = baseline->arena;
    Strings lines = {0};
    for (int i = 0; i < baseline->entries.count; i++) {
        Text line = {arena};
        baseline_entry_json(&line, baseline->entries.items[i]);
        if (baseline->entries.items[i]->count)
            PUSH(arena, &lines, line.bytes);
    }
    if (lines.count)
        qsort(lines.items, (size_t)lines.count, sizeof(char *), compare_strings);
    Text text = {arena};
    text_format(&text, "{\n  \"dtypec-baseline\": %d,\n  \"findings\": [", FORMAT_VERSION);
    for (int i = 0; i < lines.count; i++)
        text_format(&text, "%s\n    %s", i ? "," : "", lines.items[i]);
    text_put(&text, lines.count ? "\n  ]\n}\n" : "]\n}\n");
    if (text.length > LARGEST_BASELINE)
        return REFUSE(error, "%s would be too large to read again", baseline->path);
    return file_write(arena, baseline->path, &(Bytes){text.bytes, text.length}, 1, error);
}
