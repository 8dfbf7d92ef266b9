#include "lsp/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"

typedef struct {
    void (*job)(void *context, int descriptor);
    void *context;
    int descriptor;
} Assignment;

static Status do_job(void *context, Error *error) {
    (void)error;
    const Assignment *assignment = context;
    assignment->job(assignment->context, assignment->descriptor);
    return DTYPEC_OK;
}

static _Noreturn void run_worker(Assignment *assignment, pid_t server) {
    (void)setpgid(0, 0);
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    int nothing = open("/dev/null", O_RDWR);
    if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(nothing, STDOUT_FILENO) < 0)
        _exit(1);
    if (getppid() != server) /* it ended before the signal was asked for */
        _exit(1);
    memory_keep_freed();
    _exit(guard(do_job, assignment, NULL) != DTYPEC_OK);
}

Status worker_start(Worker *worker, void (*job)(void *context, int descriptor), void *context,
                    Error *error) {
    /* A stopped worker's parser is then ours to collect; a container's init might never do so. */
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return FAIL(error, DTYPEC_IO_ERROR, "cannot start a check: %s", strerror(errno));
    pid_t server = getpid(), process = fork();
    if (!process) {
        close(ends[0]);
        run_worker(&(Assignment){job, context, ends[1]}, server);
    }
    int reason = errno;
    close(ends[1]);
    if (process < 0) {
        close(ends[0]);
        return FAIL(error, DTYPEC_IO_ERROR, "cannot start a check: %s", strerror(reason));
    }
    (void)setpgid(process, process); /* as it does itself, since either may come first */
    *worker = (Worker){process, {ends[0]}};
    return DTYPEC_OK;
}

void worker_stop(Worker *worker) {
    if (!worker->process)
        return;
    (void)kill(-worker->process, SIGKILL);
    close(worker->reports.descriptor);
    arena_free(&worker->reports.arena);
    *worker = (Worker){0};
}

void worker_reap(const Worker *one, const Worker *other) {
    for (;;) {
        siginfo_t ended = {0};
        if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) || !ended.si_pid)
            return;
        /* Until it is stopped, its number must not pass to another process. */
        if (ended.si_pid == one->process || ended.si_pid == other->process)
            return;
        (void)waitpid(ended.si_pid, NULL, 0);
    }
}
