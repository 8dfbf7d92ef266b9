#include "driver/baselines.h"

#include "base/path.h"

/* NULL if there is to be none. `listed` is the project file's. */
static Status find_baseline(Baselines *baselines, const char *listed, Baseline **found,
                            Error *error) {
    const DriverOptions *options = baselines->options;
    Arena *arena = baselines->sources->arena;
    const char *path = options->baseline ? options->baseline : options->no_baseline ? NULL : listed;
    *found = NULL;
    for (int i = 0; path && i < baselines->all.count; i++)
        if (path == baselines->all.items[i]->path ||
            path_is_same_file(path, baselines->all.items[i]->path))
            *found = baselines->all.items[i];
    if (!path || *found)
        return DTYPEC_OK;
    TRY(driver_protect(options, path, error));
    TRY(baseline_read(arena, path, options->write_baseline, found, error));
    PUSH(arena, &baselines->all, *found);
    return DTYPEC_OK;
}

Status baselines_begin(Baselines *baselines, Error *error) {
    return find_baseline(baselines, NULL, &(Baseline *){0}, error);
}

static void apply(const Baselines *baselines, Baseline *baseline, const char *name, bool is_whole,
                  Diagnostics *diagnostics) {
    const bool *accepted = baselines->options->write_baseline && is_whole
                               ? baseline_record(baseline, name, diagnostics, baselines->sources)
                               : baseline_match(baseline, diagnostics, baselines->sources);
    if (is_whole)
        baseline_finish(baseline, name);
    baseline_drop(diagnostics, accepted);
}

Status baselines_apply_to_model(Baselines *baselines, ModelFile *model, Error *error) {
    const DriverOptions *options = baselines->options;
    Project project;
    Baseline *baseline;
    if (model->failure)
        return DTYPEC_OK;
    TRY(setup_find_project(baselines->sources->arena, options, model->path, &project, error));
    TRY(find_baseline(baselines, project.baseline, &baseline, error));
    Diagnostics *diagnostics = &model->analysis.diagnostics;
    bool is_whole = !options->graph;
    for (int i = 0; i < diagnostics->count; i++)
        is_whole &= !baseline_refuses(&diagnostics->items[i]);
    if (baseline)
        apply(baselines, baseline, baseline_name_of_file(baseline, model->path), is_whole,
              diagnostics);
    return DTYPEC_OK;
}

Status baselines_apply_to_script(Baselines *baselines, ScriptCheck *check, Error *error) {
    Baseline *baseline;
    TRY(find_baseline(baselines, check->project.baseline, &baseline, error));
    if (!baseline)
        return DTYPEC_OK;
    const Script *script = &check->script;
    const char *name = script->module ? arena_format(baseline->arena, "-m %s", script->module)
                                      : baseline_name_of_file(baseline, script->file);
    apply(baselines, baseline, name, !check->failure, &check->diagnostics);
    return DTYPEC_OK;
}
