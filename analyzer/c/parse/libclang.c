#include "analyzer/c/parse/libclang.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

enum { OLDEST_VERSION_SOUGHT = 10, OLDEST_VERSION = 19, NEWEST_VERSION_SOUGHT = 30 };

#define ROW(name) {"clang_" #name, offsetof(Libclang, name)},

static const LibraryFunction functions[] = {LIBCLANG_FUNCTIONS(ROW)};

/* Every version has these, so an old one can be named by its number. */
static const LibraryFunction version_functions[] = {ROW(getClangVersion) ROW(getCString)
                                                        ROW(disposeString)};

static Status load_from(const char *path, Libclang *clang, Error *error) {
    const char *const paths[] = {path, NULL};
    TRY(library_load(paths, version_functions, COUNT_OF(version_functions), clang, error));
    CXString description = clang->getClangVersion();
    const char *word = strstr(clang->getCString(description), "version ");
    long version = word ? strtol(word + strlen("version "), NULL, 10) : 0;
    clang->disposeString(description);
    if (version < OLDEST_VERSION)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s is version %ld, which is too old", path, version);
    return library_load(paths, functions, COUNT_OF(functions), clang, error);
}

/* `reason` changes only if the library is there, and too old. */
static bool try_path(const char *path, Libclang *clang, Error *reason) {
    Error error;
    Status status = load_from(path, clang, &error);
    if (status == DTYPEC_BAD_INPUT)
        *reason = error;
    return !status;
}

static bool try_version(int version, Libclang *clang, Error *reason) {
    char debian[48], fedora[48];
    (void)snprintf(debian, sizeof debian, "libclang-%d.so.%d", version, version);
    (void)snprintf(fedora, sizeof fedora, "libclang.so.%d.1", version);
    return try_path(debian, clang, reason) || try_path(fedora, clang, reason);
}

static bool search(Libclang *clang, Error *reason) {
    if (*DTYPEC_LIBCLANG_PATH && try_path(DTYPEC_LIBCLANG_PATH, clang, reason))
        return true;
    for (int version = OLDEST_VERSION; version <= NEWEST_VERSION_SOUGHT; version++)
        if (try_version(version, clang, reason))
            return true;
    if (try_path("libclang.so.13", clang, reason) || try_path("libclang.so", clang, reason))
        return true;
    /* The older ones are sought only to tell the user that theirs will not do. */
    for (int version = OLDEST_VERSION - 1; version >= OLDEST_VERSION_SOUGHT && !reason->status;
         version--) {
        char debian[48];
        (void)snprintf(debian, sizeof debian, "libclang-%d.so.1", version);
        if (try_version(version, clang, reason) || try_path(debian, clang, reason))
            return true;
    }
    return false;
}

void libclang_forbid_threads(void) {
    (void)setenv("LIBCLANG_NOTHREADS", "1", 1);
}

static Libclang warm;

void libclang_warm_up(void) {
    Libclang clang;
    if (warm.createIndex || libclang_load(&clang, NULL))
        return;
    libclang_forbid_threads();
    struct CXUnsavedFile file = {"/empty.c", "", 0};
    CXIndex index = clang.createIndex(0, 0);
    CXTranslationUnit unit = NULL;
    (void)clang.parseTranslationUnit2(index, file.Filename, (const char *[]){"-nostdinc"}, 1, &file,
                                      1, CXTranslationUnit_None, &unit);
    clang.disposeTranslationUnit(unit);
    clang.disposeIndex(index);
    warm = clang;
}

Status libclang_load(Libclang *clang, Error *error) {
    *clang = warm;
    if (warm.createIndex)
        return DTYPEC_OK;
    const char *chosen = getenv("DTYPEC_LIBCLANG");
    Error reason = {.message = "it was not found"};
    if (chosen && *chosen ? !load_from(chosen, clang, &reason) : search(clang, &reason))
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_UNAVAILABLE,
                "reading a model file needs libclang %d or newer (%s): install it with `sudo apt "
                "install libclang1-%d`, or set DTYPEC_LIBCLANG to its path",
                OLDEST_VERSION, reason.message, OLDEST_VERSION);
}
