/* A finding is known by the text of its line and of its cause's line, not by their numbers, so it
 * is still known after other lines have moved. Equal lines are told apart only by counting:
 *
 *     the entry    operand-mismatch in model.c at "h = dt_linear(h, w, b);", count 2
 *     the check    has three such findings: two are accepted, and the last is reported
 *
 * A message holds dtypes and sizes, and a release may reword it, so it is no part of the identity.
 * It only decides which of several findings are the old ones.
 *
 * fingerprint.c is of no use here: its hash takes in the lines that follow, so an edit to a
 * neighbouring line would make an old finding new. */
#include "report/baseline.h"

#include <string.h>
#include <unistd.h>

#include "analyzer/codes.h"
#include "base/escape.h"
#include "base/path.h"
#include "report/source.h"

/* ---- Names that hold on any machine ------------------------------------------------------- */

static const char *as_utf8(Arena *arena, Bytes bytes) {
    Text text = {arena};
    for (size_t at = 0; at < bytes.length;) {
        uint32_t code;
        size_t length = escape_read_character(bytes.bytes + at, bytes.length - at, &code);
        if (code && code != 0xfffd)
            text_append(&text, bytes.bytes + at, length);
        else
            text_put(&text, "\xef\xbf\xbd");
        at += length;
    }
    return text_string(&text);
}

static const char *string_as_utf8(Arena *arena, const char *string) {
    return string ? as_utf8(arena, (Bytes){string, strlen(string)}) : "";
}

static const char *base_name(const char *path) {
    const char *slash = path ? strrchr(path, '/') : NULL;
    return slash ? slash + 1 : path;
}

/* What follows the last site-packages or dist-packages in the path, or NULL. */
static const char *installed_part(const char *path) {
    const char *part = NULL;
    for (const char *at = path; at && (at = strstr(at, "-packages/")); at++)
        if (at - path >= 4 && (!memcmp(at - 4, "site", 4) || !memcmp(at - 4, "dist", 4)))
            part = at + strlen("-packages/");
    return part;
}

const char *baseline_name_of_file(const Baseline *baseline, const char *path) {
    Arena *arena = baseline->arena;
    if (installed_part(path))
        return string_as_utf8(arena, path_join(arena, "site-packages", installed_part(path)));
    const char *file = path_resolve_folder(arena, path), *folder = baseline->folder, *inside;
    Text name = {arena};
    while (!(inside = path_beneath(folder, file))) {
        folder = path_parent(arena, folder);
        text_put(&name, "../");
    }
    text_put(&name, inside);
    return string_as_utf8(arena, text_string(&name));
}

/* A library's lines change with its version, so they are left out. */
static const char *line_of(Arena *arena, Map *sources, const Span *span) {
    Bytes text;
    if (!source_of_span(sources, span, &text) || installed_part(span->path))
        return "";
    size_t begin = source_line_begin(text, (size_t)span->begin), end = source_line_end(text, begin);
    while (begin < end && strchr(" \t", text.bytes[begin]))
        begin++;
    while (begin < end && strchr(" \t", text.bytes[end - 1]))
        end--;
    return as_utf8(arena, (Bytes){text.bytes + begin, end - begin});
}

/* ---- Identity ----------------------------------------------------------------------------- */

bool baseline_refuses(const Diagnostic *diagnostic) {
    Code code = CODE_COUNT;
    (void)code_find(diagnostic->code, &code);
    return !diagnostic->is_python &&
           (code == CODE_C_ERROR || code == CODE_UNSUPPORTED_C || code == CODE_UNDEFINED_BEHAVIOR ||
            code == CODE_LIMIT_EXCEEDED || code == CODE_ASSERTION_FAILED ||
            code == CODE_RUN_TIME_VALUE);
}

static bool can_be_accepted(const Diagnostic *diagnostic) {
    return !diagnostic->in_library && !baseline_refuses(diagnostic);
}

/* All of a trainer's findings stand on one line, trainer.train(), and a library's lines have no
 * text here. So if the cause is in a library too, the first origin that is not stands for it. */
static Span cause_of(const Diagnostic *diagnostic) {
    Span cause = {0};
    for (int i = 0; i < diagnostic->notes.count; i++) {
        const Note *note = &diagnostic->notes.items[i];
        if (note->kind > NOTE_ORIGIN)
            continue;
        if (!installed_part(note->span.location.file))
            return note->span;
        cause = note->kind == NOTE_CAUSE ? note->span : cause;
    }
    return cause;
}

static BaselineEntry describe(const Baseline *baseline, const Diagnostic *diagnostic,
                              Map *sources) {
    Arena *arena = baseline->arena;
    const char *file = diagnostic->span.location.file;
    Span cause = cause_of(diagnostic);
    return (BaselineEntry){
        .code = diagnostic->code,
        .graph = string_as_utf8(arena, diagnostic->graph),
        .file = file ? baseline_name_of_file(baseline, file) : "",
        .source = line_of(arena, sources, &diagnostic->span),
        .library = string_as_utf8(arena, base_name(diagnostic->library_location.file)),
        .cause_file = string_as_utf8(arena, base_name(cause.location.file)),
        .cause_source = line_of(arena, sources, &cause),
        .message = string_as_utf8(arena, diagnostic->message),
    };
}

/* A formatter may add or remove spaces. */
static void append_without_spaces(Text *text, const char *source) {
    for (; *source; source++)
        if (*source != ' ' && *source != '\t')
            text_append(text, source, 1);
    text_put(text, "\n");
}

static BaselineEntries *entries_like(Baseline *baseline, const BaselineEntry *entry) {
    Text identity = {baseline->arena};
    text_format(&identity, "%s\n%s\n%s\n%s\n%s\n", entry->code, entry->graph, entry->file,
                entry->library, entry->cause_file);
    append_without_spaces(&identity, entry->source);
    append_without_spaces(&identity, entry->cause_source);
    BaselineEntries *entries = map_get_string(&baseline->by_identity, identity.bytes);
    if (!entries)
        map_put_string(&baseline->by_identity, identity.bytes,
                       entries = NEW(baseline->arena, BaselineEntries));
    return entries;
}

void baseline_add(Baseline *baseline, BaselineEntry *entry) {
    BaselineEntries *alike = entries_like(baseline, entry);
    PUSH(baseline->arena, alike, entry);
    PUSH(baseline->arena, &baseline->entries, entry);
}

/* How many findings of the present check the entry stands for. */
static int *tally_of(Map *tallies, const BaselineEntry *entry) {
    int *tally = map_get(tallies, &entry, sizeof(BaselineEntry *));
    if (!tally)
        map_put(tallies, &entry, sizeof(BaselineEntry *), tally = NEW(tallies->arena, int));
    return tally;
}

/* ---- Using -------------------------------------------------------------------------------- */

static bool take(Baseline *baseline, Map *tallies, const BaselineEntry *finding, bool by_message) {
    const BaselineEntries *alike = entries_like(baseline, finding);
    for (int i = 0; i < alike->count; i++) {
        BaselineEntry *entry = alike->items[i];
        int *tally = tally_of(tallies, entry);
        if (*tally >= entry->count || (by_message && strcmp(entry->message, finding->message) != 0))
            continue;
        if (++*tally > entry->found)
            entry->found = *tally;
        baseline->accepted++;
        return true;
    }
    return false;
}

const bool *baseline_match(Baseline *baseline, const Diagnostics *diagnostics, Map *sources) {
    bool *accepted = NEW_ARRAY(baseline->arena, bool, diagnostics->count);
    Map tallies = {baseline->arena};
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < diagnostics->count; i++) {
            if (accepted[i] || !can_be_accepted(&diagnostics->items[i]))
                continue;
            BaselineEntry finding = describe(baseline, &diagnostics->items[i], sources);
            accepted[i] = take(baseline, &tallies, &finding, pass == 0);
        }
    }
    return accepted;
}

void baseline_drop(Diagnostics *diagnostics, const bool *accepted) {
    int kept = 0;
    for (int i = 0; i < diagnostics->count; i++)
        if (!accepted[i])
            diagnostics->items[kept++] = diagnostics->items[i];
    diagnostics->count = kept;
}

void baseline_finish(Baseline *baseline, const char *name) {
    map_put_string(&baseline->finished, string_as_utf8(baseline->arena, name), baseline);
}

static bool is_gone(const Baseline *baseline, const char *name) {
    if (strncmp(name, "-m ", 3) == 0 || installed_part(name))
        return false;
    const char *test = strstr(name, "::");
    const char *file = test ? arena_string(baseline->arena, name, (size_t)(test - name)) : name;
    return access(path_join(baseline->arena, baseline->folder, file), F_OK) != 0;
}

BaselineEntries baseline_stale(const Baseline *baseline) {
    BaselineEntries stale = {0};
    for (int i = 0; i < baseline->entries.count; i++) {
        BaselineEntry *entry = baseline->entries.items[i];
        bool is_stale = entry->found < entry->count;
        for (int j = 0; is_stale && j < entry->checked.count; j++)
            is_stale = map_get_string(&baseline->finished, entry->checked.items[j]) ||
                       is_gone(baseline, entry->checked.items[j]);
        if (is_stale)
            PUSH(baseline->arena, &stale, entry);
    }
    return stale;
}

/* ---- Recording ---------------------------------------------------------------------------- */

/* Takes the check of that name, or with NULL those that are gone, off every entry. One that is left
 * with no check gets a count of 0, and is not written. */
static void forget(Baseline *baseline, const char *name) {
    for (int i = 0; i < baseline->entries.count; i++) {
        Strings *checked = &baseline->entries.items[i]->checked;
        int kept = 0;
        for (int j = 0; j < checked->count; j++)
            if (name ? strcmp(checked->items[j], name) != 0 : !is_gone(baseline, checked->items[j]))
                checked->items[kept++] = checked->items[j];
        if (!(checked->count = kept))
            baseline->entries.items[i]->count = 0;
    }
}

void baseline_prune(Baseline *baseline) {
    forget(baseline, NULL);
}

static BaselineEntry *entry_for(Baseline *baseline, BaselineEntry finding) {
    const BaselineEntries *alike = entries_like(baseline, &finding);
    for (int i = 0; i < alike->count; i++)
        if (strcmp(alike->items[i]->message, finding.message) == 0)
            return alike->items[i];
    BaselineEntry *entry = arena_copy(baseline->arena, &finding, sizeof finding);
    baseline_add(baseline, entry);
    return entry;
}

static void add_name(Arena *arena, Strings *names, const char *name) {
    for (int i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0)
            return;
    PUSH(arena, names, name);
}

const bool *baseline_record(Baseline *baseline, const char *name, const Diagnostics *diagnostics,
                            Map *sources) {
    Arena *arena = baseline->arena;
    name = string_as_utf8(arena, name);
    if (!map_get_string(&baseline->finished, name))
        forget(baseline, name);
    baseline_finish(baseline, name);
    bool *taken = NEW_ARRAY(arena, bool, diagnostics->count);
    Map tallies = {arena};
    for (int i = 0; i < diagnostics->count; i++) {
        if (!(taken[i] = can_be_accepted(&diagnostics->items[i])))
            continue;
        BaselineEntry *entry =
            entry_for(baseline, describe(baseline, &diagnostics->items[i], sources));
        int tally = ++*tally_of(&tallies, entry);
        entry->found = entry->count = tally > entry->count ? tally : entry->count;
        add_name(arena, &entry->checked, name);
        baseline->accepted++;
    }
    return taken;
}
