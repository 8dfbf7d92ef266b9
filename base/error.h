/* Failures. Most travel as a returned Status, with a message in the caller's Error.
 *
 * Running out of memory, or giving up deep inside a recursion, uses guard() and bail(): try and
 * throw, on setjmp. Nothing leaks, since guarded code keeps all it owns in arenas (arena_defer). */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <dtypec/error.h>

#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

typedef dtypec_status Status;
typedef dtypec_error Error;

/* Fills in `error`, which may be NULL. */
void error_set(Error *error, Status status, const char *format, ...) PRINTF_LIKE(3, 4);

/* return FAIL(error, DTYPEC_BAD_INPUT, "...", ...); A macro, so that analysers see the status. */
#define FAIL(error, status, ...) (error_set(error, status, __VA_ARGS__), (Status)(status))

/* Puts context in front of the message that `error` already holds. */
void error_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns from the enclosing function unless `call` succeeds. */
#define TRY(call)               \
    do {                        \
        Status tried_ = (call); \
        if (tried_)             \
            return tried_;      \
    } while (0)

/* Returns work(context, error), or the status of a bail() under it. Guards nest, per thread.
 * Every entry point of the library, and every thread that allocates, starts with one. */
Status guard(Status (*work)(void *context, Error *error), void *context, Error *error);

/* Unwinds to the innermost guard. Calling it under none is a bug, and traps. */
_Noreturn void bail(Status status, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
