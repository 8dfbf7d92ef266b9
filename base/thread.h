/* Threads, and the cores that there are for them. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>
#include <sys/types.h>

/* pthread_create, with a stack of a known size, or of the usual one for 0. The program's signals
 * are for its own threads, so the new one takes only those of its own faults. Returns an errno
 * value. */
int thread_start(pthread_t *thread, size_t stack_bytes, void *(*work)(void *context),
                 void *context);

/* Moves a new thread off the caller's core, if there is another, and leaves it free to come back.
 * Linux may queue it behind its busy creator, and take milliseconds to move it. */
void thread_move_away(pthread_t thread);

/* Those on which this process may run: at least 1. */
int count_cores(void);

/* getpid, without the system call, which takes longer than a small kernel. */
pid_t process_id(void);

#endif
