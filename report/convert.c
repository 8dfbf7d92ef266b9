/* Converts between the public dtypec_finding and the Diagnostic that the renderers read. */
#include "report/report.h"
#include "report/source.h"

/* ---- To the public form ------------------------------------------------------------------- */

static dtypec_span location_of(const Span *span, const char *function) {
    const Location *start = &span->location;
    return (dtypec_span){start->file,    start->line,      start->column,
                         span->end_line, span->end_column, function};
}

static const dtypec_configuration *export_configurations(Arena *arena, const Configurations *list) {
    dtypec_configuration *exported = NEW_ARRAY(arena, dtypec_configuration, list->count);
    for (int i = 0; i < list->count; i++) {
        const Configuration *configuration = &list->items[i];
        dtypec_setting *settings = NEW_ARRAY(arena, dtypec_setting, configuration->count);
        for (int j = 0; j < configuration->count; j++)
            settings[j] =
                (dtypec_setting){configuration->items[j].name, configuration->items[j].value};
        exported[i] = (dtypec_configuration){settings, (size_t)configuration->count};
    }
    return exported;
}

dtypec_finding finding_from_diagnostic(Arena *arena, const Diagnostic *diagnostic) {
    dtypec_note *notes = NEW_ARRAY(arena, dtypec_note, diagnostic->notes.count);
    for (int i = 0; i < diagnostic->notes.count; i++) {
        const Note *note = &diagnostic->notes.items[i];
        notes[i] = (dtypec_note){(dtypec_note_kind)note->kind, note->message,
                                 location_of(&note->span, note->function)};
    }
    dtypec_fix *fixes = NEW_ARRAY(arena, dtypec_fix, diagnostic->fixes.count);
    for (int i = 0; i < diagnostic->fixes.count; i++) {
        const Fix *fix = &diagnostic->fixes.items[i];
        fixes[i] = (dtypec_fix){fix->message, fix->operand, fix->dtype};
    }
    dtypec_occurrence *occurrences =
        NEW_ARRAY(arena, dtypec_occurrence, diagnostic->occurrences.count);
    for (int i = 0; i < diagnostic->occurrences.count; i++) {
        const Occurrence *place = &diagnostic->occurrences.items[i];
        occurrences[i] =
            (dtypec_occurrence){location_of(&place->span, place->function), place->count};
    }
    const Note *own = diagnostic->own_call;
    return (dtypec_finding){
        DTYPEC_FINDING,
        .severity = (dtypec_severity)diagnostic->severity,
        .code = diagnostic->code,
        .message = diagnostic->message,
        .location = location_of(&diagnostic->span, diagnostic->function),
        .language = diagnostic->is_python ? DTYPEC_LANGUAGE_PYTHON : DTYPEC_LANGUAGE_C,
        .graph = diagnostic->graph,
        .scope = diagnostic->scope,
        .in_library = diagnostic->in_library,
        .notes = notes,
        .note_count = (size_t)diagnostic->notes.count,
        .fixes = fixes,
        .fix_count = (size_t)diagnostic->fixes.count,
        .remarks = diagnostic->remarks.items,
        .remark_count = (size_t)diagnostic->remarks.count,
        .occurrences = occurrences,
        .occurrence_count = (size_t)diagnostic->occurrences.count,
        .when = export_configurations(arena, &diagnostic->when),
        .when_count = (size_t)diagnostic->when.count,
        .unless = export_configurations(arena, &diagnostic->unless),
        .unless_count = (size_t)diagnostic->unless.count,
        .own_location = own ? location_of(&own->span, own->function) : (dtypec_span){0},
    };
}

/* ---- From it ------------------------------------------------------------------------------ */

static Configurations import_configurations(Arena *arena, const dtypec_configuration *list,
                                            size_t count) {
    Configurations imported = {0};
    for (const dtypec_configuration *given = list; given < list + count; given++) {
        Configuration configuration = {0};
        for (size_t i = 0; i < given->count; i++)
            PUSH(arena, &configuration,
                 (Setting){given->settings[i].name, given->settings[i].value});
        PUSH(arena, &imported, configuration);
    }
    return imported;
}

static bool is_the_call(const dtypec_note *note, const dtypec_span *call) {
    const dtypec_span *at = &note->location;
    return note->kind == DTYPEC_NOTE_CALL && call->file && at->file && at->line == call->line &&
           at->column == call->column && strcmp(at->file, call->file) == 0;
}

/* The op's own place becomes the first note. The labels go, since they are for that line. */
static void lead_with_own_line(Arena *arena, const dtypec_finding *finding, Map *sources,
                               Diagnostic *diagnostic) {
    const char *function = finding->location.function;
    const char *message = function && *function
                              ? arena_format(arena, "it happens in a library, in %s", function)
                              : "it happens in a library";
    PUSH(arena, &diagnostic->notes, (Note){NOTE_RELATED, diagnostic->span, message});
    diagnostic->library_location = diagnostic->span.location;
    diagnostic->span = source_span(sources, &finding->own_location);
    diagnostic->labels = (Labels){0};
}

Diagnostic diagnostic_from_entry(Arena *arena, const ReportEntry *entry, Map *sources) {
    const dtypec_finding *finding = &entry->finding;
    Diagnostic diagnostic = {
        .severity = (Severity)finding->severity,
        .code = finding->code,
        .message = finding->message,
        .span = source_span(sources, &finding->location),
        .graph = finding->graph,
        .when = import_configurations(arena, finding->when, finding->when_count),
        .unless = import_configurations(arena, finding->unless, finding->unless_count),
        .labels = entry->labels,
        .is_python = finding->language == DTYPEC_LANGUAGE_PYTHON,
        .in_library = finding->in_library,
        .scope = finding->scope,
    };
    if (finding->own_location.file)
        lead_with_own_line(arena, finding, sources, &diagnostic);
    for (size_t i = 0; i < finding->note_count; i++) {
        const dtypec_note *note = &finding->notes[i];
        if (is_the_call(note, &finding->own_location))
            continue;
        PUSH(arena, &diagnostic.notes,
             (Note){(NoteKind)note->kind, source_span(sources, &note->location), note->message});
    }
    for (size_t i = 0; i < finding->fix_count; i++)
        PUSH(arena, &diagnostic.fixes,
             (Fix){finding->fixes[i].message, entry->edits ? entry->edits[i] : (Edits){0}});
    for (size_t i = 0; i < finding->remark_count; i++)
        PUSH(arena, &diagnostic.remarks, finding->remarks[i]);
    for (size_t i = 0; i < finding->occurrence_count; i++) {
        const dtypec_occurrence *place = &finding->occurrences[i];
        PUSH(arena, &diagnostic.occurrences,
             (Occurrence){{{place->location.file, place->location.line, place->location.column}},
                          .count = place->count});
    }
    return diagnostic;
}
