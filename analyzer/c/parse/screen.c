#include "analyzer/c/parse/screen.h"

#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include "base/map.h"

typedef struct {
    const char *path;
    Bytes text;
} SourceFile;

typedef struct {
    Arena *arena;
    Strings flags;
    ARRAY(SourceFile) files;
    Map seen; /* by device and inode */
} Screening;

/* The name in a line such as `#include "name"`, with the mark that opens it; or NULL. */
static const char *included_name(Arena *arena, Bytes line, bool *is_text) {
    if (!memchr(line.bytes, '#', line.length))
        return NULL;
    char *at = arena_string(arena, line.bytes, line.length);
    at += strspn(at, " \t");
    if (*at++ != '#')
        return NULL;
    at += strspn(at, " \t");
    *is_text = !strncmp(at, "include", strlen("include"));
    if (!*is_text && strncmp(at, "embed", strlen("embed")) != 0)
        return NULL;
    at += strlen(*is_text ? "include" : "embed");
    at += strspn(at, " \t");
    if (*at != '"' && *at != '<')
        return NULL;
    at[1 + strcspn(at + 1, "\">")] = '\0';
    return at;
}

static bool is_there(const char *path, struct stat *facts) {
    return !stat(path, facts) && !S_ISDIR(facts->st_mode);
}

/* NULL if it is not found. */
static const char *find_included(const Screening *screening, const char *from, const char *marked,
                                 struct stat *facts) {
    const char *name = marked + 1;
    if (*name == '/')
        return is_there(name, facts) ? name : NULL;
    const char *path = file_beside(screening->arena, from, name);
    if (*marked == '"' && is_there(path, facts))
        return path;
    for (int i = 0; i < screening->flags.count; i++) {
        const char *flag = screening->flags.items[i];
        if (strncmp(flag, "-I", strlen("-I")) != 0)
            continue;
        path = arena_format(screening->arena, "%s/%s", flag + strlen("-I"), name);
        if (is_there(path, facts))
            return path;
    }
    return NULL;
}

/* What is missing or unreadable, the parser reports well. */
static Status follow_line(Screening *screening, const char *from, int number, Bytes line,
                          Error *error) {
    bool is_text;
    const char *name = included_name(screening->arena, line, &is_text);
    if (!name)
        return DTYPEC_OK;
    struct stat facts;
    SourceFile file = {find_included(screening, from, name, &facts)};
    if (!file.path)
        return DTYPEC_OK;
    if (!S_ISREG(facts.st_mode))
        return FAIL(error, DTYPEC_BAD_INPUT, "%s:%d includes %s, which is a device or a pipe", from,
                    number, file.path);
    if (facts.st_size > MAX_MODEL_FILE_BYTES)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s:%d includes %s, which is larger than %d MiB", from,
                    number, file.path, MAX_MODEL_FILE_BYTES >> 20);
    uint64_t identity[] = {facts.st_dev, facts.st_ino};
    if (!is_text || map_get(&screening->seen, identity, sizeof identity))
        return DTYPEC_OK;
    map_put(&screening->seen, identity, sizeof identity, screening);
    if (!file_read(screening->arena, file.path, MAX_MODEL_FILE_BYTES, &file.text, NULL))
        PUSH(screening->arena, &screening->files, file);
    return DTYPEC_OK;
}

Status screen_source(Arena *arena, const char *path, Bytes source, Strings flags, Error *error) {
    Screening screening = {arena, flags, .seen = {arena}};
    PUSH(arena, &screening.files, (SourceFile){path, source});
    for (int i = 0; i < screening.files.count; i++) {
        SourceFile file = screening.files.items[i];
        int number = 1;
        for (size_t start = 0; start < file.text.length; number++) {
            const char *line = file.text.bytes + start;
            const char *end = memchr(line, '\n', file.text.length - start);
            size_t length = end ? (size_t)(end - line) : file.text.length - start;
            TRY(follow_line(&screening, file.path, number, (Bytes){line, length}, error));
            start += length + 1;
        }
    }
    return DTYPEC_OK;
}
