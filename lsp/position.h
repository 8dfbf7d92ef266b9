/* Between byte offsets and the protocol's positions. Lines end in LF, CRLF or CR. */
#ifndef LSP_POSITION_H
#define LSP_POSITION_H

#include "lsp/value.h"
#include "report/source.h"

/* What a position's `character` counts. */
typedef enum { ENCODING_UTF16, ENCODING_UTF8, ENCODING_UTF32 } Encoding;

typedef struct {
    Bytes text;
    Encoding encoding;
    LineStarts starts;
} Lines;

typedef struct {
    size_t begin, end;
} Extent;

/* The text is not copied. */
Lines lines_index(Arena *arena, Bytes text, Encoding encoding);

/* Both count from 0. A line's end comes before its LF, CRLF or CR. */
int lines_find(const Lines *lines, size_t offset);
size_t lines_end(const Lines *lines, int line);

/* False if the value is no Position, or no Range. A position past the end of its line or of the
 * text stands at that end, and one inside a character stands before it. */
bool position_read(const Lines *lines, const json_t *position, size_t *offset);
bool range_read(const Lines *lines, const json_t *range, Extent *extent);

json_t *position_value(const Lines *lines, size_t offset);
json_t *range_value(const Lines *lines, Extent extent);

/* The length of the character that the bytes start with, or 0 if they are not UTF-8. */
size_t utf8_length(const char *bytes, size_t length);

#endif
