/* Runs dtypec as a user does: from a shell, in a folder of the test's own.
 *
 * `dtypec` is on the PATH, the kernel cache is empty, and `examples`, `scripts`, `tests` and
 * `build` lead to the project's folders. Whatever goes wrong here fails the test. */
#ifndef TESTS_CLI_SHELL_H
#define TESTS_CLI_SHELL_H

#include <criterion/criterion.h>

#include "tests/support/harness.h"
#include "tests/support/tensors.h"

/* TestSuite(name, .init = shell_enter); */
void shell_enter(void);

/* A string that lasts until the test ends. */
#define FORMAT(...) arena_format(test_arena(), __VA_ARGS__)

typedef struct {
    const char *command;
    int status;
    const char *out, *err;
} Outcome;

Outcome shell(const char *format, ...) PRINTF_LIKE(1, 2);

/* The same, and the command must succeed. */
Outcome shell_ok(const char *format, ...) PRINTF_LIKE(1, 2);

/* Puts the GPU simulator in the driver's place for later commands, or skips the test. */
void shell_use_simulator(void);

void expect_status(Outcome outcome, int status);
void expect_match(const char *text, const char *pattern); /* extended; ^ and $ see lines */
void expect_no_match(const char *text, const char *pattern);

/* Exit status 2, and on standard error one "dtypec: error:" line that matches. */
void expect_refusal(Outcome outcome, const char *pattern);

bool exists(const char *path);
void write_model(const char *path, const char *text); /* after a line that includes model.h */

void write_tensors(const char *path, const Tensor *tensors, int count);
const TensorFile *read_tensors(const char *path);
const Tensor *read_tensor(const char *path, const char *name);

#endif
