/* A work-stealing thread pool.
 *
 * A run's jobs come microseconds apart, and waking a thread takes longer than that. So tasks are
 * claimed and counted with atomics alone, and a thread polls for a while before it sleeps. The lock
 * is only for sleeping. A sleeper counts itself before its last check, and a waker changes the
 * counter before it checks for sleepers, so one of them sees the other.
 *
 * Each thread owns an equal, contiguous share of a job's tasks, and steals from the ends of the
 * others' only when its own is done. So from one job to the next it gets the same part of a tensor,
 * which is still in its cache.
 *
 * A borrowed pool divides tasks in the same way, but the host does the waking and the waiting. */
#include "runtime/cpu/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/thread.h"

enum { POLLS = 400, SPINS = 16 }; /* each poll spins, and then offers its core to other threads */

typedef struct {
    pthread_cond_t condition;
    atomic_int sleepers;
} Event;

typedef struct {
    Pool *pool;
    pthread_t thread;
    _Atomic uint64_t share; /* of the tasks that are left: the first, and above it the end */
    char padding[64];       /* padding, against false sharing */
} Worker;

struct Pool {
    Worker *workers; /* the first stands for the caller */
    int size;
    int started;   /* workers, with the caller; 0 until they are wanted in a forked child */
    pid_t process; /* that has them */
    bool is_borrowed;
    HostThreads host; /* none after a fork */

    /* These stay as they are while any task is unfinished. */
    Task *task;
    const void *job;

    atomic_int unclaimed, unfinished;
    atomic_bool stopping;

    pthread_mutex_t lock;
    Event work, done;
};

static bool has_work(const Pool *pool) {
    return pool->unclaimed || pool->stopping;
}

static bool is_done(const Pool *pool) {
    return !pool->unfinished;
}

static void spin(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* It may return early. */
static void await(Pool *pool, Event *event, bool has_happened(const Pool *)) {
    for (int poll = 0; poll < POLLS; poll++) {
        for (int i = 0; i < SPINS; i++) {
            if (has_happened(pool))
                return;
            spin();
        }
        sched_yield();
    }
    pthread_mutex_lock(&pool->lock);
    event->sleepers++;
    if (!has_happened(pool))
        pthread_cond_wait(&event->condition, &pool->lock);
    event->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

static void announce(Pool *pool, Event *event) {
    if (!event->sleepers)
        return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&event->condition);
    pthread_mutex_unlock(&pool->lock);
}

/* The first task of the share, or else its last. -1 if it has none. */
static int take_from(Worker *owner, bool first) {
    for (uint64_t share = owner->share; (uint32_t)share < share >> 32;)
        if (atomic_compare_exchange_weak(&owner->share, &share,
                                         first ? share + 1 : share - (1ULL << 32)))
            return first ? (int)(uint32_t)share : (int)(share >> 32) - 1;
    return -1;
}

/* For a thread that has counted one off `unclaimed`, so some share has one for it. */
static int find_task(Pool *pool, int thread) {
    int task = -1;
    for (int i = 0; task < 0; i++)
        task = take_from(&pool->workers[(thread + i) % pool->size], i == 0);
    return task;
}

static void take_tasks(Pool *pool, int thread) {
    for (int left = pool->unclaimed; left;) {
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1))
            continue;
        pool->task(pool->job, find_task(pool, thread), thread);
        if (--pool->unfinished == 0)
            announce(pool, &pool->done);
        left = pool->unclaimed;
    }
}

static void *worker_main(void *argument) {
    const Worker *worker = argument;
    Pool *pool = worker->pool;
    while (!pool->stopping) {
        take_tasks(pool, (int)(worker - pool->workers));
        await(pool, &pool->work, has_work);
    }
    return NULL;
}

/* Returns an errno value. */
static int start_workers(Pool *pool) {
    for (pool->started = 1; pool->started < pool->size; pool->started++) {
        Worker *worker = &pool->workers[pool->started];
        worker->pool = pool;
        int failure = thread_start(&worker->thread, 0, worker_main, worker);
        if (failure)
            return failure;
    }
    return 0;
}

static void reset(Pool *pool, Worker *workers, int size) {
    *pool = (Pool){workers,
                   size,
                   .process = process_id(),
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .work = {PTHREAD_COND_INITIALIZER},
                   .done = {PTHREAD_COND_INITIALIZER}};
}

/* The lock and the condition variables are recreated too, since they count waiters that the child
 * does not have. */
void pool_notice_fork(Pool *pool) {
    if (pool->process == process_id())
        return;
    bool is_borrowed = pool->is_borrowed;
    reset(pool, pool->workers, pool->size);
    pool->is_borrowed = is_borrowed;
}

static void join_job(void *context) {
    Pool *pool = context;
    int thread = pool->host.thread_number();
    if (thread >= 0 && thread < pool->size)
        take_tasks(pool, thread);
}

void pool_run(Pool *pool, Task *task, const void *job, int count) {
    if (count == 1) {
        task(job, 0, 0);
        return;
    }
    if (!pool->started && !pool->is_borrowed)
        (void)start_workers(pool); /* those that do start take all the tasks */
    pool->task = task;
    pool->job = job;
    for (uint64_t i = 0, size = (uint64_t)pool->size; i < size; i++)
        pool->workers[i].share =
            (uint64_t)count * (i + 1) / size << 32 | (uint64_t)count * i / size;
    pool->unfinished = count;
    pool->unclaimed = count;
    /* 0 asks for the host's usual team. libgomp would end the threads that a smaller one omits. */
    if (pool->host.parallel && pool->size > 1 && count)
        pool->host.parallel(join_job, pool, 0, 0);
    announce(pool, &pool->work);
    take_tasks(pool, 0);
    while (!is_done(pool))
        await(pool, &pool->done, is_done);
}

int pool_size(const Pool *pool) {
    return pool->size;
}

static void stop(void *resource) {
    Pool *pool = resource;
    pool_notice_fork(pool);
    pool->stopping = true;
    announce(pool, &pool->work);
    for (int i = 1; i < pool->started; i++)
        pthread_join(pool->workers[i].thread, NULL);
}

Pool *pool_borrow(Arena *arena, int threads, HostThreads host) {
    Pool *pool = NEW(arena, Pool);
    reset(pool, NEW_ARRAY(arena, Worker, threads), threads);
    pool->is_borrowed = true;
    pool->host = host;
    return pool;
}

Status pool_start(Arena *arena, int threads, Pool **started, Error *error) {
    Pool *pool = *started = NEW(arena, Pool);
    reset(pool, NEW_ARRAY(arena, Worker, threads), threads);
    arena_defer(arena, stop, pool);
    int failure = start_workers(pool);
    if (failure)
        return FAIL(error, DTYPEC_BACKEND_ERROR, "cannot start %d threads: %s", threads,
                    strerror(failure));
    return DTYPEC_OK;
}
