/* The CPU's threads, and how they share out a job. */
#include "runtime/cpu/pool.h"

#include <criterion/criterion.h>
#include <sched.h>
#include <stdatomic.h>

#include "tests/support/harness.h"

enum { MAX_TASKS = 40 };

typedef struct {
    atomic_int runs[MAX_TASKS], finished;
    int count;
    bool first_waits; /* for all the others */
} Tally;

static void count_task(const void *job, int task, int thread) {
    (void)thread;
    Tally *tally = *(Tally *const *)job;
    while (tally->first_waits && task == 0 && tally->finished < tally->count - 1)
        sched_yield();
    tally->runs[task]++;
    tally->finished++;
}

static void expect_each_once(int threads, bool first_waits) {
    Pool *pool;
    Error error;
    cr_assert_eq(pool_start(test_arena(), threads, &pool, &error), DTYPEC_OK);
    for (int count = 0; count <= MAX_TASKS; count++) {
        Tally tally = {.count = count, .first_waits = first_waits};
        pool_run(pool, count_task, &(Tally *){&tally}, count);
        for (int task = 0; task < MAX_TASKS; task++)
            cr_assert_eq(tally.runs[task], task < count, "task %d of %d", task, count);
    }
}

Test(pool, runs_each_task_once) {
    for (int threads = 1; threads <= 7; threads += 2)
        expect_each_once(threads, false);
}

Test(pool, steals_the_share_of_a_thread_that_is_held_up) {
    expect_each_once(3, true);
}
