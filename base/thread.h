/* Threads, and the cores that there are for them. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>

/* pthread_create, with a stack of a known size. Returns an errno value. */
int thread_start(pthread_t *thread, size_t stack_bytes, void *(*work)(void *context),
                 void *context);

/* Those on which this process may run: at least 1. */
int count_cores(void);

#endif
