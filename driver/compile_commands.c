#include "driver/compile_commands.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "report/json_file.h"

enum { LARGEST_DATABASE = 1 << 30 };

/* Other flags are for another compiler, or would let the database load code into ours. */
static const struct {
    const char *name;
    bool takes_path;
} kept_flags[] = {
    {"-I", true},      {"-D", false},        {"-U", false},      {"-isystem", true},
    {"-iquote", true}, {"-idirafter", true}, {"-include", true},
};

/* As a shell would, but with no expansion. */
static Strings split_command(Arena *arena, const char *command) {
    Strings words = {0};
    for (const char *at = command;;) {
        while (isspace((unsigned char)*at))
            at++;
        if (!*at)
            return words;
        Text word = {arena};
        for (char quote = 0; *at && (quote || !isspace((unsigned char)*at)); at++) {
            if (*at == quote)
                quote = 0;
            else if (!quote && (*at == '"' || *at == '\''))
                quote = *at;
            else if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1]))))
                text_append(&word, ++at, 1);
            else
                text_append(&word, at, 1);
        }
        PUSH(arena, &words, text_string(&word));
    }
}

static Strings entry_words(Arena *arena, const json_t *entry) {
    const json_t *list = json_object_get(entry, "arguments");
    const char *command = json_string_value(json_object_get(entry, "command"));
    if (!list && command)
        return split_command(arena, command);
    Strings words = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *word = json_string_value(json_array_get(list, i));
        if (word)
            PUSH(arena, &words, word);
    }
    return words;
}

static void keep_flags(Arena *arena, Strings words, const char *folder, Strings *flags) {
    for (int i = 1; i < words.count; i++) {
        for (int kept = 0; kept < COUNT_OF(kept_flags); kept++) {
            const char *name = kept_flags[kept].name;
            if (strncmp(words.items[i], name, strlen(name)) != 0)
                continue;
            const char *value = words.items[i] + strlen(name);
            if (!*value && i + 1 < words.count)
                value = words.items[++i];
            if (*value && *value != '-') { /* -include-pch is another flag */
                value = kept_flags[kept].takes_path ? path_join(arena, folder, value) : value;
                PUSH(arena, flags, arena_format(arena, "%s%s", name, value));
            }
            break;
        }
    }
}

const char *compile_commands_path(Arena *arena, const char *database) {
    return file_is_folder(database) ? path_join(arena, database, "compile_commands.json")
                                    : database;
}

static Status look_up(Arena *arena, const char *path, const char *source, Strings *flags,
                      bool *found, Error *error) {
    json_t *entries;
    TRY(json_file_read(arena, path, LARGEST_DATABASE, &entries, error));
    if (!json_is_array(entries))
        return FAIL(error, DTYPEC_BAD_INPUT, "%s is not a list of commands", path);
    *found = false;
    for (size_t i = 0; i < json_array_size(entries) && !*found; i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *folder = json_string_value(json_object_get(entry, "directory"));
        const char *file = json_string_value(json_object_get(entry, "file"));
        *found = folder && file && path_is_same_file(path_join(arena, folder, file), source);
        if (*found)
            keep_flags(arena, entry_words(arena, entry), folder, flags);
    }
    return DTYPEC_OK;
}

Status compile_commands_flags(Arena *arena, const char *database, const char *source,
                              Strings *flags, Error *error) {
    const char *path = compile_commands_path(arena, database);
    bool found;
    return access(path, F_OK) ? DTYPEC_OK : look_up(arena, path, source, flags, &found, error);
}

Status compile_commands_require(Arena *arena, const char *database, const char *source,
                                Error *error) {
    const char *path = compile_commands_path(arena, database);
    Bytes unused; /* a missing source is reported as such, not as a missing entry */
    TRY(file_map(arena, source ? source : path, &unused, error));
    bool found = true;
    if (source)
        TRY(look_up(arena, path, source, &(Strings){0}, &found, error));
    return found ? DTYPEC_OK
                 : FAIL(error, DTYPEC_BAD_INPUT, "%s has no command for %s", path, source);
}
