#include "runtime/cpu/compiler.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/process.h"

enum { LARGEST_OUTPUT = 1 << 30 };

/* The kernels are correct from the oldest version on, and are tuned for the usual one. */
enum { OLDEST_CLANG = 13, USUAL_CLANG = 19, NEWEST_CLANG = 30 };

#define GET_CLANG "install clang 19 or newer (apt install clang-19), or set DTYPEC_CLANG"

/* Libraries are named by their files, so that no development package is needed. */
static const char *const flags[] = {CPU_CLANG_FLAGS, "-w",           "-shared",
                                    "-nostdlib",     "-l:libm.so.6", "-l:libc.so.6"};

/* On x86, _Float16 came with clang 15. The kernels only convert to and from it, which __fp16 does
 * alike. */
static const char for_old_clang[] = "#if __clang_major__ < 15\n"
                                    "#define _Float16 __fp16\n"
                                    "#endif\n"
                                    "#line 1\n";

typedef struct {
    const char *path, *target; /* the program, and its flag for the instruction set */
} Clang;

/* ---- What the result depends on ----------------------------------------------------------- */

/* The first processor's value for a field of /proc/cpuinfo, or "". */
static const char *processor_field(Arena *arena, const char *field) {
    enum { LONGEST_LINE = 8192 };
    char line[LONGEST_LINE] = "";
    FILE *info = fopen("/proc/cpuinfo", "re");
    if (!info)
        return "";
    bool found = false;
    while (!found && fgets(line, LONGEST_LINE, info) && *line != '\n')
        found = strncmp(line, field, strlen(field)) == 0;
    (void)fclose(info);
    line[strcspn(line, "\n")] = '\0';
    const char *value = found ? strstr(line, ": ") : NULL;
    return value ? arena_format(arena, "%s", value + 2) : "";
}

const char *processor_name(Arena *arena) {
    const char *name = processor_field(arena, "model name");
    return *name ? name : "processor";
}

static const char *find_program(Arena *arena, const char *name) {
    if (strchr(name, '/'))
        return access(name, X_OK) == 0 ? name : NULL;
    const char *folders = secure_getenv("PATH");
    for (folders = folders ? folders : "/usr/local/bin:/usr/bin"; *folders;) {
        size_t length = strcspn(folders, ":");
        const char *path = arena_format(arena, "%.*s/%s", (int)length, folders, name);
        if (length && access(path, X_OK) == 0 && !file_is_folder(path))
            return path;
        folders += length + (folders[length] == ':');
    }
    return NULL;
}

static const char *find_numbered_clang(Arena *arena, int newest, int oldest) {
    const char *path = NULL;
    for (int version = newest; !path && version >= oldest; version--)
        path = find_program(arena, arena_format(arena, "clang-%d", version));
    return path;
}

Status cpu_find_clang(Arena *arena, const char **path, Error *error) {
    const char *chosen = secure_getenv("DTYPEC_CLANG");
    if (chosen && *chosen) {
        *path = find_program(arena, chosen);
        return *path ? DTYPEC_OK
                     : FAIL(error, DTYPEC_UNAVAILABLE, "DTYPEC_CLANG names %s, which cannot be run",
                            chosen);
    }
    if ((*path = find_numbered_clang(arena, NEWEST_CLANG, USUAL_CLANG)) ||
        (*path = find_program(arena, "clang")) ||
        (*path = find_numbered_clang(arena, USUAL_CLANG - 1, OLDEST_CLANG)))
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_UNAVAILABLE,
                "running on the CPU needs clang, which is not on the PATH: install it "
                "(apt install clang-19), or set DTYPEC_CLANG");
}

/* The first line of --version is like "Debian clang version 19.1.7 (3~deb12u1)". */
Status cpu_clang_version(Arena *arena, const char *path, const char **version, Error *error) {
    static const char mark[] = "clang version ";
    Process *process;
    ProcessResult result;
    TRY(process_new(arena, &process, error));
    TRY(process_run(process, (const char *[]){path, "--version", NULL}, (Bytes){""}, &result,
                    error));
    const char *number = result.status ? NULL : strstr(result.output, mark);
    if (!number)
        return FAIL(error, DTYPEC_BACKEND_ERROR, "%s does not say that it is clang: " GET_CLANG,
                    path);
    number += strlen(mark);
    *version = arena_string(arena, number, strspn(number, "0123456789."));
    if (strtol(number, NULL, 10) < OLDEST_CLANG)
        return FAIL(error, DTYPEC_UNAVAILABLE,
                    "%s is clang %s, which is too old for the kernels: " GET_CLANG, path, *version);
    return DTYPEC_OK;
}

/* Identifies clang by its file. Running it for its version would take longer than the rest of a
 * warm start. */
static Status identify(Arena *arena, const Clang *clang, const char **identity, Error *error) {
    struct stat file;
    if (stat(clang->path, &file) != 0)
        return FAIL(error, DTYPEC_UNAVAILABLE, "cannot read %s: %s", clang->path, strerror(errno));
    Text text = {arena};
    text_format(&text, "%s %lld %lld %s", clang->path, (long long)file.st_size,
                (long long)file.st_mtime, clang->target);
    for (int i = 0; i < COUNT_OF(flags); i++)
        text_format(&text, " %s", flags[i]);
    static const char *const fields[] = {"model name", "flags", "CPU part", "Features"};
    for (int i = 0; i < COUNT_OF(fields); i++)
        text_format(&text, "\n%s", processor_field(arena, fields[i]));
    *identity = text.bytes;
    return DTYPEC_OK;
}

/* ---- Compiling ---------------------------------------------------------------------------- */

/* The likeliest cause goes first, since the log may be longer than a message can be. */
static Status explain_failure(Arena *arena, const char *path, ProcessResult result, Error *error) {
    if (result.status > PROCESS_SIGNALLED && result.status < PROCESS_SIGNALLED + NSIG)
        return FAIL(error, DTYPEC_BACKEND_ERROR,
                    "%s was ended by a signal (%s) as it compiled:\n%s", path,
                    strsignal(result.status - PROCESS_SIGNALLED), result.output);
    const char *version;
    Error cause;
    Status status = cpu_clang_version(arena, path, &version, &cause);
    if (status == DTYPEC_UNAVAILABLE)
        return FAIL(error, status, "%s", cause.message);
    const char *advice = "";
    if (status)
        advice = ", and does not say that it is clang; " GET_CLANG;
    else if (strtol(version, NULL, 10) < USUAL_CLANG)
        advice = arena_format(arena, ", and is only clang %s; " GET_CLANG, version);
    return FAIL(error, DTYPEC_BACKEND_ERROR, "%s could not compile the kernels%s:\n%s", path,
                advice, result.output);
}

static Status compile(const void *context, Arena *arena, const char *source, Bytes *program,
                      Error *error) {
    enum { FIRST_FLAG = 6 };
    const Clang *clang = context;
    Process *process;
    ProcessResult result;
    TRY(process_new(arena, &process, error));
    const char *library = arena_format(arena, "%s/kernels.so", process_folder(process));
    const char *words[FIRST_FLAG + COUNT_OF(flags) + 1] = {clang->path, clang->target, "-xc",
                                                           "-",         "-o",          library};
    memcpy(&words[FIRST_FLAG], flags, sizeof flags);
    const char *input = arena_format(arena, "%s%s", for_old_clang, source);
    TRY(process_run(process, words, (Bytes){input, strlen(input)}, &result, error));
    if (!result.status && file_read(arena, library, LARGEST_OUTPUT, program, NULL) == DTYPEC_OK)
        return DTYPEC_OK;
    return explain_failure(arena, clang->path, result, error);
}

/* ---- Loading ------------------------------------------------------------------------------ */

typedef struct {
    int file;
    void *handle;
} Loaded;

/* The dynamic loader knows the library by its descriptor's number, so the descriptor stays open
 * until now. */
static void unload(void *resource) {
    const Loaded *loaded = resource;
    if (loaded->handle)
        dlclose(loaded->handle);
    close(loaded->file);
}

/* A host that closes all its descriptors, as a daemon does, frees numbers by which the loader still
 * knows other kernels, and dlopen would return those. So this finds a number that it does not know.
 * Returns an errno value. */
static int find_unused_name(Arena *arena, int *file, const char **path) {
    for (int lowest = STDERR_FILENO + 1;; lowest = *file + 1) {
        int code = file_raise_descriptor(file, lowest);
        if (code)
            return code;
        *path = arena_format(arena, "/proc/self/fd/%d", *file);
        void *namesake = dlopen(*path, RTLD_LAZY | RTLD_NOLOAD);
        if (!namesake)
            return 0;
        dlclose(namesake);
    }
}

/* From memory, so that what runs is what was verified, and no folder need allow execution. */
static Status load(Arena *arena, Bytes program, void **handle, Error *error) {
    Loaded *loaded = NEW(arena, Loaded);
    loaded->file = memfd_create("dtypec-kernels", MFD_CLOEXEC);
    if (loaded->file < 0)
        return FAIL(error, DTYPEC_BACKEND_ERROR, "cannot load the kernels: %s", strerror(errno));
    arena_defer(arena, unload, loaded);
    const char *path;
    int code = find_unused_name(arena, &loaded->file, &path);
    if (code || (code = file_put(loaded->file, program)))
        return FAIL(error, DTYPEC_BACKEND_ERROR, "cannot load the kernels: %s", strerror(code));
    *handle = loaded->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return *handle ? DTYPEC_OK
                   : FAIL(error, DTYPEC_BACKEND_ERROR, "cannot load the kernels: %s", dlerror());
}

Status cpu_compile(Arena *arena, const Plan *plan, Isa isa, Cache *cache, CpuFunction ***functions,
                   Error *error) {
    Arena *scratch = arena_child(arena);
    Clang clang = {.target = isa_clang_flag(isa)};
    TRY(cpu_find_clang(scratch, &clang.path, error));
    Compiler compiler = {NULL, compile, &clang};
    TRY(identify(scratch, &clang, &compiler.identity, error));
    Bytes program;
    TRY(cache_compile(cache, scratch, &compiler, plan->source.bytes, &program, error));
    void *library;
    TRY(load(arena, program, &library, error));
    arena_free(scratch);

    *functions = NEW_ARRAY(arena, CpuFunction *, plan->functions.count);
    for (int i = 0; i < plan->functions.count; i++) {
        void *symbol = dlsym(library, plan->functions.items[i]->name);
        if (!symbol)
            return FAIL(error, DTYPEC_BACKEND_ERROR, "cannot load a kernel: %s", dlerror());
        memcpy(&(*functions)[i], &symbol, sizeof symbol);
    }
    return DTYPEC_OK;
}
