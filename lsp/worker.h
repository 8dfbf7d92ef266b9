/* A forked process that does one job and reports through a pipe. It starts with a copy of the
 * server's memory and can be killed at any moment. Its crashes and leaks do not affect the
 * server. */
#ifndef LSP_WORKER_H
#define LSP_WORKER_H

#include <sys/types.h>

#include "lsp/channel.h"

/* All zeros is one that is not running. */
typedef struct {
    pid_t process;
    Channel reports;
} Worker;

/* `job` runs under a guard, and sends its reports to `descriptor`. */
Status worker_start(Worker *worker, void (*job)(void *context, int descriptor), void *context,
                    Error *error);

/* Ends it and the parser that it started. It does nothing if none is running. */
void worker_stop(Worker *worker);

/* Collects those that were stopped earlier, without waiting. These two may be running. */
void worker_reap(const Worker *one, const Worker *other);

#endif
