#include "base/path.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

const char *path_join(Arena *arena, const char *folder, const char *path) {
    if (path[0] == '/' || !*folder || strcmp(folder, ".") == 0)
        return path;
    return arena_format(arena, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/",
                        path);
}

const char *path_parent(Arena *arena, const char *absolute) {
    const char *slash = strrchr(absolute, '/');
    return slash && slash > absolute ? arena_string(arena, absolute, (size_t)(slash - absolute))
                                     : "/";
}

static const char *step_out(Arena *arena, const char *folder) {
    struct stat facts;
    char target[PATH_MAX];
    bool is_link = lstat(folder, &facts) == 0 && S_ISLNK(facts.st_mode);
    return path_parent(arena, is_link && realpath(folder, target) ? target : folder);
}

const char *path_absolute(Arena *arena, const char *path) {
    char here[PATH_MAX];
    const char *whole =
        path[0] != '/' && getcwd(here, sizeof here) ? arena_format(arena, "%s", here) : "/";
    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        const char *part = arena_string(arena, path, strcspn(path, "/"));
        if (strcmp(part, "..") == 0)
            whole = step_out(arena, whole);
        else if (strcmp(part, ".") != 0)
            whole = path_join(arena, whole, part);
        path += strlen(part);
    }
    return whole;
}

const char *path_resolve_folder(Arena *arena, const char *path) {
    const char *absolute = path_absolute(arena, path);
    char folder[PATH_MAX];
    if (!realpath(path_parent(arena, absolute), folder))
        return absolute;
    return path_join(arena, folder, strrchr(absolute, '/') + 1);
}

const char *path_beneath(const char *folder, const char *absolute) {
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    bool beneath = strncmp(absolute, folder, length) == 0 && absolute[length] == '/';
    return beneath ? absolute + length + 1 : NULL;
}

const char *path_from_here(Arena *arena, const char *path) {
    const char *here = path_absolute(arena, "."), *absolute = path_absolute(arena, path);
    if (strcmp(here, absolute) == 0)
        return ".";
    const char *rest = path_beneath(here, absolute);
    return rest ? rest : absolute;
}

bool path_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool path_is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}
