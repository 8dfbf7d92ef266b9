#include "runtime/cpu/compiler.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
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
    Digest identity;
} Clang;

/* ---- What the result depends on ----------------------------------------------------------- */

/* The lines of /proc/cpuinfo about the first processor, each after a newline. */
static char processor_facts[16 << 10] = "\n";

static void read_processor_facts(void) {
    FILE *info = fopen("/proc/cpuinfo", "re");
    if (!info)
        return;
    char *line = processor_facts + 1, *end = processor_facts + sizeof processor_facts;
    while (end - line > 1 && fgets(line, (int)(end - line), info) && *line != '\n')
        line += strlen(line);
    (void)fclose(info);
}

/* Its value, or "". */
static const char *processor_field(Arena *arena, const char *field) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_processor_facts);
    const char *line = strstr(processor_facts, arena_format(arena, "\n%s", field));
    if (!line)
        return "";
    const char *value = line + 1 + strcspn(line + 1, ":\n");
    return strncmp(value, ": ", 2) ? "" : arena_string(arena, value + 2, strcspn(value + 2, "\n"));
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
static Status identify(Arena *arena, const Clang *clang, Digest *identity, Error *error) {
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
    *identity = hash_digest(text.bytes, text.length);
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

/* The dynamic loader knows a library by its path for as long as it is loaded, and would take the
 * next one that has the same descriptor for it. So each gets a spelling of its own, which has the
 * bits of a serial number as steps that lead nowhere: /proc/self/fd/././/./7 */
static const char *unused_path(Arena *arena, int file) {
    static atomic_uint serial;
    for (;;) {
        Text path = {arena};
        text_put(&path, "/proc/self/fd/");
        for (unsigned bits = ++serial; bits; bits /= 2)
            text_put(&path, bits % 2 ? "./" : "/");
        text_format(&path, "%d", file);
        void *namesake = dlopen(path.bytes, RTLD_LAZY | RTLD_NOLOAD); /* of another copy of ours */
        if (!namesake)
            return path.bytes;
        dlclose(namesake);
    }
}

static void close_file(void *file) {
    (void)close(*(int *)file);
}

/* From memory, so that what runs is what was verified, and no folder need allow execution. */
static Status open_library(Arena *arena, Bytes program, void **handle, Error *error) {
    int *file = NEW(arena, int);
    if ((*file = memfd_create("dtypec-kernels", MFD_CLOEXEC)) < 0)
        return FAIL(error, DTYPEC_BACKEND_ERROR, "cannot load the kernels: %s", strerror(errno));
    arena_defer(arena, close_file, file);
    int code = file_raise_descriptor(file, STDERR_FILENO + 1);
    if (code || (code = file_put(*file, program)))
        return FAIL(error, DTYPEC_BACKEND_ERROR, "cannot load the kernels: %s", strerror(code));
    *handle = dlopen(unused_path(arena, *file), RTLD_NOW | RTLD_LOCAL);
    return *handle ? DTYPEC_OK
                   : FAIL(error, DTYPEC_BACKEND_ERROR, "cannot load the kernels: %s", dlerror());
}

static void unload(void *handle) {
    dlclose(handle);
}

static Status load(const void *context, Arena *arena, Bytes program, void **handle, Error *error) {
    (void)context;
    Arena *scratch = arena_child(arena);
    void *library;
    Status status = open_library(scratch, program, &library, error);
    arena_free(scratch);
    TRY(status);
    arena_defer(arena, unload, library);
    *handle = library;
    return DTYPEC_OK;
}

static Status find(const void *context, void *handle, const char *name, void **function,
                   Error *error) {
    (void)context;
    *function = dlsym(handle, name);
    return *function ? DTYPEC_OK
                     : FAIL(error, DTYPEC_BACKEND_ERROR, "cannot load a kernel: %s", dlerror());
}

Status cpu_toolchain(Arena *arena, Isa isa, const Toolchain **toolchain, Error *error) {
    Arena *scratch = arena_child(arena);
    Clang *clang = NEW(arena, Clang);
    const char *path;
    TRY(cpu_find_clang(scratch, &path, error));
    *clang = (Clang){arena_format(arena, "%s", path), isa_clang_flag(isa)};
    TRY(identify(scratch, clang, &clang->identity, error));
    arena_free(scratch);
    Toolchain made = {{clang->identity.hex, compile, clang}, .load = load, .find = find};
    *toolchain = arena_copy(arena, &made, sizeof made);
    return DTYPEC_OK;
}
