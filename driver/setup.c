#include "driver/setup.h"

#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "driver/compile_commands.h"
#include "driver/file_kind.h"
#include "formats/foreign_file.h"
#include "report/source.h"

Status setup_find_project(Arena *arena, const Arguments *arguments, const char *path,
                          Project *project, Error *error) {
    *project = (Project){0};
    if (arguments->project)
        return project_read(arena, arguments->project, path, project, error);
    return arguments->no_project || is_dtg_path(path) ? DTYPEC_OK
                                                      : project_find(arena, path, project, error);
}

static Strings joined(Arena *arena, Strings first, Strings second) {
    Strings both = {0};
    for (int i = 0; i < first.count + second.count; i++)
        PUSH(arena, &both, i < first.count ? first.items[i] : second.items[i - first.count]);
    return both;
}

/* The command line outranks the project: the first folder wins, and the last definition. */
static void lay_over(Arena *arena, const Arguments *arguments, Project *project) {
    project->include_folders = joined(arena, arguments->include_folders, project->include_folders);
    project->macros = joined(arena, project->macros, arguments->macros);
    project->silenced_codes = joined(arena, project->silenced_codes, arguments->silenced_codes);
    project->warnings_are_errors |= arguments->warnings_are_errors;
    for (int i = 0; i < arguments->settings.count; i++)
        configuration_set(arena, &project->settings, arguments->settings.items[i]);
    if (arguments->build_folder)
        project->build_folder = arguments->build_folder;
    if (arguments->world_size)
        project->world_size = (int)arguments->world_size;
    if (arguments->weights_prefix)
        project->weights_prefix = arguments->weights_prefix;
    if (arguments->weights.count)
        project->weights = arguments->weights;
    if (arguments->command->takes == TAKES_MODEL && project->weights.count > 1)
        project->weights.count = 1;
}

Status setup_make(Arena *arena, const Arguments *arguments, const char *path, bool named,
                  Setup *setup, Error *error) {
    TRY(setup_find_project(arena, arguments, path, &setup->project, error));
    TRY(arguments_protect(arguments, setup->project.path, error));
    lay_over(arena, arguments, &setup->project);
    if (arguments->build_folder)
        TRY(compile_commands_require(arena, arguments->build_folder, named ? path : NULL, error));

    CheckOptions *check = &setup->options;
    TRY(project_check_options(arena, &setup->project, path, check, error));
    check->graph = arguments->graph;
    check->keep_graphs = arguments->command->takes == TAKES_MODEL;
    check->keep_sightings = arguments->format == FORMAT_DOT;
    for (int i = 0; i < check->weights.count; i++)
        TRY(arguments_protect_tensors(arguments, check->weights.items[i], error));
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
    Diagnostics *diagnostics = &analysis->diagnostics;
    int kept = 0;
    for (int i = 0; i < diagnostics->count; i++)
        if (project_admit(&setup->project, &diagnostics->items[i]))
            diagnostics->items[kept++] = diagnostics->items[i];
    diagnostics->count = kept;
    add_files(arena, setup, analysis);
    return DTYPEC_OK;
}
