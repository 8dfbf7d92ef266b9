/* What a project means for a check. project_file.c reads it. */
#include "driver/project.h"

#include <string.h>

#include "driver/compile_commands.h"

/* The project takes precedence over the database: the first -I wins, and the last -D. */
static Status add_compiler_flags(Arena *arena, const Project *project, CheckOptions *check,
                                 Error *error) {
    Strings flags = {0};
    for (int i = 0; i < project->include_folders.count; i++)
        PUSH(arena, &flags, arena_format(arena, "-I%s", project->include_folders.items[i]));
    if (project->build_folder)
        TRY(compile_commands_flags(arena, project->build_folder, check->path, &flags, error));
    for (int i = 0; i < project->macros.count; i++)
        PUSH(arena, &flags, arena_format(arena, "-D%s", project->macros.items[i]));
    for (int i = 0; i < flags.count; i++)
        PUSH(arena, &check->compiler_flags, flags.items[i]);
    return DTYPEC_OK;
}

Status project_check_options(Arena *arena, const Project *project, const char *model,
                             CheckOptions *check, Error *error) {
    *check = (CheckOptions){.path = model,
                            .settings = project->settings,
                            .weights_prefix = project->weights_prefix,
                            .world_size = project->world_size};
    for (int i = 0; i < project->weights.count; i++) {
        TensorFile *weights;
        TRY(tensor_file_open(arena, project->weights.items[i], &weights, error));
        PUSH(arena, &check->weights, weights);
    }
    return add_compiler_flags(arena, project, check, error);
}

static bool admit(const Project *project, Diagnostic *diagnostic) {
    if (diagnostic->severity == SEVERITY_ERROR)
        return true;
    if (project->warnings_are_errors && !diagnostic->in_library)
        diagnostic->severity = SEVERITY_ERROR;
    for (int i = 0; i < project->silenced_codes.count; i++)
        if (strcmp(project->silenced_codes.items[i], diagnostic->code) == 0)
            return false;
    return true;
}

void project_admit(const Project *project, Diagnostics *diagnostics) {
    int kept = 0;
    for (int i = 0; i < diagnostics->count; i++)
        if (admit(project, &diagnostics->items[i]))
            diagnostics->items[kept++] = diagnostics->items[i];
    diagnostics->count = kept;
}
