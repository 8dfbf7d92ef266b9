/* Threads that divide the tasks of one job at a time. */
#ifndef RUNTIME_CPU_POOL_H
#define RUNTIME_CPU_POOL_H

#include "base/arena.h"

typedef struct Pool Pool;

/* `thread` is below the pool's size, and no two tasks have the same one at once. */
typedef void Task(const void *job, int task, int thread);

/* The program's own threads, as in dtypec_executable_options. All zeros stands for none. */
typedef struct {
    void (*parallel)(void (*work)(void *context), void *context, unsigned threads, unsigned flags);
    int (*thread_number)(void);
} HostThreads;

/* A pool that starts no thread, and uses up to so many of the host's. */
Pool *pool_borrow(Arena *arena, int threads, HostThreads host);

/* The caller counts as one of the threads. They stop when the arena is freed. */
Status pool_start(Arena *arena, int threads, Pool **started, Error *error);

/* A fork leaves the threads behind. If this is the child, the next job starts new ones. A
 * borrowed pool leaves every job to the caller then, since libgomp would wait for the lost ones. */
void pool_notice_fork(Pool *pool);

int pool_size(const Pool *pool);

/* Returns when all the tasks are done. */
void pool_run(Pool *pool, Task *task, const void *job, int count);

#endif
