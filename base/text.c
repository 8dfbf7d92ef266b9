#include "base/text.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

static void reserve(Text *text, size_t extra) {
    if (extra < text->capacity - text->length)
        return;
    if (extra > SIZE_MAX / 4 - text->length)
        bail(DTYPEC_OUT_OF_MEMORY, "out of memory");
    size_t capacity = 2 * text->length + extra + 32;
    char *bytes = arena_allocate(text->arena, capacity, 1);
    if (text->length)
        memcpy(bytes, text->bytes, text->length);
    text->bytes = bytes;
    text->capacity = capacity;
}

void text_append(Text *text, const void *bytes, size_t length) {
    reserve(text, length);
    if (length)
        memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_put(Text *text, const char *string) {
    text_append(text, string, strlen(string));
}

void text_vformat(Text *text, const char *format, va_list arguments) {
    char usual[256];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(usual, sizeof usual, format, again);
    va_end(again);
    if (length < 0)
        bail(DTYPEC_OUT_OF_MEMORY, "out of memory");
    if ((size_t)length < sizeof usual) {
        text_append(text, usual, (size_t)length);
        return;
    }
    reserve(text, (size_t)length);
    (void)vsnprintf(text->bytes + text->length, (size_t)length + 1, format, arguments);
    text->length += (size_t)length;
}

void text_format(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, format, arguments);
    va_end(arguments);
}

const char *text_string(const Text *text) {
    return text->bytes ? text->bytes : "";
}
