#include "cli/console.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/escape.h"
#include "cli/progress.h"

bool console_is_terminal(void) {
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

const Palette *console_palette(void) {
    const char *no_colour = getenv("NO_COLOR");
    return console_is_terminal() && !(no_colour && *no_colour) ? &palette_colour : &palette_plain;
}

Status console_print_bytes(Bytes bytes, Error *error) {
    progress_end();
    if (!bytes.length)
        return DTYPEC_OK;
    if (fwrite(bytes.bytes, 1, bytes.length, stdout) == bytes.length && fflush(stdout) == 0)
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_IO_ERROR, "cannot write to standard output: %s", strerror(errno));
}

Status console_print(const Text *text, Error *error) {
    return console_print_bytes((Bytes){text->bytes, text->length}, error);
}

void console_report(const Text *text) {
    progress_end();
    (void)fwrite(text_string(text), 1, text->length, stderr);
}

void console_say(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vformat(arena, format, arguments);
    va_end(arguments);
    Text text = {arena};
    text_put(&text, "dtypec: ");
    escape_string(&text, message);
    text_put(&text, "\n");
    console_report(&text);
}

typedef struct {
    Arena arena;
    const char *message;
} Failure;

/* A message may quote a compiler's log. Its later lines are indented, so that none of them can
 * pass for a diagnostic. */
static Status report_failure(void *context, Error *error) {
    (void)error;
    Failure *failure = context;
    const Palette *palette = console_palette();
    Text text = {&failure->arena};
    text_format(&text, "dtypec: %serror:%s ", palette->error, palette->reset);
    for (const char *line = failure->message; *line;) {
        size_t length = strcspn(line, "\n");
        escape_bytes(&text, line, length);
        line += length + (line[length] == '\n');
        text_put(&text, *line ? "\n  " : "");
    }
    text_put(&text, "\n");
    console_report(&text);
    return DTYPEC_OK;
}

void console_report_failure(const Error *error) {
    Failure failure = {.message = error->message};
    if (guard(report_failure, &failure, NULL))
        (void)fputs("dtypec: error: out of memory\n", stderr);
    arena_free(&failure.arena);
}
