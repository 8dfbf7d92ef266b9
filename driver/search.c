#include "driver/search.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "driver/script_search.h"
#include "report/source.h"

typedef struct {
    Arena *arena, *scratch;
    const DriverOptions *options;
    Targets *targets;
    Map listed; /* by absolute path */
    int found;
} Search;

/* ---- What is a model ---------------------------------------------------------------------- */

static bool take(Bytes *line, const char *word) {
    while (line->length && (*line->bytes == ' ' || *line->bytes == '\t'))
        *line = (Bytes){line->bytes + 1, line->length - 1};
    size_t length = strlen(word);
    if (line->length < length || memcmp(line->bytes, word, length) != 0)
        return false;
    *line = (Bytes){line->bytes + length, line->length - length};
    return true;
}

static bool marks_a_model(Bytes line) {
    if (take(&line, "#"))
        return take(&line, "include") &&
               (take(&line, "<dtypec/model.h>") || take(&line, "\"dtypec/model.h\""));
    return take(&line, "DT_GRAPH") && take(&line, "(");
}

/* One in UTF-16 counts, so that it is refused rather than passed by. */
static bool looks_like_a_model(Bytes source) {
    static const char wide[] = "D\0T\0_\0G\0R\0A\0P\0H";
    if (source_is_wide(source))
        return memmem(source.bytes, source.length, wide, sizeof wide - 1);
    for (size_t begin = source_mark_length(source), end; begin < source.length; begin = end + 1) {
        end = source_line_end(source, begin);
        if (marks_a_model((Bytes){source.bytes + begin, end - begin}))
            return true;
    }
    return false;
}

/* A file that cannot be read may be one: its check will say why. So will that of a model whose
 * project file is refused. */
static bool is_wanted(const Search *search, const char *path) {
    Bytes source;
    if (!file_map(search->scratch, path, &source, NULL) && !looks_like_a_model(source))
        return false;
    Project project;
    (void)setup_find_project(search->scratch, search->options, path, &project, NULL);
    return !project.excluded;
}

/* ---- Folders ------------------------------------------------------------------------------ */

static void list(Search *search, const char *path, bool named) {
    const char *absolute = path_absolute(search->arena, path);
    search->found++;
    if (map_get_string(&search->listed, absolute))
        return;
    map_put_string(&search->listed, absolute, search);
    PUSH(search->arena, &search->targets->models, (ModelFile){path, named});
}

static bool is_generated(const Search *search, const char *folder) {
    static const char *const signs[] = {"CMakeCache.txt", "CACHEDIR.TAG", "pyvenv.cfg"};
    for (int i = 0; i < COUNT_OF(signs); i++)
        if (access(path_join(search->scratch, folder, signs[i]), F_OK) == 0)
            return true;
    return false;
}

/* Those beneath `folder` that the project of `path` lists. A project file that is refused does not
 * stop the search. */
static Status list_scripts(Search *search, const char *path, const char *folder, Error *error) {
    Project project;
    if (setup_find_project(search->arena, search->options, path, &project, error)) {
        PUSH(search->arena, &search->targets->failures,
             arena_format(search->arena, "%s", error->message));
        search->found++;
        return DTYPEC_OK;
    }
    return search_listed_scripts(search->arena, search->options, &project, folder,
                                 &search->targets->scripts, &search->found, error);
}

static bool is_excluded_from_above(const Search *search, const char *folder) {
    Arena *scratch = search->scratch;
    const char *inner = path_join(scratch, folder, PROJECT_FILE_NAME);
    for (folder = path_absolute(scratch, folder); strcmp(folder, "/") != 0;) {
        folder = path_parent(scratch, folder);
        Project outer;
        if (!project_read(scratch, path_join(scratch, folder, PROJECT_FILE_NAME), inner, &outer,
                          NULL) &&
            outer.excluded)
            return true;
    }
    return false;
}

/* A project inside the folder counts too, unless one around it excludes it. */
static Status list_inner_scripts(Search *search, const char *folder, Error *error) {
    const char *path = path_join(search->arena, folder, PROJECT_FILE_NAME);
    if (search->options->project_file || access(path, F_OK) != 0 ||
        is_excluded_from_above(search, folder))
        return DTYPEC_OK;
    return list_scripts(search, path, folder, error);
}

/* A link to a folder is not followed, so there are no cycles. */
static Status search_folder(Search *search, const char *folder, Error *error) {
    Strings names;
    TRY(file_list_folder(search->arena, folder, &names, error));
    for (int i = 0; i < names.count; i++) {
        arena_free(search->scratch);
        const char *path = path_join(search->arena, folder, names.items[i]);
        struct stat facts;
        if (lstat(path, &facts) == 0 && S_ISDIR(facts.st_mode)) {
            if (is_generated(search, path))
                continue;
            TRY(search_folder(search, path, error));
            TRY(list_inner_scripts(search, path, error));
        } else if (path_has_extension(path, ".c") && is_wanted(search, path)) {
            list(search, path, false);
        }
    }
    return DTYPEC_OK;
}

static Status search_named_folder(Search *search, const char *folder, Error *error) {
    search->found = 0;
    TRY(search_folder(search, folder, error));
    const char *inside = path_join(search->arena, folder, PROJECT_FILE_NAME);
    TRY(list_scripts(search, inside, folder, error));
    if (search->found)
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_BAD_INPUT,
                "found no model in %s: a .c file that includes <dtypec/model.h> or has a DT_GRAPH, "
                "or a Python script that " PROJECT_FILE_NAME " lists under \"scripts\"",
                folder);
}

static Status list_named_script(const Search *search, const Operands *operands, Script script,
                                Error *error) {
    if (operands->script_arguments)
        script.arguments = *operands->script_arguments;
    return search_named_script(search->arena, search->options, script,
                               operands->script_arguments != NULL, &search->targets->scripts,
                               error);
}

Status search_targets(Arena *arena, const DriverOptions *options, const Operands *operands,
                      Targets *targets, Error *error) {
    *targets = (Targets){0};
    Search search = {arena, arena_child(arena), options, targets, {arena}};
    for (int i = 0; i < operands->paths.count; i++) {
        const char *path = operands->paths.items[i];
        if (file_is_folder(path))
            TRY(search_named_folder(&search, path, error));
        else if (is_script_path(arena, path))
            TRY(list_named_script(&search, operands, (Script){.file = path}, error));
        else
            list(&search, path, true);
        arena_free(search.scratch);
    }
    for (int i = 0; i < operands->modules.count; i++)
        TRY(list_named_script(&search, operands, (Script){.module = operands->modules.items[i]},
                              error));
    return DTYPEC_OK;
}
