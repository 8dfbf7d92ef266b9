#include "lsp/review.h"

#include <string.h>

#include "base/path.h"
#include "driver/project.h"
#include "lsp/channel.h"
#include "lsp/diagnostics.h"
#include "lsp/marks.h"
#include "lsp/uri.h"
#include "report/source.h"

/* ---- Files -------------------------------------------------------------------------------- */

static File read_file(Review *review, const char *name) {
    Arena *arena = review->arena;
    const char *path = path_absolute(arena, name);
    const Document *document = document_is_at(review->model, path)
                                   ? review->model
                                   : documents_find_path(review->documents, path);
    if (document)
        return (File){document->uri, path, document, document->lines};
    Bytes text = source_find(&(Map){arena}, path);
    size_t skipped = source_mark_length(text);
    text = (Bytes){text.bytes + skipped, text.length - skipped};
    return (File){uri_from_path(arena, path), path, NULL,
                  lines_index(arena, text, review->client->encoding), skipped};
}

const File *review_locate(Review *review, const Span *span, Extent *extent) {
    if (!span || !span->path)
        return NULL;
    File *file = map_get_string(&review->files, span->path);
    if (!file) {
        file = NEW(review->arena, File);
        *file = read_file(review, span->path);
        map_put_string(&review->files, span->path, file);
    }
    *extent = (Extent){(size_t)span->begin - file->skipped, (size_t)span->end - file->skipped};
    bool fits = extent->begin <= extent->end && extent->end <= file->lines.text.length;
    return fits && file->lines.text.length ? file : NULL;
}

/* ---- The check ---------------------------------------------------------------------------- */

typedef struct {
    Review *review;
    Project project;
    CheckOptions options;
    Analysis analysis;
} Check;

static Status analyze_for_project(Check *check, Error *error) {
    TRY(analyze(check->review->arena, &check->options, &check->analysis, error));
    Diagnostics *diagnostics = &check->analysis.diagnostics;
    int kept = 0;
    for (int i = 0; i < diagnostics->count; i++)
        if (project_admit(&check->project, &diagnostics->items[i]))
            diagnostics->items[kept++] = diagnostics->items[i];
    diagnostics->count = kept;
    return DTYPEC_OK;
}

static Status check_model(Check *check, Error *error) {
    Review *review = check->review;
    const char *path = review->model->path;
    TRY(project_find(review->arena, path, &check->project, error));
    TRY(project_check_options(review->arena, &check->project, path, &check->options, error));
    for (const Document *open = review->documents; open; open = open->next)
        if (open == review->model || !document_is_at(open, path))
            PUSH(review->arena, &check->options.buffers,
                 (UnsavedText){open->path, open->lines.text.bytes, open->lines.text.length});
    check->options.keep_sightings = check->options.trust_fixes = true;
    return analyze_for_project(check, error);
}

static bool has_edits(const Diagnostics *diagnostics) {
    for (int i = 0; i < diagnostics->count; i++)
        for (int j = 0; j < diagnostics->items[i].fixes.count; j++)
            if (diagnostics->items[i].fixes.items[j].edits.count)
                return true;
    return false;
}

/* ---- What it depends on ------------------------------------------------------------------- */

typedef struct {
    const Review *review;
    Map seen;
    json_t *uris;
} Reading;

static void note_path(Reading *reading, const char *path) {
    Arena *arena = reading->review->arena;
    if (map_get_string(&reading->seen, path))
        return;
    map_put_string(&reading->seen, path, reading);
    path = path_absolute(arena, path);
    if (!document_is_at(reading->review->model, path))
        value_append(reading->uris, value_pack("s", uri_from_path(arena, path)));
}

static void note_project(Reading *reading, const Check *check) {
    Arena *arena = reading->review->arena;
    const Project *project = &check->project;
    for (const char *folder = reading->review->model->path; strcmp(folder, "/") != 0;) {
        folder = path_parent(arena, folder);
        note_path(reading, path_join(arena, folder, PROJECT_FILE_NAME));
    }
    if (project->build_folder && file_is_folder(project->build_folder))
        note_path(reading, path_join(arena, project->build_folder, "compile_commands.json"));
    else if (project->build_folder)
        note_path(reading, project->build_folder);
    for (int i = 0; i < project->weights.count; i++)
        note_path(reading, project->weights.items[i]);
    for (int i = 0; i < check->options.weights.count; i++) {
        const TensorFile *weights = check->options.weights.items[i];
        for (int j = 0; j < weights->tensors.count; j++)
            note_path(reading, weights->tensors.items[j].path);
    }
}

/* A missing header may turn up, and a parser that crashed has not said what it read. */
static void note_suspects(Reading *reading, const Check *check) {
    const Document *model = reading->review->model;
    note_path(reading, path_parent(reading->review->arena, model->path));
    for (int i = 0; i < check->project.include_folders.count; i++)
        note_path(reading, check->project.include_folders.items[i]);
    for (int i = 0; !check->analysis.files.count && i < model->watches.files.count; i++)
        note_path(reading, model->watches.files.items[i].path);
}

static json_t *files_read(const Check *check, bool is_blocked) {
    Reading reading = {check->review, {check->review->arena}, value_pack("[]")};
    for (int i = 0; i < check->analysis.files.count; i++)
        note_path(&reading, check->analysis.files.items[i]);
    note_project(&reading, check);
    if (is_blocked)
        note_suspects(&reading, check);
    return reading.uris;
}

/* ---- The reports -------------------------------------------------------------------------- */

void review_run(void *context, int descriptor) {
    Review *review = context;
    Arena arena = {0};
    review->arena = &arena;
    review->files = (Map){&arena};
    Check check = {review};
    const Analysis *analysis = &check.analysis;

    Error error;
    bool failed = check_model(&check, &error);
    bool has_graph = analysis->variants.count;
    bool is_blocked = failed || (!has_graph && analysis->diagnostics.count);
    json_t *diagnostics = failed ? diagnostics_of_failure(&arena, review->model, error.message)
                          : is_blocked ? diagnostics_of_c_error(review, analysis->diagnostics.items)
                                       : diagnostics_of_model(review, &analysis->diagnostics);
    (void)channel_send(descriptor, value_pack("{so sb sb so}", "diagnostics", diagnostics,
                                              "hasGraph", has_graph, "isBlocked", is_blocked,
                                              "read", files_read(&check, is_blocked)));
    if (is_blocked)
        return;
    (void)channel_send(descriptor, value_pack("{so}", "marks", marks_of(review, analysis)));

    check.options.keep_sightings = check.options.trust_fixes = false;
    if (has_edits(&analysis->diagnostics) && !analyze_for_project(&check, &error))
        (void)channel_send(
            descriptor, value_pack("{so}", "actions", actions_of(review, &analysis->diagnostics)));
}
