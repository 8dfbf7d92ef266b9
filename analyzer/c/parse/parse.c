/* Forks the child that runs libclang. The child writes its trees into shared memory, the Image of
 * lowering.h, so nothing has to be serialized. A pipe only tells the parent when it has ended. */
#include "analyzer/c/parse/parse.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/c/parse/lowering.h"
#include "analyzer/c/parse/screen.h"
#include "base/clock.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/thread.h"

enum {
    IMAGE_BYTES = 1 << 30, /* address space: only what is written takes memory */
    STACK_BYTES = 256 << 20,
    HEAP_BYTES = 1792 << 20,
    LEAST_SECONDS = 10,
    SOURCE_BYTES_A_SECOND = 128 << 10,
};

/* Under `ulimit -v`, room that is only reserved must leave most for what is used. */
static size_t reservation(size_t wanted) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur / 8 >= wanted)
        return wanted;
    return ((limit.rlim_cur / 8 >> 20) + 1) << 20;
}

/* ---- The child ---------------------------------------------------------------------------- */

/* The limit counts from what the process already has, which under a sanitizer is terabytes. */
static void limit_memory(void) {
    char text[256] = "";
    int file = open("/proc/self/statm", O_RDONLY);
    if (file < 0 || read(file, text, sizeof text - 1) <= 0)
        return;
    close(file);
    rlim_t held = strtoull(text, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE);
    rlim_t limit = held + STACK_BYTES + HEAP_BYTES;
    struct rlimit present;
    if (!getrlimit(RLIMIT_AS, &present) && limit < present.rlim_cur)
        (void)setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
}

/* A crash must be silent and leave nothing behind, whatever the parent had arranged. */
static void isolate(void) {
    int nothing = open("/dev/null", O_RDWR);
    for (int stream = STDIN_FILENO; nothing >= 0 && stream <= STDERR_FILENO; stream++)
        (void)dup2(nothing, stream);
    for (int number = 1; number < SIGRTMIN; number++)
        (void)signal(number, SIG_DFL);
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    limit_memory();
    libclang_forbid_threads();
}

static void *lower_into_image(void *context) {
    ParseJob *job = context;
    (void)memory_fail_after(job->image->countdown);
    job->image->status = guard(lower_file, job, &job->image->error);
    job->image->countdown = memory_fail_after(0);
    job->image->finished = true;
    return NULL;
}

/* It hangs up before it exits, which takes milliseconds that the parent need not wait for. */
static _Noreturn void run_child(ParseJob *job, int pipe_end) {
    /* Where a standard stream was closed, the pipe has its number, and isolate would close it. */
    if (pipe_end <= STDERR_FILENO)
        pipe_end = fcntl(pipe_end, F_DUPFD, STDERR_FILENO + 1);
    isolate();
    pthread_t thread;
    if (thread_start(&thread, reservation(STACK_BYTES), lower_into_image, job))
        lower_into_image(job);
    else
        (void)pthread_join(thread, NULL);
    close(pipe_end);
    _exit(0);
}

/* ---- The parent --------------------------------------------------------------------------- */

/* Whether the pipe's other end was closed in time. */
static bool await_hangup(int pipe_end, int seconds) {
    double deadline = clock_seconds() + seconds;
    for (int64_t left; (left = (int64_t)(1000 * (deadline - clock_seconds()))) > 0;) {
        struct pollfd watch = {pipe_end, POLLIN};
        if (poll(&watch, 1, (int)smaller(left, 1000)) > 0)
            return true;
    }
    return false;
}

/* Where SIGCHLD is ignored this fails, once the child has ended. The result is in the image. */
static void reap(void *resource) {
    const pid_t *child = resource;
    while (*child > 0 && waitpid(*child, NULL, 0) < 0 && errno == EINTR)
        continue;
}

static Status supervise(Arena *arena, ParseJob *job, int seconds, Error *error) {
    const char *path = job->options->path;
    pid_t *unreaped = NEW(arena, pid_t);
    arena_defer(arena, reap, unreaped);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return FAIL(error, DTYPEC_IO_ERROR, "cannot start the C parser: %s", strerror(errno));
    pid_t child = fork();
    if (!child)
        run_child(job, ends[1]);
    int reason = errno;
    close(ends[1]);
    bool in_time = child > 0 && await_hangup(ends[0], seconds);
    close(ends[0]);
    if (child < 0)
        return FAIL(error, DTYPEC_IO_ERROR, "cannot start the C parser: %s", strerror(reason));
    if (in_time) {
        *unreaped = child;
    } else {
        (void)kill(child, SIGKILL);
        reap(&child);
    }

    const Image *image = job->image;
    if (image->finished)
        return image->status ? FAIL(error, image->status, "%s: %s", path, image->error.message)
                             : DTYPEC_OK;
    if (!in_time)
        return FAIL(
            error, DTYPEC_BAD_INPUT,
            "%s: the C parser was stopped after %d s: does a macro or an #include never end?", path,
            seconds);
    return FAIL(error, DTYPEC_BAD_INPUT, "%s: " PARSER_CRASHED, path);
}

typedef struct {
    char *start;
    size_t length;
} Mapping;

static void unmap(void *resource) {
    const Mapping *mapping = resource;
    if (mapping->length)
        (void)munmap(mapping->start, mapping->length);
}

static void trim(Mapping *mapping, size_t used) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t kept = (used + page - 1) / page * page;
    if (kept < mapping->length && !munmap(mapping->start + kept, mapping->length - kept))
        mapping->length = kept;
}

static Status read_source(Arena *arena, const CheckOptions *options, Bytes *source, Error *error) {
    for (int i = 0; i < options->buffers.count; i++) {
        const UnsavedText *buffer = &options->buffers.items[i];
        if (strcmp(buffer->path, options->path) == 0) {
            *source = (Bytes){buffer->text, buffer->length};
            return DTYPEC_OK;
        }
    }
    return file_read(arena, options->path, MAX_MODEL_FILE_BYTES, source, error);
}

Status parse(Arena *arena, const CheckOptions *options, const TranslationUnit **program,
             Error *error) {
    ParseJob job = {.options = options};
    Arena *scratch = arena_child(arena);
    TRY(read_source(scratch, options, &job.source, error));
    TRY(screen_source(scratch, options->path, job.source, options->compiler_flags, error));
    TRY(libclang_load(&job.clang, error));

    Mapping *mapping = NEW(arena, Mapping);
    arena_defer(arena, unmap, mapping);
    size_t capacity = reservation(IMAGE_BYTES);
    void *start = mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory");
    *mapping = (Mapping){start, capacity};
    job.image = start;
    *job.image =
        (Image){.used = sizeof(Image), .capacity = capacity, .countdown = memory_fail_after(0)};

    int seconds = options->parse_seconds > 0
                      ? options->parse_seconds
                      : LEAST_SECONDS + (int)(job.source.length / SOURCE_BYTES_A_SECOND);
    Status status = supervise(arena, &job, seconds, error);
    (void)memory_fail_after(job.image->countdown);
    arena_free(scratch);
    trim(mapping, status ? 0 : job.image->used);
    *program = status ? NULL : &job.image->program;
    return status;
}
