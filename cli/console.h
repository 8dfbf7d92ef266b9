/* Standard output and standard error. Writing to either ends the line of progress. */
#ifndef CLI_CONSOLE_H
#define CLI_CONSOLE_H

#include "base/file.h"
#include "base/text.h"
#include "report/palette.h"

/* Writes to standard output, and fails unless all of it arrived. */
Status console_print_bytes(Bytes bytes, Error *error);
Status console_print(const Text *text, Error *error);

/* Writes to standard error, where a failure has nowhere to be reported. */
void console_report(const Text *text);

/* Reports one line, "dtypec: ...", with control characters escaped. */
void console_say(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

/* Reports "dtypec: error: ...". It needs no guard, and works when memory has run out. */
void console_report_failure(const Error *error);

/* Whether standard error is a terminal, and not a dumb one. */
bool console_is_terminal(void);

/* Colour if it is, unless NO_COLOR is set. */
const Palette *console_palette(void);

#endif
