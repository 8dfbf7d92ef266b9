#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <unistd.h>

/* A fault whose signal is blocked kills the process without calling the program's handler. */
static sigset_t all_but_faults(void) {
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    sigset_t set;
    sigfillset(&set);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&set, faults[i]);
    return set;
}

int thread_start(pthread_t *thread, size_t stack_bytes, void *(*work)(void *context),
                 void *context) {
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (failure)
        return failure;
    if (stack_bytes)
        failure = pthread_attr_setstacksize(&attributes, stack_bytes);
    sigset_t blocked = all_but_faults(), before;
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    if (!failure)
        failure = pthread_create(thread, &attributes, work, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)pthread_attr_destroy(&attributes);
    return failure;
}

void thread_move_away(pthread_t thread) {
    cpu_set_t all;
    int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof all, &all))
        return;
    cpu_set_t others = all;
    CPU_CLR((size_t)here, &others);
    if (!pthread_setaffinity_np(thread, sizeof others, &others))
        (void)pthread_setaffinity_np(thread, sizeof all, &all);
}

int count_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

static pid_t known_process; /* 0 if forks cannot be watched */

static void note_process(void) {
    known_process = getpid();
}

static void watch_forks(void) {
    if (!pthread_atfork(NULL, NULL, note_process))
        note_process();
}

pid_t process_id(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return known_process ? known_process : getpid();
}
