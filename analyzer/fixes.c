#include "analyzer/fixes.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/front/parse.h"
#include "analyzer/merge.h"

/* Each trial parses the file and runs the graph again. */
enum { MOST_SINGLE_TRIALS = 8 };

typedef ARRAY(const Edit *) Edits;

static Fix *fix_with_edits(const Diagnostic *diagnostic) {
    for (int i = 0; i < diagnostic->fixes.count; i++)
        if (diagnostic->fixes.items[i].edits.count)
            return &diagnostic->fixes.items[i];
    return NULL;
}

static int compare_edits(const void *a, const void *b) {
    const Edit *first = *(const Edit *const *)a, *second = *(const Edit *const *)b;
    return first->span.begin - second->span.begin;
}

static void add_edited_source(Arena *arena, const Source *source, Edits edits,
                              CheckOptions *options) {
    Text text = {arena};
    int copied = 0;
    for (int i = 0; i < edits.count; i++) {
        const Span *span = &edits.items[i]->span;
        if (span->path != source->path || span->begin < copied)
            continue;
        text_append(&text, source->text + copied, (size_t)(span->begin - copied));
        text_put(&text, edits.items[i]->replacement);
        copied = span->end;
    }
    if (!text.length)
        return;
    text_append(&text, source->text + copied, (size_t)(source->length - copied));
    PUSH(arena, &options->buffers, (UnsavedText){source->path, text.bytes, text.length});
}

static CheckOptions options_with_edits(Arena *arena, const Survey *survey, Edits edits) {
    CheckOptions options = *survey->options;
    options.keep_graphs = options.keep_sightings = false;
    memset(&options.buffers, 0, sizeof options.buffers);
    qsort(edits.items, (size_t)edits.count, sizeof(Edit *), compare_edits);
    for (const Source *source = survey->program->sources; source; source = source->next)
        add_edited_source(arena, source, edits, &options);
    int edited = options.buffers.count;
    for (int i = 0; i < survey->options->buffers.count; i++) {
        UnsavedText buffer = survey->options->buffers.items[i];
        bool is_replaced = false;
        for (int j = 0; j < edited; j++)
            is_replaced |= strcmp(options.buffers.items[j].path, buffer.path) == 0;
        if (!is_replaced)
            PUSH(arena, &options.buffers, buffer);
    }
    return options;
}

/* No edit adds a line, so a diagnostic that stays is on the line that it was on. */
static bool is_among(const Diagnostic *wanted, const Diagnostics *all, const Diagnostic *except) {
    for (int i = 0; i < all->count; i++) {
        const Diagnostic *other = &all->items[i];
        if (other != except && other->code == wanted->code &&
            other->span.location.line == wanted->span.location.line)
            return true;
    }
    return false;
}

typedef struct {
    Arena *arena;
    const Survey *survey;
    const Diagnostics *before;
    const Diagnostic *only; /* whose fix to try, or NULL for all at once */
    bool works;
} Trial;

static bool has_improved(const Trial *trial, const Diagnostics *after) {
    for (int i = 0; i < after->count; i++) {
        const Diagnostic *left = &after->items[i];
        bool is_allowed = trial->only && is_among(left, trial->before, trial->only);
        if (left->severity == SEVERITY_ERROR && !is_allowed)
            return false;
    }
    return true;
}

static Status run_trial(void *context, Error *error) {
    Trial *trial = context;
    Arena *arena = trial->arena;
    Edits edits = {0};
    for (int i = 0; i < trial->before->count; i++) {
        const Diagnostic *diagnostic = &trial->before->items[i];
        const Fix *fix =
            !trial->only || trial->only == diagnostic ? fix_with_edits(diagnostic) : NULL;
        for (int j = 0; fix && j < fix->edits.count; j++)
            PUSH(arena, &edits, &fix->edits.items[j]);
    }
    if (!edits.count)
        return DTYPEC_OK;
    CheckOptions options = options_with_edits(arena, trial->survey, edits);
    Survey survey = {arena, &options,
                     .setting_was_used = NEW_ARRAY(arena, bool, options.settings.count)};
    TRY(parse(arena, &options, &survey.program, error));
    survey.entry = survey.program->graphs;
    while (survey.entry &&
           strcmp(survey.entry->function->name, trial->survey->entry->function->name) != 0)
        survey.entry = survey.entry->next;
    if (!survey.entry)
        return DTYPEC_OK;
    survey_graph(&survey);
    Diagnostics after = merge_findings(&survey);
    trial->works = has_improved(trial, &after);
    return DTYPEC_OK;
}

static bool works(const Survey *survey, const Diagnostics *diagnostics, const Diagnostic *only) {
    Trial trial = {arena_child(survey->arena), survey, diagnostics, only};
    Error error;
    Status status = guard(run_trial, &trial, &error);
    arena_free(trial.arena);
    if (status == DTYPEC_OUT_OF_MEMORY)
        bail(status, "%s", error.message);
    return trial.works;
}

void verify_fixes(const Survey *survey, Diagnostics *diagnostics) {
    if (diagnostics->count > 1 && works(survey, diagnostics, NULL))
        return;
    int trials = 0;
    for (int i = 0; i < diagnostics->count; i++) {
        Diagnostic *diagnostic = &diagnostics->items[i];
        Fix *fix = fix_with_edits(diagnostic);
        if (fix && (trials++ >= MOST_SINGLE_TRIALS || !works(survey, diagnostics, diagnostic)))
            *fix = diagnostic->fixes.items[--diagnostic->fixes.count];
    }
}
