#include "analyzer/front/libclang.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

enum { OLDEST_VERSION = 19, NEWEST_VERSION_SOUGHT = 30 };

static const LibraryFunction functions[] = {
#define ROW(name) {"clang_" #name, offsetof(Libclang, name)},
    LIBCLANG_FUNCTIONS(ROW)
#undef ROW
};

static Status load_from(const char *path, Libclang *clang, Error *error) {
    TRY(library_load((const char *[]){path, NULL}, functions, COUNT_OF(functions), clang, error));
    CXString description = clang->getClangVersion();
    const char *word = strstr(clang->getCString(description), "version ");
    long version = word ? strtol(word + strlen("version "), NULL, 10) : 0;
    clang->disposeString(description);
    if (version < OLDEST_VERSION)
        return FAIL(error, DTYPEC_UNAVAILABLE, "%s is version %ld", path, version);
    return DTYPEC_OK;
}

static bool search(Libclang *clang) {
    if (*DTYPEC_LIBCLANG_PATH && !load_from(DTYPEC_LIBCLANG_PATH, clang, NULL))
        return true;
    for (int version = OLDEST_VERSION; version <= NEWEST_VERSION_SOUGHT; version++) {
        char debian[48], fedora[48];
        (void)snprintf(debian, sizeof debian, "libclang-%d.so.%d", version, version);
        (void)snprintf(fedora, sizeof fedora, "libclang.so.%d.1", version);
        if (!load_from(debian, clang, NULL) || !load_from(fedora, clang, NULL))
            return true;
    }
    return !load_from("libclang.so.13", clang, NULL) || !load_from("libclang.so", clang, NULL);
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
    if (chosen && *chosen ? !load_from(chosen, clang, &reason) : search(clang))
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_UNAVAILABLE,
                "reading a model file needs libclang %d or newer (%s): install it with `sudo apt "
                "install libclang1-%d`, or set DTYPEC_LIBCLANG to its path",
                OLDEST_VERSION, reason.message, OLDEST_VERSION);
}
