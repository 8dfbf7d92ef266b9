#include "driver/script_search.h"

#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "driver/setup.h"

const char *script_place(Arena *arena, const Script *script) {
    if (script->file)
        return script->file;
    char *inside = arena_format(arena, "%s", script->module);
    for (char *dot = inside; (dot = strchr(dot, '.'));)
        *dot = '/';
    const char *package = path_join(arena, script->folder ? script->folder : ".", inside);
    return arena_format(arena, file_is_folder(package) ? "%s/__main__.py" : "%s.py", package);
}

static bool is_same_program(Arena *arena, const Script *a, const Script *b) {
    if (a->module && b->module)
        return strcmp(a->module, b->module) == 0;
    const char *first = script_place(arena, a), *second = script_place(arena, b);
    return path_is_same_file(first, second) || strcmp(first, second) == 0;
}

static bool is_same_run(Arena *arena, const Script *a, const Script *b) {
    bool same = is_same_program(arena, a, b) && a->arguments.count == b->arguments.count &&
                a->world_size == b->world_size && a->steps == b->steps &&
                strcmp(a->gpu ? a->gpu : "", b->gpu ? b->gpu : "") == 0 &&
                strcmp(path_absolute(arena, a->folder ? a->folder : "."),
                       path_absolute(arena, b->folder ? b->folder : ".")) == 0;
    for (int i = 0; same && i < a->arguments.count; i++)
        same = strcmp(a->arguments.items[i], b->arguments.items[i]) == 0;
    return same;
}

/* An option comes before the script's entry, and that before the rest of the project file. */
static void add_check(Arena *arena, const DriverOptions *options, Script script, Project project,
                      ScriptChecks *checks) {
    setup_apply_overrides(arena, &options->overrides, &project);
    if (options->overrides.world_size || !script.world_size)
        script.world_size = project.world_size;
    script.gpu = options->gpu ? options->gpu : script.gpu;
    script.steps = options->steps ? options->steps : script.steps;
    script.timeout = options->timeout ? options->timeout : script.timeout;
    for (int i = 0; i < checks->count; i++)
        if (is_same_run(arena, &checks->items[i].script, &script))
            return;
    PUSH(arena, checks, (ScriptCheck){script, project});
}

Status search_named_script(Arena *arena, const DriverOptions *options, Script script,
                           bool has_arguments, ScriptChecks *checks, Error *error) {
    Project project;
    TRY(setup_find_project(arena, options, script_place(arena, &script), &project, error));
    bool is_listed = false;
    for (int i = 0; !has_arguments && i < project.scripts.count; i++) {
        if (!is_same_program(arena, &script, &project.scripts.items[i]))
            continue;
        add_check(arena, options, project.scripts.items[i], project, checks);
        is_listed = true;
    }
    if (!is_listed)
        add_check(arena, options, script, project, checks);
    return DTYPEC_OK;
}

Status search_listed_scripts(Arena *arena, const DriverOptions *options, const Project *project,
                             const char *folder, ScriptChecks *checks, int *found, Error *error) {
    folder = path_absolute(arena, folder);
    for (int i = 0; i < project->scripts.count; i++) {
        const Script *script = &project->scripts.items[i];
        const char *place = script_place(arena, script);
        /* The folder of the project file stands for all that it lists, wherever that lies. */
        if (!path_beneath(folder, path_absolute(arena, place)) &&
            !path_beneath(folder, path_absolute(arena, project->path)))
            continue;
        Project own; /* with the overrides that match this script */
        TRY(project_read(arena, project->path, place, &own, error));
        add_check(arena, options, *script, own, checks);
        ++*found;
    }
    return DTYPEC_OK;
}
