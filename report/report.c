/* The functions of <dtypec/report.h>. */
#include "report/report.h"

#include <limits.h>

#include "analyzer/codes.h"
#include "base/memory.h"
#include "report/baseline.h"
#include "report/render.h"
#include "report/source.h"

/* ---- Copying a finding, which is also where it is checked ---------------------------------- */

static const char *copy_optional(Arena *arena, const char *string) {
    return string ? arena_string(arena, string, strlen(string)) : NULL;
}

static const char *copy_required(Arena *arena, const char *string, const char *what) {
    if (!string)
        bail(DTYPEC_BAD_INPUT, "%s is NULL", what);
    return copy_optional(arena, string);
}

static void *copy_array(Arena *arena, const void *items, size_t count, size_t size,
                        const char *what) {
    if (count > INT_MAX || (count && !items))
        bail(DTYPEC_BAD_INPUT, "a finding has %zu %s%s", count, what,
             items ? ", which is too many" : ", but their array is NULL");
    return arena_copy(arena, items, count * size);
}

#define COPY_ARRAY(arena, items, count, what) copy_array(arena, items, count, sizeof *(items), what)

static void require_at_most(unsigned value, unsigned last, const char *what) {
    if (value > last)
        bail(DTYPEC_BAD_INPUT, "%d is no %s", (int)value, what);
}

static void copy_strings(Arena *arena, dtypec_span *location) {
    location->file = copy_optional(arena, location->file);
    location->function = copy_optional(arena, location->function);
}

static const dtypec_configuration *
copy_configurations(Arena *arena, const dtypec_configuration *given, size_t count) {
    dtypec_configuration *list = COPY_ARRAY(arena, given, count, "configurations");
    for (size_t i = 0; i < count; i++) {
        dtypec_setting *settings = COPY_ARRAY(arena, list[i].settings, list[i].count, "settings");
        for (size_t j = 0; j < list[i].count; j++) {
            settings[j].name = copy_required(arena, settings[j].name, "a setting's name");
            settings[j].value = copy_required(arena, settings[j].value, "a setting's value");
        }
        list[i].settings = settings;
    }
    return list;
}

static void own_lists(Arena *arena, dtypec_finding *finding) {
    dtypec_note *notes = COPY_ARRAY(arena, finding->notes, finding->note_count, "notes");
    for (size_t i = 0; i < finding->note_count; i++) {
        require_at_most(notes[i].kind, DTYPEC_NOTE_RELATED, "kind of note");
        notes[i].message = copy_required(arena, notes[i].message, "a note's message");
        copy_strings(arena, &notes[i].location);
    }
    dtypec_fix *fixes = COPY_ARRAY(arena, finding->fixes, finding->fix_count, "fixes");
    for (size_t i = 0; i < finding->fix_count; i++) {
        fixes[i].message = copy_required(arena, fixes[i].message, "a fix's message");
        fixes[i].operand = copy_optional(arena, fixes[i].operand);
    }
    const char **remarks = COPY_ARRAY(arena, finding->remarks, finding->remark_count, "remarks");
    for (size_t i = 0; i < finding->remark_count; i++)
        remarks[i] = copy_required(arena, remarks[i], "a remark");
    dtypec_occurrence *occurrences =
        COPY_ARRAY(arena, finding->occurrences, finding->occurrence_count, "occurrences");
    for (size_t i = 0; i < finding->occurrence_count; i++) {
        if (occurrences[i].count < 1)
            bail(DTYPEC_BAD_INPUT, "an occurrence has the count %d", occurrences[i].count);
        copy_strings(arena, &occurrences[i].location);
    }
    finding->notes = notes;
    finding->fixes = fixes;
    finding->remarks = remarks;
    finding->occurrences = occurrences;
    finding->when = copy_configurations(arena, finding->when, finding->when_count);
    finding->unless = copy_configurations(arena, finding->unless, finding->unless_count);
}

static const char *copy_code(Arena *arena, const char *code) {
    Error error;
    if (code_check_spelling(code, &error))
        bail(error.status, "%s", error.message);
    return copy_optional(arena, code);
}

/* Fields that a newer caller knows of are dropped, and those that an older one lacks are zero. */
static ReportEntry *add_copy(dtypec_report *report, const dtypec_finding *given) {
    Arena *arena = &report->arena;
    if (given->struct_size < sizeof given->struct_size)
        bail(DTYPEC_BAD_INPUT, "a finding must start with DTYPEC_FINDING");
    ReportEntry *entry = NEW(arena, ReportEntry);
    dtypec_finding *finding = &entry->finding;
    memcpy(finding, given, given->struct_size < sizeof *given ? given->struct_size : sizeof *given);
    finding->struct_size = sizeof *finding;
    require_at_most(finding->severity, DTYPEC_SEVERITY_ERROR, "severity");
    require_at_most(finding->language, DTYPEC_LANGUAGE_PYTHON, "language");
    finding->code = copy_code(arena, finding->code);
    finding->message = copy_required(arena, finding->message, "a finding's message");
    finding->graph = copy_optional(arena, finding->graph);
    finding->scope = copy_optional(arena, finding->scope);
    copy_strings(arena, &finding->location);
    copy_strings(arena, &finding->own_location);
    own_lists(arena, finding);
    PUSH(arena, &report->entries, entry);
    return entry;
}

static Span copy_span(Arena *arena, Span span) {
    span.location.file = copy_optional(arena, span.location.file);
    span.path = copy_optional(arena, span.path);
    return span;
}

static void copy_labels_and_edits(Arena *arena, const Diagnostic *diagnostic, ReportEntry *entry) {
    for (int i = 0; i < diagnostic->labels.count; i++) {
        Label label = diagnostic->labels.items[i];
        PUSH(arena, &entry->labels,
             (Label){copy_span(arena, label.span), copy_optional(arena, label.text)});
    }
    Edits *edits = NEW_ARRAY(arena, Edits, diagnostic->fixes.count);
    for (int i = 0; i < diagnostic->fixes.count; i++) {
        for (int j = 0; j < diagnostic->fixes.items[i].edits.count; j++) {
            Edit edit = diagnostic->fixes.items[i].edits.items[j];
            PUSH(arena, &edits[i],
                 (Edit){copy_span(arena, edit.span), copy_optional(arena, edit.replacement)});
        }
    }
    entry->edits = edits;
}

/* ---- The public functions ----------------------------------------------------------------- */

/* The arguments of whichever function runs under a guard. */
typedef struct {
    dtypec_report *report;
    const Diagnostics *diagnostics;
    const dtypec_finding *finding;
    const char *string;
    Bytes text;
    dtypec_format format;
    const char *check;
    size_t *stale;
    bool writes;
} Call;

static Status run(Status (*work)(void *, Error *), Call *call, Error *error) {
    if (!call->report)
        return FAIL(error, DTYPEC_BAD_INPUT, "the report is NULL");
    return guard(work, call, error);
}

Status dtypec_report_create(dtypec_report **report, Error *error) {
    if (!report)
        return FAIL(error, DTYPEC_BAD_INPUT, "there is no place for the report: it is NULL");
    if (!(*report = memory_allocate(sizeof **report)))
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory");
    **report = (dtypec_report){0};
    return DTYPEC_OK;
}

static Status add_diagnostics(void *context, Error *error) {
    (void)error;
    const Call *call = context;
    for (int i = 0; i < call->diagnostics->count; i++) {
        const Diagnostic *diagnostic = &call->diagnostics->items[i];
        dtypec_finding finding = finding_from_diagnostic(&call->report->rendering, diagnostic);
        copy_labels_and_edits(&call->report->arena, diagnostic, add_copy(call->report, &finding));
    }
    arena_free(&call->report->rendering);
    return DTYPEC_OK;
}

Status report_create(const Diagnostics *diagnostics, dtypec_report **report, Error *error) {
    TRY(dtypec_report_create(report, error));
    Status status = run(add_diagnostics, &(Call){*report, diagnostics}, error);
    if (status) {
        dtypec_report_free(*report);
        *report = NULL;
    }
    return status;
}

void dtypec_report_free(dtypec_report *report) {
    if (!report)
        return;
    arena_free(&report->rendering);
    arena_free(&report->arena);
    memory_free(report);
}

size_t dtypec_report_count(const dtypec_report *report) {
    return report ? (size_t)report->entries.count : 0;
}

const dtypec_finding *dtypec_report_finding(const dtypec_report *report, size_t index) {
    return report && index < (size_t)report->entries.count ? &report->entries.items[index]->finding
                                                           : NULL;
}

size_t dtypec_report_silenced(const dtypec_report *report) {
    return report ? report->silenced : 0;
}

static Status add_finding(void *context, Error *error) {
    const Call *call = context;
    if (!call->finding)
        return FAIL(error, DTYPEC_BAD_INPUT, "the finding is NULL");
    (void)add_copy(call->report, call->finding);
    return DTYPEC_OK;
}

Status dtypec_report_add(dtypec_report *report, const dtypec_finding *finding, Error *error) {
    return run(add_finding, &(Call){report, .finding = finding}, error);
}

static Status silence(void *context, Error *error) {
    const Call *call = context;
    dtypec_report *report = call->report;
    const char *code = copy_required(&report->arena, call->string, "the code");
    if (!code_find(code, &(Code){0}))
        return FAIL(error, DTYPEC_BAD_INPUT, "there is no code %s%s", code,
                    code_suggest(&report->arena, code));
    int kept = 0;
    for (int i = 0; i < report->entries.count; i++) {
        const dtypec_finding *finding = &report->entries.items[i]->finding;
        if (finding->severity == DTYPEC_SEVERITY_ERROR || strcmp(finding->code, code) != 0)
            report->entries.items[kept++] = report->entries.items[i];
    }
    report->entries.count = kept;
    return DTYPEC_OK;
}

Status dtypec_report_silence(dtypec_report *report, const char *code, Error *error) {
    return run(silence, &(Call){report, .string = code}, error);
}

void dtypec_report_warnings_to_errors(dtypec_report *report) {
    for (int i = 0; report && i < report->entries.count; i++)
        if (!report->entries.items[i]->finding.in_library)
            report->entries.items[i]->finding.severity = DTYPEC_SEVERITY_ERROR;
}

static Status add_failure(void *context, Error *error) {
    (void)error;
    const Call *call = context;
    Arena *arena = &call->report->arena;
    PUSH(arena, &call->report->failures, copy_required(arena, call->string, "the message"));
    return DTYPEC_OK;
}

Status dtypec_report_add_failure(dtypec_report *report, const char *message, Error *error) {
    return run(add_failure, &(Call){report, .string = message}, error);
}

static Status set_source(void *context, Error *error) {
    const Call *call = context;
    Arena *arena = &call->report->arena;
    const char *file = copy_required(arena, call->string, "the file's name");
    if (!call->text.bytes || call->text.length > SOURCE_MAX_BYTES)
        return FAIL(error, DTYPEC_BAD_INPUT, "the text of %s is %s", file,
                    call->text.bytes ? "over 1 GiB" : "NULL");
    Bytes text = {arena_string(arena, call->text.bytes, call->text.length), call->text.length};
    PUSH(arena, &call->report->sources, (GivenSource){file, text});
    return DTYPEC_OK;
}

Status dtypec_report_set_source(dtypec_report *report, const char *file, const char *text,
                                size_t length, Error *error) {
    return run(set_source, &(Call){report, .string = file, .text = {text, length}}, error);
}

/* In the arena of `sources`, which starts empty. */
static Diagnostics diagnostics_of(const dtypec_report *report, Map *sources) {
    Arena *arena = sources->arena;
    for (int i = 0; i < report->sources.count; i++)
        source_set(sources, report->sources.items[i].file, report->sources.items[i].text);
    Diagnostics diagnostics = {0};
    for (int i = 0; i < report->entries.count; i++)
        PUSH(arena, &diagnostics, diagnostic_from_entry(arena, report->entries.items[i], sources));
    return diagnostics;
}

static size_t count_stale(const Baseline *baseline, const char *name) {
    BaselineEntries stale = baseline_stale(baseline);
    size_t count = 0;
    for (int i = 0; i < stale.count; i++)
        for (int j = 0; j < stale.items[i]->checked.count; j++)
            count += strcmp(stale.items[i]->checked.items[j], name) == 0;
    return count;
}

static Status use_baseline(void *context, Error *error) {
    const Call *call = context;
    dtypec_report *report = call->report;
    Arena *arena = arena_child(&report->rendering);
    const char *path = copy_required(arena, call->string, "the baseline's path");
    const char *check = copy_required(arena, call->check, "the check's name");
    Baseline *baseline;
    TRY(baseline_read(arena, path, call->writes, &baseline, error));
    const char *test = strstr(check, "::") ? strstr(check, "::") : strchr(check, '\0');
    const char *file = arena_string(arena, check, (size_t)(test - check));
    const char *name = arena_format(arena, "%s%s", baseline_name_of_file(baseline, file), test);

    Map sources = {arena};
    Diagnostics diagnostics = diagnostics_of(report, &sources);
    const bool *accepted = call->writes ? baseline_record(baseline, name, &diagnostics, &sources)
                                        : baseline_match(baseline, &diagnostics, &sources);
    if (call->writes)
        TRY(baseline_write(baseline, error));
    baseline_finish(baseline, name);
    if (call->stale)
        *call->stale = count_stale(baseline, name);
    int kept = 0;
    for (int i = 0; i < report->entries.count; i++)
        if (!accepted[i])
            report->entries.items[kept++] = report->entries.items[i];
    report->entries.count = kept;
    arena_free(arena);
    return DTYPEC_OK;
}

Status dtypec_report_apply_baseline(dtypec_report *report, const char *path, const char *check,
                                    size_t *stale, Error *error) {
    if (stale)
        *stale = 0;
    return run(use_baseline, &(Call){report, .string = path, .check = check, .stale = stale},
               error);
}

Status dtypec_report_write_baseline(dtypec_report *report, const char *path, const char *check,
                                    Error *error) {
    return run(use_baseline, &(Call){report, .string = path, .check = check, .writes = true},
               error);
}

static Status render(void *context, Error *error) {
    Call *call = context;
    dtypec_report *report = call->report;
    Arena *arena = &report->rendering;
    arena_free(arena);
    Map sources = {arena};
    Diagnostics diagnostics = diagnostics_of(report, &sources);

    Text text = {arena};
    switch (call->format) {
    case DTYPEC_FORMAT_TEXT: report_text(&text, &diagnostics, &palette_plain, &sources); break;
    case DTYPEC_FORMAT_COLOR: report_text(&text, &diagnostics, &palette_colour, &sources); break;
    case DTYPEC_FORMAT_JSON: report_json_document(&text, &diagnostics, ""); break;
    case DTYPEC_FORMAT_SARIF: report_sarif(&text, &diagnostics, &report->failures, &sources); break;
    case DTYPEC_FORMAT_GITHUB: report_github(&text, &diagnostics, &sources); break;
    default: return FAIL(error, DTYPEC_BAD_INPUT, "%d is no format", (int)call->format);
    }
    call->string = text_string(&text);
    return DTYPEC_OK;
}

Status dtypec_report_render(dtypec_report *report, dtypec_format format, const char **text,
                            Error *error) {
    if (!text)
        return FAIL(error, DTYPEC_BAD_INPUT, "there is no place for the text: it is NULL");
    Call call = {report, .format = format};
    Status status = run(render, &call, error);
    *text = call.string;
    return status;
}
