#include "runtime/cuda/site_packages.h"

#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

enum { MAX_LOADED = 8 };

typedef struct {
    Arena *arena;
    Strings folders;
} Sites;

static void add_folder(Sites *sites, const char *folder) {
    for (int i = 0; i < sites->folders.count; i++)
        if (!strcmp(sites->folders.items[i], folder))
            return;
    if (file_is_folder(folder))
        PUSH(sites->arena, &sites->folders, folder);
}

/* An installation of Python, such as /usr or a virtual environment. */
static void add_prefix(Sites *sites, const char *prefix) {
    Arena *arena = sites->arena;
    Strings names;
    if (!prefix || !*prefix ||
        file_list_folder(arena, arena_format(arena, "%s/lib", prefix), &names, NULL))
        return;
    for (int i = 0; i < names.count; i++) {
        if (strncmp(names.items[i], "python3", strlen("python3")) != 0)
            continue;
        add_folder(sites, arena_format(arena, "%s/lib/%s/site-packages", prefix, names.items[i]));
        add_folder(sites, arena_format(arena, "%s/lib/%s/dist-packages", prefix, names.items[i]));
    }
}

/* The installation whose bin/ holds the program. */
static void add_prefix_of(Sites *sites, const char *program) {
    char prefix[PATH_MAX];
    if (!realpath(file_beside(sites->arena, program, ".."), prefix))
        return;
    if (!strcmp(prefix, "/usr")) /* whose pip installs here */
        add_prefix(sites, "/usr/local");
    add_prefix(sites, prefix);
}

/* ---- What is loaded ----------------------------------------------------------------------- */

/* Allocated in advance, since nothing may bail while the dynamic loader's lock is held. */
typedef struct {
    char folders[MAX_LOADED][PATH_MAX];
    int count;
} Loaded;

/* The length of the part of `path` that names a folder of packages, or 0. */
static size_t site_length(const char *path) {
    static const char *const packages[] = {"/nvidia/", "/torch/lib/", "/dtypec/"};
    const char *found = strstr(path, "-packages/");
    if (found)
        return (size_t)(found - path) + strlen("-packages");
    for (int i = 0; i < COUNT_OF(packages); i++) /* as after pip install --target */
        if ((found = strstr(path, packages[i])))
            return (size_t)(found - path);
    return 0;
}

static void note_path(Loaded *loaded, const char *path) {
    size_t length = site_length(path);
    if (!length || length >= PATH_MAX || loaded->count == MAX_LOADED)
        return;
    for (int i = 0; i < loaded->count; i++)
        if (strlen(loaded->folders[i]) == length && !memcmp(loaded->folders[i], path, length))
            return;
    memcpy(loaded->folders[loaded->count++], path, length);
}

static int note_library(struct dl_phdr_info *library, size_t size, void *loaded) {
    (void)size;
    note_path(loaded, library->dlpi_name);
    return 0;
}

static void add_loaded(Sites *sites) {
    Loaded *loaded = NEW(sites->arena, Loaded);
    char program[PATH_MAX];
    bool has_program = realpath("/proc/self/exe", program);
    (void)dl_iterate_phdr(note_library, loaded);
    if (has_program)
        note_path(loaded, program);
    for (int i = 0; i < loaded->count; i++)
        add_folder(sites, loaded->folders[i]);
    if (has_program)
        add_prefix_of(sites, program);
}

/* ---- The environment ---------------------------------------------------------------------- */

/* Empty entries stand for the working folder, from which nothing should be loaded by accident. */
static Strings split_path(Arena *arena, const char *variable) {
    Strings entries = {0};
    const char *rest = secure_getenv(variable);
    while (rest && *(rest += strspn(rest, ":"))) {
        size_t length = strcspn(rest, ":");
        PUSH(arena, &entries, arena_string(arena, rest, length));
        rest += length;
    }
    return entries;
}

/* In a virtual environment it is a link to the system's, whose packages it may see too. */
static void add_python_on_path(Sites *sites) {
    Strings folders = split_path(sites->arena, "PATH");
    for (int i = 0; i < folders.count; i++) {
        const char *python = arena_format(sites->arena, "%s/python3", folders.items[i]);
        char target[PATH_MAX];
        if (access(python, X_OK) != 0 || !realpath(python, target))
            continue;
        add_prefix_of(sites, python);
        add_prefix_of(sites, target);
        return;
    }
}

Strings site_packages_find(Arena *arena) {
    Sites sites = {arena};
    add_loaded(&sites);
    add_prefix(&sites, secure_getenv("VIRTUAL_ENV"));
    add_prefix(&sites, secure_getenv("CONDA_PREFIX"));
    Strings folders = split_path(arena, "PYTHONPATH");
    for (int i = 0; i < folders.count; i++)
        add_folder(&sites, folders.items[i]);
    add_python_on_path(&sites);
    const char *home = secure_getenv("HOME");
    if (home && *home)
        add_prefix(&sites, arena_format(arena, "%s/.local", home));
    return sites.folders;
}
