/* Finds and parses dtypec.json. */
#include <fnmatch.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/codes.h"
#include "base/file.h"
#include "base/path.h"
#include "base/suggest.h"
#include "driver/project.h"
#include "report/json_file.h"

enum { FORMAT_VERSION = 1, LARGEST_PROJECT_FILE = 1 << 20 };

typedef struct {
    Arena *arena;
    const char *folder; /* that holds the project file, as paths from it are spelled */
    const char *model;  /* relative to that, or NULL if it lies elsewhere */
    const char *key;    /* whose value is being read */
    Project *project;
    Script *script; /* whose entry is being read, or NULL */
} Reader;

#define REFUSE(reader, error, format, ...) \
    FAIL(error, DTYPEC_BAD_INPUT, "\"%s\" " format, (reader)->key, __VA_ARGS__)

static Status expected(const Reader *reader, const char *what, Error *error) {
    return REFUSE(reader, error, "must be %s", what);
}

/* ---- Values ------------------------------------------------------------------------------- */

static Status read_string(const Reader *reader, const json_t *value, const char **string,
                          Error *error) {
    if (!json_string_length(value))
        return expected(reader, "a string that is not empty", error);
    *string = arena_string(reader->arena, json_string_value(value), json_string_length(value));
    return DTYPEC_OK;
}

/* JSON has one kind of number, so 8.0 is 8. False for anything that is not one of those. */
static bool read_whole_number(const json_t *value, json_int_t *number) {
    double real = json_real_value(value);
    bool whole = json_is_real(value) && fabs(real) <= 0x1p53 && real == floor(real);
    *number = whole ? (json_int_t)real : json_integer_value(value);
    return whole || json_is_integer(value);
}

/* One string stands for a list of one. */
static Status read_strings(const Reader *reader, const json_t *value, Strings *list, Error *error) {
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    for (size_t i = 0; i < count; i++) {
        const char *string;
        if (read_string(reader, json_is_array(value) ? json_array_get(value, i) : value, &string,
                        NULL))
            return expected(reader, "a list of strings, none of them empty", error);
        PUSH(reader->arena, list, string);
    }
    return DTYPEC_OK;
}

static Status read_path(const Reader *reader, const json_t *value, const char **path,
                        Error *error) {
    TRY(read_string(reader, value, path, error));
    *path = path_join(reader->arena, reader->folder, *path);
    return DTYPEC_OK;
}

static Status read_count(const Reader *reader, const json_t *value, int most, int *count,
                         Error *error) {
    json_int_t number;
    if (!read_whole_number(value, &number) || number < 1 || number > most)
        return REFUSE(reader, error, "must be a whole number from 1 to %d", most);
    *count = (int)number;
    return DTYPEC_OK;
}

static Status read_paths(const Reader *reader, const json_t *value, Strings *paths, Error *error) {
    int first = paths->count;
    TRY(read_strings(reader, value, paths, error));
    for (int i = first; i < paths->count; i++)
        paths->items[i] = path_join(reader->arena, reader->folder, paths->items[i]);
    return DTYPEC_OK;
}

/* Whether a pattern matches the model, or a folder that holds it. */
static Status read_patterns(const Reader *reader, const json_t *value, bool *match, Error *error) {
    Strings patterns = {0};
    TRY(read_strings(reader, value, &patterns, error));
    *match = false;
    for (int i = 0; reader->model && i < patterns.count; i++) {
        const char *pattern = patterns.items[i];
        size_t length = strlen(pattern);
        pattern = arena_string(reader->arena, pattern, length - (pattern[length - 1] == '/'));
        pattern += strncmp(pattern, "./", 2) == 0 ? 2 : 0;
        *match |=
            strcmp(pattern, ".") == 0 || fnmatch(pattern, reader->model, FNM_LEADING_DIR) == 0;
    }
    return DTYPEC_OK;
}

/* ---- Keys --------------------------------------------------------------------------------- */

static Status read_include(Reader *reader, json_t *value, Error *error) {
    return read_paths(reader, value, &reader->project->include_folders, error);
}

static Status read_define(Reader *reader, json_t *value, Error *error) {
    return read_strings(reader, value, &reader->project->macros, error);
}

static Status read_build_folder(Reader *reader, json_t *value, Error *error) {
    return read_path(reader, value, &reader->project->build_folder, error);
}

static Status read_set(Reader *reader, json_t *settings, Error *error) {
    static const char form[] = "an object such as {\"dtype\": \"bf16\", \"causal\": true, "
                               "\"batch\": 8}";
    if (!json_is_object(settings))
        return expected(reader, form, error);
    const char *name;
    json_t *value;
    json_object_foreach(settings, name, value) {
        Setting setting = {arena_format(reader->arena, "%s", name)};
        json_int_t size;
        if (json_is_boolean(value))
            setting.value = json_is_true(value) ? "true" : "false";
        else if (read_whole_number(value, &size))
            setting.value = arena_format(reader->arena, "%lld", size);
        else if (read_string(reader, value, &setting.value, NULL))
            return expected(reader, form, error);
        configuration_set(reader->arena, &reader->project->settings, setting);
    }
    return DTYPEC_OK;
}

static Status read_weights(Reader *reader, json_t *value, Error *error) {
    reader->project->weights = (Strings){0};
    return read_paths(reader, value, &reader->project->weights, error);
}

static Status read_weights_prefix(Reader *reader, json_t *value, Error *error) {
    return read_string(reader, value, &reader->project->weights_prefix, error);
}

static Status read_world_size(Reader *reader, json_t *value, Error *error) {
    int *size = reader->script ? &reader->script->world_size : &reader->project->world_size;
    return read_count(reader, value, LARGEST_WORLD_SIZE, size, error);
}

static Status read_warnings_are_errors(Reader *reader, json_t *value, Error *error) {
    reader->project->warnings_are_errors = json_is_true(value);
    return json_is_boolean(value) ? DTYPEC_OK : expected(reader, "true or false", error);
}

static Status read_silence(Reader *reader, json_t *value, Error *error) {
    Strings *codes = &reader->project->silenced_codes;
    TRY(read_strings(reader, value, codes, error));
    for (int i = 0; i < codes->count; i++)
        if (!code_find(codes->items[i], &(Code){0}))
            return REFUSE(reader, error, "has %s, which is no code%s", codes->items[i],
                          code_suggest(reader->arena, codes->items[i]));
    return DTYPEC_OK;
}

static Status read_exclude(Reader *reader, json_t *value, Error *error) {
    return read_patterns(reader, value, &reader->project->excluded, error);
}

static Status read_baseline(Reader *reader, json_t *value, Error *error) {
    return read_path(reader, value, &reader->project->baseline, error);
}

static Status read_signatures(Reader *reader, json_t *value, Error *error) {
    return read_paths(reader, value, &reader->project->signatures, error);
}

static Status read_file(Reader *reader, json_t *value, Error *error) {
    return read_path(reader, value, &reader->script->file, error);
}

static Status read_module(Reader *reader, json_t *value, Error *error) {
    return read_string(reader, value, &reader->script->module, error);
}

/* One string is refused, since it would not be split into words as its writer expects. */
static Status read_arguments(Reader *reader, json_t *list, Error *error) {
    static const char form[] = "a list of strings, such as [\"--batch\", \"8\"]";
    if (!json_is_array(list))
        return expected(reader, form, error);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *word = json_string_value(json_array_get(list, i));
        if (!word)
            return expected(reader, form, error);
        PUSH(reader->arena, &reader->script->arguments, word);
    }
    return DTYPEC_OK;
}

static Status read_folder(Reader *reader, json_t *value, Error *error) {
    return read_path(reader, value, &reader->script->folder, error);
}

static Status read_gpu(Reader *reader, json_t *value, Error *error) {
    return read_string(reader, value, &reader->script->gpu, error);
}

static Status read_steps(Reader *reader, json_t *value, Error *error) {
    return read_count(reader, value, MOST_STEPS, &reader->script->steps, error);
}

static Status read_timeout(Reader *reader, json_t *value, Error *error) {
    return read_count(reader, value, INT_MAX, &reader->script->timeout, error);
}

enum { AT_TOP = 1, IN_OVERRIDE = 2, IN_SCRIPT = 4, ANYWHERE = AT_TOP | IN_OVERRIDE };

static const struct {
    const char *name;
    unsigned places;
    Status (*read)(Reader *reader, json_t *value, Error *error); /* NULL if it is read apart */
} keys[] = {
    {"version", AT_TOP},
    {"overrides", AT_TOP},
    {"scripts", AT_TOP},
    {"files", IN_OVERRIDE},
    {"baseline", AT_TOP, read_baseline},
    {"exclude", AT_TOP, read_exclude},
    {"include", ANYWHERE, read_include},
    {"define", ANYWHERE, read_define},
    {"build-dir", ANYWHERE, read_build_folder},
    {"set", ANYWHERE, read_set},
    {"weights", ANYWHERE, read_weights},
    {"weights-prefix", ANYWHERE, read_weights_prefix},
    {"world-size", ANYWHERE | IN_SCRIPT, read_world_size},
    {"warnings-as-errors", ANYWHERE, read_warnings_are_errors},
    {"silence", ANYWHERE, read_silence},
    {"signatures", ANYWHERE, read_signatures},
    {"file", IN_SCRIPT, read_file},
    {"module", IN_SCRIPT, read_module},
    {"args", IN_SCRIPT, read_arguments},
    {"folder", IN_SCRIPT, read_folder},
    {"gpu", IN_SCRIPT, read_gpu},
    {"steps", IN_SCRIPT, read_steps},
    {"timeout", IN_SCRIPT, read_timeout},
};

static Status read_member(Reader *reader, unsigned place, json_t *value, Error *error) {
    Suggestion suggestion = {reader->key};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        if (!(keys[i].places & place))
            continue;
        if (strcmp(keys[i].name, reader->key) == 0)
            return keys[i].read ? keys[i].read(reader, value, error) : DTYPEC_OK;
        suggestion_consider(&suggestion, keys[i].name);
    }
    const char *of_what = place == IN_SCRIPT ? " of a script" : " of an override";
    return REFUSE(reader, error, "is not a key%s%s", place == AT_TOP ? "" : of_what,
                  suggestion_phrase(reader->arena, &suggestion, ""));
}

static Status read_members(Reader *reader, unsigned place, json_t *object, Error *error) {
    json_t *value;
    json_object_foreach(object, reader->key, value) {
        TRY(read_member(reader, place, value, error));
    }
    return DTYPEC_OK;
}

/* ---- The file ----------------------------------------------------------------------------- */

/* One for other files is read too, so that a mistake in it shows whichever file is checked. */
static Status read_override(Reader reader, json_t *override, Error *error) {
    json_t *files = json_object_get(override, "files");
    if (!files)
        return expected(&reader, "a list of objects that each have \"files\"", error);
    bool applies;
    reader.key = "files";
    TRY(read_patterns(&reader, files, &applies, error));
    Project discarded = {0};
    if (!applies)
        reader.project = &discarded;
    return read_members(&reader, IN_OVERRIDE, override, error);
}

#define SCRIPTS_FORM "a list of paths, or of objects that each have either \"file\" or \"module\""

static Status read_script(const Reader *outer, json_t *entry, Error *error) {
    Script script = {.folder = *outer->folder ? outer->folder : NULL};
    Reader reader = *outer;
    reader.script = &script;
    if (json_is_object(entry))
        TRY(read_members(&reader, IN_SCRIPT, entry, error));
    else if (json_string_length(entry))
        TRY(read_file(&reader, entry, error));
    if (!script.file == !script.module)
        return expected(outer, SCRIPTS_FORM, error);
    PUSH(outer->arena, &outer->project->scripts, script);
    return DTYPEC_OK;
}

static Status read_scripts(Reader *reader, const json_t *scripts, Error *error) {
    reader->key = "scripts";
    if (scripts && !json_is_array(scripts))
        return expected(reader, SCRIPTS_FORM, error);
    for (size_t i = 0; i < json_array_size(scripts); i++)
        TRY(read_script(reader, json_array_get(scripts, i), error));
    return DTYPEC_OK;
}

static Status read_root(Reader *reader, json_t *root, Error *error) {
    const json_t *stated = json_object_get(root, "version");
    json_int_t version;
    reader->key = "version";
    if (!read_whole_number(stated, &version) && stated)
        return expected(reader, "a whole number, with no quotes", error);
    if (version > FORMAT_VERSION)
        return FAIL(error, DTYPEC_BAD_INPUT, "its version is %lld, which needs a newer dtypec",
                    version);
    if (version != FORMAT_VERSION)
        return FAIL(error, DTYPEC_BAD_INPUT, "it must be an object with \"version\": %d",
                    FORMAT_VERSION);
    TRY(read_members(reader, AT_TOP, root, error));
    TRY(read_scripts(reader, json_object_get(root, "scripts"), error));

    json_t *overrides = json_object_get(root, "overrides");
    reader->key = "overrides";
    if (overrides && !json_is_array(overrides))
        return expected(reader, "a list", error);
    for (size_t i = 0; i < json_array_size(overrides); i++)
        TRY(read_override(*reader, json_array_get(overrides, i), error));
    return DTYPEC_OK;
}

Status project_read(Arena *arena, const char *path, const char *model, Project *project,
                    Error *error) {
    *project = (Project){path};
    json_t *root;
    TRY(json_file_read(arena, path, LARGEST_PROJECT_FILE, &root, error));
    const char *folder = path_parent(arena, path_absolute(arena, path));
    Reader reader = {arena, file_beside(arena, path, ""),
                     path_beneath(folder, path_absolute(arena, model)), NULL, project};
    Status status = read_root(&reader, root, error);
    if (status) {
        *project = (Project){path};
        error_prefix(error, "%s: ", path);
    }
    return status;
}

Status project_find(Arena *arena, const char *model, Project *project, Error *error) {
    const char *folder = path_absolute(arena, model);
    do {
        folder = path_parent(arena, folder);
        const char *path = path_join(arena, folder, PROJECT_FILE_NAME);
        if (access(path, F_OK) == 0)
            return project_read(arena, model[0] == '/' ? path : path_from_here(arena, path), model,
                                project, error);
    } while (strcmp(folder, "/") != 0);
    *project = (Project){0};
    return DTYPEC_OK;
}
