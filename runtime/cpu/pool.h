/* Threads that divide the tasks of one job at a time. */
#ifndef RUNTIME_CPU_POOL_H
#define RUNTIME_CPU_POOL_H

#include "base/arena.h"

typedef struct Pool Pool;

/* `thread` is below the pool's size, and no two tasks have the same one at once. */
typedef void Task(const void *job, int task, int thread);

/* The caller counts as one of the threads. They stop when the arena is freed. */
Status pool_start(Arena *arena, int threads, Pool **started, Error *error);

/* A fork leaves the threads behind. If this is the child, the next job starts new ones. */
void pool_notice_fork(Pool *pool);

int pool_size(const Pool *pool);

/* Returns when all the tasks are done. */
void pool_run(Pool *pool, Task *task, const void *job, int count);

#endif
