#include "analyzer/c/fixes.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/c/parse/parse.h"
#include "analyzer/c/sweep.h"

/* Each trial parses the whole file again. */
enum { MAX_SINGLE_TRIALS = 16 };

typedef ARRAY(const Edit *) EditList;

typedef struct {
    Arena *arena; /* freed after each trial */
    const CheckOptions *options;
    const TranslationUnit *program;
    const Diagnostics *before;
    const Diagnostic *only; /* whose fix to try, or NULL for all at once */
    bool *works;            /* for each diagnostic */
} Trial;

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

static void add_edited_source(Arena *arena, const Source *source, EditList edits,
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

static CheckOptions options_with_edits(const Trial *trial, EditList edits) {
    Arena *arena = trial->arena;
    CheckOptions options = *trial->options;
    options.keep_graphs = options.keep_located_types = false;
    memset(&options.buffers, 0, sizeof options.buffers);
    if (edits.count)
        qsort(edits.items, (size_t)edits.count, sizeof(Edit *), compare_edits);
    for (const Source *source = trial->program->sources; source; source = source->next)
        add_edited_source(arena, source, edits, &options);
    int edited = options.buffers.count;
    for (int i = 0; i < trial->options->buffers.count; i++) {
        UnsavedText buffer = trial->options->buffers.items[i];
        bool is_replaced = false;
        for (int j = 0; j < edited; j++)
            is_replaced |= strcmp(options.buffers.items[j].path, buffer.path) == 0;
        if (!is_replaced)
            PUSH(arena, &options.buffers, buffer);
    }
    return options;
}

static bool is_on_trial(const Trial *trial, const Diagnostic *diagnostic) {
    return (!trial->only || trial->only == diagnostic) && fix_with_edits(diagnostic);
}

/* Graphs that share a function have a fix each for the same text, of which the first is made. */
static EditList collect_edits(const Trial *trial) {
    EditList edits = {0};
    Map places = {trial->arena};
    for (int i = 0; i < trial->before->count; i++) {
        const Diagnostic *diagnostic = &trial->before->items[i];
        const uintptr_t place[] = {(uintptr_t)diagnostic->span.path,
                                   (uintptr_t)diagnostic->span.begin};
        if (!is_on_trial(trial, diagnostic) || map_get(&places, place, sizeof place))
            continue;
        map_put(&places, place, sizeof place, &places);
        const Fix *fix = fix_with_edits(diagnostic);
        for (int j = 0; j < fix->edits.count; j++)
            PUSH(trial->arena, &edits, &fix->edits.items[j]);
    }
    return edits;
}

/* No edit adds a line, so a diagnostic that stays is on the line that it was on. */
static bool was_there_before(const Trial *trial, const Diagnostic *left) {
    for (int i = 0; i < trial->before->count; i++) {
        const Diagnostic *other = &trial->before->items[i];
        if (other != trial->only && other->graph == trial->only->graph &&
            other->code == left->code && other->span.location.line == left->span.location.line)
            return true;
    }
    return false;
}

static bool has_improved(const Trial *trial, Sweep *sweep) {
    sweep_graph(sweep);
    Diagnostics after = sweep_diagnostics(sweep);
    for (int i = 0; i < after.count; i++)
        if (after.items[i].severity == SEVERITY_ERROR &&
            !(trial->only && was_there_before(trial, &after.items[i])))
            return false;
    return true;
}

static Status run_trial(void *context, Error *error) {
    Trial *trial = context;
    Arena *arena = trial->arena;
    CheckOptions options = options_with_edits(trial, collect_edits(trial));
    const TranslationUnit *program;
    TRY(parse(arena, &options, &program, error));
    Map entries = {arena};
    for (const GraphEntry *entry = program->graphs; entry; entry = entry->next)
        map_put_string(&entries, entry->function->name, (void *)entry);

    /* The diagnostics of a graph are neighbours. */
    const char *graph = NULL;
    bool works = false;
    for (int i = 0; i < trial->before->count; i++) {
        const Diagnostic *diagnostic = &trial->before->items[i];
        if (!is_on_trial(trial, diagnostic))
            continue;
        if (diagnostic->graph != graph) {
            graph = diagnostic->graph;
            Sweep sweep = {arena, &options, program, map_get_string(&entries, graph)};
            works = sweep.entry && has_improved(trial, &sweep);
        }
        trial->works[i] = works;
    }
    return DTYPEC_OK;
}

/* A file that can no longer be checked shows only that the fix does not work. */
static void try_fixes(Trial *trial, const Diagnostic *only) {
    trial->only = only;
    Error error;
    Status status = guard(run_trial, trial, &error);
    arena_free(trial->arena);
    if (status == DTYPEC_OUT_OF_MEMORY)
        bail(status, "%s", error.message);
}

void verify_fixes(Arena *arena, const CheckOptions *options, const TranslationUnit *program,
                  Diagnostics *diagnostics) {
    Trial trial = {arena_child(arena), options, program, diagnostics,
                   .works = NEW_ARRAY(arena, bool, diagnostics->count)};
    int fix_count = 0, trials = 0;
    for (int i = 0; i < diagnostics->count; i++)
        fix_count += is_on_trial(&trial, &diagnostics->items[i]);
    if (fix_count > 1)
        try_fixes(&trial, NULL);
    for (int i = 0; i < diagnostics->count; i++) {
        Diagnostic *diagnostic = &diagnostics->items[i];
        Fix *fix = fix_with_edits(diagnostic);
        if (fix && !trial.works[i] && trials++ < MAX_SINGLE_TRIALS)
            try_fixes(&trial, diagnostic);
        if (fix && !trial.works[i])
            *fix = diagnostic->fixes.items[--diagnostic->fixes.count];
    }
}
