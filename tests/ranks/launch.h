/* Starts ranks on this machine, which talk over shared memory and the loopback interface.
 * mpirun also opens a port for the daemons of other hosts, which no setting closes or binds. */
#ifndef TESTS_RANKS_LAUNCH_H
#define TESTS_RANKS_LAUNCH_H

#include "tests/cli/shell.h"

/* As shell_enter, and later commands can use `mpirun`. Skips the test if there is none. */
void launch_enter(void);

/* Gives later commands this many simulated GPUs and NCCL, or skips the test. */
void launch_use_simulator(int gpus);

/* `dtypec run COMMON` on two ranks, each with more arguments of its own. */
Outcome run_pair(const char *common, const char *first, const char *second);

/* The job failed with status 2, said once why, in words that match, and left no output. */
void expect_failed_job(Outcome outcome, const char *pattern);
void expect_no_outputs(void); /* no file whose name starts with "out" */

/* In the notation of tensor_of. */
void put_tensor(const char *path, const char *name, const char *text);
void expect_tensor(const char *path, const char *name, const char *text);

#endif
