/* The program is the child of a small shell script, the supervisor, which leads a process group of
 * its own and has a socket to us. The exit status comes back on that socket, so it does not matter
 * who reaps the supervisor. When our end shuts, as it also does if we are killed, the supervisor
 * ends the group and removes the folder. None of this needs a signal handler in the host. */
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cleanup.h"

#define SHELL "/bin/sh"

/* Its arguments are the folder and then the program's command line. */
static const char supervisor[] = "trap : HUP INT TERM\n"
                                 "folder=$1\n"
                                 "shift\n"
                                 "{ TMPDIR=$folder \"$@\" <&4 3>&- 4<&-; echo $? >&3; } &\n"
                                 "read -r line <&3\n"
                                 "kill -s TERM -- -$$\n"
                                 "command -p rm -rf -- \"$folder\"\n"
                                 "kill -s KILL -- -$$\n";

/* The script's descriptors 3 and 4, and the first that it is not given. */
enum { SOCKET_DESCRIPTOR = 3, INPUT_DESCRIPTOR, FIRST_SPARE_DESCRIPTOR };

/* A shell's statuses for a program that it could not start. */
enum { NOT_EXECUTABLE = 126, NOT_FOUND = 127 };

enum { LONGEST_OUTPUT = 1 << 16, LONGEST_TAIL = 1 << 12 };

enum { OUR_END, THEIR_END, INPUT, OUTPUT, DESCRIPTORS };

struct Process {
    Arena *arena;
    char *folder;
    pid_t supervisor;
    int descriptors[DESCRIPTORS];
    Cleanup cleanup;
    bool shows_output;
};

/* Async-signal-safe. Closing the socket would not do, since a fork in the host may have copied it.
 */
static void stop(void *resource) {
    const Process *process = resource;
    if (process->supervisor) {
        (void)shutdown(process->descriptors[OUR_END], SHUT_WR);
        while (waitpid(process->supervisor, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    (void)rmdir(process->folder);
}

static void release(void *resource) {
    Process *process = resource;
    cleanup_lock();
    stop(process);
    cleanup_remove(&process->cleanup);
    cleanup_unlock();
    for (int i = 0; i < DESCRIPTORS; i++)
        if (process->descriptors[i] >= 0)
            (void)close(process->descriptors[i]);
}

Status process_new(Arena *arena, Process **made, Error *error) {
    const char *parent = secure_getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    Process *process = *made = NEW(arena, Process);
    *process = (Process){arena, arena_format(arena, "%s/dtypec-XXXXXX", parent),
                         .descriptors = {-1, -1, -1, -1}, .cleanup = {stop, process}};
    cleanup_lock();
    int failure = mkdtemp(process->folder) ? 0 : errno;
    if (!failure)
        cleanup_add(&process->cleanup);
    cleanup_unlock();
    if (failure)
        return FAIL(error, DTYPEC_IO_ERROR, "cannot make a folder in %s to work in: %s", parent,
                    strerror(failure));
    arena_defer(arena, release, process);
    return DTYPEC_OK;
}

const char *process_folder(const Process *process) {
    return process->folder;
}

void process_show_output(Process *process) {
    process->shows_output = true;
}

/* ---- Starting. Each of these returns an errno value --------------------------------------- */

/* They are kept clear of the numbers that they will have in the supervisor, which may be free here.
 */
static int open_descriptors(int *descriptors, Bytes input, bool shows_output) {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, &descriptors[OUR_END]) ||
        (descriptors[INPUT] = memfd_create("dtypec-input", MFD_CLOEXEC)) < 0 ||
        (descriptors[OUTPUT] = shows_output ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)
                                            : memfd_create("dtypec-output", MFD_CLOEXEC)) < 0)
        return errno;
    int failure = 0;
    for (int i = 0; !failure && i < DESCRIPTORS; i++)
        failure = file_raise_descriptor(&descriptors[i], FIRST_SPARE_DESCRIPTOR);
    if (failure || (failure = file_put(descriptors[INPUT], input)))
        return failure;
    return lseek(descriptors[INPUT], 0, SEEK_SET) < 0 ? errno : 0;
}

static int give_descriptors(posix_spawn_file_actions_t *actions, const int *descriptors) {
    static const int sources[FIRST_SPARE_DESCRIPTOR] = {[STDIN_FILENO] = INPUT,
                                                        [STDOUT_FILENO] = OUTPUT,
                                                        [STDERR_FILENO] = OUTPUT,
                                                        [SOCKET_DESCRIPTOR] = THEIR_END,
                                                        [INPUT_DESCRIPTOR] = INPUT};
    int failure = 0;
    for (int i = 0; !failure && i < COUNT_OF(sources); i++)
        failure = posix_spawn_file_actions_adddup2(actions, descriptors[sources[i]], i);
    return failure;
}

/* Blocked and ignored signals are inherited: with SIGCHLD ignored, clang cannot wait for ld. */
static int spawn(Process *process, const posix_spawn_file_actions_t *actions,
                 const Strings *words) {
    posix_spawnattr_t attributes;
    int failure = posix_spawnattr_init(&attributes);
    if (failure)
        return failure;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    short flags = POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK;
    if (!(failure = posix_spawnattr_setflags(&attributes, flags)) &&
        !(failure = posix_spawnattr_setsigdefault(&attributes, &all)) &&
        !(failure = posix_spawnattr_setsigmask(&attributes, &none))) {
        pid_t child;
        cleanup_lock();
        failure =
            posix_spawn(&child, SHELL, actions, &attributes, (char *const *)words->items, environ);
        process->supervisor = failure ? 0 : child;
        cleanup_unlock();
    }
    posix_spawnattr_destroy(&attributes);
    return failure;
}

static int start(Process *process, const Strings *words, Bytes input) {
    posix_spawn_file_actions_t actions;
    int failure = open_descriptors(process->descriptors, input, process->shows_output);
    if (failure || (failure = posix_spawn_file_actions_init(&actions)))
        return failure;
    if (!(failure = give_descriptors(&actions, process->descriptors)))
        failure = spawn(process, &actions, words);
    posix_spawn_file_actions_destroy(&actions);
    (void)close(process->descriptors[THEIR_END]);
    process->descriptors[THEIR_END] = -1;
    return failure;
}

/* ---- Running ------------------------------------------------------------------------------ */

static Strings supervised(const Process *process, const char *const *words) {
    const char *const head[] = {SHELL, "-c", supervisor, "sh", process->folder};
    Strings all = {0};
    for (int i = 0; i < COUNT_OF(head); i++)
        PUSH(process->arena, &all, head[i]);
    for (int i = 0; words[i]; i++)
        PUSH(process->arena, &all, words[i]);
    PUSH(process->arena, &all, NULL);
    return all;
}

/* There is no report if the whole group was killed from outside. */
static int await_status(const Process *process) {
    char report[16] = "";
    ssize_t length;
    do
        length = read(process->descriptors[OUR_END], report, sizeof report - 1);
    while (length < 0 && errno == EINTR);
    return length > 0 ? (int)strtol(report, NULL, 10) : PROCESS_SIGNALLED + SIGKILL;
}

static bool read_output(int descriptor, char *output, char *tail) {
    off_t length = descriptor < 0 ? -1 : lseek(descriptor, 0, SEEK_END);
    off_t tail_begin = length > LONGEST_TAIL ? length - LONGEST_TAIL : 0;
    return length >= 0 && pread(descriptor, output, LONGEST_OUTPUT, 0) >= 0 &&
           pread(descriptor, tail, LONGEST_TAIL, tail_begin) >= 0;
}

Status process_run(Process *process, const char *const *words, Bytes input, ProcessResult *result,
                   Error *error) {
    Strings all = supervised(process, words);
    char *output = arena_allocate(process->arena, LONGEST_OUTPUT + 1, 1);
    char *tail = arena_allocate(process->arena, LONGEST_TAIL + 1, 1);
    int failure = start(process, &all, input);
    if (failure)
        return FAIL(error, DTYPEC_UNAVAILABLE, "cannot start " SHELL " to run %s: %s", words[0],
                    strerror(failure));
    *result = (ProcessResult){await_status(process), output, tail};
    if (!process->shows_output && !read_output(process->descriptors[OUTPUT], output, tail))
        return FAIL(error, DTYPEC_IO_ERROR, "cannot read what %s wrote: %s", words[0],
                    strerror(errno));
    if (result->status == NOT_EXECUTABLE || result->status == NOT_FOUND)
        return FAIL(error, DTYPEC_UNAVAILABLE, "cannot run %s: %s", words[0], output);
    return DTYPEC_OK;
}
