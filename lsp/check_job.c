#include "lsp/check_job.h"

#include <string.h>

#include "base/path.h"
#include "driver/project.h"
#include "lsp/annotations.h"
#include "lsp/channel.h"
#include "lsp/diagnostics.h"
#include "lsp/uri.h"
#include "report/baseline.h"
#include "report/source.h"

/* ---- Files -------------------------------------------------------------------------------- */

static File read_python_file(CheckJob *job, const char *name) {
    Arena *arena = job->arena;
    const char *path = path_absolute(arena, name);
    const Document *open = documents_find_path(job->documents, path);
    Bytes text = source_find(job->sources, name);
    size_t skipped = source_mark_length(text);
    text = (Bytes){text.bytes + skipped, text.length - skipped};
    Document *document = NEW(arena, Document);
    *document = (Document){.uri = open ? open->uri : uri_from_path(arena, path),
                           .path = path,
                           .lines = lines_index(arena, text, job->client->encoding)};
    return (File){document->uri, path, document, document->lines, skipped};
}

static File read_file(CheckJob *job, const char *name) {
    Arena *arena = job->arena;
    const char *path = path_absolute(arena, name);
    const Document *document =
        document_is_at(job->model, path) ? job->model : documents_find_path(job->documents, path);
    if (document)
        return (File){document->uri, path, document, document->lines};
    Bytes text = source_find(&(Map){arena}, path);
    size_t skipped = source_mark_length(text);
    text = (Bytes){text.bytes + skipped, text.length - skipped};
    return (File){uri_from_path(arena, path), path, NULL,
                  lines_index(arena, text, job->client->encoding), skipped};
}

const File *check_job_file(CheckJob *job, const char *path) {
    File *file = map_get_string(&job->files, path);
    if (!file) {
        file = NEW(job->arena, File);
        *file = job->sources ? read_python_file(job, path) : read_file(job, path);
        map_put_string(&job->files, path, file);
    }
    return file;
}

const File *check_job_locate(CheckJob *job, const Span *span, Extent *extent) {
    if (!span || !span->path)
        return NULL;
    const File *file = check_job_file(job, span->path);
    *extent = (Extent){(size_t)span->begin - file->skipped, (size_t)span->end - file->skipped};
    bool fits = extent->begin <= extent->end && extent->end <= file->lines.text.length;
    return fits && file->lines.text.length ? file : NULL;
}

/* ---- The check ---------------------------------------------------------------------------- */

typedef struct {
    CheckJob *job;
    Project project;
    CheckOptions options;
    Analysis analysis;
} Check;

/* The lines are those that the check saw, saved or not. */
static Status apply_baseline(Check *check, Error *error) {
    CheckJob *job = check->job;
    Baseline *baseline;
    TRY(baseline_read(job->arena, check->project.baseline, false, &baseline, error));
    Map sources = {job->arena};
    for (int i = 0; i < check->analysis.files.count; i++) {
        const File *file = check_job_file(job, check->analysis.files.items[i]);
        if (file->document)
            source_set(&sources, check->analysis.files.items[i], file->lines.text);
    }
    Diagnostics *diagnostics = &check->analysis.diagnostics;
    baseline_drop(diagnostics, baseline_match(baseline, diagnostics, &sources));
    return DTYPEC_OK;
}

static Status analyze_for_project(Check *check, Error *error) {
    TRY(analyze(check->job->arena, &check->options, &check->analysis, error));
    project_admit(&check->project, &check->analysis.diagnostics);
    return check->project.baseline ? apply_baseline(check, error) : DTYPEC_OK;
}

static Status check_model(Check *check, Error *error) {
    CheckJob *job = check->job;
    const char *path = job->model->path;
    TRY(project_find(job->arena, path, &check->project, error));
    TRY(project_check_options(job->arena, &check->project, path, &check->options, error));
    for (const Document *open = job->documents; open; open = open->next)
        if (open == job->model || !document_is_at(open, path))
            PUSH(job->arena, &check->options.buffers,
                 (UnsavedText){open->path, open->lines.text.bytes, open->lines.text.length});
    check->options.keep_located_types = check->options.trust_fixes = true;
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
    const CheckJob *job;
    Map seen;
    json_t *uris;
} Dependencies;

static void note_path(Dependencies *dependencies, const char *path) {
    Arena *arena = dependencies->job->arena;
    if (map_get_string(&dependencies->seen, path))
        return;
    map_put_string(&dependencies->seen, path, dependencies);
    path = path_absolute(arena, path);
    if (!document_is_at(dependencies->job->model, path))
        value_append(dependencies->uris, value_pack("s", uri_from_path(arena, path)));
}

static void note_project(Dependencies *dependencies, const Check *check) {
    Arena *arena = dependencies->job->arena;
    const Project *project = &check->project;
    for (const char *folder = dependencies->job->model->path; strcmp(folder, "/") != 0;) {
        folder = path_parent(arena, folder);
        note_path(dependencies, path_join(arena, folder, PROJECT_FILE_NAME));
    }
    if (project->baseline)
        note_path(dependencies, project->baseline);
    if (project->build_folder && file_is_folder(project->build_folder))
        note_path(dependencies, path_join(arena, project->build_folder, "compile_commands.json"));
    else if (project->build_folder)
        note_path(dependencies, project->build_folder);
    for (int i = 0; i < project->weights.count; i++)
        note_path(dependencies, project->weights.items[i]);
    for (int i = 0; i < check->options.weights.count; i++) {
        const TensorFile *weights = check->options.weights.items[i];
        for (int j = 0; j < weights->tensors.count; j++)
            note_path(dependencies, weights->tensors.items[j].path);
    }
}

/* When a check is blocked, a missing header may yet appear in a folder, and a parser that crashed
 * has not said what it read. */
static void note_possible_includes(Dependencies *dependencies, const Check *check) {
    const Document *model = dependencies->job->model;
    note_path(dependencies, path_parent(dependencies->job->arena, model->path));
    for (int i = 0; i < check->project.include_folders.count; i++)
        note_path(dependencies, check->project.include_folders.items[i]);
    for (int i = 0; !check->analysis.files.count && i < model->watches.files.count; i++)
        note_path(dependencies, model->watches.files.items[i].path);
}

static json_t *files_read(const Check *check, bool is_blocked) {
    Dependencies dependencies = {check->job, {check->job->arena}, value_pack("[]")};
    for (int i = 0; i < check->analysis.files.count; i++)
        note_path(&dependencies, check->analysis.files.items[i]);
    note_project(&dependencies, check);
    if (is_blocked)
        note_possible_includes(&dependencies, check);
    return dependencies.uris;
}

/* ---- The reports -------------------------------------------------------------------------- */

void check_job_run(void *context, int descriptor) {
    CheckJob *job = context;
    Arena arena = {0};
    job->arena = &arena;
    job->files = (Map){&arena};
    Check check = {job};
    const Analysis *analysis = &check.analysis;

    Error error;
    bool failed = check_model(&check, &error);
    bool has_graph = analysis->variants.count;
    bool is_blocked = failed || (!has_graph && analysis->diagnostics.count);
    json_t *diagnostics = failed       ? diagnostics_of_failure(&arena, job->model, error.message)
                          : is_blocked ? diagnostics_of_c_error(job, analysis->diagnostics.items)
                                       : diagnostics_of_model(job, &analysis->diagnostics);
    (void)channel_send(descriptor, value_pack("{so sb sb so}", "diagnostics", diagnostics,
                                              "hasGraph", has_graph, "isBlocked", is_blocked,
                                              "read", files_read(&check, is_blocked)));
    if (is_blocked)
        return;
    (void)channel_send(descriptor,
                       value_pack("{so}", "annotations", annotations_of(job, analysis)));

    check.options.keep_located_types = check.options.trust_fixes = false;
    if (has_edits(&analysis->diagnostics) && !analyze_for_project(&check, &error))
        (void)channel_send(descriptor,
                           value_pack("{so}", "actions", actions_of(job, &analysis->diagnostics)));
}
