/* An executable in a process that forks while another of its threads is in a call. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/backends/executable_fixture.h"
#include "tests/support/harness.h"

enum { CHILD_RAN, CHILD_WAS_REFUSED, CHILD_FAILED };

static atomic_bool must_stop;

static void *run_until_stopped(void *fixture) {
    while (!must_stop)
        if (fixture_run(fixture))
            return fixture;
    return NULL;
}

static int run_in_child(Fixture *fixture) {
    pid_t child = fork();
    if (!child) {
        alarm(20);
        Status status = fixture_run(fixture);
        bool is_refused = status == DTYPEC_UNAVAILABLE && strstr(fixture->error.message, "forked");
        dtypec_executable_free(fixture->executable);
        _exit(!status ? CHILD_RAN : is_refused ? CHILD_WAS_REFUSED : CHILD_FAILED);
    }
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : CHILD_FAILED;
}

/* The thread is nearly always in a call, so the first fork usually catches it. */
ON_BOTH(executable, refuses_a_child_that_was_forked_during_a_call) {
    Fixture *fixture = fixture_of(device, "x: f32[n]; output(exp(x))");
    give_argument(fixture, 0, "f32[4096] = 1", (Spacing){0});
    give_outputs(fixture, (Spacing){0});
    give_workspace(fixture);

    pthread_t thread;
    cr_assert(!pthread_create(&thread, NULL, run_until_stopped, fixture));
    int outcome = CHILD_RAN;
    for (int forks = 0; forks < 1000 && outcome == CHILD_RAN; forks++) {
        usleep(10000);
        outcome = run_in_child(fixture);
    }
    must_stop = true;
    void *failed;
    cr_assert(!pthread_join(thread, &failed) && !failed, "%s", fixture->error.message);
    cr_expect_eq(outcome, CHILD_WAS_REFUSED);
    cr_expect_eq(run_in_child(fixture),
                 device == DTYPEC_DEVICE_CPU ? CHILD_RAN : CHILD_WAS_REFUSED);
}
