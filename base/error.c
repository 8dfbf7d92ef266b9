#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

typedef struct Guard {
    jmp_buf landing;
    Error *error;
    volatile Status status;
    struct Guard *outer;
} Guard;

static _Thread_local Guard *innermost;

/* Half a character would make the message invalid UTF-8, which JSON cannot carry. */
static void drop_split_character(char *message) {
    size_t end = strlen(message);
    size_t start = end;
    while (start && (message[start - 1] & 0xc0) == 0x80)
        start--;
    unsigned char lead = start ? (unsigned char)message[--start] : 0;
    size_t wanted = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 1;
    if (end - start < wanted)
        message[start] = '\0';
}

static void PRINTF_LIKE(3, 0) describe(Error *error, Status status, const char *format,
                                       va_list arguments) {
    if (!error)
        return;
    /* By way of a copy: an argument may be the message that is being replaced. */
    char message[sizeof error->message] = "";
    if (vsnprintf(message, sizeof message, format, arguments) >= (int)sizeof message)
        drop_split_character(message);
    memcpy(error->message, message, sizeof message);
    error->status = status;
}

void error_set(Error *error, Status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    describe(error, status, format, arguments);
    va_end(arguments);
}

void error_prefix(Error *error, const char *format, ...) {
    if (!error)
        return;
    Error prefix;
    va_list arguments;
    va_start(arguments, format);
    describe(&prefix, error->status, format, arguments);
    va_end(arguments);
    error_set(error, error->status, "%s%s", prefix.message, error->message);
}

Status guard(Status (*work)(void *context, Error *error), void *context, Error *error) {
    Guard frame = {.error = error, .outer = innermost};
    innermost = &frame;
    if (setjmp(frame.landing) == 0)
        frame.status = work(context, error);
    innermost = frame.outer;
    return frame.status;
}

void bail(Status status, const char *format, ...) {
    if (!innermost)
        __builtin_trap();
    va_list arguments;
    va_start(arguments, format);
    describe(innermost->error, status, format, arguments);
    va_end(arguments);
    innermost->status = status;
    longjmp(innermost->landing, 1);
}
