#include "driver/setup.h"

#include <string.h>
#include <unistd.h>

#include "driver/compile_commands.h"
#include "driver/wrong_file.h"
#include "formats/foreign_file.h"
#include "report/source.h"

Status setup_find_project(Arena *arena, const DriverOptions *options, const char *path,
                          Project *project, Error *error) {
    *project = (Project){0};
    if (options->project_file)
        return project_read(arena, options->project_file, path, project, error);
    return options->no_project_file || is_dtg_path(path)
               ? DTYPEC_OK
               : project_find(arena, path, project, error);
}

static Strings joined(Arena *arena, Strings first, Strings second) {
    Strings both = {0};
    for (int i = 0; i < first.count + second.count; i++)
        PUSH(arena, &both, i < first.count ? first.items[i] : second.items[i - first.count]);
    return both;
}

void setup_apply_overrides(Arena *arena, const Project *overrides, Project *project) {
    project->include_folders = joined(arena, overrides->include_folders, project->include_folders);
    project->macros = joined(arena, project->macros, overrides->macros);
    project->silenced_codes = joined(arena, project->silenced_codes, overrides->silenced_codes);
    project->signatures = joined(arena, project->signatures, overrides->signatures);
    project->warnings_are_errors |= overrides->warnings_are_errors;
    for (int i = 0; i < overrides->settings.count; i++)
        configuration_set(arena, &project->settings, overrides->settings.items[i]);
    if (overrides->build_folder)
        project->build_folder = overrides->build_folder;
    if (overrides->world_size)
        project->world_size = overrides->world_size;
    if (overrides->weights_prefix)
        project->weights_prefix = overrides->weights_prefix;
    if (overrides->weights.count)
        project->weights = overrides->weights;
}

Status setup_make(Arena *arena, const DriverOptions *options, const char *path, bool named,
                  Setup *setup, Error *error) {
    TRY(setup_find_project(arena, options, path, &setup->project, error));
    TRY(driver_protect(options, setup->project.path, error));
    setup_apply_overrides(arena, &options->overrides, &setup->project);
    if (options->keep_graphs && setup->project.weights.count > 1)
        setup->project.weights.count = 1;
    const char *database = options->overrides.build_folder;
    if (database)
        TRY(compile_commands_require(arena, database, named ? path : NULL, error));

    CheckOptions *check = &setup->options;
    TRY(project_check_options(arena, &setup->project, path, check, error));
    check->graph = options->graph;
    check->keep_graphs = options->keep_graphs;
    check->keep_located_types = options->keep_located_types;
    for (int i = 0; i < check->weights.count; i++)
        TRY(driver_protect_tensors(options, check->weights.items[i], error));
    return DTYPEC_OK;
}

static void add_file(Map *seen, Analysis *analysis, const char *path) {
    if (!path || map_get_string(seen, path))
        return;
    map_put_string(seen, path, seen);
    PUSH(seen->arena, &analysis->files, path);
}

static void add_files(Arena *arena, const Setup *setup, Analysis *analysis) {
    Map seen = {arena};
    add_file(&seen, analysis, setup->project.path);
    if (setup->project.build_folder) {
        const char *database = compile_commands_path(arena, setup->project.build_folder);
        add_file(&seen, analysis, access(database, F_OK) ? NULL : database);
    }
    for (int i = 0; i < setup->options.weights.count; i++) {
        const TensorFile *weights = setup->options.weights.items[i];
        add_file(&seen, analysis, weights->path);
        for (int j = 0; j < weights->tensors.count; j++)
            add_file(&seen, analysis, weights->tensors.items[j].path);
    }
}

/* The C parser's errors in such a file would not say what is wrong with it. */
static Status refuse_what_is_no_source(Arena *arena, const char *path, const Analysis *analysis,
                                       Error *error) {
    static const char pointer[] = "version https://git-lfs";
    Map sources = {arena};
    for (int i = 0; i < analysis->diagnostics.count; i++) {
        const Span *span = &analysis->diagnostics.items[i].span;
        Bytes source;
        if (analysis->diagnostics.items[i].graph || !source_of_span(&sources, span, &source))
            continue;
        if (source_is_wide(source))
            return FAIL(error, DTYPEC_BAD_INPUT, "%s is in UTF-16 or UTF-32; save it as UTF-8",
                        span->path);
        if (strncmp(source.bytes, pointer, strlen(pointer)) == 0)
            return FAIL(error, DTYPEC_BAD_INPUT, "%s is %s", span->path,
                        foreign_file_describe(source));
    }
    bool has_c_errors = analysis->diagnostics.count && !analysis->variants.count;
    return has_c_errors ? refuse_other_language(arena, path, error) : DTYPEC_OK;
}

Status setup_analyze(Arena *arena, const Setup *setup, Analysis *analysis, Error *error) {
    TRY(refuse_binary_model(arena, setup->options.path, error));
    TRY(analyze(arena, &setup->options, analysis, error));
    TRY(refuse_what_is_no_source(arena, setup->options.path, analysis, error));
    project_admit(&setup->project, &analysis->diagnostics);
    add_files(arena, setup, analysis);
    return DTYPEC_OK;
}
