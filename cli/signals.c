#include "cli/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "cli/command.h"
#include "cli/progress.h"

/* SIGTERM is also how mpirun ends the other ranks when one has died. */
static const int interrupts[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU};

/* Dies by the signal itself. If the parent saw a normal exit, a shell would go on with its
 * script. */
static _Noreturn void die_of(int signal_number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal_number);
    (void)signal(signal_number, SIG_DFL);
    (void)raise(signal_number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    _exit(PROCESS_SIGNALLED + signal_number); /* PID 1 in a container survives raise() */
}

static void on_interrupt(int signal_number) {
    cleanup_run();
    progress_erase();
    die_of(signal_number);
}

/* Without stdio, which is not safe in a handler. A path's control characters are not passed on. */
static void report_changed_file(const char *path) {
    const char *const parts[] = {"dtypec: error: ", path, FILE_CHANGED};
    char line[sizeof(Error)];
    size_t length = 0;
    for (int i = 0; i < COUNT_OF(parts); i++)
        for (const char *at = parts[i]; *at && length < sizeof line - 1; at++)
            line[length++] = (char)((unsigned char)*at < ' ' || *at == '\177' ? '?' : *at);
    line[length++] = '\n';
    (void)file_put(STDERR_FILENO, (Bytes){line, length});
}

static void on_bus_error(int signal_number, siginfo_t *details, void *context) {
    (void)context;
    cleanup_run();
    progress_erase();
    const char *path = details->si_code == BUS_ADRERR ? file_mapped_at(details->si_addr) : NULL;
    if (!path)
        die_of(signal_number);
    report_changed_file(path);
    _exit(EXIT_TROUBLE);
}

static void install(int signal_number, struct sigaction action) {
    sigfillset(&action.sa_mask);
    (void)sigaction(signal_number, &action, NULL);
}

/* As by nohup, or by a shell for a job in the background. */
static bool is_ignored(int signal_number) {
    struct sigaction action;
    return sigaction(signal_number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* Fills the descriptors of closed standard streams. Each is opened in the wrong direction, so that
 * using it still fails. */
static void plug_closed_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            (void)open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

void signals_prepare(void) {
    plug_closed_streams();
    cleanup_enable();
    for (int i = 0; i < COUNT_OF(interrupts); i++)
        if (!is_ignored(interrupts[i]))
            install(interrupts[i], (struct sigaction){.sa_handler = on_interrupt});
    install(SIGBUS, (struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO});
    install(SIGPIPE, (struct sigaction){.sa_handler = SIG_IGN});
    install(SIGXFSZ, (struct sigaction){.sa_handler = SIG_IGN});
    install(SIGCHLD, (struct sigaction){.sa_handler = SIG_DFL});

    sigset_t faults; /* one that is blocked kills without calling its handler */
    sigemptyset(&faults);
    sigaddset(&faults, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
}
