#include "driver/search.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "report/source.h"

typedef struct {
    Arena *arena, *scratch;
    const DriverOptions *options;
    ModelFiles *models;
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
    PUSH(search->arena, search->models, (ModelFile){path, named});
}

static bool is_generated(const Search *search, const char *folder) {
    static const char *const signs[] = {"CMakeCache.txt", "CACHEDIR.TAG", "pyvenv.cfg"};
    for (int i = 0; i < COUNT_OF(signs); i++)
        if (access(path_join(search->scratch, folder, signs[i]), F_OK) == 0)
            return true;
    return false;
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
            if (!is_generated(search, path))
                TRY(search_folder(search, path, error));
        } else if (path_has_extension(path, ".c") && is_wanted(search, path)) {
            list(search, path, false);
        }
    }
    return DTYPEC_OK;
}

Status search_models(Arena *arena, const DriverOptions *options, Strings paths, ModelFiles *models,
                     Error *error) {
    *models = (ModelFiles){0};
    Search search = {arena, arena_child(arena), options, models, {arena}};
    for (int i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        search.found = 0;
        if (file_is_folder(path))
            TRY(search_folder(&search, path, error));
        else
            list(&search, path, true);
        arena_free(search.scratch);
        if (!search.found)
            return FAIL(error, DTYPEC_BAD_INPUT,
                        "found no model in %s: a .c file that includes <dtypec/model.h> or has a "
                        "DT_GRAPH",
                        path);
    }
    return DTYPEC_OK;
}
