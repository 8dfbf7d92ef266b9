/* A string, or any run of bytes, that grows in an arena. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/arena.h"

/* Start with (Text){arena}. */
typedef struct {
    Arena *arena;
    char *bytes; /* NULL until the first append, then always followed by a NUL */
    size_t length, capacity;
} Text;

void text_append(Text *text, const void *bytes, size_t length);
void text_put(Text *text, const char *string);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_vformat(Text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* Never NULL. */
const char *text_string(const Text *text);

#endif
