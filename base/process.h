/* Running another program, such as a compiler, from inside a host that we know nothing about.
 *
 * The host may ignore SIGCHLD, reap every child itself, block signals, have closed its standard
 * streams, or die at any moment. The program still starts in a clean state, its exit status is
 * known, and neither it nor its files outlast the host. */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include "base/file.h"

typedef struct Process Process;

enum { PROCESS_SIGNALLED = 128 };

typedef struct {
    int status;         /* as a shell gives it: PROCESS_SIGNALLED + n after signal n */
    const char *output; /* standard output and standard error together */
    const char *tail;   /* the end of the same, since a long output is cut short */
} ProcessResult;

/* When the arena is freed, whatever the program left running is killed and its folder removed. */
Status process_new(Arena *arena, Process **made, Error *error);

/* A new, private folder, which is also the program's $TMPDIR. */
const char *process_folder(const Process *process);

/* Has the program write to our standard error. The result then has no output. */
void process_show_output(Process *process);

/* Runs the program to its end, once, with `input` as its standard input. `words` ends with NULL,
 * and starts with the program's path. One that cannot be started is DTYPEC_UNAVAILABLE. */
Status process_run(Process *process, const char *const *words, Bytes input, ProcessResult *result,
                   Error *error);

#endif
