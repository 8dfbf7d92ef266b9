#include "tests/cli/shell.h"

#include <regex.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void prepend(const char *variable, const char *path) {
    const char *old = getenv(variable);
    cr_assert_eq(setenv(variable, old && *old ? FORMAT("%s:%s", path, old) : path, 1), 0);
}

void shell_enter(void) {
    const char *folder = temporary_folder(test_arena());
    cr_assert_eq(chdir(folder), 0);
    cr_assert_eq(symlink(SOURCE_DIR "/examples", "examples"), 0);
    cr_assert_eq(symlink(SOURCE_DIR "/scripts", "scripts"), 0);
    cr_assert_eq(symlink(SOURCE_DIR "/tests", "tests"), 0);
    cr_assert_eq(symlink(BINARY_DIR, "build"), 0);
    prepend("PATH", BINARY_DIR);
    cr_assert_eq(setenv("DTYPEC_CACHE_DIR", FORMAT("%s/.cache", folder), 1), 0);

    /* The tests must pass alike with and without a real GPU. The simulator ignores this. */
    cr_assert_eq(setenv("CUDA_VISIBLE_DEVICES", "", 1), 0);

    /* A sanitizer's default exit status is 1, which would pass for errors in the model. */
    prepend("ASAN_OPTIONS", "exitcode=99");
    prepend("UBSAN_OPTIONS", "exitcode=99");
}

void shell_use_simulator(void) {
    if (!exists("build/gpusim/libcuda.so.1"))
        cr_skip_test("the GPU simulator is not built");
    prepend("LD_LIBRARY_PATH", BINARY_DIR "/gpusim");
}

static PRINTF_LIKE(1, 0) Outcome run(const char *format, va_list arguments) {
    const char *command = arena_vformat(test_arena(), format, arguments);
    char *words[] = {"sh", "-c", FORMAT("(%s) </dev/null >.out 2>.err", command), NULL};
    pid_t child;
    int status;
    cr_assert_eq(posix_spawnp(&child, words[0], NULL, NULL, words, environ), 0);
    cr_assert_eq(waitpid(child, &status, 0), child);
    return (Outcome){command, WIFEXITED(status) ? WEXITSTATUS(status) : -1,
                     get_file(test_arena(), ".out").bytes, get_file(test_arena(), ".err").bytes};
}

Outcome shell(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Outcome outcome = run(format, arguments);
    va_end(arguments);
    return outcome;
}

Outcome shell_ok(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Outcome outcome = run(format, arguments);
    va_end(arguments);
    cr_assert_eq(outcome.status, 0, "%s: exit status %d\n%.2000s%.2000s", outcome.command,
                 outcome.status, outcome.out, outcome.err);
    return outcome;
}

/* ---- Expectations ------------------------------------------------------------------------- */

void expect_status(Outcome outcome, int status) {
    cr_expect_eq(outcome.status, status, "%s: exit status %d, not %d\n%.2000s", outcome.command,
                 outcome.status, status, outcome.err);
}

static bool matches(const char *text, const char *pattern) {
    regex_t expression;
    cr_assert_eq(regcomp(&expression, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB), 0,
                 "bad pattern: %s", pattern);
    bool found = regexec(&expression, text, 0, NULL, 0) == 0;
    regfree(&expression);
    return found;
}

void expect_match(const char *text, const char *pattern) {
    cr_expect(matches(text, pattern), "nothing matches /%s/ in:\n%.2000s", pattern, text);
}

void expect_no_match(const char *text, const char *pattern) {
    cr_expect(!matches(text, pattern), "/%s/ matches in:\n%.2000s", pattern, text);
}

void expect_refusal(Outcome outcome, const char *pattern) {
    expect_status(outcome, 2);
    expect_match(outcome.err, FORMAT("^dtypec: error: .*%s", pattern));
    const char *newline = strchr(outcome.err, '\n');
    cr_expect(newline && !newline[1], "%s: not one line:\n%.2000s", outcome.command, outcome.err);
}

/* ---- Files -------------------------------------------------------------------------------- */

bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

void write_model(const char *path, const char *text) {
    put_text(test_arena(), ".", path, FORMAT("#include <dtypec/model.h>\n%s", text));
}

void write_tensors(const char *path, const Tensor *tensors, int count) {
    Error error;
    cr_assert(!tensor_file_write(test_arena(), path, tensors, count, &error), "%s", error.message);
}

const TensorFile *read_tensors(const char *path) {
    TensorFile *file;
    Error error;
    cr_assert(!tensor_file_open(test_arena(), path, &file, &error), "%s", error.message);
    return file;
}

const Tensor *read_tensor(const char *path, const char *name) {
    const StoredTensor *stored = tensor_file_find(read_tensors(path), name);
    cr_assert(stored, "%s has no tensor %s", path, name);
    return &stored->tensor;
}
