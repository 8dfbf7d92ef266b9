#include "analyzer/finding.h"

#include <string.h>

Finding *vreport(Findings *findings, Code code, const Site *site, const char *format,
                 va_list arguments) {
    Arena *arena = findings->arena;
    /* What goes wrong inside the C library is the fault of the model's call. */
    while (site->is_builtin && site->caller)
        site = site->caller;
    Finding *finding = NEW(arena, Finding);
    *finding = (Finding){arena, code, .site = site_copy(arena, site)};
    finding->diagnostic = (Diagnostic){code_traits(code)->severity,
                                       code_traits(code)->name,
                                       arena_vformat(arena, format, arguments),
                                       *site->span,
                                       .is_python = site->dialect != DIALECT_C,
                                       .function = site->function,
                                       .scope = site->scope};
    if (!findings->muted)
        PUSH(arena, &findings->all, finding);
    return finding;
}

Finding *report(Findings *findings, Code code, const Site *site, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Finding *finding = vreport(findings, code, site, format, arguments);
    va_end(arguments);
    return finding;
}

void finding_note(Finding *finding, NoteKind kind, const Site *site, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Note note = {kind, *site->span, arena_vformat(finding->arena, format, arguments),
                 site->function};
    va_end(arguments);
    int causes = 0;
    for (int i = 0; i < finding->diagnostic.notes.count; i++) {
        const Note *earlier = &finding->diagnostic.notes.items[i];
        if (earlier->span.begin == note.span.begin && strcmp(earlier->message, note.message) == 0)
            return;
        causes += earlier->kind <= NOTE_ORIGIN;
    }
    if (kind <= NOTE_ORIGIN && causes >= MAX_CAUSES)
        return;
    if (kind == NOTE_ORIGIN && !causes)
        note.kind = NOTE_CAUSE;
    PUSH(finding->arena, &finding->diagnostic.notes, note);
}

void finding_label(Finding *finding, const Spelling *operand, const char *text) {
    if (operand && operand->span)
        PUSH(finding->arena, &finding->diagnostic.labels,
             (Label){*operand->span, arena_format(finding->arena, "%s", text)});
}

Fix *finding_fix(Finding *finding, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PUSH(finding->arena, &finding->diagnostic.fixes,
         (Fix){arena_vformat(finding->arena, format, arguments)});
    va_end(arguments);
    return &finding->diagnostic.fixes.items[finding->diagnostic.fixes.count - 1];
}

void finding_remark(Finding *finding, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PUSH(finding->arena, &finding->diagnostic.remarks,
         arena_vformat(finding->arena, format, arguments));
    va_end(arguments);
}

void finding_remark_rank(Finding *finding, int rank) {
    if (rank)
        finding_remark(finding, "This is found on rank %d, and not on rank 0", rank);
}
